//! The storage that a server reads: tables on the array and their prefix files on flash, beneath one
//! page cache. The small tables count as always cached.

use std::{
    ffi::OsString,
    io::{self, Read as _},
    ops::Range,
    path::Path,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::Result;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
use slab::Slab;
use syzring_benches::model::{
    Access, Array, Counters, HeadPosition, PAGE_BYTES, PageCache, Priority, Settings,
};
use syzring_engine::{Catalog, Storage};
use syzring_syzygy::table::{Layout, SEGMENT_BYTES, seal};
use tokio::{sync::oneshot, time::Instant};

use super::iolog::IoLog;
use crate::sparse::Tables;

/// Where bytes come from, the quickest first. The engine sees each as a device with its own queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Source {
    #[default]
    Memory,
    Flash,
    Array,
}

#[derive(Clone, Copy, PartialEq)]
pub struct File {
    /// Its number in the page cache.
    number: usize,
    source: Source,
    /// Its table's place among the small ones if it is in memory, or else among the sparse ones.
    table: usize,
    /// Where it starts on its device.
    place: u64,
    pub bytes: u64,
}

/// How a server reads.
#[derive(Clone, Copy)]
pub struct Reading {
    /// `None` is `O_DIRECT`.
    pub access: Option<Access>,
    pub priority: Priority,
    pub has_prefixes: bool,
    /// Whether each read first needs its page of a checksum file on flash.
    pub has_checksums: bool,
}

/// Clones share the same drives.
#[derive(Clone)]
pub struct Disks(Arc<Shared>);

struct Shared {
    tables: Tables,
    files: FxHashMap<OsString, File>,
    /// One for each sparse table, or none. They take time to read, but have no bytes.
    checksums: Vec<File>,
    reading: Reading,
    start: OnceLock<Instant>,
    drives: Mutex<Drives>,
}

struct Drives {
    array: Array,
    flash: Array,
    cache: PageCache,
    /// The reads under way. The server bounds how many there are.
    reads: Slab<Read>,
    array_reads: u64,
    iolog: Option<IoLog>,
    /// When the record of the work began.
    recorded_since: Duration,
}

struct Read {
    file: usize,
    pages: Range<u64>,
    is_direct: bool,
    waiters: Vec<oneshot::Sender<()>>,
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
    pub fn new(
        tables: Tables,
        model: &Settings,
        seed: u64,
        page_cache_bytes: u64,
        reading: Reading,
    ) -> Result<Disks> {
        let (flash, mut cache) = (Settings::flash(), PageCache::new(page_cache_bytes));
        let mut files = FxHashMap::default();
        let mut add = |name: String, source, table, place, bytes| {
            let device = if source == Source::Array { model } else { &flash };
            cache.add_file(bytes, read_ahead_bytes(device));
            files.insert(name.into(), File { number: files.len(), source, table, place, bytes });
        };
        for (number, table) in tables.sparse.iter().enumerate() {
            add(table.name.to_string(), Source::Array, number, table.place, table.bytes);
            if reading.has_prefixes && table.prefix_bytes > 0 {
                let name = format!("{}.prefix", table.name);
                add(name, Source::Flash, number, table.prefix_place, table.prefix_bytes);
            }
        }
        for (number, table) in tables.small.iter().enumerate() {
            add(table.name.to_string(), Source::Memory, number, 0, table.bytes.len() as u64);
        }
        let mut checksums = Vec::new();
        let mut place = tables.sparse.last().map_or(0, |it| it.prefix_place + it.prefix_bytes);
        for (table, sparse) in tables.sparse.iter().enumerate().filter(|_| reading.has_checksums) {
            let (number, bytes) = (files.len() + table, seal::file_bytes(sparse.bytes));
            cache.add_file(bytes, read_ahead_bytes(&flash));
            place = place.next_multiple_of(PAGE_BYTES);
            checksums.push(File { number, source: Source::Flash, table, place, bytes });
            place += bytes;
        }
        let (array, flash) = (Array::seeded(model, seed)?, Array::new(&flash)?);
        let (reads, array_reads, iolog, recorded_since) = Default::default();
        let drives = Drives { array, flash, cache, reads, array_reads, iolog, recorded_since };
        let (start, drives) = (OnceLock::new(), drives.into());
        Ok(Disks(Arc::new(Shared { tables, files, checksums, reading, start, drives })))
    }

    pub fn file(&self, path: &Path) -> Option<File> {
        self.0.files.get(path.as_os_str()).copied()
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.files.keys().map(Path::new)
    }

    /// The files of the array, in the order in which they lie there.
    pub fn on_array(&self) -> impl Iterator<Item = File> + Clone {
        self.0.tables.sparse.iter().filter_map(|it| self.file(it.name.to_string().as_ref()))
    }

