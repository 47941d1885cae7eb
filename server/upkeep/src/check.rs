//! The engine's pass over one table, as the commands run it: with a SHA-256 hash if there is a list,
//! and with a [`Checkpoint`] from which another process can go on.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, ensure};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256, digest::common::hazmat::SerializableState};
use syzring_engine::TableName;
use syzring_files::{
    catalog::inspect::index_ends,
    verify::{Pass, open_uncached, put_in_doubt},
};
use syzring_syzygy::table::{
    checksum::{Checksum, ChunkDigest},
    is_table_size,
};

use super::{sha256::Sum, version::Version};

/// One pass over one table. Call `next_chunk` until it gives `None`, and then `finish`.
pub struct Check {
    path: PathBuf,
    pub pass: Pass,
    subject: Subject,
    sha256: Option<Sha256>,
}

/// What a check can find out about a table. Any other error means that it could not tell.
#[derive(Debug, thiserror::Error)]
pub enum Finding {
    #[error("{0}")]
    Damaged(String),
    #[error("intact, but not the file in the list: its SHA-256 is {0}")]
    Unlisted(String),
    #[error("the table changed while it was read")]
    Changed,
}

/// The exact file that is checked, and the hashes that it must match. Saved work counts only for
/// the same subject.
#[derive(Clone, Serialize, Deserialize)]
pub struct Subject {
    #[serde(flatten)]
    pub version: Version,
    /// The checksum that is embedded at the end of the table.
    #[serde(with = "hex")]
    pub trailer: [u8; Checksum::BYTES],
    /// The acceptable SHA-256 hashes in hexadecimal, with spaces between them.
    sha256: Option<String>,
}

impl Subject {
    /// Whether work that was done on this subject counts for `now`.
    pub fn is_still(&self, now: &Subject) -> bool {
        self.version.is_still(&now.version)
            && (self.trailer, &self.sha256) == (now.trailer, &now.sha256)
    }
}

/// The state of a [`Check`] between two chunks, as it is saved in state files.
#[derive(Clone, Serialize, Deserialize)]
pub struct Checkpoint {
    pub subject: Subject,
    pub offset: u64,
    #[serde(with = "hex")]
    digests: Vec<u8>,
    #[serde(with = "hex")]
    sha256: Vec<u8>,
}

impl Check {
    /// `begin` is [`Pass::verifying`] or [`Pass::sealing`]. With `sha256`, the table must also have one
    /// of those hashes.
    pub fn open(
        begin: fn(TableName, File, u64) -> io::Result<Pass>,
        name: TableName,
        path: &Path,
        sha256: Option<Vec<Sum>>,
    ) -> anyhow::Result<Check> {
        let file = open_uncached(path).context("cannot open the table")?;
        let version = Version::of(&file.metadata()?);
        let bytes = version.bytes;
        ensure!(
            is_table_size(bytes),
            Finding::Damaged(format!("truncated or not a table: no table has {bytes} bytes"))
        );

        let pass = begin(name, file, bytes).context("cannot read the table's end")?;
        let trailer = pass.subject().trailer;
        let listed = sha256.map(|sums| Vec::from_iter(sums.iter().map(hex::encode)).join(" "));
        Ok(Check {
            path: path.to_owned(),
            pass,
            sha256: listed.is_some().then(Sha256::new),
            subject: Subject { version, trailer, sha256: listed },
        })
    }

    pub fn subject(&self) -> &Subject {
        &self.subject
    }

    /// How many bytes are done.
    pub fn offset(&self) -> u64 {
        self.pass.offset()
    }

    /// Reads and hashes the next chunk, in one read. `None` at the end.
    pub fn next_chunk(&mut self) -> anyhow::Result<Option<&[u8]>> {
        self.next_chunk_paced(|left_bytes| (left_bytes, ()))
    }

    /// Like `next_chunk`, but in several reads. Before each, `pace` is given the number of bytes
    /// left in the chunk, and returns how many to read, and a turn that is held during the read.
    pub fn next_chunk_paced<T>(
        &mut self,
        mut pace: impl FnMut(usize) -> (usize, T),
    ) -> anyhow::Result<Option<&[u8]>> {
        while !self.pass.is_done() {
            let ((bytes, turn), at) = (pace(self.pass.lacking()), self.offset());
            let is_whole = self.pass.advance(bytes, turn);
            if is_whole.with_context(|| format!("cannot read at offset {at}"))? {
                let chunk = self.pass.last_chunk();
                self.sha256.iter_mut().for_each(|sha256| sha256.update(chunk));
                return Ok(Some(chunk));
            }
        }
        Ok(None)
    }

