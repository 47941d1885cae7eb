//! The reads of one device, for all threads: which are admitted, and when they start.
//!
//! No thread owns a device. Whichever thread queues a segment or ends a read also starts as many
//! reads as the device has room for. It starts them through its own driver, even if the requests
//! that wait for them belong to other threads.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::{
    Claim, DamageLog, DeviceStatistics, Inbox, OpenFile, Read, SegmentCache, Store,
    watchdog::Watchdog,
};
use crate::{
    config::Speculate,
    io::{Buffer, Threads},
    schedule::{Queue, SegmentKey},
    table::SEGMENT_BYTES,
};

/// A device refuses new requests while this many are waiting for it and the oldest has waited for
/// [`BACKLOG_AGE`]. The count leaves a slow device enough work to stay busy. The age lets a fast
/// device absorb a short burst.
const BACKLOG_REQUESTS: usize = 128;
const BACKLOG_AGE: Duration = Duration::from_secs(1);

/// When this many requests are waiting, new ones are refused however briefly the others have
/// waited.
pub(super) const MAX_WAITING: usize = 2048;

/// How many more threads a device may have than reads in flight. These let a file be opened even
/// while every read blocks a thread.
const OPENING_THREADS: usize = 8;

/// A device that works ends at least one of its reads within this time, however busy it is.
const SILENCE_LIMIT: Duration = Duration::from_millis(250);

/// A segment that a request lacks.
pub struct Want {
    pub file: OpenFile,
    pub key: SegmentKey,
    /// The checksum that the segment should have, if its file has checksums.
    pub crc: Option<u32>,
    /// Whether the request is not yet sure that it will need the segment.
    pub speculative: bool,
}

/// What a device did with a [`Want`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Decision {
    /// The segment will arrive in the request's inbox.
    Queued,
    /// The segment will arrive, and this speculative want is the only reason that it is being read.
    Speculated,
    /// Nothing will arrive, because another request's read has just put the segment into the cache.
    Cached,
    /// Nothing will arrive, because the want was speculative and the device is busy.
    Declined,
}

/// A file system that holds tables or their companion files, with its own queue and its own limit
/// on reads in flight.
pub struct Device {
    /// Opens and examines the device's files. With the `pread` and `mmap` back ends, it also reads
    /// them.
    pub threads: Threads,
    /// Closes the device's files. This is a separate pool, because all the threads above could be
    /// waiting for a descriptor to become free.
    pub closer: Threads,
    pub(super) watchdog: Watchdog,
    pub(super) cache: Arc<SegmentCache>,
    pub(super) damage: Arc<DamageLog>,
    max_in_flight: usize,
    /// The most segments that one read covers.
    window_segments: u64,
    /// Speculative wants are declined once the reads in flight and the queued segments add up to
    /// this.
    speculation_limit: usize,
    pub(super) state: Mutex<State>,
}

pub(super) struct State {
    pub queue: Queue<OpenFile, Arc<Inbox>>,
    /// The buffers of reads that have ended, kept for the next ones.
    pub spare_buffers: Vec<Buffer>,
    pub statistics: DeviceStatistics,
}

impl Device {
    pub fn new(id: u64, Store { config, cache, damage, .. }: &Store) -> Device {
        let max_in_flight = config.in_flight as usize;
        let statistics = DeviceStatistics { device: id, ..Default::default() };
        Device {
            threads: Threads::new(max_in_flight + OPENING_THREADS, config.io_priority),
            closer: Threads::new(1, config.io_priority),
            watchdog: Watchdog::new(),
            cache: Arc::clone(cache),
            damage: Arc::clone(damage),
            max_in_flight,
            window_segments: u64::from(config.read_size_bytes) / SEGMENT_BYTES,
            speculation_limit: match config.speculate {
                Speculate::Never => 0,
                Speculate::Idle => max_in_flight.div_ceil(8),
                Speculate::Always => usize::MAX,
            },
            state: Mutex::new(State { queue: Queue::new(), spare_buffers: Vec::new(), statistics }),
        }
    }

    pub fn statistics(&self) -> DeviceStatistics {
        let State { queue, statistics, .. } = &*self.state.lock();
        let (in_flight, queued) = (queue.in_flight() as u64, queue.queued() as u64);
        let stalled_for = self.watchdog.stalled_for();
        DeviceStatistics { in_flight, queued, stalled_for, ..*statistics }
    }

    /// Whether the device seems to have stopped answering.
    pub fn is_silent(&self) -> bool {
        self.watchdog.silent_for() >= SILENCE_LIMIT
    }

    /// Whether the device is too busy to take on this request. A request that is already waiting
    /// for it is never refused.
    pub fn refuses(&self, inbox: &Inbox) -> bool {
        let queue = &self.state.lock().queue;
        let (waiting, oldest) = queue.backlog(Instant::now());
        let full = waiting >= MAX_WAITING || (waiting >= BACKLOG_REQUESTS && oldest >= BACKLOG_AGE);
        full && !queue.is_waiting(inbox.ticket)
    }

    /// Queues a request's wants, and adds to `reads` the reads that can start now. It calls
    /// `report` with the decision on each want.
    ///
    /// The caller must put the speculative wants last, so that they are judged against the load
    /// that the needed ones add.
    pub fn enqueue(
        &self,
        wants: &[Want],
        inbox: &Arc<Inbox>,
        reads: &mut Vec<Read>,
        mut report: impl FnMut(&Want, Decision),
    ) {
        let mut state = self.state.lock();
        let now = Instant::now();
        for want in wants {
            let queue = &mut state.queue;
            let busy = queue.in_flight() + queue.queued() >= self.speculation_limit;
            let decision = if queue.contains(want.key) {
                Decision::Queued
            } else if self.cache.contains(want.key, inbox.stamp) {
                Decision::Cached
            } else if want.speculative && busy {
                Decision::Declined
            } else if want.speculative {
                state.statistics.speculative_segments += 1;
                Decision::Speculated
            } else {
                Decision::Queued
            };
            if matches!(decision, Decision::Queued | Decision::Speculated) {
                state.queue.join(&want.file, want.key, want.crc, inbox, now);
            }
            report(want, decision);
        }
        self.start(&mut state, reads);
    }

    /// Adds to `reads` the reads that can start now. A request calls this when it is
    /// [told](super::Arrival::Resume) that another thread has left reads undone.
    pub fn resume(&self, reads: &mut Vec<Read>) {
        self.start(&mut self.state.lock(), reads);
    }

    /// Notes that a request no longer waits for a segment.
    pub fn leave(&self, key: SegmentKey, inbox: &Inbox) {
        self.state.lock().queue.leave(key, inbox.ticket);
    }

    /// Counts a segment that was read [on speculation](Decision::Speculated) and never used.
    pub fn count_waste(&self) {
        self.state.lock().statistics.wasted_segments += 1;
    }

    /// Takes reads from the queue until the device's limit is reached, and adds them to `reads`.
    /// The caller must submit them to a driver.
    pub(super) fn start(&self, state: &mut State, reads: &mut Vec<Read>) {
        while state.queue.in_flight() < self.max_in_flight
            && let Some((file, keys, since)) = state.queue.start_next(self.window_segments)
        {
            if state.queue.in_flight() == 1 {
                self.watchdog.note_progress(1);
            }
            let claim = Claim::new(file, keys);
            state.statistics.time_queued += claim.submitted - since;
            reads.push(Read::new(claim, state.spare_buffers.pop().unwrap_or_default()));
        }
    }
}
