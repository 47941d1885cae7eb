//! Checks prefix files against their tables before any request has to wait for that.

use std::{future::pending, rc::Weak, sync::Arc, time::Duration};

use syzring_files::catalog::Files;
use syzring_syzygy::table::{Stop, Variant};

use super::{Request, Worker};
use crate::{
    schedule::Class,
    store::{Store, Table},
};

/// How many tables are checked together, if there are descriptors enough.
const AT_ONCE: usize = 32;

/// The pause before the check goes on, after descriptors have run out.
const AFTER_SHORTAGE: Duration = Duration::from_secs(10);

/// Checks the prefix files now and after each reload, unless another thread's engine does. It ends
/// with its engine.
pub async fn check_after_each_load(store: Arc<Store>, worker: Weak<Worker>) {
    let _alone = store.prefix_checker.lock().await;
    let mut loads = store.loads.subscribe();
    loop {
        let check = async {
            if store.tables.get().all().any(|table| table.prefix.is_some()) {
                let mut request = Request::background(worker.upgrade()?, Class::Batch);
                while !store.while_descriptors_last(request.check_prefixes()).await {
                    tokio::time::sleep(AFTER_SHORTAGE).await;
                }
                tracing::debug!("the prefixes are checked");
            }
            pending::<Option<()>>().await
        };
        // A check that is still under way is dropped, since it would keep the old tables open.
        tokio::select! {
            biased;
            _ = loads.changed() => {}
            _ = check => return,
        }
    }
}

impl Request {
    /// Opens each table that has a prefix file, and checks that the two belong together.
    ///
    /// An engine does this [by itself](crate::Config::check_prefixes), so call it only to wait until
    /// that is done. A table that cannot be read is passed over, and fails the questions that need it.
    /// Remote files, and small tables that have yet to be verified, are left alone until a question
    /// needs them.
    pub async fn check_prefixes(&mut self) {
        let current = self.worker.thread.tables();
        let store = self.worker.store();
        let is_unchecked = |table: &&Arc<Table>| {
            let Files { table: own, prefix, checksums, .. } = &table.trust.listed;
            let is_local =
                [own].into_iter().chain(prefix).chain(checksums).all(|it| !it.is_remote());
            prefix.is_some()
                && table.header.get().is_none()
                && is_local
                && !table.trust.takes_a_pass(store)
        };
        let unchecked = Vec::from_iter(current.all().filter(is_unchecked));
        // Each table takes up to three descriptors, and most must be left to other requests.
        let spare = store.opener.as_ref().map_or(AT_ONCE, |opener| opener.limit / 8);
        for tables in unchecked.chunks(spare.clamp(1, AT_ONCE)) {
            let check = self.step(&current, Variant::Standard, |attempt| {
                let is_pending =
                    |table: &&&Arc<Table>| attempt.header(table).err() == Some(Stop::Pending);
                if tables.iter().filter(is_pending).count() > 0 {
                    Err(Stop::Pending)
                } else {
                    Ok(())
                }
            });
            let _ = check.await;
        }
    }
}
