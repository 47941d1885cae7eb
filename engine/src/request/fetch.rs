//! Gets the bytes of one file without waiting.
//!
//! A segment is looked for in the block cache, then among the segments that the request has
//! received, and then in the kernel's page cache. If it is in none of them, a read is asked for and
//! the result is [`Stop::Pending`]. If the disk cache has the segment, those last two steps use that
//! in place of the file.

use std::{ops::Range, sync::Arc};

use syzring_files::buffer::Buffer;
use syzring_syzygy::{
    ProbeError,
    table::{Purpose, SEGMENT_BYTES, Stop, TableName, seal},
};

use super::{
    Cost,
    miss::{Miss, Parts, Reason, State},
};
use crate::{
    io::Descriptor,
    schedule::SegmentKey,
    store::{Basis, Fault, File, OpenFile, SEGMENT_WORDS, Stamp, Store, Table},
};

/// Fetches bytes during one attempt at a question.
pub struct Fetcher<'a> {
    pub store: &'a Store,
    pub stamp: Stamp,
    /// Look-ahead never reads from a remote host.
    pub is_look_ahead: bool,
    /// The segment that `peek_buffer` holds, if this attempt has copied one from the page cache.
    pub peeked: Option<SegmentKey>,
    pub peek_buffer: &'a mut Buffer,
    /// This stays `None` until the question first has to wait for something.
    pub miss: &'a mut Option<Box<Miss>>,
    /// The part of the search that is running.
    pub part: Parts,
    pub cost: &'a mut Cost,
    /// Whether the lookups now under way may turn out to be needless.
    pub speculating: bool,
    /// Whether the table whose bytes were last not cached is on flash. A round there is too short to
    /// be worth a guess.
    pub is_on_flash: bool,
    /// The details of the last [`Stop::Missing`] or [`Stop::Failed`].
    pub error: Option<ProbeError>,
}

