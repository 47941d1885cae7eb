//! The back end that reads from the caller's own [`Storage`], with a task for each read.

use std::{io, panic::AssertUnwindSafe, path::Path, sync::Arc};

use futures_util::FutureExt;

use super::{Driver, Read, ReadOwner};

/// Table bytes from somewhere other than local files: an object store, an archive, memory.
///
/// List the tables with [`Catalog::add_stored`](crate::Catalog::add_stored), and pass the storage
/// to [`Tablebase::with_storage`](crate::Tablebase::with_storage). The engine still caches, shares
/// and merges reads, and keeps at most [`Config::in_flight`](crate::Config::in_flight) of them
/// going for the tables, and as many for the prefix and checksum files.
///
/// It takes the storage for a disk, and so [looks ahead](crate::Config::look_ahead) and
/// [checks prefixes](crate::Config::check_prefixes) unasked. Turn those off if each read has a price.
pub trait Storage: Send + Sync + 'static {
    /// Reads from `offset` of the table that was listed as `path`, and says how many bytes that
    /// gave. After a short read, the engine asks for the rest. Other reads start at multiples of 8 KiB.
    ///
    /// The future runs on an engine's thread, within its tokio runtime. It must not block, and should
    /// have a timeout, since a read that never ends keeps its place for good. If it panics, the read
    /// has failed.
    fn read_at(
        &self,
        path: &Path,
        offset: u64,
        buffer: &mut [u8],
    ) -> impl Future<Output = io::Result<usize>>;
}

/// Runs each read of a [`Storage`] as a task on the current thread.
pub struct StorageDriver<S>(pub Arc<S>);

impl<S: Storage, O: ReadOwner> Driver<Read<O>> for StorageDriver<S> {
    fn submit(&self, reads: Vec<Read<O>>) {
        for mut read in reads {
            let driver = StorageDriver(Arc::clone(&self.0));
            tokio::task::spawn_local(async move {
                let result = perform(&*driver.0, &mut read).await;
                let mut next = Vec::new();
                read.complete(result, &mut next);
                driver.submit(next);
            });
        }
    }
}

/// Reads from the storage, and turns a panic into an error.
///
/// If a panic ended the task instead, the read would be dropped unfinished. It would then be
/// started again, and panic again, for ever.
async fn perform(storage: &impl Storage, read: &mut Read<impl ReadOwner>) -> io::Result<usize> {
    let (path, offset) = (read.path(), read.offset());
    let reading = async { storage.read_at(&path, offset, read.unfilled()).await };
    let outcome = AssertUnwindSafe(reading).catch_unwind().await;
    outcome.unwrap_or_else(|_| Err(io::Error::other("the storage has panicked")))
}
