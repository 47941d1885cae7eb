//! Positional reads. A back end only carries them out: the store decides which, and when.

mod descriptor;
mod kernel;
mod read;
mod ring;
mod tasks;
mod threads;

use std::{io, rc::Rc};

pub use descriptor::{Descriptor, OpenOptions, check_version};
pub use kernel::{check_priority, check_ring, descriptor_limit};
pub use read::{Buffer, Read};
pub use tasks::{Storage, StorageDriver};
pub use threads::Threads;

use crate::{Backend, Config};

/// One thread's way to a back end.
pub trait Driver {
    /// Starts reads without blocking. The driver completes each, and starts the ones that follow.
    fn submit(&self, reads: Vec<Read>);
}

/// The configured back end, for the current thread.
pub fn driver(config: &Config) -> io::Result<Rc<dyn Driver>> {
    Ok(match config.io {
        Backend::Ring => Rc::new(ring::RingDriver::new(config)?),
        Backend::TokioUring => Rc::new(tasks::TokioUringDriver::new(config)),
        Backend::Pread | Backend::Mmap => Rc::new(threads::ThreadDriver),
    })
}