impl Fetcher<'_> {
    /// Fills `words` from a file, starting at `offset`. They may run on into the next segment.
    pub fn gather(
        &mut self,
        file: &Arc<File>,
        offset: u64,
        words: &mut [u64],
        reason: Reason,
    ) -> Result<(), Stop> {
        let at = (offset % SEGMENT_BYTES) as usize / 8;
        let (here, beyond) = words.split_at_mut(words.len().min(SEGMENT_WORDS - at));
        let key = SegmentKey::new(file.id, offset);
        let first = if file.copy_cached(key, at, here, self.stamp) {
            Ok(())
        } else {
            self.uncached(file, key, reason, |bytes| {
                for (word, bytes) in here.iter_mut().zip(&bytes.as_chunks().0[at..]) {
                    *word = u64::from_le_bytes(*bytes);
                }
            })
        };
        if beyond.is_empty() || first == Err(Stop::Failed) {
            return first;
        }
        // Ask for the second segment even if the first is pending.
        first.and(self.gather(file, key.offset() + SEGMENT_BYTES, beyond, reason))
    }

    /// Asks for these bytes of a file, so that they are at hand in a later attempt. Errors are
    /// ignored here, and come up again if the bytes are really used.
    pub fn prefetch(&mut self, file: &Arc<File>, bytes: Range<u64>, reason: Reason) {
        let first = bytes.start - bytes.start % SEGMENT_BYTES;
        for offset in (first..bytes.end.min(file.end())).step_by(SEGMENT_BYTES as usize) {
            let key = SegmentKey::new(file.id, offset);
            if !file.has_cached(key, self.stamp) {
                let _ = self.uncached(file, key, reason, |_| ());
            }
        }
    }

    /// Waits until it is known what a table's bytes are checked against. Opening a local table
    /// settles that.
    pub fn settle(&mut self, table: &Table, reason: Reason) -> Result<(), Stop> {
        match table.trust.basis() {
            Some(_) => Ok(()),
            None => self.descriptor(&table.file, reason).map(drop),
        }
    }

    /// A file's size. If that takes a read of a remote file, the read is for its first `likely_bytes`,
    /// so that it costs no round of its own.
    pub fn size(
        &mut self,
        file: &Arc<File>,
        likely_bytes: u64,
        reason: Reason,
    ) -> Result<u64, Stop> {
        if let Some(bytes) = file.listing.size() {
            return Ok(bytes);
        }
        self.prefetch(file, 0..likely_bytes, reason);
        self.uncached(file, SegmentKey::new(file.id, 0), reason, |_| ())?;
        Ok(file.end())
    }

    /// Gets a segment that is not in the block cache, and passes its bytes to `copy`. If that would
    /// mean waiting, it asks for whatever is lacking and returns [`Stop::Pending`].
    fn uncached(
        &mut self,
        file: &Arc<File>,
        key: SegmentKey,
        reason: Reason,
        copy: impl FnOnce(&[u8]),
    ) -> Result<(), Stop> {
        if key.offset() >= file.end() {
            return Err(self.fail(
                reason.table,
                file,
                key.offset(),
                Fault::Damaged("a longer file"),
            ));
        }
        match self.miss.as_mut().and_then(|miss| miss.ask(key, self.part, reason.speculative)) {
            Some(State::Arrived(Ok(bytes))) => {
                copy(bytes);
                return Ok(());
            }
            Some(State::Arrived(Err(fault))) => {
                let fault = fault.clone();
                return Err(self.fail(reason.table, file, key.offset(), fault));
            }
            Some(State::Lacking(_) | State::GuessFailed) => return Err(Stop::Pending),
            None => {}
        }
        if self.peeked != Some(key) {
            // Ask for both before returning for either, so that the two waits overlap.
            let (open, crc) = (self.open(file, key, reason), self.crc(file, key, reason));
            let (open, crc) = (open?, crc?);
            if !self.peek(&open, key, crc) {
                self.miss.get_or_insert_default().lack(open, key, crc, reason, self.part);
                return Err(Stop::Pending);
            }
        }
        copy(self.peek_buffer.bytes());
        Ok(())
    }

    /// The way to read a segment.
    fn open(
        &mut self,
        file: &Arc<File>,
        key: SegmentKey,
        reason: Reason,
    ) -> Result<OpenFile, Stop> {
        if let Some(cached) = file.in_disk_cache(key) {
            return Ok(cached);
        }
        Ok(OpenFile {
            file: Arc::clone(file),
            descriptor: self.descriptor(file, reason)?,
            entry: None,
        })
    }

    /// A local file's descriptor. If the file is closed, this asks for it to be opened.
    fn descriptor(
        &mut self,
        file: &Arc<File>,
        reason: Reason,
    ) -> Result<Option<Arc<Descriptor>>, Stop> {
        Ok(match file.slot.descriptor() {
            None if file.listing.is_remote() && self.is_look_ahead => {
                self.error = Some(ProbeError::Overloaded);
                return Err(Stop::Failed);
            }
            None if file.listing.is_remote() => None,
            None if self.store.opener.is_some() => {
                let miss = self.miss.get_or_insert_default();
                let opened = miss.open(file, reason).ok_or(Stop::Pending)?;
                let fail = |error| self.fail(reason.table, file, 0, Fault::Unreadable(error));
                Some(opened.map_err(fail)?)
            }
            descriptor => descriptor,
        })
    }

    /// The checksum that a segment should have, or `None` if its file is not sealed. From a large
    /// checksum file it is fetched like any other bytes, and so may be pending too.
    fn crc(&mut self, file: &File, key: SegmentKey, reason: Reason) -> Result<Option<u32>, Stop> {
        let checksums = match file.trust.as_ref().and_then(|trust| trust.basis()) {
            Some(Basis::Pages(checksums)) => checksums,
            Some(Basis::Held(seal)) => return Ok(seal::crc_in(seal, key.offset())),
            _ => return Ok(None),
        };
        let offset = seal::crc_offset(key.offset());
        if (offset & !7) + 8 > checksums.end() {
            return Err(self.fail(
                reason.table,
                checksums,
                offset,
                Fault::Damaged(seal::OTHER_VERSION),
            ));
        }
        let (mut word, reason) = ([0], Reason { purpose: Purpose::Checksums, ..reason });
        self.gather(checksums, offset & !7, &mut word, reason)?;
        Ok(Some((word[0] >> (offset % 8 * 8)) as u32))
    }

    /// Copies a segment from the kernel's page cache into `peek_buffer` and the block cache.
    /// Returns false if it is not there or not sound.
    fn peek(&mut self, open: &OpenFile, key: SegmentKey, crc: Option<u32>) -> bool {
        // Another thread may just have learned that a remote file ends sooner.
        let len = open.file.end().saturating_sub(key.offset()).min(SEGMENT_BYTES) as usize;
        let bytes = &mut self.peek_buffer.reserve(SEGMENT_BYTES as usize)[..len];
        let found = open.peek(key, bytes, crc, &self.store.damage);
        if found {
            open.cache(key, bytes, self.stamp);
            self.cost.peeks = self.cost.peeks.saturating_add(1);
            if let Some(miss) = self.miss {
                miss.keep_peeked(key, bytes);
            }
        }
        self.peeked = found.then_some(key);
        found
    }

    /// Records a fault as the error that the caller will see, and returns [`Stop::Failed`].
    #[cold]
    pub fn fail(&mut self, table: TableName, file: &File, offset: u64, fault: Fault) -> Stop {
        self.error = Some(file.error(table, offset, fault));
        Stop::Failed
    }
}
