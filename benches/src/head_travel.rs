//! Compares the order in which reads reached a disk's scheduler with the order in which they left.
//!
//! The input is the kernel's text trace of `block_bio_queue`, `block_rq_insert` and
//! `block_rq_issue`. A read counts as arrived at the first of these events that names it, because
//! on a disk without a scheduler most reads are never inserted.
//!
//! Travel is the mean distance from the end of one read to the start of the next. The head would
//! cover it if the drive kept to the order. A drive with a command queue reorders the reads again,
//! which the kernel cannot see.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{Context, Result, ensure};
use syzring::internals::read_lines;

const SECTORS_IN_MIB: u64 = 2048;

#[derive(clap::Args)]
pub struct Args {
    /// tracefs's `trace` file or the output of `trace-cmd report`. `-` is standard input
    trace: PathBuf,
    /// Also list the offsets of each disk's first N reads in both orders, in MiB
    #[arg(long, value_name = "N")]
    show: Option<usize>,
}

#[derive(Clone, Copy)]
struct Read {
    sector: u64,
    sectors: u64,
    /// The number of the line in which it first appears.
    arrival: usize,
    time_s: f64,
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
    /// How many reads were waiting whenever one was issued, added up.
    waiting_sum: usize,
    longest_wait_s: f64,
}

impl Disk {
    fn arrive(&mut self, read: Read) {
        if self.held.iter().all(|held| held.sector != read.sector) {
            self.held.push(read);
        }
    }

    fn issue(&mut self, mut read: Read) {
        let before = self.held.len();
        // The kernel merges adjacent reads, so this one may stand for several that were held.
        let extent = read.sector..read.end();
        for part in self.held.extract_if(.., |held| extent.contains(&held.sector)) {
            read.arrival = read.arrival.min(part.arrival);
            self.longest_wait_s = self.longest_wait_s.max(read.time_s - part.time_s);
        }
        self.waiting_sum += before.max(1);
        self.issued.push(read);
    }

    fn arrived(&self) -> Vec<Read> {
        let mut reads = self.issued.clone();
        reads.sort_by_key(|read| read.arrival);
        reads
    }
}

fn travel_mib(reads: &[Read]) -> f64 {
    let seeks = reads.windows(2).map(|pair| pair[0].end().abs_diff(pair[1].sector) as f64);
    seeks.fold(0.0, |sum, sectors| sum + sectors) / (SECTORS_IN_MIB * reads.len() as u64) as f64
}

/// Reads `dd-81 [001] ..... 41.77: block_rq_issue: 8,0 RA 4096 () 2048 + 8 [dd]` as the event, the
/// disk and the read.
fn parse(line: &str, arrival: usize) -> Option<(&str, &str, Read)> {
    let (before, after) = line.split_once(": block_")?;
    let (after, sectors) = after.split_once(" + ")?;
    let fields: Vec<_> = after.split_whitespace().collect();
    let [event, disk, operation, .., sector] = fields[..] else { return None };
    let read = Read {
        sector: sector.parse().ok()?,
        sectors: sectors.split(' ').next()?.parse().ok()?,
        arrival,
        time_s: before.rsplit(' ').next()?.parse().ok()?,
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
            _ => {}
        }
    }
    disks.retain(|_, disk| !disk.issued.is_empty());
    ensure!(!disks.is_empty(), "{name} holds no block_rq_issue event for a read");

    println!("disk     reads waiting  arrived_mib  issued_mib  ratio  max_wait_ms");
    for (device, disk) in &disks {
        let arrived = disk.arrived();
        let (before, after) = (travel_mib(&arrived), travel_mib(&disk.issued));
        println!(
            "{device:7} {:6} {:7.1} {before:12.1} {after:11.1} {:6.2} {:12.0}",
            arrived.len(),
            disk.waiting_sum as f64 / arrived.len() as f64,
            if before > 0.0 { after / before } else { 1.0 },
            disk.longest_wait_s * 1e3,
        );
        let Some(count) = args.show else { continue };
        for (order, reads) in [("arrived", &arrived), ("issued", &disk.issued)] {
            let offsets = reads.iter().take(count).map(|r| (r.sector / SECTORS_IN_MIB).to_string());
            println!("  {order:8} {}", offsets.collect::<Vec<_>>().join(" "));
        }
    }
    Ok(())
}
