//! What requests have cost: one by one, and all together.

use std::{
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::Duration,
};

use crate::{Purpose, TableName};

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

/// Totals since a [`Tablebase`](crate::Tablebase) was made.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Statistics {
    /// Requests that have ended.
    pub requests: u64,
    /// Their [`Cost::lookups`].
    pub lookups: u64,
    /// Their [`Cost::peeks`].
    pub peeks: u64,
    /// How many bytes of tables the block cache holds now.
    pub cached_bytes: u64,
    /// Segments that failed their checksum, counted each time.
    pub checksum_failures: u64,
    /// Where that happened, the latest first. Only a few dozen places are remembered.
    pub damage: Vec<Damage>,
    /// One for each device that holds tables, prefixes or checksums.
    pub devices: Vec<DeviceStatistics>,
}

/// A segment that failed its checksum.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Damage {
    /// The table, prefix or checksum file.
    pub path: Arc<Path>,
    /// Where the segment starts.
    pub offset: u64,
    /// How often it has failed.
    pub failures: u64,
}

/// The reads that went through the back end to one device.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct DeviceStatistics {
    /// The device's number, as in `st_dev`.
    pub device: u64,
    /// Reads that have ended.
    pub reads: u64,
    /// Those of them that failed.
    pub failed_reads: u64,
    /// Their size.
    pub bytes: u64,
    /// The time from their submission to their end, added up.
    pub time_in_flight: Duration,
    /// The time that reads waited for their turn before submission, added up.
    pub time_queued: Duration,
    /// Segments that were read before they were known to be needed.
    pub speculative_segments: u64,
    /// Those of them that held data blocks which their question ended without using.
    pub wasted_segments: u64,
    /// Reads in flight now.
    pub in_flight: u64,
    /// Segments that now wait for their read to start.
    pub queued: u64,
    /// For how long it has had reads in flight and ended none, or a file has waited to be opened.
    pub stalled_for: Duration,
}

/// One thread's share of the totals. Only that thread writes it, so counting contends with nothing.
#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Tally {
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
