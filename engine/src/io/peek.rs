//! Peeking: copying bytes from the kernel's page cache on the thread that wants them, in a way that
//! does not wait for a disk.
//!
//! If cached bytes went through a back end, they would queue behind the reads that do wait for a
//! disk. A read with `RWF_NOWAIT` copies them at once instead, and fails if they are not cached.
//!
//! Before Linux 6.12 that is all such a read does. Later kernels also start reading the pages that
//! are absent, and start read-ahead if they meet a page that was marked for it. Merely starting a
//! read can block, because ext4 may first have to fetch the block that maps the file's offsets to
//! the disk. On those kernels we therefore ask with `cachestat` whether the bytes are cached before
//! we copy them. We also turn read-ahead off for the file, so that our own reads mark no pages.

use std::{
    fs::File,
    io::IoSliceMut,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use rustix::{
    io::{Errno, ReadWriteFlags, preadv2},
    param::page_size,
};
use syzring_syzygy::lazy::Lazy;

use super::kernel;

/// Whether this kernel starts to read the pages that an `RWF_NOWAIT` read finds absent.
static NOWAIT_STARTS_READS: Lazy<bool> = Lazy::new(|| {
    let system = rustix::system::uname();
    !is_before_6_12(&system.release().to_string_lossy())
});

fn is_before_6_12(release: &str) -> bool {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|n| n.parse::<u32>().ok());
    numbers.next().flatten().zip(numbers.next().flatten()).is_some_and(|version| version < (6, 12))
}

/// Whether peeking into this file is unsafe, because the kernel will not tell this process which of
/// its pages are cached. Even cached bytes must then be read through the back end.
pub fn hides_its_cache(file: &File) -> bool {
    static MAY_CALL: Lazy<bool> = Lazy::new(|| kernel::check_cachestat_call().is_ok());
    *NOWAIT_STARTS_READS && !can_ask(file, *MAY_CALL)
}

/// Whether `cachestat` works on this file.
fn can_ask(file: &File, may_call_cachestat: bool) -> bool {
    may_call_cachestat && kernel::cached_pages(file, 0, 1).is_ok()
}

/// How to peek into one file.
pub struct Peek {
    /// Whether each peek first asks the kernel if the bytes are cached, so as not to start a read.
    pub asks_first: bool,
    /// Becomes false once the file system has refused `RWF_NOWAIT`.
    is_supported: AtomicBool,
}

impl Peek {
    /// Returns `None` if peeking into this file could wait for a disk.
    pub fn new(file: &File, may_call_cachestat: bool) -> Option<Peek> {
        // Ask first on every kernel that answers, even one older than 6.12. A vendor may have
        // backported the newer behaviour.
        let asks_first = can_ask(file, may_call_cachestat);
        if !asks_first && *NOWAIT_STARTS_READS {
            static TOLD: AtomicBool = AtomicBool::new(false);
            if !TOLD.swap(true, Relaxed) {
                tracing::info!(
                    "the kernel will not say which parts of a table it has cached, so those are \
                     read through the back end too. It tells only the owner of the files."
                );
            }
            return None;
        }
        Some(Peek { asks_first, is_supported: AtomicBool::new(true) })
    }

    /// Fills `buffer` if all the bytes are in the page cache, and says whether it did. `offset`
    /// must be the start of a segment.
    pub fn read(&self, file: &File, offset: u64, buffer: &mut [u8]) -> bool {
        let len = buffer.len();
        let is_cached = || {
            let pages = kernel::cached_pages(file, offset, len as u64);
            pages.is_ok_and(|pages| pages >= len.div_ceil(page_size()) as u64)
        };
        if !self.is_supported.load(Relaxed) || (self.asks_first && !is_cached()) {
            return false;
        }
        let result = preadv2(file, &mut [IoSliceMut::new(buffer)], offset, ReadWriteFlags::NOWAIT);
        if matches!(result, Err(Errno::OPNOTSUPP | Errno::NOSYS)) {
            self.is_supported.store(false, Relaxed);
        }
        result == Ok(len)
    }
}

#[cfg(test)]
mod tests {
    use super::is_before_6_12;

    #[test]
    fn a_release_that_cannot_be_read_counts_as_new() {
        for old in ["5.15.0-91-generic", "6.1.0-37-amd64", "6.9", "6.11-rc1"] {
            assert!(is_before_6_12(old), "{old}");
        }
        for new in ["6.12.100+deb12-amd64", "7.3.0", "10.0", "6", "custom", ""] {
            assert!(!is_before_6_12(new), "{new}");
        }
    }
}
