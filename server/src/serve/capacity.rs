//! Divides the limit on open files between tables and connections. Tables get their part first, so
//! that a flood of connections cannot make a probe fail.

use std::fs;

use anyhow::ensure;

use super::workers::SURPLUS_CONNECTIONS;
use crate::util::descriptors;

/// Descriptors kept for files that are open only briefly: folders, sysfs, the scrub's files, logs.
const SPARE_DESCRIPTORS: usize = 16;

/// About how many descriptors the main thread keeps open.
const MAIN_DESCRIPTORS: usize = 16;
/// About how many descriptors each worker keeps open for its runtime and its ring.
const WORKER_DESCRIPTORS: usize = 6;

/// Even a lone client needs a few connections, since its previous one may still be closing. If the
/// limit is too low for these, they use up the spare descriptors.
const FEWEST_CONNECTIONS: usize = 4;

/// How many table files may stay open: half of what the threads leave.
pub fn file_allowance(workers: usize) -> usize {
    let own = workers.saturating_mul(WORKER_DESCRIPTORS).saturating_add(MAIN_DESCRIPTORS);
    (descriptors::raise_limit().saturating_sub(own).saturating_sub(SPARE_DESCRIPTORS) / 2).max(1)
}

/// Works out how many connections may be open, which changes with the number of table files.
#[derive(Clone, Copy)]
pub struct Capacity {
    /// The value of `--max-connections`.
    wanted: usize,
    limit: usize,
    /// The descriptors that are left for table files and connections together.
    free: usize,
    file_allowance: usize,
}

impl Capacity {
    /// Counts the descriptors in use, and sets `reserved` more aside. Call it once everything is
    /// open except for tables and connections.
    pub fn measure(wanted: usize, workers: usize, reserved: usize) -> anyhow::Result<Capacity> {
        let limit = descriptors::raise_limit();
        let open = match fs::read_dir("/proc/self/fd") {
            Ok(descriptors) => descriptors.count(),
            Err(_) => MAIN_DESCRIPTORS + workers * WORKER_DESCRIPTORS,
        };
        ensure!(
            limit >= open + 2 * FEWEST_CONNECTIONS,
            "a limit of {limit} open files leaves too few to serve; raise it, or lower --threads"
        );
        let free = limit.saturating_sub(open + reserved + SPARE_DESCRIPTORS + SURPLUS_CONNECTIONS);
        Ok(Capacity { wanted, limit, free, file_allowance: file_allowance(workers) })
    }

    /// How many connections may be open while the catalog has this many files.
    pub fn max_connections(self, files: usize) -> usize {
        let Capacity { wanted, free, file_allowance, .. } = self;
        let room = free.saturating_sub(files.min(file_allowance)).max(FEWEST_CONNECTIONS);
        room.min(wanted)
    }

    /// Says so if that is fewer than were wanted.
    pub fn log(self, files: usize) {
        let room = self.max_connections(files);
        if room < self.wanted {
            tracing::info!("{} open files leave room for {room} connections", self.limit);
        }
    }
}
