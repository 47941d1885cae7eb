//! `syzring download`: makes a folder hold a set of tables, each of them verified.
//!
//! A file is verified by reading it back from the disk, so what counts is what was stored.

mod address;
mod client;
mod mirror;
mod names;
mod pause;

use std::{
    collections::HashMap,
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow, bail};
use clap::ArgGroup;
use rustix::io::Errno;
use syzring_engine::{
    Metric, TableName,
    internals::{Material, generate::is_generated, is_table_size},
};

use self::{address::Address, mirror::Mirror};
use super::{
    flags::data_folder,
    upkeep::{
        check::Finding,
        files,
        jobs::{self, Job, JobArgs, Progress},
        ledger::Ledger,
        partial::{self, Partial},
        sha256::Sha256Args,
    },
    verify::Verifier,
};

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
    #[arg(long, value_name = "URL", value_parser = address::Parser)]
    #[arg(default_value = "https://tablebase.lichess.ovh/tables/standard")]
    mirror: Address,

    /// Leave out the DTZ tables, about half of the size. Positions then have a result, but no distance
    #[arg(long)]
    wdl_only: bool,

    /// Take the DTZ tables of up to 6 pieces from 3-4-5-dtz-nr and 6-dtz-nr, which are not rounded
    #[arg(long, conflicts_with = "wdl_only")]
    unrounded: bool,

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

struct Wanted {
    name: TableName,
    url: Address,
    /// Both a rounded and an unrounded table are published under this name, and `--unrounded` was
    /// not given, so the folder may rightly hold either.
    is_ambiguous: bool,
    plan: Plan,
}

type Table = Job<Wanted>;

pub fn run(args: &Args) -> anyhow::Result<()> {
    let out = args.out.clone().map_or_else(data_folder, Ok)?;
    let by_count = args.pieces.into_iter().flat_map(|pieces| names::pawn_endgames(pieces.into()));
    let metrics: &[_] = if args.wdl_only { &[Metric::Wdl] } else { &[Metric::Wdl, Metric::Dtz] };
    let names = names::tables(by_count.chain(args.endgames.iter().copied()), metrics);
    let sums = args.sha256.load()?;
    names.iter().try_for_each(|name| sums.expected(&name.to_string()).map(drop))?;

    let mirror = Mirror::new(args.retries)?;
    let jobs = plan(args, &out, &names, &mirror)?;
    if args.dry_run {
        return jobs::run(&args.jobs, &jobs, |job, _| match &job.input.plan {
            Plan::Verify => Ok("to verify"),
            Plan::Fetch => Ok("to download"),
            Plan::Unavailable(error) => Err(anyhow!("{error:#}")),
        });
    }

    partial::create_folder(&out)?;
    let fetched = jobs.iter().filter(|job| matches!(job.input.plan, Plan::Fetch));
    let lacking = fetched.map(|job| lacking_bytes(&job.file, job.bytes));
    partial::require_room(&out, lacking.fold(0, u64::saturating_add))?;

    let verifier = Verifier { sums, ledger: Ledger::open(Some(out.join(STATE_FILE)))? };
    let download = Download { mirror, verifier };
    let outcome = jobs::run(&args.jobs, &jobs, |job, progress| download.carry_out(job, progress));
    match outcome {
        Ok(()) => download.verifier.ledger.forget(),
        Err(_) => download.verifier.ledger.save(),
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
            is_table_size(table.bytes) && !matches!(generated, Ok(true))
        })
    };
    if let Some(&first) = names.iter().find(|name| usable(name).is_none()) {
        let url = args.mirror.join(&names::mirror_path(first, args.unrounded));
        mirror.check_reachable(&url).context("cannot reach the mirror")?;
    }
    jobs::map_with_progress(args.jobs.jobs, names, |&name| {
        let file =
            found.get(&name).map_or_else(|| out.join(name.to_string()), |it| it.path.clone());
        let folder = file.parent().and_then(|folder| folder.file_name()?.to_str());
        let unrounded = args.unrounded || folder.is_some_and(files::is_unrounded_folder);
        let url = args.mirror.join(&names::mirror_path(name, unrounded));
        let (bytes, plan) = match usable(&name) {
            Some(table) => (table.bytes, Plan::Verify),
            None => match mirror.size(&url) {
                Ok(bytes) => (bytes, Plan::Fetch),
                Err(error) => (0, Plan::Unavailable(error)),
            },
        };
        let is_ambiguous = names::has_unrounded_twin(name) && !args.unrounded;
        Job { file, bytes, input: Wanted { name, url, is_ambiguous, plan } }
    })
}

