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
    thread,
};

use anyhow::{Context, ensure};
use parking_lot::Mutex;
use serde::Serialize;

use crate::{
    commands::progress::{Meter, StatusLine},
    util::size::Size,
};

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
    /// How much work it is.
    pub bytes: u64,
    pub input: T,
}

/// One job's share of the progress.
pub struct Progress<'a> {
    board: &'a Mutex<Board>,
    done_bytes: u64,
}

struct Board {
    line: StatusLine,
    meter: Meter,
    jobs: usize,
    ended: Vec<Ended>,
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
        let Board { line, meter, jobs, ended } = &mut *self.board.lock();
        meter.advance(bytes);
        line.update(|| format!("{} of {jobs} files, {}", ended.len(), meter.describe()));
    }

    /// Goes to where an earlier run stopped, or back for another try.
    pub fn jump_to(&mut self, done_bytes: u64) {
        self.board.lock().meter.jump(self.done_bytes, done_bytes);
        self.done_bytes = done_bytes;
    }
}

/// Does `work` for each job, in order. It returns a word for the report, such as `sealed`.
pub fn run<T: Sync>(
    args: &JobArgs,
    jobs: &[Job<T>],
    work: impl Fn(&Job<T>, &mut Progress) -> anyhow::Result<&'static str> + Sync,
) -> anyhow::Result<()> {
    let total_bytes = jobs.iter().fold(0, |sum: u64, job| sum.saturating_add(job.bytes));
    let (line, meter) = (StatusLine::new(), Meter::new(total_bytes));
    let board = Mutex::new(Board { line, meter, jobs: jobs.len(), ended: Vec::new() });
    map(args.jobs, jobs, |job| {
        let mut progress = Progress { board: &board, done_bytes: 0 };
        let (status, error) = match work(job, &mut progress) {
            Ok(status) => (status, None),
            Err(error) => (FAILED, Some(format!("{error:#}"))),
        };
        progress.jump_to(job.bytes);

        let file = job.file.display().to_string();
        let mut board = board.lock();
        board.line.clear();
        match &error {
            _ if args.json => {}
            Some(error) => say(format_args!("{file}: FAILED: {error}")),
            None => say(format_args!("{file}: {status}, {}", Size(job.bytes).rounded())),
        }
        board.ended.push(Ended { file, bytes: job.bytes, status, error });
    })?;

    let mut ended = board.into_inner().ended;
    ended.sort_by(|a, b| a.file.cmp(&b.file));
    let mut counts = BTreeMap::new();
    ended.iter().for_each(|job| *counts.entry(job.status).or_insert(0) += 1);
    let failed = counts.get(FAILED).copied().unwrap_or(0);
    let summary = if args.json {
        serde_json::json!({ "files": ended, "bytes": total_bytes, "failed": failed }).to_string()
    } else {
        let counts: Vec<_> = counts.iter().map(|(status, n)| format!("{n} {status}")).collect();
        format!("{}; {} in all", counts.join(", "), Size(total_bytes).rounded())
    };
    let written = writeln!(io::stdout(), "{summary}");
    ensure!(failed == 0, "{failed} of {} files failed", jobs.len());
    Ok(written?)
}

/// Prints a line, if anybody is still reading.
pub fn say(line: impl Display) {
    let _ = writeln!(io::stdout(), "{line}");
}

/// Like [`map`], for a quick look at each of many files, with a count of them as the progress.
pub fn survey<T: Sync, R: Send>(
    threads: NonZeroUsize,
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> anyhow::Result<Vec<R>> {
    let status = Mutex::new((StatusLine::new(), 0));
    map(threads, items, |item| {
        let result = work(item);
        let (line, done) = &mut *status.lock();
        *done += 1;
        line.update(|| format!("looked at {done} of {} files", items.len()));
        result
    })
}

/// Applies `work` to each item on up to `threads` threads. The results are in the items' order.
fn map<T: Sync, R: Send>(
    threads: NonZeroUsize,
    items: &[T],
    work: impl Fn(&T) -> R + Sync,
) -> anyhow::Result<Vec<R>> {
    let queue = Mutex::new(items.iter().enumerate());
    let results = Mutex::new(BTreeMap::new());
    let next = || queue.lock().next();
    let worker = || {
        while let Some((place, item)) = next() {
            let result = work(item);
            results.lock().insert(place, result);
        }
    };
    let started = thread::scope(|scope| {
        (0..threads.get().min(items.len()))
            .try_for_each(|_| thread::Builder::new().spawn_scoped(scope, worker).map(drop))
    });
    started.context("cannot start a thread")?;
    Ok(results.into_inner().into_values().collect())
}
