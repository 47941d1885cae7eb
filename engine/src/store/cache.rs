//! The cache of table bytes that all threads share.
//!
//! A hit takes no lock and, once a segment is known to be popular, writes to no shared memory.
//! Each segment can live in one *set* of 13 frames. A set is guarded as a sequence lock: a reader
//! copies what it needs, and starts over if the set's version changed meanwhile. Everything is
//! atomic, so a reader that loses the race sees stale numbers, which it discards.
//!
//! A segment earns a point for each request that comes back to it. Newcomers replace only segments
//! without points, and points are taken away only when those run short. So a scan, which comes
//! back to nothing, recycles a few frames and leaves the working set alone. A segment that is read
//! again soon after it was replaced starts with a point, so that a new working set gets in.

use std::{
    io,
    sync::atomic::Ordering::{Acquire, Relaxed, Release},
};

use super::{
    SEGMENT_BYTES, SEGMENT_WORDS, SegmentKey,
    parts::{AtomicU32, AtomicU64, BLOCK_LINES, Marks, Mutex, fence},
    zeroed::{Zeroable, Zeroed},
};
use crate::table::LINE_BYTES;

/// As many as make a set's bookkeeping two cache lines.
const WAYS: usize = 13;
/// How many frames of a set are kept for segments without points.
const PROBATION_WAYS: usize = 3;
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
const SEGMENT_LINES: usize = (SEGMENT_BYTES / LINE_BYTES) as usize;

/// Tells one request from the next, so that its own many visits to a segment count as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp(pub u8);

/// What a frame holds: a key, the last visitor's stamp, and points. 0 is an empty frame.
#[derive(Clone, Copy)]
struct Tag(u64);

impl Tag {
    const MAX_POINTS: u64 = 3;

    #[inline]
    fn new(key: SegmentKey, stamp: Stamp, points: u64) -> Tag {
        Tag(key.bits() << 10 | u64::from(stamp.0) << 2 | points)
    }

    #[inline]
    fn holds(self, key: SegmentKey) -> bool {
        self.key() == key
    }

    #[inline]
    fn key(self) -> SegmentKey {
        SegmentKey(self.0 >> 10)
    }

    fn ghost(self) -> u16 {
        (self.key().bits().wrapping_mul(GOLDEN_RATIO) >> 20) as u16 | 1
    }

    #[inline]
    fn stamp(self) -> Stamp {
        Stamp((self.0 >> 2) as u8)
    }

    #[inline]
    fn points(self) -> u64 {
        self.0 & Tag::MAX_POINTS
    }
}

#[repr(C, align(128))]
pub(super) struct Set {
    /// Odd while a frame is being replaced.
    pub version: AtomicU64,
    /// A byte of each frame's hash, so that finding a frame takes no unpredictable branch.
    pub prints: [AtomicU64; 2],
    pub tags: [AtomicU64; WAYS],
}

#[repr(C, align(64))]
pub(super) struct Frame {
    pub words: [AtomicU64; SEGMENT_WORDS],
    /// A block's marks are kept with its first line, even if it ends in the next segment.
    pub marks: [AtomicU32; SEGMENT_LINES + BLOCK_LINES],
}

// SAFETY: both consist of atomic integers alone, and their alignment is less than a page.
unsafe impl Zeroable for Set {}
// SAFETY: as above.
unsafe impl Zeroable for Frame {}

const _: () = assert!(size_of::<Set>() == 128);

/// What a set has replaced lately.
#[derive(Default)]
struct Hand {
    way: u8,
    /// Digests of their keys, the newest first.
    ghosts: [u16; WAYS],
}

pub struct SegmentCache {
    sets: Zeroed<Set>,
    /// All first ways, then all second ways: memory is touched as the cache fills, not at once.
    frames: Zeroed<Frame>,
    /// One for each set. Its lock is the writers'.
    hands: Box<[Mutex<Hand>]>,
    filled: AtomicU64,
}

