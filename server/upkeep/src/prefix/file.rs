//! One prefix file: compares it with its table, and writes it.
//!
//! An old prefix is removed before its successor is begun, so the two never need room at once. It
//! is not cut in place, which would kill a server that has it mapped.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::FileExt,
    path::Path,
};

use anyhow::Context;
use syzring_files::verify::{Pass, PrefixReader, first_difference};

use crate::{
    check::Check,
    files::Table,
    jobs::Progress,
    partial::{self, Partial},
    version,
};

/// Removes any unfinished copy, and the prefix itself if it is longer than `bytes` or is not wanted
/// at all. Returns whether a prefix was removed.
pub fn make_room(prefix: &Path, bytes: u64) -> anyhow::Result<bool> {
    // An unfinished copy is not worth resuming, since even the largest prefix takes only seconds.
    if Partial::path_for(prefix).exists() {
        Partial::open(prefix)?.discard();
    }
    if bytes == 0 || partial::existing_bytes(prefix) > bytes { remove(prefix) } else { Ok(false) }
}

fn remove(prefix: &Path) -> anyhow::Result<bool> {
    match fs::remove_file(prefix) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(false),
        removed => removed.map(|()| true).context("cannot remove its prefix file"),
    }
}

/// Makes `prefix` hold the first `bytes` of `table`.
pub fn update(
    table: &Table,
    prefix: &Path,
    bytes: u64,
    progress: &mut Progress,
) -> anyhow::Result<&'static str> {
    if partial::existing_bytes(prefix) == bytes {
        if first_difference(prefix, &table.path, bytes, |it| progress.advance(it))?.is_none() {
            version::confirm(&table.path, prefix);
            return Ok("up to date");
        }
        // Either file may be the damaged one. If it is the table, the prefix has the only good copy
        // of those bytes, and must not be overwritten.
        require_intact(table).context("it differs from its prefix file, which is kept")?;
        progress.jump_to(0);
    }

    let mut original = PrefixReader::open(&table.path, bytes)?;
    remove(prefix)?;
    let mut file = Partial::open(prefix)?;
    file.truncate(0)?;
    while let Some(piece) = original.next_piece()? {
        file.append(piece)?;
        progress.advance(piece.len() as u64);
    }
    file.commit().map(|()| "written")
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
