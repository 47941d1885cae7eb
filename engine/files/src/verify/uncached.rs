//! Reads that go past the page cache, so that they neither evict what requests need nor mistake a
//! cached copy for what the disk holds.

use std::{
    fs::File,
    io,
    ops::Range,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

use rustix::{fs::OFlags, io::Errno};

use crate::buffer::{ALIGNMENT, Buffer};

const PIECE_BYTES: u64 = 8 << 20;

/// Opens a file with `O_DIRECT`. Where the file system has none, reads are ordinary ones.
pub fn open_uncached(path: &Path) -> io::Result<File> {
    match File::options().read(true).custom_flags(OFlags::DIRECT.bits() as i32).open(path) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::INVAL) => File::open(path),
        opened => opened,
    }
}

/// Reads `len` bytes from an aligned offset into an aligned part of a [`Buffer`]. It is an error if
/// the file ends sooner.
pub fn read_aligned(file: &File, offset: u64, len: usize, room: &mut [u8]) -> io::Result<()> {
    let (room, mut filled) = (&mut room[..len.next_multiple_of(ALIGNMENT)], 0);
    while filled < len {
        let at = offset + filled as u64;
        match file.read_at(&mut room[filled..], at) {
            Ok(0) => return Err(io::Error::other(format!("the file has shrunk to {at} bytes"))),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            read => filled += read?,
        }
    }
    Ok(())
}

/// Reads a part of a file, piece by piece.
pub struct PartReader {
    file: File,
    offset: u64,
    end: u64,
    buffer: Buffer,
}

impl PartReader {
    /// The part starts with a segment.
    pub fn open(path: &Path, part: Range<u64>) -> io::Result<PartReader> {
        let (file, end) = (open_uncached(path)?, part.end);
        Ok(PartReader { file, offset: part.start.min(end), end, buffer: Buffer::default() })
    }

    /// Gives `None` at the end.
    pub fn next_piece(&mut self) -> io::Result<Option<&[u8]>> {
        let (offset, len) = (self.offset, (self.end - self.offset).min(PIECE_BYTES) as usize);
        read_aligned(&self.file, offset, len, self.buffer.reserve(len)).map_err(|error| {
            io::Error::new(error.kind(), format!("cannot read at offset {offset}: {error}"))
        })?;
        self.offset += len as u64;
        Ok((len > 0).then(|| &self.buffer.bytes()[..len]))
    }
}

/// Where a prefix file stops being equal to its table within `part`, if it does. That starts with a
/// segment, and what cannot be read of the prefix differs. `turn` is told the size of each read of the
/// table, and its result is held during that.
///
/// # Errors
///
/// If the table cannot be read.
pub fn first_difference<T>(
    prefix: &Path,
    table: &Path,
    part: Range<u64>,
    mut turn: impl FnMut(u64) -> T,
) -> io::Result<Option<u64>> {
    let (mut table, mut offset) = (PartReader::open(table, part.clone())?, part.start);
    let Ok(mut prefix) = PartReader::open(prefix, part.clone()) else { return Ok(Some(offset)) };
    while offset < part.end {
        let turn = turn(PIECE_BYTES.min(part.end - offset));
        let original = table.next_piece()?.unwrap_or_default();
        drop(turn);
        let copy = prefix.next_piece().ok().flatten().unwrap_or_default();
        if copy != original {
            let equal_bytes = copy.iter().zip(original).take_while(|(a, b)| a == b).count();
            return Ok(Some(offset + equal_bytes as u64));
        }
        offset += original.len() as u64;
    }
    Ok(None)
}
