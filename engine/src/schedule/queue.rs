//! The order in which one device's reads start.
//!
//! Once a drive's own queue is full, further reads only delay each other. So the caller keeps a
//! limited number in flight, and the other segments wait here. Those of the oldest request start
//! first. Every request becomes the oldest in time, so none starves.
//!
//! A segment is read once, however many requests want it. If they all leave before its read has
//! started, it is not read at all.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map},
    ops::Range,
    time::{Duration, Instant},
};

use rustc_hash::FxHashMap;

use super::SegmentKey;

/// A request's place in line. Older requests have lower tickets. No request has ticket 0, which is
/// kept for segments that must be read again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

/// A request that waits for segments. No two requests have the same ticket.
pub trait Waiter: Clone {
    fn ticket(&self) -> Ticket;
}

/// A segment that is waiting to be read, or being read.
struct Entry<F, W> {
    file: F,
    /// The ticket under which it waits, or `None` once its read has started.
    ticket: Option<Ticket>,
    /// When it was queued.
    since: Instant,
    waiters: Vec<W>,
    /// The checksum that its bytes should have. The queue only carries this along.
    crc: Option<u32>,
    /// Whether it must get a read of its own. That is so after a read that covered it came to
    /// nothing, since a neighbouring segment may have been the cause.
    read_alone: bool,
}

impl<F, W> Entry<F, W> {
    fn new(file: F, ticket: Option<Ticket>, since: Instant) -> Self {
        Entry { file, ticket, since, waiters: Vec::new(), crc: None, read_alone: false }
    }
}

/// The segments that are wanted from one device. `F` is a handle to an open file, and `W` a handle
/// to a waiting request.
pub struct Queue<F, W> {
    entries: FxHashMap<SegmentKey, Entry<F, W>>,
    /// The entries whose read has not started, in the order in which they will.
    not_started: BTreeSet<(Ticket, SegmentKey)>,
    in_flight: usize,
    requests: Requests,
}

/// For each request that is waiting: when it began to, and for how many segments it waits now.
#[derive(Default)]
struct Requests(BTreeMap<Ticket, (Instant, usize)>);

impl Requests {
    fn add(&mut self, ticket: Ticket, now: Instant) {
        self.0.entry(ticket).or_insert((now, 0)).1 += 1;
    }

    fn remove(&mut self, ticket: Ticket) {
        if let btree_map::Entry::Occupied(mut request) = self.0.entry(ticket) {
            request.get_mut().1 -= 1;
            if request.get().1 == 0 {
                request.remove();
            }
        }
    }
}

/// A segment whose read has ended.
pub struct EndedSegment<W> {
    pub key: SegmentKey,
    /// The checksum that its bytes should have, if a request supplied one.
    pub crc: Option<u32>,
    pub waiters: Vec<W>,
}

impl<F: Clone, W: Waiter> Queue<F, W> {
    pub fn new() -> Self {
        Queue {
            entries: FxHashMap::default(),
            not_started: BTreeSet::new(),
            in_flight: 0,
            requests: Requests::default(),
        }
    }

    /// How many reads have started and not yet ended.
    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// How many segments wait for their read to start.
    pub fn queued(&self) -> usize {
        self.not_started.len()
    }

    /// How many requests are waiting, and for how long the oldest of them has been.
    pub fn backlog(&self, now: Instant) -> (usize, Duration) {
        let oldest = self.requests.0.values().next().map(|&(since, _)| now.duration_since(since));
        (self.requests.0.len(), oldest.unwrap_or_default())
    }

    /// Whether this request is waiting for any segment.
    pub fn is_waiting(&self, ticket: Ticket) -> bool {
        self.requests.0.contains_key(&ticket)
    }

    /// Whether this segment is waiting to be read, or being read.
    pub fn contains(&self, key: SegmentKey) -> bool {
        self.entries.contains_key(&key)
    }

