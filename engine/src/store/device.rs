//! One device for all threads: its [`Scheduler`] behind a lock, and the reads that come out of it.
//!
//! No thread owns a device. Whichever thread has an event for it also takes the reads that can
//! start as a result, and sends each to the thread of the request that it is for. The lock covers
//! the bookkeeping alone: buffers are made, and bytes verified and copied, outside it.

use std::{
    iter,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicU8, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use syzring_files::{
    buffer::Buffer,
    catalog::{
        DiskGroup, HostStatus, Listing, MAX_REMOTE_READ_BYTES, SLOW_READ, disks::device_number,
    },
    sync::Mutex,
};
use syzring_syzygy::{ProbeError, table::SEGMENT_BYTES};

use super::{
    DamageLog, DeviceStatistics, Inbox, OpenFile, Outbox, Read, RemoteStatistics, SegmentCache,
    StartedRead, Store, now, sealer::SealerState, watchdog::Watchdog,
};
use crate::{
    config::{Config, Speculate},
    io::Threads,
    schedule::{self, Class, Limits, SegmentKey},
};

/// How many more threads a device may have than reads in flight. These let a file be opened even
/// while every read blocks a thread.
const OPENING_THREADS: usize = 8;

/// With [`Speculate::Idle`], a device has room for speculation while less than one part in this many
/// of its depth is in use. Beyond that, needless reads cost more than the rounds that they save.
const SPECULATION_SHARE: usize = 16;

/// A request to a remote host covers a gap of this many segments, to save another request.
const REMOTE_GAP_SEGMENTS: usize = 2;

/// A busy worker may take this long to get round to its ring.
const FRESH_ANSWER: Duration = Duration::from_millis(10);

/// So many more slow reads than the quick ones make up for, and a device no longer counts as fast.
const MUCH_DOUBT: u8 = 64;

pub type Scheduler = schedule::Scheduler<OpenFile, Arc<Inbox>>;

/// What holds tables or their companion files, with its own queue and its own limit on reads in
/// flight.
pub struct Device {
    /// The `st_dev` of its first file system.
    pub number: u64,
    /// The mirror or bucket that it stands for, if it does.
    pub host: Option<Arc<HostStatus>>,
    /// What sysfs tells of it, which may be nothing.
    pub(super) disks: DiskGroup,
    /// Its largest file, on which its speed is tried out.
    sample: Option<Listing>,
    is_fast: OnceLock<bool>,
    /// This rises while nearly all of its reads are slow.
    doubt: AtomicU8,
    /// How many reads the kernel's queue holds, with as much again to spare for others.
    kernel_room: usize,
    /// Opens and examines the device's files. With the `pread` and `mmap` back ends, it also reads
    /// them.
    pub threads: Threads,
    /// Closes the device's files. This is a separate pool, because all the threads above could be
    /// waiting for a descriptor to become free.
    pub closer: Threads,
    pub(super) watchdog: Watchdog,
    pub(super) sealer: Mutex<SealerState>,
    /// Opens the small tables that have to be verified. So few at a time suit a hard disk and bound
    /// the memory for chunks, and the others hold up no other opening while they wait.
    pub(super) verifiers: Threads,
    pub(super) cache: Arc<SegmentCache>,
    pub(super) damage: Arc<DamageLog>,
    /// The buffers of reads that have ended, kept for the next ones.
    pub(super) spare_buffers: Mutex<Vec<Buffer>>,
    state: Mutex<State>,
}

pub struct State {
    pub scheduler: Scheduler,
    pub statistics: DeviceStatistics,
    /// When it last ended a read so quickly that its queue cannot have been full.
    answered: Option<Instant>,
}

impl Device {
    pub fn of_disks(disks: DiskGroup, sample: Option<Listing>, store: &Store) -> Device {
        let (id, depth) = (disks.file_systems[0], store.config.depth(disks.depth()) as usize);
        let kernel_room = disks.kernel_queue().unwrap_or(0) / 2;
        Device {
            disks,
            sample,
            kernel_room,
            ..Device::new(id, limits(depth, &store.config), store)
        }
    }

    /// Neighbouring segments lie anywhere in the disk cache, so each is read by itself.
    pub fn of_disk_cache(id: u64, store: &Store) -> Device {
        let limits = limits(store.config.in_flight as usize, &store.config);
        Device::new(id, Limits { window_segments: 1, ..limits }, store)
    }

    /// Across a network a round costs far more than a read, so any spare connection may speculate.
    pub fn of_host(host: &Arc<HostStatus>, store: &Store) -> Device {
        let usual = limits(host.depth, &store.config);
        let limits = Limits {
            window_segments: MAX_REMOTE_READ_BYTES / SEGMENT_BYTES,
            max_gap_segments: REMOTE_GAP_SEGMENTS,
            speculation_depth: if usual.speculation_depth > 0 { host.depth } else { 0 },
            ..usual
        };
        Device { host: Some(Arc::clone(host)), ..Device::new(host.device, limits, store) }
    }

    fn new(id: u64, limits: Limits, Store { config, cache, damage, .. }: &Store) -> Device {
        let (scheduler, depth) = (Scheduler::new(limits), limits.depth);
        let statistics = DeviceStatistics { device: id, depth: depth as u64, ..Default::default() };
        Device {
            number: id,
            host: None,
            disks: DiskGroup::default(),
            sample: None,
            kernel_room: 0,
            is_fast: OnceLock::new(),
            doubt: 0.into(),
            threads: Threads::new(depth + OPENING_THREADS, config.io_priority),
            closer: Threads::new(1, config.io_priority),
            watchdog: Watchdog::new(),
            sealer: Mutex::default(),
            verifiers: Threads::new(2, config.io_priority),
            cache: Arc::clone(cache),
            damage: Arc::clone(damage),
            spare_buffers: Mutex::default(),
            state: Mutex::new(State { scheduler, statistics, answered: None }),
        }
    }

    /// Whether it has proved to be as fast as flash, and its reads have not said otherwise since.
    #[inline]
    pub fn is_fast(&self) -> bool {
        self.is_fast.get() == Some(&true) && self.doubt.load(Relaxed) < MUCH_DOUBT
    }

    /// Whether it has passed the trial of its speed. If that is still to be made, this blocks.
    /// Call it before a pass, whose large reads would hold up those of the trial.
    pub(super) fn try_speed(&self) -> bool {
        *self.is_fast.get_or_init(|| {
            let is_fast = self.sample.as_ref().is_some_and(Listing::is_on_fast_disk);
            let speed = if is_fast { "as fast as" } else { "slower than" };
            tracing::info!("device {} is {speed} flash", device_number(self.number));
            is_fast
        })
    }

    /// Notes that a read has succeeded after this `time` in flight.
    pub(super) fn note_answer(&self, state: &mut State, time: Duration, now: Instant) {
        let doubt = self.doubt.load(Relaxed);
        let new = if time < SLOW_READ {
            doubt.saturating_sub(4)
        } else {
            (doubt + 1).min(2 * MUCH_DOUBT)
        };
        if new != doubt {
            self.doubt.store(new, Relaxed);
        }
        if time < SLOW_READ / 2 {
            state.answered = Some(now);
        }
    }

    pub fn statistics(&self) -> DeviceStatistics {
        let State { scheduler, statistics, .. } = &*self.state.lock();
        DeviceStatistics {
            in_flight: scheduler.in_flight() as u64,
            waiting_requests: scheduler.waiting_requests() as u64,
            queued: scheduler.queued() as u64,
            expected_wait: scheduler.expected_wait(0),
            stalled_for: if self.host.is_some() {
                Duration::ZERO
            } else {
                self.watchdog.stalled_for()
            },
            ..*statistics
        }
    }

    pub fn remote_statistics(&self) -> Option<RemoteStatistics> {
        self.host.as_ref().map(|host| RemoteStatistics {
            device: host.device,
            requests: host.requests.load(Relaxed),
            retries: host.retries.load(Relaxed),
            hedges: host.hedges.load(Relaxed),
            is_down: host.is_down.load(Relaxed),
        })
    }

    /// Whether it is a host that was unreachable when last tried.
    pub(super) fn is_down(&self) -> bool {
        self.host.as_ref().is_some_and(|host| host.is_down.load(Relaxed))
    }

    /// See [`Scheduler::started`].
    pub fn started(&self, key: SegmentKey) -> Option<Option<Instant>> {
        self.state.lock().scheduler.started(key)
    }

    /// Takes on a request that needs this many segments at first, unless it is too busy.
    pub fn admit(&self, class: Class, segments: usize) -> Result<(), ProbeError> {
        self.update(&mut Outbox::Sending, |State { scheduler, statistics, .. }, now| {
            let admitted = scheduler.admits(class, segments, now);
            statistics.refusals += u64::from(!admitted);
            admitted.then_some(()).ok_or(ProbeError::Overloaded)
        })
    }

    /// Whether a worker may start reads in the kernel by itself. That blocks it if the kernel's queue is
    /// full or frozen, so the device must be fast, have room, and have just answered quickly.
    fn is_ready(&self, State { scheduler, answered, .. }: &State, now: Instant) -> bool {
        self.is_fast()
            && scheduler.in_flight() <= self.kernel_room
            && answered.is_some_and(|then| now - then < FRESH_ANSWER)
    }

    /// Tells the scheduler of an event, and puts the reads that can then start into `outbox`.
    pub fn update<T>(
        &self,
        outbox: &mut Outbox,
        event: impl FnOnce(&mut State, Instant) -> T,
    ) -> T {
        let mut state = self.state.lock();
        let (now, before) = (now(), state.scheduler.in_flight());
        let result = event(&mut state, now);
        let has_progressed = before == 0 || state.scheduler.in_flight() < before;
        let starts = Vec::from_iter(iter::from_fn(|| state.scheduler.next(now)));
        starts.iter().for_each(|start| state.statistics.time_queued += now - start.queued);
        if has_progressed {
            self.watchdog.note_progress(state.scheduler.in_flight());
        }
        let is_ready = !starts.is_empty() && self.is_ready(&state, now);
        drop(state);

        for start in starts {
            let buffer = self.spare_buffers.lock().pop().unwrap_or_default();
            let (home, remote) = (start.lead.waiter.home.clone(), start.file.remote().cloned());
            let read = StartedRead::new(start, now, is_ready);
            match remote {
                Some(file) => read.read_remotely(file, buffer),
                None => outbox.put(Read::new(read, buffer), &home),
            }
        }
        result
    }
}

/// The limits of a local device.
fn limits(depth: usize, config: &Config) -> Limits {
    Limits {
        depth,
        window_segments: u64::from(config.read_size_bytes) / SEGMENT_BYTES,
        max_gap_segments: usize::MAX,
        speculation_depth: match config.speculate {
            Speculate::Never => 0,
            Speculate::Idle => depth.div_ceil(SPECULATION_SHARE),
            Speculate::Always => depth,
        },
        max_wait: config.max_wait,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_device_counts_as_fast_unless_nearly_all_its_reads_are_slow() {
        let store = Store::new(Config::default(), false).unwrap();
        let device =
            Device { is_fast: true.into(), ..Device::new(1, limits(8, &store.config), &store) };
        let is_fast_after = |millis: &[u64]| {
            for &time in millis.iter().cycle().take(300) {
                device.note_answer(&mut device.state.lock(), Duration::from_millis(time), now());
            }
            device.is_fast()
        };
        assert!(!is_fast_after(&[1, 9, 9, 9, 9, 9, 9, 9, 9, 9]));
        assert!(device.state.lock().answered.is_none());
        assert!(is_fast_after(&[0, 9, 9]) && device.state.lock().answered.is_some());
    }

    #[test]
    fn only_a_fast_device_with_room_that_has_just_answered_is_ready() {
        let store = Store::new(Config::default(), false).unwrap();
        let is_ready = |is_fast: bool, kernel_room, silence: Option<Duration>| {
            let usual = Device::new(1, limits(8, &store.config), &store);
            let device = Device { is_fast: is_fast.into(), kernel_room, ..usual };
            let (mut state, then) = (device.state.lock(), now());
            assert!(state.scheduler.begin_scrub(Duration::MAX, then));
            state.answered = silence.map(|_| then);
            device.is_ready(&state, then + silence.unwrap_or_default())
        };
        let brief = Some(FRESH_ANSWER / 2);
        assert!(is_ready(true, 1, brief));
        assert!(!is_ready(false, 1, brief) && !is_ready(true, 0, brief));
        assert!(!is_ready(true, 1, Some(FRESH_ANSWER)) && !is_ready(true, 1, None));
    }
}
