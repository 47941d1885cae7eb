//! Works on several files at once, shows the progress, and reports how each one ended.
//!
//! One file's failure does not stop the others. Nor does a closed standard output: the exit status
//! must still tell the truth.

use std::{
    collections::BTreeMap,
    fmt::Display,
    io::{self, Write},
    num::NonZeroUsize,
    path::PathBuf,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    thread,
};

use anyhow::ensure;
use bytesize::ByteSize;
use indicatif::{HumanDuration, ProgressBar, ProgressState};
use parking_lot::Mutex;
use serde::Serialize;
use syzring_positions::progress;

const FAILED: &str = "failed";

#[derive(clap::Args)]
pub struct JobArgs {
    /// How many files to work on at once
    #[arg(long, short, value_name = "N", default_value = "4")]
    pub jobs: NonZeroUsize,

    /// Print one JSON document at the end, instead of a line for each file
    #[arg(long)]
    pub json: bool,
}

pub struct Job<T> {
    /// The file that the report names.
    pub file: PathBuf,
    /// Its size.
    pub bytes: u64,
    pub input: T,
}

/// One job's share of the progress.
pub struct Progress<'a> {
    bar: &'a ProgressBar,
    done_bytes: u64,
}

#[derive(Serialize)]
struct Ended {
    file: String,
    bytes: u64,
    status: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
}

impl Progress<'_> {
    /// Counts bytes that have just been dealt with.
    pub fn advance(&mut self, bytes: u64) {
        self.done_bytes += bytes;
        self.bar.inc(bytes);
    }

    /// Moves this job's progress to where an earlier run stopped, or back for another try. No bytes
    /// were read for that, so it does not count towards the rate.
    pub fn jump_to(&mut self, done_bytes: u64) {
        if done_bytes != self.done_bytes {
            self.bar.inc(done_bytes);
            self.bar.dec(self.done_bytes);
            self.bar.reset_eta();
            self.done_bytes = done_bytes;
        }
    }
}

/// As in `1.5 TiB of 17.0 TiB, 410.2 MiB/s, 11 hours left`.
fn describe(state: &ProgressState) -> String {
    let total = state.len().unwrap_or_default();
    let [done, total, rate] = [state.pos(), total, state.per_sec() as u64].map(ByteSize);
    let left = (rate.0 > 0).then(|| format!(", {} left", HumanDuration(state.eta())));
    format!("{done} of {total}, {rate}/s{}", left.unwrap_or_default())
}

/// Does `work` for each job, starting them in order, and prints the report. `work` returns the
/// job's status as a word such as `sealed`. Fails at the end if any job has failed.
pub fn run<T: Sync>(
    args: &JobArgs,
    jobs: &[Job<T>],
    work: impl Fn(&Job<T>, &mut Progress) -> anyhow::Result<&'static str> + Sync,
) -> anyhow::Result<()> {
    run_with_fields(args, serde_json::json!({}), jobs, work)
}

/// Like [`run`], but the JSON report starts from `document`, an object with the command's own fields.
pub fn run_with_fields<T: Sync>(
    args: &JobArgs,
    document: serde_json::Value,
    jobs: &[Job<T>],
    work: impl Fn(&Job<T>, &mut Progress) -> anyhow::Result<&'static str> + Sync,
) -> anyhow::Result<()> {
    run_weighed(args, document, jobs, |job| job.bytes, work)
}

/// Likewise, for jobs whose progress counts other `work_bytes` than their files have.
pub fn run_weighed<T: Sync>(
    args: &JobArgs,
    mut document: serde_json::Value,
    jobs: &[Job<T>],
    work_bytes: impl Fn(&Job<T>) -> u64 + Sync,
    work: impl Fn(&Job<T>, &mut Progress) -> anyhow::Result<&'static str> + Sync,
) -> anyhow::Result<()> {
    let total_bytes = jobs.iter().map(|job| job.bytes).fold(0, u64::saturating_add);
    let (bar, ended_jobs) = (progress::anywhere(describe), AtomicUsize::new(0));
    bar.set_length(jobs.iter().map(&work_bytes).fold(0, u64::saturating_add));
    let mut ended = map(args.jobs, jobs, |job| {
        let mut progress = Progress { bar: &bar, done_bytes: 0 };
        let (status, error) = match work(job, &mut progress) {
            Ok(status) => (status, None),
            Err(error) => (FAILED, Some(format!("{error:#}"))),
        };
        progress.jump_to(work_bytes(job));

        let file = job.file.display().to_string();
        bar.suspend(|| match &error {
            _ if args.json => {}
            Some(error) => say(format_args!("{file}: FAILED: {error}")),
            None => say(format_args!("{file}: {status}, {}", ByteSize(job.bytes))),
        });
        bar.set_message(format!(
            "{} of {} files, ",
            ended_jobs.fetch_add(1, Relaxed) + 1,
            jobs.len()
        ));
        Ended { file, bytes: job.bytes, status, error }
    });
    drop(bar);

    ended.sort_by(|a, b| a.file.cmp(&b.file));
    let mut counts = BTreeMap::new();
    ended.iter().for_each(|job| *counts.entry(job.status).or_insert(0) += 1);
    let failed = counts.get(FAILED).copied().unwrap_or(0);
    let summary = if args.json {
        document["files"] = serde_json::json!(ended);
        (document["bytes"], document["failed"]) = (total_bytes.into(), failed.into());
        document.to_string()
    } else {
        let counts: Vec<_> = counts.iter().map(|(status, n)| format!("{n} {status}")).collect();
        format!("{}; {} in all", counts.join(", "), ByteSize(total_bytes))
    };
    let written = writeln!(io::stdout(), "{summary}");
    ensure!(failed == 0, "{failed} of {} files failed", jobs.len());
    Ok(written?)
}

/// Prints a line, if anybody is still reading.
pub fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

/// Like [`map`], for a quick look at each of many items. The progress counts them, and calls them
/// by the `plural`.
pub fn map_with_progress<T: Sync, R: Send>(
    threads: NonZeroUsize,
    items: &[T],
    plural: &'static str,
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let total = items.len();
    let bar =
        progress::anywhere(move |state| format!("looked at {} of {total} {plural}", state.pos()));
    map(threads, items, |item| {
        let result = work(item);
        bar.inc(1);
        result
    })
}

/// Applies `work` to each item on up to `threads` threads. The results are in the items' order.
fn map<T: Sync, R: Send>(
    threads: NonZeroUsize,
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let queue = Mutex::new(items.iter().enumerate());
    let results = Mutex::new(BTreeMap::new());
    let next = || queue.lock().next();
    let worker = || {
        while let Some((index, item)) = next() {
            let result = work(item);
            results.lock().insert(index, result);
        }
    };
    thread::scope(|scope| {
        for _ in 1..threads.get().min(items.len()) {
            // If a thread cannot be started, the others do its share.
            let _ = thread::Builder::new().spawn_scoped(scope, worker);
        }
        worker();
    });
    results.into_inner().into_values().collect()
}
