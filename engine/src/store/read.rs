//! What happens when a read ends: its bytes are verified, cached, and delivered to the requests
//! that wait for them.

use std::{io, iter::zip, mem, ops::Range, path::Path, sync::Arc, time::Instant};

use syzring_files::{
    buffer::Buffer,
    catalog::{Remote, UNREACHABLE},
};
use syzring_syzygy::table::SEGMENT_BYTES;

use super::{
    Arrival, Fault, File, FinishedRead, Inbox, Mailbox, OpenFile, Outbox, Read, Role, Stamp,
    device::State, identity::VersionCheck,
};
use crate::{
    io::{Descriptor, ReadOwner, Threads},
    schedule::{Class, SegmentKey, Start, Waiting},
};

/// Some neighbouring segments that a device has released for reading, as one read.
///
/// Whoever holds it must finish it. If it is dropped instead, for example because its thread
/// is shutting down, the segments go back into the device's queue.
pub struct StartedRead {
    file: OpenFile,
    keys: Range<SegmentKey>,
    /// For each segment, its checksum and the stamp under which to cache it. This is empty once the
    /// device has been told that the read is over.
    segments: Vec<(Option<u32>, Stamp)>,
    class: Class,
    /// The mailbox of the thread that makes the read.
    home: Mailbox,
    submitted: Instant,
    /// Whether its device was ready for a worker to start it.
    is_device_ready: bool,
}

impl ReadOwner for StartedRead {
    fn bytes(&self) -> Range<u64> {
        let (start, within_file) = (self.file.offset(self.keys.start), self.extent());
        start..start + (within_file.end - within_file.start)
    }

    fn path(&self) -> &Arc<Path> {
        &self.file.file.listing.path
    }

    fn descriptor(&self) -> Option<&Arc<Descriptor>> {
        self.file.descriptor.as_ref()
    }

    fn threads(&self) -> &Threads {
        &self.file.device().threads
    }

    fn is_device_ready(&self) -> bool {
        self.is_device_ready
    }

    /// Delivers the result of the read, unless the file may have changed since it was listed. In
    /// that case the bytes are discarded, and one of the device's threads examines the file.
    fn finish(self, buffer: Buffer, result: io::Result<()>, reads: &mut Vec<Read>) {
        let home = self.home.clone();
        let outbox = &mut Outbox::Keeping(&home, reads);
        match result.and_then(|()| self.file.check_version()) {
            Ok(VersionCheck::Unchanged) => self.deliver(Ok(Some(buffer)), outbox),
            Ok(VersionCheck::Uncertain) => {
                if let Err((read, error)) = self.threads().clone().run_with(self, examine_file) {
                    read.deliver(Err(error), outbox);
                }
            }
            Err(error) => self.deliver(Err(error), outbox),
        }
    }
}

/// Finds out whether a read's file has really changed, which may wait for the disk. If it has, the
/// read fails. If not, it is dropped, so that the segments are read again.
fn examine_file(read: StartedRead) {
    if let Err(error) = read.file.examine() {
        read.deliver(Err(error), &mut Outbox::Sending);
    }
}

impl StartedRead {
    pub(super) fn new(
        start: Start<OpenFile, Arc<Inbox>>,
        submitted: Instant,
        is_device_ready: bool,
    ) -> StartedRead {
        let Start { file, keys, lead, segments, .. } = start;
        let stamp = |inbox: Option<Arc<Inbox>>| match inbox {
            Some(it) if it.class == Class::LookAhead && file.file.role == Role::Table => {
                Stamp::READ_AHEAD
            }
            inbox => inbox.map_or(lead.waiter.stamp, |it| it.stamp),
        };
        let segments = segments.into_iter().map(|(crc, inbox)| (crc, stamp(inbox))).collect();
        StartedRead {
            file,
            keys,
            segments,
            class: lead.class,
            home: lead.waiter.home.clone(),
            submitted,
            is_device_ready,
        }
    }

    /// The part of the file that the segments cover. It is empty if they have turned out to lie
    /// beyond the end of a remote file.
    fn extent(&self) -> Range<u64> {
        let start = self.keys.start.offset();
        start..self.file.file.end().clamp(start, self.keys.end.offset())
    }

    /// Has the file's network make the read, in place of a back end.
    pub(super) fn read_remotely(self, file: Remote, mut buffer: Buffer) {
        let bytes = self.extent();
        let done = move |result: io::Result<Option<&[u8]>>| {
            let fill = |bytes: &[u8]| {
                buffer.reserve(bytes.len())[..bytes.len()].copy_from_slice(bytes);
                buffer
            };
            self.deliver(result.map(|bytes| bytes.map(fill)), &mut Outbox::Sending);
        };
        file.0.read(bytes, Box::new(done));
    }

