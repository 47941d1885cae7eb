//! All that a question knows and waits for since it first missed the cache. One that never misses
//! allocates none of it. Attempts write here what they lack, and [`wait`](super::wait) acts on that.
//!
//! A question keeps every segment that it receives until it is answered. It therefore makes
//! progress even if the cache is too small to hold them all. It also keeps the errors, so it does
//! not repeat a needed read that has failed.
//!
//! A lacking segment is marked with the [`Parts`] of the search that asked for it. A part *sleeps*
//! until a segment arrives that it needs, and attempts skip it meanwhile. When it runs again, its
//! marks are made afresh, so a segment that it no longer asks for is known to be needless.

use std::{io, sync::Arc, time::Instant};

use rustc_hash::FxHashMap;
use syzring_syzygy::table::{Purpose, TableName};

use super::Timeline;
use crate::{
    io::Descriptor,
    schedule::{FileId, SegmentKey},
    store::{CodeId, Device, File, Inbox, OpenFile, SegmentBytes, SharedResult},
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

/// Dropping this withdraws the question from the devices, which cancels the reads that have not
/// started and that no other request wants.
#[derive(Default)]
pub struct Miss {
    pub segments: FxHashMap<SegmentKey, Segment>,
    /// The files that it has found closed. Another thread opens them.
    pub files: FxHashMap<FileId, ClosedFile>,
    /// The values that have been decoded, by their subtable's code and their index.
    pub values: FxHashMap<(CodeId, u64), u16>,
    /// The parts that the current attempt skips.
    pub asleep: Parts,
    /// The parts for which something has arrived since the last attempt.
    pub woken: Parts,
    /// Whether any of its segments has had a [`Guess`].
    pub has_guessed: bool,
    /// How often a lacking segment has been asked for.
    asks: u64,
    /// Where reads are delivered. It is made at the first wait.
    pub inbox: Option<Arc<Inbox>>,
    /// The devices that it has turned to, and how many segments it has needed of each.
    pub devices: Vec<(Arc<Device>, u32)>,
    /// The round of the reads that arrived last. Whatever the next attempt lacks is taken to depend
    /// on them.
    pub round: u32,
    /// Where its waits are noted, if its request is timed.
    pub timeline: Option<Arc<Timeline>>,
}

/// Why bytes are wanted.
#[derive(Clone, Copy)]
pub struct Reason {
    pub table: TableName,
    pub purpose: Purpose,
    pub speculative: bool,
}

pub struct Segment {
    pub state: State,
    /// This is set if only this question's speculation has caused a read.
    pub guess: Option<Guess>,
}

pub enum State {
    Lacking(Lacking),
    Arrived(SegmentBytes),
    /// A speculative read has failed. It is made again only if the segment comes to be needed.
    GuessFailed,
}

/// What the statistics of speculation count.
pub struct Guess {
    pub device: u64,
    /// Whether it is of a data block that the search has not come to need.
    pub is_wasted: bool,
}

pub struct Lacking {
    pub file: OpenFile,
    /// The checksum that the segment should have, if its file has checksums.
    pub crc: Option<u32>,
    pub table: TableName,
    pub purpose: Purpose,
    needed_by: Parts,
    guessed_by: Parts,
    /// Counts up in the order in which the search asks.
    asked: u64,
    /// This is set once its device has been told.
    pub queued: Option<Queued>,
}

#[derive(Clone, Copy)]
pub struct Queued {
    pub since: Instant,
    /// The place of its read in the request's chain of dependent reads.
    pub round: u32,
    /// Whether the scheduler has it as speculative.
    pub is_guess: bool,
    /// Whether it had that when the read started.
    pub began_as_guess: bool,
}

impl Lacking {
    pub fn is_needed(&self) -> bool {
        self.needed_by != 0
    }

    /// The parts that want it. There are none if it has turned out to be needless.
    pub fn parts(&self) -> Parts {
        self.needed_by | self.guessed_by
    }

    /// Sorts segments as a search that waited for each would come to them, with guesses last.
    pub fn rank(&self) -> (u32, u64) {
        (self.needed_by.trailing_zeros(), self.asked)
    }
}

pub struct ClosedFile {
    pub file: Arc<File>,
    pub table: TableName,
    pub opening: Opening,
    /// Whether the current attempt has lacked it, and if so whether for more than speculation.
    pub is_needed: Option<bool>,
    /// Since when its device has counted the question among those that wait, if it does.
    pub awaited_since: Option<Instant>,
}

pub enum Opening {
    NotAsked,
    Asked,
    /// The question holds it open for its next attempt, even if the opener wants to close it.
    Open(Arc<Descriptor>),
    /// That attempt is over. The question has let go of the file, which may be closed again.
    Released,
    Failed(Arc<io::Error>),
}

impl Miss {
    /// What the question already has for a segment that `part` asks for. If that is
    /// [`State::Lacking`], it is now marked as lacking for `part` too. `None` calls for a read.
    pub fn ask(&mut self, key: SegmentKey, part: Parts, speculative: bool) -> Option<&State> {
        let state = &mut self.segments.get_mut(&key)?.state;
        match state {
            State::Lacking(it) => {
                self.asks += 1;
                if !it.is_needed() {
                    it.asked = self.asks;
                }
                *(if speculative { &mut it.guessed_by } else { &mut it.needed_by }) |= part;
            }
            State::GuessFailed if !speculative => return None,
            State::GuessFailed | State::Arrived(_) => {}
        }
        Some(state)
    }

    /// Notes that `part` lacks a segment, which can be read from `file`.
    pub fn lack(
        &mut self,
        file: OpenFile,
        key: SegmentKey,
        crc: Option<u32>,
        Reason { table, purpose, speculative }: Reason,
        part: Parts,
    ) {
        let (needed_by, guessed_by, asked, queued) = Default::default();
        let lacking = Lacking { file, crc, table, purpose, needed_by, guessed_by, asked, queued };
        self.segments.insert(key, Segment { state: State::Lacking(lacking), guess: None });
        self.ask(key, part, speculative);
    }

    pub fn lacking(&self) -> impl Iterator<Item = (SegmentKey, &Lacking)> {
        self.segments.iter().filter_map(|(&key, segment)| match &segment.state {
            State::Lacking(lacking) => Some((key, lacking)),
            _ => None,
        })
    }

    /// Notes that the search has really needed a segment, so that a guess at it was no waste.
    pub fn note_used(&mut self, key: SegmentKey) {
        if self.has_guessed
            && let Some(Segment { guess: Some(guess), .. }) = self.segments.get_mut(&key)
        {
            guess.is_wasted = false;
        }
    }

    /// Keeps a segment that was copied from the page cache, if this question had to have its file
    /// opened. The file may be closed again by the next attempt, which could then not repeat the
    /// copy.
    pub fn keep_peeked(&mut self, key: SegmentKey, bytes: &[u8]) {
        if self.files.contains_key(&key.file()) {
            let state = State::Arrived(Ok(Arc::from(bytes)));
            self.segments.insert(key, Segment { state, guess: None });
        }
    }

    /// A descriptor for a file that is closed, or `None` until the file has been opened.
    pub fn open(&mut self, file: &Arc<File>, reason: Reason) -> Option<SharedResult<Descriptor>> {
        let closed = self.files.entry(file.id).or_insert_with(|| ClosedFile {
            file: Arc::clone(file),
            table: reason.table,
            opening: Opening::NotAsked,
            is_needed: None,
            awaited_since: None,
        });
        match &closed.opening {
            Opening::Open(descriptor) => Some(Ok(Arc::clone(descriptor))),
            Opening::Failed(error) => Some(Err(Arc::clone(error))),
            _ => {
                closed.is_needed = closed.is_needed.max(Some(!reason.speculative));
                None
            }
        }
    }

    /// Decides which parts the next attempt runs, and takes their marks away.
    pub fn begin_attempt(&mut self) {
        let waiting = self.lacking().fold(0, |parts, (_, lacking)| parts | lacking.needed_by);
        // What the root learns can change what each move needs.
        self.asleep = if self.woken & ROOT == 0 { waiting & !self.woken & !ROOT } else { 0 };
        self.woken = 0;
        for segment in self.segments.values_mut() {
            if let State::Lacking(lacking) = &mut segment.state {
                lacking.needed_by &= self.asleep;
                lacking.guessed_by &= self.asleep;
            }
        }
        self.files.values_mut().for_each(|closed| closed.is_needed = None);
    }

    /// Forgets what the attempt has shown to be needless, and lets go of the files that were opened
    /// for it.
    ///
    /// No file is opened again while the question waits for a needed read, nor on speculation. With
    /// few descriptors, two files could otherwise keep closing each other for ever.
    pub fn end_attempt(&mut self) {
        self.segments.retain(|_, segment| {
            !matches!(&segment.state, State::Lacking(it) if it.parts() == 0 && it.queued.is_none())
        });
        let awaits_reads = self.lacking().any(|(_, lacking)| lacking.is_needed());
        for ClosedFile { opening, is_needed, .. } in self.files.values_mut() {
            if let Opening::Open(_) | Opening::Released = opening {
                *opening = Opening::Released;
                *is_needed = is_needed.filter(|&is_needed| is_needed && !awaits_reads);
            }
        }
    }
}