impl SegmentCache {
    /// A cache of at most `bytes`. Below about 110 KiB it holds nothing.
    pub fn new(bytes: u64) -> io::Result<SegmentCache> {
        let set_bytes = size_of::<Set>() + WAYS * size_of::<Frame>() + size_of::<Mutex<Hand>>();
        let sets = (bytes / set_bytes as u64) as usize;
        Ok(SegmentCache {
            sets: Zeroed::new(sets)?,
            frames: Zeroed::new(sets * WAYS)?,
            hands: (0..sets).map(|_| Mutex::default()).collect(),
            filled: AtomicU64::new(0),
        })
    }

    /// Takes the memory that this many bytes of tables would fill. This blocks for a while.
    pub fn prefault(&self, table_bytes: u64) {
        // Sets fill unevenly, so some reach one way further.
        self.frames.prefault((table_bytes / SEGMENT_BYTES) as usize + self.sets.len());
    }

    /// How many bytes of tables it holds.
    pub fn filled_bytes(&self) -> u64 {
        self.filled.load(Relaxed) * SEGMENT_BYTES
    }

    /// A key's set and print. The golden ratio spreads a file's segments evenly over the sets.
    #[inline]
    fn hash(&self, key: SegmentKey) -> (usize, u8) {
        let hash = key.bits().wrapping_mul(GOLDEN_RATIO);
        let wide = u128::from(hash) * self.sets.len() as u128;
        ((wide >> 64) as usize, (hash >> 32) as u8)
    }

    #[inline]
    fn frame(&self, set: usize, way: usize) -> &Frame {
        &self.frames[way * self.sets.len() + set]
    }

    /// Runs `copy` on a segment's frame, and returns what it copied if the frame stayed put.
    #[inline]
    fn read<T>(
        &self,
        key: SegmentKey,
        stamp: Stamp,
        mut copy: impl FnMut(&Frame) -> T,
    ) -> Option<T> {
        let (number, print) = self.hash(key);
        let set = self.sets.get(number)?;
        loop {
            let version = set.version.load(Acquire);
            let found = set.find(key, print).map(|way| (way, copy(self.frame(number, way))));
            fence(Acquire);
            if version % 2 == 0 && set.version.load(Relaxed) == version {
                let (way, copied) = found?;
                set.credit(way, key, stamp);
                return Some(copied);
            }
            self.wait_for_writer(number);
        }
    }

    #[cold]
    fn wait_for_writer(&self, set: usize) {
        drop(self.hands[set].lock());
    }

    /// `N` words of a segment, from word `at`. They must lie within it.
    #[inline]
    pub fn words<const N: usize>(
        &self,
        key: SegmentKey,
        at: usize,
        stamp: Stamp,
    ) -> Option<[u64; N]> {
        self.read(key, stamp, |frame| {
            let words = &frame.words[at..at + N];
            std::array::from_fn(|word| words[word].load(Relaxed))
        })
    }

    /// As [`SegmentCache::words`], for a number known only at run time.
    pub fn copy(&self, key: SegmentKey, at: usize, words: &mut [u64], stamp: Stamp) -> bool {
        let copied = self.read(key, stamp, |frame| {
            words
                .iter_mut()
                .zip(&frame.words[at..])
                .for_each(|(to, from)| *to = from.load(Relaxed));
        });
        copied.is_some()
    }

    pub fn contains(&self, key: SegmentKey, stamp: Stamp) -> bool {
        self.read(key, stamp, |_| ()).is_some()
    }

    /// The marks of the block that starts at `line` of a segment.
    #[inline]
    pub fn marks(&self, key: SegmentKey, line: usize, stamp: Stamp) -> Option<Marks> {
        self.read(key, stamp, |frame| {
            let marks = &frame.marks[line..line + BLOCK_LINES];
            std::array::from_fn(|mark| marks[mark].load(Relaxed))
        })
    }

    /// Each mark is true by itself, so readers need not notice. The lock keeps the frame in place.
    pub fn keep_marks(&self, key: SegmentKey, line: usize, marks: &[u32]) {
        let (number, print) = self.hash(key);
        let Some(_hand) = self.hands.get(number).and_then(Mutex::try_lock) else { return };
        if let Some(way) = self.sets[number].find(key, print) {
            // A reader of the frame's last segment who sees these must also see the new version.
            fence(Release);
            for (kept, &mark) in self.frame(number, way).marks[line..].iter().zip(marks) {
                kept.store(mark, Relaxed);
            }
        }
    }

