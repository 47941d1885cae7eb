//! What a request holds once it has missed the cache: the segments it lacks, waits for and has
//! received. A request that never misses has none of this.
//!
//! It keeps what it has received until its question is answered. So it gets there with a cache of
//! any size, and a read that failed is not tried again by the same question.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use rustc_hash::FxHashMap;

use super::{Cost, ReadTrace};
use crate::{
    error::ProbeError,
    io::Descriptor,
    schedule::{FileId, SegmentKey},
    store::{
        Arrival, Device, Driver, Fate, File, Finished, Inbox, OpenFile, Received, Role, Shared,
        Stamp, Store, Want,
    },
    table::{Purpose, TableName},
};

/// Why a segment is wanted.
#[derive(Clone, Copy)]
pub struct Reason {
    pub table: TableName,
    pub purpose: Purpose,
    pub speculative: bool,
}

struct Awaited {
    file: Arc<File>,
    reason: Reason,
    round: u32,
    queued: Instant,
}

/// A traced request's reads, and the time they count from.
pub struct Trace {
    pub start: Instant,
    pub reads: Vec<ReadTrace>,
}

/// A file that was closed when the request needed it.
enum Opening {
    Asked,
    /// It is the request's for one attempt, however short descriptors are.
    Open(Arc<Descriptor>),
    /// That attempt is over, and the file may be closed again.
    Released,
    Failed(Arc<io::Error>),
}

pub struct Waits {
    inbox: Arc<Inbox>,
    files: FxHashMap<FileId, Opening>,
    /// What the current attempt has found lacking, in order.
    lacking: Vec<Want>,
    reasons: FxHashMap<SegmentKey, Reason>,
    awaited: FxHashMap<SegmentKey, Awaited>,
    received: FxHashMap<SegmentKey, Received>,
    /// Segments of data blocks that were read on speculation, and have not been used yet.
    guesses: FxHashMap<SegmentKey, Arc<Device>>,
    /// The round of what arrived last, which is what the next wants depend on.
    round: u32,
}

impl Waits {
    pub fn new(store: &Store, stamp: Stamp) -> Waits {
        Waits {
            inbox: Arc::new(Inbox::new(store.ticket(), stamp)),
            files: FxHashMap::default(),
            lacking: Vec::new(),
            reasons: FxHashMap::default(),
            awaited: FxHashMap::default(),
            received: FxHashMap::default(),
            guesses: FxHashMap::default(),
            round: 0,
        }
    }

    pub fn received(&self, key: SegmentKey) -> Option<&Received> {
        self.received.get(&key)
    }

    /// Whether a segment has been asked for. If only on speculation, it may be needed now.
    pub fn has_asked(&mut self, key: SegmentKey, speculative: bool) -> bool {
        if let Some(reason) = self.reasons.get_mut(&key) {
            reason.speculative &= speculative;
            return true;
        }
        self.awaited.contains_key(&key)
    }

    /// Notes that a segment is needed, so it was no waste to read it on speculation.
    pub fn confirm(&mut self, key: SegmentKey) {
        self.guesses.remove(&key);
    }

    /// The descriptor of a file that is closed, or `None` until another thread has opened it.
    pub fn open(&mut self, store: &Store, file: &Arc<File>) -> Option<Shared<Descriptor>> {
        match self.files.get(&file.id) {
            Some(Opening::Open(descriptor)) => return Some(Ok(Arc::clone(descriptor))),
            Some(Opening::Failed(error)) => return Some(Err(Arc::clone(error))),
            Some(Opening::Asked) => {}
            // Otherwise two files could push each other out, over and over, while both wait for
            // their checksums.
            Some(Opening::Released) if !self.awaited.is_empty() => {}
            Some(Opening::Released) | None => {
                store.opener.as_ref()?.request(file, &self.inbox);
                self.files.insert(file.id, Opening::Asked);
            }
        }
        None
    }

    /// Keeps a segment from the page cache, if its file may not be open for the next attempt.
    pub fn keep_peeked(&mut self, file: FileId, key: SegmentKey, bytes: &[u8]) {
        if self.files.contains_key(&file) {
            self.received.insert(key, Ok(bytes.into()));
        }
    }

    pub fn ask(&mut self, file: OpenFile, key: SegmentKey, crc: Option<u32>, reason: Reason) {
        self.reasons.insert(key, reason);
        self.lacking.push(Want { file, key, crc, speculative: reason.speculative });
    }

