//! What requests cost: one by one, and added up for each thread.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use syzring_files::catalog::SLOW_READ;
use syzring_syzygy::table::{Purpose, TableName};

use super::{
    Request,
    miss::{Lacking, Queued},
};
use crate::store::{FinishedRead, Role, Statistics};

/// What one request has cost so far. Each count stops at `u32::MAX`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// How many values it took from tables. A few may be taken a second time after a wait.
    pub lookups: u32,
    /// Reads that it waited for, including those that it shared with other requests.
    pub reads: u32,
    /// The length of its longest chain of reads in which each had to wait for the one before. Reads
    /// of the disk cache, and of local prefix and checksum files, do not count.
    pub rounds: u32,
    /// Segments that it copied from the kernel's page cache without waiting.
    pub peeks: u32,
    /// Whether it took values from a table that is [not sealed yet](crate::Config::trust). Its
    /// answers should then not be stored.
    pub unchecked: bool,
}

/// One read that a traced request waited for. Times count from when tracing began.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReadTrace {
    /// The table.
    pub table: TableName,
    /// Why the request wanted it.
    pub purpose: Purpose,
    /// Where it starts in the file.
    pub offset: u64,
    /// How long it is.
    pub len_bytes: u64,
    /// Its place in the request's chain of dependent reads, from 1. A read that does not
    /// [count](Cost::rounds) has the round of the read before it, or 0 if there was none.
    pub round: u32,
    /// Whether it was asked for before it was known to be needed.
    pub speculative: bool,
    /// Whether it came from the table's prefix file.
    pub from_prefix: bool,
    /// Whether it came from the disk cache.
    pub from_disk_cache: bool,
    /// When the request asked for it.
    pub queued: Duration,
    /// When it went to the back end. This can be before `queued`, if another request had already
    /// started the read.
    pub submitted: Duration,
    /// When it came back.
    pub completed: Duration,
}

/// A traced request's reads, and the time they count from.
pub struct Trace {
    pub start: Instant,
    pub reads: Vec<ReadTrace>,
}

impl Request {
    /// Adds a read to the request's cost and trace, under one of the segments that it has brought.
    pub(super) fn count_read(&mut self, read: &FinishedRead, segment: &Lacking, queued: Queued) {
        let (cost, round) = (&mut self.cost, queued.round);
        (cost.reads, cost.rounds) = (cost.reads.saturating_add(1), cost.rounds.max(round));
        let is_slow = segment.is_read_from_table() && read.completed - read.submitted >= SLOW_READ;
        self.slow_reads = self.slow_reads.wrapping_add(is_slow.into());

        let Some(Trace { start, reads }) = self.trace.as_deref_mut() else { return };
        reads.push(ReadTrace {
            table: segment.table,
            purpose: segment.purpose,
            offset: read.bytes.start,
            len_bytes: read.bytes.end - read.bytes.start,
            round,
            speculative: queued.began_as_guess,
            from_prefix: segment.file.file.role == Role::Prefix,
            from_disk_cache: segment.file.entry.is_some(),
            queued: queued.since - *start,
            submitted: read.submitted - *start,
            completed: read.completed - *start,
        });
    }
}

/// The costs of the requests that have ended on one thread.
///
/// Only that thread writes them, so it needs no atomic addition. The alignment keeps the totals of
/// different threads out of each other's cache lines.
#[derive(Default)]
#[repr(align(128))]
pub struct ThreadTotals {
    requests: AtomicU64,
    lookups: AtomicU64,
    peeks: AtomicU64,
}

impl ThreadTotals {
    /// Counts a request that has ended.
    #[inline]
    pub fn count(&self, cost: Cost) {
        add(&self.requests, 1);
        self.count_work(cost);
    }

    #[inline]
    pub fn count_work(&self, cost: Cost) {
        add(&self.lookups, cost.lookups);
        add(&self.peeks, cost.peeks);
    }

    pub fn add_to(&self, statistics: &mut Statistics) {
        statistics.requests += self.requests.load(Relaxed);
        statistics.lookups += self.lookups.load(Relaxed);
        statistics.peeks += self.peeks.load(Relaxed);
    }
}

#[inline]
fn add(total: &AtomicU64, count: u32) {
    total.store(total.load(Relaxed) + u64::from(count), Relaxed);
}
