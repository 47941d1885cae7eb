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
use syzring_engine::internals::{Buffer, open_uncached, read_aligned};

use crate::{
    check::Check,
    jobs::Progress,
    partial::{self, Partial},
    version,
};

const READ_BYTES: u64 = 8 << 20;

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
    table: &Path,
    prefix: &Path,
    bytes: u64,
    progress: &mut Progress,
) -> anyhow::Result<&'static str> {
    if partial::existing_bytes(prefix) == bytes {
        if is_copy(prefix, table, bytes, |bytes| progress.advance(bytes))? {
            version::confirm(table, prefix);
            return Ok("up to date");
        }
        // Either file may be the damaged one. If it is the table, the prefix has the only good copy
        // of those bytes, and must not be overwritten.
        require_intact(table).context("it differs from its prefix file, which is kept")?;
        progress.jump_to(0);
    }

    let source = open_uncached(table)?;
    remove(prefix)?;
    let mut file = Partial::open(prefix)?;
    file.truncate(0)?;
    let mut buffer = Buffer::default();
    for (offset, len) in pieces(bytes) {
        file.append(read(&source, offset, len, &mut buffer)?)?;
        progress.advance(len as u64);
    }
    file.commit().map(|()| "written")
}

fn require_intact(table: &Path) -> anyhow::Result<()> {
    let mut check = Check::open(table, None)?;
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
        return is_copy(prefix, table, bytes, drop);
    }
    let len = bytes.min(SAMPLE_BYTES);
    let sample = |file: &File, offset| {
        let mut sample = vec![0; len as usize];
        file.read_exact_at(&mut sample, offset).map(|()| sample)
    };
    let agree = |offset| io::Result::Ok(sample(&files.0, offset)? == sample(&files.1, offset)?);
    Ok(agree(0)? && agree(bytes - len)?)
}

/// Compares `bytes` of both files as their disks have them. An unreadable prefix is no copy.
fn is_copy(
    prefix: &Path,
    table: &Path,
    bytes: u64,
    mut advance: impl FnMut(u64),
) -> anyhow::Result<bool> {
    let table = open_uncached(table)?;
    let Ok(prefix) = open_uncached(prefix) else { return Ok(false) };
    let [mut original, mut copy] = <[Buffer; 2]>::default();
    for (offset, len) in pieces(bytes) {
        let original = read(&table, offset, len, &mut original)?;
        if !read(&prefix, offset, len, &mut copy).is_ok_and(|copy| copy == original) {
            return Ok(false);
        }
        advance(len as u64);
    }
    Ok(true)
}

fn read<'a>(file: &File, offset: u64, len: usize, to: &'a mut Buffer) -> anyhow::Result<&'a [u8]> {
    let read = read_aligned(file, offset, len, to.reserve(len));
    read.map(|()| &to.bytes()[..len]).with_context(|| format!("cannot read at offset {offset}"))
}

/// The offsets and lengths of the reads that cover `bytes`.
fn pieces(bytes: u64) -> impl Iterator<Item = (u64, usize)> {
    let offsets = (0..bytes).step_by(READ_BYTES as usize);
    offsets.map(move |offset| (offset, (bytes - offset).min(READ_BYTES) as usize))
}
