//! How one of the sealer's passes begins, and what follows from its outcome.

use std::{fs, io, sync::Arc};

use syzring_files::{
    catalog::Version,
    verify::{Pass, first_difference, open_uncached},
};
use syzring_syzygy::{ProbeError, table::seal};

use super::{
    Basis, Condemned, Store, Table,
    trust::{self, Known},
};

/// Seals that cannot be written are held in memory, up to about this much. It is enough for all
/// tables of 6 pieces.
const HELD_BYTES: u64 = 256 << 20;

/// A pass that is under way.
pub struct Job {
    pub table: Arc<Table>,
    pub sealing: Pass,
    version: Version,
    /// The seal that the table has, if it is read because it is under suspicion.
    old_seal: Option<Basis>,
}

impl Store {
    /// Begins a table's pass, unless its seal is at hand and is not in doubt.
    pub(super) fn begin(&self, table: &Arc<Table>, is_suspect: bool) -> io::Result<Option<Job>> {
        let (trust, file) = (&table.trust, open_uncached(&table.file.listing.path)?);
        let version = trust.version_of(&file)?;
        let mut sealing =
            Pass::sealing(trust.name, file, version.bytes)?.holding(self.pass_bytes());
        let known = match self.known(trust, version, &sealing.subject())? {
            Known::Basis(basis) => Some(basis),
            Known::Doubt | Known::Nothing => None,
        };
        if let Some(basis) = known.clone().filter(|_| !is_suspect) {
            // Its first opening may have found the same meanwhile, and cached bytes since.
            if !trust.is_sealed() {
                self.adopt(table, basis, version);
            }
            return Ok(None);
        }
        table.file.device.try_speed();
        if !trust.is_small() {
            match self.in_seal_folder(|folder| sealing.resume(folder, version)) {
                Some(()) => {}
                None if is_suspect || self.can_hold(seal::file_bytes(version.bytes)) => {}
                None => return Err(io::Error::other("there is no room for its checksums")),
            }
            let (path, offset) = (table.file.listing.path.display(), sealing.offset());
            tracing::debug!("verifying {path} from offset {offset}");
        }
        let old_seal = trust.basis().filter(|basis| basis.is_sealed()).cloned().or(known);
        Ok(Some(Job { table: Arc::clone(table), sealing, version, old_seal }))
    }

    pub(super) fn pass_bytes(&self) -> Option<usize> {
        self.opener.as_ref()?.pass_bytes
    }

    fn can_hold(&self, bytes: u64) -> bool {
        let held = |table: &Arc<Table>| match table.trust.basis() {
            Some(Basis::Held(seal)) => seal.len() as u64,
            _ => 0,
        };
        self.tables.get().all().map(held).sum::<u64>() + bytes <= HELD_BYTES
    }

    /// Acts on the outcome of a pass.
    pub(super) fn conclude(
        &self,
        Job { table, mut sealing, version, old_seal }: Job,
    ) -> io::Result<()> {
        let (trust, (seal, is_intact)) = (&table.trust, sealing.finish());
        // Whether the old seal is sound, and if so whether it agrees with the bytes.
        let agrees = match &old_seal {
            Some(Basis::Held(old)) => Some(**old == seal),
            Some(Basis::Pages(file)) if file.listing.is_remote() => Some(false),
            Some(Basis::Pages(file)) => (fs::read(&file.listing.path).ok())
                .filter(|old| seal::subject_of(old).is_some())
                .map(|old| old == seal),
            _ => None,
        };
        let path = table.file.listing.path.display();
        if !is_intact {
            // A seal that agrees with damaged bytes was made on trust, and does not show the bad ones.
            let Some(old_seal) = old_seal.filter(|_| agrees == Some(false)) else {
                return Err(self.condemn(trust, version, sealing.file()));
            };
            tracing::error!("{path} is damaged, and gives errors where it differs from its seal");
            self.note_misled(&table, &Arc::new(Condemned::at_end(version.bytes, trust::INTACT)));
            if !trust.is_sealed() {
                self.adopt(&table, old_seal, version);
            }
        } else if !trust.is_sealed() || (agrees != Some(true) && trust.listed.checksums.is_none()) {
            if trust.errand.lock().urgency.is_some() {
                self.check_prefix(&table)?;
            }
            self.adopt(&table, self.keep_seal(trust, seal), version);
            if !trust.is_small() {
                tracing::info!("{path} is intact, and now sealed");
            }
        } else {
            tracing::debug!("{path} is intact, and keeps its seal");
        }
        Ok(())
    }

    /// Finds out whether the prefix file has misled the answers from an intact table. From now on the
    /// seal will show that.
    fn check_prefix(&self, table: &Table) -> io::Result<()> {
        let header = table.header.get().filter(|header| header.is_unchecked);
        if let Some((prefix, header)) = table.prefix.as_ref().zip(header)
            && header.prefix_bytes > 0
            && let [copy, original] = [prefix, &table.file].map(|it| &it.listing.path)
            && let Some(offset) = first_difference(copy, original, 0..header.prefix_bytes, drop)?
        {
            let (path, expected) =
                (Arc::clone(&prefix.listing.path), "a prefix equal to its table");
            self.damage.record(&path, offset, expected);
            let error = ProbeError::Corrupt { table: table.name, path, offset, expected };
            self.misled.lock().get_or_insert(error);
        }
        Ok(())
    }

    fn adopt(&self, table: &Arc<Table>, basis: Basis, version: Version) {
        if !table.trust.settle_on(basis.clone(), Some(version)) {
            self.renew(table, |trust| _ = trust.settle_on(basis, Some(version)));
        }
    }
}
