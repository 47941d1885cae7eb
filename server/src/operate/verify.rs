//! `syzring verify`: checks tables in full.

use std::{collections::BTreeMap, fs, path::PathBuf, time::Instant};

use anyhow::Context;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    check::{self, Check, Checkpoint, Subject},
    files::{self, Table},
    jobs::{self, JobArgs, Progress},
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

struct Run<'a> {
    sums: Sums,
    state_file: Option<&'a PathBuf>,
    place: Mutex<(Place, Instant)>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (tables, sums) = (files::find(&args.paths)?, args.sha256.load()?);
    let mut place = Place::default();
    if let Some(path) = &args.state {
        place = state::load(path)?.unwrap_or_default();
        state::save(path, &place)?;
    }
    let place = Mutex::new((place, Instant::now()));
    let run = Run { sums, state_file: args.state.as_ref(), place };

    let jobs: Vec<_> = tables.iter().map(|table| table.job(table.path.clone())).collect();
    let outcome = jobs::run(&args.jobs, &jobs, |job, progress| run.verify(job.input, progress));
    if let Some(path) = &args.state {
        fs::remove_file(path).with_context(|| format!("cannot remove {}", path.display()))?;
    }
    outcome
}

impl Run<'_> {
    fn verify(&self, table: &Table, progress: &mut Progress) -> anyhow::Result<&'static str> {
        let key = table.path.display().to_string();
        let mut check = Check::open(&table.path, self.sums.expected(table.file_name())?)?;
        {
            let (place, _) = &*self.place.lock();
            if place.intact.get(&key) == Some(check.subject()) {
                return Ok("intact");
            }
            if place.begun.get(&key).is_some_and(|checkpoint| check.resume(checkpoint)) {
                progress.jump_to(check.offset());
            }
        }

        while let Some(chunk) = check.next_chunk()? {
            progress.advance(chunk.len() as u64);
            self.keep_place(&key, &check);
        }

        let verdict = check.finish().and_then(|()| check::header(table.name, &table.path));
        let (place, _) = &mut *self.place.lock();
        place.begun.remove(&key);
        verdict?;
        place.intact.insert(key, check.subject().clone());
        Ok("intact")
    }

    fn keep_place(&self, key: &str, check: &Check) {
        let Some(path) = self.state_file else { return };
        let (place, saved_at) = &mut *self.place.lock();
        place.begun.insert(key.to_owned(), check.checkpoint());
        if saved_at.elapsed() >= check.checkpoint_interval() {
            // The table is not at fault, and the verdict does not depend on this.
            if let Err(error) = state::save(path, place) {
                tracing::warn!("{error:#}");
            }
            *saved_at = Instant::now();
        }
    }
}
