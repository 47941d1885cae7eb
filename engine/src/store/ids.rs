//! Gives out the ids under which the segments of files are cached.
//!
//! A tag in the cache has 24 bits for the id, and a server that reloads its tables for years could
//! use them all up. So the id of a file that has been dropped is given out again, but only after
//! that file's segments have been removed from the cache.

use std::mem;

use rustc_hash::FxHashSet;
use syzring_files::sync::Mutex;

use super::SegmentCache;
use crate::schedule::FileId;

/// Removing segments means walking the whole cache, so it is put off until it frees this many ids.
const CLEARED_TOGETHER: usize = 1024;

#[derive(Default)]
pub struct FileIds(Mutex<Ids>);

#[derive(Default)]
struct Ids {
    /// The highest id given out so far. Ids start at 1, because a key of 0 would match an empty
    /// frame of the cache.
    highest: u32,
    /// Ids whose files have been dropped, but whose segments may still be cached.
    retired: FxHashSet<FileId>,
    /// Ids that can be given out again.
    free: Vec<FileId>,
}

impl FileIds {
    /// Returns an id that no file has, and under which nothing is cached.
    pub fn take(&self, cache: &SegmentCache) -> FileId {
        let mut ids = self.0.lock();
        if ids.retired.len() >= CLEARED_TOGETHER {
            let retired = mem::take(&mut ids.retired);
            // Release the lock during the slow walk. A thread that answers questions may need it to
            // retire another id.
            drop(ids);
            cache.remove(|key| retired.contains(&key.file()));
            ids = self.0.lock();
            ids.free.extend(retired);
        }
        ids.free.pop().unwrap_or_else(|| {
            ids.highest += 1;
            FileId(ids.highest)
        })
    }

    /// Takes back the id of a file that has been dropped.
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
            assert!(!cache.copy(key, 0, &mut [], Stamp(0)), "in round {round}");
            cache.insert(key, &[2; 8], Stamp(0));
            ids.retire(id);
        }
        assert_eq!(cache.words(kept, 0, Stamp(0)), Some([u64::from_le_bytes([1; 8])]));
    }
}
