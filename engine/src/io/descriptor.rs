//! An open file, and the two ways to read it on the calling thread.

use std::{
    fs::File,
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use memmap2::{Advice, Mmap};

use super::kernel;
use crate::{Backend, Config, catalog::Listing};

pub struct OpenOptions {
    direct: bool,
    advise_random: bool,
    map: bool,
    peek: bool,
    /// Whether the kernel can say what it has cached.
    cachestat: bool,
}

impl OpenOptions {
    pub fn new(config: &Config) -> OpenOptions {
        OpenOptions {
            direct: config.direct,
            advise_random: config.advise_random,
            map: config.io == Backend::Mmap,
            peek: config.peek,
            cachestat: config.peek && kernel::has_cachestat(),
        }
    }
}

/// Fails if a file is not the version that was listed, whose segments may be in the cache.
pub fn check_version(file: &File, listing: &Listing) -> io::Result<()> {
    let (bytes, modified) = kernel::size_and_time(file)?;
    if bytes != listing.bytes || listing.modified.is_some_and(|listed| listed != modified) {
        return Err(io::Error::other("the file has changed since the tables were listed"));
    }
    Ok(())
}

pub struct Descriptor {
    file: File,
    map: Option<Mmap>,
    direct: bool,
    can_peek: AtomicBool,
    ask_first: bool,
}

impl Descriptor {
    /// Opens a listed file. This may wait for a disk.
    pub fn open(listing: &Listing, options: &OpenOptions) -> io::Result<Descriptor> {
        let open = |flags| File::options().read(true).custom_flags(flags).open(&listing.path);
        let (file, direct) = match options.direct.then(|| open(libc::O_DIRECT)) {
            Some(Err(error)) if error.raw_os_error() == Some(libc::EINVAL) => {
                tracing::warn!(path = %listing.path.display(), "no O_DIRECT on this file system");
                (open(0)?, false)
            }
            Some(direct) => (direct?, true),
            None => (open(0)?, false),
        };
        check_version(&file, listing)?;

        // SAFETY: the map is only ever copied from. That the file must not shrink meanwhile is
        // the condition that `Backend::Mmap` states.
        let map = options.map.then(|| unsafe { Mmap::map(&file) }).transpose()?;
        if options.advise_random {
            kernel::advise(&file, 0, 0, libc::POSIX_FADV_RANDOM)?;
            map.iter().try_for_each(|map| map.advise(Advice::Random))?;
        }
        let can_peek = AtomicBool::new(options.peek && !direct);
        let ask_first = options.cachestat && kernel::cached_pages(&file, 0, 1).is_ok();
        Ok(Descriptor { file, map, direct, can_peek, ask_first })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    pub fn is_direct(&self) -> bool {
        self.direct
    }

    /// Fills `buffer` if the kernel has all its bytes cached. This never waits for a disk.
    ///
    /// On Linux 6.1 a ring hands even a cached read of a RAID to a worker thread, behind the reads
    /// that do wait. `RWF_NOWAIT` works there. On newer kernels it also starts the read when it
    /// misses, past the device's queue, so there we ask first.
    pub fn peek(&self, offset: u64, buffer: &mut [u8]) -> bool {
        let cached = || kernel::is_cached(&self.file, offset, buffer.len() as u64);
        if !self.can_peek.load(Relaxed) || (self.ask_first && !cached()) {
            return false;
        }
        let result = kernel::read_without_waiting(&self.file, offset, buffer);
        if result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::Unsupported) {
            self.can_peek.store(false, Relaxed);
        }
        result.is_ok_and(|bytes| bytes == buffer.len())
    }

    /// Asks the kernel to drop these bytes from its cache.
    pub fn forget(&self, offset: u64, len: u64) {
        let _ = kernel::advise(&self.file, offset, len, libc::POSIX_FADV_DONTNEED);
    }

    /// Reads, and waits for the disk.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        match &self.map {
            Some(map) => io::Read::read(&mut map.get(offset as usize..).unwrap_or(&[]), buffer),
            None => self.file.read_at(buffer, offset),
        }
    }
}
