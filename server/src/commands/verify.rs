//! `syzring verify`: checks tables in full.

use std::path::{Path, PathBuf};

use syzring_engine::TableName;

use super::upkeep::{
    check::{self, Check},
    files,
    jobs::{self, Job, JobArgs, Progress},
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
    let verifier =
        Verifier { sums: args.sha256.load()?, ledger: Ledger::open(args.state.clone())? };
    let jobs: Vec<_> = tables.iter().map(|table| table.job(table.path.clone())).collect();
    let outcome = jobs::run(&args.jobs, &jobs, |Job { file, input: table, .. }, progress| {
        verifier.verify(table.name, file, file, Some(progress)).map(|()| "intact")
    });
    verifier.ledger.forget();
    outcome
}

/// Verifies tables on any number of threads, and does not repeat what is in its ledger.
pub struct Verifier {
    pub sums: Sums,
    pub ledger: Ledger,
}

impl Verifier {
    /// Checks the file at `path`. The ledger and the SHA-256 list know it by `known_as`, which
    /// differs from `path` for a download that does not have its final name yet.
    pub fn verify(
        &self,
        name: TableName,
        path: &Path,
        known_as: &Path,
        mut progress: Option<&mut Progress>,
    ) -> anyhow::Result<()> {
        let file_name = known_as.file_name().unwrap_or_default().to_string_lossy();
        let mut check = Check::open(path, self.sums.expected(&file_name)?)?;
        if self.ledger.has_passed(known_as, &check) {
            return Ok(());
        }
        if self.ledger.resume(known_as, &mut check) {
            progress.iter_mut().for_each(|progress| progress.jump_to(check.offset()));
        }
        while let Some(chunk) = check.next_chunk()? {
            progress.iter_mut().for_each(|progress| progress.advance(chunk.len() as u64));
            self.ledger.note_progress(known_as, &check);
        }
        let verdict = check.finish().and_then(|()| check::header(name, path));
        self.ledger.note_end(known_as, &check, verdict.is_ok());
        verdict
    }
}
