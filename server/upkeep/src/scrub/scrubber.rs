//! The scrub's thread: its rounds over the tables, and the state that it saves.
//!
//! It lists the folders anew for each round, and goes through the files in the order of their
//! paths. So a path and a checkpoint within that file are enough to resume after a restart. The
//! engine is told of each damaged table, and gives no more values from its bad parts.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs, io,
    os::unix::fs::MetadataExt,
    path::{self, Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::Context;
use parking_lot::Mutex;
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use syzring_engine::{ScrubTurn, Tablebase};
use syzring_files::verify::Pass;

use super::{
    listing::Listing,
    pace::{Pace, Step},
};
use crate::{
    check::{Check, Checkpoint, Finding},
    files::Table,
    folders::TableArgs,
    partial,
    state::{self, State},
    version::Version,
};

/// Without this pause, a folder of a few small tables would be listed in a busy loop.
const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_secs(1);

/// After the first round, only rounds this long are logged. Shorter ones would flood the log.
const NOTABLE_ROUND: Duration = Duration::from_secs(3600);

/// How the scrub is getting on.
#[derive(Clone, Copy, Debug, Default)]
pub struct ScrubStatus {
    /// The bytes read since the server started.
    pub read_bytes: u64,
    /// How far this round has come.
    pub round_done_bytes: u64,
    pub round_total_bytes: u64,
    /// Completed rounds, including those before a restart.
    pub rounds: u64,
    pub last_round_unix_seconds: Option<u64>,
    /// Tables that were damaged or unreadable when the scrub last came to them.
    pub damaged_tables: u64,
}

/// What the scrub keeps in its state file. The names of the fields are part of that file's format.
#[derive(Default, Serialize, Deserialize)]
pub struct SavedState {
    rounds: u64,
    last_round_unix_seconds: Option<u64>,
    pub damaged: BTreeSet<String>,
    /// The version of each damaged table that failed, by which a repair is noticed.
    #[serde(default)]
    failed_versions: BTreeMap<String, Version>,
    /// The table that is being read. Those with lesser paths are done.
    path: String,
    checkpoint: Option<Checkpoint>,
}

impl State for SavedState {
    const FORMAT: &'static str = "syzring scrub 1";

    fn versions(&mut self) -> impl Iterator<Item = &mut Version> {
        self.checkpoint.iter_mut().map(|checkpoint| &mut checkpoint.subject.version)
    }
}

fn open_state(path: &Path) -> anyhow::Result<SavedState> {
    path.parent().into_iter().try_for_each(partial::create_folder)?;
    let state = state::load(path)?.unwrap_or_default();
    state::save(path, &state)?;
    Ok(state)
}

/// Opens a table. A shortage of descriptors is waited out, since it says nothing about the table.
fn open(table: &Table) -> anyhow::Result<Check> {
    loop {
        let opened = Check::open(Pass::verifying, table.name, &table.path, None);
        let cause = opened.as_ref().err().and_then(|error| error.downcast_ref::<io::Error>());
        match cause.and_then(Errno::from_io_error) {
            Some(Errno::MFILE | Errno::NFILE) => thread::sleep(Duration::from_secs(1)),
            _ => return opened,
        }
    }
}

pub struct Scrubber {
    folders: Vec<PathBuf>,
    tablebase: Tablebase,
    pace: Pace,
    pub status: Arc<Mutex<ScrubStatus>>,
    state: SavedState,
    state_file: PathBuf,
    saved_at: Instant,
    /// Whether the last save succeeded, so that a lasting failure is logged only once.
    can_save: bool,
    /// The folders that were empty at the last listing, so that each is warned of only once.
    empty_folders: Vec<PathBuf>,
}

impl Scrubber {
    /// Loads the saved state, and fails if the state file cannot be written.
    pub fn new(
        state_file: PathBuf,
        tables: &TableArgs,
        tablebase: &Tablebase,
        bytes_per_second: u64,
    ) -> anyhow::Result<Scrubber> {
        let state = open_state(&state_file).context("the scrub cannot keep its place")?;
        let folders = tables.local_table_folders()?.into_iter().map(path::absolute);
        let scrubber = Scrubber {
            folders: folders.collect::<Result<_, _>>()?,
            tablebase: tablebase.clone(),
            pace: Pace::new(bytes_per_second, Instant::now()),
            status: Arc::default(),
            state,
            state_file,
            saved_at: Instant::now(),
            can_save: true,
            empty_folders: Vec::new(),
        };
        scrubber.publish(0);
        Ok(scrubber)
    }

    pub fn run(mut self) {
        for path in &self.state.damaged {
            tracing::warn!(path, "the scrub found this table damaged before the restart");
        }
        for round in 0_u64.. {
            let start = Instant::now();
            self.round();
            if round == 0 || start.elapsed() >= NOTABLE_ROUND {
                let SavedState { rounds, damaged, .. } = &self.state;
                tracing::info!("the scrub ended round {rounds}; damaged tables: {}", damaged.len());
            }
            thread::sleep(PAUSE_BETWEEN_ROUNDS);
        }
    }

    fn round(&mut self) {
        let listing = Listing::of(&self.folders);
        for folder in listing.empty_folders.iter().filter(|it| !self.empty_folders.contains(it)) {
            tracing::warn!("the scrub finds no tables in {}; is it mounted?", folder.display());
        }
        self.empty_folders.clone_from(&listing.empty_folders);
        if listing.tables.is_empty() {
            // Having no tables to check must not count as a clean round.
            return;
        }
        let SavedState { damaged, failed_versions, .. } = &mut self.state;
        damaged.retain(|path| !listing.shows_removal_of(Path::new(path)));
        failed_versions.retain(|path, _| damaged.contains(path));
        self.status.lock().round_total_bytes = listing.tables.values().map(|it| it.bytes).sum();

        let mut done_bytes = 0;
        for (path, table) in &listing.tables {
            if *path >= self.state.path {
                let checkpoint = self.state.checkpoint.take().filter(|_| *path == self.state.path);
                self.state.path.clone_from(path);
                self.verify_and_record(table, checkpoint, Some(done_bytes));
                self.revisit_repaired(&listing);
                self.state.checkpoint = None;
            }
            done_bytes += table.bytes;
        }

        self.state.rounds += 1;
        self.state.last_round_unix_seconds =
            SystemTime::UNIX_EPOCH.elapsed().ok().map(|it| it.as_secs());
        (self.state.path, self.state.checkpoint) = (String::new(), None);
        self.publish(done_bytes);
        self.save();
    }

    /// Checks the damaged tables that have changed since they failed. An operator who has repaired
    /// one should not wait weeks for the alarm to end.
    fn revisit_repaired(&mut self, listing: &Listing) {
        for path in self.state.damaged.clone() {
            if let Some(table) = listing.tables.get(&path)
                && let Ok(now) = Version::at(&table.path)
                && self.state.failed_versions.get(&path) != Some(&now)
            {
                self.verify_and_record(table, None, None);
            }
        }
    }

    /// Verifies a table, and records the verdict. `earlier_bytes` is the size of the tables before
    /// it in the round, or `None` if it is read out of turn and so does not count as progress.
    fn verify_and_record(
        &mut self,
        table: &Table,
        checkpoint: Option<Checkpoint>,
        earlier_bytes: Option<u64>,
    ) {
        let mut version = Version::at(&table.path).ok();
        let mut verdict = self.verify(table, checkpoint, earlier_bytes);
        // If the table changed while it was read, the verdict is about the old file, so read it
        // again.
        if let Ok(now) = Version::at(&table.path)
            && version != Some(now)
        {
            version = Some(now);
            verdict = self.verify(table, None, earlier_bytes);
        }
        self.record(&table.path, version, verdict);
    }

    fn verify(
        &mut self,
        table: &Table,
        checkpoint: Option<Checkpoint>,
        earlier_bytes: Option<u64>,
    ) -> anyhow::Result<()> {
        let device = fs::metadata(&table.path)?.dev();
        let mut check = open(table)?;
        if checkpoint.is_some_and(|checkpoint| check.resume(&checkpoint, Vec::new())) {
            tracing::info!("the scrub goes on at offset {} of {}", check.offset(), self.state.path);
        }
        loop {
            if let Some(earlier_bytes) = earlier_bytes {
                self.publish(earlier_bytes + check.offset());
                if check.offset() > 0 && self.saved_at.elapsed() >= check.checkpoint_interval() {
                    self.state.checkpoint = Some(check.checkpoint());
                    self.save();
                }
            }
            if check.next_chunk_paced(|wanted| self.wait_for_turn(device, wanted))?.is_none() {
                return check.finish();
            }
        }
    }

    /// Sleeps until the next read may start, and returns its size and its turn.
    fn wait_for_turn(&mut self, device: u64, wanted_bytes: usize) -> (usize, ScrubTurn) {
        let ask = |late| self.tablebase.scrub_turn(device, late);
        loop {
            match self.pace.step(Instant::now(), wanted_bytes, ask) {
                Step::Wait(time) => thread::sleep(time),
                Step::Read { bytes, turn } => {
                    self.status.lock().read_bytes += bytes as u64;
                    return (bytes, turn);
                }
            }
        }
    }

    /// Updates the set of damaged tables with a verdict, and logs any change.
    fn record(&mut self, table: &Path, version: Option<Version>, verdict: anyhow::Result<()>) {
        let (path, SavedState { damaged, failed_versions, .. }) =
            (table.display().to_string(), &mut self.state);
        match verdict {
            // A round takes weeks, and the operator may remove a table meanwhile.
            Err(_) if matches!(table.try_exists(), Ok(false)) => {}
            Err(error) if matches!(error.downcast_ref(), Some(Finding::Changed)) => {
                tracing::warn!(path, "the scrub passes over this table, which keeps changing");
            }
            Err(error) => {
                if let Some(Finding::Damaged(_)) = error.downcast_ref() {
                    // If it cannot be opened any more, it gives no values either.
                    let _ = self.tablebase.report_damage(table);
                }
                failed_versions.extend(version.map(|version| (path.clone(), version)));
                if damaged.insert(path.clone()) {
                    self.save();
                    tracing::error!(path, "the scrub found a fault: {error:#}");
                }
            }
            Ok(()) if damaged.remove(&path) => {
                failed_versions.remove(&path);
                self.save();
                tracing::info!(path, "the scrub found this table intact again");
            }
            Ok(()) => {}
        }
    }

    /// Updates the status that `/metrics` shows.
    fn publish(&self, round_done_bytes: u64) {
        let mut status = self.status.lock();
        status.round_done_bytes = round_done_bytes;
        status.rounds = self.state.rounds;
        status.last_round_unix_seconds = self.state.last_round_unix_seconds;
        status.damaged_tables = self.state.damaged.len() as u64;
    }

    fn save(&mut self) {
        let saved = state::save(&self.state_file, &self.state);
        if let Err(error) = &saved
            && self.can_save
        {
            tracing::warn!("the scrub goes on, but cannot keep its place: {error:#}");
        }
        (self.saved_at, self.can_save) = (Instant::now(), saved.is_ok());
    }
}
