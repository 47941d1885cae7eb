//! `syzring download`: makes a folder hold a set of tables, each of them verified.
//!
//! A file is verified by reading it back from the disk, so what counts is what was stored.

mod mirror;
mod names;

use std::{
    collections::HashMap,
    fs::File,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow};
use clap::ArgGroup;
use syzring_engine::{
    Metric, TableName,
    internals::{Material, is_table_size, write::is_generated},
};

use self::mirror::Mirror;
use super::{
    files,
    jobs::{self, Job, JobArgs, Progress},
    partial::{self, Partial},
    sha256::Sha256Args,
    verify::Verifier,
};
use crate::setup::data_folder;

/// Which files an unfinished run has verified.
const STATE_FILE: &str = ".syzring-download";

#[derive(clap::Args)]
#[group(skip)]
#[command(group = ArgGroup::new("what").args(["pieces", "endgames"]).required(true).multiple(true))]
pub struct Args {
    /// Endgames such as KRPvKR, each with all that it can become
    #[arg(value_name = "ENDGAME", value_parser = names::endgame)]
    endgames: Vec<Material>,

    /// All endgames of up to N pieces. 5 take 0.9 GiB, 6 take 150 GiB, and 7 take 17 TiB
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(3..=7))]
    pieces: Option<u8>,

    /// Where the tables go [default: the folder that a plain `syzring` serves]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,

    /// The address of a folder that has 3-4-5-wdl, 3-4-5-dtz, 6-wdl, 6-dtz and 7
    #[arg(long, value_name = "URL", value_parser = mirror::root)]
    #[arg(default_value = "https://tablebase.lichess.ovh/tables/standard")]
    mirror: String,

    /// Leave out the DTZ tables, about half of the size. Positions then have a result, but no distance
    #[arg(long)]
    wdl_only: bool,

    #[command(flatten)]
    sha256: Sha256Args,

    /// How often in a row a transfer may fail. The pauses double from 0.25 s to a minute
    #[arg(long, value_name = "N", default_value_t = 8)]
    retries: u32,

    /// Give the files and their sizes, and write nothing
    #[arg(long)]
    dry_run: bool,

    #[command(flatten)]
    jobs: JobArgs,
}

enum Plan {
    /// The folder has a file that may be the published one.
    Verify,
    Fetch,
    Unavailable(anyhow::Error),
}

type Table = Job<(TableName, Plan)>;

pub fn run(args: &Args) -> anyhow::Result<()> {
    let out = args.out.clone().map_or_else(data_folder, Ok)?;
    let by_count = args.pieces.into_iter().flat_map(|pieces| names::pawn_endgames(pieces.into()));
    let metrics: &[_] = if args.wdl_only { &[Metric::Wdl] } else { &[Metric::Wdl, Metric::Dtz] };
    let names = names::tables(by_count.chain(args.endgames.iter().copied()), metrics);
    let sums = args.sha256.load()?;
    names.iter().try_for_each(|name| sums.expected(&name.to_string()).map(drop))?;

    let mirror = Mirror::new(&args.mirror, args.retries, args.jobs.jobs.get());
    let jobs = plan(args, &out, &names, &mirror)?;
    if args.dry_run {
        return jobs::run(&args.jobs, &jobs, |job, _| match &job.input.1 {
            Plan::Verify => Ok("to verify"),
            Plan::Fetch => Ok("to download"),
            Plan::Unavailable(error) => Err(anyhow!("{error:#}")),
        });
    }

    partial::create_folder(&out)?;
    let fetched = jobs.iter().filter(|job| matches!(job.input.1, Plan::Fetch));
    let lacking = fetched.map(|job| {
        job.bytes.saturating_sub(partial::existing_bytes(&Partial::path_for(&job.file)))
    });
    partial::require_room(&out, lacking.fold(0, u64::saturating_add))?;

    let download = Download { mirror, verifier: Verifier::new(sums, Some(out.join(STATE_FILE)))? };
    let outcome = jobs::run(&args.jobs, &jobs, |job, progress| download.provide(job, progress));
    match outcome {
        Ok(()) => download.verifier.forget(),
        Err(_) => download.verifier.save(),
    }
    outcome
}

/// Looks in the folder for each table, and asks the mirror for the sizes of the others.
fn plan(
    args: &Args,
    out: &Path,
    names: &[TableName],
    mirror: &Mirror,
) -> anyhow::Result<Vec<Table>> {
    let found = files::served(files::in_folder(out).0);
    let found: HashMap<_, _> = found.into_iter().map(|table| (table.name, table)).collect();
    let usable = |name: &TableName| {
        found.get(name).filter(|table| {
            let generated = File::open(&table.path).and_then(|file| is_generated(&file));
            is_table_size(table.bytes) && matches!(generated, Ok(false))
        })
    };
    if let Some(&first) = names.iter().find(|name| usable(name).is_none()) {
        mirror.greet(first).context("cannot reach the mirror")?;
    }
    jobs::survey(args.jobs.jobs, names, |&name| {
        let (bytes, plan) = match usable(&name) {
            Some(table) => (table.bytes, Plan::Verify),
            None => {
                mirror.size(name).map_or_else(|e| (0, Plan::Unavailable(e)), |it| (it, Plan::Fetch))
            }
        };
        let file =
            found.get(&name).map_or_else(|| out.join(name.to_string()), |it| it.path.clone());
        Job { file, bytes, input: (name, plan) }
    })
}

struct Download {
    mirror: Mirror,
    verifier: Verifier,
}

impl Download {
    fn provide(&self, job: &Table, progress: &mut Progress) -> anyhow::Result<&'static str> {
        let (name, plan) = &job.input;
        match plan {
            Plan::Unavailable(error) => Err(anyhow!("{error:#}")),
            Plan::Fetch => self.fetch(*name, job.bytes, &job.file, progress).map(|()| "downloaded"),
            Plan::Verify => {
                let verdict = self.verifier.verify(*name, &job.file, &job.file, Some(progress));
                let Err(fault) = verdict else { return Ok("present") };
                tracing::warn!("{}: {fault:#}; downloading it again", job.file.display());
                let bytes = self.mirror.size(*name)?;
                partial::require_room(job.file.parent().unwrap_or(&job.file), bytes)?;
                self.fetch(*name, bytes, &job.file, progress).map(|()| "replaced")
            }
        }
    }

    /// Whatever is at `target` stays there until its successor has been verified.
    fn fetch(
        &self,
        name: TableName,
        bytes: u64,
        target: &Path,
        progress: &mut Progress,
    ) -> anyhow::Result<()> {
        let mut file = Partial::open(target)?;
        if file.len_bytes() > bytes {
            file.truncate(0)?;
        }
        // Damage in two transfers from the start is the mirror's, and a third would not mend it.
        let mut tries_left = if file.len_bytes() == 0 { 2 } else { 3 };
        loop {
            if let Err(error) = self.mirror.complete(name, bytes, &mut file, progress) {
                if file.len_bytes() == 0 {
                    file.discard();
                }
                return Err(error);
            }
            file.sync()?;
            let verdict = self.verifier.verify(name, &Partial::path_for(target), target, None);
            let Err(fault) = verdict else { return file.commit() };
            tries_left -= 1;
            if tries_left == 0 {
                file.discard();
                return Err(fault.context("the mirror's file is bad"));
            }
            tracing::warn!("{name} arrived {fault:#}; downloading it again");
            file.truncate(0)?;
        }
    }
}