    /// Keeps a segment. A file's last one may be short.
    pub fn insert(&self, key: SegmentKey, bytes: &[u8], stamp: Stamp) {
        let (number, print) = self.hash(key);
        let Some(mut hand) = self.hands.get(number).map(Mutex::lock) else { return };
        let set = &self.sets[number];
        if set.find(key, print).is_some() {
            return;
        }
        let points = hand.ghosts.contains(&Tag::new(key, stamp, 0).ghost()).into();
        let way = set.victim(&mut hand.way);
        let frame = self.frame(number, way);

        let version = set.version.load(Relaxed);
        set.version.store(version + 1, Relaxed);
        fence(Release);
        for (word, bytes) in frame.words.iter().zip(bytes.as_chunks().0) {
            word.store(u64::from_le_bytes(*bytes), Relaxed);
        }
        frame.marks.iter().for_each(|mark| mark.store(0, Relaxed));
        let mut prints = set.prints[way / 8].load(Relaxed).to_le_bytes();
        prints[way % 8] = print;
        set.prints[way / 8].store(u64::from_le_bytes(prints), Relaxed);
        let replaced = set.tags[way].swap(Tag::new(key, stamp, points).0, Relaxed);
        set.version.store(version + 2, Release);

        if replaced == 0 {
            self.filled.fetch_add(1, Relaxed);
        } else {
            hand.ghosts.rotate_right(1);
            hand.ghosts[0] = Tag(replaced).ghost();
        }
    }

    /// Empties the frames of segments that nobody reads any more. This visits every set.
    pub fn remove(&self, is_unused: impl Fn(SegmentKey) -> bool) {
        for (set, hand) in self.sets.iter().zip(&self.hands) {
            let _hand = hand.lock();
            for tag in set.tags.iter().filter(|tag| is_unused(Tag(tag.load(Relaxed)).key())) {
                self.filled.fetch_sub((tag.swap(0, Relaxed) != 0).into(), Relaxed);
            }
        }
    }
}

impl Set {
    #[inline]
    fn tag(&self, way: usize) -> Tag {
        Tag(self.tags[way].load(Relaxed))
    }

    #[inline]
    fn find(&self, key: SegmentKey, print: u8) -> Option<usize> {
        const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
        // The top bit of each byte that equals `print`, and rarely of one that does not.
        let matches = |half: usize| {
            let differences = self.prints[half].load(Relaxed) ^ (u64::from(print) * EACH_BYTE);
            differences.wrapping_sub(EACH_BYTE) & !differences & (EACH_BYTE << 7)
        };
        let mut candidates = matches(0) >> 7 | matches(1) >> 6;
        while candidates != 0 {
            let bit = candidates.trailing_zeros() as usize;
            let way = bit / 8 + bit % 2 * 8;
            if way < WAYS && self.tag(way).holds(key) {
                return Some(way);
            }
            candidates &= candidates - 1;
        }
        None
    }

    #[inline]
    fn credit(&self, way: usize, key: SegmentKey, stamp: Stamp) {
        let tag = self.tag(way);
        if tag.points() < Tag::MAX_POINTS && tag.stamp() != stamp && tag.holds(key) {
            let credited = Tag::new(key, stamp, tag.points() + 1);
            let _ = self.tags[way].compare_exchange(tag.0, credited.0, Relaxed, Relaxed);
        }
    }

    /// An empty frame, or else the next one without points.
    fn victim(&self, hand: &mut u8) -> usize {
        if let Some(empty) = (0..WAYS).find(|&way| self.tag(way).0 == 0) {
            return empty;
        }
        let is_idle = |way: usize| self.tag(way).points() == 0;
        if (0..WAYS).filter(|&way| is_idle(way)).count() < PROBATION_WAYS {
            for tag in &self.tags {
                let debit = |tag| (Tag(tag).points() > 0).then(|| tag - 1);
                let _ = tag.fetch_update(Relaxed, Relaxed, debit);
            }
        }
        let in_turn = (1..=WAYS).map(|step| (usize::from(*hand) + step) % WAYS);
        let way = in_turn.min_by_key(|&way| self.tag(way).points()).unwrap_or(0);
        *hand = way as u8;
        way
    }
}
