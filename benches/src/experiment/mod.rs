//! Compares settings on cold disks. One plan, one set of statistics and one report serve every rig.
//!
//! | Module | Its job |
//! |---|---|
//! | [`factor`], [`plan`] | what is varied, which runs that takes, and their order |
//! | [`rig`] | making one run: in virtual time, on the model's mount, or on real disks |
//! | [`statistics`], [`results`] | from runs to estimates, intervals and differences |
//! | [`provenance`], [`report`] | what is written |

mod factor;
mod plan;
mod provenance;
mod report;
mod results;
mod rig;
mod statistics;

use std::{
    fs,
    io::{self, Write},
    num::NonZeroU16,
    path::PathBuf,
    pin::pin,
};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream};

use self::{
    plan::{Design, Plan},
    provenance::Provenance,
    results::Results,
    rig::{Kind, Mounted, RealDisks, Rig, Simulated},
};
use crate::{load::Timing, samples, signals::Signals, workload::Workload};

#[derive(clap::Args)]
#[command(mut_arg("limit", |limit| limit.help(
    "Send at most N requests in a run, warm-up included [default: all of a file, or 2000 on the \
     model and 20000 on real disks]"
)))]
pub struct Args {
    /// The folder for the report, and for each run's CSV file and server log. It must not hold
    /// results already
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Where the runs are made [default: disks if there is a --reset, and otherwise virtual]
    #[arg(long)]
    rig: Option<Kind>,
    /// A folder of tables. Repeatable. On real disks, the last is the one whose disks are studied.
    /// The model inflates small tables, or else invents its own
    #[arg(long, value_name = "DIR")]
    standard: Vec<PathBuf>,
    /// The syzring binary [default: `syzring` on real disks, and the built-in one on the mount]
    #[arg(long, value_name = "PROGRAM")]
    server: Option<PathBuf>,
    /// How many runs are made at once in virtual time [default: one for each CPU, up to 8]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroU16>,
    #[command(flatten)]
    workload: Workload,
    #[command(flatten)]
    timing: Timing,
    /// Flags for every run of syzring, or in virtual time of `simulate`
    #[arg(last = true)]
    flags: Vec<String>,
    #[command(flatten)]
    design: Design,
    #[command(flatten)]
    disks: rig::DiskArgs,
}

pub async fn run(args: Args) -> Result<()> {
    let has_reset = args.disks.reset.is_some();
    let kind = args.rig.unwrap_or(if has_reset { Kind::Disks } else { Kind::Virtual });
    ensure!(!has_reset || kind == Kind::Disks, "--reset is for real disks: the model starts cold");
    ensure!(args.threads.is_none() || kind == Kind::Virtual, "--threads is for virtual time");
    refuse_to_replace(&args, report::FILES.map(String::from))?;
    let signals = Signals::catch()?;
    match kind {
        Kind::Virtual => conduct(&args, Simulated::new(&args)?, signals).await,
        Kind::Mount => conduct(&args, Mounted::new(&args)?, signals).await,
        Kind::Disks => conduct(&args, RealDisks::new(&args)?, signals).await,
    }
}

/// Reports whatever was measured, also after an error or a signal.
async fn conduct<R: Rig>(args: &Args, mut rig: R, mut signals: Signals) -> Result<()> {
    let plan = args.design.plan(R::DEFAULT_REPEATS, |change| rig.obstacle(change))?;
    rig.prepare(&plan)?;
    refuse_to_replace(args, plan.trials.iter().map(|trial| trial.file("csv")))?;
    let out = &args.out;
    fs::create_dir_all(out).with_context(|| format!("cannot create {}", out.display()))?;
    let provenance = Provenance::new(R::KIND, &plan, &rig::servers(args, R::KIND, &plan));

    let mut results = Results::new(&plan);
    let ending = tokio::select! {
        // Ctrl-C ends the server too. The signals are checked first, so that the requests which
        // then fail are not reported as a result.
        biased;
        error = signals.next() => Err(error),
        ending = make_runs(args, &rig, &plan, &provenance, &mut results) => ending,
    };
    let restored = rig.finish();

    let summary = results.summary(&provenance);
    let mut written = Ok(());
    if !summary.rows.is_empty() {
        written = report::write_all(out, &summary).inspect(|()| {
            eprintln!("The charts are in {}", out.join(report::PAGE).display());
        });
        // The folder has this too, so nothing is lost if nobody reads it here.
        io::stdout().write_all(report::markdown(&summary).as_bytes()).ok();
    }
    ending.and(restored).and(written)?;
    ensure!(
        summary.has_sound_answers(),
        "some answers failed or differ: see the last column of the figures"
    );
    Ok(())
}

async fn make_runs(
    args: &Args,
    rig: &impl Rig,
    plan: &Plan,
    provenance: &Provenance,
    results: &mut Results<'_>,
) -> Result<()> {
    let runs = stream::iter(plan.trials.iter().zip(1..)).map(async |(trial, turn)| {
        (trial, turn, rig.measure(&plan.cells[trial.cell], trial).await)
    });
    let mut runs = pin!(runs.buffer_unordered(rig.runs_at_once()).zip(stream::iter(1_usize..)));
    while let Some(((trial, turn, measured), done)) = runs.next().await {
        let cell = &plan.cells[trial.cell];
        let measured = measured.with_context(|| cell.name.clone())?;
        samples::write_csv(&args.out.join(trial.file("csv")), &measured.samples)?;
        let run = results.add(turn, trial, measured);
        eprintln!("[{done}/{}] {}, {}: {run}", plan.trials.len(), cell.name, cell.load);
        // Runs in real time are few and dear, so each is saved at once.
        if provenance.rig != Kind::Virtual || done.is_multiple_of(plan.cells.len()) {
            report::write_figures(&args.out, &results.summary(provenance))?;
        }
    }
    Ok(())
}

fn refuse_to_replace(args: &Args, files: impl IntoIterator<Item = String>) -> Result<()> {
    for file in files {
        ensure!(
            !args.out.join(&file).exists(),
            "{} already holds results ({file}): remove it, or choose another --out",
            args.out.display()
        );
    }
    Ok(())
}
