//! One prefix file: checks it, and writes it.
//!
//! An old prefix may have the only good copy of some bytes that its successor is to have. So it
//! stays until that has passed, or else until the table has shown that it has those bytes too.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

use anyhow::{Context, anyhow, ensure};
use syzring_files::verify::{PartReader, Pass, first_difference};
use syzring_syzygy::table::{SEGMENT_BYTES, seal};

use super::room;
use crate::{
    check::Check,
    files::Table,
    jobs::Progress,
    partial::{self, Partial},
    turns::Turns,
    version,
};

pub const SUFFIX: &str = ".prefix";

/// The first `bytes` of a table, as the file `prefix`, which is no longer than that.
pub struct Copy<'a> {
    pub table: &'a Table,
    pub prefix: &'a Path,
    pub bytes: u64,
    /// The table's checksum file. Without one, the copy is compared with the table.
    pub crcs: Option<Vec<u8>>,
    /// The largest old prefix for which there is room beside the new one.
    pub slack_bytes: u64,
    pub turns: &'a Turns,
}

impl Copy<'_> {
    /// Writes the file, unless it is there and sound.
    pub fn update(&self, progress: &mut Progress) -> anyhow::Result<&'static str> {
        let Copy { table, prefix, bytes, .. } = *self;
        let old_bytes = partial::existing_bytes(prefix);
        if old_bytes == bytes || (old_bytes > 0 && self.crcs.is_none()) {
            let is_sound = self.first_fault(prefix, old_bytes, progress)?.is_none();
            if is_sound && old_bytes == bytes {
                version::confirm(&table.path, prefix);
                return Ok("up to date");
            } else if !is_sound && self.crcs.is_none() {
                self.require_intact().context("it differs from its prefix file, which is kept")?;
            }
            if !is_sound {
                tracing::warn!("{} is damaged, or of another version", prefix.display());
            }
        }
        if old_bytes > self.slack_bytes {
            if self.crcs.is_some()
                && let Some(offset) = self.first_fault(&table.path, old_bytes, progress)?
            {
                return Err(damaged_at(offset).context("its prefix file is kept"));
            }
            room::remove(prefix)?;
        }
        let lacking = bytes.saturating_sub(partial::existing_bytes(&Partial::path_for(prefix)));
        room::wait_for(prefix.parent().unwrap_or(prefix), lacking)?;
        self.write(progress).map(|()| "written")
    }

    /// Of a damaged table, it keeps what comes before the damage, if that is more than there was.
    fn write(&self, progress: &mut Progress) -> anyhow::Result<()> {
        let mut file = Partial::open(self.prefix)?;
        let resumed_bytes = file.len_bytes() - file.len_bytes() % SEGMENT_BYTES;
        file.truncate(resumed_bytes)?;
        let table_verdict = self.copy_rest(&mut file, progress)?;
        if table_verdict.is_err() && file.len_bytes() <= partial::existing_bytes(self.prefix) {
            file.discard();
            return table_verdict;
        }
        file.sync()?;
        let fault =
            self.first_fault(&Partial::path_for(self.prefix), file.len_bytes(), progress)?;
        let Some(offset) = fault else { return file.commit().and(table_verdict) };
        file.discard();
        // An earlier run may have copied another version, or have ended in a crash.
        ensure!(offset < resumed_bytes, "its copy does not read back right at offset {offset}");
        self.write(progress)
    }

    /// The inner error is a fault of the table, before which the copy has ended.
    fn copy_rest(
        &self,
        file: &mut Partial,
        progress: &mut Progress,
    ) -> anyhow::Result<anyhow::Result<()>> {
        let Copy { table, prefix, bytes, .. } = *self;
        let mut offset = file.len_bytes();
        // Only whole segments can be checked, and another program's prefix may end within one.
        let end = bytes.next_multiple_of(SEGMENT_BYTES).min(table.bytes);
        let mut append =
            |part: &[u8]| file.append(&part[..part.len().min((bytes - file.len_bytes()) as usize)]);
        let mut original = PartReader::open(&table.path, offset..end)?;
        while offset < end {
            let turn = self.turns.take(table);
            let mut rest = match original.next_piece() {
                Ok(piece) => piece.unwrap_or_default(),
                Err(error) => return Ok(Err(error.into())),
            };
            drop(turn);
            progress.advance(rest.len() as u64);
            while let Some(bad) = self.first_bad_segment(offset, rest) {
                let (good, from_bad) = rest.split_at((bad - offset) as usize);
                append(good)?;
                let mut spare = vec![0; from_bad.len().min(SEGMENT_BYTES as usize)];
                let read = File::open(prefix).and_then(|old| old.read_exact_at(&mut spare, bad));
                if read.is_err() || self.first_bad_segment(bad, &spare).is_some() {
                    return Ok(Err(damaged_at(bad)));
                }
                tracing::warn!("{}: {}", table.path.display(), damaged_at(bad));
                append(&spare)?;
                (rest, offset) = (&from_bad[spare.len()..], bad + spare.len() as u64);
            }
            append(rest)?;
            offset += rest.len() as u64;
        }
        Ok(Ok(()))
    }

    /// Of the segments that start at `offset`, if there are checksums.
    fn first_bad_segment(&self, offset: u64, segments: &[u8]) -> Option<u64> {
        let (crcs, size) = (self.crcs.as_ref()?, SEGMENT_BYTES as usize);
        let mut segments = (offset..).step_by(size).zip(segments.chunks(size));
        segments
            .find(|&(at, bytes)| seal::crc_in(crcs, at) != Some(seal::crc(bytes)))
            .map(|it| it.0)
    }

    /// Reads the first `bytes` of a copy from its disk. What cannot be read there is at fault.
    fn first_fault(
        &self,
        copy: &Path,
        bytes: u64,
        progress: &mut Progress,
    ) -> anyhow::Result<Option<u64>> {
        let table = self.table;
        let sealed_bytes = match self.crcs {
            None => 0,
            Some(_) if bytes == table.bytes => bytes,
            Some(_) => bytes - bytes % SEGMENT_BYTES,
        };
        let (mut reader, mut offset) = (PartReader::open(copy, 0..sealed_bytes)?, 0);
        while offset < sealed_bytes {
            let turn = (copy == table.path).then(|| self.turns.take(table));
            let Ok(Some(piece)) = reader.next_piece() else { return Ok(Some(offset)) };
            drop(turn);
            if let bad @ Some(_) = self.first_bad_segment(offset, piece) {
                return Ok(bad);
            }
            offset += piece.len() as u64;
            progress.advance(piece.len() as u64);
        }
        let turn = |bytes| {
            progress.advance(bytes);
            self.turns.take(table)
        };
        Ok(first_difference(copy, &table.path, sealed_bytes..bytes, turn)?)
    }

    fn require_intact(&self) -> anyhow::Result<()> {
        let table = self.table;
        let mut check = Check::open(Pass::verifying, table.name, &table.path, None)?;
        while check.next_chunk_paced(|left_bytes| (left_bytes, self.turns.take(table)))?.is_some() {
        }
        check.finish()
    }
}

fn damaged_at(offset: u64) -> anyhow::Error {
    anyhow!("it fails its checksum file at offset {offset}, which `syzring download` can mend")
}

/// Whether a prefix file was made from this version of a table.
///
/// Only the two ends of the prefix are compared, which misses damage in between. But if the table
/// has changed since the prefix was written, all of the prefix is compared.
pub fn belongs_to(prefix: &Path, table: &Path) -> anyhow::Result<bool> {
    const SAMPLE_BYTES: u64 = 64 << 10;
    let files = (File::open(prefix)?, File::open(table)?);
    let bytes = files.0.metadata()?.len();
    if bytes > files.1.metadata()?.len() {
        return Ok(false);
    }
    if version::is_newer(table, prefix)? {
        return Ok(first_difference(prefix, table, 0..bytes, drop)?.is_none());
    }
    let len = bytes.min(SAMPLE_BYTES);
    let sample = |file: &File, offset| {
        let mut sample = vec![0; len as usize];
        file.read_exact_at(&mut sample, offset).map(|()| sample)
    };
    let agree = |offset| io::Result::Ok(sample(&files.0, offset)? == sample(&files.1, offset)?);
    Ok(agree(0)? && agree(bytes - len)?)
}
