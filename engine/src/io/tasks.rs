//! The back ends in which each read is a task: tokio-uring, and the caller's own [`Storage`].

use std::{io, path::Path, sync::Arc};

use tokio_uring::buf::BoundedBuf;

use super::{Driver, Read, ring};
use crate::Config;

/// Table bytes from somewhere other than local files: an object store, an archive, memory.
///
/// List the tables with [`Catalog::add_stored`](crate::Catalog::add_stored), and pass the storage
/// to [`Tablebase::with_storage`](crate::Tablebase::with_storage). The engine still caches, shares
/// and merges reads, and keeps at most [`Config::in_flight`] of them going.
pub trait Storage: Send + Sync + 'static {
    /// Reads from `offset` of the table that was listed as `path`, and says how many bytes that
    /// gave. After a short read, the engine asks for the rest.
    ///
    /// The future runs on an engine's thread, within its tokio runtime. It must not block.
    fn read_at(
        &self,
        path: &Path,
        offset: u64,
        buffer: &mut [u8],
    ) -> impl Future<Output = io::Result<usize>>;
}

/// Runs each read, and each that follows from it, as a task on this thread.
fn spawn_all<F>(reads: Vec<Read>, perform: F)
where
    F: AsyncFn(&mut Read) -> io::Result<usize> + Clone + 'static,
{
    for mut read in reads {
        let perform = perform.clone();
        tokio::task::spawn_local(async move {
            let result = perform(&mut read).await;
            let mut next = Vec::new();
            read.complete(result, &mut next);
            spawn_all(next, perform);
        });
    }
}

pub struct StorageDriver<S>(pub Arc<S>);

impl<S: Storage> Driver for StorageDriver<S> {
    fn submit(&self, reads: Vec<Read>) {
        let storage = Arc::clone(&self.0);
        spawn_all(reads, async move |read: &mut Read| {
            let (path, offset) = (read.path(), read.offset());
            storage.read_at(&path, offset, read.unfilled()).await
        });
    }
}

pub struct TokioUringDriver(());

impl TokioUringDriver {
    pub fn new(config: &Config) -> TokioUringDriver {
        // tokio-uring hides its ring, but all rings of a thread share one pool of kernel workers.
        if let Ok(scratch) = io_uring::IoUring::new(1) {
            ring::allow_workers(&scratch, config.ring_depth);
        }
        TokioUringDriver(())
    }
}

impl Driver for TokioUringDriver {
    fn submit(&self, reads: Vec<Read>) {
        spawn_all(reads, async |read: &mut Read| {
            // Its `File` insists on owning a descriptor, and other threads share ours.
            let file = tokio_uring::fs::File::from_std(read.descriptor().file().try_clone()?);
            let (memory, window) = read.lend();
            let (result, slice) = file.read_at(memory.slice(window), read.offset()).await;
            read.restore(slice.into_inner());
            result
        });
    }
}
