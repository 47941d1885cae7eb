//! Carries out the plan for one table: verifies the folder's file and mends it if need be, or
//! fetches the mirror's.
//!
//! A file is verified by reading it back from the disk, so what counts is what was stored. The same
//! pass makes its checksum file, which is put beside it.

use std::{
    fs::{self, File, TryLockError},
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail};
use syzring_files::verify::Pass;
use syzring_positions::permission::may_make_and_fill;
use syzring_syzygy::table::seal::path_beside;

use super::{
    damage::{Damage, is_bad_sector},
    layout::{Layout, MirrorFile},
    mend::{is_transient, mend},
    plan::{Plan, Wanted, lacking_bytes},
};
use crate::{
    check::{self, Check, Finding},
    jobs::{Job, Progress},
    ledger::Ledger,
    names,
    partial::{self, Partial},
    sealing,
    sha256::Sums,
    version,
};

pub struct Download {
    pub layout: Layout,
    pub sums: Sums,
    pub ledger: Ledger,
    /// Further folders of checksum files.
    pub flash: Vec<PathBuf>,
}

impl Download {
    pub fn carry_out(
        &self,
        job: &Job<Wanted>,
        progress: &mut Progress,
    ) -> anyhow::Result<&'static str> {
        match &job.input.plan {
            Plan::Unavailable(error) => Err(anyhow!("{error:#}")),
            Plan::Fetch(source) => {
                self.fetch(&job.file, &job.input, source, progress).map(|()| "downloaded")
            }
            Plan::Verify => self.verify_or_repair(job, progress),
        }
    }

    fn verify_or_repair(
        &self,
        job: &Job<Wanted>,
        progress: &mut Progress,
    ) -> anyhow::Result<&'static str> {
        let Job { file, input: wanted, .. } = job;
        let (_lock, mut draft, mut status) = (lock(file), None, "present");
        let mut verdict = self.verify_and_seal(wanted, file, file, Some(progress), &mut draft);
        check::remember(wanted.name, file, &verdict);
        if let Some(fault) = verdict.as_ref().err().filter(|fault| is_damage(fault)) {
            tracing::warn!("{}: {fault:#}", file.display());
            let damage = Damage::find(wanted.name, file, &self.flash, draft, progress);
            match damage.and_then(|damage| mend(file, wanted, damage, &self.layout)) {
                Ok(()) => status = "mended",
                // The next run may mend it yet, for far less than a new copy costs.
                Err(error) if is_transient(&error) => {
                    return Err(error.context("cannot mend it"));
                }
                Err(error) => tracing::warn!("cannot mend {}: {error:#}", file.display()),
            }
            // Even if nothing was mended, since one bad read can condemn a sound table.
            verdict = self.verify_and_seal(wanted, file, file, Some(progress), &mut None);
        }
        let Err(fault) = verdict else {
            if status == "mended" {
                version::confirm(file, &path_beside(file));
                // An earlier run may have begun to replace it.
                Partial::open(file).into_iter().for_each(Partial::discard);
            }
            return Ok(status);
        };
        match fault.downcast_ref() {
            Some(Finding::Unlisted(_)) if wanted.is_ambiguous => bail!(
                "{fault}. It may be the unrounded table, so it is kept. \
                 Remove it to fetch the listed one"
            ),
            Some(Finding::Unlisted(_)) => tracing::warn!("{}: {fault:#}", file.display()),
            _ if is_damage(&fault) => {}
            _ => return Err(fault),
        }
        tracing::warn!("{}: downloading it again", file.display());
        let source = self.layout.find(wanted.name, wanted.unrounded)?;
        self.sums.expected(source.name())?;
        let file = &file.with_file_name(source.name());
        partial::require_room(file.parent().unwrap_or(file), lacking_bytes(file, source.bytes))?;
        self.fetch(file, wanted, &source, progress).map(|()| "replaced")
    }

    /// Checks the file at `path`, and writes the checksum file of `table` if it passes. The two differ
    /// for a download that does not have its final name yet.
    ///
    /// `draft` gets the checksums of what was read, whether or not it passes.
    fn verify_and_seal(
        &self,
        wanted: &Wanted,
        path: &Path,
        table: &Path,
        progress: Option<&mut Progress>,
        draft: &mut Option<File>,
    ) -> anyhow::Result<()> {
        let file_name = table.file_name().unwrap_or_default().to_string_lossy();
        // A table that is already there may lie in a folder that is not ours to write in.
        let can_seal = may_make_and_fill(table.parent().unwrap_or(table)).is_ok();
        let pass = if can_seal { Pass::sealing } else { Pass::verifying };
        let mut check = Check::open(pass, wanted.name, path, self.sums.expected(&file_name)?)?;
        if !wanted.is_named && self.ledger.has_passed(table, &check) {
            return Ok(());
        }
        let seal =
            can_seal.then(|| sealing::compute(&mut check, &path_beside(table), progress, || ()));
        *draft =
            can_seal.then(|| File::open(Partial::path_for(&path_beside(table))).ok()).flatten();
        let seal = seal.transpose()?;
        while check.next_chunk()?.is_some() {}
        let verdict = check.finish().and_then(|()| check.header());
        match seal {
            Some(seal) if verdict.is_ok() => seal.commit()?,
            seal => seal.into_iter().for_each(Partial::discard),
        }
        self.ledger.note_end(table, &check, verdict.is_ok());
        verdict
    }

    /// Downloads a table and verifies it. An existing file of that name stays until the new one has
    /// passed. A partial download is kept for the next run, unless it has been found to be wrong.
    fn fetch(
        &self,
        target: &Path,
        wanted: &Wanted,
        source: &MirrorFile,
        progress: &mut Progress,
    ) -> anyhow::Result<()> {
        let (mut file, path) = (Partial::open(target)?, Partial::path_for(target));
        if file.len_bytes() > source.bytes {
            file.truncate(0)?;
        }
        // Count only transfers from the first byte. If a resumed file is bad, the fault may lie in
        // what an earlier run left, and not with the mirror.
        let mut whole_transfers = u32::from(file.len_bytes() == 0);
        loop {
            progress.jump_to(file.len_bytes());
            let lacking = file.len_bytes()..source.bytes;
            let fetched =
                self.layout.mirror.fetch(&source.path, source.bytes, [lacking], |_, bytes| {
                    file.append(bytes).inspect(|()| progress.advance(bytes.len() as u64))
                });
            if let Err(error) = fetched {
                if partial::existing_bytes(&path) == 0 {
                    file.discard();
                }
                return Err(error);
            }
            file.sync()?;
            let Err(fault) = self.verify_and_seal(wanted, &path, target, None, &mut None) else {
                file.commit()?;
                self.ledger.note_rename(target);
                version::confirm(target, &path_beside(target));
                // The bad copy of an antichess table may have had its other name.
                let Some(old) = wanted.existing.as_ref().filter(|old| *old != target) else {
                    return Ok(());
                };
                return fs::remove_file(old)
                    .with_context(|| format!("cannot remove {}", old.display()));
            };
            // A damaged file gets a second transfer before the mirror is blamed. An intact file
            // that is not the listed one gets none, since a bad transfer cannot produce an intact
            // table.
            let (most_transfers, complaint) = match fault.downcast_ref() {
                Some(Finding::Damaged(_)) => (2, "the mirror's file is bad"),
                Some(Finding::Unlisted(_)) if names::has_unrounded_twin(wanted.name) => {
                    (1, "the mirror's file is bad, or the list and --unrounded disagree")
                }
                Some(Finding::Unlisted(_)) => (1, "the mirror's file is bad"),
                _ => return Err(fault.context(format!("cannot verify {}", path.display()))),
            };
            if whole_transfers >= most_transfers {
                file.discard();
                return Err(fault.context(complaint));
            }
            tracing::warn!("{} arrived {fault:#}; downloading it again", wanted.name);
            file.truncate(0)?;
            whole_transfers += 1;
        }
    }
}

fn is_damage(fault: &anyhow::Error) -> bool {
    matches!(fault.downcast_ref(), Some(Finding::Damaged(_)))
        || fault.downcast_ref().is_some_and(is_bad_sector)
}

/// Waits until no other run is at work on a table, since one's mending would spoil the other's pass.
/// A file system without locks is no obstacle.
fn lock(table: &Path) -> Option<File> {
    let file = File::open(table).ok()?;
    if let Err(TryLockError::WouldBlock) = file.try_lock() {
        tracing::warn!("waiting for another process, which has locked {}", table.display());
        file.lock().ok()?;
    }
    Some(file)
}
