//! Chooses the file from which a table's bytes are taken.
//!
//! The prefix file is used for the bytes that it has, and the table's own file for the rest. If the
//! prefix file fails, the table's own file is tried, and if that fails, each of its copies.

use std::{iter, mem, ops::Range, sync::Arc};

use syzring_syzygy::{
    ProbeError,
    table::{
        Blocks, LINE_BYTES, Layout, Marks, Purpose, SEGMENT_BYTES, Source, Stop, TRAILER_OF_ZEROS,
        checksum::Checksum, is_table_size,
    },
};

use super::{fetch::Fetcher, miss::Reason};
use crate::{
    schedule::SegmentKey,
    store::{Fault, File, Header, Role, SEGMENT_WORDS, Table, Whole},
};

/// One table, as the decoder sees it.
pub struct TableSource<'a, 'b> {
    pub fetcher: &'a mut Fetcher<'b>,
    pub table: &'a Table,
    /// How many bytes at the start of the table are taken from the prefix file.
    prefix_bytes: u64,
    /// The table's bytes, if they are kept in one piece. It then has no prefix file.
    whole: Option<&'a Whole>,
}

impl<'a, 'b> TableSource<'a, 'b> {
    #[inline]
    pub fn new(fetcher: &'a mut Fetcher<'b>, table: &'a Table, prefix_bytes: u64) -> Self {
        TableSource { fetcher, table, prefix_bytes, whole: table.file.whole() }
    }

    /// Parses a table's header, and decides how much of its prefix file to use.
    ///
    /// If the table is sealed, every whole segment of the prefix file can be verified, so it is used
    /// from the start. Otherwise the prefix file might have been made from another version of the
    /// table. The header is then read from the table itself, and the prefix file is used only if it
    /// has the same header.
    pub fn read_header(fetcher: &mut Fetcher<'_>, table: &Table) -> Result<Header, Stop> {
        let (name, speculative) = (table.name, fetcher.speculating);
        let reason = Reason { table: name, purpose: Purpose::Header, speculative };
        fetcher.settle(table, reason)?;
        let (sealed, is_unchecked) = (table.trust.is_sealed(), table.trust.is_unchecked());
        let (table_bytes, listed) = TableSource::sizes(fetcher, table, reason)?;
        // The store cannot tell whether a remote prefix file's short last segment should match.
        let is_local = table.prefix.as_ref().is_some_and(|prefix| !prefix.listing.is_remote());
        let is_whole = listed == table_bytes && is_local;
        let verifiable = if is_whole { listed } else { listed - listed % SEGMENT_BYTES };
        let prefix_bytes = if sealed && listed <= table_bytes { verifiable } else { 0 };
        let mut source = TableSource::new(fetcher, table, prefix_bytes);
        // A local table's end was looked at when it was settled. Ask for both before returning.
        let is_elsewhere = !source.fetcher.store.is_local(&table.file.listing);
        let end = if is_unchecked && is_elsewhere { source.check_end(table_bytes) } else { Ok(()) };
        let layout = Layout::read(&mut source, name, table_bytes)?;
        end?;
        // A pass could not show afterwards whether a host had sent the right bytes.
        let must_wait = |prefix: &File| is_unchecked && !is_elsewhere && prefix.listing.is_remote();
        if let Some(prefix) = table.prefix.as_ref().filter(|prefix| !must_wait(prefix)) {
            let fits = prefix.end() == listed && listed <= table_bytes;
            let compared = if sealed { prefix_bytes.min(8) } else { layout.header_bytes() };
            if fits && source.agrees(prefix, compared.min(listed))? {
                source.prefix_bytes = if sealed { prefix_bytes } else { listed };
            } else {
                source.prefix_bytes = 0;
                let path = prefix.listing.path.display();
                tracing::warn!(
                    "ignoring {path} until a reload: it is unreadable, or not from this {name}"
                );
            }
        }
        let first_code = source.fetcher.store.code_ids(layout.subtables());
        Ok(Header { layout, first_code, prefix_bytes: source.prefix_bytes, is_unchecked })
    }

