//! The cache of table bytes that all threads share.
//!
//! # Layout
//!
//! The cache is set-associative, like a processor's. A *frame* holds one segment, and a *set* is a
//! group of 13 frames, numbered by their *way*. The hash of a segment's key picks the one set in
//! which it can be kept.
//!
//! # Locking
//!
//! A hit takes no lock. Each set is guarded by a sequence lock: a writer makes the set's version
//! odd, changes a frame, and makes the version even again. A reader copies what it needs, and
//! starts over if the version was odd or changed meanwhile. All the data is atomic, so a reader
//! that loses the race merely sees wrong numbers, which it discards.
//!
//! # Eviction
//!
//! A segment earns a point, up to three, whenever it is used by a different request than the last
//! one. A segment with all three needs no more bookkeeping, so hits on popular segments write to no
//! shared memory.
//!
//! A new segment replaces the one with the fewest points, which is normally one with none. Only
//! when a set has too few of those do all its segments lose a point. A scan never returns to a
//! segment, so it keeps reusing the same few frames and leaves the working set alone.
//!
//! That alone would make it hard for a new working set to get in, since its segments could be
//! evicted before their second use. So each set remembers what it evicted lately, and such a
//! segment starts with a point when it comes back.
//!
//! Look-ahead neither gives points nor takes them, and replaces only segments without any. So it
//! cannot evict the working set, however much it reads.

use std::{
    io,
    ops::Range,
    sync::atomic::Ordering::{Acquire, Relaxed, Release},
};

use syzring_syzygy::table::{LINE_BYTES, warm};

use super::{
    SEGMENT_BYTES, SEGMENT_WORDS, SegmentKey,
    parts::{AtomicU32, AtomicU64, BLOCK_LINES, Marks, Mutex, fence, store_words},
    zeroed::{Zeroable, Zeroed},
};

/// The number of frames in a set. With 13, a [`Set`] fills exactly two of the processor's cache
/// lines.
pub const WAYS: usize = 13;
/// If fewer of a set's segments than this have no points, an eviction takes a point from all.
const PROBATION_WAYS: usize = 3;
/// 2^64 divided by the golden ratio. Multiplying by it spreads consecutive keys evenly.
const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
const SEGMENT_LINES: usize = (SEGMENT_BYTES / LINE_BYTES) as usize;

/// Tells a request from those just before and after it, so that its many uses of a segment earn
/// only one point. Stamps are not unique. When two collide, a point is merely missed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Stamp(pub u8);

impl Stamp {
    /// The stamp of all look-ahead. Requests have those below it.
    pub const LOOK_AHEAD: Stamp = Stamp(254);
    /// Like [`Stamp::LOOK_AHEAD`], for a segment whose first use by a request is to be counted.
    pub const READ_AHEAD: Stamp = Stamp(255);

    /// The stamp for the request after this one.
    #[inline]
    pub fn next(self) -> Stamp {
        Stamp(if self.0 + 1 < Stamp::LOOK_AHEAD.0 { self.0 + 1 } else { 0 })
    }

    #[inline]
    pub fn is_of_a_request(self) -> bool {
        self.0 < Stamp::LOOK_AHEAD.0
    }
}

