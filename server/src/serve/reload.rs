//! SIGHUP: lists the folders again and switches to what is there now.
//!
//! Listing may wait for a disk, so it has a thread of its own. Requests under way finish with the
//! tables that they began with.

use std::{
    future::pending,
    sync::{Arc, mpsc},
    thread,
};

use anyhow::Context;
use syzring_engine::{Catalog, LocalEngine, Tablebase};
use tokio::select;

use super::capacity::Capacity;
use crate::http::{EndgameLists, Shared};

/// What the server tells of a catalog.
pub struct CatalogSummary {
    tables: usize,
    /// Every file that may be opened: the tables, their copies, and prefix and checksum files.
    files: usize,
    endgames: EndgameLists,
}

impl CatalogSummary {
    pub fn of(catalog: &Catalog) -> CatalogSummary {
        let endgames = EndgameLists::of(catalog);
        CatalogSummary { tables: catalog.table_count(), files: catalog.file_count(), endgames }
    }

    /// Updates the metrics, the lists of endgames and the limit on connections.
    pub fn publish(self, shared: &Shared, capacity: Capacity) {
        shared.metrics.tables.set(self.tables as u64);
        *shared.endgames.write() = self.endgames;
        shared.state.set_connection_capacity(capacity.max_connections(self.files));
    }
}

pub struct Reloader {
    requests: mpsc::SyncSender<()>,
}

impl Reloader {
    pub fn start(
        mut list: impl FnMut() -> anyhow::Result<Catalog> + Send + 'static,
        tablebase: Tablebase,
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
                        let (summary, tables) =
                            (CatalogSummary::of(&catalog), catalog.table_count());
                        switch(&tablebase, &shared, catalog);
                        summary.publish(&shared, capacity);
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

/// Makes the server use `catalog`, and forgets the replies that were made from the old one.
pub fn switch(tablebase: &Tablebase, shared: &Shared, catalog: Catalog) {
    // The order matters. A request claims its entry in the reply cache before it takes the tables,
    // so an entry that is claimed after the clearing is always filled from the new tables.
    tablebase.reload(catalog);
    shared.cache.clear();
    shared.new_tables.notify_one();
    shared.metrics.reloads.add(1);
}

/// Checks the prefix files whenever there are new tables, so that no request has to wait for that.
/// It never returns.
pub async fn check_prefixes(engine: LocalEngine, shared: Arc<Shared>) {
    shared.new_tables.notified().await;
    loop {
        let check = async {
            engine.request().batch().check_prefixes().await;
            tracing::debug!("the prefixes are checked");
            pending().await
        };
        // A check that is still under way is dropped, since it would keep the old tables open.
        select! {
            () = shared.new_tables.notified() => {}
            () = check => {}
        }
    }
}
