//! The decoder's bytes: from the block cache, from what the request has received, from the
//! kernel's page cache, or else not yet.

use std::{io, ops::Range, sync::Arc};

use super::waits::{Reason, Waits};
use crate::{
    Cost, ProbeError, Purpose,
    io::Buffer,
    store::{File, OpenFile, SEGMENT_BYTES, SEGMENT_WORDS, SegmentKey, Stamp, Store, Table},
    table::{LINE_BYTES, Marks, Source, Stop},
};

/// The segment that a thread copied from the page cache last.
#[derive(Default)]
pub struct Peeked {
    key: Option<SegmentKey>,
    buffer: Buffer,
}

/// Fetches bytes during one attempt at a question.
pub struct Fetcher<'a> {
    pub store: &'a Store,
    pub stamp: Stamp,
    pub peeked: &'a mut Peeked,
    pub waits: &'a mut Option<Box<Waits>>,
    pub cost: &'a mut Cost,
    pub speculating: bool,
    /// The details of the last [`Stop`] that was not for pending bytes.
    pub error: Option<ProbeError>,
}

/// Why a segment is not at hand.
enum Absent {
    Pending,
    Unreadable(Arc<io::Error>),
}

impl Fetcher<'_> {
    fn waits(&mut self) -> &mut Waits {
        self.waits.get_or_insert_with(|| Box::new(Waits::new(self.store, self.stamp)))
    }

    /// Passes a segment that the cache lacks to `copy`, or asks for it.
    fn uncached<T>(
        &mut self,
        file: &Arc<File>,
        key: SegmentKey,
        reason: Reason,
        copy: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Absent> {
        if let Some(waits) = self.waits {
            if let Some(received) = waits.received(key) {
                return received
                    .as_deref()
                    .map(copy)
                    .map_err(|e| Absent::Unreadable(Arc::clone(e)));
            }
            if waits.has_asked(key, reason.speculative) {
                return Err(Absent::Pending);
            }
        }
        if self.peeked.key != Some(key) {
            let open = self.open(file)?;
            if !self.peek(&open, key) {
                self.waits().ask(open, key, reason);
                return Err(Absent::Pending);
            }
        }
        Ok(copy(self.peeked.buffer.bytes()))
    }

    fn open(&mut self, file: &Arc<File>) -> Result<OpenFile, Absent> {
        let store = self.store;
        let descriptor = match file.descriptor() {
            None if store.opener.is_some() => {
                let opened = self.waits().open(store, file).ok_or(Absent::Pending)?;
                Some(opened.map_err(Absent::Unreadable)?)
            }
            descriptor => descriptor,
        };
        Ok(OpenFile { file: Arc::clone(file), descriptor })
    }

    fn peek(&mut self, open: &OpenFile, key: SegmentKey) -> bool {
        let len = (open.file.listing.bytes - key.offset()).min(SEGMENT_BYTES) as usize;
        let bytes = &mut self.peeked.buffer.reserve(SEGMENT_BYTES as usize)[..len];
        let found = open.descriptor.as_ref().is_some_and(|open| open.peek(key.offset(), bytes));
        if found {
            self.store.cache.insert(key, bytes, self.stamp);
            self.cost.peeks += 1;
        }
        self.peeked.key = found.then_some(key);
        found
    }
}

/// One table, as the decoder sees it.
pub struct TableSource<'a, 'b> {
    pub fetcher: &'a mut Fetcher<'b>,
    pub table: &'a Table,
}

