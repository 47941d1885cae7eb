//! Runs the cache's own source under loom, which tries the interleavings and the stale reads that
//! the memory model allows. Segments and blocks are one line long here, to keep those few.

#[path = "cache.rs"]
#[expect(dead_code, clippy::duplicate_mod, reason = "a second copy, of which only part is run")]
mod cache;

use std::{
    array,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use loom::{model::Builder, thread};

use self::cache::{SegmentCache, Stamp};
use super::SegmentKey;

const SEGMENT_BYTES: u64 = syzring_syzygy::table::LINE_BYTES;
const SEGMENT_WORDS: usize = SEGMENT_BYTES as usize / 8;

mod parts {
    pub use loom::sync::atomic::{AtomicU32, AtomicU64, fence};
    use loom::sync::{self, MutexGuard};

    pub const BLOCK_LINES: usize = 1;
    pub type Marks = [u32; BLOCK_LINES];

    /// loom cannot follow the assembly of the real one, and has to see each store.
    pub fn store_words(words: &[AtomicU64], bytes: &[u8]) {
        for (word, bytes) in words.iter().zip(bytes.as_chunks().0) {
            word.store(u64::from_le_bytes(*bytes), super::Relaxed);
        }
    }

    #[derive(Default)]
    pub struct Mutex<T>(sync::Mutex<T>);

    impl<T> Mutex<T> {
        pub fn lock(&self) -> MutexGuard<'_, T> {
            self.0.lock().unwrap()
        }

        pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
            self.0.try_lock().ok()
        }
    }
}

mod zeroed {
    /// # Safety
    ///
    /// Nothing here relies on it.
    pub unsafe trait Zeroable {}

    pub struct Zeroed<T>(Vec<T>);

    impl<T: Zeroable + Default> Zeroed<T> {
        pub fn new(len: usize) -> std::io::Result<Zeroed<T>> {
            Ok(Zeroed((0..len).map(|_| T::default()).collect()))
        }

        pub fn use_huge_pages(&self) {}

        pub fn prefault(&self, _len: usize) {}
    }

    impl<T> std::ops::Deref for Zeroed<T> {
        type Target = [T];

        fn deref(&self) -> &[T] {
            &self.0
        }
    }
}

fn zeros<T: Default, const N: usize>() -> [T; N] {
    array::from_fn(|_| T::default())
}

impl Default for cache::Set {
    fn default() -> Self {
        Self { version: Default::default(), prints: zeros(), tags: zeros() }
    }
}

impl Default for cache::Frame {
    fn default() -> Self {
        Self { words: zeros(), marks: zeros() }
    }
}

/// It is the next to be replaced when its set is full.
const OLD: u64 = 2;
const NEW: u64 = 99;

fn insert(cache: &SegmentCache, segment: u64) {
    cache.insert(SegmentKey(segment), &segment.to_le_bytes(), Stamp(0));
}

/// Runs `reader` while one thread replaces `OLD` by `NEW`, and then another gives `NEW` a mark.
///
/// The reader says whether it found its segment. It must in some interleavings and not in others,
/// or else it never raced with the writer.
fn while_replacing(reader: fn(&SegmentCache) -> bool) {
    let outcomes = Arc::new([AtomicBool::new(false), AtomicBool::new(false)]);
    let seen = Arc::clone(&outcomes);
    let mut model = Builder::new();
    (model.preemption_bound, model.max_branches) = (Some(2), 10_000);
    model.check(move || {
        let one_set = 14 * size_of::<cache::Frame>() + size_of::<cache::Set>();
        let cache = Arc::new(SegmentCache::new(one_set as u64).unwrap());
        (1..=13).for_each(|segment| insert(&cache, segment));

        let (read, written) = (Arc::clone(&cache), Arc::clone(&cache));
        let reader = thread::spawn(move || reader(&read));
        thread::spawn(move || insert(&written, NEW)).join().unwrap();
        cache.keep_marks(SegmentKey(NEW), 0, &[1]);
        seen[usize::from(reader.join().unwrap())].store(true, Relaxed);
        assert!(!cache.copy(SegmentKey(OLD), 0, &mut [], Stamp(0)));
        assert!(check_word(&cache, NEW));
    });
    assert!(outcomes.iter().all(|seen| seen.load(Relaxed)), "{outcomes:?}");
}

fn check_word(cache: &SegmentCache, segment: u64) -> bool {
    let word = cache.words(SegmentKey(segment), 0, Stamp(0));
    assert!(word.is_none_or(|word| word == [segment]), "{word:?}");
    word.is_some()
}

#[test]
fn a_reader_gets_no_word_of_another_segment() {
    while_replacing(|cache| check_word(cache, OLD));
    while_replacing(|cache| check_word(cache, NEW));
}

#[test]
fn a_reader_gets_no_marks_of_another_segment() {
    while_replacing(|cache| {
        let marks = cache.marks(SegmentKey(OLD), 0, Stamp(0));
        assert!(marks.is_none_or(|marks| marks[0] == 0), "{marks:?}");
        marks.is_some()
    });
}
