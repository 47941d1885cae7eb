//! A table that the block cache keeps in one piece.
//!
//! If the cache has room for all tables, nothing is ever evicted. A segment can then lie at its own
//! offset in an image of its file, where a lookup needs no tag to find it and no lock to trust it.
//! The image fills as the [sets](super::cache) would, one verified segment at a time.

use std::{
    ops::Range,
    sync::{
        Arc,
        atomic::{
            AtomicBool, AtomicU8, AtomicU32, AtomicU64,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
};

use syzring_files::{
    catalog::{Catalog, Files},
    sync::Mutex,
};
use syzring_syzygy::table::{BLOCK_LINES, LINE_BYTES, Marks, SEGMENT_BYTES, warm};

use super::{
    SEGMENT_WORDS, SegmentCache, Stamp,
    cache::WAYS,
    words::store_words,
    zeroed::{Zeroable, Zeroed},
};

/// The states of a segment. It passes through them in this order, and may skip the second.
const ABSENT: u8 = 0;
/// Look-ahead has brought it, and its first use has yet to be counted.
const READ_AHEAD: u8 = 1;
const PRESENT: u8 = 2;

/// An image has small pages, and so takes memory only for the segments that are used, until one part
/// in this many of them is, and at least this many.
const BUSY_SHARE: u64 = 8;
const BUSY_SEGMENTS: u64 = 64;

// SAFETY: it is an atomic integer.
unsafe impl Zeroable for AtomicU64 {}
// SAFETY: as above.
unsafe impl Zeroable for AtomicU32 {}

/// Beside whole tables the sets keep this many ways, for checksum files and copies.
const KEPT_WAYS: usize = 2;

/// The memory that the sets lend to whole tables, until a catalog does not fit into it.
pub struct WholeRoom {
    /// Its counts include the segments of whole tables.
    cache: Arc<SegmentCache>,
    is_open: AtomicBool,
    taken_bytes: Mutex<u64>,
}

impl WholeRoom {
    /// The cache must be empty.
    pub fn new(cache: &Arc<SegmentCache>) -> WholeRoom {
        cache.use_ways(KEPT_WAYS);
        WholeRoom { cache: Arc::clone(cache), is_open: true.into(), taken_bytes: Mutex::default() }
    }

    fn bytes(&self) -> u64 {
        self.cache.way_bytes() * (WAYS - KEPT_WAYS) as u64
    }

    pub fn is_open(&self) -> bool {
        self.is_open.load(Relaxed)
    }

    /// Closes it for good, unless all these tables can be whole. The tables that are whole already stay
    /// so, and the sets get the rest of the room.
    pub fn close_unless_fit_for(&self, catalog: &Catalog) {
        let size = |files: Files| files.table.size().filter(|_| files.prefix.is_none());
        let sizes = catalog.tables().map(|(_, files)| size(files).map_or(u64::MAX, Whole::size));
        if sizes.fold(0, u64::saturating_add) > self.bytes() {
            self.is_open.store(false, Relaxed);
            self.give_back(0);
        }
    }

    /// An empty image for a file of this size, if there is room for it.
    pub fn take(self: &Arc<Self>, file_bytes: u64) -> Option<Whole> {
        let mut taken_bytes = self.taken_bytes.lock();
        let more = taken_bytes.saturating_add(Whole::size(file_bytes));
        let segments = file_bytes.div_ceil(SEGMENT_BYTES) as usize;
        (self.is_open() && more <= self.bytes()).then_some(())?;
        let words = Zeroed::new(segments * SEGMENT_WORDS).ok()?;
        let marks = Zeroed::new(words.len() / 8 + BLOCK_LINES).ok()?;
        let states = (0..segments).map(|_| AtomicU8::new(ABSENT)).collect();
        *taken_bytes = more;
        Some(Whole { words, marks, states, filled: 0.into(), room: Arc::clone(self) })
    }

    fn give_back(&self, bytes: u64) {
        let mut taken_bytes = self.taken_bytes.lock();
        *taken_bytes -= bytes;
        if !self.is_open() {
            self.cache
                .use_ways(WAYS - taken_bytes.div_ceil(self.cache.way_bytes().max(1)) as usize);
        }
    }
}

pub struct Whole {
    words: Zeroed<AtomicU64>,
    /// One for each line.
    marks: Zeroed<AtomicU32>,
    /// One for each segment.
    states: Box<[AtomicU8]>,
    /// How many of them are not absent.
    filled: AtomicU64,
    room: Arc<WholeRoom>,
}

impl Whole {
    /// The memory that a file of this size takes, with its marks.
    fn size(file_bytes: u64) -> u64 {
        file_bytes.div_ceil(SEGMENT_BYTES).saturating_mul(SEGMENT_BYTES + SEGMENT_BYTES / 16)
    }

    pub fn prefault(&self) {
        self.words.prefault(usize::MAX);
        self.marks.prefault(usize::MAX);
    }

    /// The words at `offset`, if it has them and nothing needs counting.
    #[inline(always)]
    pub fn words<const N: usize>(&self, offset: u64) -> Option<[u64; N]> {
        let is_present = |offset| self.state(offset).is_some_and(|it| it.load(Acquire) == PRESENT);
        if !(is_present(offset) && (N == 1 || is_present(offset + 8 * (N as u64 - 1)))) {
            return None;
        }
        let words: &[_; N] = self.words.get(offset as usize / 8..)?.first_chunk()?;
        Some(std::array::from_fn(|word| words[word].load(Relaxed)))
    }

    #[inline]
    fn state(&self, offset: u64) -> Option<&AtomicU8> {
        self.states.get((offset / SEGMENT_BYTES) as usize)
    }

    /// Fills `words` from `offset` on, within one segment. Returns whether it has that.
    pub fn copy(&self, offset: u64, words: &mut [u64], stamp: Stamp) -> bool {
        let Some(state) = self.state(offset).filter(|it| it.load(Acquire) != ABSENT) else {
            return false;
        };
        if stamp.is_of_a_request()
            && state.load(Relaxed) == READ_AHEAD
            && state.swap(PRESENT, Release) == READ_AHEAD
        {
            self.room.cache.used_ahead.fetch_add(1, Relaxed);
        }
        let pairs = words.iter_mut().zip(&self.words[offset as usize / 8..]);
        pairs.for_each(|(to, from)| *to = from.load(Relaxed));
        true
    }

    /// Keeps the segment at `offset`. Two threads that do so at once store the same words.
    ///
    /// Returns true once, when enough of the table is in use to [move it](Whole::move_to_huge_pages).
    pub fn insert(&self, offset: u64, bytes: &[u8], stamp: Stamp) -> bool {
        let Some(state) = self.state(offset).filter(|it| it.load(Relaxed) == ABSENT) else {
            return false;
        };
        store_words(&self.words[offset as usize / 8..], bytes);
        let is_ahead = stamp == Stamp::READ_AHEAD;
        let new = if is_ahead { READ_AHEAD } else { PRESENT };
        if state.compare_exchange(ABSENT, new, Release, Relaxed).is_err() {
            return false;
        }
        self.room.cache.filled.fetch_add(1, Relaxed);
        self.room.cache.read_ahead.fetch_add(is_ahead.into(), Relaxed);
        let enough = (self.states.len() as u64 / BUSY_SHARE).max(BUSY_SEGMENTS);
        self.filled.fetch_add(1, Relaxed) == enough
    }

    /// This blocks for a few milliseconds.
    pub fn move_to_huge_pages(&self) {
        self.words.move_to_huge_pages();
    }

    /// Has the processor fetch these bytes, and if asked the `marks` of a block there.
    #[inline]
    pub fn warm(&self, bytes: Range<u64>, marks: bool) {
        let lines = (bytes.start / LINE_BYTES) as usize..bytes.end.div_ceil(LINE_BYTES) as usize;
        if marks {
            for line in [lines.start, lines.start + BLOCK_LINES - 1] {
                self.marks.get(line..=line).map(warm);
            }
        }
        self.words.get(8 * lines.start..8 * lines.end).map(warm);
    }

    /// The marks of the block at `offset`.
    #[inline]
    pub fn marks(&self, offset: u64) -> Option<Marks> {
        let marks: &[_; BLOCK_LINES] =
            self.marks.get((offset / LINE_BYTES) as usize..)?.first_chunk()?;
        Some(std::array::from_fn(|line| marks[line].load(Relaxed)))
    }

    /// Stores the known marks of the block at `offset`. Each is valid by itself.
    pub fn keep_marks(&self, offset: u64, marks: &[u32]) {
        let pairs = self.marks.iter().skip((offset / LINE_BYTES) as usize).zip(marks);
        pairs.filter(|(_, mark)| **mark != 0).for_each(|(kept, &mark)| kept.store(mark, Relaxed));
    }
}

impl Drop for Whole {
    fn drop(&mut self) {
        self.room.cache.filled.fetch_sub(*self.filled.get_mut(), Relaxed);
        self.room.give_back(Whole::size(self.states.len() as u64 * SEGMENT_BYTES));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::schedule::SegmentKey;

    /// It has room for 22 segments, in a cache of two sets.
    fn room() -> Arc<WholeRoom> {
        Arc::new(WholeRoom::new(&Arc::new(SegmentCache::new(240_000).unwrap())))
    }

    #[test]
    fn a_table_gives_its_room_back() {
        let room = room();
        let first = room.take(20 * SEGMENT_BYTES + 16).unwrap();
        first.insert(SEGMENT_BYTES, &[1; 16], Stamp(0));
        assert!(room.take(SEGMENT_BYTES + 16).is_none() && room.take(16).is_some());
        assert_eq!(room.cache.filled_bytes(), SEGMENT_BYTES);
        drop(first);
        assert_eq!(room.cache.filled_bytes(), 0);
        assert!(room.take(22 * SEGMENT_BYTES).is_some());
    }

    #[test]
    fn the_sets_get_the_room_once_the_tables_have_outgrown_it() {
        let (room, mut catalog) = (room(), Catalog::new());
        let segments_in_sets = || {
            (1..1000).for_each(|key| room.cache.insert(SegmentKey(key), &[1; 8], Stamp(0)));
            room.cache.filled_bytes() / SEGMENT_BYTES
        };
        room.close_unless_fit_for(&catalog);
        let whole = room.take(10 * SEGMENT_BYTES).unwrap();
        assert_eq!(segments_in_sets(), 4);

        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("KRvK.rtbw"), vec![1; 256_016]).unwrap();
        catalog.add_file(folder.path().join("KRvK.rtbw")).unwrap();
        room.close_unless_fit_for(&catalog);
        assert_eq!((segments_in_sets(), room.take(16).is_some()), (16, false));
        drop(whole);
        assert_eq!(segments_in_sets(), 26);
    }

    #[test]
    fn words_come_only_from_segments_that_have_arrived() {
        let whole = room().take(2 * SEGMENT_BYTES).unwrap();
        let across = || whole.words::<2>(SEGMENT_BYTES - 8).map(|words| words.map(|it| it as u8));
        whole.insert(0, &[1; SEGMENT_BYTES as usize], Stamp(0));
        assert_eq!(across(), None);
        whole.insert(SEGMENT_BYTES, &[2; SEGMENT_BYTES as usize], Stamp(0));
        assert_eq!((across(), whole.words::<2>(2 * SEGMENT_BYTES - 8)), (Some([1, 2]), None));
    }

    #[test]
    fn a_segment_that_was_read_ahead_counts_as_used_once() {
        let room = room();
        let whole = room.take(16).unwrap();
        whole.insert(0, &[1; 16], Stamp::READ_AHEAD);
        for (stamp, used) in [(Stamp::LOOK_AHEAD, 0), (Stamp(0), 1), (Stamp(1), 1)] {
            assert!(whole.copy(0, &mut [0], stamp));
            assert_eq!(room.cache.read_ahead(), (1, used));
            assert_eq!(whole.words::<1>(0).is_some(), used == 1);
        }
    }
}
