//! What happens when a read ends: its bytes are verified, cached, and delivered to the requests
//! that wait for them.

use std::{io, ops::Range, path::Path, sync::Arc, time::Instant};

use rustc_hash::FxHashSet;

use super::{Arrival, Fault, File, FinishedRead, Inbox, OpenFile, Read, identity::VersionCheck};
use crate::{
    io::{Buffer, Descriptor, ReadOwner, Threads},
    schedule::{EndedSegment, SegmentKey},
    table::SEGMENT_BYTES,
};

/// Some neighbouring segments that a device has released for reading, as one read.
///
/// Whoever holds a claim must finish it. If it is dropped instead, for example because its thread
/// is shutting down, the segments go back into the device's queue.
pub struct Claim {
    file: OpenFile,
    /// The segments. This becomes `None` once their result has been delivered.
    keys: Option<Range<SegmentKey>>,
    /// Where the segments lie in the file.
    bytes: Range<u64>,
    pub(super) submitted: Instant,
}

impl ReadOwner for Claim {
    fn bytes(&self) -> Range<u64> {
        self.bytes.clone()
    }

    fn path(&self) -> &Arc<Path> {
        &self.file.file.listing.path
    }

    fn descriptor(&self) -> Option<&Arc<Descriptor>> {
        self.file.descriptor.as_ref()
    }

    fn threads(&self) -> &Threads {
        &self.file.file.device.threads
    }

    /// Delivers the result of the read, unless the file may have changed since it was listed. In
    /// that case the bytes are discarded, and one of the device's threads examines the file.
    fn finish(self, buffer: Buffer, result: io::Result<()>, reads: &mut Vec<Read>) {
        match result.and_then(|()| self.file.check_version()) {
            Ok(VersionCheck::Unchanged) => self.deliver(buffer, Ok(()), reads),
            Ok(VersionCheck::Uncertain) => {
                let threads = self.file.file.device.threads.clone();
                if let Err((claim, error)) = threads.run_with(self, Claim::examine_file) {
                    claim.deliver(buffer, Err(error), reads);
                }
            }
            Err(error) => self.deliver(buffer, Err(error), reads),
        }
    }
}

impl Claim {
    pub(super) fn new(file: OpenFile, keys: Range<SegmentKey>) -> Claim {
        let bytes = keys.start.offset()..keys.end.offset().min(file.file.listing.bytes);
        Claim { file, keys: Some(keys), bytes, submitted: Instant::now() }
    }

    /// Finds out whether the file has really changed, which may wait for the disk. If it has, the
    /// read fails. If not, the claim is dropped, so that the segments are read again.
    fn examine_file(self) {
        if let Err(error) = self.file.examine() {
            // This thread has no driver, and so cannot start the reads that follow. Dropping them
            // puts their segments back into the queue too.
            self.deliver(Buffer::default(), Err(error), &mut Vec::new());
        }
    }

    /// Ends the read, caches its segments and wakes the requests that wait for them. Adds to
    /// `reads` the reads that the device now has room for.
    fn deliver(mut self, buffer: Buffer, result: io::Result<()>, reads: &mut Vec<Read>) {
        let Some(keys) = self.keys.take() else { return };
        let (device, completed) = (&self.file.file.device, Instant::now());
        let mut state = device.state.lock();
        state.statistics.reads += 1;
        state.statistics.failed_reads += u64::from(result.is_err());
        state.statistics.bytes += self.bytes.end - self.bytes.start;
        state.statistics.time_in_flight += completed - self.submitted;
        // When a read of several segments fails, perhaps only one of them is bad. Read each by
        // itself, so that only the requests that need the bad one fail.
        let ended = if result.is_err() && keys.end != keys.start.plus(1) {
            state.queue.retry(keys, completed);
            Vec::new()
        } else {
            state.queue.finish(keys)
        };
        device.watchdog.note_progress(state.queue.in_flight());

        // The segments are cached before the lock is released. Otherwise another request could find
        // one in neither the queue nor the cache, and read it a second time.
        let result = result.map_err(|error| Fault::Unreadable(Arc::new(error)));
        let (mut segments, mut waiters) = (Vec::new(), Vec::new());
        for segment in ended {
            let bytes = result.clone().and_then(|()| self.keep(&buffer, &segment));
            if !segment.waiters.is_empty() {
                segments.push((segment.key, bytes.map(Arc::from)));
                waiters.extend(segment.waiters);
            }
        }
        state.spare_buffers.push(buffer);
        device.start(&mut state, reads);
        drop(state);

        let (bytes, submitted) = (self.bytes.clone(), self.submitted);
        let finished = Arc::new(FinishedRead { bytes, submitted, completed, segments });
        notify_each(waiters, || Arrival::Read(Arc::clone(&finished)));
    }

    /// Verifies and caches one of the segments in `buffer`, and returns its bytes.
    fn keep<'a>(
        &self,
        buffer: &'a Buffer,
        segment: &EndedSegment<Arc<Inbox>>,
    ) -> Result<&'a [u8], Fault> {
        let (offset, File { device, checksums, .. }) = (segment.key.offset(), &*self.file.file);
        let bytes = &buffer.bytes()[(offset - self.bytes.start) as usize..];
        let bytes = &bytes[..(self.bytes.end - offset).min(SEGMENT_BYTES) as usize];
        // A segment that was read only to bridge a gap between wanted ones comes without its
        // checksum. If the file has checksums, such a segment cannot be verified and is not cached.
        if segment.crc.is_some() || checksums.is_none() {
            self.file.verify(segment.key, bytes, segment.crc, &device.damage)?;
            let stamp = segment.waiters.first().map(|inbox| inbox.stamp);
            device.cache.insert(segment.key, bytes, stamp.unwrap_or_default());
        }
        Ok(bytes)
    }
}

impl Drop for Claim {
    /// Puts the segments of an unfinished read back into the queue. This thread may be unable to
    /// start reads, so it asks the waiting requests to do that.
    fn drop(&mut self) {
        let Some(keys) = self.keys.take() else { return };
        let device = &self.file.file.device;
        let waiters = {
            let queue = &mut device.state.lock().queue;
            queue.retry(keys, Instant::now());
            device.watchdog.note_progress(queue.in_flight());
            queue.waiters().cloned().collect()
        };
        notify_each(waiters, || Arrival::Resume(Arc::clone(device)));
    }
}

/// Delivers an arrival to each request once, however often it appears in `waiters`.
fn notify_each(mut waiters: Vec<Arc<Inbox>>, arrival: impl Fn() -> Arrival) {
    let mut told = FxHashSet::default();
    waiters.retain(|waiter| told.insert(Arc::as_ptr(waiter)));
    waiters.iter().for_each(|waiter| waiter.deliver(arrival()));
}
