//! Drives whose reads can be timed: a real one, which is opened only for reading, and the model.

use std::{
    fs::{self, File},
    io::{Seek, SeekFrom},
    os::unix::fs::{FileExt, FileTypeExt, MetadataExt},
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use rustix::fs::{Mode, OFlags};
use syzring_benches::model::{Array, Priority, Settings};
use syzring_files::catalog::disks::Stack;

/// The size of a small read, and the alignment of all.
pub const PAGE: u64 = 4096;
/// Anything smaller could lie in a drive's own cache.
const MIN_BYTES: u64 = 512 << 20;

pub trait Subject {
    fn bytes(&self) -> u64;

    /// The time of one read by itself.
    fn time(&mut self, offset: u64, len: u64) -> Result<Duration>;

    /// Reads a page at each offset in turn, `depth` at once. Starts none after `limit`.
    fn load(&mut self, offsets: &[u64], depth: usize, limit: Duration) -> Result<Load>;
}

pub struct Load {
    pub reads: usize,
    elapsed: Duration,
}

impl Load {
    pub fn per_s(&self) -> f64 {
        self.reads as f64 / self.elapsed.as_secs_f64()
    }
}

pub struct Real {
    file: File,
    bytes: u64,
    /// It is kept, so that no read but the first waits for fresh memory.
    buffer: Vec<u8>,
}

impl Real {
    pub fn open(path: &Path) -> Result<Self> {
        let metadata = fs::metadata(path)?;
        let is_device = metadata.file_type().is_block_device();
        ensure!(is_device || metadata.is_file(), "it is neither a block device nor a file");
        let flags = OFlags::RDONLY | OFlags::DIRECT | OFlags::CLOEXEC;
        let file = rustix::fs::open(path, flags, Mode::empty());
        let mut file = File::from(file.context("it does not open for direct reads")?);
        let bytes = file.seek(SeekFrom::End(0))?;
        ensure!(bytes >= MIN_BYTES, "it is smaller than {}", ByteSize(MIN_BYTES));
        let is_full =
            is_device || (metadata.blocks() >= bytes / 512 / 10 * 9 && is_written(&file, bytes)?);
        ensure!(
            is_full,
            "it has holes or unwritten parts, and reading those does not reach the drive"
        );
        let stack = Stack::beneath(if is_device { metadata.rdev() } else { metadata.dev() });
        let disks = Vec::from_iter(stack.disks.iter().map(|disk| disk.name.as_str()));
        ensure!(disks.len() <= 1, "it spans the drives {}: name one of them", disks.join(", "));
        Ok(Self { file, bytes, buffer: Vec::new() })
    }
}

/// What `fallocate` reserves has blocks, but counts as a hole until it is written.
pub fn is_written(file: &File, bytes: u64) -> Result<bool> {
    Ok(rustix::fs::seek(file, rustix::fs::SeekFrom::Hole(0))? >= bytes)
}

fn read(file: &File, buffer: &mut Vec<u8>, offset: u64, len: u64) -> Result<Duration> {
    buffer.resize((len + PAGE) as usize, 1);
    let aligned = buffer.as_ptr().addr().wrapping_neg() % PAGE as usize;
    let start = Instant::now();
    (file.read_exact_at(&mut buffer[aligned..][..len as usize], offset))
        .with_context(|| format!("the read at byte {offset} failed"))?;
    Ok(start.elapsed())
}

impl Subject for Real {
    fn bytes(&self) -> u64 {
        self.bytes
    }

    fn time(&mut self, offset: u64, len: u64) -> Result<Duration> {
        read(&self.file, &mut self.buffer, offset, len)
    }

    fn load(&mut self, offsets: &[u64], depth: usize, limit: Duration) -> Result<Load> {
        let (start, next) = (Instant::now(), AtomicUsize::new(0));
        let reader = || -> Result<()> {
            let mut buffer = Vec::new();
            while let Some(&offset) = offsets.get(next.fetch_add(1, Relaxed)) {
                read(&self.file, &mut buffer, offset, PAGE)?;
                if start.elapsed() >= limit {
                    break;
                }
            }
            Ok(())
        };
        thread::scope(|scope| {
            let readers = (0..depth).map(|_| thread::Builder::new().spawn_scoped(scope, reader));
            let readers = readers.collect::<Result<Vec<_>, _>>()?;
            readers.into_iter().try_for_each(|reader| reader.join().expect("no reader panics"))
        })?;
        Ok(Load { reads: next.into_inner().min(offsets.len()), elapsed: start.elapsed() })
    }
}

/// The model, in virtual time.
pub struct Modelled {
    array: Array,
    now: Duration,
}

impl Modelled {
    pub fn new(settings: &Settings) -> Result<Self> {
        Ok(Self { array: Array::new(settings)?, now: Duration::ZERO })
    }

    fn submit(&mut self, offset: u64, len: u64) {
        self.array.submit(self.now, 0, offset..offset + len, Priority::BestEffort);
    }

    /// Goes on to the next event, if there is one, and says how many reads ended with it.
    fn step(&mut self) -> Option<usize> {
        self.now = self.array.next_event()?;
        Some(self.array.advance(self.now).len())
    }
}

impl Subject for Modelled {
    fn bytes(&self) -> u64 {
        self.array.capacity_bytes()
    }

    fn time(&mut self, offset: u64, len: u64) -> Result<Duration> {
        let start = self.now;
        self.submit(offset, len);
        while self.step().is_some() {}
        Ok(self.now - start)
    }

    fn load(&mut self, offsets: &[u64], depth: usize, limit: Duration) -> Result<Load> {
        let (start, mut reads, mut free) = (self.now, 0, Some(depth));
        while let Some(count) = free {
            if self.now - start < limit {
                for &offset in offsets[reads..].iter().take(count) {
                    self.submit(offset, PAGE);
                    reads += 1;
                }
            }
            free = self.step();
        }
        Ok(Load { reads, elapsed: self.now - start })
    }
}
