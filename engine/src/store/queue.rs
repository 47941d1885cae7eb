//! The order in which one device's reads start. This is bookkeeping alone: no lock and no I/O.
//!
//! Past a drive's queue depth, more reads only delay each other. So a bounded number are in
//! flight, and the rest wait here, the oldest request's first. Every request becomes the oldest in
//! time, so none starves. A segment is read once however many requests want it, and is forgotten
//! if they all leave before its read starts.

use std::{collections::BTreeSet, ops::Range, sync::Arc};

use rustc_hash::FxHashMap;

use super::{Inbox, OpenFile, SegmentKey};

/// A request's place in line. Lower is older.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

struct Entry {
    file: OpenFile,
    /// `None` once its read has started.
    ticket: Option<Ticket>,
    waiters: Vec<Arc<Inbox>>,
    /// A wider read has failed, which need not be this segment's fault.
    alone: bool,
}

#[derive(Default)]
pub struct Queue {
    entries: FxHashMap<SegmentKey, Entry>,
    line: BTreeSet<(Ticket, SegmentKey)>,
    in_flight: usize,
    waits: usize,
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

    /// Pairs of a request and a segment that it waits for.
    pub fn waits(&self) -> usize {
        self.waits
    }

    pub fn contains(&self, key: SegmentKey) -> bool {
        self.entries.contains_key(&key)
    }

    pub fn first_waiter(&self, key: SegmentKey) -> Option<&Arc<Inbox>> {
        self.entries.get(&key)?.waiters.first()
    }

    /// Adds a waiter. A segment stands in line under its oldest waiter's ticket.
    pub fn join(&mut self, key: SegmentKey, file: &OpenFile, ticket: Ticket, inbox: &Arc<Inbox>) {
        let entry = self.entries.entry(key).or_insert_with(|| {
            self.line.insert((ticket, key));
            Entry { file: file.clone(), ticket: Some(ticket), waiters: Vec::new(), alone: false }
        });
        if let Some(held) = entry.ticket.as_mut().filter(|held| ticket < **held) {
            self.line.remove(&(*held, key));
            self.line.insert((ticket, key));
            *held = ticket;
        }
        entry.waiters.push(Arc::clone(inbox));
        self.waits += 1;
    }

    pub fn leave(&mut self, key: SegmentKey, inbox: &Arc<Inbox>) {
        let Some(entry) = self.entries.get_mut(&key) else { return };
        self.waits -= entry.waiters.extract_if(.., |waiter| Arc::ptr_eq(waiter, inbox)).count();
        if let Some(ticket) = entry.ticket.filter(|_| entry.waiters.is_empty()) {
            self.line.remove(&(ticket, key));
            self.entries.remove(&key);
        }
    }

    /// Starts the first segment in line, together with those that wait within the same aligned
    /// `window` of segments and the gaps between them.
    pub fn start_next(&mut self, window: u64) -> Option<(OpenFile, Range<SegmentKey>)> {
        let &(_, first) = self.line.first()?;
        let Entry { file, alone, .. } = &self.entries[&first];
        let (file, window) = (file.clone(), if *alone { 1 } else { window });
        let before = first.segment() % window;
        let start = self.furthest((1..=before).map(|n| first.minus(n))).unwrap_or(first);
        let last = self.furthest((1..window - before).map(|n| first.plus(n))).unwrap_or(first);

        let keys = start..last.plus(1);
        for key in SegmentKey::each(keys.clone()) {
            let gap = || Entry { file: file.clone(), ticket: None, waiters: vec![], alone: false };
            if let Some(ticket) = self.entries.entry(key).or_insert_with(gap).ticket.take() {
                self.line.remove(&(ticket, key));
            }
        }
        self.in_flight += 1;
        Some((file, keys))
    }

    /// The last of `keys` that waits, before any that cannot be part of the same read.
    fn furthest(&self, keys: impl Iterator<Item = SegmentKey>) -> Option<SegmentKey> {
        keys.filter_map(|key| Some((key, self.entries.get(&key)?)))
            .take_while(|(_, entry)| entry.ticket.is_some() && !entry.alone)
            .last()
            .map(|(key, _)| key)
    }

    /// Ends a read, and gives each segment's waiters.
    pub fn finish(&mut self, keys: Range<SegmentKey>) -> Vec<(SegmentKey, Vec<Arc<Inbox>>)> {
        self.in_flight -= 1;
        let waited_for = |key| {
            let waiters = self.entries.remove(&key)?.waiters;
            self.waits -= waiters.len();
            (!waiters.is_empty()).then_some((key, waiters))
        };
        SegmentKey::each(keys).filter_map(waited_for).collect()
    }

    /// Ends a read without a result, and puts its segments at the head of the line, one by one.
    pub fn retry(&mut self, keys: Range<SegmentKey>) {
        self.in_flight -= 1;
        for key in SegmentKey::each(keys) {
            match self.entries.get_mut(&key).filter(|entry| !entry.waiters.is_empty()) {
                Some(entry) => {
                    (entry.ticket, entry.alone) = (Some(Ticket(0)), true);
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