    /// Hands what the last attempt lacked to the devices, and what they admit to the driver in one
    /// submission. Says whether another attempt must wait for an arrival.
    pub fn submit(
        &mut self,
        store: &Store,
        driver: &Driver,
        may_refuse: bool,
    ) -> Result<bool, ProbeError> {
        let open = self.files.values_mut().filter(|file| matches!(file, Opening::Open(_)));
        open.for_each(|file| *file = Opening::Released);

        let (mut wants, reasons) =
            (std::mem::take(&mut self.lacking), std::mem::take(&mut self.reasons));
        wants.iter_mut().for_each(|want| want.speculative = reasons[&want.key].speculative);
        if store.config.sequential {
            wants.retain(|want| !want.speculative && self.awaited.is_empty());
            wants.truncate(1);
        }
        let device = |want: &Want| want.file.file.listing.device;
        wants.sort_by_key(|want| (device(want), want.speculative));
        let by_device = || wants.chunk_by(|a, b| device(a) == device(b));
        if may_refuse && by_device().any(|wants| wants[0].file.file.device.refuses(&self.inbox)) {
            return Err(ProbeError::Overloaded);
        }

        let (mut reads, mut must_wait, queued) = (Vec::new(), true, Instant::now());
        for wants in by_device() {
            let device = &wants[0].file.file.device;
            device.enqueue(wants, &self.inbox, &mut reads, |want, fate| match fate {
                Fate::Awaited | Fate::Guessed => {
                    let (file, reason) = (Arc::clone(&want.file.file), reasons[&want.key]);
                    if fate == Fate::Guessed && reason.purpose == Purpose::Block {
                        self.guesses.insert(want.key, Arc::clone(device));
                    }
                    let round = self.round + u32::from(file.role == Role::Table);
                    self.awaited.insert(want.key, Awaited { file, reason, round, queued });
                }
                Fate::Cached => must_wait = false,
                Fate::Declined => {}
            });
        }
        if !reads.is_empty() {
            driver.submit(reads);
        }
        Ok(must_wait)
    }

    /// Waits until something arrives, and takes it in. Rounds count on from `earlier_rounds`.
    pub async fn receive(
        &mut self,
        driver: &Driver,
        cost: &mut Cost,
        earlier_rounds: u32,
        mut trace: Option<&mut Trace>,
    ) {
        let mut latest = None;
        for arrival in self.inbox.arrivals().await {
            match arrival {
                Arrival::Opened(file, descriptor) => {
                    self.files.insert(file, descriptor.map_or_else(Opening::Failed, Opening::Open));
                }
                Arrival::Stalled(device) => resume(&device, driver),
                Arrival::Read(read) => {
                    let Some(first) = self.take_in(&read) else { continue };
                    latest = latest.max(Some(first.round));
                    cost.reads = cost.reads.saturating_add(1);
                    cost.rounds = cost.rounds.max(earlier_rounds.saturating_add(first.round));
                    if let Some(trace) = &mut trace {
                        trace.record(&read, &first, earlier_rounds);
                    }
                }
            }
        }
        self.round = latest.unwrap_or(self.round);
    }

    /// Keeps a read's segments, and gives the one that was most wanted.
    fn take_in(&mut self, read: &Finished) -> Option<Awaited> {
        let ours = read.segments.iter().filter_map(|(key, bytes)| {
            self.received.insert(*key, bytes.clone());
            self.awaited.remove(key)
        });
        ours.min_by_key(|awaited| (awaited.reason.speculative, awaited.round))
    }
}

fn resume(device: &Device, driver: &Driver) {
    let mut reads = Vec::new();
    device.resume(&mut reads);
    driver.submit(reads);
}

impl Drop for Waits {
    /// Reads that have not started, and that nobody else wants, never will.
    fn drop(&mut self) {
        for (&key, awaited) in &self.awaited {
            awaited.file.device.leave(key, &self.inbox);
        }
        self.guesses.values().for_each(|device| device.count_waste());
    }
}

impl Trace {
    fn record(&mut self, read: &Finished, awaited: &Awaited, earlier_rounds: u32) {
        let since = |time: Instant| -> Duration { time.saturating_duration_since(self.start) };
        self.reads.push(ReadTrace {
            table: awaited.reason.table,
            purpose: awaited.reason.purpose,
            offset: read.bytes.start,
            len_bytes: read.bytes.end - read.bytes.start,
            round: earlier_rounds.saturating_add(awaited.round),
            speculative: awaited.reason.speculative,
            from_prefix: awaited.file.role == Role::Prefix,
            queued: since(awaited.queued),
            submitted: since(read.submitted),
            completed: since(read.completed),
        });
    }
}
