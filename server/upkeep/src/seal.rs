//! `syzring seal`: writes a checksum file for each table that proves intact.

use std::path::PathBuf;

use anyhow::Context;
use syzring_syzygy::table::seal::{self, SUFFIX};

use crate::{
    files,
    folders::{Unquoted, local_folder},
    jobs::{self, Job, JobArgs},
    ledger::Ledger,
    partial,
    sealing::Sealer,
    sha256::Sha256Args,
};

/// The file that records which tables an unfinished run has checked against a SHA-256 list.
const LEDGER_FILE: &str = ".syzring-seal";

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Tables, or folders of them. Of two tables with one name, the later is sealed
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,

    /// Where the checksum files go, best on a fast disk. They take 0.05% of the tables' size
    #[arg(long, value_name = "DIR", value_parser = Unquoted(local_folder))]
    out: PathBuf,

    #[command(flatten)]
    sha256: Sha256Args,

    /// Seal the tables as they are, without checking their embedded checksums
    ///
    /// Damage that is already there will then pass for sound data.
    #[arg(long, conflicts_with = "sha256")]
    trust: bool,

    #[command(flatten)]
    jobs: JobArgs,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (tables, sums) = (files::served(files::find(&args.paths)?), args.sha256.load()?);
    let jobs: Vec<_> = tables.iter().map(|it| it.job(it.companion(&args.out, SUFFIX))).collect();
    partial::create_folder(&args.out)?;
    let lacking = |job: &Job<_>| {
        seal::file_bytes(job.bytes).saturating_sub(partial::occupied_bytes(&job.file))
    };
    partial::require_room(&args.out, jobs.iter().map(lacking).sum())?;
    let ledger = Ledger::open(sums.is_given().then(|| args.out.join(LEDGER_FILE)))?;
    let sealer = Sealer { sums, ledger, trust: args.trust, ..Sealer::new(&tables) };
    let outcome = jobs::run(&args.jobs, &jobs, |job, progress| {
        let sealed = sealer.seal(job.input, &job.file, progress);
        sealed.with_context(|| job.input.path.display().to_string())
    });
    sealer.ledger.forget();
    outcome
}
