//! What requests cost: one by one, and added up for each thread.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use crate::{
    store::Statistics,
    table::{Purpose, TableName},
};

/// What one request has cost so far. Each count stops at `u32::MAX`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// Values taken from tables. One that is taken again after a wait counts again.
    pub lookups: u32,
    /// Reads that it waited for, including those that it shared with other requests.
    pub reads: u32,
    /// Its longest chain of reads that each waited for the one before. Only table files count.
    pub rounds: u32,
    /// Segments that it copied from the kernel's page cache without waiting.
    pub peeks: u32,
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
    /// Its place in the chain of reads of table files. A read of a prefix or checksum file has the
    /// round of the last one before it, which may be 0.
    pub round: u32,
    /// Whether it was asked for before it was known to be needed.
    pub speculative: bool,
    /// Whether it came from the table's prefix file.
    pub from_prefix: bool,
    /// When the request asked for it.
    pub queued: Duration,
    /// When it went to the back end. This is earlier if another request had started it.
    pub submitted: Duration,
    /// When it came back.
    pub completed: Duration,
}

/// One thread's share of the totals. Only that thread writes it, so counting contends with nothing.
#[derive(Default)]
#[repr(align(128))]
pub struct Tally {
    requests: AtomicU64,
    lookups: AtomicU64,
    peeks: AtomicU64,
}

impl Tally {
    #[inline]
    pub fn count(&self, cost: Cost) {
        let add =
            |total: &AtomicU64, n: u32| total.store(total.load(Relaxed) + u64::from(n), Relaxed);
        add(&self.requests, 1);
        add(&self.lookups, cost.lookups);
        add(&self.peeks, cost.peeks);
    }

    pub fn add_to(&self, statistics: &mut Statistics) {
        statistics.requests += self.requests.load(Relaxed);
        statistics.lookups += self.lookups.load(Relaxed);
        statistics.peeks += self.peeks.load(Relaxed);
    }
}