    /// Makes a request wait for a segment, and queues the segment if it is new. A segment that
    /// several requests want takes the place in line of the oldest.
    pub fn join(&mut self, file: &F, key: SegmentKey, crc: Option<u32>, waiter: &W, now: Instant) {
        let ticket = waiter.ticket();
        let entry = self.entries.entry(key).or_insert_with(|| {
            self.not_started.insert((ticket, key));
            Entry::new(file.clone(), Some(ticket), now)
        });
        entry.crc = crc;
        if let Some(held) = entry.ticket.as_mut().filter(|held| ticket < **held) {
            self.not_started.remove(&(*held, key));
            self.not_started.insert((ticket, key));
            *held = ticket;
        }
        entry.waiters.push(waiter.clone());
        self.requests.add(ticket, now);
    }

    /// Stops a request from waiting for a segment. The segment is dropped if nobody else wants it
    /// and its read has not started.
    pub fn leave(&mut self, key: SegmentKey, request: Ticket) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let leaving = entry.waiters.extract_if(.., |waiter| waiter.ticket() == request);
        leaving.for_each(|_| self.requests.remove(request));
        if let Some(ticket) = entry.ticket.filter(|_| entry.waiters.is_empty()) {
            self.not_started.remove(&(ticket, key));
            self.entries.remove(&key);
        }
    }

    /// Starts a read of the first segment in line. Returns its file, the segments that the read
    /// covers, and the time at which that first segment was queued.
    ///
    /// A file is divided into aligned windows of `window` segments. The read also covers the other
    /// segments that wait in the same window, and the gaps between them. With a window of 8, if
    /// segments 10, 13 and 17 are waiting and 13 is first in line, the read covers 10 to 13.
    pub fn start_next(&mut self, window: u64) -> Option<(F, Range<SegmentKey>, Instant)> {
        let &(_, first) = self.not_started.first()?;
        let Entry { ref file, read_alone, since, .. } = self.entries[&first];
        let (file, window) = (file.clone(), if read_alone { 1 } else { window });
        let before = first.segment() % window;
        let start = self.furthest((1..=before).map(|n| first.minus(n))).unwrap_or(first);
        let last = self.furthest((1..window - before).map(|n| first.plus(n))).unwrap_or(first);

        let keys = start..last.plus(1);
        for key in SegmentKey::each(keys.clone()) {
            let gap = || Entry::new(file.clone(), None, since);
            if let Some(ticket) = self.entries.entry(key).or_insert_with(gap).ticket.take() {
                self.not_started.remove(&(ticket, key));
            }
        }
        self.in_flight += 1;
        Some((file, keys, since))
    }

    /// Follows `keys` away from the first segment of a read, and returns the last one that waits
    /// and can join the read. A segment that is already being read, or must be read alone, ends the
    /// search.
    fn furthest(&self, keys: impl Iterator<Item = SegmentKey>) -> Option<SegmentKey> {
        keys.filter_map(|key| Some((key, self.entries.get(&key)?)))
            .take_while(|(_, entry)| entry.ticket.is_some() && !entry.read_alone)
            .last()
            .map(|(key, _)| key)
    }

    /// Ends a read, and returns its segments with the requests that waited for each.
    pub fn finish(&mut self, keys: Range<SegmentKey>) -> Vec<EndedSegment<W>> {
        self.in_flight -= 1;
        let ended = |key| {
            let Entry { waiters, crc, .. } = self.entries.remove(&key)?;
            waiters.iter().for_each(|waiter| self.requests.remove(waiter.ticket()));
            Some(EndedSegment { key, crc, waiters })
        };
        SegmentKey::each(keys).filter_map(ended).collect()
    }

    /// Ends a read that brought no usable result. Those of its segments that are still wanted go to
    /// the head of the line, and each will get a read of its own.
    pub fn retry(&mut self, keys: Range<SegmentKey>, now: Instant) {
        self.in_flight -= 1;
        for key in SegmentKey::each(keys) {
            match self.entries.get_mut(&key).filter(|entry| !entry.waiters.is_empty()) {
                Some(entry) => {
                    (entry.ticket, entry.read_alone) = (Some(Ticket(0)), true);
                    entry.since = now;
                    self.not_started.insert((Ticket(0), key));
                }
                None => drop(self.entries.remove(&key)),
            }
        }
    }

    /// The requests that wait for a read to start. A request appears once for each such segment.
    pub fn waiters(&self) -> impl Iterator<Item = &W> {
        self.not_started.iter().flat_map(|(_, key)| &self.entries[key].waiters)
    }
}
