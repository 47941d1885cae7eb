//! `syzring verify`: checks tables in full.

use std::path::PathBuf;

use syzring_files::verify::Pass;

use crate::{
    check::{self, Check},
    files::{self, Table},
    jobs::{self, JobArgs, Progress},
    ledger::Ledger,
    sha256::{Sha256Args, Sums},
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

pub fn run(args: &Args) -> anyhow::Result<()> {
    let tables = files::find(&args.paths)?;
    let (sums, ledger) = (args.sha256.load()?, Ledger::open(args.state.clone())?);
    let jobs: Vec<_> = tables.iter().map(|table| table.job(table.path.clone())).collect();
    let outcome = jobs::run(&args.jobs, &jobs, |job, progress| {
        verify(job.input, &sums, &ledger, progress).map(|()| "intact")
    });
    ledger.forget();
    outcome
}

/// Does not repeat what is in the ledger.
fn verify(
    table: &Table,
    sums: &Sums,
    ledger: &Ledger,
    progress: &mut Progress,
) -> anyhow::Result<()> {
    let (path, sha256) = (&table.path, sums.expected(table.file_name())?);
    let mut check = Check::open(Pass::verifying, table.name, path, sha256)?;
    if ledger.has_passed(path, &check) {
        return Ok(());
    }
    if ledger.resume(path, &mut check) {
        progress.jump_to(check.offset());
    }
    while let Some(chunk) = check.next_chunk()? {
        progress.advance(chunk.len() as u64);
        ledger.note_progress(path, &check);
    }
    let verdict = check.finish().and_then(|()| check.header());
    check::remember(table.name, path, &verdict);
    ledger.note_end(path, &check, verdict.is_ok());
    verdict
}
