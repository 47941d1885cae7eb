//! An open file, and the ways to read it on the calling thread.

use std::{fs::File, io, num::NonZeroU64, os::unix::fs::FileExt, path::Path, sync::Once};

use memmap2::Mmap;
use rustix::{
    fs::{Advice, OFlags, fadvise, fcntl_setfl},
    io::Errno,
};

use super::{Threads, kernel, peek::Peek};
use crate::config::{Backend, Config};

pub struct OpenOptions {
    direct: bool,
    advise_random: bool,
    map: bool,
    peek: bool,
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
}

pub struct Descriptor {
    /// `None` only while it is being dropped.
    handles: Option<Handles>,
    direct: bool,
    peek: Option<Peek>,
    closer: Threads,
}

struct Handles {
    file: File,
    map: Option<Mmap>,
}

impl Descriptor {
    /// Opens a file, which may wait for a disk. `closer` will close it when it is dropped.
    pub fn open(path: &Path, options: &OpenOptions, closer: Threads) -> io::Result<Descriptor> {
        let file = File::open(path)?;
        let direct = options.direct && bypass_cache(&file, path)?;
        // Noting the time of a read can wait for the journal. Only a file's owner may decline it.
        let _ = fcntl_setfl(
            &file,
            OFlags::NOATIME | if direct { OFlags::DIRECT } else { OFlags::empty() },
        );

        // SAFETY: the map is only ever copied from. That the file must not shrink meanwhile is
        // the condition that `Backend::Mmap` states.
        let map = options.map.then(|| unsafe { Mmap::map(&file) }).transpose()?;
        let peek = (options.peek && !direct).then(|| Peek::new(&file, options.may_call_cachestat));
        let peek = peek.flatten();
        if options.advise_random || peek.as_ref().is_some_and(|peek| peek.is_wary) {
            fadvise(&file, 0, None, Advice::Random)?;
            map.iter().try_for_each(|map| map.advise(memmap2::Advice::Random))?;
        }
        Ok(Descriptor { handles: Some(Handles { file, map }), direct, peek, closer })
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

    /// Fills `buffer` if the kernel has all its bytes cached.
    ///
    /// Another program's read-ahead marks can still make a wary peek start a read. That is brief
    /// on a disk that answers, so it is left undone only if the device `is_silent`.
    pub fn peek(&self, offset: u64, buffer: &mut [u8], is_silent: impl Fn() -> bool) -> bool {
        let peek = self.peek.as_ref().filter(|peek| !(peek.is_wary && is_silent()));
        peek.is_some_and(|peek| peek.read(self.file(), offset, buffer))
    }

    /// Asks the kernel to drop these bytes from its cache.
    pub fn forget(&self, offset: u64, len: u64) {
        let _ = fadvise(self.file(), offset, NonZeroU64::new(len), Advice::DontNeed);
    }

    /// Reads, and waits for the disk.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let Handles { file, map } = self.handles();
        let Some(map) = map else { return file.read_at(buffer, offset) };
        // Page faults would read these bytes one page at a time, or with a wide window around them.
        let _ = fadvise(file, offset, NonZeroU64::new(buffer.len() as u64), Advice::WillNeed);
        io::Read::read(&mut map.get(offset as usize..).unwrap_or(&[]), buffer)
    }
}

impl Drop for Descriptor {
    /// The last close of a removed file frees its blocks, and a worker must not wait for that.
    fn drop(&mut self) {
        if let Some(handles) = self.handles.take() {
            let _ = self.closer.run_with(handles, drop);
        }
    }
}

/// Turns on `O_DIRECT`, and says whether the file system has it.
fn bypass_cache(file: &File, path: &Path) -> io::Result<bool> {
    match fcntl_setfl(file, OFlags::DIRECT) {
        Err(Errno::INVAL) => {
            static TOLD: Once = Once::new();
            TOLD.call_once(|| {
                tracing::warn!("no O_DIRECT on the file system of {}", path.display())
            });
            Ok(false)
        }
        result => Ok(result.map(|()| true)?),
    }
}
