//! A pass that also makes the table's checksum file, in memory.
//!
//! The CRCs come from the very bytes that the embedded checksum vouches for.

use std::{borrow::Borrow, fs::File, io, os::unix::fs::FileExt};

use syzring_syzygy::table::{
    SEGMENT_BYTES, TableName,
    checksum::CHUNK_BYTES,
    seal::{self, Subject},
};

use super::{Pass, journal::Journal};

pub struct Sealing<F = File> {
    pass: Pass<F>,
    name: TableName,
    /// Those of the segments in the chunks that are done.
    crcs: Vec<u32>,
    journal: Option<Journal>,
}

impl<F: Borrow<File>> Sealing<F> {
    /// Reads the end of a table that is `bytes` long.
    pub fn new(name: TableName, file: F, bytes: u64) -> io::Result<Sealing<F>> {
        Ok(Sealing { pass: Pass::new(file, bytes)?, name, crcs: Vec::new(), journal: None })
    }

    pub fn file(&self) -> &File {
        self.pass.file()
    }

    /// What a checksum file for this table must name.
    pub fn subject(&self) -> Subject {
        Subject { name: self.name, bytes: self.pass.bytes(), trailer: self.pass.trailer().0 }
    }

    /// Goes on from where a journal ends, and keeps it from now on. Call this before any read.
    pub fn resume(&mut self, mut journal: Journal) {
        let (digests, crcs) = journal.replay();
        if self.pass.resume((digests.len() * CHUNK_BYTES) as u64, digests) {
            (self.crcs, self.journal) = (crcs, Some(journal));
        }
    }

    /// Whether it could be dropped and taken up again with little loss.
    pub fn has_journal(&self) -> bool {
        self.journal.is_some()
    }

    /// How many bytes have been read.
    pub fn offset(&self) -> u64 {
        self.pass.offset()
    }

    pub fn is_done(&self) -> bool {
        self.pass.lacking() == 0
    }

    /// Makes one read of about `bytes`, and drops `turn` as soon as that has ended. Returns whether
    /// it completed a chunk.
    pub fn advance<T>(&mut self, bytes: usize, turn: T) -> io::Result<bool> {
        self.pass.read(bytes)?;
        drop(turn);
        let (Some(chunk), known) = (self.pass.take_chunk(), self.crcs.len()) else {
            return Ok(false);
        };
        self.crcs.extend(chunk.chunks(SEGMENT_BYTES as usize).map(seal::crc));
        if let Some(digest) = self.pass.digests().last().filter(|_| !self.is_done()) {
            self.journal.take_if(|journal| journal.append(digest, &self.crcs[known..]).is_err());
        }
        Ok(true)
    }

    /// Once it is done: the checksum file of the bytes that were read, and whether they are intact.
    pub fn finish(&mut self) -> (Vec<u8>, bool) {
        self.journal.take().into_iter().for_each(Journal::remove);
        (seal::write_file(&self.subject(), &self.crcs), self.pass.checksum() == self.pass.trailer())
    }
}

/// Where the first `bytes` of a prefix file stop being those of an intact table, if they do.
pub fn first_difference(prefix: &File, table: &File, bytes: u64) -> io::Result<Option<u64>> {
    const STEP_BYTES: u64 = 1 << 20;
    for offset in (0..bytes).step_by(STEP_BYTES as usize) {
        let read = |file: &File| {
            let mut piece = vec![0; (bytes - offset).min(STEP_BYTES) as usize];
            file.read_exact_at(&mut piece, offset).map(|()| piece)
        };
        if let Some(at) = read(prefix)?.iter().zip(&read(table)?).position(|(a, b)| a != b) {
            return Ok(Some(offset + at as u64));
        }
    }
    Ok(None)
}
