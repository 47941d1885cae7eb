//! Reads a table from end to end, and computes the checksum that it should end with.
//!
//! The same pass can make the table's checksum file. Its CRCs then come from the very bytes that the
//! embedded checksum vouches for.

use std::{borrow::Borrow, fs::File, io};

use syzring_syzygy::table::{
    SEGMENT_BYTES, TableName,
    checksum::{CHUNK_BYTES, Checksum, ChunkDigest, City},
    is_table_size,
    seal::{self, SEGMENTS_PER_PAGE, Subject},
};

use super::{SealFolder, journal::Journal, uncached::read_aligned};
use crate::{
    buffer::{ALIGNMENT, Buffer},
    catalog::Version,
};

/// One pass over one table, chunk by chunk. The caller decides how much of a chunk to read at once,
/// and when.
pub struct Pass<F = File> {
    file: F,
    subject: Subject,
    /// One for each chunk that is done.
    digests: Vec<ChunkDigest>,
    is_sealing: bool,
    /// Those of the segments in the same chunks, but for the pages that have been taken.
    crcs: Vec<u32>,
    journal: Option<Journal>,
    /// Where the next chunk starts.
    offset: u64,
    /// How much of that chunk has been read, and its hash and CRCs so far.
    filled: usize,
    chunk: Option<(City, Vec<u32>)>,
    /// Holds those bytes, or only the last read's if `most_bytes` is set.
    buffer: Buffer,
    most_bytes: Option<usize>,
}

impl<F: Borrow<File>> Pass<F> {
    /// Reads the end of a table that is `bytes` long, for a pass that only verifies it. Fails if no
    /// table has this size.
    pub fn verifying(name: TableName, file: F, bytes: u64) -> io::Result<Pass<F>> {
        if !is_table_size(bytes) {
            return Err(io::Error::other(format!("no table has {bytes} bytes")));
        }
        let (mut buffer, len) = (Buffer::default(), (bytes % ALIGNMENT as u64) as usize);
        read_aligned(file.borrow(), bytes - len as u64, len, buffer.reserve(len))?;
        let trailer = *buffer.bytes()[..len].last_chunk().expect("a table's size");
        Ok(Pass {
            file,
            subject: Subject { name, bytes, trailer },
            digests: Vec::new(),
            is_sealing: false,
            crcs: Vec::new(),
            journal: None,
            offset: 0,
            buffer,
            filled: 0,
            chunk: None,
            most_bytes: None,
        })
    }

    /// Likewise, for a pass that also makes its checksum file.
    pub fn sealing(name: TableName, file: F, bytes: u64) -> io::Result<Pass<F>> {
        Ok(Pass { is_sealing: true, ..Pass::verifying(name, file, bytes)? })
    }

    /// Has it hold at most this much of a chunk, if a limit is given. It then has no
    /// [last chunk](Pass::last_chunk).
    pub fn holding(self, most_bytes: Option<usize>) -> Pass<F> {
        Pass { most_bytes, ..self }
    }

    pub fn file(&self) -> &File {
        self.file.borrow()
    }

    /// What a checksum file for this table must name.
    pub fn subject(&self) -> Subject {
        self.subject
    }

    /// How many bytes have been read.
    pub fn offset(&self) -> u64 {
        self.offset + self.filled as u64
    }

    /// How much of the next chunk has yet to be read.
    pub fn lacking(&self) -> usize {
        (self.subject.bytes - self.offset).min(CHUNK_BYTES as u64) as usize - self.filled
    }

    pub fn is_done(&self) -> bool {
        self.offset == self.subject.bytes
    }

    /// Makes one read of about `bytes`, and drops `turn` as soon as that has ended. Returns whether
    /// it has completed a chunk.
    pub fn advance<T>(&mut self, bytes: usize, turn: T) -> io::Result<bool> {
        let (offset, lacking) = (self.offset(), self.lacking());
        let bytes = bytes.min(self.most_bytes.unwrap_or(CHUNK_BYTES));
        let len = bytes.next_multiple_of(SEGMENT_BYTES as usize).min(lacking);
        let covered =
            |len: usize| (self.covered(offset + len as u64) - self.covered(offset)) as usize;
        let (hashed, to_hash) = (covered(len), covered(lacking));
        let room = match self.most_bytes {
            Some(_) => self.buffer.reserve(len),
            None => &mut self.buffer.reserve(self.filled + lacking)[self.filled..],
        };
        read_aligned(self.file.borrow(), offset, len, room)?;
        drop(turn);
        let (hash, crcs) = self.chunk.get_or_insert_with(|| (City::new(to_hash), Vec::new()));
        hash.update(&room[..hashed]);
        if self.is_sealing {
            crcs.extend(room[..len].chunks(SEGMENT_BYTES as usize).map(seal::crc));
        }
        self.filled += len;
        let is_whole = len > 0 && len == lacking;
        if is_whole {
            self.end_chunk();
        }
        Ok(is_whole)
    }

    /// The chunk that the last call of [`Pass::advance`] has completed.
    pub fn last_chunk(&self) -> &[u8] {
        assert!(self.most_bytes.is_none(), "it holds only a piece");
        &self.buffer.bytes()[..((self.offset - 1) % CHUNK_BYTES as u64) as usize + 1]
    }

