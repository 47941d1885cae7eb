//! One device's reads, from all threads: who may start them, and who hears of their end.
//!
//! Nobody owns a device. Whichever thread adds a read or ends one starts as many as there is room
//! for, on its own ring, even if other threads' requests wait for them.

use std::{
    io,
    ops::Range,
    path::Path,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustc_hash::FxHashSet;

use super::{
    Arrival, DamageLog, DeviceStatistics, Fault, File, Finished, Inbox, OpenFile, Read,
    SegmentCache, Store, identity::Standing, watchdog::Watchdog,
};
use crate::{
    config::Speculate,
    io::{Buffer, Descriptor, ReadOwner, Threads},
    schedule::{Ended, Queue, SegmentKey},
    table::SEGMENT_BYTES,
};

/// New requests are refused while this many wait for a device and the oldest has waited this long.
/// A slow device then has enough to keep it busy, and a burst on a fast one passes.
const BACKLOG: (usize, Duration) = (128, Duration::from_secs(1));

/// With this many waiting they are refused in any case.
pub(super) const MAX_WAITING: usize = 2048;

/// Threads beyond those that can be reading, so that opening a file does not wait for them.
const OPENING_THREADS: usize = 8;

/// A device that works ends some read in this time, however busy it is.
const SILENCE: Duration = Duration::from_millis(250);

/// A segment that a request lacks.
pub struct Want {
    pub file: OpenFile,
    pub key: SegmentKey,
    /// Its checksum, if the file has them.
    pub crc: Option<u32>,
    pub speculative: bool,
}

/// What became of a [`Want`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    /// It will arrive.
    Awaited,
    /// It will arrive, and is read on this speculation alone.
    Guessed,
    /// Another request's read has just brought it into the cache.
    Cached,
    /// It was speculative, and the device is busy.
    Declined,
}

pub struct Device {
    pub threads: Threads,
    /// Closes files. It is not one of the threads above, which may be waiting for a descriptor.
    pub closer: Threads,
    pub(super) watchdog: Watchdog,
    cache: Arc<SegmentCache>,
    damage: Arc<DamageLog>,
    max_in_flight: usize,
    window_segments: u64,
    /// Speculation is declined from this many reads on.
    speculation_limit: usize,
    state: Mutex<State>,
}

struct State {
    queue: Queue<OpenFile, Arc<Inbox>>,
    spare_buffers: Vec<Buffer>,
    statistics: DeviceStatistics,
}

/// The right and the duty to read some segments. Dropping it hands them back.
pub struct Claim {
    file: OpenFile,
    keys: Option<Range<SegmentKey>>,
    /// Where they lie in the file.
    bytes: Range<u64>,
    submitted: Instant,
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

    /// Whether it seems to have stopped answering.
    pub fn is_silent(&self) -> bool {
        self.watchdog.silent_for() >= SILENCE
    }

    /// Whether a request that has read nothing here yet should be refused.
    pub fn refuses(&self, inbox: &Inbox) -> bool {
        let queue = &self.state.lock().queue;
        let (waiting, oldest) = queue.backlog(Instant::now());
        let full = waiting >= MAX_WAITING || (waiting >= BACKLOG.0 && oldest >= BACKLOG.1);
        full && !queue.is_waiting(inbox.ticket)
    }

    /// Puts a request's wants in line, the needed ones first, and adds what can start to `reads`.
    pub fn enqueue(
        &self,
        wants: &[Want],
        inbox: &Arc<Inbox>,
        reads: &mut Vec<Read>,
        mut tell: impl FnMut(&Want, Fate),
    ) {
        let mut state = self.state.lock();
        let now = Instant::now();
        for want in wants {
            let queue = &mut state.queue;
            let busy = queue.in_flight() + queue.queued() >= self.speculation_limit;
            let fate = if queue.contains(want.key) {
                Fate::Awaited
            } else if self.cache.contains(want.key, inbox.stamp) {
                Fate::Cached
            } else if want.speculative && busy {
                Fate::Declined
            } else if want.speculative {
                state.statistics.speculative_segments += 1;
                Fate::Guessed
            } else {
                Fate::Awaited
            };
            if matches!(fate, Fate::Awaited | Fate::Guessed) {
                state.queue.join(&want.file, want.key, want.crc, inbox, now);
            }
            tell(want, fate);
        }
        self.start(&mut state, reads);
    }

    /// Adds what can start to `reads`.
    pub fn resume(&self, reads: &mut Vec<Read>) {
        self.start(&mut self.state.lock(), reads);
    }

    /// Says that a request waits for a segment no more.
    pub fn leave(&self, key: SegmentKey, inbox: &Inbox) {
        self.state.lock().queue.leave(key, inbox.ticket);
    }

    /// Counts a [guessed](Fate::Guessed) segment that went unused.
    pub fn count_waste(&self) {
        self.state.lock().statistics.wasted_segments += 1;
    }

