//! A cache of segments on flash, which outlives the process.
//!
//! This module decides what lies where, and does the writing. The store reads the entries through
//! the back end, as it reads tables.
//!
//! Nothing is ever synced, and no write has to reach the disk before another. Instead an entry is
//! checked each time it is read, by a checksum that also covers which segment of which version of
//! which file it is. Whatever a crash, a full disk or damage leaves behind is therefore a miss.
//!
//! # Format 1
//!
//! The version is in the files' names, where damage cannot reach it. Numbers are little-endian.
//!
//! | File | Holds |
//! |---|---|
//! | `syzring-1.segments` | slots of 8 KiB, each with one segment, padded with zeros |
//! | `syzring-1.index` | 16 bytes for each slot: the entry's tag, or 0 if it has none, and its checksum |
//! | `syzring-1.epochs` | 4 bytes for the latest epoch, then 4 for each slot's. What is missing is 0. |
//! | `syzring-1.HASH.note` | the XXH3-64 of a text, and that text. `HASH` is the XXH3-128 of its name. |
//!
//! [`Key`] says how tags and checksums are made. An *epoch* begins when the tables are replaced, and
//! tells the entries that were read since from those that are in doubt.

mod index;
mod notes;
mod writer;

use std::{
    fmt,
    fs::{self, File, TryLockError},
    io,
    panic::{RefUnwindSafe, UnwindSafe},
    path::{Path, PathBuf},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
};

pub use index::{Entry, Key};

use syzring_syzygy::table::SEGMENT_BYTES;

use self::{
    index::{EPOCH_BYTES, Index, RECORD_BYTES},
    notes::Notes,
    writer::Writer,
};
use crate::{error::SetupError, sync::Mutex};

/// How much of the cache's size each slot takes, with its record, its epoch and a share for the notes.
const SLOT_BYTES: u64 = SEGMENT_BYTES + 128;
const MIN_BYTES: u64 = 1 << 20;
const DEFAULT_BYTES: u64 = 4 << 30;

/// A folder on a fast disk that keeps what was read from tables, also across restarts.
///
/// Put it into `Config::disk_cache`. Clones are cheap and share the cache. Its index takes memory
/// too: under 1% of what it holds.
#[derive(Clone)]
pub struct DiskCache(Arc<Contents>);

/// A [`DiskCache`] as the engine and its network use it.
pub struct Contents {
    /// This comes first, so that it has ended before the lock is released.
    writer: Writer,
    shared: Arc<Shared>,
    _lock: File,
}

/// What the writer shares with the readers.
struct Shared {
    folder: PathBuf,
    index: Mutex<Index>,
    notes: Notes,
    /// The epoch of the segments that are offered now.
    epoch: AtomicU32,
    /// The epoch in which an earlier run has ended.
    first_epoch: u32,
}

// A panic can at worst leave the index wrong, which the entries' checksums show.
impl UnwindSafe for DiskCache {}
impl RefUnwindSafe for DiskCache {}

impl DiskCache {
    /// Opens the cache in `folder`, or makes it. Other files there are left alone.
    ///
    /// It takes space as it fills, up to `max_bytes`, and is cut down if it is larger already.
    /// Without a limit it may take 4 GiB, or as much as it has.
    ///
    /// # Errors
    ///
    /// If the limit is under 1 MiB, the folder cannot be written to, or it is open already, in this
    /// process or another.
    pub fn open(folder: impl AsRef<Path>, max_bytes: Option<u64>) -> Result<DiskCache, SetupError> {
        if max_bytes.is_some_and(|bytes| bytes < MIN_BYTES) {
            return Err(SetupError::Config("the disk cache needs at least 1 MiB"));
        }
        let contents = Contents::open(folder.as_ref(), max_bytes);
        Ok(DiskCache(Arc::new(contents.map_err(SetupError::trying("open the disk cache"))?)))
    }

    /// Blocks until all that has been read so far is written. Dropping the last clone does that
    /// too, but a tablebase holds one for as long as it has reads in flight.
    pub fn flush(&self) {
        self.0.writer.flush();
    }
}

impl Contents {
    pub fn of(cache: &DiskCache) -> &Arc<Contents> {
        &cache.0
    }

    /// The file from which entries are read.
    pub fn segments_path(&self) -> PathBuf {
        file_in(&self.shared.folder, "segments")
    }

    /// The entry for a key, unless it was offered before this epoch.
    pub fn find(&self, key: Key, since_epoch: u32) -> Option<Entry> {
        self.shared.index.lock().find(key, since_epoch)
    }

