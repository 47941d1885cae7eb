//! `--scrub`: a thread in the server that verifies every table file, round and round.
//!
//! It lists the folders anew for each round and goes through the files in the order of their
//! paths, so its place is a path and a checkpoint. It only reports: a damaged table stays in
//! service, since all but a few of its blocks are sound.

mod listing;
mod pace;

use std::{
    collections::{BTreeMap, BTreeSet},
    env, fs, io,
    os::unix::fs::MetadataExt,
    path::{self, Path, PathBuf},
    sync::Arc,
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use syzring_engine::Tablebase;

use self::{
    listing::Listing,
    pace::{Pace, Step},
};
use super::{
    flags::TableArgs,
    upkeep::{
        check::{Check, Checkpoint, Finding},
        partial,
        state::{self, State},
        version::Version,
    },
};
use crate::{
    observe::metrics::ScrubStatus,
    util::{permission::may_make_and_fill, units},
};

/// A handful of small tables would otherwise be listed without a break.
const PAUSE_BETWEEN_ROUNDS: Duration = Duration::from_secs(1);

/// The ends of shorter rounds would flood the log.
const NOTABLE_ROUND: Duration = Duration::from_secs(3600);

#[derive(clap::Args)]
#[command(next_help_heading = "Scrubbing")]
pub struct ScrubArgs {
    /// Verify all tables in the background, round and round, and log any damage
    #[arg(long)]
    pub scrub: bool,

    /// How much the scrub reads in a second, even under load. The default covers 17 TiB in 26 days
    #[arg(long, value_name = "SIZE", default_value = "8MiB", value_parser = rate, requires = "scrub")]
    scrub_rate: ByteSize,

    /// Where the scrub keeps its place
    ///
    /// [default: scrub.json in $STATE_DIRECTORY, or else in ~/.local/state/syzring]
    #[arg(long, value_name = "FILE", requires = "scrub")]
    scrub_state: Option<PathBuf>,
}

fn rate(text: &str) -> anyhow::Result<ByteSize> {
    let size = units::size(text.trim_end_matches("/s")).map_err(anyhow::Error::msg)?;
    ensure!(size.0 >= 1024, "expected at least 1KiB, such as 8MiB");
    Ok(size)
}

impl ScrubArgs {
    fn state_file(&self) -> anyhow::Result<PathBuf> {
        let absolute = |name| env::split_paths(&env::var_os(name)?).find(|it| it.is_absolute());
        let folder = || {
            let home = || Some(env::home_dir()?.join(".local/state"));
            let own = || Some(absolute("XDG_STATE_HOME").or_else(home)?.join("syzring"));
            absolute("STATE_DIRECTORY").or_else(own)
        };
        let file = self.scrub_state.clone().or_else(|| Some(folder()?.join("scrub.json")));
        file.context("there is no home folder for the scrub's state; use --scrub-state FILE")
    }

    /// The tables that failed when the scrub last came to them. Fails if it could not start.
    pub fn damaged(&self) -> anyhow::Result<BTreeSet<String>> {
        let file = self.state_file()?;
        let writable = may_make_and_fill(file.parent().unwrap_or(&file));
        writable.with_context(|| format!("cannot write {}", file.display()))?;
        Ok(state::load::<Place>(&file)?.unwrap_or_default().damaged)
    }
}

/// Starts the scrub if the flags ask for it, and returns its status. It runs until the process ends.
pub fn start(
    args: &ScrubArgs,
    tables: &TableArgs,
    tablebase: &Tablebase,
) -> anyhow::Result<Option<Arc<Mutex<ScrubStatus>>>> {
    if !args.scrub {
        return Ok(None);
    }
    let state_file = args.state_file()?;
    let place = open_state(&state_file).context("the scrub cannot keep its place")?;
    let folders = tables.table_folders()?.into_iter().map(path::absolute);
    let status = Arc::default();
    let scrubber = Scrubber {
        folders: folders.collect::<Result<_, _>>()?,
        tablebase: tablebase.clone(),
        pace: Pace::new(args.scrub_rate.0, Instant::now()),
        status: Arc::clone(&status),
        place,
        state_file,
        saved_at: Instant::now(),
        can_save: true,
        empty_folders: Vec::new(),
    };
    scrubber.publish(0);
    tracing::info!("scrubbing at {}/s", args.scrub_rate);
    let thread = thread::Builder::new().name("scrub".into()).spawn(|| scrubber.run());
    thread.context("cannot start the scrub")?;
    Ok(Some(status))
}

#[derive(Default, Serialize, Deserialize)]
struct Place {
    rounds: u64,
    last_round_unix_seconds: Option<u64>,
    damaged: BTreeSet<String>,
    /// Which version of each of them failed.
    #[serde(default)]
    failed_versions: BTreeMap<String, Version>,
    /// The table that is being read. Those with lesser paths are done.
    path: String,
    checkpoint: Option<Checkpoint>,
}

impl State for Place {
    const FORMAT: &'static str = "syzring scrub 1";

    fn versions(&mut self) -> impl Iterator<Item = &mut Version> {
        self.checkpoint.iter_mut().map(|checkpoint| &mut checkpoint.subject.version)
    }
}

fn open_state(path: &Path) -> anyhow::Result<Place> {
    path.parent().into_iter().try_for_each(partial::create_folder)?;
    let place = state::load(path)?.unwrap_or_default();
    state::save(path, &place)?;
    Ok(place)
}

/// Waits out a shortage of descriptors, which says nothing about the table.
fn open(table: &Path) -> anyhow::Result<Check> {
    loop {
        let opened = Check::open(table, None);
        let cause = opened.as_ref().err().and_then(|error| error.downcast_ref::<io::Error>());
        match cause.and_then(io::Error::raw_os_error) {
            Some(libc::EMFILE | libc::ENFILE) => thread::sleep(Duration::from_secs(1)),
            _ => return opened,
        }
    }
}

struct Scrubber {
    folders: Vec<PathBuf>,
    tablebase: Tablebase,
    pace: Pace,
    status: Arc<Mutex<ScrubStatus>>,
    place: Place,
    state_file: PathBuf,
    saved_at: Instant,
    can_save: bool,
    /// Those that the log has been told of.
    empty_folders: Vec<PathBuf>,
}

impl Scrubber {
    fn run(mut self) {
        for path in &self.place.damaged {
            tracing::warn!(path, "the scrub found this table damaged before the restart");
        }
        for round in 0_u64.. {
            let start = Instant::now();
            self.round();
            if round == 0 || start.elapsed() >= NOTABLE_ROUND {
                let Place { rounds, damaged, .. } = &self.place;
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
            // That must not pass for a clean round.
            return;
        }
        let Place { damaged, failed_versions, .. } = &mut self.place;
        damaged.retain(|path| !listing.shows_removal_of(Path::new(path)));
        failed_versions.retain(|path, _| damaged.contains(path));
        self.status.lock().round_total_bytes = listing.tables.values().map(|it| it.bytes).sum();

        let mut done_bytes = 0;
        for (path, table) in &listing.tables {
            if *path >= self.place.path {
                let checkpoint = self.place.checkpoint.take().filter(|_| *path == self.place.path);
                self.place.path.clone_from(path);
                self.judge(&table.path, checkpoint, Some(done_bytes));
                self.revisit_repaired(&listing);
                self.place.checkpoint = None;
            }
            done_bytes += table.bytes;
        }

        self.place.rounds += 1;
        self.place.last_round_unix_seconds =
            SystemTime::UNIX_EPOCH.elapsed().ok().map(|it| it.as_secs());
        (self.place.path, self.place.checkpoint) = (String::new(), None);
        self.publish(done_bytes);
        self.save();
    }

    /// Checks the damaged tables that have changed since they failed. An operator who has repaired
    /// one should not wait weeks for the alarm to end.
    fn revisit_repaired(&mut self, listing: &Listing) {
        for path in self.place.damaged.clone() {
            if let Some(table) = listing.tables.get(&path)
                && let Ok(now) = Version::at(&table.path)
                && self.place.failed_versions.get(&path) != Some(&now)
            {
                self.judge(&table.path, None, None);
            }
        }
    }

    /// Verifies a table, and records the verdict. `earlier_bytes` is its place in the round, and
    /// `None` if it is read out of turn.
    fn judge(&mut self, table: &Path, checkpoint: Option<Checkpoint>, earlier_bytes: Option<u64>) {
        let mut version = Version::at(table).ok();
        let mut verdict = self.verify(table, checkpoint, earlier_bytes);
        // What was read of an earlier version says nothing about this one.
        if let Ok(now) = Version::at(table)
            && version != Some(now)
        {
            version = Some(now);
            verdict = self.verify(table, None, earlier_bytes);
        }
        self.record(table, version, verdict);
    }

    fn verify(
        &mut self,
        table: &Path,
        checkpoint: Option<Checkpoint>,
        earlier_bytes: Option<u64>,
    ) -> anyhow::Result<()> {
        let device = fs::metadata(table)?.dev();
        let mut check = open(table)?;
        if checkpoint.is_some_and(|checkpoint| check.resume(&checkpoint)) {
            tracing::info!("the scrub goes on at offset {} of {}", check.offset(), self.place.path);
        }
        loop {
            if let Some(earlier_bytes) = earlier_bytes {
                self.publish(earlier_bytes + check.offset());
                if check.offset() > 0 && self.saved_at.elapsed() >= check.checkpoint_interval() {
                    self.place.checkpoint = Some(check.checkpoint());
                    self.save();
                }
            }
            if check.next_chunk_paced(|wanted| self.wait_for_turn(device, wanted))?.is_none() {
                return check.finish();
            }
        }
    }

    /// Sleeps until the next read is due, and returns its size.
    fn wait_for_turn(&mut self, device: u64, wanted_bytes: usize) -> usize {
        let busy = || {
            let devices = self.tablebase.statistics().devices;
            devices.iter().any(|it| it.device == device && it.in_flight + it.queued > 0)
        };
        loop {
            match self.pace.step(Instant::now(), wanted_bytes, busy) {
                Step::Wait(time) => thread::sleep(time),
                Step::Read { bytes } => {
                    self.status.lock().read_bytes += bytes as u64;
                    return bytes;
                }
            }
        }
    }

    /// Logs a change for the better or the worse.
    fn record(&mut self, table: &Path, version: Option<Version>, verdict: anyhow::Result<()>) {
        let (path, Place { damaged, failed_versions, .. }) =
            (table.display().to_string(), &mut self.place);
        match verdict {
            // A round takes weeks, and the operator may remove a table meanwhile.
            Err(_) if matches!(table.try_exists(), Ok(false)) => {}
            Err(error) if matches!(error.downcast_ref(), Some(Finding::Changed)) => {
                tracing::warn!(path, "the scrub passes over this table, which keeps changing");
            }
            Err(error) => {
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

    fn publish(&self, round_done_bytes: u64) {
        let mut status = self.status.lock();
        status.round_done_bytes = round_done_bytes;
        status.rounds = self.place.rounds;
        status.last_round_unix_seconds = self.place.last_round_unix_seconds;
        status.damaged_tables = self.place.damaged.len() as u64;
    }

    fn save(&mut self) {
        let saved = state::save(&self.state_file, &self.place);
        if let (Err(error), true) = (&saved, self.can_save) {
            tracing::warn!("the scrub goes on, but cannot keep its place: {error:#}");
        }
        (self.saved_at, self.can_save) = (Instant::now(), saved.is_ok());
    }
}
