//! The segments that are wanted from one device, in a line for each class.
//!
//! A segment stands in line once for each request that wants it, and is read once, when the first
//! of those places comes up. So a segment that a more urgent request comes to want is promoted
//! without further ado. If all its requests leave before then, it is not read at all.

use std::{collections::BTreeSet, ops::Range, time::Instant};

use rustc_hash::FxHashMap;

use super::{Class, Limits, SegmentKey, Ticket, Waiter, Want};

/// Who waits for one segment. Nobody does if a read covers it only to bridge a gap.
pub struct Waiting<W> {
    /// The checksum that its bytes should have. The queue only carries this along.
    pub crc: Option<u32>,
    pub wants: Vec<Want<W>>,
}

/// A read that is to start now.
pub struct Start<F, W> {
    pub file: F,
    pub keys: Range<SegmentKey>,
    /// The want whose turn it was.
    pub lead: Want<W>,
    /// When the segment of that want was queued.
    pub queued: Instant,
    /// For each segment its checksum, and the request that wants it most urgently.
    pub segments: Vec<(Option<u32>, Option<W>)>,
}

struct Segment<F, W> {
    waiting: Waiting<W>,
    file: F,
    queued: Instant,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Queued,
    /// It must get a read of its own. That is so after a read that covered it came to nothing,
    /// since a neighbouring segment may have been the cause.
    QueuedAlone,
    /// Its read began at this time.
    Started(Instant),
}

type Rank = (Instant, Ticket, SegmentKey);

/// The wants whose reads have not started.
#[derive(Default)]
struct Lines([BTreeSet<Rank>; Class::COUNT]);

impl Lines {
    fn enter(&mut self, key: SegmentKey, want: &Want<impl Waiter>) {
        self.0[want.class as usize].insert((want.due, want.waiter.ticket(), key));
    }

    fn leave(&mut self, key: SegmentKey, want: &Want<impl Waiter>) {
        self.0[want.class as usize].remove(&(want.due, want.waiter.ticket(), key));
    }
}

/// `F` is a handle to an open file, and `W` a handle to a waiting request.
pub struct Queue<F, W> {
    entries: FxHashMap<SegmentKey, Segment<F, W>>,
    lines: Lines,
    /// How many of the entries are being read.
    started: usize,
}

impl<F: Clone, W: Waiter> Queue<F, W> {
    pub fn new() -> Self {
        Queue { entries: FxHashMap::default(), lines: Lines::default(), started: 0 }
    }

    /// How many segments wait for their read to start.
    pub fn waiting_segments(&self) -> usize {
        self.entries.len() - self.started
    }

    /// When a segment's read started, if it has. This is `None` if the segment is not here.
    pub fn started(&self, key: SegmentKey) -> Option<Option<Instant>> {
        self.entries.get(&key).map(|entry| match entry.state {
            State::Started(time) => Some(time),
            State::Queued | State::QueuedAlone => None,
        })
    }

    /// The want at the head of a class's line.
    pub fn first(&self, class: Class) -> Option<(SegmentKey, &Want<W>)> {
        let &(_, ticket, key) = self.lines.0[class as usize].first()?;
        let mut wants = self.entries[&key].waiting.wants.iter();
        Some((key, wants.find(|want| want.waiter.ticket() == ticket)?))
    }

    /// Adds a want. Its request must have no other for this segment.
    pub fn add(
        &mut self,
        file: &F,
        key: SegmentKey,
        crc: Option<u32>,
        want: Want<W>,
        now: Instant,
    ) {
        let entry = self.entries.entry(key).or_insert_with(|| Segment::new(file.clone(), now));
        if !matches!(entry.state, State::Started(_)) {
            self.lines.enter(key, &want);
        }
        entry.waiting.crc = crc;
        entry.waiting.wants.push(want);
    }