    fn end_chunk(&mut self) {
        let (end, (hash, crcs)) = (self.offset(), self.chunk.take().expect("it has been read"));
        let is_covered = self.covered(end) > self.covered(self.offset);
        self.digests.extend(is_covered.then(|| ChunkDigest::of_pieces(hash)));
        self.crcs.extend(&crcs);
        (self.offset, self.filled) = (end, 0);
        if let Some(digest) = self.digests.last().filter(|_| !self.is_done()) {
            self.journal.take_if(|journal| journal.append(digest, &crcs).is_err());
        }
    }

    /// How many of the bytes before `offset` the checksum covers: all but itself.
    fn covered(&self, offset: u64) -> u64 {
        offset.min(self.subject.bytes - Checksum::BYTES as u64)
    }

    /// The checksum of the chunks that are done. At the end, an intact table's is its trailer.
    pub fn checksum(&self) -> Checksum {
        Checksum::of_chunks(&self.digests)
    }

    /// The next pages of the checksum file, as far as they are full. A caller who takes these spares
    /// the pass holding all of it.
    pub fn take_full_pages(&mut self) -> Vec<u8> {
        self.take_pages(self.crcs.len() - self.crcs.len() % SEGMENTS_PER_PAGE as usize)
    }

    /// Once it is done: all of the checksum file that has not been taken, and whether the table is
    /// intact.
    pub fn finish(&mut self) -> (Vec<u8>, bool) {
        self.journal.take().into_iter().for_each(Journal::remove);
        (self.take_pages(self.crcs.len()), self.checksum().0 == self.subject.trailer)
    }

    fn take_pages(&mut self, segments: usize) -> Vec<u8> {
        let taken_segments = self.offset.div_ceil(SEGMENT_BYTES) - self.crcs.len() as u64;
        let pages = self.crcs[..segments].chunks(SEGMENTS_PER_PAGE as usize);
        let pages = pages.zip(taken_segments / SEGMENTS_PER_PAGE..);
        let bytes = pages.flat_map(|(crcs, number)| seal::write_page(&self.subject, number, crcs));
        let bytes = bytes.collect();
        self.crcs.drain(..segments);
        bytes
    }

    /// The digests of the chunks that are done.
    pub fn digests(&self) -> &[ChunkDigest] {
        &self.digests
    }

    /// The CRCs of those chunks that are in no page that has been taken.
    pub fn crcs(&self) -> &[u32] {
        &self.crcs
    }

    /// Goes on from the offset, the digests and the CRCs that an earlier pass had between two chunks.
    /// Returns false, and does nothing, if they do not fit together.
    pub fn restore(&mut self, offset: u64, digests: Vec<ChunkDigest>, crcs: Vec<u32>) -> bool {
        let chunk_end = offset.div_ceil(CHUNK_BYTES as u64).saturating_mul(CHUNK_BYTES as u64);
        let taken_segments = offset.div_ceil(SEGMENT_BYTES).checked_sub(crcs.len() as u64);
        let fits = offset == chunk_end.min(self.subject.bytes)
            && digests.len() as u64 == self.covered(offset).div_ceil(CHUNK_BYTES as u64)
            && taken_segments.is_some_and(|it| !self.is_sealing || it % SEGMENTS_PER_PAGE == 0);
        if fits {
            (self.offset, self.digests, self.crcs, self.filled) = (offset, digests, crcs, 0);
            self.chunk = None;
        }
        fits
    }

    /// Goes on from where the journal of this version ends, and keeps it from now on. Call this before
    /// any read. Fails if the journal cannot be had.
    pub fn resume(&mut self, folder: &SealFolder, version: Version) -> io::Result<()> {
        let mut journal = Journal::of(folder, self.subject.name, version)?;
        let (digests, crcs) = journal.replay();
        if self.restore((digests.len() * CHUNK_BYTES) as u64, digests, crcs) {
            self.journal = Some(journal);
        }
        Ok(())
    }

    /// Whether it could be dropped and taken up again with little loss.
    pub fn has_journal(&self) -> bool {
        self.journal.is_some()
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_checksum_file_is_the_same_when_it_is_taken_in_parts_by_several_passes() {
        let mut table = vec![7; CHUNK_BYTES + 64_000];
        table[CHUNK_BYTES - 9000..][..20_000].fill(8);
        table.extend(Checksum::of(&table).0);
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&table).unwrap();
        let name = TableName::from_file_name("KRvK.rtbw").unwrap();
        let open = || Pass::sealing(name, &file, table.len() as u64).unwrap();

        let (mut pass, mut pages) = (open(), Vec::new());
        while !pass.is_done() {
            while !pass.advance(5_000_000, ()).unwrap() {}
            assert!(table[..pass.offset() as usize].ends_with(pass.last_chunk()));
            pages.extend(pass.take_full_pages());
            let earlier = std::mem::replace(&mut pass, open());
            let (offset, digests, crcs) = (earlier.offset, earlier.digests, earlier.crcs);
            assert!(!pass.restore(offset, digests.clone(), crcs[1..].to_vec()));
            assert!(pass.restore(offset, digests, crcs));
        }
        let (rest, is_intact) = pass.finish();
        let crcs = Vec::from_iter(table.chunks(SEGMENT_BYTES as usize).map(seal::crc));
        assert!(is_intact && pages.len() == SEGMENT_BYTES as usize);
        assert!([pages, rest].concat() == seal::write_file(&pass.subject(), &crcs));

        let mut frugal = open().holding(Some(100_000));
        while !frugal.is_done() {
            frugal.advance(usize::MAX, ()).unwrap();
        }
        assert!(frugal.buffer.bytes().len() < 120_000);
        assert!(frugal.finish() == (seal::write_file(&pass.subject(), &crcs), true));
    }
}
