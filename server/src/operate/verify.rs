//! `syzring verify`: checks tables in full.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
    time::Instant,
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use syzring_engine::TableName;

use super::{
    check::{self, Check, Checkpoint, Subject},
    files,
    jobs::{self, Job, JobArgs, Progress},
    sha256::{Sha256Args, Sums},
    state::{self, State},
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Tables, or folders of them
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    #[command(flatten)]
    sha256: Sha256Args,

    /// Keep the place in this file, and go on from it after an interruption
    ///
    /// The file is removed when the run ends, so the next one checks everything again.
    #[arg(long, value_name = "FILE")]
    state: Option<PathBuf>,

    #[command(flatten)]
    jobs: JobArgs,
}

/// By path. A table that failed is in neither map, and is checked again.
#[derive(Default, Serialize, Deserialize)]
struct Place {
    intact: BTreeMap<String, Subject>,
    begun: BTreeMap<String, Checkpoint>,
}

impl State for Place {
    const FORMAT: &'static str = "syzring verify 1";
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let tables = files::find(&args.paths)?;
    let verifier = Verifier::new(args.sha256.load()?, args.state.clone())?;
    let jobs: Vec<_> = tables.iter().map(|table| table.job(table.path.clone())).collect();
    let outcome = jobs::run(&args.jobs, &jobs, |Job { file, input: table, .. }, progress| {
        verifier.verify(table.name, file, file, Some(progress)).map(|()| "intact")
    });
    verifier.forget();
    outcome
}

/// Verifies tables on any number of threads. With a state file, it does not repeat what an
/// interrupted run has done.
pub struct Verifier {
    sums: Sums,
    state_file: Option<PathBuf>,
    place: Mutex<Place>,
    saved_at: Mutex<Instant>,
}

impl Verifier {
    pub fn new(sums: Sums, state_file: Option<PathBuf>) -> anyhow::Result<Verifier> {
        let mut place = Place::default();
        if let Some(path) = &state_file {
            place = state::load(path)?.unwrap_or_default();
            state::save(path, &place)?;
        }
        Ok(Verifier { sums, state_file, place: place.into(), saved_at: Instant::now().into() })
    }

    /// Checks the file at `path`, which is or will be called `known_as`.
    pub fn verify(
        &self,
        name: TableName,
        path: &Path,
        known_as: &Path,
        mut progress: Option<&mut Progress>,
    ) -> anyhow::Result<()> {
        let key = known_as.display().to_string();
        let file_name = known_as.file_name().unwrap_or_default().to_string_lossy();
        let mut check = Check::open(path, self.sums.expected(&file_name)?)?;
        {
            let place = self.place.lock();
            if place.intact.get(&key) == Some(check.subject()) {
                return Ok(());
            }
            if place.begun.get(&key).is_some_and(|checkpoint| check.resume(checkpoint)) {
                progress.iter_mut().for_each(|progress| progress.jump_to(check.offset()));
            }
        }

        while let Some(chunk) = check.next_chunk()? {
            progress.iter_mut().for_each(|progress| progress.advance(chunk.len() as u64));
            self.place.lock().begun.insert(key.clone(), check.checkpoint());
            if self.saved_at.lock().elapsed() >= check.checkpoint_interval() {
                self.save();
            }
        }

        let verdict = check.finish().and_then(|()| check::header(name, path));
        let mut place = self.place.lock();
        place.begun.remove(&key);
        verdict?;
        place.intact.insert(key, check.subject().clone());
        Ok(())
    }

    /// No verdict depends on this, so a failure is only a warning.
    pub fn save(&self) {
        *self.saved_at.lock() = Instant::now();
        if let Some(Err(error)) =
            self.state_file.as_ref().map(|it| state::save(it, &*self.place.lock()))
        {
            tracing::warn!("{error:#}");
        }
    }

    /// Ends the run, so that the next one checks everything again.
    pub fn forget(self) {
        if let Some(path) = &self.state_file
            && let Err(error) = fs::remove_file(path)
        {
            tracing::warn!("cannot remove {}: {error}", path.display());
        }
    }
}
