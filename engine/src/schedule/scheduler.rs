//! Shares one device among the classes of reads, and admits or refuses requests.
//!
//! Once a drive's own queue is full, further reads only delay each other. So a limited number are
//! in flight, and the rest wait here, where they can still be ordered, shared or dropped. A read
//! that has started cannot be taken back. That is why the less urgent classes get only a part of
//! the device even while nobody else wants it: a newcomer has to wait behind whatever they have in
//! flight.
//!
//! | Class | Starts | In flight |
//! |---|---|---|
//! | needed | first | up to the depth |
//! | batch | at every sixth turn, and when no needed read waits | a sixth of the depth, or all of it while the device has only batches |
//! | speculative | when neither of those waits | while the device has room |
//! | look-ahead | when no request has waited for a moment | a third of the depth, or less while some of its reads straggle |
//! | scrub | when the device is idle, or the scrub is late | one |

use std::{
    ops::Range,
    time::{Duration, Instant},
};

use super::{
    Class, Limits, SegmentKey, Start, Ticket, Waiter, Waiting, Want,
    backlog::{Backlog, Forecast},
    places::Places,
    queue::Queue,
};

/// Batches get one in this many turns and places in flight, however many of them there are.
pub(super) const BATCH_SHARE: usize = 6;
/// Batches get the whole device when it has had no other request for this long.
pub(super) const BATCHES_ALONE: Duration = Duration::from_secs(5);

/// Look-ahead gets up to one in this many places in flight. With fewer it falls behind the players,
/// and a newcomer gains little, since it then meets look-ahead more often.
pub(super) const LOOK_AHEAD_SHARE: usize = 3;
/// Look-ahead starts when no request has waited for this long. A shorter gap may lie between two
/// rounds of one request, or between two requests of a client that never pauses.
pub const QUIET: Duration = Duration::from_millis(10);

/// With fewer requests than this waiting, none is refused, so that a slow device has enough work to
/// stay busy.
pub(super) const FEW_REQUESTS: usize = 24;
/// A device that has stopped has no rate from which to expect a wait. So requests are also refused
/// while this many are waiting and the oldest has waited for [`STUCK_AGE`].
pub(super) const STUCK_REQUESTS: usize = 128;
pub(super) const STUCK_AGE: Duration = Duration::from_secs(1);
/// No more requests of one class wait, however briefly.
pub(super) const MAX_REQUESTS: usize = 2048;

/// `F` is a handle to an open file, and `W` a handle to a waiting request.
///
/// After each event, call [`Scheduler::next`] until it returns `None`. While look-ahead waits, do
/// that every [`QUIET`] too.
pub struct Scheduler<F, W> {
    limits: Limits,
    queue: Queue<F, W>,
    in_flight: [usize; Class::COUNT],
    needed: Backlog,
    batches: Backlog,
    forecast: Forecast,
    /// The last time at which a request of the needed class was seen waiting.
    last_needed: Option<Instant>,
    /// How many reads have started since the last one for a batch.
    since_batch: usize,
    look_ahead_places: Places,
}

impl<F: Clone, W: Waiter> Scheduler<F, W> {
    pub fn new(limits: Limits) -> Self {
        Scheduler {
            limits,
            queue: Queue::new(),
            in_flight: [0; _],
            needed: Backlog::default(),
            batches: Backlog::default(),
            forecast: Forecast::new(limits.depth),
            last_needed: None,
            since_batch: 0,
            look_ahead_places: Places::new(limits.depth.div_ceil(LOOK_AHEAD_SHARE)),
        }
    }

    /// How many reads have started and not yet ended.
    pub fn in_flight(&self) -> usize {
        self.in_flight.iter().sum()
    }

    pub fn waiting_requests(&self) -> usize {
        self.needed.requests() + self.batches.requests()
    }

    /// How many segments wait for their read to start.
    pub fn queued(&self) -> usize {
        self.queue.waiting_segments()
    }

    /// Whether a segment's read has started, or `None` if it is neither wanted nor being read.
    pub fn has_started(&self, key: SegmentKey) -> Option<bool> {
        self.started(key).map(|time| time.is_some())
    }

    /// The same, with the time at which it started.
    pub fn started(&self, key: SegmentKey) -> Option<Option<Instant>> {
        self.queue.started(key)
    }

    /// How long a newcomer that needs this many segments at first is expected to wait.
    pub fn expected_wait(&self, segments: usize) -> Duration {
        self.forecast.wait(&self.needed, segments)
    }

    /// Whether to take on a newcomer that needs this many segments at first. Only the requests of
    /// its own class count against it.
    pub fn admits(&self, class: Class, segments: usize, now: Instant) -> bool {
        let is_too_long = |limit| self.expected_wait(segments) > limit;
        match (class, self.needed.requests()) {
            (Class::Needed, ..FEW_REQUESTS) => true,
            (Class::Needed, MAX_REQUESTS..) => false,
            (Class::Needed, STUCK_REQUESTS..) if self.needed.age(now) >= STUCK_AGE => false,
            // The forecast is of a saturated device, and only such a device corrects it.
            (Class::Needed, _) if self.queue.first(Class::Needed).is_none() => true,
            (Class::Needed, _) => !self.limits.max_wait.is_some_and(is_too_long),
            (Class::Batch, _) => self.batches.requests() < MAX_REQUESTS,
            _ => true,
        }
    }

    /// Notes that a request is about to want this many more segments of the needed class, which may
    /// be its first. From this the scheduler learns how large requests are.
    pub fn note_growth(&mut self, segments: usize, are_first: bool) {
        self.forecast.note_wanted(segments, are_first);
    }

