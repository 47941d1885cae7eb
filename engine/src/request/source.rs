//! A table's bytes: from its prefix file if that has them, else from its own file, else from a copy.

use std::{ops::Range, sync::Arc};

use super::{fetch::Fetcher, waits::Reason};
use crate::{
    error::ProbeError,
    schedule::SegmentKey,
    store::{Fault, File, Opened, Role, SEGMENT_WORDS, Table},
    table::{LINE_BYTES, Layout, Marks, Purpose, SEGMENT_BYTES, Source, Stop},
};

/// One table, as the decoder sees it.
pub struct TableSource<'a, 'b> {
    pub fetcher: &'a mut Fetcher<'b>,
    pub table: &'a Table,
    /// How much of the prefix file to use.
    pub prefix_bytes: u64,
}

impl<'a> TableSource<'a, '_> {
    /// Parses a table's header, and decides how far to trust its prefix file.
    ///
    /// Checksums vouch for each whole segment of it. Without them it may be of another version
    /// of the table, so the header is read from the table itself, and the prefix must agree.
    pub fn open(fetcher: &mut Fetcher<'_>, table: &Table) -> Result<Opened, Stop> {
        let (table_bytes, sealed) = (table.file.listing.bytes, table.file.checksums.is_some());
        let listed = table.prefix.as_ref().map_or(0, |prefix| prefix.listing.bytes);
        let verifiable =
            if listed == table_bytes { listed } else { listed - listed % SEGMENT_BYTES };
        let prefix_bytes = if sealed { verifiable.min(table_bytes) } else { 0 };
        let mut source = TableSource { fetcher, table, prefix_bytes };
        let layout = Layout::read(&mut source, table.name, table_bytes)?;
        if let Some(prefix) = table.prefix.as_ref().filter(|_| !sealed) {
            if listed <= table_bytes && source.agrees(prefix, layout.header_bytes().min(listed))? {
                source.prefix_bytes = listed;
            } else {
                let path = prefix.listing.path.display();
                tracing::warn!(
                    "ignoring {path} until a reload: it is unreadable, or not from this {}",
                    table.name
                );
            }
        }
        let first_code = source.fetcher.store.code_ids(layout.subtables());
        Ok(Opened { layout, first_code, prefix_bytes: source.prefix_bytes })
    }

    /// Whether the prefix file starts with the same `bytes` as the table.
    fn agrees(&mut self, prefix: &Arc<File>, bytes: u64) -> Result<bool, Stop> {
        let reason = self.reason(Purpose::Header);
        self.fetcher.expect(prefix, 0..bytes, reason);
        for offset in (0..bytes).step_by(SEGMENT_BYTES as usize) {
            let end =
                bytes.next_multiple_of(8).min(prefix.listing.bytes).min(offset + SEGMENT_BYTES);
            let mut ours = vec![0; (end - offset) as usize / 8];
            let mut theirs = ours.clone();
            self.fetcher.gather(&self.table.file, offset, &mut ours, reason)?;
            match self.fetcher.gather(prefix, offset, &mut theirs, reason) {
                Err(Stop::Pending) => return Err(Stop::Pending),
                Err(stop) if matches!(self.fetcher.error, Some(ProbeError::Overloaded)) => {
                    return Err(stop);
                }
                Ok(()) if ours == theirs => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Notes that a block is being used, for the count of wasted speculation.
    #[inline]
    pub fn confirm(&mut self, block: Range<u64>) {
        let file = self.file_for(block.end);
        if let Fetcher { waits: Some(waits), speculating: false, .. } = self.fetcher {
            waits.confirm(SegmentKey::new(file.id, block.start));
            waits.confirm(SegmentKey::new(file.id, block.end - 1));
        }
    }

    /// The prefix file if it has the bytes before `end`, else the table's own.
    #[inline]
    fn file_for(&self, end: u64) -> &'a Arc<File> {
        let prefix = self.table.prefix.as_ref().filter(|_| end <= self.prefix_bytes);
        prefix.unwrap_or(&self.table.file)
    }

    fn reason(&self, purpose: Purpose) -> Reason {
        Reason { table: self.table.name, purpose, speculative: self.fetcher.speculating }
    }

    /// Words that are not cached, or that lie in two segments.
    #[inline(never)]
    fn gather(&mut self, offset: u64, words: &mut [u64], purpose: Purpose) -> Result<(), Stop> {
        let (end, reason) = (offset + 8 * words.len() as u64, self.reason(purpose));
        if end > self.table.file.listing.bytes {
            return Err(self.corrupt(offset, "a longer file"));
        }
        let file = self.file_for(end);
        let mut result = self.fetcher.gather(file, offset, words, reason);
        if result == Err(Stop::Failed) && file.role == Role::Prefix {
            result = self.fetcher.gather(&self.table.file, offset, words, reason);
        }
        for copy in &self.table.copies {
            if result == Err(Stop::Failed) {
                let first_cause = self.fetcher.error.take();
                result = self.fetcher.gather(copy, offset, words, reason);
                self.fetcher.error = first_cause;
            }
        }
        result
    }

    /// The segment and the line within it where a block starts.
    #[inline]
    fn first_line(&self, offset: u64) -> (SegmentKey, usize) {
        let key = SegmentKey::new(self.file_for(offset + LINE_BYTES).id, offset);
        (key, (offset % SEGMENT_BYTES / LINE_BYTES) as usize)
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

    fn expect(&mut self, mut bytes: Range<u64>, purpose: Purpose) {
        // A header's length is a guess, which must not lead from the prefix to the slow device.
        if purpose == Purpose::Header && bytes.start < self.prefix_bytes {
            bytes.end = bytes.end.min(self.prefix_bytes);
        }
        self.fetcher.expect(self.file_for(bytes.end), bytes, self.reason(purpose));
    }

    #[cold]
    fn corrupt(&mut self, offset: u64, expected: &'static str) -> Stop {
        // A wrong byte in an index may show only in the block that it leads to.
        if let Some(prefix) = &self.table.prefix
            && self.prefix_bytes > 0
            && prefix.checksums.is_none()
        {
            let path = prefix.listing.path.display();
            tracing::warn!("the damage to {} may be in its prefix file, {path}", self.table.name);
        }
        self.fetcher.fail(self.table.name, &self.table.file, offset, Fault::Damaged(expected))
    }

    #[inline]
    fn marks(&mut self, offset: u64) -> Marks {
        let (key, line) = self.first_line(offset);
        self.fetcher.store.cache.marks(key, line, self.fetcher.stamp).unwrap_or_default()
    }

    fn keep_marks(&mut self, offset: u64, marks: &[u32]) {
        let (key, line) = self.first_line(offset);
        self.fetcher.store.cache.keep_marks(key, line, marks);
    }
}
