//! An open file, and the ways to read it on the calling thread.

use std::{
    fs::File,
    io,
    num::NonZeroU64,
    os::unix::fs::FileExt,
    path::Path,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use memmap2::Mmap;
use rustix::{
    fs::{Advice, OFlags, fadvise, fcntl_setfl},
    io::Errno,
};

use super::{Threads, kernel, peek::Peek};
use crate::config::{Backend, Config};

/// The settings that affect how a file is opened.
#[derive(Clone, Copy)]
pub struct OpenOptions {
    direct: bool,
    advise_random: bool,
    map: bool,
    peek: bool,
    /// Whether the `cachestat` system call can be made without a filter killing the process.
    may_call_cachestat: bool,
}

impl OpenOptions {
    pub fn new(config: &Config) -> OpenOptions {
        OpenOptions {
            direct: config.direct,
            advise_random: config.advise_random,
            map: config.io == Backend::Mmap,
            peek: config.peek,
            may_call_cachestat: config.peek && kernel::check_cachestat_call().is_ok(),
        }
    }

    /// Past the page cache, unless the file is mapped.
    pub fn directly(self) -> OpenOptions {
        OpenOptions { direct: !self.map, ..self }
    }

    /// The disk cache's file grows, so it cannot be mapped, and its neighbouring slots are unrelated.
    pub fn for_disk_cache(self) -> OpenOptions {
        OpenOptions { map: false, advise_random: true, ..self }
    }
}

/// An open file. Dropping it never blocks, because another thread does the closing.
pub struct Descriptor {
    /// This is `None` only while the descriptor is being closed.
    handles: Option<Handles>,
    /// Whether the file is read with `O_DIRECT`.
    direct: bool,
    has_its_extents: AtomicBool,
    /// This is `None` if the file's cached bytes must go through the back end like any others.
    peek: Option<Peek>,
    closer: Threads,
}

struct Handles {
    file: File,
    /// Only the `mmap` back end maps the file.
    map: Option<Mmap>,
}

impl Descriptor {
    /// Opens a file, which may wait for a disk. When the descriptor is dropped, one of the `closer`
    /// threads closes the file.
    pub fn open(path: &Path, options: &OpenOptions, closer: Threads) -> io::Result<Descriptor> {
        let file = File::open(path)?;
        let direct = options.direct && bypass_cache(&file, path)?;
        // Updating a file's access time can make a read wait for the file system's journal, so turn
        // that off. Only the file's owner is allowed to, and a refusal does no harm.
        let _ = fcntl_setfl(
            &file,
            OFlags::NOATIME | if direct { OFlags::DIRECT } else { OFlags::empty() },
        );

        // SAFETY: we only ever copy bytes out of the map, and check them afterwards like any
        // others. The file must not shrink while it is mapped, which the documentation of
        // `Backend::Mmap` makes a condition of using it.
        let map = options.map.then(|| unsafe { Mmap::map(&file) }).transpose()?;
        let peek = (options.peek && !direct).then(|| Peek::new(&file, options.may_call_cachestat));
        let peek = peek.flatten();
        if options.advise_random || peek.as_ref().is_some_and(|peek| peek.asks_first) {
            fadvise(&file, 0, None, Advice::Random)?;
            map.iter().try_for_each(|map| map.advise(memmap2::Advice::Random))?;
        }
        let (handles, has_its_extents) = (Some(Handles { file, map }), false.into());
        Ok(Descriptor { handles, direct, has_its_extents, peek, closer })
    }

    /// Closes the file on the calling thread, which may wait for a disk.
    pub fn close(mut self) {
        self.handles = None;
    }

    fn handles(&self) -> &Handles {
        self.handles.as_ref().expect("they are taken only when it is dropped")
    }

    pub fn file(&self) -> &File {
        &self.handles().file
    }

    pub fn is_direct(&self) -> bool {
        self.direct
    }

    /// See [`kernel::load_extents`].
    pub fn load_extents(&self) {
        self.has_its_extents.store(kernel::load_extents(self.file()), Relaxed);
    }

    /// Whether a read can be started without first asking the disk where its bytes lie.
    pub fn has_its_extents(&self) -> bool {
        self.has_its_extents.load(Relaxed)
    }

    /// Fills `buffer` if all the bytes are in the kernel's page cache, and says whether it did.
    ///
    /// On a kernel where a peek [asks first](Peek::asks_first), the copy can still start a read if
    /// another program has left a read-ahead mark on one of the pages. That causes only a brief
    /// wait on a disk that answers. So the peek is skipped only if `is_silent` says that the device
    /// has stopped answering.
    pub fn peek(&self, offset: u64, buffer: &mut [u8], is_silent: impl Fn() -> bool) -> bool {
        let peek = self.peek.as_ref().filter(|peek| !(peek.asks_first && is_silent()));
        peek.is_some_and(|peek| peek.read(self.file(), offset, buffer))
    }

    /// Asks the kernel to drop these bytes from its page cache, so that the next read of them goes
    /// to the disk.
    pub fn drop_from_page_cache(&self, offset: u64, len: u64) {
        let _ = fadvise(self.file(), offset, NonZeroU64::new(len), Advice::DontNeed);
    }

    /// Reads into `buffer` and returns the number of bytes read. This blocks until the disk
    /// answers.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let Handles { file, map } = self.handles();
        let Some(map) = map else { return file.read_at(buffer, offset) };
        // Ask for exactly these bytes first. Left to page faults, the kernel would read them either
        // one page at a time or with a wide window of read-ahead around them.
        let _ = fadvise(file, offset, NonZeroU64::new(buffer.len() as u64), Advice::WillNeed);
        io::Read::read(&mut map.get(offset as usize..).unwrap_or(&[]), buffer)
    }
}

impl Drop for Descriptor {
    /// Hands the file to another thread to close. If the file has been deleted, its last close
    /// frees its blocks on the disk, and a thread that answers questions must not wait for that.
    fn drop(&mut self) {
        if let Some(handles) = self.handles.take() {
            let _ = self.closer.run_with(handles, drop);
        }
    }
}

/// Turns on `O_DIRECT`. Returns false if the file system does not support it.
fn bypass_cache(file: &File, path: &Path) -> io::Result<bool> {
    match fcntl_setfl(file, OFlags::DIRECT) {
        Err(Errno::INVAL) => {
            static TOLD: AtomicBool = AtomicBool::new(false);
            if !TOLD.swap(true, Relaxed) {
                tracing::warn!("no O_DIRECT on the file system of {}", path.display());
            }
            Ok(false)
        }
        result => Ok(result.map(|()| true)?),
    }
}
