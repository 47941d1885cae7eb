//! Who is waiting for a device, and how long it will take to serve them.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    time::{Duration, Instant},
};

use super::{Ticket, Waiter};

/// A longer gap between two reads' ends is a stall, and says nothing about the device's rate.
const STALL: Duration = Duration::from_millis(250);

/// The requests of one class that wait for a device, to read a segment or to open a file.
#[derive(Default)]
pub struct Backlog {
    /// When each request arrived, and for how many things it waits.
    requests: BTreeMap<Ticket, (Instant, usize)>,
    waits: usize,
}

impl Backlog {
    pub fn add(&mut self, waiter: &impl Waiter) {
        self.requests.entry(waiter.ticket()).or_insert((waiter.arrived(), 0)).1 += 1;
        self.waits += 1;
    }

    pub fn remove(&mut self, ticket: Ticket) {
        let Entry::Occupied(mut request) = self.requests.entry(ticket) else { return };
        request.get_mut().1 -= 1;
        if request.get().1 == 0 {
            request.remove();
        }
        self.waits -= 1;
    }

    pub fn requests(&self) -> usize {
        self.requests.len()
    }

    /// For how long the oldest request has waited.
    pub fn age(&self, now: Instant) -> Duration {
        self.requests.values().next().map_or(Duration::ZERO, |&(arrived, _)| now - arrived)
    }
}

/// Learns how fast a device serves needed segments, and how many of them a request needs.
pub struct Forecast {
    seconds_per_segment: RecentRatio,
    segments_per_request: RecentRatio,
    /// The start of the time not yet counted, while reads are waiting for their turn. Only then is
    /// the device going at its full rate.
    saturated_since: Option<Instant>,
}

impl Forecast {
    /// `depth` is the most reads that the device has in flight.
    pub fn new(depth: usize) -> Forecast {
        Forecast {
            // The reads that start together can end together, so fewer would say nothing.
            seconds_per_segment: RecentRatio::new(depth.max(16)),
            segments_per_request: RecentRatio::new(16),
            saturated_since: None,
        }
    }

    /// Notes that a request needs more segments, which may be its first.
    pub fn note_wanted(&mut self, segments: usize, are_first: bool) {
        self.segments_per_request.add(segments as f64, are_first.into());
    }

    pub fn note_saturated(&mut self, saturated: bool, now: Instant) {
        self.saturated_since = saturated.then(|| self.saturated_since.unwrap_or(now));
    }

    /// Notes that a read has ended, and how many needed wants it served.
    pub fn note_served(&mut self, segments: usize, now: Instant) {
        if let Some(since) = self.saturated_since.take() {
            self.seconds_per_segment.add((now - since).min(STALL).as_secs_f64(), segments);
        }
    }

    /// How long it will take to serve a backlog, and `more` segments after it. This is zero until
    /// the device's rate is known.
    ///
    /// Most of the backlog's work is not queued yet: a request learns of its later reads from its
    /// earlier ones, and those will go ahead of a newcomer's.
    pub fn wait(&self, backlog: &Backlog, more: usize) -> Duration {
        let usual = backlog.requests() as f64 * self.segments_per_request.get();
        let segments = usual.max(backlog.waits as f64) + more as f64;
        Duration::try_from_secs_f64(segments * self.seconds_per_segment.get())
            .unwrap_or(Duration::MAX)
    }
}

/// A total divided by a count, in which older samples weigh less and less.
struct RecentRatio {
    total: f64,
    count: usize,
    /// The ratio is taken to be zero until the count has reached this.
    least_count: usize,
}

impl RecentRatio {
    /// The total and the count are halved when the count is this many times the least.
    const MEMORY: usize = 16;

    fn new(least_count: usize) -> RecentRatio {
        RecentRatio { total: 0.0, count: 0, least_count }
    }

    fn add(&mut self, amount: f64, count: usize) {
        (self.total, self.count) = (self.total + amount, self.count + count);
        if self.count >= RecentRatio::MEMORY * self.least_count {
            (self.total, self.count) = (self.total / 2.0, self.count / 2);
        }
    }

    fn get(&self) -> f64 {
        if self.count < self.least_count { 0.0 } else { self.total / self.count as f64 }
    }
}