    pub fn catalog(&self) -> Result<Catalog> {
        let mut catalog = Catalog::new();
        for (name, file) in &self.0.files {
            catalog.add_stored(name, file.bytes)?;
        }
        catalog.assign_devices(|path| self.0.files[path.as_os_str()].source as u64);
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

    /// Whether any drive of the array is working at this moment.
    pub fn is_array_busy(&self) -> bool {
        self.deliver();
        self.0.drives.lock().array.is_busy()
    }

    /// Wakes the readers whose reads have ended by now.
    pub fn deliver(&self) {
        let Drives { array, flash, cache, reads, .. } = &mut *self.0.drives.lock();
        let now = self.now();
        for id in array.advance(now).into_iter().chain(flash.advance(now)) {
            let Read { file, pages, is_direct, waiters } = reads.remove(id as usize);
            if !is_direct {
                cache.loaded(file, pages);
            }
            // A reader that has gone needs no word.
            waiters.into_iter().for_each(|waiter| _ = waiter.send(()));
        }
    }

    /// Forgets the work so far. From now on it is logged, and the heads are followed for so many
    /// commands.
    pub fn start_record(&self, iolog: Option<IoLog>, head_commands: usize) {
        self.deliver();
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

    /// Copies as much as a file has from `offset`, in no time, and says how much that was.
    pub fn copy(&self, file: File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let (tables, length) = (&self.0.tables, file.bytes.saturating_sub(offset));
        let length = buffer.len().min(length.try_into().unwrap_or(usize::MAX));
        let buffer = &mut buffer[..length];
        match file.source {
            _ if length == 0 => Ok(0),
            Source::Memory => (&tables.small[file.table].bytes[offset as usize..]).read(buffer),
            _ => tables.sparse[file.table].read_at(offset, buffer),
        }
    }

    /// Takes as long as the server's read of some pages does, and says what it had to wait for.
    pub async fn wait_for(&self, file: File, pages: Range<u64>) -> Source {
        let Reading { access, priority, .. } = self.0.reading;
        self.wait_as(file, pages, access, priority).await
    }

    /// The same for a read past the page cache, with no priority.
    pub async fn wait_directly(&self, file: File, pages: Range<u64>) {
        self.wait_as(file, pages, None, Priority::BestEffort).await;
    }

    async fn wait_as(
        &self,
        file: File,
        pages: Range<u64>,
        access: Option<Access>,
        priority: Priority,
    ) -> Source {
        if file.source == Source::Memory {
            return Source::Memory;
        }
        let ends = self.0.drives.lock().read(|| self.now(), file, pages, access, priority);
        let source = if ends.is_empty() { Source::Memory } else { file.source };
        for end in ends {
            end.await.expect("the drives outlive their readers");
        }
        source
    }
}

impl Drives {
    /// Starts what the kernel would read for these pages, and returns the signals to wait for.
    fn read(
        &mut self,
        now: impl Fn() -> Duration,
        file: File,
        pages: Range<u64>,
        access: Option<Access>,
        priority: Priority,
    ) -> Vec<oneshot::Receiver<()>> {
        let Some(access) = access else {
            return vec![self.submit(now(), file, pages, true, priority).end()];
        };
        let mut started = Vec::new();
        let waits = self.cache.access(file.number, pages.clone(), access, &mut started);
        started.into_iter().for_each(|run| _ = self.submit(now(), file, run, false, priority));
        if !waits {
            return Vec::new();
        }
        let is_needed = |read: &&mut Read| {
            (read.file == file.number && !read.is_direct)
                && (read.pages.start < pages.end && pages.start < read.pages.end)
        };
        self.reads.iter_mut().map(|(_, read)| read).filter(is_needed).map(Read::end).collect()
    }

    fn submit(
        &mut self,
        now: Duration,
        file: File,
        pages: Range<u64>,
        is_direct: bool,
        priority: Priority,
    ) -> &mut Read {
        let bytes = file.place + pages.start * PAGE_BYTES..file.place + pages.end * PAGE_BYTES;
        let entry = self.reads.vacant_entry();
        let device = if file.source == Source::Flash { &mut self.flash } else { &mut self.array };
        if file.source == Source::Array {
            self.array_reads += 1;
            if let Some(iolog) = &mut self.iolog {
                iolog.read(now - self.recorded_since, &bytes);
            }
        }
        device.submit(now, entry.key() as u64, bytes, priority);
        entry.insert(Read { file: file.number, pages, is_direct, waiters: Vec::new() })
    }
}

impl Read {
    fn end(&mut self) -> oneshot::Receiver<()> {
        let (waiter, end) = oneshot::channel();
        self.waiters.push(waiter);
        end
    }
}

/// The pages that hold some bytes.
pub fn pages(offset: u64, length: usize) -> Range<u64> {
    offset / PAGE_BYTES..(offset + length as u64).div_ceil(PAGE_BYTES)
}

/// LVM has a RAID read ahead by two of its whole stripes. Otherwise it is Linux's 128 KiB.
fn read_ahead_bytes(device: &Settings) -> u64 {
    let stripes = 2 * device.chunk_bytes * u64::from(device.disks);
    if device.disks > 1 { stripes.max(128 << 10) } else { 128 << 10 }
}

impl Storage for Disks {
    async fn read_at(&self, path: &Path, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let file = self.file(path).ok_or(io::ErrorKind::NotFound)?;
        let length = self.copy(file, offset, buffer)?;
        // Beside a prefix file, the engine reads a table's own header only to compare the two. A
        // server has done that soon after its start, so it is no part of the requests' work.
        let is_comparison = self.0.reading.has_prefixes && file.source == Source::Array && {
            let table = &self.0.tables.sparse[file.table];
            let header_bytes = Layout::likely_header_bytes(table.name);
            offset < header_bytes.next_multiple_of(SEGMENT_BYTES).min(table.prefix_bytes)
        };
        if length > 0 && !is_comparison {
            if let Some(&crcs) =
                self.0.checksums.get(file.table).filter(|_| file.source != Source::Memory)
            {
                self.wait_for(crcs, pages(seal::crc_offset(offset), 1)).await;
            }
            self.wait_for(file, pages(offset, length)).await;
        }
        Ok(length)
    }
}
