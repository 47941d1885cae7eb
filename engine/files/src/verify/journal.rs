//! What a pass has done so far, so that it can go on after a restart.
//!
//! The file has one record for each whole chunk: its digest, the CRCs of its segments, and an XXH3 of
//! those that is seeded with the table's version and the chunk's number. Nothing is synced. A
//! record that is torn, or is about another version, only ends the replay.

use std::{
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::FileExt,
    path::PathBuf,
};

use syzring_syzygy::table::{
    SEGMENT_BYTES, TableName,
    checksum::{CHUNK_BYTES, ChunkDigest},
    seal,
};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::folder::{SealFolder, key, require_room};
use crate::catalog::Version;

const BODY_BYTES: usize = size_of::<ChunkDigest>() + 4 * CHUNK_BYTES / SEGMENT_BYTES as usize;
const RECORD_BYTES: usize = BODY_BYTES + 8;

pub(super) struct Journal {
    file: File,
    path: PathBuf,
    /// Names the table's version.
    fingerprint: u128,
    records: u64,
}

impl Journal {
    /// The journal of one version of a table. Fails unless there is room for its seal.
    pub(super) fn of(
        folder: &SealFolder,
        name: TableName,
        version: Version,
    ) -> io::Result<Journal> {
        let path = folder.file(name, ".journal");
        fs::create_dir_all(&folder.0)?;
        let begun = path.metadata().map_or(0, |journal| journal.len());
        require_room(&folder.0, seal::file_bytes(version.bytes).saturating_sub(begun))?;
        Journal::open(path, key(name, version))
    }

    /// Fails if another process has it open.
    fn open(path: PathBuf, fingerprint: u128) -> io::Result<Journal> {
        let file =
            File::options().read(true).write(true).create(true).truncate(false).open(&path)?;
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => Err(io::ErrorKind::ResourceBusy.into()),
            _ => Ok(Journal { file, path, fingerprint, records: 0 }),
        }
    }

    /// The digests and the CRCs that it holds. New records go after them.
    pub(super) fn replay(&mut self) -> (Vec<ChunkDigest>, Vec<u32>) {
        let (mut digests, mut crcs, mut record) = (Vec::new(), Vec::new(), [0; RECORD_BYTES]);
        while self.file.read_exact_at(&mut record, self.end()).is_ok()
            && let (body, hash) = record.split_at(BODY_BYTES)
            && hash == self.hash(body)
            && let Some((digest, rest)) = body.split_first_chunk()
        {
            digests.push(ChunkDigest(*digest));
            crcs.extend(rest.as_chunks().0.iter().map(|crc| u32::from_le_bytes(*crc)));
            self.records += 1;
        }
        (digests, crcs)
    }

    pub(super) fn append(&mut self, digest: &ChunkDigest, crcs: &[u32]) -> io::Result<()> {
        let mut record = digest.0.to_vec();
        record.extend(crcs.iter().flat_map(|crc| crc.to_le_bytes()));
        record.extend(self.hash(&record));
        require_room(&self.path, RECORD_BYTES as u64)?;
        self.file.write_all_at(&record, self.end())?;
        self.records += 1;
        Ok(())
    }

    pub(super) fn remove(self) {
        let _ = fs::remove_file(&self.path);
    }

    fn end(&self) -> u64 {
        self.records * RECORD_BYTES as u64
    }

    fn hash(&self, body: &[u8]) -> [u8; 8] {
        xxh3_64_with_seed(body, (self.fingerprint as u64).wrapping_add(self.records)).to_le_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replay_gives_the_records_before_any_damage_and_only_for_their_version() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("journal");
        let crcs = Vec::from_iter(0..3 * 2048);
        let mut journal = Journal::open(path.clone(), 1).unwrap();
        for (number, crcs) in (0..).zip(crcs.chunks(2048)) {
            journal.append(&ChunkDigest([number; 32]), crcs).unwrap();
        }
        journal.file.unlock().unwrap();
        let (whole, mut random) = (fs::read(&path).unwrap(), fastrand::Rng::with_seed(1));
        let replay = |bytes: &[u8], fingerprint| {
            fs::write(&path, bytes).unwrap();
            Journal::open(path.clone(), fingerprint).unwrap().replay()
        };
        let first = |count: usize| {
            let digests = (0..count as u8).map(|number| ChunkDigest([number; 32]));
            (digests.collect(), crcs[..count * 2048].to_vec())
        };
        assert_eq!((replay(&whole, 1), replay(&whole, 2)), (first(3), first(0)));
        for _ in 0..100 {
            let (at, mut flipped) = (random.usize(..whole.len()), whole.clone());
            flipped[at] ^= 1 << random.u8(..8);
            assert_eq!(replay(&flipped, 1), first(at / RECORD_BYTES), "a flip at {at}");
            assert_eq!(replay(&whole[..at], 1), first(at / RECORD_BYTES), "a cut at {at}");
        }
    }
}
