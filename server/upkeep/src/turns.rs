//! Lets long work share an array of hard disks with a server, or with a RAID check.
//!
//! A large read occupies every disk of the array, and nothing can overtake it. So all jobs together
//! have one read in flight, and each read first waits a little for the disks to fall idle.

use std::{
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Mutex, MutexGuard};
use syzring_files::catalog::{DiskGroup, disks::Stack};

use crate::files::Table;

/// A request ends within about this time. Work on an array that is never idle still gets a fifth of it.
const PATIENCE: Duration = Duration::from_millis(100);
const POLL: Duration = Duration::from_millis(2);

pub struct Turns(Vec<(DiskGroup, Mutex<()>)>);

impl Turns {
    pub fn for_tables(tables: &[Table]) -> Turns {
        let groups = DiskGroup::all(tables.iter().map(|table| table.device), Stack::beneath);
        let arrays = groups.into_iter().filter(DiskGroup::is_array);
        Turns(arrays.map(|disks| (disks, Mutex::default())).collect())
    }

    /// Waits until `table` may be read. Hold the result during the read.
    pub fn take(&self, table: &Table) -> Option<MutexGuard<'_, ()>> {
        let (disks, line) = self.0.iter().find(|it| it.0.file_systems.contains(&table.device))?;
        let (turn, start) = (line.lock(), Instant::now());
        while disks.is_busy_array() && start.elapsed() < PATIENCE {
            thread::sleep(POLL);
        }
        Some(turn)
    }
}