    /// Moves a key's entry into the present epoch, and says whether it has one.
    pub fn revive(&self, key: Key) -> bool {
        let Shared { index, epoch, .. } = &*self.shared;
        index.lock().revive(key, None, epoch.load(Relaxed))
    }

    /// Begins an epoch that is later than those of all entries.
    pub fn new_epoch(&self) -> u32 {
        let epoch = self.shared.epoch.fetch_add(1, Relaxed).wrapping_add(1);
        self.writer.wake();
        epoch
    }

    /// What is older than this was in doubt when the cache was opened.
    pub fn first_epoch(&self) -> u32 {
        self.shared.first_epoch
    }

    /// Has all entries of a file with this many segments dropped for good. This never waits for a disk.
    pub fn forget(&self, fingerprint: u128, segments: u64) {
        self.writer.forget(fingerprint, segments);
    }

    /// Has a segment written in place of any other entry for it, unless the writer is too far behind.
    /// This never waits for a disk.
    pub fn offer(&self, key: Key, bytes: &[u8]) {
        self.writer.offer(key, bytes, self.shared.epoch.load(Relaxed));
    }

    /// Forgets an entry that could not be read back.
    pub fn discard(&self, entry: Entry) {
        self.shared.index.lock().discard(entry);
    }

    pub fn statistics(&self) -> DiskCacheStatistics {
        let index = self.shared.index.lock();
        DiskCacheStatistics {
            bytes: index.entries() * SEGMENT_BYTES,
            hits: index.hits,
            damaged: index.damaged,
            unwritten: self.writer.unwritten(),
        }
    }

    /// Has a short text written under a name, in place of any earlier one.
    pub fn remember(&self, name: &str, text: String) {
        self.shared.notes.put(name, text);
        self.writer.wake();
    }

    /// The text under a name, unless it is gone or damaged. This waits for the disk.
    pub fn recall(&self, name: &str) -> Option<String> {
        self.writer.flush();
        notes::read(&self.shared.folder, name)
    }

    fn open(folder: &Path, max_bytes: Option<u64>) -> io::Result<Contents> {
        fs::create_dir_all(folder)?;
        // The lock is on the folder, so it also holds against other versions of the format.
        let lock = File::open(folder)?;
        lock.try_lock().map_err(|error| match error {
            TryLockError::Error(error) => error,
            TryLockError::WouldBlock => io::Error::new(
                io::ErrorKind::ResourceBusy,
                "another process is using it; give each its own folder",
            ),
        })?;
        let open = |kind| {
            let mut options = File::options();
            options.read(true).write(true).create(true).open(file_in(folder, kind))
        };
        let (segments, records, epochs) = (open("segments")?, open("index")?, open("epochs")?);

        let present = segments.metadata()?.len() / SEGMENT_BYTES;
        let by_default = present.max(DEFAULT_BYTES / SLOT_BYTES);
        let capacity =
            max_bytes.map_or(by_default, |bytes| bytes / SLOT_BYTES).min(u32::MAX.into());
        let slots = present.min(capacity).min(records.metadata()?.len() / RECORD_BYTES);
        segments.set_len(slots * SEGMENT_BYTES)?;
        records.set_len(slots * RECORD_BYTES)?;
        epochs.set_len((slots + 1) * EPOCH_BYTES)?;
        let mut index = Index::read(io::BufReader::new(&records), capacity as usize);
        let first_epoch = index.read_epochs(io::BufReader::new(&epochs));

        let (folder, notes) = (folder.to_owned(), Notes::default());
        let (index, epoch) = (Mutex::new(index), first_epoch.into());
        let shared = Arc::new(Shared { folder, index, notes, epoch, first_epoch });
        let writer = Writer::start(Arc::clone(&shared), segments, records, epochs)?;
        Ok(Contents { writer, shared, _lock: lock })
    }
}

/// How the name of each of the cache's files begins.
const STEM: &str = "syzring-1.";

fn file_in(folder: &Path, kind: &str) -> PathBuf {
    folder.join([STEM, kind].concat())
}

impl fmt::Debug for DiskCache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("DiskCache").field(&self.0.shared.folder).finish()
    }
}

/// What a [`DiskCache`] holds, and what it has done since it was opened.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct DiskCacheStatistics {
    /// How many bytes of tables it holds.
    pub bytes: u64,
    /// Segments that were found in it.
    pub hits: u64,
    /// Entries that failed their checksum or could not be read, and were dropped.
    pub damaged: u64,
    /// Segments that it did not keep, because its disk was too slow, full or failing.
    pub unwritten: u64,
}