    /// A request wants a segment. This replaces any want that it has for the same segment.
    pub fn want(
        &mut self,
        file: &F,
        key: SegmentKey,
        crc: Option<u32>,
        want: Want<W>,
        now: Instant,
    ) {
        self.leave(key, want.waiter.ticket(), now);
        self.begin_wait(&want.waiter, want.class, now);
        self.queue.add(file, key, crc, want, now);
    }

    /// A request no longer wants a segment.
    pub fn leave(&mut self, key: SegmentKey, ticket: Ticket, now: Instant) {
        if let Some(want) = self.queue.remove(key, ticket) {
            self.end_wait(ticket, want.class, now);
        }
    }

    /// A request begins to wait for the device. Call this only for a wait that is not for a
    /// segment, such as for a file to be opened.
    pub fn begin_wait(&mut self, waiter: &W, class: Class, now: Instant) {
        self.backlog(class, now).into_iter().for_each(|backlog| backlog.add(waiter));
    }

    /// Such a wait is over.
    pub fn end_wait(&mut self, ticket: Ticket, class: Class, now: Instant) {
        self.backlog(class, now).into_iter().for_each(|backlog| backlog.remove(ticket));
    }

    /// The backlog that a wait of this class is about to enter or leave, if such waits count.
    fn backlog(&mut self, class: Class, now: Instant) -> Option<&mut Backlog> {
        match class {
            Class::Needed => {
                self.last_needed = Some(now);
                Some(&mut self.needed)
            }
            Class::Batch => Some(&mut self.batches),
            _ => None,
        }
    }

    /// The next read to start, if there is one and room for it.
    pub fn next(&mut self, now: Instant) -> Option<Start<F, W>> {
        while let Some((key, want)) = self.next_in_turn(now) {
            let want = want.clone();
            if want.waiter.has_expired(now) {
                self.leave(key, want.waiter.ticket(), now);
                continue;
            }
            self.in_flight[want.class as usize] += 1;
            self.since_batch = if want.class == Class::Batch { 0 } else { self.since_batch + 1 };
            return Some(self.queue.start(key, want, self.limits, now));
        }
        self.forecast.note_saturated(self.queue.first(Class::Needed).is_some(), now);
        None
    }

    fn next_in_turn(&self, now: Instant) -> Option<(SegmentKey, &Want<W>)> {
        if self.in_flight() >= self.limits.depth {
            return None;
        }
        let first = |class| self.queue.first(class).filter(|_| self.has_room_for(class, now));
        let batch = first(Class::Batch);
        (batch.filter(|_| self.since_batch + 1 >= BATCH_SHARE))
            .or_else(|| first(Class::Needed))
            .or(batch)
            .or_else(|| first(Class::Speculative))
            .or_else(|| first(Class::LookAhead))
    }

    fn has_room_for(&self, class: Class, now: Instant) -> bool {
        let Limits { depth, speculation_depth, .. } = self.limits;
        let in_flight = |class| self.in_flight[class as usize];
        match class {
            Class::Needed => true,
            Class::Batch => {
                in_flight(class) < depth.div_ceil(BATCH_SHARE)
                    || self.none_needed_for(BATCHES_ALONE, now)
            }
            Class::Speculative => {
                self.in_flight() - in_flight(Class::LookAhead) < speculation_depth
            }
            Class::LookAhead => {
                in_flight(class) < self.look_ahead_places.allowed() && self.is_quiet(now)
            }
            Class::Scrub => self.in_flight() == 0 && self.is_quiet(now),
        }
    }

    /// Whether nobody waits for the device, and nobody but a batch has for [`QUIET`].
    pub fn is_quiet(&self, now: Instant) -> bool {
        self.none_needed_for(QUIET, now) && self.batches.requests() == 0
    }

    fn none_needed_for(&self, time: Duration, now: Instant) -> bool {
        self.needed.requests() == 0 && self.last_needed.is_none_or(|last| now - last >= time)
    }

    /// Notes for how long a read of this class was in flight.
    pub fn note_time(&mut self, class: Class, time: Duration) {
        if class == Class::LookAhead {
            self.look_ahead_places.note_read(time);
        }
    }

    /// A read of this class has ended. Returns each of its segments, with those who want it.
    pub fn finish(
        &mut self,
        keys: Range<SegmentKey>,
        class: Class,
        now: Instant,
    ) -> Vec<Waiting<W>> {
        self.in_flight[class as usize] -= 1;
        let (segments, mut needed) = (self.queue.finish(keys), 0);
        for want in segments.iter().flat_map(|segment| &segment.wants) {
            self.end_wait(want.waiter.ticket(), want.class, now);
            needed += usize::from(want.class == Class::Needed);
        }
        self.forecast.note_served(needed, now);
        segments
    }

    /// A read of this class has ended without a usable result. See [`Queue::retry`].
    pub fn retry(&mut self, keys: Range<SegmentKey>, class: Class, now: Instant) {
        self.in_flight[class as usize] -= 1;
        self.queue.retry(keys, now);
    }
}

impl<F: Clone, W: Waiter> Scheduler<F, W> {
    /// How long the scrub steps aside for other reads.
    pub(super) const SCRUB_PATIENCE: Duration = Duration::from_secs(1);

    /// Starts a read of the scrub, which is `late` by its own schedule, if it is that read's turn.
    pub fn begin_scrub(&mut self, late: Duration, now: Instant) -> bool {
        let starts = late >= Self::SCRUB_PATIENCE || self.has_room_for(Class::Scrub, now);
        self.in_flight[Class::Scrub as usize] += usize::from(starts);
        starts
    }

    /// How long ago a request that is no batch last waited for the device.
    pub fn unneeded_for(&self, now: Instant) -> Duration {
        self.last_needed.map_or(Duration::MAX, |then| now - then)
    }

    pub fn end_scrub(&mut self) {
        self.in_flight[Class::Scrub as usize] -= 1;
    }
}