/// Says what a frame holds. The tag of an empty frame is 0.
///
/// From the highest bits down, it has the segment's key (54 bits), the stamp of the request that
/// inserted it or last gave it a point (8 bits), and its points (2 bits).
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

    /// A short hash of the key, for [`Eviction::recent`]. It is never 0.
    fn digest(self) -> u16 {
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

/// The bookkeeping for one set's frames.
#[repr(C, align(128))]
pub(super) struct Set {
    /// The sequence lock. It is odd while a frame is being replaced.
    pub version: AtomicU64,
    /// A fingerprint for each frame: one byte of its key's hash. Comparing eight of them at once
    /// finds a frame without a branch that the processor cannot predict.
    pub prints: [AtomicU64; 2],
    pub tags: [AtomicU64; WAYS],
}

/// One segment's bytes, and the decoder's [`Marks`] for the blocks in it.
#[repr(C, align(64))]
pub(super) struct Frame {
    pub words: [AtomicU64; SEGMENT_WORDS],
    /// One mark for each line of the segment. A block's marks are all kept in the frame where the
    /// block starts, so there is extra room for one that runs on into the next segment.
    pub marks: [AtomicU32; SEGMENT_LINES + BLOCK_LINES],
}

// SAFETY: both consist of atomic integers alone, and their alignment is less than a page.
unsafe impl Zeroable for Set {}
// SAFETY: as above.
unsafe impl Zeroable for Frame {}

const _: () = assert!(size_of::<Set>() == 128);

/// What a set remembers of its evictions.
#[derive(Default)]
struct Eviction {
    /// The frame that was replaced last. The search for the next one starts after it.
    last_way: u8,
    /// Digests of the keys that were evicted lately, the newest first.
    recent: [u16; WAYS],
}

/// A cache of segments with a fixed capacity.
pub struct SegmentCache {
    sets: Zeroed<Set>,
    /// Way 0 of every set comes first, then way 1 of every set, and so on. Sets fill their ways in
    /// order, so the array is touched from the front as the cache fills, and the rest of it costs
    /// no memory yet.
    frames: Zeroed<Frame>,
    /// One for each set. Its mutex is also the lock that every writer to the set holds.
    evictions: Box<[Mutex<Eviction>]>,
    /// How many of each set's ways may be used. The memory of the others is lent to whole tables.
    ways: AtomicU64,
    /// How many frames hold a segment.
    pub(super) filled: AtomicU64,
    /// How many segments have come with [`Stamp::READ_AHEAD`], and how many of them were used.
    pub(super) read_ahead: AtomicU64,
    pub(super) used_ahead: AtomicU64,
}

impl SegmentCache {
    /// A cache of at most `bytes`. Below about 110 KiB it holds nothing.
    pub fn new(bytes: u64) -> io::Result<SegmentCache> {
        let set_bytes = size_of::<Set>() + WAYS * size_of::<Frame>() + size_of::<Mutex<Eviction>>();
        let sets = (bytes / set_bytes as u64) as usize;
        let (tags, frames) = (Zeroed::new(sets)?, Zeroed::new(sets * WAYS)?);
        tags.use_huge_pages();
        frames.use_huge_pages();
        Ok(SegmentCache {
            sets: tags,
            frames,
            evictions: (0..sets).map(|_| Mutex::default()).collect(),
            ways: AtomicU64::new(WAYS as u64),
            filled: AtomicU64::new(0),
            read_ahead: AtomicU64::new(0),
            used_ahead: AtomicU64::new(0),
        })
    }

    /// The memory of one way of all sets.
    pub fn way_bytes(&self) -> u64 {
        (self.sets.len() * size_of::<Frame>()) as u64
    }

    /// Leaves all but this many ways of each set untouched. Once it holds anything, they can only grow.
    pub fn use_ways(&self, ways: usize) {
        self.ways.store(ways.min(WAYS) as u64, Relaxed);
    }

    /// Has the kernel provide, in advance, the memory that this many bytes of tables would fill.
    /// This blocks for a while.
    pub fn prefault(&self, table_bytes: u64) {
        // Some sets get more than their share of segments, so allow one more frame for each set.
        let frames = (table_bytes / SEGMENT_BYTES) as usize + self.sets.len();
        self.frames.prefault(frames);
    }

    /// How many bytes of tables it holds.
    pub fn filled_bytes(&self) -> u64 {
        self.filled.load(Relaxed) * SEGMENT_BYTES
    }

    /// How many segments have been read ahead, and how many of those a request has used.
    pub fn read_ahead(&self) -> (u64, u64) {
        (self.read_ahead.load(Relaxed), self.used_ahead.load(Relaxed))
    }

    /// The number of a key's set, and the key's fingerprint.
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

    /// Runs `copy` on a segment's frame and returns its result, or `None` if the segment is not
    /// cached. If a writer changes the set meanwhile, the result is discarded and `copy` runs
    /// again.
    #[inline(always)]
    fn read<T>(
        &self,
        key: SegmentKey,
        stamp: Stamp,
        mut copy: impl FnMut(&Frame) -> T,
    ) -> Option<T> {
        let (number, fingerprint) = self.hash(key);
        let set = self.sets.get(number)?;
        loop {
            let version = set.version.load(Acquire);
            let found = set.find(key, fingerprint).map(|way| (way, copy(self.frame(number, way))));
            fence(Acquire);
            if version % 2 == 0 && set.version.load(Relaxed) == version {
                let (way, copied) = found?;
                if set.add_point(way, key, stamp) == Some(Stamp::READ_AHEAD) {
                    self.used_ahead.fetch_add(1, Relaxed);
                }
                return Some(copied);
            }
            self.wait_for_writer(number);
        }
    }

    #[cold]
    fn wait_for_writer(&self, set: usize) {
        drop(self.evictions[set].lock());
    }

    /// Returns `N` words of a segment, starting at word `at`, if the segment is cached. The words
    /// must all lie within the segment.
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

    /// Like [`SegmentCache::words`], but fills a slice. Returns whether the segment was cached.
    pub fn copy(&self, key: SegmentKey, at: usize, words: &mut [u64], stamp: Stamp) -> bool {
        let copied = self.read(key, stamp, |frame| {
            words
                .iter_mut()
                .zip(&frame.words[at..])
                .for_each(|(to, from)| *to = from.load(Relaxed));
        });
        copied.is_some()
    }

    /// Has the processor fetch some lines of a segment, and if asked the `marks` of a block there.
    /// This does not count as a use, and a race with a writer only fetches the wrong bytes.
    #[inline]
    pub fn warm(&self, key: SegmentKey, lines: Range<usize>, marks: bool) {
        let (number, fingerprint) = self.hash(key);
        let Some(way) = self.sets.get(number).and_then(|set| set.find(key, fingerprint)) else {
            return;
        };
        let frame = self.frame(number, way);
        if marks {
            warm(&frame.marks[lines.start..][..1]);
            warm(&frame.marks[lines.start + BLOCK_LINES - 1..][..1]);
        }
        warm(&frame.words[8 * lines.start..8 * lines.end.min(SEGMENT_LINES)]);
    }

    /// The marks of the block that starts at `line` of a segment.
    #[inline]
    pub fn marks(&self, key: SegmentKey, line: usize, stamp: Stamp) -> Option<Marks> {
        self.read(key, stamp, |frame| {
            let marks = &frame.marks[line..line + BLOCK_LINES];
            std::array::from_fn(|mark| marks[mark].load(Relaxed))
        })
    }

    /// Stores the known marks of the block that starts at `line` of a segment. Marks only save time, so
    /// this does nothing if the segment is not cached or another writer holds the set.
    ///
    /// The set's version stays as it is. Each mark is valid by itself, so a reader may see any
    /// mixture of old and new ones. Holding the lock keeps the frame from being replaced meanwhile.
    pub fn keep_marks(&self, key: SegmentKey, line: usize, marks: &[u32]) {
        let (number, fingerprint) = self.hash(key);
        let Some(_writer) = self.evictions.get(number).and_then(Mutex::try_lock) else { return };
        if let Some(way) = self.sets[number].find(key, fingerprint) {
            // A slow reader may still be copying the segment that this frame held before. If it
            // sees one of these marks, the fence makes sure that it also sees the version that the
            // replacement wrote, and so starts over.
            fence(Release);
            let pairs = self.frame(number, way).marks[line..].iter().zip(marks);
            for (kept, &mark) in pairs.filter(|(_, mark)| **mark != 0) {
                kept.store(mark, Relaxed);
            }
        }
    }

    /// Caches a segment, and evicts another if its set is full. The last segment of a file may be
    /// shorter than the others.
    pub fn insert(&self, key: SegmentKey, bytes: &[u8], stamp: Stamp) {
        if stamp == Stamp::READ_AHEAD {
            self.read_ahead.fetch_add(1, Relaxed);
        }
        let (number, fingerprint) = self.hash(key);
        let Some(mut eviction) = self.evictions.get(number).map(Mutex::lock) else { return };
        let set = &self.sets[number];
        if set.find(key, fingerprint).is_some() {
            return;
        }
        let has_returned = eviction.recent.contains(&Tag::new(key, stamp, 0).digest());
        let points = u64::from(has_returned && stamp.is_of_a_request());
        let ways = self.ways.load(Relaxed) as usize;
        let Some(way) = set.victim(ways, &mut eviction.last_way, stamp) else { return };
        let frame = self.frame(number, way);

        let version = set.version.load(Relaxed);
        set.version.store(version + 1, Relaxed);
        fence(Release);
        store_words(&frame.words, bytes);
        frame.marks.iter().for_each(|mark| mark.store(0, Relaxed));
        let mut prints = set.prints[way / 8].load(Relaxed).to_le_bytes();
        prints[way % 8] = fingerprint;
        set.prints[way / 8].store(u64::from_le_bytes(prints), Relaxed);
        let replaced = set.tags[way].swap(Tag::new(key, stamp, points).0, Relaxed);
        set.version.store(version + 2, Release);

        if replaced == 0 {
            self.filled.fetch_add(1, Relaxed);
        } else if Tag(replaced).stamp().is_of_a_request() {
            eviction.recent.rotate_right(1);
            eviction.recent[0] = Tag(replaced).digest();
        }
    }

    /// Empties the frames of all segments for which `is_unused` holds. Nobody may be reading those,
    /// because the sets' versions do not change. This visits every set, so it is slow.
    pub fn remove(&self, is_unused: impl Fn(SegmentKey) -> bool) {
        for (set, eviction) in self.sets.iter().zip(&self.evictions) {
            let _writer = eviction.lock();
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

    /// The way of the frame that holds a segment.
    #[inline]
    fn find(&self, key: SegmentKey, fingerprint: u8) -> Option<usize> {
        const EACH_BYTE: u64 = 0x0101_0101_0101_0101;
        // Sets the top bit of each byte that equals the fingerprint. A borrow can also set it in a
        // byte that does not, which is harmless because the whole key is compared below.
        let matches = |half: usize| {
            let differences =
                self.prints[half].load(Relaxed) ^ (u64::from(fingerprint) * EACH_BYTE);
            differences.wrapping_sub(EACH_BYTE) & !differences & (EACH_BYTE << 7)
        };
        // Bit 0 of each byte now stands for one of ways 0 to 7, and bit 1 for one of ways 8 and up.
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

    /// Gives a segment a point, unless it has them all or this request was the last to touch its
    /// tag. The first request to use what look-ahead brought only leaves its stamp, as if it had
    /// read the segment itself.
    ///
    /// Returns the stamp that was replaced. If another thread changes the tag at the same moment,
    /// the point is lost.
    #[inline]
    fn add_point(&self, way: usize, key: SegmentKey, stamp: Stamp) -> Option<Stamp> {
        let tag = self.tag(way);
        let earns = tag.points() < Tag::MAX_POINTS && tag.stamp() != stamp;
        if !(earns && stamp.is_of_a_request() && tag.holds(key)) {
            return None;
        }
        let raised = Tag::new(key, stamp, tag.points() + u64::from(tag.stamp().is_of_a_request()));
        self.tags[way].compare_exchange(tag.0, raised.0, Relaxed, Relaxed).ok()?;
        Some(tag.stamp())
    }

    /// Chooses the frame for a new segment: an empty one if there is one, or else the one with the
    /// fewest points. Among equals it takes the first after `last_way`, so that they take turns.
    /// Look-ahead gets none if all have points.
    fn victim(&self, ways: usize, last_way: &mut u8, stamp: Stamp) -> Option<usize> {
        if let Some(empty) = (0..ways).find(|&way| self.tag(way).0 == 0) {
            return Some(empty);
        }
        let has_no_points = |way: usize| self.tag(way).points() == 0;
        let on_probation = (0..ways).filter(|&way| has_no_points(way)).count();
        if on_probation == 0 && !stamp.is_of_a_request() {
            return None;
        }
        if on_probation < PROBATION_WAYS && stamp.is_of_a_request() {
            for tag in &self.tags {
                let take_point = |tag| (Tag(tag).points() > 0).then(|| tag - 1);
                let _ = tag.fetch_update(Relaxed, Relaxed, take_point);
            }
        }
        let in_turn = (1..=ways).map(|step| (usize::from(*last_way) + step) % ways);
        let way = in_turn.min_by_key(|&way| self.tag(way).points())?;
        *last_way = way as u8;
        Some(way)
    }
}
