//! `syzring seal`: writes a checksum file for each table that proves intact.

use std::{fs, path::PathBuf};

use anyhow::Context;
use syzring_files::verify::Pass;
use syzring_syzygy::table::seal::{self, SUFFIX};

use crate::{
    check::{self, Check},
    files::{self, Table},
    folders::{Unquoted, local_folder},
    jobs::{self, Job, JobArgs, Progress},
    ledger::Ledger,
    partial::{self, Partial},
    sealing::{check_file, compute},
    sha256::{Sha256Args, Sums},
    version,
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
    let outcome = jobs::run(&args.jobs, &jobs, |job, progress| {
        let sealed = seal_table(args, &sums, &ledger, job, progress);
        sealed.with_context(|| job.input.path.display().to_string())
    });
    ledger.forget();
    outcome
}

fn seal_table(
    args: &Args,
    sums: &Sums,
    ledger: &Ledger,
    Job { file: target, input: table, .. }: &Job<&Table>,
    progress: &mut Progress,
) -> anyhow::Result<&'static str> {
    let sha256 = sums.expected(table.file_name())?;
    let mut check = Check::open(Pass::sealing, table.name, &table.path, sha256)?;
    // A sound checksum file does not always spare us reading the table. It does not record whether
    // a SHA-256 list was checked. And if it was made on trust from a damaged table, it also seems
    // to fit the repaired one, which has the same size and embedded checksum.
    let was_sealed = check_file(target, &check.pass.subject()).is_ok();
    let needs_reading = sums.is_given() || version::is_newer(&table.path, target).unwrap_or(true);
    if was_sealed && (!needs_reading || ledger.has_passed(&table.path, &check)) {
        return Ok("up to date");
    }
    check.header()?;

    let file = compute(&mut check, target, Some(progress))?;
    let is_same = was_sealed && fs::read(target)? == fs::read(Partial::path_for(target))?;
    let verdict = match args.trust {
        false => check.finish(),
        true if is_same || !was_sealed => check.finish_on_trust(),
        // The table differs from what was sealed, and the old checksums may be the only evidence of
        // damage. So even `--trust` replaces them only if the table proves intact.
        true => check.finish().context("it no longer matches its checksum file, which is kept"),
    };
    check::remember(table.name, &table.path, &verdict);
    if verdict.is_err() || is_same {
        file.discard();
        verdict?;
        version::confirm(&table.path, target);
    } else {
        file.commit()?;
    }
    ledger.note_end(&table.path, &check, true);
    Ok(if is_same { "up to date" } else { "sealed" })
}
