//! Shares the descriptors between table files and connections. Files have their part first, so that
//! a flood of connections cannot fail a probe.

use std::fs;

use anyhow::ensure;

use super::workers::SURPLUS_CONNECTIONS;
use crate::util::descriptors;

/// For what is opened in passing: folders being listed, sysfs, the scrub's files, logs.
const SPARE_DESCRIPTORS: usize = 16;

/// About what the main thread keeps open, and what each worker does for its runtime and its ring.
const MAIN_DESCRIPTORS: usize = 16;
const WORKER_DESCRIPTORS: usize = 6;

/// Even a lone client needs a few, since its last connection may still be closing. Where these do
/// not fit, they take the place of the spare descriptors.
const FEWEST_CONNECTIONS: usize = 4;

/// How many table files may stay open: half of what the threads leave.
pub fn file_allowance(workers: usize) -> usize {
    let own = workers.saturating_mul(WORKER_DESCRIPTORS).saturating_add(MAIN_DESCRIPTORS);
    (descriptors::raise_limit().saturating_sub(own).saturating_sub(SPARE_DESCRIPTORS) / 2).max(1)
}

#[derive(Clone, Copy)]
pub struct Capacity {
    wanted: usize,
    limit: usize,
    /// What files and connections may take together.
    free: usize,
    file_allowance: usize,
}

impl Capacity {
    /// Call it when all but tables and connections is open. `reserved` descriptors are set aside.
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

    /// The connections that fit beside a catalog of this many files.
    pub fn beside(self, files: usize) -> usize {
        let Capacity { wanted, limit, free, file_allowance } = self;
        let room = free.saturating_sub(files.min(file_allowance)).max(FEWEST_CONNECTIONS);
        if room < wanted {
            tracing::info!("{limit} open files leave room for {room} connections");
        }
        room.min(wanted)
    }
}
