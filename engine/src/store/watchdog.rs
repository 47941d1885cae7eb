//! Notices that a device has work and ends none of it.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use slab::Slab;

/// Stands for a time in the far future.
const IDLE: u64 = u64::MAX;

pub struct Watchdog {
    epoch: Instant,
    /// Since when reads have been in flight and none has ended, in nanoseconds from the epoch.
    silent_since: AtomicU64,
    /// When each file that is being opened was asked for.
    openings: Mutex<Slab<Instant>>,
}

impl Watchdog {
    pub fn new() -> Watchdog {
        let (epoch, silent_since) = (Instant::now(), AtomicU64::new(IDLE));
        Watchdog { epoch, silent_since, openings: Mutex::default() }
    }

    /// Call it when the first read starts and when any ends, with the count of those in flight.
    pub fn note_progress(&self, in_flight: usize) {
        let now = if in_flight == 0 { IDLE } else { self.epoch.elapsed().as_nanos() as u64 };
        self.silent_since.store(now, Relaxed);
    }

    /// For how long reads have been in flight and none has ended. This takes no lock.
    pub fn silent_for(&self) -> Duration {
        self.epoch.elapsed().saturating_sub(Duration::from_nanos(self.silent_since.load(Relaxed)))
    }

    /// Gives what [`Watchdog::end_opening`] takes.
    pub fn begin_opening(&self) -> usize {
        self.openings.lock().insert(Instant::now())
    }

    pub fn end_opening(&self, opening: usize) {
        self.openings.lock().remove(opening);
    }

    /// The longer of the reads' silence and the oldest opening's wait.
    pub fn stalled_for(&self) -> Duration {
        let oldest = self.openings.lock().iter().map(|(_, since)| since.elapsed()).max();
        self.silent_for().max(oldest.unwrap_or_default())
    }
}
