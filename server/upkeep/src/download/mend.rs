//! Fetches a table's bad segments, and writes them where they belong.
//!
//! This is the one place where a table is written to in place. Only a segment that is bad is written,
//! and only with bytes that match its checksum. So neither a kill nor a mirror with another version
//! leaves the table worse, and a server may go on reading it.

use std::{
    fs::{File, Permissions},
    io,
    ops::Range,
    os::unix::fs::{FileExt, MetadataExt, PermissionsExt},
    path::Path,
};

use anyhow::{Context, ensure};
use bytesize::ByteSize;
use rustix::fs::{FallocateFlags, fallocate};
use syzring_positions::permission::may_create_in;
use syzring_remote::MirrorError;
use syzring_syzygy::table::{SEGMENT_BYTES, seal};

use super::{
    damage::{Damage, is_bad_sector},
    layout::Layout,
    plan::Wanted,
};
use crate::names;

/// A request takes about as long as receiving this much: 40 ms at 100 MB a second.
const REQUEST_BYTES: u64 = 4 << 20;

/// Mends every bad segment, or fails. The table has yet to be verified.
pub fn mend(
    path: &Path,
    wanted: &Wanted,
    mut damage: Damage,
    layout: &Layout,
) -> anyhow::Result<()> {
    let count = damage.segments.len();
    let mut from = |unrounded| patch(path, wanted, unrounded, &mut damage, layout);
    let fetched_bytes = match from(wanted.unrounded) {
        // Nothing but its checksums tells which of the two the table is.
        Err(error) if names::has_unrounded_twin(wanted.name) && !is_transient(&error) => {
            from(!wanted.unrounded)
                .map_err(|other| if is_transient(&other) { other } else { error })
        }
        outcome => outcome,
    }?;
    let (path, fetched) = (path.display(), ByteSize(fetched_bytes));
    tracing::warn!("{path}: bad segments: {count}, fetched: {fetched}; verifying it again");
    Ok(())
}

/// Whether the mirror has failed in a way that says nothing about what it has.
pub fn is_transient(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(MirrorError::is_transient)
}

/// Mends from one of the mirror's files, until that proves to be another version. Takes each mended
/// segment out of `damage`, and returns how many bytes it has asked for.
fn patch(
    path: &Path,
    wanted: &Wanted,
    unrounded: bool,
    Damage { table, table_bytes, segments }: &mut Damage,
    layout: &Layout,
) -> anyhow::Result<u64> {
    const OTHER_VERSION: &str = "the mirror's file does not match the checksum file";
    let parts = parts(segments.keys().copied(), *table_bytes);
    let parts = parts.context("too much of it is damaged")?;
    let asked_bytes = parts.iter().map(|part| part.end - part.start).sum();
    let source = layout.find(wanted.name, unrounded)?;
    ensure!(source.bytes == *table_bytes, OTHER_VERSION);
    let file = open_to_write(path, table).context("cannot write to it")?;

    let mut segment = Vec::new();
    layout.mirror.fetch(&source.path, source.bytes, parts, |mut at, mut bytes| {
        while !bytes.is_empty() {
            let start = at - segment.len() as u64;
            let end = source.bytes.min(start + SEGMENT_BYTES);
            let (piece, rest) = bytes.split_at(bytes.len().min((end - at) as usize));
            segment.extend_from_slice(piece);
            (at, bytes) = (at + piece.len() as u64, rest);
            if at < end {
                break;
            } else if let Some(crcs) = segments.get(&start) {
                ensure!(crcs.contains(&seal::crc(&segment)), OTHER_VERSION);
                let written = write_segment(&file, start, &segment);
                written.with_context(|| format!("cannot write at offset {start}"))?;
                segments.remove(&start);
            }
            segment.clear();
        }
        Ok(())
    })?;
    file.sync_data().context("cannot write to it")?;
    Ok(asked_bytes)
}

/// What to ask for to get the segments at these offsets, unless that costs over half of what the whole
/// table does. Neighbours share a request if the gap costs less than another would.
fn parts(offsets: impl Iterator<Item = u64>, table_bytes: u64) -> Option<Vec<Range<u64>>> {
    // A small table is soon fetched either way, so there the bytes count for more than the time.
    let request_bytes = REQUEST_BYTES.min(table_bytes / 1000);
    let mut parts: Vec<Range<u64>> = Vec::new();
    for start in offsets {
        let end = table_bytes.min(start + SEGMENT_BYTES);
        match parts.last_mut() {
            Some(last) if start - last.end <= request_bytes => last.end = end,
            _ => parts.push(start..end),
        }
    }
    let cost: u64 = parts.iter().map(|part| part.end - part.start + request_bytes).sum();
    (cost <= table_bytes / 2 + SEGMENT_BYTES).then_some(parts)
}

/// Opens the file that `table` reads. If it is read-only in a folder where we could replace it anyway,
/// its owner may write to it for just the moment of opening.
fn open_to_write(path: &Path, table: &File) -> io::Result<File> {
    let (path, metadata) = (path.canonicalize()?, table.metadata()?);
    let open = || File::options().write(true).open(&path);
    let file = open().or_else(|refusal| {
        let is_ours = refusal.kind() == io::ErrorKind::PermissionDenied
            && path.parent().is_some_and(|folder| may_create_in(folder).is_ok())
            && table.set_permissions(Permissions::from_mode(metadata.mode() | 0o200)).is_ok();
        if !is_ours {
            return Err(refusal);
        }
        let opened = open();
        table.set_permissions(metadata.permissions()).and(opened)
    })?;
    let is_same = file.metadata()?.ino() == metadata.ino();
    is_same.then_some(file).ok_or_else(|| io::Error::other("another file has taken its place"))
}

/// The kernel writes whole blocks without reading them, so a bad sector is no obstacle. But a table's
/// last block is never whole. If that cannot be read, it is given up first.
fn write_segment(file: &File, offset: u64, segment: &[u8]) -> io::Result<()> {
    match file.write_all_at(segment, offset) {
        Err(error) if is_bad_sector(&error) => {
            let hole = FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE;
            fallocate(file, hole, offset, SEGMENT_BYTES).map_err(|_| error)?;
            file.write_all_at(segment, offset)
        }
        written => written,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_share_a_request_and_scattered_damage_takes_a_bounded_number() {
        const TABLE_BYTES: u64 = (128 << 30) + 16;
        let offsets = [0, 8192, 4 << 20, 9 << 20, 128 << 30];
        let expected = [0..(4 << 20) + 8192, 9 << 20..(9 << 20) + 8192, 128 << 30..TABLE_BYTES];
        assert_eq!(parts(offsets.into_iter(), TABLE_BYTES).unwrap(), expected);

        let every = |bytes| parts((0..TABLE_BYTES).step_by(bytes), TABLE_BYTES).map(|it| it.len());
        assert_eq!([1 << 20, 8 << 20, 16 << 20].map(every), [None, None, Some(8193)]);
    }
}
