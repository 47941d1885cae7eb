//! What a run over many tables has verified so far, so that it need not repeat that after an
//! interruption. Any number of threads may share it.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    check::{Check, Checkpoint, Subject},
    state::{self, State},
    version::Version,
};

/// The least time between saves when tables end, since small ones end many times a second.
const SAVE_INTERVAL: Duration = Duration::from_secs(1);

pub struct Ledger {
    state_file: Option<PathBuf>,
    verified: Mutex<Verified>,
    saved_at: Mutex<Instant>,
}

/// The ledger's contents, by path. A faulty table is in neither map, so it is checked again.
#[derive(Default, Serialize, Deserialize)]
struct Verified {
    intact: BTreeMap<String, Subject>,
    begun: BTreeMap<String, Checkpoint>,
}

impl State for Verified {
    const FORMAT: &'static str = "syzring verify 1";

    fn versions(&mut self) -> impl Iterator<Item = &mut Version> {
        let begun = self.begun.values_mut().map(|checkpoint| &mut checkpoint.subject);
        self.intact.values_mut().chain(begun).map(|subject| &mut subject.version)
    }
}

/// A ledger without a file.
impl Default for Ledger {
    fn default() -> Ledger {
        Ledger { state_file: None, verified: Mutex::default(), saved_at: Instant::now().into() }
    }
}

impl Ledger {
    /// Loads the ledger from `state_file`. Without a file, the ledger lasts only for this run.
    pub fn open(state_file: Option<PathBuf>) -> anyhow::Result<Ledger> {
        let mut verified = Verified::default();
        if let Some(path) = &state_file {
            verified = state::load(path)?.unwrap_or_default();
            state::save(path, &verified)?;
        }
        Ok(Ledger { state_file, verified: verified.into(), ..Ledger::default() })
    }

    /// Whether the very same check has been passed.
    pub fn has_passed(&self, table: &Path, check: &Check) -> bool {
        self.verified.lock().intact.get(&key(table)).is_some_and(|it| it.is_still(check.subject()))
    }

    /// Takes `check` to where it last stopped, and says whether it could.
    pub fn resume(&self, table: &Path, check: &mut Check) -> bool {
        self.verified
            .lock()
            .begun
            .get(&key(table))
            .is_some_and(|checkpoint| check.resume(checkpoint, Vec::new()))
    }

    pub fn note_progress(&self, table: &Path, check: &Check) {
        self.verified.lock().begun.insert(key(table), check.checkpoint());
        self.save_after(check.checkpoint_interval());
    }

    pub fn note_end(&self, table: &Path, check: &Check, passed: bool) {
        let mut verified = self.verified.lock();
        verified.begun.remove(&key(table));
        if passed {
            verified.intact.insert(key(table), check.subject().clone());
        } else {
            verified.intact.remove(&key(table));
        }
        drop(verified);
        self.save_after(SAVE_INTERVAL);
    }

    /// Keeps a verdict valid after we have renamed the table, which alters its change time.
    pub fn note_rename(&self, table: &Path) {
        if let Ok(now) = Version::at(table)
            && let Some(subject) = self.verified.lock().intact.get_mut(&key(table))
        {
            subject.version.follow_rename(now);
        }
    }

    fn save_after(&self, interval: Duration) {
        if self.saved_at.lock().elapsed() >= interval {
            self.save();
        }
    }

    /// Writes the state file. A failure is only a warning, since it can only cost repeated work.
    pub fn save(&self) {
        *self.saved_at.lock() = Instant::now();
        if let Some(path) = &self.state_file
            && let Err(error) = state::save(path, &*self.verified.lock())
        {
            tracing::warn!("{error:#}");
        }
    }

    /// Ends the run, so that the next one checks everything again.
    pub fn forget(self) {
        if let Some(path) = &self.state_file
            && let Err(error) = fs::remove_file(path)
            && error.kind() != io::ErrorKind::NotFound
        {
            tracing::warn!("cannot remove {}: {error}", path.display());
        }
    }
}

fn key(table: &Path) -> String {
    table.display().to_string()
}