    /// Fails if the table ends in zeros, as one does whose download was interrupted.
    fn check_end(&mut self, table_bytes: u64) -> Result<(), Stop> {
        if !is_table_size(table_bytes) {
            return Ok(());
        }
        let offset = table_bytes - Checksum::BYTES as u64;
        match self.words(offset, Purpose::Header)? {
            [0, 0] => Err(self.corrupt(offset, TRAILER_OF_ZEROS)),
            _ => Ok(()),
        }
    }

    /// The sizes of a table and of its prefix file. If the table is remote and cannot be read, a copy
    /// gives the first. The second is 0 if there is no prefix file, or if it is remote and cannot be read.
    fn sizes(fetcher: &mut Fetcher<'_>, table: &Table, reason: Reason) -> Result<(u64, u64), Stop> {
        let mut size = |file| fetcher.size(file, Layout::likely_header_bytes(table.name), reason);
        let prefix_bytes = table.prefix.as_ref().map_or(Ok(0), &mut size);
        let mut sizes = iter::once(&table.file).chain(table.copies()).map(size);
        let table_bytes = sizes.find(|size| *size != Err(Stop::Failed)).ok_or(Stop::Failed)??;
        match prefix_bytes {
            Err(stop) if stop == Stop::Pending || fetcher.is_look_ahead => Err(stop),
            known => Ok((table_bytes, known.unwrap_or(0))),
        }
    }

