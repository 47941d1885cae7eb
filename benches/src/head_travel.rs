//! Compares the order in which reads reached a disk's scheduler with the order in which they left.
//!
//! The input is the kernel's text trace of `block_bio_queue`, `block_rq_insert` and
//! `block_rq_issue`. A read counts as arrived at the first of these events that names it, because
//! on a disk without a scheduler most reads are never inserted.
//!
//! Travel is the mean distance from the end of one read to the start of the next. The head would
//! cover it if the drive kept to the order. A drive with a command queue reorders the reads again,
//! which the kernel cannot see.
//!
//! With `block_rq_complete` in the trace too, the same reads can be put through the model's queue.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use syzring_benches::model::{QueueSettings, TraceEvent, issue_order};
use syzring_positions::file::read_lines;

use crate::output;

const SECTORS_IN_MIB: u64 = 2048;

#[derive(clap::Args)]
pub struct Args {
    /// tracefs's `trace` file or the output of `trace-cmd report`. `-` is standard input
    trace: PathBuf,
    /// Also list the offsets of each disk's first N reads in both orders, in MiB
    #[arg(long, value_name = "N")]
    show: Option<usize>,
    /// Add the ratio that the model gives for the same arrivals and completions
    #[arg(long)]
    model: bool,
    #[command(flatten, next_help_heading = "The traced disk's settings, for --model")]
    queue: QueueSettings,
}

/// A line of the trace. Two may have the same time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Moment {
    line: usize,
    time: Duration,
}

#[derive(Clone, Copy)]
struct Read {
    sector: u64,
    sectors: u64,
    /// When it first appears.
    arrival: Moment,
}

impl Read {
    fn end(&self) -> u64 {
        self.sector.saturating_add(self.sectors)
    }
}

#[derive(Default)]
struct Disk {
    /// The reads that have arrived and have not been sent to the drive yet.
    held: Vec<Read>,
    issued: Vec<Read>,
    completions: Vec<Moment>,
    /// How many reads were waiting whenever one was issued, added up.
    waiting_sum: usize,
    longest_wait: Duration,
}

impl Disk {
    fn arrive(&mut self, read: Read) {
        if self.held.iter().all(|held| held.sector != read.sector) {
            self.held.push(read);
        }
    }

    fn issue(&mut self, mut read: Read) {
        let (before, now) = (self.held.len(), read.arrival.time);
        // The kernel merges adjacent reads, so this one may stand for several that were held.
        let extent = read.sector..read.end();
        for part in self.held.extract_if(.., |held| extent.contains(&held.sector)) {
            read.arrival = read.arrival.min(part.arrival);
            self.longest_wait = self.longest_wait.max(now.saturating_sub(part.arrival.time));
        }
        self.waiting_sum += before.max(1);
        self.issued.push(read);
    }

    fn arrived(&self) -> Vec<Read> {
        let mut reads = self.issued.clone();
        reads.sort_by_key(|read| read.arrival);
        reads
    }

    /// The reads in the order in which the model issues them.
    fn modelled(&self, settings: &QueueSettings) -> Vec<Read> {
        let arrivals = self.issued.iter().enumerate().map(|(id, read)| {
            (read.arrival, TraceEvent::Arrival { id, offset: read.sector.saturating_mul(512) })
        });
        let completions = self.completions.iter().map(|&moment| (moment, TraceEvent::Completion));
        let mut events: Vec<_> = arrivals.chain(completions).collect();
        events.sort_by_key(|&(moment, _)| moment);
        let events = events.into_iter().map(|(moment, event)| (moment.time, event));
        issue_order(settings, events).into_iter().map(|id| self.issued[id]).collect()
    }
}

fn travel_mib(reads: &[Read]) -> f64 {
    let seeks = reads.windows(2).map(|pair| pair[0].end().abs_diff(pair[1].sector) as f64);
    seeks.fold(0.0, |sum, sectors| sum + sectors) / (SECTORS_IN_MIB * reads.len() as u64) as f64
}

/// Reads `dd-81 [001] ..... 41.77: block_rq_issue: 8,0 RA 4096 () 2048 + 8 [dd]` as the event, the
/// disk and the read.
fn parse(line: &str, number: usize) -> Option<(&str, &str, Read)> {
    let (before, after) = line.split_once(": block_")?;
    let (after, sectors) = after.split_once(" + ")?;
    let fields: Vec<_> = after.split_whitespace().collect();
    let [event, disk, operation, .., sector] = fields[..] else { return None };
    let time = Duration::try_from_secs_f64(before.rsplit(' ').next()?.parse().ok()?).ok()?;
    let read = Read {
        sector: sector.parse().ok()?,
        sectors: sectors.split(' ').next()?.parse().ok()?,
        arrival: Moment { line: number, time },
    };
    operation.starts_with('R').then_some((event, disk, read))
}

pub fn run(args: &Args) -> Result<()> {
    let name = args.trace.display();
    let unreadable = || format!("cannot read {name}");
    let mut disks = BTreeMap::<String, Disk>::new();
    let trace = read_lines(&args.trace).with_context(unreadable)?;
    for (number, line) in trace.enumerate() {
        match parse(&line.with_context(unreadable)?, number) {
            Some(("bio_queue:" | "rq_insert:", disk, read)) => {
                disks.entry(disk.into()).or_default().arrive(read)
            }
            Some(("rq_issue:", disk, read)) => disks.entry(disk.into()).or_default().issue(read),
            Some(("rq_complete:", disk, read)) => {
                disks.entry(disk.into()).or_default().completions.push(read.arrival)
            }
            _ => {}
        }
    }
    disks.retain(|_, disk| !disk.issued.is_empty());
    ensure!(!disks.is_empty(), "{name} holds no block_rq_issue event for a read");
    ensure!(
        !args.model || disks.values().all(|disk| !disk.completions.is_empty()),
        "--model needs each disk's block_rq_complete events in {name}"
    );

    let extra = if args.model { "  model_ratio" } else { "" };
    let mut lines =
        vec![format!("disk     reads waiting  arrived_mib  issued_mib  ratio  max_wait_ms{extra}")];
    for (device, disk) in &disks {
        let arrived = disk.arrived();
        let (before, after) = (travel_mib(&arrived), travel_mib(&disk.issued));
        let ratio = |travel| if before > 0.0 { travel / before } else { 1.0 };
        let modelled = args.model.then(|| travel_mib(&disk.modelled(&args.queue)));
        lines.push(format!(
            "{device:7} {:6} {:7.1} {before:12.1} {after:11.1} {:6.2} {:12.0}{}",
            arrived.len(),
            disk.waiting_sum as f64 / arrived.len() as f64,
            ratio(after),
            disk.longest_wait.as_secs_f64() * 1e3,
            modelled.map(|travel| format!(" {:12.2}", ratio(travel))).unwrap_or_default(),
        ));
        let Some(count) = args.show else { continue };
        for (order, reads) in [("arrived", &arrived), ("issued", &disk.issued)] {
            let offsets = reads.iter().take(count).map(|r| (r.sector / SECTORS_IN_MIB).to_string());
            lines.push(format!("  {order:8} {}", offsets.collect::<Vec<_>>().join(" ")));
        }
    }
    output::print_lines(&lines)
}
