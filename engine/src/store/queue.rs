//! The order in which one device's reads start. This is bookkeeping alone: no lock and no I/O.
//!
//! Past a drive's queue depth, more reads only delay each other. So a bounded number are in
//! flight, and the rest wait here, the oldest request's first. Every request becomes the oldest in
//! time, so none starves. A segment is read once however many requests want it, and is forgotten
//! if they all leave before its read starts.

use std::{
    collections::{BTreeMap, BTreeSet, btree_map},
    ops::Range,
    sync::Arc,
    time::{Duration, Instant},
};

use rustc_hash::FxHashMap;

use super::{Inbox, OpenFile, SegmentKey, Want};

/// A request's place in line. Lower is older.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

struct Entry {
    file: OpenFile,
    /// `None` once its read has started.
    ticket: Option<Ticket>,
    since: Instant,
    waiters: Vec<Arc<Inbox>>,
    crc: Option<u32>,
    /// A wider read has failed, which need not be this segment's fault.
    alone: bool,
}

impl Entry {
    fn new(file: &OpenFile, ticket: Option<Ticket>) -> Entry {
        let (file, since) = (file.clone(), Instant::now());
        Entry { file, ticket, since, waiters: Vec::new(), crc: None, alone: false }
    }
}

#[derive(Default)]
pub struct Queue {
    entries: FxHashMap<SegmentKey, Entry>,
    line: BTreeSet<(Ticket, SegmentKey)>,
    in_flight: usize,
    requests: Requests,
}

/// The requests that wait: since when, and for how many segments.
#[derive(Default)]
struct Requests(BTreeMap<Ticket, (Instant, usize)>);

impl Requests {
    fn add(&mut self, inbox: &Inbox) {
        self.0.entry(inbox.ticket).or_insert_with(|| (Instant::now(), 0)).1 += 1;
    }

    fn remove(&mut self, inbox: &Inbox) {
        if let btree_map::Entry::Occupied(mut request) = self.0.entry(inbox.ticket) {
            request.get_mut().1 -= 1;
            if request.get().1 == 0 {
                request.remove();
            }
        }
    }
}

/// A segment whose read has ended.
pub struct Ended {
    pub key: SegmentKey,
    /// Its checksum, if somebody who waited knew it.
    pub crc: Option<u32>,
    pub waiters: Vec<Arc<Inbox>>,
}

impl Queue {
    /// Reads that have started and not ended.
    pub fn in_flight(&self) -> usize {
        self.in_flight
    }

    /// Segments whose read has not started.
    pub fn queued(&self) -> usize {
        self.line.len()
    }

    /// How many requests wait, and for how long the oldest has.
    pub fn backlog(&self) -> (usize, Duration) {
        let oldest = self.requests.0.values().next().map(|(since, _)| since.elapsed());
        (self.requests.0.len(), oldest.unwrap_or_default())
    }

    pub fn is_waiting(&self, inbox: &Inbox) -> bool {
        self.requests.0.contains_key(&inbox.ticket)
    }

    pub fn contains(&self, key: SegmentKey) -> bool {
        self.entries.contains_key(&key)
    }

    /// Adds a waiter. A segment stands in line under its oldest waiter's ticket.
    pub fn join(&mut self, want: &Want, inbox: &Arc<Inbox>) {
        let (key, ticket) = (want.key, inbox.ticket);
        let entry = self.entries.entry(key).or_insert_with(|| {
            self.line.insert((ticket, key));
            Entry::new(&want.file, Some(ticket))
        });
        entry.crc = want.crc;
        if let Some(held) = entry.ticket.as_mut().filter(|held| ticket < **held) {
            self.line.remove(&(*held, key));
            self.line.insert((ticket, key));
            *held = ticket;
        }
        entry.waiters.push(Arc::clone(inbox));
        self.requests.add(inbox);
    }

    pub fn leave(&mut self, key: SegmentKey, inbox: &Arc<Inbox>) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        let leaving = entry.waiters.extract_if(.., |waiter| Arc::ptr_eq(waiter, inbox));
        leaving.for_each(|waiter| self.requests.remove(&waiter));
        if let Some(ticket) = entry.ticket.filter(|_| entry.waiters.is_empty()) {
            self.line.remove(&(ticket, key));
            self.entries.remove(&key);
        }
    }

    /// Starts the first segment in line, together with those that wait within the same aligned
    /// `window` of segments and the gaps between them. Also says since when it has waited.
    pub fn start_next(&mut self, window: u64) -> Option<(OpenFile, Range<SegmentKey>, Instant)> {
        let &(_, first) = self.line.first()?;
        let Entry { ref file, alone, since, .. } = self.entries[&first];
        let (file, window) = (file.clone(), if alone { 1 } else { window });
        let before = first.segment() % window;
        let start = self.furthest((1..=before).map(|n| first.minus(n))).unwrap_or(first);
        let last = self.furthest((1..window - before).map(|n| first.plus(n))).unwrap_or(first);

        let keys = start..last.plus(1);
        for key in SegmentKey::each(keys.clone()) {
            let gap = || Entry::new(&file, None);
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
    pub fn finish(&mut self, keys: Range<SegmentKey>) -> Vec<Ended> {
        self.in_flight -= 1;
        let ended = |key| {
            let Entry { waiters, crc, .. } = self.entries.remove(&key)?;
            waiters.iter().for_each(|waiter| self.requests.remove(waiter));
            Some(Ended { key, crc, waiters })
        };
        SegmentKey::each(keys).filter_map(ended).collect()
    }

    /// Ends a read without a result, and puts its segments at the head of the line, one by one.
    pub fn retry(&mut self, keys: Range<SegmentKey>) {
        self.in_flight -= 1;
        for key in SegmentKey::each(keys) {
            match self.entries.get_mut(&key).filter(|entry| !entry.waiters.is_empty()) {
                Some(entry) => {
                    (entry.ticket, entry.alone) = (Some(Ticket(0)), true);
                    entry.since = Instant::now();
                    self.line.insert((Ticket(0), key));
                }
                None => drop(self.entries.remove(&key)),
            }
        }
    }

    /// Those who wait for a read to start.
    pub fn waiters(&self) -> impl Iterator<Item = &Arc<Inbox>> {
        self.line.iter().flat_map(|(_, key)| &self.entries[key].waiters)
    }
}