    /// Whether the first `bytes` bytes of the prefix file equal the table's, or pass its seal. A prefix
    /// file that cannot be read does not agree, unless the cause is only that the engine is overloaded.
    fn agrees(&mut self, prefix: &Arc<File>, bytes: u64) -> Result<bool, Stop> {
        let reason = self.reason(Purpose::Header);
        self.fetcher.prefetch(prefix, 0..bytes, reason);
        for offset in (0..bytes).step_by(SEGMENT_BYTES as usize) {
            let end = bytes.next_multiple_of(8).min(prefix.end()).min(offset + SEGMENT_BYTES);
            let mut ours = vec![0; (end - offset) as usize / 8];
            let mut theirs = ours.clone();
            if !prefix.is_sealed() {
                self.fetcher.gather(&self.table.file, offset, &mut ours, reason)?;
            }
            match self.fetcher.gather(prefix, offset, &mut theirs, reason) {
                Err(Stop::Pending) => return Err(Stop::Pending),
                Err(stop) if matches!(self.fetcher.error, Some(ProbeError::Overloaded)) => {
                    return Err(stop);
                }
                Ok(()) if prefix.is_sealed() || ours == theirs => {}
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    /// Reads on speculation the block of an index whose block lengths are pending. That saves one of
    /// a lookup's three rounds, which is worth the wrong guesses only across a network.
    #[cold]
    pub fn guess_block(&mut self, blocks: &Blocks, index: u64) {
        if self.table.file.listing.is_remote() {
            let before = mem::replace(&mut self.fetcher.speculating, true);
            let _ = blocks.prefetch_likely(self, index);
            self.fetcher.speculating = before;
        }
    }

    /// Notes that a block is really needed, so that reading it on speculation does not count as
    /// waste.
    #[inline]
    pub fn note_used(&mut self, block: Range<u64>) {
        let file = self.file_for(block.end);
        if let Fetcher { miss: Some(miss), speculating: false, .. } = self.fetcher {
            for at in [block.start, block.end - 1] {
                miss.note_used(SegmentKey::new(file.id, at));
            }
        }
    }

    /// The prefix file if it has all the bytes before `end`, or else the table's own file.
    #[inline]
    fn file_for(&self, end: u64) -> &'a Arc<File> {
        let prefix = self.table.prefix.as_ref().filter(|_| end <= self.prefix_bytes);
        prefix.unwrap_or(&self.table.file)
    }

    fn reason(&self, purpose: Purpose) -> Reason {
        Reason { table: self.table.name, purpose, speculative: self.fetcher.speculating }
    }

    /// The words at `offset`, if they lie in one segment and the block cache has that.
    #[inline(always)]
    pub fn cached<const N: usize>(&self, offset: u64) -> Option<[u64; N]> {
        match self.whole {
            Some(whole) => whole.words(offset),
            None => self.in_sets(offset),
        }
    }

    #[inline(never)]
    fn in_sets<const N: usize>(&self, offset: u64) -> Option<[u64; N]> {
        let key = SegmentKey::new(self.file_for(offset + 8 * N as u64).id, offset);
        let at = (offset % SEGMENT_BYTES) as usize / 8;
        (at + N <= SEGMENT_WORDS)
            .then(|| self.fetcher.store.cache.words(key, at, self.fetcher.stamp))?
    }

    /// The slow path of [`Source::words`], for words that are not cached or that lie in two
    /// segments.
    #[inline(never)]
    fn gather(&mut self, offset: u64, words: &mut [u64], purpose: Purpose) -> Result<(), Stop> {
        let (end, reason) = (offset + 8 * words.len() as u64, self.reason(purpose));
        if end > self.table.file.end() {
            return Err(self.corrupt(offset, "a longer file"));
        }
        // The last block lies in the prefix file only if that is the whole table.
        self.fetcher.is_on_flash = self.file_for(self.table.file.end()).device.is_fast();
        let file = self.file_for(end);
        let mut result = self.fetcher.gather(file, offset, words, reason);
        if result == Err(Stop::Failed) && file.role == Role::Prefix {
            result = self.fetcher.gather(&self.table.file, offset, words, reason);
        }
        for copy in self.table.copies() {
            if result == Err(Stop::Failed) {
                // If the copies fail too, the error to report is that of the table's own file.
                let first_cause = self.fetcher.error.take();
                result = self.fetcher.gather(copy, offset, words, reason);
                self.fetcher.error = first_cause;
            }
        }
        result
    }

    /// The segment in which the block at `offset` starts, and the number of its first line within
    /// that segment.
    #[inline]
    fn first_line(&self, offset: u64) -> (SegmentKey, usize) {
        let key = SegmentKey::new(self.file_for(offset + LINE_BYTES).id, offset);
        (key, (offset % SEGMENT_BYTES / LINE_BYTES) as usize)
    }
}

impl Source for TableSource<'_, '_> {
    #[inline(always)]
    fn words<const N: usize>(&mut self, offset: u64, purpose: Purpose) -> Result<[u64; N], Stop> {
        if let Some(words) = self.cached(offset) {
            return Ok(words);
        }
        let mut words = [0; N];
        self.gather(offset, &mut words, purpose).map(|()| words)
    }

    fn prefetch(&mut self, mut bytes: Range<u64>, purpose: Purpose) {
        // The length asked for a header is only an upper bound. Cut it off at the end of the prefix
        // file, so that it does not cause a needless read of the slow device.
        if purpose == Purpose::Header && bytes.start < self.prefix_bytes {
            bytes.end = bytes.end.min(self.prefix_bytes);
        }
        self.fetcher.prefetch(self.file_for(bytes.end), bytes, self.reason(purpose));
    }

    #[inline]
    fn warm(&mut self, bytes: Range<u64>, marks: bool) {
        if let Some(whole) = self.whole {
            return whole.warm(bytes, marks);
        }
        let (key, first) = self.first_line(bytes.start);
        let lines = bytes.end.div_ceil(LINE_BYTES) - bytes.start / LINE_BYTES;
        self.fetcher.store.cache.warm(key, first..first + lines as usize, marks);
    }

    #[cold]
    fn corrupt(&mut self, offset: u64, expected: &'static str) -> Stop {
        // The error names the table's own file. But an unverified prefix file may be to blame,
        // since a wrong byte in an index can show up only in the block that it leads to.
        if let Some(prefix) = &self.table.prefix
            && self.prefix_bytes > 0
            && !prefix.is_sealed()
        {
            let path = prefix.listing.path.display();
            tracing::warn!("the damage to {} may be in its prefix file, {path}", self.table.name);
        }
        self.fetcher.fail(self.table.name, &self.table.file, offset, Fault::Damaged(expected))
    }

    #[inline]
    fn marks(&mut self, offset: u64) -> Marks {
        if let Some(whole) = self.whole {
            return whole.marks(offset).unwrap_or_default();
        }
        let (key, line) = self.first_line(offset);
        self.fetcher.store.cache.marks(key, line, self.fetcher.stamp).unwrap_or_default()
    }

    fn keep_marks(&mut self, offset: u64, marks: &[u32]) {
        if let Some(whole) = self.whole {
            return whole.keep_marks(offset, marks);
        }
        let (key, line) = self.first_line(offset);
        self.fetcher.store.cache.keep_marks(key, line, marks);
    }
}