struct Download {
    mirror: Mirror,
    verifier: Verifier,
}

impl Download {
    fn carry_out(&self, job: &Table, progress: &mut Progress) -> anyhow::Result<&'static str> {
        match &job.input.plan {
            Plan::Unavailable(error) => Err(anyhow!("{error:#}")),
            Plan::Fetch => self.fetch(job, job.bytes, progress).map(|()| "downloaded"),
            Plan::Verify => self.verify_or_replace(job, progress),
        }
    }

    fn verify_or_replace(
        &self,
        job: &Table,
        progress: &mut Progress,
    ) -> anyhow::Result<&'static str> {
        let Job { file, input: wanted, .. } = job;
        let verdict = self.verifier.verify(wanted.name, file, file, Some(progress));
        let Err(fault) = verdict else { return Ok("present") };
        match fault.downcast_ref() {
            Some(Finding::Unlisted(_)) if wanted.is_ambiguous => bail!(
                "{fault}. It may be the unrounded table, so it is kept. \
                 Remove it to fetch the listed one"
            ),
            Some(Finding::Damaged(_) | Finding::Unlisted(_)) => {}
            _ if is_bad_sector(&fault) => {}
            _ => return Err(fault),
        }
        tracing::warn!("{}: {fault:#}; downloading it again", file.display());
        let bytes = self.mirror.size(&wanted.url)?;
        partial::require_room(file.parent().unwrap_or(file), lacking_bytes(file, bytes))?;
        self.fetch(job, bytes, progress).map(|()| "replaced")
    }

    /// Downloads a table and verifies it. An existing file of that name stays until the new one has
    /// passed. A partial download is kept for the next run, unless it has been found to be wrong.
    fn fetch(&self, job: &Table, bytes: u64, progress: &mut Progress) -> anyhow::Result<()> {
        let Job { file: target, input: wanted, .. } = job;
        let (mut file, path) = (Partial::open(target)?, Partial::path_for(target));
        if file.len_bytes() > bytes {
            file.truncate(0)?;
        }
        // Count only transfers from the first byte. If a resumed file is bad, the fault may lie in
        // what an earlier run left, and not with the mirror.
        let mut whole_transfers = u32::from(file.len_bytes() == 0);
        loop {
            if let Err(error) = self.mirror.complete(&wanted.url, bytes, &mut file, progress) {
                if partial::existing_bytes(&path) == 0 {
                    file.discard();
                }
                return Err(error);
            }
            file.sync()?;
            let Err(fault) = self.verifier.verify(wanted.name, &path, target, None) else {
                return file.commit().map(|()| self.verifier.ledger.note_rename(target));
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

/// How much of a table of this size has yet to arrive.
fn lacking_bytes(table: &Path, bytes: u64) -> u64 {
    bytes.saturating_sub(partial::existing_bytes(&Partial::path_for(table)))
}

/// Whether the disk, dm-integrity or the file system has lost part of the file, which a new copy
/// mends.
fn is_bad_sector(error: &anyhow::Error) -> bool {
    let errno = error.downcast_ref::<io::Error>().and_then(Errno::from_io_error);
    matches!(errno, Some(Errno::IO | Errno::ILSEQ | Errno::NODATA | Errno::BADMSG | Errno::UCLEAN))
}
