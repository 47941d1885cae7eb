//! What the attempts at one question have found out since it first missed the cache: which segments
//! it wants, which it has received, and which values it has decoded. A question that never misses
//! allocates none of this.
//!
//! A question keeps every segment that it receives until it is answered. It therefore makes
//! progress even if the cache is too small to hold them all. It also keeps the errors, so it does
//! not repeat a needed read that has failed.
//!
//! Each wanted segment is marked with the [`Parts`] of the search that asked for it. A part *sleeps*
//! until a segment arrives that it needs, and attempts skip it meanwhile. When it runs again, its
//! marks are made afresh, so a segment that it no longer asks for is known to be needless.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use syzring_syzygy::table::{Purpose, TableName};

use super::openings::Openings;
use crate::{
    schedule::SegmentKey,
    store::{CodeId, OpenFile, Received},
};

/// A set of parts of a search, with one bit for each. Each move of a list is a part, and all that
/// happens outside the moves is another.
pub type Parts = u64;

/// All that happens outside the moves. It runs in every attempt.
pub const ROOT: Parts = 1;

/// The part for a move's number. In a very long list some moves share one, and wake each other.
pub fn part_of_move(number: usize) -> Parts {
    2 << (number % (Parts::BITS as usize - 1))
}

/// Why a segment is wanted.
#[derive(Clone, Copy)]
pub struct Reason {
    pub table: TableName,
    pub purpose: Purpose,
    pub speculative: bool,
}

/// A segment that a question lacks.
pub struct Wanted {
    pub file: OpenFile,
    /// The checksum that the segment should have, if its file has checksums.
    pub crc: Option<u32>,
    table: TableName,
    purpose: Purpose,
    needed_by: Parts,
    guessed_by: Parts,
    /// Counts up in the order in which the search asks.
    asked: u64,
}

impl Wanted {
    pub fn reason(&self) -> Reason {
        Reason { table: self.table, purpose: self.purpose, speculative: self.needed_by == 0 }
    }

    /// Sorts segments as a search that waited for each would come to them, with guesses last.
    pub fn rank(&self) -> (u32, u64) {
        (self.needed_by.trailing_zeros(), self.asked)
    }

    fn mark(&mut self, part: Parts, speculative: bool, asked: u64) {
        if self.needed_by == 0 {
            self.asked = asked;
        }
        *(if speculative { &mut self.guessed_by } else { &mut self.needed_by }) |= part;
    }
}

#[derive(Default)]
pub struct Needs {
    pub files: Openings,
    pub wanted: FxHashMap<SegmentKey, Wanted>,
    pub received: FxHashMap<SegmentKey, Received>,
    /// The values that have been decoded, by their subtable's code and their index.
    pub values: FxHashMap<(CodeId, u64), u16>,
    /// The segments of the blocks that the search has really needed.
    pub used: FxHashSet<SegmentKey>,
    /// The segments whose speculative read has failed. They are read again only if they are needed.
    failed_guesses: FxHashSet<SegmentKey>,
    /// The parts that the current attempt skips.
    pub asleep: Parts,
    /// The parts for which something has arrived since the last attempt.
    woken: Parts,
    asks: u64,
}

impl Needs {
    /// Whether asking for this segment would add nothing. If it is wanted already, it is now marked
    /// as wanted by `part` too.
    pub fn has_asked(&mut self, key: SegmentKey, part: Parts, speculative: bool) -> bool {
        self.asks += 1;
        let marked = self.wanted.get_mut(&key).map(|it| it.mark(part, speculative, self.asks));
        marked.is_some() || (speculative && self.failed_guesses.contains(&key))
    }

    /// Notes that `part` lacks a segment.
    pub fn ask(
        &mut self,
        file: OpenFile,
        key: SegmentKey,
        crc: Option<u32>,
        why: Reason,
        part: Parts,
    ) {
        let Reason { table, purpose, speculative } = why;
        let wanted = Wanted { file, crc, table, purpose, needed_by: 0, guessed_by: 0, asked: 0 };
        self.wanted.insert(key, wanted);
        self.has_asked(key, part, speculative);
    }

    /// Keeps a segment that was copied from the page cache, if this question had to have its file
    /// opened. The file may be closed again by the next attempt, which could then not repeat the
    /// copy.
    pub fn keep_peeked(&mut self, key: SegmentKey, bytes: &[u8]) {
        if self.files.has_asked_for(key.file()) {
            self.received.insert(key, Ok(Arc::from(bytes)));
        }
    }

    /// Takes the outcome of a segment's read. Without one, the next attempt asks for it again.
    pub fn receive(&mut self, key: SegmentKey, outcome: Option<&Received>) {
        let is_needed = self.found(key);
        let Some(outcome) = outcome else { return };
        if is_needed || outcome.is_ok() {
            self.received.insert(key, outcome.clone());
        } else {
            self.failed_guesses.insert(key);
        }
    }

    /// Notes that a segment is no longer lacking, and says whether it was needed.
    pub fn found(&mut self, key: SegmentKey) -> bool {
        let Some(wanted) = self.wanted.remove(&key) else { return false };
        self.woken |= wanted.needed_by | wanted.guessed_by;
        wanted.needed_by != 0
    }

    pub fn wake_all(&mut self) {
        self.woken = Parts::MAX;
    }

    /// Decides which parts the next attempt runs, and takes their marks away.
    pub fn begin_attempt(&mut self) {
        let waiting = self.wanted.values().fold(0, |parts, wanted| parts | wanted.needed_by);
        // What the root learns can change what each move needs.
        self.asleep = if self.woken & ROOT == 0 { waiting & !self.woken & !ROOT } else { 0 };
        self.woken = 0;
        for wanted in self.wanted.values_mut() {
            wanted.needed_by &= self.asleep;
            wanted.guessed_by &= self.asleep;
        }
    }

    /// Forgets the segments that no part has asked for again.
    pub fn end_attempt(&mut self) {
        self.wanted.retain(|_, wanted| wanted.needed_by | wanted.guessed_by != 0);
    }
}
