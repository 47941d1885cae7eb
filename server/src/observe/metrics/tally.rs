//! What each worker counts. Only that worker writes its tally, so counting contends with nothing
//! and needs no locked instruction. A scrape adds the tallies up.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::Duration,
};

use syzring_engine::{Cost, Metric, TableName};

/// Stands for a request whose client left before the end of the reply, as in nginx.
pub const ABANDONED: u16 = 499;

/// Every status that a route gives, the usual one first.
pub const STATUSES: [u16; 15] =
    [200, 204, 304, 400, 404, 405, 406, 408, 413, 414, 415, ABANDONED, 500, 503, 504];

pub const DURATION_BOUNDS_MICROS: [u64; 17] = [
    100, 250, 500, 1_000, 2_500, 5_000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000,
    1_000_000, 2_500_000, 5_000_000, 10_000_000, 30_000_000,
];
pub const READ_BOUNDS: [u64; 12] = [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 512, 1024];
pub const ROUND_BOUNDS: [u64; 10] = [0, 1, 2, 3, 4, 6, 8, 12, 16, 32];

/// The routes, as far as their times are worth telling apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Probe,
    Mainline,
    Batch,
    Other,
}

impl Kind {
    pub const NAMES: [&str; 4] = ["probe", "mainline", "batch", "other"];
}

/// Why the server closed a connection.
#[derive(Clone, Copy)]
pub enum Closing {
    Idle,
    Slow,
    Evicted,
    Refused,
    Unread,
}

impl Closing {
    pub const NAMES: [&str; 5] = ["idle", "slow", "evicted", "refused", "unread"];
}

/// A number that any thread may read, but only one may write: `add` is not an atomic operation.
#[derive(Default)]
pub struct Count(AtomicU64);

impl Count {
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: u64) {
        self.0.store(value, Relaxed);
    }

    pub fn add(&self, amount: u64) {
        self.set(self.get().wrapping_add(amount));
    }

    pub fn subtract(&self, amount: u64) {
        self.set(self.get() - amount);
    }
}

#[derive(Default)]
pub struct Histogram {
    /// One for each bound, then one for all that is larger. They are not cumulative.
    pub buckets: [Count; DURATION_BOUNDS_MICROS.len() + 1],
    pub sum: Count,
}

impl Histogram {
    fn observe(&self, bounds: &[u64], value: u64) {
        self.buckets[bounds.iter().take_while(|&&bound| bound < value).count()].add(1);
        self.sum.add(value);
    }
}

/// One worker's counts. The alignment keeps two workers' tallies out of the same cache line.
#[derive(Default)]
#[repr(align(128))]
pub struct Tally {
    pub requests: [[Count; STATUSES.len()]; Kind::NAMES.len()],
    pub durations: [Histogram; Kind::NAMES.len()],
    pub reads: Histogram,
    pub rounds: Histogram,
    pub cache_hits: Count,
    pub cache_misses: Count,
    pub batch_positions: Count,
    pub batch_failures: Count,
    /// Answers that lacked a WDL table, and those that lacked only DTZ tables.
    pub lacking_table: [[Count; 2]; Kind::NAMES.len()],
    pub connections: Count,
    pub unread_bytes: Count,
    pub closings: [Count; Closing::NAMES.len()],
}

impl Tally {
    pub fn count_request(&self, kind: Kind, status: u16, elapsed: Duration) {
        let index = STATUSES.iter().position(|&listed| listed == status);
        debug_assert!(index.is_some(), "status {status} is not listed");
        if let Some(index) = index {
            self.requests[kind as usize][index].add(1);
        }
        let micros = elapsed.as_secs() * 1_000_000 + u64::from(elapsed.subsec_micros());
        self.durations[kind as usize].observe(&DURATION_BOUNDS_MICROS, micros);
    }

    pub fn count_cost(&self, Cost { reads, rounds, .. }: Cost) {
        self.reads.observe(&READ_BOUNDS, reads.into());
        self.rounds.observe(&ROUND_BOUNDS, rounds.into());
    }

    /// Counts one answer, if it lacked any of these tables.
    pub fn count_missing(&self, kind: Kind, tables: &[TableName]) {
        if !tables.is_empty() {
            let only_dtz = tables.iter().all(|table| table.metric() == Metric::Dtz);
            self.lacking_table[kind as usize][usize::from(only_dtz)].add(1);
        }
    }

    pub fn count_closing(&self, why: Closing) {
        self.closings[why as usize].add(1);
    }
}
