//! The order in which one device's reads start. This is bookkeeping alone: no lock and no I/O.
//!
//! Past a drive's queue depth, more reads only delay each other. So a bounded number are in
//! flight, and the rest wait here, the oldest request's first. Every request becomes the oldest in
//! time, so none starves. A segment is read once however many requests want it, and is forgotten
//! if they all leave before its read starts.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map},
    ops::Range,
    time::{Duration, Instant},
};

use rustc_hash::FxHashMap;

use super::SegmentKey;

/// A request's place in line. Lower is older.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

/// A request that waits for segments. No two requests have the same ticket.
pub trait Waiter: Clone {
    fn ticket(&self) -> Ticket;
}

struct Entry<F, W> {
    file: F,
    /// `None` once its read has started.
    ticket: Option<Ticket>,
    since: Instant,
    waiters: Vec<W>,
    crc: Option<u32>,
    /// A wider read has failed, which need not be this segment's fault.
    alone: bool,
}

impl<F, W> Entry<F, W> {
    fn new(file: F, ticket: Option<Ticket>, since: Instant) -> Self {
        Entry { file, ticket, since, waiters: Vec::new(), crc: None, alone: false }
    }
}

pub struct Queue<F, W> {
    entries: FxHashMap<SegmentKey, Entry<F, W>>,
    line: BTreeSet<(Ticket, SegmentKey)>,
    in_flight: usize,
    requests: Requests,
}

/// The requests that wait: since when, and for how many segments.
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
pub struct Ended<W> {
    pub key: SegmentKey,
    /// Its checksum, if somebody who waited knew it.
    pub crc: Option<u32>,
    pub waiters: Vec<W>,
}

impl<F: Clone, W: Waiter> Queue<F, W> {
    pub fn new() -> Self {
        Queue {
            entries: FxHashMap::default(),
            line: BTreeSet::new(),
            in_flight: 0,
            requests: Requests::default(),
        }
    }

    /// Reads that have started and not ended.
    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// Segments whose read has not started.
    pub fn queued(&self) -> usize {
        self.line.len()
    }

    /// How many requests wait, and for how long the oldest has.
    pub fn backlog(&self, now: Instant) -> (usize, Duration) {
        let oldest = self.requests.0.values().next().map(|&(since, _)| now.duration_since(since));
        (self.requests.0.len(), oldest.unwrap_or_default())
    }

    pub fn is_waiting(&self, ticket: Ticket) -> bool {
        self.requests.0.contains_key(&ticket)
    }

    pub fn contains(&self, key: SegmentKey) -> bool {
        self.entries.contains_key(&key)
    }

    /// Adds a waiter. A segment stands in line under its oldest waiter's ticket.
    pub fn join(&mut self, file: &F, key: SegmentKey, crc: Option<u32>, waiter: &W, now: Instant) {
        let ticket = waiter.ticket();
        let entry = self.entries.entry(key).or_insert_with(|| {
            self.line.insert((ticket, key));
            Entry::new(file.clone(), Some(ticket), now)
        });
        entry.crc = crc;
        if let Some(held) = entry.ticket.as_mut().filter(|held| ticket < **held) {
            self.line.remove(&(*held, key));
            self.line.insert((ticket, key));
            *held = ticket;
        }
        entry.waiters.push(waiter.clone());
        self.requests.add(ticket, now);
    }

    pub fn leave(&mut self, key: SegmentKey, request: Ticket) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let leaving = entry.waiters.extract_if(.., |waiter| waiter.ticket() == request);
        leaving.for_each(|_| self.requests.remove(request));
        if let Some(ticket) = entry.ticket.filter(|_| entry.waiters.is_empty()) {
            self.line.remove(&(ticket, key));
            self.entries.remove(&key);
        }
    }

    /// Starts the first segment in line, together with those that wait within the same aligned
    /// `window` of segments and the gaps between them. Also says since when it has waited.
    pub fn start_next(&mut self, window: u64) -> Option<(F, Range<SegmentKey>, Instant)> {
        let &(_, first) = self.line.first()?;
        let Entry { ref file, alone, since, .. } = self.entries[&first];
        let (file, window) = (file.clone(), if alone { 1 } else { window });
        let before = first.segment() % window;
        let start = self.furthest((1..=before).map(|n| first.minus(n))).unwrap_or(first);
        let last = self.furthest((1..window - before).map(|n| first.plus(n))).unwrap_or(first);

        let keys = start..last.plus(1);
        for key in SegmentKey::each(keys.clone()) {
            let gap = || Entry::new(file.clone(), None, since);
            if let Some(ticket) = self.entries.entry(key).or_insert_with(gap).ticket.take() {
                self.line.remove(&(ticket, key));
            }
        }
        self.in_flight += 1;
        Some((file, keys, since))
    }

    /// The last of `keys` that waits, before any that cannot be part of the same read.
    fn furthest(&self, keys: impl Iterator<Item = SegmentKey>) -> Option<SegmentKey> {
        keys.filter_map(|key| Some((key, self.entries.get(&key)?)))
            .take_while(|(_, entry)| entry.ticket.is_some() && !entry.alone)
            .last()
            .map(|(key, _)| key)
    }

    /// Ends a read.
    pub fn finish(&mut self, keys: Range<SegmentKey>) -> Vec<Ended<W>> {
        self.in_flight -= 1;
        let ended = |key| {
            let Entry { waiters, crc, .. } = self.entries.remove(&key)?;
            waiters.iter().for_each(|waiter| self.requests.remove(waiter.ticket()));
            Some(Ended { key, crc, waiters })
        };
        SegmentKey::each(keys).filter_map(ended).collect()
    }

    /// Ends a read without a result, and puts its segments at the head of the line, one by one.
    pub fn retry(&mut self, keys: Range<SegmentKey>, now: Instant) {
        self.in_flight -= 1;
        for key in SegmentKey::each(keys) {
            match self.entries.get_mut(&key).filter(|entry| !entry.waiters.is_empty()) {
                Some(entry) => {
                    (entry.ticket, entry.alone) = (Some(Ticket(0)), true);
                    entry.since = now;
                    self.line.insert((Ticket(0), key));
                }
                None => drop(self.entries.remove(&key)),
            }
        }
    }

    /// Those who wait for a read to start.
    pub fn waiters(&self) -> impl Iterator<Item = &W> {
        self.line.iter().flat_map(|(_, key)| &self.entries[key].waiters)
    }
}