    /// Takes back a request's want. The segment is dropped if nobody else wants it and its read has
    /// not started.
    pub fn remove(&mut self, key: SegmentKey, ticket: Ticket) -> Option<Want<W>> {
        let Segment { waiting: Waiting { wants, .. }, state, .. } = self.entries.get_mut(&key)?;
        let want = wants.remove(wants.iter().position(|want| want.waiter.ticket() == ticket)?);
        self.lines.leave(key, &want);
        if wants.is_empty() && !matches!(state, State::Started(_)) {
            self.entries.remove(&key);
        }
        Some(want)
    }

    /// Starts a read of the segment `first`, for which `lead` has waited in line.
    ///
    /// A file is divided into aligned windows. The read also covers the other segments that wait in
    /// the same window, and the gaps between them unless those are too long. With a window of 8, if
    /// segments 10, 13 and 17 are waiting and 13 is first in line, the read covers 10 to 13.
    pub fn start(
        &mut self,
        first: SegmentKey,
        lead: Want<W>,
        limits: Limits,
        now: Instant,
    ) -> Start<F, W> {
        let Limits { window_segments: window, max_gap_segments: gap, .. } = limits;
        let Segment { ref file, queued, state, .. } = self.entries[&first];
        let (file, window) = (file.clone(), if state == State::Queued { window } else { 1 });
        let before = first.segment() % window;
        let start = self.furthest((1..=before).map(|n| first.minus(n)), gap).unwrap_or(first);
        let last = self.furthest((1..window - before).map(|n| first.plus(n)), gap).unwrap_or(first);

        let keys = start..last.plus(1);
        let start_segment = |key| {
            let entry =
                self.entries.entry(key).or_insert_with(|| Segment::new(file.clone(), queued));
            entry.state = State::Started(now);
            self.started += 1;
            let Waiting { crc, wants } = &entry.waiting;
            wants.iter().for_each(|want| self.lines.leave(key, want));
            (*crc, wants.iter().min_by_key(|want| want.class).map(|want| want.waiter.clone()))
        };
        let segments = SegmentKey::each(keys.clone()).map(start_segment).collect();
        Start { file, keys, lead, queued, segments }
    }

    /// Follows `keys` away from the first segment of a read, and returns the last one that waits
    /// and can join the read. A segment that is already being read, or must be read alone, ends the
    /// search, and so does a gap of more than `max_gap`.
    fn furthest(
        &self,
        keys: impl Iterator<Item = SegmentKey>,
        max_gap: usize,
    ) -> Option<SegmentKey> {
        let (mut last, mut gap) = (None, 0);
        for key in keys {
            match self.entries.get(&key) {
                Some(entry) if entry.state == State::Queued => (last, gap) = (Some(key), 0),
                None if gap < max_gap => gap += 1,
                _ => break,
            }
        }
        last
    }

    /// Ends a read, and returns each of its segments.
    pub fn finish(&mut self, keys: Range<SegmentKey>) -> Vec<Waiting<W>> {
        SegmentKey::each(keys).map(|key| self.take_started(key).waiting).collect()
    }

    /// Ends a read that brought no usable result. Those of its segments that are still wanted go
    /// back to their places in line, and each will get a read of its own.
    pub fn retry(&mut self, keys: Range<SegmentKey>, now: Instant) {
        for key in SegmentKey::each(keys) {
            let entry = self.take_started(key);
            if !entry.waiting.wants.is_empty() {
                entry.waiting.wants.iter().for_each(|want| self.lines.enter(key, want));
                self.entries
                    .insert(key, Segment { state: State::QueuedAlone, queued: now, ..entry });
            }
        }
    }

    fn take_started(&mut self, key: SegmentKey) -> Segment<F, W> {
        self.started -= 1;
        self.entries.remove(&key).expect("a segment stays until its read ends, which it does once")
    }
}

impl<F, W> Segment<F, W> {
    fn new(file: F, queued: Instant) -> Self {
        let waiting = Waiting { crc: None, wants: Vec::new() };
        Segment { waiting, file, queued, state: State::Queued }
    }
}