    fn start(&self, state: &mut State, reads: &mut Vec<Read>) {
        while state.queue.in_flight() < self.max_in_flight
            && let Some((file, keys, since)) = state.queue.start_next(self.window_segments)
        {
            if state.queue.in_flight() == 1 {
                self.watchdog.note_progress(1);
            }
            let bytes = keys.start.offset()..keys.end.offset().min(file.file.listing.bytes);
            let claim = Claim { file, keys: Some(keys), bytes, submitted: Instant::now() };
            state.statistics.time_queued += claim.submitted - since;
            reads.push(Read::new(claim, state.spare_buffers.pop().unwrap_or_default()));
        }
    }
}

impl ReadOwner for Claim {
    fn bytes(&self) -> Range<u64> {
        self.bytes.clone()
    }

    fn path(&self) -> &Arc<Path> {
        &self.file.file.listing.path
    }

    fn descriptor(&self) -> Option<&Arc<Descriptor>> {
        self.file.descriptor.as_ref()
    }

    fn threads(&self) -> &Threads {
        &self.file.file.device.threads
    }

    /// Caches and delivers what was read into `buffer`, and adds what can start now to `reads`.
    fn finish(self, buffer: Buffer, result: io::Result<()>, reads: &mut Vec<Read>) {
        match result.and_then(|()| self.file.standing()) {
            Ok(Standing::Listed) => self.deliver(buffer, Ok(()), reads),
            Ok(Standing::InDoubt) => {
                let threads = self.file.file.device.threads.clone();
                if let Err((claim, error)) = threads.run_with(self, Claim::examine_file) {
                    claim.deliver(buffer, Err(error), reads);
                }
            }
            Err(error) => self.deliver(buffer, Err(error), reads),
        }
    }
}

impl Claim {
    /// Finds out whether the file has changed, which may wait for the disk. If it has not, dropping
    /// the claim has the segments read again.
    fn examine_file(self) {
        if let Err(error) = self.file.examine() {
            // This thread has no ring. The reads that could start now are handed back likewise.
            self.deliver(Buffer::default(), Err(error), &mut Vec::new());
        }
    }

    fn deliver(mut self, buffer: Buffer, result: io::Result<()>, reads: &mut Vec<Read>) {
        let Some(keys) = self.keys.take() else { return };
        let (device, completed) = (&self.file.file.device, Instant::now());
        let mut state = device.state.lock();
        state.statistics.reads += 1;
        state.statistics.failed_reads += u64::from(result.is_err());
        state.statistics.bytes += self.bytes.end - self.bytes.start;
        state.statistics.time_in_flight += completed - self.submitted;
        let ended = if result.is_err() && keys.end != keys.start.plus(1) {
            state.queue.retry(keys, completed);
            Vec::new()
        } else {
            state.queue.finish(keys)
        };
        device.watchdog.note_progress(state.queue.in_flight());

        // Under the lock, so that whoever finds a segment in neither queue nor cache must read it.
        let result = result.map_err(|error| Fault::Unreadable(Arc::new(error)));
        let (mut segments, mut waiters) = (Vec::new(), Vec::new());
        for segment in ended {
            let bytes = result.clone().and_then(|()| self.keep(&buffer, &segment));
            if !segment.waiters.is_empty() {
                segments.push((segment.key, bytes.map(Arc::from)));
                waiters.extend(segment.waiters);
            }
        }
        state.spare_buffers.push(buffer);
        device.start(&mut state, reads);
        drop(state);

        let (bytes, submitted) = (self.bytes.clone(), self.submitted);
        let finished = Arc::new(Finished { bytes, submitted, completed, segments });
        tell_each(waiters, || Arrival::Read(Arc::clone(&finished)));
    }

    /// Verifies and caches one of the segments in `buffer`, and gives its bytes.
    fn keep<'a>(&self, buffer: &'a Buffer, segment: &Ended<Arc<Inbox>>) -> Result<&'a [u8], Fault> {
        let (offset, File { device, checksums, .. }) = (segment.key.offset(), &*self.file.file);
        let bytes = &buffer.bytes()[(offset - self.bytes.start) as usize..];
        let bytes = &bytes[..(self.bytes.end - offset).min(SEGMENT_BYTES) as usize];
        // Nobody has fetched the checksum of a gap between two wanted segments.
        if segment.crc.is_some() || checksums.is_none() {
            self.file.verify(segment.key, bytes, segment.crc, &device.damage)?;
            let stamp = segment.waiters.first().map(|inbox| inbox.stamp);
            device.cache.insert(segment.key, bytes, stamp.unwrap_or_default());
        }
        Ok(bytes)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let Some(keys) = self.keys.take() else { return };
        let device = &self.file.file.device;
        let waiters = {
            let queue = &mut device.state.lock().queue;
            queue.retry(keys, Instant::now());
            device.watchdog.note_progress(queue.in_flight());
            queue.waiters().cloned().collect()
        };
        tell_each(waiters, || Arrival::Stalled(Arc::clone(device)));
    }
}

fn tell_each(mut waiters: Vec<Arc<Inbox>>, arrival: impl Fn() -> Arrival) {
    let mut told = FxHashSet::default();
    waiters.retain(|waiter| told.insert(Arc::as_ptr(waiter)));
    waiters.iter().for_each(|waiter| waiter.deliver(arrival()));
}
