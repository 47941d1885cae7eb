//! Notices when a device has work to do and is finishing none of it.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use slab::Slab;
use syzring_files::sync::Mutex;

/// The value of `silent_since` while no read is in flight. It lies in the far future, so the length
/// of the silence comes out as zero.
const IDLE: u64 = u64::MAX;

/// A device that works ends at least one of its reads within this time, however busy it is.
const SILENCE_LIMIT: Duration = Duration::from_millis(250);

pub struct Watchdog {
    epoch: Instant,
    /// When the device last ended a read, or began one after being idle, in nanoseconds after
    /// `epoch`.
    silent_since: AtomicU64,
    /// When each file that is being opened was asked for.
    openings: Mutex<Slab<Instant>>,
}

impl Watchdog {
    pub fn new() -> Watchdog {
        let (epoch, silent_since) = (Instant::now(), AtomicU64::new(IDLE));
        Watchdog { epoch, silent_since, openings: Mutex::default() }
    }

    /// Restarts the clock. Call this when an idle device starts a read and whenever a read ends,
    /// with the number of reads that are then in flight.
    pub fn note_progress(&self, in_flight: usize) {
        let now = if in_flight == 0 { IDLE } else { self.epoch.elapsed().as_nanos() as u64 };
        self.silent_since.store(now, Relaxed);
    }

    /// Whether the device seems to have stopped answering. This takes no lock.
    pub fn is_silent(&self) -> bool {
        self.silent_for() >= SILENCE_LIMIT
    }

    /// For how long reads have been in flight and none has ended.
    fn silent_for(&self) -> Duration {
        self.epoch.elapsed().saturating_sub(Duration::from_nanos(self.silent_since.load(Relaxed)))
    }

    /// Notes that a file is waiting to be opened. Pass the result to [`Watchdog::end_opening`] when
    /// the wait is over.
    pub fn begin_opening(&self) -> usize {
        self.openings.lock().insert(Instant::now())
    }

    pub fn end_opening(&self, opening: usize) {
        self.openings.lock().remove(opening);
    }

    /// How long the device has been [silent](Watchdog::silent_for), or how long a file has been
    /// waiting to be opened, whichever is longer.
    pub fn stalled_for(&self) -> Duration {
        let oldest = self.openings.lock().iter().map(|(_, since)| since.elapsed()).max();
        self.silent_for().max(oldest.unwrap_or_default())
    }
}