    /// Ends the read, caches its segments and wakes the requests that wait for them. Without a
    /// buffer, they have to ask again.
    fn deliver(mut self, result: io::Result<Option<Buffer>>, outbox: &mut Outbox) {
        let result = result.map_err(|error| Fault::Unreadable(Arc::new(error)));
        let keep = |read: &StartedRead, key, crc, stamp| match &result {
            Ok(buffer) => read.keep(buffer.as_ref()?, key, crc, stamp),
            Err(_) if read.file.entry.is_some() => read.file.discard(),
            Err(Fault::Unreadable(cause))
                if cause.kind() == UNREACHABLE && read.file.file.revive(key) =>
            {
                None
            }
            Err(fault) => Some(Err(fault.clone())),
        };
        // The segments are cached before they leave the device's queue. Otherwise another request
        // could find one in neither place, and read it a second time.
        let (keys, segments) = (self.keys.clone(), mem::take(&mut self.segments));
        let kept = zip(SegmentKey::each(keys), segments)
            .map(|(key, (crc, stamp))| (key, keep(&self, key, crc, stamp)));
        let kept = Vec::from_iter(kept);

        let device = self.file.device();
        let outcome = result.as_ref().ok().map(Option::is_some);
        let (ended, completed) =
            device.update(outbox, |state, now| (self.end(state, outcome, now), now));

        let (mut segments, mut waiters) = (Vec::new(), Vec::new());
        for ((key, bytes), Waiting { crc, wants }) in zip(kept, ended) {
            // A request that came while the read was in flight has brought the checksum with it.
            let Some(first) = wants.first() else { continue };
            let bytes = bytes.or_else(|| keep(&self, key, crc, first.waiter.stamp));
            segments.push((key, bytes.map(|bytes| bytes.map(Arc::from))));
            waiters.extend(wants.into_iter().map(|want| want.waiter));
        }
        device.spare_buffers.lock().extend(result.ok().flatten());

        let (device, bytes, submitted) = (device.number, self.extent(), self.submitted);
        let finished = Arc::new(FinishedRead { device, bytes, submitted, completed, segments });
        waiters.sort_by_key(|waiter| waiter.ticket);
        waiters.dedup_by_key(|waiter| waiter.ticket);
        waiters.iter().for_each(|waiter| waiter.deliver(Arrival::Read(Arc::clone(&finished))));
    }

    /// Tells the device that the read is over. Returns its segments, or none if they will be read
    /// again. `has_bytes` is `None` if it has failed.
    fn end(
        &self,
        state: &mut State,
        has_bytes: Option<bool>,
        now: Instant,
    ) -> Vec<Waiting<Arc<Inbox>>> {
        if has_bytes.is_some() {
            self.file.device().note_answer(state, now - self.submitted, now);
        }
        let (State { scheduler, statistics, .. }, keys) = (state, self.keys.clone());
        let (succeeded, extent) = (has_bytes.is_some(), self.extent());
        statistics.reads += 1;
        statistics.failed_reads += u64::from(!succeeded);
        statistics.bytes += if has_bytes == Some(false) { 0 } else { extent.end - extent.start };
        statistics.time_in_flight += now - self.submitted;
        scheduler.note_time(self.class, now - self.submitted);
        // When a read of several segments fails, perhaps only one of them is bad. Read each by
        // itself, so that only the requests that need the bad one fail. A remote read has had its tries.
        if !succeeded && keys.end != keys.start.plus(1) && self.file.remote().is_none() {
            scheduler.retry(keys, self.class, now);
            return Vec::new();
        }
        scheduler.finish(keys, self.class, now)
    }

    /// Verifies and caches one of the segments in `buffer`, and returns its bytes.
    ///
    /// The result is `None` for a segment that is of no use, though its file is not at fault.
    fn keep<'a>(
        &self,
        buffer: &'a Buffer,
        key: SegmentKey,
        crc: Option<u32>,
        stamp: Stamp,
    ) -> Option<Result<&'a [u8], Fault>> {
        let (read, file @ File { listing, device, role, .. }) = (self.extent(), &*self.file.file);
        // The first read of a remote file may have asked for more than there is.
        let len = read.end.checked_sub(key.offset()).filter(|&len| len > 0)?.min(SEGMENT_BYTES);
        let bytes = &buffer.bytes()[(key.offset() - read.start) as usize..][..len as usize];
        // A segment that only bridges a gap comes without its checksum. And the first read of a
        // remote prefix file may meet its last segment, which is never used if it is cut short.
        let is_cut = *role == Role::Prefix && len < SEGMENT_BYTES && listing.is_remote();
        if file.is_sealed() && (crc.is_none() || is_cut) {
            return None;
        }
        let verdict = self.file.accept(key, bytes, crc, &device.damage)?;
        Some(verdict.map(|()| {
            self.file.cache(key, bytes, stamp);
            bytes
        }))
    }
}

impl Drop for StartedRead {
    /// Puts the segments of an unfinished read back into the queue.
    fn drop(&mut self) {
        if !self.segments.is_empty() {
            self.file.device().update(&mut Outbox::Sending, |state, now| {
                state.scheduler.retry(self.keys.clone(), self.class, now);
            });
        }
    }
}
