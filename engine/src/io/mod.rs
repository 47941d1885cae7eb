//! The back ends, which read a given range of a given file.
//!
//! A back end only carries reads out. The store decides which reads to make and when, and is known
//! here only as a [`ReadOwner`]. Each thread that answers questions has a [`Driver`] of its own, to
//! which it submits reads.

mod blocking;
mod descriptor;
mod kernel;
mod peek;
mod read;
mod ring;
mod storage;
mod threads;
#[cfg(feature = "tokio-uring")]
mod tokio_uring;
mod trial;

use std::{any::Any, io, os::fd::RawFd, rc::Rc};

pub use blocking::ThreadDriver;
pub use descriptor::{Descriptor, OpenOptions};
pub use kernel::{check_priority, descriptor_limit};
pub use peek::hides_its_cache;
pub use read::{Read, ReadOwner};
pub use storage::{Storage, StorageDriver};
pub use threads::Threads;
pub use trial::check_backend;

use self::ring::RingDriver;
use crate::config::Config;

/// Starts reads of type `R` on behalf of one thread.
pub trait Driver<R> {
    /// Starts the reads and returns without waiting for them.
    ///
    /// When a read ends, the driver completes it. Completing a read can yield further reads, and
    /// the driver starts those too.
    fn submit(&self, reads: Vec<R>);

    /// Whether this is the [`ThreadDriver`], which is the same for every thread.
    fn is_pool(&self) -> bool {
        false
    }
}

/// A read that can be handed to an io_uring. It is either a [`Read`] of a table, or the trial read
/// that checks a back end at start.
///
/// # Safety
///
/// The kernel uses the descriptor and the buffer that [`RingRead::target`] returns. Both must stay
/// valid and untouched even if this value moves. That holds until the read is completed, or until
/// the value that [`RingRead::abandon`] returned is dropped.
unsafe trait RingRead: Sized + 'static {
    /// The descriptor to read from, the offset in its file, and the buffer to fill.
    fn target(&mut self) -> (RawFd, u64, &mut [u8]);

    /// Whether all signs are that the kernel can start it on the submitting thread without blocking.
    fn starts_at_once(&self) -> bool {
        false
    }

    /// Takes the number of bytes read or the error, and adds to `next` any reads that should start
    /// now.
    fn complete(self, result: io::Result<usize>, next: &mut Vec<Self>);

    /// Gives up a read that is still in flight, and returns the parts that the kernel may yet use.
    ///
    /// Those are the buffer and also the descriptor, because the kernel looks up the descriptor's
    /// number only when one of its worker threads gets to the read.
    fn abandon(self) -> Box<dyn Any>;
}

/// Turns the result code of an io_uring completion into a number of bytes or an error.
fn outcome(code: i32) -> io::Result<usize> {
    usize::try_from(code).map_err(|_| io::Error::from_raw_os_error(-code))
}

/// Makes the calling thread's driver for the configured back end.
pub fn driver<O: ReadOwner>(config: &Config) -> io::Result<Rc<dyn Driver<Read<O>>>> {
    if config.io.needs_ring() { ring_driver(config) } else { Ok(Rc::new(ThreadDriver)) }
}

fn ring_driver<R: RingRead>(config: &Config) -> io::Result<Rc<dyn Driver<R>>> {
    #[cfg(feature = "tokio-uring")]
    if config.io == crate::config::Backend::TokioUring {
        return Ok(Rc::new(tokio_uring::TokioUringDriver::new(config)));
    }
    Ok(Rc::new(RingDriver::new(config)?))
}

/// Runs `work` on the calling thread, in the runtime that the back end needs.
#[cfg_attr(not(feature = "tokio-uring"), expect(unused_variables))]
pub fn block_on<T>(config: &Config, work: impl Future<Output = T>) -> io::Result<T> {
    #[cfg(feature = "tokio-uring")]
    if config.io == crate::config::Backend::TokioUring {
        return tokio_uring::block_on(config, work);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(tokio::task::LocalSet::new().block_on(&runtime, work))
}
