//! A file's bytes: from the block cache, from what the request has received, from the kernel's
//! page cache, or else not yet.

use std::{ops::Range, sync::Arc};

use super::{
    Cost,
    waits::{Reason, Waits},
};
use crate::{
    error::ProbeError,
    io::Buffer,
    schedule::SegmentKey,
    store::{Fault, File, OpenFile, SEGMENT_WORDS, Stamp, Store, is_shortage},
    table::{Purpose, SEGMENT_BYTES, Stop, TableName, seal},
};

/// Fetches bytes during one attempt at a question.
pub struct Fetcher<'a> {
    pub store: &'a Store,
    pub stamp: Stamp,
    /// The segment that this attempt copied from the page cache last, and its bytes.
    pub peeked: Option<SegmentKey>,
    pub peek_buffer: &'a mut Buffer,
    pub waits: &'a mut Option<Box<Waits>>,
    pub cost: &'a mut Cost,
    pub speculating: bool,
    /// The details of the last [`Stop`] that was not for pending bytes.
    pub error: Option<ProbeError>,
}

impl Fetcher<'_> {
    fn waits(&mut self) -> &mut Waits {
        self.waits.get_or_insert_with(|| Box::new(Waits::new(self.store, self.stamp)))
    }

    /// Fills `words` from one file. They may lie in two segments.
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
        let first = if self.store.cache.copy(key, at, here, self.stamp) {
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

    /// Asks for these bytes of a file. If they cannot be read, whoever needs them will find out.
    pub fn expect(&mut self, file: &Arc<File>, bytes: Range<u64>, reason: Reason) {
        let first = bytes.start - bytes.start % SEGMENT_BYTES;
        for offset in (first..bytes.end).step_by(SEGMENT_BYTES as usize) {
            let key = SegmentKey::new(file.id, offset);
            if !self.store.cache.contains(key, self.stamp) {
                let _ = self.uncached(file, key, reason, |_| ());
            }
        }
    }

    /// Passes a segment that the cache lacks to `copy`, or asks for it.
    fn uncached(
        &mut self,
        file: &Arc<File>,
        key: SegmentKey,
        reason: Reason,
        copy: impl FnOnce(&[u8]),
    ) -> Result<(), Stop> {
        if let Some(waits) = self.waits {
            match waits.received(key) {
                Some(Ok(bytes)) => {
                    copy(bytes);
                    return Ok(());
                }
                Some(Err(fault)) => {
                    let fault = fault.clone();
                    return Err(self.fail(reason.table, file, key.offset(), fault));
                }
                None => {}
            }
            if waits.has_asked(key, reason.speculative) {
                return Err(Stop::Pending);
            }
        }
        if self.peeked != Some(key) {
            let (open, crc) = (self.open(file, reason.table), self.crc(file, key, reason));
            let (open, crc) = (open?, crc?);
            if !self.peek(&open, key, crc) {
                self.waits().ask(open, key, crc, reason);
                return Err(Stop::Pending);
            }
        }
        copy(self.peek_buffer.bytes());
        Ok(())
    }

    fn open(&mut self, file: &Arc<File>, table: TableName) -> Result<OpenFile, Stop> {
        let store = self.store;
        let descriptor = match file.slot.descriptor() {
            None if store.opener.is_some() => {
                let opened = self.waits().open(store, file).ok_or(Stop::Pending)?;
                Some(opened.map_err(|error| self.fail(table, file, 0, Fault::Unreadable(error)))?)
            }
            descriptor => descriptor,
        };
        Ok(OpenFile { file: Arc::clone(file), descriptor })
    }

    /// A segment's checksum, if its file has them.
    fn crc(&mut self, file: &File, key: SegmentKey, reason: Reason) -> Result<Option<u32>, Stop> {
        let Some(checksums) = &file.checksums else { return Ok(None) };
        let offset = seal::crc_offset(key.offset());
        if (offset & !7) + 8 > checksums.listing.bytes {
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

    /// Takes a segment from the kernel's page cache, if it is there and sound.
    fn peek(&mut self, open: &OpenFile, key: SegmentKey, crc: Option<u32>) -> bool {
        let len = (open.file.listing.bytes - key.offset()).min(SEGMENT_BYTES) as usize;
        let bytes = &mut self.peek_buffer.reserve(SEGMENT_BYTES as usize)[..len];
        let found = open.peek(key, bytes, crc, &self.store.damage);
        if found {
            self.store.cache.insert(key, bytes, self.stamp);
            self.cost.peeks = self.cost.peeks.saturating_add(1);
            if let Some(waits) = self.waits {
                waits.keep_peeked(open.file.id, key, bytes);
            }
        }
        self.peeked = found.then_some(key);
        found
    }

    #[cold]
    pub fn fail(&mut self, table: TableName, file: &File, offset: u64, fault: Fault) -> Stop {
        let path = Arc::clone(&file.listing.path);
        self.error = Some(match fault {
            Fault::Unreadable(cause) if is_shortage(&cause) => {
                tracing::warn!("cannot open {}: {cause}", path.display());
                ProbeError::Overloaded
            }
            Fault::Unreadable(cause) => ProbeError::Read { table, path, offset, cause },
            Fault::Damaged(expected) => ProbeError::Corrupt { table, path, offset, expected },
        });
        Stop::Failed
    }
}
