//! One prefix file: checks it, and writes it.
//!
//! An old prefix is removed before its successor is begun, so the two never need room at once. It
//! is not cut in place, which would kill a server that has it mapped.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, bail};
use syzring_files::verify::{Pass, PrefixReader, first_difference};
use syzring_syzygy::table::{SEGMENT_BYTES, seal};

use crate::{
    check::Check,
    files::Table,
    jobs::Progress,
    partial::{self, Partial},
    turns::Turns,
    version,
};

pub const SUFFIX: &str = ".prefix";

/// A server closes removed files within a few seconds, or when its slowest request has ended.
const CLOSING_TIME: Duration = Duration::from_secs(60);

/// Removes the prefix if it is longer than `bytes`, and any unfinished copy that will not be resumed.
pub fn make_room(prefix: &Path, bytes: u64) -> anyhow::Result<()> {
    let (unfinished, present_bytes) = (Partial::path_for(prefix), partial::existing_bytes(prefix));
    let is_of_use =
        present_bytes == 0 && (1..=bytes).contains(&partial::existing_bytes(&unfinished));
    if unfinished.exists() && !is_of_use {
        Partial::open(prefix)?.discard();
    }
    if bytes == 0 || present_bytes > bytes { remove(prefix) } else { Ok(()) }
}

/// Waits until a folder has this much room. A removed file gives its own back only when it is closed.
pub fn await_room(folder: &Path, bytes: u64) -> anyhow::Result<()> {
    let start = Instant::now();
    while partial::require_room(folder, bytes).is_err() && start.elapsed() < CLOSING_TIME {
        thread::sleep(Duration::from_millis(100));
    }
    partial::require_room(folder, bytes)
        .context("a program seems to hold the removed files open; restart it, and run this again")
}

fn remove(prefix: &Path) -> anyhow::Result<()> {
    match fs::remove_file(prefix) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.context("cannot remove its prefix file"),
    }
}

/// The first `bytes` of a table, as the file `prefix`.
pub struct Copy<'a> {
    pub table: &'a Table,
    pub prefix: &'a Path,
    pub bytes: u64,
    /// A sound checksum file of the table. Without one, the copy is compared with the table.
    pub checksums: Option<&'a Path>,
    pub turns: &'a Turns,
}

impl Copy<'_> {
    /// Writes the file, unless it is there and sound.
    pub fn update(&self, progress: &mut Progress) -> anyhow::Result<&'static str> {
        let Copy { table, prefix, bytes, .. } = *self;
        if partial::existing_bytes(prefix) == bytes {
            if self.first_fault(prefix, progress)?.is_none() {
                version::confirm(&table.path, prefix);
                return Ok("up to date");
            }
            // Either file may be the damaged one. If it is the table, the prefix has the only good copy
            // of those bytes, and must not be overwritten.
            if self.checksums.is_none() {
                require_intact(table).context("it differs from its prefix file, which is kept")?;
            }
        }

        let mut original = PrefixReader::open(&table.path, bytes)?;
        remove(prefix)?;
        await_room(
            prefix.parent().unwrap_or(prefix),
            bytes.saturating_sub(partial::occupied_bytes(prefix)),
        )?;
        let mut file = Partial::open(prefix)?;
        let kept_bytes = file.len_bytes() - file.len_bytes() % SEGMENT_BYTES;
        file.truncate(kept_bytes)?;
        original.skip(kept_bytes);
        while let Some(piece) = self.turns.during(table, || original.next_piece())? {
            file.append(piece)?;
            progress.advance(piece.len() as u64);
        }
        file.sync()?;
        let Some(offset) = self.first_fault(&Partial::path_for(prefix), progress)? else {
            return file.commit().map(|()| "written");
        };
        file.discard();
        match self.checksums {
            // An earlier run may have copied another version, or have ended in a crash.
            _ if offset < kept_bytes => self.update(progress),
            Some(_) => bail!(
                "its copy fails the checksum at offset {offset}. If `syzring verify` finds the table \
                 damaged, `syzring download` mends it"
            ),
            None => bail!("its copy differs from it at offset {offset}"),
        }
    }

    /// Reads a copy back from its disk. What cannot be read there is at fault.
    fn first_fault(&self, copy: &Path, progress: &mut Progress) -> anyhow::Result<Option<u64>> {
        let Copy { table, bytes, .. } = *self;
        let Some(checksums) = self.checksums else {
            let advance = |bytes| self.turns.during(table, || progress.advance(bytes));
            return Ok(first_difference(copy, &table.path, bytes, advance)?);
        };
        let crcs = fs::read(checksums).context("cannot read its checksum file")?;
        // The engine uses no other segments of a sealed table's prefix than those that it can verify.
        let end = if bytes == table.bytes { bytes } else { bytes - bytes % SEGMENT_BYTES };
        let (mut copy, mut offset) = (PrefixReader::open(copy, end)?, 0);
        while offset < end {
            let Ok(Some(piece)) = copy.next_piece() else { return Ok(Some(offset)) };
            for segment in piece.chunks(SEGMENT_BYTES as usize) {
                if seal::crc_in(&crcs, offset) != Some(seal::crc(segment)) {
                    return Ok(Some(offset));
                }
                offset += segment.len() as u64;
            }
            progress.advance(piece.len() as u64);
        }
        Ok(None)
    }
}

fn require_intact(table: &Table) -> anyhow::Result<()> {
    let mut check = Check::open(Pass::verifying, table.name, &table.path, None)?;
    while check.next_chunk()?.is_some() {}
    check.finish()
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
        return Ok(first_difference(prefix, table, bytes, drop)?.is_none());
    }
    let len = bytes.min(SAMPLE_BYTES);
    let sample = |file: &File, offset| {
        let mut sample = vec![0; len as usize];
        file.read_exact_at(&mut sample, offset).map(|()| sample)
    };
    let agree = |offset| io::Result::Ok(sample(&files.0, offset)? == sample(&files.1, offset)?);
    Ok(agree(0)? && agree(bytes - len)?)
}
