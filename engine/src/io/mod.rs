//! Positional reads. A back end only carries them out: the store decides which, and when.

mod descriptor;
mod kernel;
mod peek;
mod read;
mod ring;
mod storage;
mod threads;
mod tokio_uring;
mod trial;

use std::{any::Any, io, os::fd::RawFd, rc::Rc};

pub use descriptor::{Descriptor, OpenOptions};
pub use kernel::{check_priority, descriptor_limit};
#[cfg(feature = "internals")]
pub use peek::hides_its_cache;
pub use read::{Buffer, Read, ReadOwner};
pub use storage::{Storage, StorageDriver};
pub use threads::Threads;
pub use trial::check_backend;

use self::{ring::RingDriver, threads::ThreadDriver, tokio_uring::TokioUringDriver};
use crate::config::{Backend, Config};

/// One thread's way to a back end.
pub trait Driver<R> {
    /// Starts reads without blocking. The driver completes each, and starts the ones that follow.
    fn submit(&self, reads: Vec<R>);
}

/// A read that can be handed to a ring: a table's, or the one that tries the ring out.
///
/// # Safety
///
/// The descriptor and the buffer of [`RingRead::target`] must stay valid and untouched, wherever
/// the value moves, until it is completed or what [`RingRead::abandon`] gave is dropped.
unsafe trait RingRead: Sized + 'static {
    /// What to read, from which offset, and where to.
    fn target(&mut self) -> (RawFd, u64, &mut [u8]);

    /// Takes the count of bytes read, and adds to `next` what must be read now.
    fn complete(self, result: io::Result<usize>, next: &mut Vec<Self>);

    /// Gives up the read, except for what the kernel may still use. That includes the descriptor,
    /// whose number is looked up only when one of the kernel's workers gets to the read.
    fn abandon(self) -> Box<dyn Any>;
}

/// What a completion's code says.
fn outcome(code: i32) -> io::Result<usize> {
    usize::try_from(code).map_err(|_| io::Error::from_raw_os_error(-code))
}

/// The configured back end, for the current thread.
pub fn driver<O: ReadOwner>(config: &Config) -> io::Result<Rc<dyn Driver<Read<O>>>> {
    Ok(match config.io {
        Backend::Ring => Rc::new(RingDriver::new(config)?),
        Backend::TokioUring => Rc::new(TokioUringDriver::new(config)),
        Backend::Pread | Backend::Mmap => Rc::new(ThreadDriver),
    })
}

/// Runs `work` on the calling thread, in the runtime that the back end needs.
pub fn block_on<T>(config: &Config, work: impl Future<Output = T>) -> io::Result<T> {
    if config.io == Backend::TokioUring {
        return tokio_uring::block_on(config, work);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    Ok(tokio::task::LocalSet::new().block_on(&runtime, work))
}
