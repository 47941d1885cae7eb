//! Checks prefix files against their tables before any request has to wait for that.

use std::sync::Arc;

use syzring_files::catalog::Files;
use syzring_syzygy::table::{Stop, Variant};

use super::Request;
use crate::store::Table;

/// How many tables are checked together, if there are descriptors enough.
const AT_ONCE: usize = 32;

impl Request {
    /// Opens each table that has a prefix file, and checks that the two belong together.
    ///
    /// A prefix file is never used before that check, which takes a read of the table's own disk.
    /// The first question that needs a table otherwise has to wait for it. So run this in the
    /// background, as a [batch](Request::batch), at the start and after each reload. A table that
    /// cannot be read is passed over, and fails the questions that need it. Remote files, and small tables
    /// that have yet to be verified, are left alone until a question needs them.
    pub async fn check_prefixes(&mut self) {
        let current = self.worker.seat.tables();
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
            let check = self.answer_from(&current, Variant::Standard, |attempt| {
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
