//! Copying bytes from the page cache on a worker's own thread, where that cannot wait for a disk.
//!
//! Through a back end, cached bytes would queue behind the reads that do wait. `RWF_NOWAIT` copies
//! them on the spot, and before Linux 6.12 that is all it does. Later kernels also start reading
//! what is absent, and whatever a page's read-ahead mark calls for. To start a read, ext4 may have
//! to wait for the block that maps the offset. So there we first ask whether the bytes are cached,
//! and the file is read without read-ahead, which leaves no marks.

use std::{
    fs::File,
    io::IoSliceMut,
    sync::{
        LazyLock, Once,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use rustix::{
    io::{Errno, ReadWriteFlags, preadv2},
    param::page_size,
};

use super::kernel;

static NOWAIT_STARTS_READS: LazyLock<bool> = LazyLock::new(|| {
    let system = rustix::system::uname();
    !is_before_6_12(&system.release().to_string_lossy())
});

fn is_before_6_12(release: &str) -> bool {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit()).map(|n| n.parse::<u32>().ok());
    numbers.next().flatten().zip(numbers.next().flatten()).is_some_and(|version| version < (6, 12))
}

/// Whether this process must read even the cached bytes of a file through the back end, because
/// the kernel will not tell it which they are.
#[cfg(feature = "internals")]
pub fn hides_its_cache(file: &File) -> bool {
    static MAY_CALL: LazyLock<bool> = LazyLock::new(|| kernel::check_cachestat_call().is_ok());
    *NOWAIT_STARTS_READS && !can_ask(file, *MAY_CALL)
}

fn can_ask(file: &File, may_call_cachestat: bool) -> bool {
    may_call_cachestat && kernel::cached_pages(file, 0, 1).is_ok()
}

/// The way to peek into one file.
pub struct Peek {
    /// Whether a peek could start a read, and must ask first.
    pub is_wary: bool,
    is_supported: AtomicBool,
}

impl Peek {
    /// `None` if there is no safe way.
    pub fn new(file: &File, may_call_cachestat: bool) -> Option<Peek> {
        // Older kernels that can be asked are asked, since vendors carry changes back to them.
        let is_wary = can_ask(file, may_call_cachestat);
        if !is_wary && *NOWAIT_STARTS_READS {
            static TOLD: Once = Once::new();
            TOLD.call_once(|| {
                tracing::info!(
                    "the kernel will not say which parts of a table it has cached, so those are \
                     read through the back end too. It tells only the owner of the files."
                );
            });
            return None;
        }
        Some(Peek { is_wary, is_supported: AtomicBool::new(true) })
    }

    /// Fills `buffer` if the kernel has all its bytes cached. `offset` is the start of a segment.
    pub fn read(&self, file: &File, offset: u64, buffer: &mut [u8]) -> bool {
        let len = buffer.len();
        let is_cached = || {
            let pages = kernel::cached_pages(file, offset, len as u64);
            pages.is_ok_and(|pages| pages >= len.div_ceil(page_size()) as u64)
        };
        if !self.is_supported.load(Relaxed) || (self.is_wary && !is_cached()) {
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
