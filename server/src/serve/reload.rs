//! Switches to what the folders hold now: all of them on SIGHUP, and those on flash whenever they change.
//!
//! Listing may wait for a disk, so it has a thread of its own. Requests under way finish with the
//! tables that they began with.

use std::{
    sync::{
        Arc,
        atomic::Ordering::Relaxed,
        mpsc::{self, RecvTimeoutError},
    },
    thread,
    time::Duration,
};

use anyhow::Context;
use syzring_upkeep::folders::Lister;

use super::capacity::Capacity;
use crate::http::Shared;

/// `place` waits for the room of the files that it has removed, until the server has closed them.
const POLL_FLASH: Duration = Duration::from_secs(1);

pub struct Reloader {
    requests: mpsc::SyncSender<()>,
}

impl Reloader {
    pub fn start(
        mut lister: Lister,
        shared: Arc<Shared>,
        capacity: Capacity,
    ) -> anyhow::Result<Reloader> {
        let (requests, queue) = mpsc::sync_channel(1);
        let work = move || {
            loop {
                let (catalog, is_asked) = match queue.recv_timeout(POLL_FLASH) {
                    Ok(()) => {
                        let listed = lister.catalog().inspect_err(|error| {
                            tracing::error!("cannot reload, so nothing changes: {error:#}");
                        });
                        shared.metrics.last_reload_failed.set(listed.is_err().into());
                        (listed.ok(), true)
                    }
                    Err(RecvTimeoutError::Timeout) => (lister.follow_flash(), false),
                    Err(RecvTimeoutError::Disconnected) => return,
                };
                let Some(catalog) = catalog else { continue };
                let (tables, files) = (catalog.table_count(), catalog.file_count());
                shared.tablebase.reload(catalog);
                shared.follow_reloads();
                shared.max_connections.store(capacity.max_connections(files), Relaxed);
                if is_asked {
                    capacity.log(files);
                    tracing::info!("reloaded: serving {tables} table files");
                } else {
                    tracing::info!("took in the changes on flash");
                }
            }
        };
        let thread = thread::Builder::new().name("reload".into()).spawn(work);
        thread.map(|_| Reloader { requests }).context("cannot start a thread")
    }

    /// Asks for a reload. Any number of requests during one reload lead to just one more.
    pub fn request(&self) {
        let _ = self.requests.try_send(());
    }
}