    /// The verdict, once every chunk has been read.
    pub fn finish(&self) -> anyhow::Result<()> {
        self.finish_on_trust()?;
        let (found, stored) = (self.pass.checksum(), Checksum(self.subject.trailer));
        ensure!(
            found == stored,
            Finding::Damaged(format!("damaged: its checksum is {found}, and should be {stored}"))
        );
        if let Some((sha256, listed)) = self.sha256.clone().zip(self.subject.sha256.as_ref()) {
            let found = hex::encode(sha256.finalize());
            ensure!(listed.contains(&found), Finding::Unlisted(found));
        }
        Ok(())
    }

    /// Requires only that all the chunks came from the version of the file that its path has now.
    pub fn finish_on_trust(&self) -> anyhow::Result<()> {
        let now = Version::at(&self.path).context("cannot find the table again")?;
        ensure!(now == self.subject.version, Finding::Changed);
        Ok(())
    }

    /// Requires that the file begins as a table of its name does. A checksum does not cover the name.
    pub fn header(&self) -> anyhow::Result<()> {
        let name = self.pass.subject().name;
        match File::open(&self.path).and_then(|file| index_ends(name, &file)) {
            Ok(_) => Ok(()),
            Err(error) if error.raw_os_error().is_some() => {
                Err(error).context("cannot read the header")
            }
            Err(error) => Err(Finding::Damaged(format!("not a usable {name}: {error}")).into()),
        }
    }

    pub fn checkpoint(&self) -> Checkpoint {
        Checkpoint {
            subject: self.subject.clone(),
            offset: self.offset(),
            digests: self.pass.digests().iter().flat_map(|digest| digest.0).collect(),
            sha256: self.sha256.iter().flat_map(SerializableState::serialize).collect(),
        }
    }

    /// How long to leave between checkpoints. A checkpoint grows with the offset, up to half a
    /// megabyte, so the interval grows too and keeps the writes to a few kilobytes a second.
    pub fn checkpoint_interval(&self) -> Duration {
        Duration::from_millis(1000 + 10 * self.pass.digests().len() as u64)
    }

    /// Goes on from a checkpoint, and says whether it could: the file may have changed since. A
    /// pass that seals also needs the [`Pass::crcs`] of that time.
    pub fn resume(&mut self, from: &Checkpoint, crcs: Vec<u32>) -> bool {
        let digests = from.digests.as_chunks().0.iter().copied().map(ChunkDigest).collect();
        let saved = from.sha256.as_slice().try_into().ok();
        let sha256 = saved.and_then(|saved| Sha256::deserialize(saved).ok());
        let fits = from.subject.is_still(&self.subject)
            && sha256.is_some() == self.sha256.is_some()
            && self.pass.restore(from.offset, digests, crcs);
        if fits {
            self.sha256 = sha256;
        }
        fits
    }
}

/// If the verdict is damage, keeps the table from answering unchecked in any program of this user.
pub fn remember(name: TableName, table: &Path, verdict: &anyhow::Result<()>) {
    if let Err(error) = verdict
        && let Some(Finding::Damaged(_)) = error.downcast_ref()
    {
        // A seal folder that cannot be written is no error.
        let _ = put_in_doubt(name, table);
    }
}

#[cfg(test)]
mod tests {
    use syzring_syzygy::table::checksum::CHUNK_BYTES;

    use super::*;

    #[test]
    fn a_check_can_be_handed_on_after_every_chunk_but_not_to_another_file() {
        let mut table = vec![7; CHUNK_BYTES + 640];
        table.extend(Checksum::of(&table).0);
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, &table).unwrap();
        let name = TableName::from_file_name("KRvK.rtbw").unwrap();
        let sums = Some(vec![Sha256::digest(&table).into()]);
        let open = || Check::open(Pass::verifying, name, file.path(), sums.clone()).unwrap();

        let mut check = open();
        while check.next_chunk_paced(|_| (5_000_000, ())).unwrap().is_some() {
            let saved = serde_json::to_string(&check.checkpoint()).unwrap();
            check = open();
            assert!(check.resume(&serde_json::from_str(&saved).unwrap(), Vec::new()));
        }
        check.finish().unwrap();

        file.as_file().set_modified(std::time::UNIX_EPOCH).unwrap();
        assert!(check.finish().is_err());
        assert!(!open().resume(&check.checkpoint(), Vec::new()));
    }
}
