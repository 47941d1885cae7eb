//! What follows from a sign of damage: a request's error, or a finding of the scrub.

use std::{
    fs::File,
    io,
    path::Path,
    sync::{Arc, atomic::Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use syzring_files::{
    catalog::{Version, reachable},
    verify::Pass,
};
use syzring_syzygy::{
    ProbeError,
    table::{Metric, TableName},
};

use super::{Basis, Fault, Store, Table, Trust, sealer::Urgency, trust::Known};

/// What was read of a remote table is dropped at most this often. If the host's file is itself
/// damaged, reading it again does not help.
const FORGETTING_INTERVAL: Duration = Duration::from_secs(10);

const POLL_VERIFIED: Duration = Duration::from_millis(10);

impl Store {
    /// Draws the consequences of a request's error. This never waits for a disk.
    #[cold]
    pub fn note_error(self: &Arc<Self>, error: &ProbeError) {
        let (ProbeError::Corrupt { table: name, .. }
        | ProbeError::Read { table: name, .. }
        | ProbeError::Contradiction { table: name }) = *error
        else {
            return;
        };
        let tables = self.tables.get();
        if let ProbeError::Contradiction { .. } = error {
            // The search has read the WDL tables of what the endgame can become, and its own DTZ table.
            let reached = reachable(name.variant, [name.material]).into_iter();
            let wdl = reached.map(|material| TableName::new(name.variant, material, Metric::Wdl));
            let dtz = TableName::new(name.variant, name.material, Metric::Dtz);
            let suspects = wdl.chain([dtz]).filter_map(|name| tables.get(name));
            return suspects.filter(|it| it.was_used_unchecked()).for_each(|it| self.suspect(it));
        }
        let Some(table) = tables.get(name).filter(|it| it.trust.listed.checksums.is_none()) else {
            return;
        };
        match table.trust.basis() {
            // A checksum file that nobody has named must not take its table out of service. If it is
            // gone, the table is settled afresh. That would accept a damaged one again.
            Some(Basis::Pages(seal)) if error.path() == Some(&seal.listing.path) => {
                self.renew_at_once(table, |trust| {
                    if let ProbeError::Corrupt { .. } = error {
                        trust.settle_on(Basis::Unchecked, table.trust.version(&table.file.listing));
                        trust.errand.lock().urgency = Some(Urgency::WhenIdle);
                    }
                });
                self.wake_sealer(&table.file.device);
            }
            Some(_) if matches!(error, ProbeError::Corrupt { .. }) => self.suspect(table),
            _ => {}
        }
    }

    /// Has a local table verified, and what was read of any other dropped. A sealed table can wait,
    /// since it refuses its bad segments anyway: the pass only shows whether the seal is at fault.
    fn suspect(self: &Arc<Self>, table: &Arc<Table>) {
        if let Some(Basis::Trusted) = table.trust.basis() {
            return;
        }
        let mut errand = table.trust.errand.lock();
        if !self.is_local(&table.file.listing) {
            drop(errand);
            self.forget(table);
        } else if !std::mem::replace(&mut errand.was_suspected, true) {
            let urgency = if table.trust.is_sealed() { Urgency::WhenIdle } else { Urgency::AtOnce };
            errand.urgency = errand.urgency.max(Some(urgency));
            drop(errand);
            if urgency == Urgency::AtOnce {
                tracing::warn!(
                    "verifying {}, which may be damaged",
                    table.file.listing.path.display()
                );
            }
            self.wake_sealer(&table.file.device);
        }
    }

    /// Drops what the caches hold of a table that cannot be verified, since one bad read may be in there.
    fn forget(&self, table: &Arc<Table>) {
        let now = Instant::now();
        if table.trust.forgotten.is_none_or(|then| now - then >= FORGETTING_INTERVAL) {
            let path = table.file.listing.path.display();
            tracing::warn!("{path} shows signs of damage, so what was read of it is dropped");
            table.prefix.iter().chain([&table.file]).for_each(|file| file.leave_disk_cache());
            self.renew_at_once(table, |trust| {
                trust.forgotten = Some(now);
                trust.settle_on(Basis::Unchecked, None);
            });
        }
    }

    /// Takes a table that has been found damaged out of service.
    pub(super) fn withdraw(&self, table: &Arc<Table>) {
        if table.trust.basis().is_some() {
            self.renew(table, |trust| trust.inherit_damage(&table.trust));
        }
    }

    /// Notes that the answers which a table has given unchecked cannot be relied on.
    pub(super) fn note_misled(&self, table: &Table, cause: &Arc<io::Error>) {
        if table.was_used_unchecked() {
            let fault = Fault::Unreadable(Arc::clone(cause));
            self.misled.lock().get_or_insert(table.file.error(table.name, 0, fault));
        }
    }

    /// See [`Tablebase::verify_used`](crate::Tablebase::verify_used).
    pub fn verify_used(self: &Arc<Self>, max_pieces: usize) -> Result<Vec<TableName>, ProbeError> {
        loop {
            let tables = self.tables.get();
            let is_in_doubt =
                |it: &Table| !it.trust.is_sealed() && it.trust.errand.lock().urgency.is_some();
            let is_due = |table: &&Arc<Table>| {
                let is_in_reach =
                    table.name.pieces() <= max_pieces && self.is_local(&table.file.listing);
                is_in_doubt(table) || (is_in_reach && table.was_used_unchecked())
            };
            let due = Vec::from_iter(tables.all().filter(is_due));
            if let Some(error) = self.misled.lock().take() {
                return Err(error);
            } else if due.is_empty() {
                let left = tables.all().filter(|table| table.was_used_unchecked());
                let mut names = Vec::from_iter(left.map(|table| table.name));
                names.sort();
                return Ok(names);
            }
            for table in due {
                let before = table.trust.errand.lock().urgency.replace(Urgency::AtOnce);
                if before != Some(Urgency::AtOnce) && !self.wake_sealer(&table.file.device) {
                    table.trust.errand.lock().urgency = None;
                    self.note_misled(table, &Arc::new(io::Error::other("no thread can start")));
                }
            }
            thread::sleep(POLL_VERIFIED);
        }
    }

    /// See [`Tablebase::report_damage`](crate::Tablebase::report_damage).
    pub fn report_damage(self: &Arc<Self>, path: &Path) -> io::Result<()> {
        let (tables, file) = (self.tables.get(), File::open(path)?);
        let name = path.file_name().and_then(|name| TableName::from_file_name(name.to_str()?));
        let Some(table) = name.and_then(|name| tables.get(name)) else { return Ok(()) };
        let (trust, listing, version) = (&table.trust, &table.file.listing, Version::of(&file)?);
        if self.config.trust
            || !self.is_local(listing)
            || Version::listed(&listing.path.metadata()?) != version
        {
            return Ok(());
        }
        let subject = Pass::verifying(trust.name, &file, version.bytes)?.subject();
        match self.known(trust, version, &subject) {
            Ok(known) if trust.is_sealed() || matches!(known, Known::Basis(_)) => {
                self.suspect(table)
            }
            Ok(_) => drop(self.condemn(trust, version, &file)),
            Err(_) => {}
        }
        if trust.is_damaged() {
            self.withdraw(table);
        }
        Ok(())
    }

    /// Puts a table with new ids in the place of `old`, so that no cache has anything of it. `prepare`
    /// says what is known of it.
    pub(super) fn renew(&self, old: &Arc<Table>, prepare: impl FnOnce(&mut Trust)) {
        let _alone = self.loading.lock();
        self.replace(old, prepare);
    }

    /// Likewise on a worker, which must not wait for a reload. If one is under way this does nothing,
    /// and the next error brings it up again.
    fn renew_at_once(&self, old: &Arc<Table>, prepare: impl FnOnce(&mut Trust)) {
        if let Some(_alone) = self.loading.try_lock() {
            self.replace(old, prepare);
        }
    }

    fn replace(&self, old: &Arc<Table>, prepare: impl FnOnce(&mut Trust)) {
        let tables = self.tables.get();
        if tables.get(old.name).is_some_and(|current| Arc::ptr_eq(current, old)) {
            let mut trust = Trust::unsettled(old.name, old.trust.listed.clone());
            prepare(&mut trust);
            let table = Table::new(trust, self);
            table.asked.store(old.asked.load(Relaxed), Relaxed);
            self.switch_to(tables.with(table));
        }
    }
}
