//! A device that exists only as the events which its scheduler is told of.

mod admission;
mod policies;
mod random;
mod turns;

use std::{
    collections::BTreeMap,
    iter,
    time::{Duration, Instant},
};

use super::{Class, Limits, Scheduler, SegmentKey, Start, Ticket, Waiter, Want};

const MILLISECOND: Duration = Duration::from_millis(1);

/// Requests and segments are named by numbers. The lower a request's number, the earlier it is
/// due, whenever it arrives. A read is named by its first segment.
#[derive(Clone, Copy, Debug)]
enum Event {
    /// A request arrives that gives up after this long. Others need no announcement.
    Arrives(u64, Duration),
    /// A request wants a segment.
    Wants(u64, Class, u64),
    /// A request no longer wants a segment.
    Leaves(u64, u64),
    Ends(u64),
    Fails(u64),
    Passes(Duration),
}

#[derive(Clone, Copy)]
struct Request {
    number: u64,
    ticket: Ticket,
    arrived: Instant,
    deadline: Option<Instant>,
}

impl Waiter for Request {
    fn ticket(&self) -> Ticket {
        self.ticket
    }

    fn arrived(&self) -> Instant {
        self.arrived
    }

    fn has_expired(&self, now: Instant) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now)
    }
}

type Read = Start<(), Request>;

struct Device {
    scheduler: Scheduler<(), Request>,
    epoch: Instant,
    now: Instant,
    requests: BTreeMap<u64, Request>,
    /// The reads in flight, the oldest first.
    reads: Vec<Read>,
    /// Each request and segment that the last event has served.
    served: Vec<(u64, u64)>,
}

/// Limits under which nothing is merged, and only the depth holds speculation back.
fn depth(depth: usize) -> Limits {
    Limits {
        depth,
        window_segments: 1,
        max_gap_segments: usize::MAX,
        speculation_depth: depth,
        max_wait: None,
    }
}

impl Device {
    fn new(limits: Limits) -> Device {
        let (now, (requests, reads, served)) = (Instant::now(), Default::default());
        Device { scheduler: Scheduler::new(limits), epoch: now, now, requests, reads, served }
    }

    fn request(&mut self, number: u64, patience: Option<Duration>) -> Request {
        let (ticket, arrived) = (Ticket(self.requests.len() as u64), self.now);
        let deadline = patience.map(|patience| arrived + patience);
        *self.requests.entry(number).or_insert(Request { number, ticket, arrived, deadline })
    }

    fn take_read(&mut self, first: u64) -> Read {
        let place = self.reads.iter().position(|read| read.keys.start.0 == first);
        self.reads.remove(place.expect("that read is in flight"))
    }

    /// Tells the scheduler of an event, and returns the reads that start.
    fn apply(&mut self, event: Event) -> &[Read] {
        self.served.clear();
        match event {
            Event::Arrives(number, patience) => _ = self.request(number, Some(patience)),
            Event::Wants(number, class, segment) => {
                let due = self.epoch + Duration::from_millis(number);
                let want = Want { waiter: self.request(number, None), class, due };
                self.scheduler.want(&(), SegmentKey(segment), None, want, self.now);
            }
            Event::Leaves(number, segment) => {
                self.scheduler.leave(SegmentKey(segment), self.requests[&number].ticket, self.now);
            }
            Event::Ends(first) => {
                let Start { keys, lead, .. } = self.take_read(first);
                for (segment, ended) in
                    (first..).zip(self.scheduler.finish(keys, lead.class, self.now))
                {
                    self.served.extend(ended.wants.iter().map(|it| (it.waiter.number, segment)));
                }
            }
            Event::Fails(first) => {
                let Start { keys, lead, .. } = self.take_read(first);
                self.scheduler.retry(keys, lead.class, self.now);
            }
            Event::Passes(time) => self.now += time,
        }
        let before = self.reads.len();
        self.reads.extend(iter::from_fn(|| self.scheduler.next(self.now)));
        &self.reads[before..]
    }

    /// Applies each event, and compares the reads that start, written like `"3 8-11"`.
    #[track_caller]
    fn play(&mut self, table: &[(Event, &str)]) {
        let name = |read: &Read| match (read.keys.start.0, read.keys.end.0 - 1) {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        for (row, &(event, expected)) in table.iter().enumerate() {
            let started = Vec::from_iter(self.apply(event).iter().map(name));
            assert_eq!(started.join(" "), expected, "in row {row}, {event:?}");
        }
    }

    /// Adds this many new requests, each of which wants a segment of its own.
    fn crowd(&mut self, class: Class, requests: usize) {
        for _ in 0..requests {
            let number = 1000 + self.requests.len() as u64;
            self.apply(Event::Wants(number, class, number));
        }
    }

    /// Ends the oldest read, and returns the classes of those that start.
    fn end_oldest(&mut self) -> Vec<Class> {
        let oldest = self.reads[0].keys.start.0;
        self.apply(Event::Ends(oldest)).iter().map(|read| read.lead.class).collect()
    }

    fn drain(&mut self) {
        while !self.reads.is_empty() {
            self.end_oldest();
        }
    }

    fn in_flight(&self, class: Class) -> usize {
        self.reads.iter().filter(|read| read.lead.class == class).count()
    }

    fn admits(&self, class: Class) -> bool {
        self.scheduler.admits(class, 1, self.now)
    }
}