impl<'a> TableSource<'a, '_> {
    /// The prefix file if it has the bytes before `end`, else the table's own.
    #[inline]
    fn file_for(&self, end: u64) -> &'a Arc<File> {
        let prefix = self.table.prefix.as_ref().filter(|prefix| end <= prefix.listing.bytes);
        prefix.unwrap_or(&self.table.file)
    }

    fn reason(&self, purpose: Purpose) -> Reason {
        Reason { table: self.table.name, purpose, speculative: self.fetcher.speculating }
    }

    /// Words that are not cached, or that lie in two segments.
    #[inline(never)]
    fn gather(&mut self, offset: u64, words: &mut [u64], purpose: Purpose) -> Result<(), Stop> {
        let end = offset + 8 * words.len() as u64;
        if end > self.table.file.listing.bytes {
            return Err(self.corrupt(offset, "a longer file"));
        }
        let file = self.file_for(end);
        let mut result = self.gather_from(file, offset, words, purpose);
        if file.is_prefix && matches!(result, Err(Absent::Unreadable(_))) {
            result = self.gather_from(&self.table.file, offset, words, purpose);
        }
        result.map_err(|absent| match absent {
            Absent::Pending => Stop::Pending,
            Absent::Unreadable(cause) => {
                let (table, path) = (self.table.name, Arc::clone(&self.table.file.listing.path));
                self.fetcher.error = Some(ProbeError::Read { table, path, offset, cause });
                Stop::Failed
            }
        })
    }

    fn gather_from(
        &mut self,
        file: &Arc<File>,
        offset: u64,
        words: &mut [u64],
        purpose: Purpose,
    ) -> Result<(), Absent> {
        let at = (offset % SEGMENT_BYTES) as usize / 8;
        let (here, beyond) = words.split_at_mut(words.len().min(SEGMENT_WORDS - at));
        let (key, reason) = (SegmentKey::new(file.id, offset), self.reason(purpose));
        let first = if self.fetcher.store.cache.copy(key, at, here, self.fetcher.stamp) {
            Ok(())
        } else {
            self.fetcher.uncached(file, key, reason, |bytes| {
                for (word, bytes) in here.iter_mut().zip(&bytes.as_chunks().0[at..]) {
                    *word = u64::from_le_bytes(*bytes);
                }
            })
        };
        if beyond.is_empty() {
            return first;
        }
        // Ask for the second segment even if the first is pending.
        first.and(self.gather_from(file, key.offset() + SEGMENT_BYTES, beyond, purpose))
    }
}

impl Source for TableSource<'_, '_> {
    #[inline]
    fn words<const N: usize>(&mut self, offset: u64, purpose: Purpose) -> Result<[u64; N], Stop> {
        let key = SegmentKey::new(self.file_for(offset + 8 * N as u64).id, offset);
        let at = (offset % SEGMENT_BYTES) as usize / 8;
        if at + N <= SEGMENT_WORDS
            && let Some(words) = self.fetcher.store.cache.words(key, at, self.fetcher.stamp)
        {
            return Ok(words);
        }
        let mut words = [0; N];
        self.gather(offset, &mut words, purpose).map(|()| words)
    }

    fn expect(&mut self, bytes: Range<u64>, purpose: Purpose) {
        // A header's length is a guess, which must not lead from the prefix to the slow device.
        let file =
            self.file_for(if purpose == Purpose::Header { bytes.start + 1 } else { bytes.end });
        let first = bytes.start - bytes.start % SEGMENT_BYTES;
        for offset in (first..bytes.end.min(file.listing.bytes)).step_by(SEGMENT_BYTES as usize) {
            let key = SegmentKey::new(file.id, offset);
            if !self.fetcher.store.cache.contains(key, self.fetcher.stamp) {
                // If it cannot be read, whoever needs it will find out.
                let _ = self.fetcher.uncached(file, key, self.reason(purpose), |_| ());
            }
        }
    }

    #[cold]
    fn corrupt(&mut self, offset: u64, expected: &'static str) -> Stop {
        let (table, path) = (self.table.name, Arc::clone(&self.table.file.listing.path));
        self.fetcher.error = Some(ProbeError::Corrupt { table, path, offset, expected });
        Stop::Failed
    }

    #[inline]
    fn marks(&mut self, offset: u64) -> Marks {
        let key = SegmentKey::new(self.file_for(offset + LINE_BYTES).id, offset);
        let line = (offset % SEGMENT_BYTES / LINE_BYTES) as usize;
        self.fetcher.store.cache.marks(key, line, self.fetcher.stamp).unwrap_or_default()
    }

    fn keep_marks(&mut self, offset: u64, marks: &[u32]) {
        let key = SegmentKey::new(self.file_for(offset + LINE_BYTES).id, offset);
        let line = (offset % SEGMENT_BYTES / LINE_BYTES) as usize;
        self.fetcher.store.cache.keep_marks(key, line, marks);
    }
}
