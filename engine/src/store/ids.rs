//! The numbers under which files' segments are cached.
//!
//! A cache tag has room for 24 bits of them, which a server could use up in years of reloads. So
//! the id of a file that has gone is used again, once the cache has been cleared of its segments.

use std::mem;

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::SegmentCache;
use crate::schedule::FileId;

/// Clearing walks the whole cache, so it waits until it is worth this many ids.
const CLEARED_TOGETHER: usize = 1024;

#[derive(Default)]
pub struct FileIds(Mutex<Ids>);

#[derive(Default)]
struct Ids {
    /// Ids start at 1, so that no key is 0.
    highest: u32,
    /// Their files have gone, but their segments may still be cached.
    retired: FxHashSet<FileId>,
    free: Vec<FileId>,
}

impl FileIds {
    /// An id that no file has, and under which nothing is cached.
    pub fn take(&self, cache: &SegmentCache) -> FileId {
        let mut ids = self.0.lock();
        if ids.retired.len() >= CLEARED_TOGETHER {
            let retired = mem::take(&mut ids.retired);
            // Without the lock, because a worker may be about to retire another.
            parking_lot::MutexGuard::unlocked(&mut ids, || {
                cache.remove(|key| retired.contains(&key.file()));
            });
            ids.free.extend(retired);
        }
        ids.free.pop().unwrap_or_else(|| {
            ids.highest += 1;
            FileId(ids.highest)
        })
    }

    pub fn retire(&self, id: FileId) {
        self.0.lock().retired.insert(id);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{schedule::SegmentKey, store::Stamp};

    #[test]
    fn ids_are_used_again_but_never_with_their_segments() {
        let (ids, cache) = (FileIds::default(), SegmentCache::new(16 << 20).unwrap());
        let kept = SegmentKey::new(ids.take(&cache), 0);
        cache.insert(kept, &[1; 8], Stamp(0));
        for round in 0..10 * CLEARED_TOGETHER {
            let id = ids.take(&cache);
            let key = SegmentKey::new(id, 0);
            assert!(id.0 as usize <= CLEARED_TOGETHER + 1, "{id:?}");
            assert!(!cache.contains(key, Stamp(0)), "in round {round}");
            cache.insert(key, &[2; 8], Stamp(0));
            ids.retire(id);
        }
        assert_eq!(cache.words(kept, 0, Stamp(0)), Some([u64::from_le_bytes([1; 8])]));
    }
}
