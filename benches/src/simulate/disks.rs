//! The storage that the engine reads: tables on the array, and their prefix files on flash.
//!
//! There is no page cache, so each read reaches a drive, as with `--direct`. The small tables are
//! the exception. They count as cached, and take no time.

use std::{
    ffi::OsString,
    io::{self, Read},
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::Result;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use slab::Slab;
use syzring_benches::model::{Array, Counters, HeadPosition, Priority, Settings};
use syzring_engine::{Catalog, Storage};
use tokio::{sync::oneshot, time::Instant};

use super::iolog::IoLog;
use crate::sparse::Tables;

/// A drive reads whole pages, even at the end of a file.
const PAGE_BYTES: u64 = 4096;

/// Where a file is. The engine sees each as a device with its own queue.
#[derive(Clone, Copy, PartialEq)]
enum Medium {
    Array,
    Flash,
    Memory,
}

#[derive(Clone, Copy)]
struct File {
    medium: Medium,
    /// Its table's place among the small ones if it is in memory, or else among the sparse ones.
    number: usize,
    bytes: u64,
}

/// Clones share the same drives.
#[derive(Clone)]
pub struct Disks(Arc<Shared>);

struct Shared {
    tables: Tables,
    files: FxHashMap<OsString, File>,
    priority: Priority,
    start: OnceLock<Instant>,
    drives: Mutex<Drives>,
}

struct Drives {
    array: Array,
    flash: Array,
    /// Who waits for each read. The engine bounds how many there are.
    readers: Slab<oneshot::Sender<()>>,
    array_reads: u64,
    iolog: Option<IoLog>,
    /// When the record of the work began.
    recorded_since: Duration,
}

/// What the drives have done.
pub struct Work {
    /// The reads of the array's volume. Each is one command or several.
    pub array_reads: u64,
    pub array: Counters,
    pub flash: Counters,
    pub heads: Vec<HeadPosition>,
}

impl Disks {
    pub fn new(tables: Tables, array: Array, priority: Priority) -> Result<Disks> {
        let mut files = FxHashMap::default();
        let mut add = |name: String, medium, number, bytes| {
            files.insert(name.into(), File { medium, number, bytes });
        };
        for (number, table) in tables.sparse.iter().enumerate() {
            add(table.name.to_string(), Medium::Array, number, table.bytes);
            add(format!("{}.prefix", table.name), Medium::Flash, number, table.prefix_bytes);
        }
        for (number, table) in tables.small.iter().enumerate() {
            add(table.name.to_string(), Medium::Memory, number, table.bytes.len() as u64);
        }
        let flash = Array::new(&Settings::flash())?;
        let (readers, recorded_since) = (Slab::new(), Duration::ZERO);
        let drives =
            Drives { array, flash, readers, array_reads: 0, iolog: None, recorded_since }.into();
        Ok(Disks(Arc::new(Shared { tables, files, priority, start: OnceLock::new(), drives })))
    }

    pub fn catalog(&self, with_prefixes: bool) -> Result<Catalog> {
        let mut catalog = Catalog::new();
        for (name, file) in &self.0.files {
            if with_prefixes || file.medium != Medium::Flash {
                catalog.add_stored(name, file.bytes)?;
            }
        }
        catalog.assign_devices(|path| self.0.files[path.as_os_str()].medium as u64);
        Ok(catalog)
    }

    /// Makes the present moment the model's time zero.
    pub fn start(&self) {
        self.0.start.get_or_init(Instant::now);
    }

    /// The model's time.
    pub fn now(&self) -> Duration {
        self.0.start.get().map_or(Duration::ZERO, Instant::elapsed)
    }

    /// When a read may end next, if any is under way.
    pub fn next_event(&self) -> Option<Duration> {
        let drives = self.0.drives.lock();
        [&drives.array, &drives.flash].into_iter().filter_map(Array::next_event).min()
    }

    /// Wakes the readers whose reads have ended by now.
    pub fn deliver(&self) {
        let Drives { array, flash, readers, .. } = &mut *self.0.drives.lock();
        let now = self.now();
        for id in array.advance(now).into_iter().chain(flash.advance(now)) {
            // A reader that has gone needs no word.
            readers.remove(id as usize).send(()).ok();
        }
    }

    /// Forgets the work so far. From now on it is logged, and the heads are followed for so many
    /// commands.
    pub fn start_record(&self, iolog: Option<IoLog>, head_commands: usize) {
        let drives = &mut *self.0.drives.lock();
        drives.array.reset_counters();
        drives.flash.reset_counters();
        drives.array.record_heads(head_commands);
        (drives.array_reads, drives.iolog, drives.recorded_since) = (0, iolog, self.now());
    }

    /// Ends the iolog, if there is one.
    pub fn finish(&self) -> Result<Work> {
        let Drives { array, flash, array_reads, iolog, .. } = &mut *self.0.drives.lock();
        iolog.take().map(IoLog::finish).transpose()?;
        Ok(Work {
            array_reads: *array_reads,
            array: array.counters(),
            flash: flash.counters(),
            heads: array.heads().to_vec(),
        })
    }

    /// Starts a read of the array or of the flash drive, and returns the signal of its end.
    fn submit(&self, medium: Medium, start: u64, length: u64) -> oneshot::Receiver<()> {
        let bytes = start..(start + length).next_multiple_of(PAGE_BYTES);
        let (reader, ended) = oneshot::channel();
        let (now, drives) = (self.now(), &mut *self.0.drives.lock());
        let id = drives.readers.insert(reader) as u64;
        if medium == Medium::Flash {
            drives.flash.submit(now, id, bytes, self.0.priority);
        } else {
            drives.array_reads += 1;
            if let Some(iolog) = &mut drives.iolog {
                iolog.read(now - drives.recorded_since, &bytes);
            }
            drives.array.submit(now, id, bytes, self.0.priority);
        }
        ended
    }
}

impl Storage for Disks {
    async fn read_at(&self, path: &Path, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let Shared { tables, files, .. } = &*self.0;
        let File { medium, number, bytes } = files[path.as_os_str()];
        let length = bytes.saturating_sub(offset).min(buffer.len() as u64);
        let buffer = &mut buffer[..length as usize];
        if medium == Medium::Memory {
            return (&tables.small[number].bytes[offset.min(bytes) as usize..]).read(buffer);
        }
        let table = &tables.sparse[number];
        let place = if medium == Medium::Flash { table.prefix_place } else { table.place };
        self.submit(medium, place + offset, length).await.map_err(io::Error::other)?;
        table.read_at(offset, buffer)
    }
}
