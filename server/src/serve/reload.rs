//! SIGHUP: lists the folders again and switches to what is there now.
//!
//! Listing may wait for a disk, so it has a thread of its own. Requests under way finish with the
//! tables that they began with.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed, mpsc},
    thread,
};

use anyhow::Context;
use syzring_engine::Catalog;

use super::capacity::Capacity;
use crate::http::Shared;

pub struct Reloader {
    requests: mpsc::SyncSender<()>,
}

impl Reloader {
    pub fn start(
        mut list: impl FnMut() -> anyhow::Result<Catalog> + Send + 'static,
        shared: Arc<Shared>,
        capacity: Capacity,
    ) -> anyhow::Result<Reloader> {
        let (requests, queue) = mpsc::sync_channel(1);
        let work = move || {
            for () in queue {
                let listed = list();
                shared.metrics.last_reload_failed.set(listed.is_err().into());
                match listed {
                    Ok(catalog) => {
                        let (tables, files) = (catalog.table_count(), catalog.file_count());
                        shared.tablebase.reload(catalog);
                        shared.follow_reloads();
                        shared.max_connections.store(capacity.max_connections(files), Relaxed);
                        tracing::info!("reloaded: serving {tables} table files");
                    }
                    Err(error) => tracing::error!("cannot reload, so nothing changes: {error:#}"),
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
