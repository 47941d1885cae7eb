//! The state of a question that has missed the cache: the segments that it lacks, those that it is
//! waiting for, and those that it has received. A question that never misses allocates none of
//! this.
//!
//! A question keeps every segment that it receives until it is answered. It therefore makes
//! progress even if the cache is too small to hold them all. It also keeps the errors, so it does
//! not repeat a read that has failed.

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
        Arrival, Decision, Device, Driver, File, FinishedRead, Inbox, OpenFile, Received, Role,
        SharedResult, Stamp, Store, Want,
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

/// A segment that a device has queued for this question.
struct Awaited {
    file: Arc<File>,
    reason: Reason,
    /// The place of its read in the question's chain of dependent reads.
    round: u32,
    queued: Instant,
}

/// A traced request's reads, and the time they count from.
pub struct Trace {
    pub start: Instant,
    pub reads: Vec<ReadTrace>,
}

/// The state of a file that was closed when the question needed it.
enum Opening {
    /// Another thread is opening it.
    Asked,
    /// The question holds it open for its next attempt, even if the opener wants to close it.
    Open(Arc<Descriptor>),
    /// That attempt is over. The question has let go of the file, which may be closed again.
    Released,
    /// It could not be opened.
    Failed(Arc<io::Error>),
}

/// All that one question is waiting for, and all that it has received. Dropping this withdraws the
/// question from the devices' queues.
pub struct Waits {
    inbox: Arc<Inbox>,
    files: FxHashMap<FileId, Opening>,
    /// The segments that the current attempt has found lacking, in the order in which it did.
    lacking: Vec<Want>,
    /// Why each of those is wanted.
    reasons: FxHashMap<SegmentKey, Reason>,
    /// The segments that devices have queued for this question, and that have not arrived yet.
    awaited: FxHashMap<SegmentKey, Awaited>,
    received: FxHashMap<SegmentKey, Received>,
    /// The segments of data blocks that were queued on speculation and have not been needed so far,
    /// each with its device.
    unused_speculation: FxHashMap<SegmentKey, Arc<Device>>,
    /// The round of the reads that arrived last. Whatever the next attempt lacks is taken to depend
    /// on them.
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
            unused_speculation: FxHashMap::default(),
            round: 0,
        }
    }

    pub fn received(&self, key: SegmentKey) -> Option<&Received> {
        self.received.get(&key)
    }

    /// Whether a segment has already been asked for. If this attempt asked for it on speculation
    /// and now needs it for certain, the want stops being speculative.
    pub fn has_asked(&mut self, key: SegmentKey, speculative: bool) -> bool {
        if let Some(reason) = self.reasons.get_mut(&key) {
            reason.speculative &= speculative;
            return true;
        }
        self.awaited.contains_key(&key)
    }

    /// Notes that a segment is needed, so that reading it on speculation was no waste.
    pub fn note_used(&mut self, key: SegmentKey) {
        self.unused_speculation.remove(&key);
    }

    /// Gets a descriptor for a file that is closed. The first call asks another thread to open the
    /// file, and the result is `None` until it has.
    pub fn open(&mut self, store: &Store, file: &Arc<File>) -> Option<SharedResult<Descriptor>> {
        match self.files.get(&file.id) {
            Some(Opening::Open(descriptor)) => return Some(Ok(Arc::clone(descriptor))),
            Some(Opening::Failed(error)) => return Some(Err(Arc::clone(error))),
            Some(Opening::Asked) => {}
            // Do not reopen the file while reads are still awaited. With few descriptors, two files
            // could otherwise keep closing each other while both wait for their checksums.
            Some(Opening::Released) if !self.awaited.is_empty() => {}
            Some(Opening::Released) | None => {
                store.opener.as_ref()?.request(file, &self.inbox);
                self.files.insert(file.id, Opening::Asked);
            }
        }
        None
    }

    /// Keeps a segment that was copied from the page cache, if this question had to have its file
    /// opened. The file may be closed again by the next attempt, which could then not repeat the
    /// copy.
    pub fn keep_peeked(&mut self, file: FileId, key: SegmentKey, bytes: &[u8]) {
        if self.files.contains_key(&file) {
            self.received.insert(key, Ok(bytes.into()));
        }
    }

    /// Notes that the current attempt lacks a segment. [`Waits::submit`] passes it on.
    pub fn ask(&mut self, file: OpenFile, key: SegmentKey, crc: Option<u32>, reason: Reason) {
        self.reasons.insert(key, reason);
        self.lacking.push(Want { file, key, crc, speculative: reason.speculative });
    }

    /// Hands the segments that the last attempt lacked to their devices, and submits the reads that
    /// can start to the driver, all at once.
    ///
    /// Returns whether to wait for an arrival before the next attempt. That is not so if one of the
    /// segments has turned up in the cache meanwhile. If `may_refuse` is set and a device is too
    /// busy, this fails with [`ProbeError::Overloaded`] and queues nothing.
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
            device.enqueue(wants, &self.inbox, &mut reads, |want, decision| match decision {
                Decision::Queued | Decision::Speculated => {
                    let (file, reason) = (Arc::clone(&want.file.file), reasons[&want.key]);
                    if decision == Decision::Speculated && reason.purpose == Purpose::Block {
                        self.unused_speculation.insert(want.key, Arc::clone(device));
                    }
                    let round = self.round + u32::from(file.role == Role::Table);
                    self.awaited.insert(want.key, Awaited { file, reason, round, queued });
                }
                Decision::Cached => must_wait = false,
                Decision::Declined => {}
            });
        }
        if !reads.is_empty() {
            driver.submit(reads);
        }
        Ok(must_wait)
    }

    /// Waits until something arrives, and records it. Each read is added to `cost` and to `trace`,
    /// where its round is counted on from `earlier_rounds`.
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
                Arrival::Resume(device) => resume(&device, driver),
                Arrival::Read(read) => {
                    let Some(first) = self.keep_segments(&read) else { continue };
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

    /// Keeps the segments of a read. Of those that this question was waiting for, it returns the
    /// one under which the read is accounted: a needed one before a speculative one, and then the
    /// one of the earliest round.
    fn keep_segments(&mut self, read: &FinishedRead) -> Option<Awaited> {
        let ours = read.segments.iter().filter_map(|(key, bytes)| {
            self.received.insert(*key, bytes.clone());
            self.awaited.remove(key)
        });
        ours.min_by_key(|awaited| (awaited.reason.speculative, awaited.round))
    }
}

/// Starts the reads that a device has room for, because the thread that should have could not.
fn resume(device: &Device, driver: &Driver) {
    let mut reads = Vec::new();
    device.resume(&mut reads);
    driver.submit(reads);
}

impl Drop for Waits {
    /// Leaves the devices' queues, which cancels the reads that have not started and that no other
    /// request wants. Speculation that is still unused now counts as waste.
    fn drop(&mut self) {
        for (&key, awaited) in &self.awaited {
            awaited.file.device.leave(key, &self.inbox);
        }
        self.unused_speculation.values().for_each(|device| device.count_waste());
    }
}

impl Trace {
    fn record(&mut self, read: &FinishedRead, awaited: &Awaited, earlier_rounds: u32) {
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
