//! Reads a table from end to end, and computes the checksum that it should end with.

use std::{
    borrow::Borrow,
    fs::File,
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

use rustix::{fs::OFlags, io::Errno};
use syzring_syzygy::table::{
    checksum::{CHUNK_BYTES, Checksum, ChunkDigest},
    is_table_size,
};

use crate::buffer::{ALIGNMENT, Buffer};

/// Opens a file past the page cache, so that a pass over terabytes neither evicts what requests need
/// nor mistakes a cached copy for what the disk holds. Where the file system has no `O_DIRECT`, reads
/// are ordinary ones.
///
/// # Errors
///
/// If it cannot be opened.
pub fn open_uncached(path: &Path) -> io::Result<File> {
    match File::options().read(true).custom_flags(OFlags::DIRECT.bits() as i32).open(path) {
        Err(error) if Errno::from_io_error(&error) == Some(Errno::INVAL) => File::open(path),
        opened => opened,
    }
}

/// Reads `len` bytes from an aligned offset into an aligned part of a [`Buffer`].
///
/// # Errors
///
/// If a read fails, or the file ends sooner.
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

/// One pass over one table, chunk by chunk. The caller decides how much of a chunk to
/// [read](Pass::read) at once, and when.
pub struct Pass<F = File> {
    file: F,
    bytes: u64,
    trailer: Checksum,
    /// One for each chunk that is done.
    digests: Vec<ChunkDigest>,
    /// Where the next chunk starts.
    offset: u64,
    /// Holds the first `filled` bytes of that chunk.
    buffer: Buffer,
    filled: usize,
}

impl<F: Borrow<File>> Pass<F> {
    /// Reads the end of a table that is `bytes` long.
    ///
    /// # Errors
    ///
    /// If that fails, or no table has this size.
    pub fn new(file: F, bytes: u64) -> io::Result<Pass<F>> {
        if !is_table_size(bytes) {
            return Err(io::Error::other(format!("no table has {bytes} bytes")));
        }
        let (mut buffer, len) = (Buffer::default(), (bytes % ALIGNMENT as u64) as usize);
        read_aligned(file.borrow(), bytes - len as u64, len, buffer.reserve(len))?;
        let trailer = Checksum(*buffer.bytes()[..len].last_chunk().expect("a table's size"));
        Ok(Pass { file, bytes, trailer, digests: Vec::new(), offset: 0, buffer, filled: 0 })
    }

    /// The table.
    pub fn file(&self) -> &File {
        self.file.borrow()
    }

    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// The checksum that it ends with.
    pub fn trailer(&self) -> Checksum {
        self.trailer
    }

    /// How many bytes have been read.
    pub fn offset(&self) -> u64 {
        self.offset + self.filled as u64
    }

    /// The digests of the chunks that are done.
    pub fn digests(&self) -> &[ChunkDigest] {
        &self.digests
    }

    /// Goes on after the chunks with these digests, which end at `offset`. Returns false, and does
    /// nothing, if they do not.
    pub fn resume(&mut self, offset: u64, digests: Vec<ChunkDigest>) -> bool {
        let chunk_end = offset.div_ceil(CHUNK_BYTES as u64).saturating_mul(CHUNK_BYTES as u64);
        let fits = offset == chunk_end.min(self.bytes)
            && digests.len() as u64 == self.covered(offset).div_ceil(CHUNK_BYTES as u64);
        if fits {
            (self.offset, self.digests, self.filled) = (offset, digests, 0);
        }
        fits
    }

    /// How much of the next chunk has yet to be read. That is 0 once it can be taken, and at the end.
    pub fn lacking(&self) -> usize {
        (self.bytes - self.offset).min(CHUNK_BYTES as u64) as usize - self.filled
    }

    /// Makes one read of about `bytes`, within the next chunk.
    ///
    /// # Errors
    ///
    /// If the read fails.
    pub fn read(&mut self, bytes: usize) -> io::Result<()> {
        let (offset, lacking) = (self.offset(), self.lacking());
        let len = bytes.min(lacking).next_multiple_of(ALIGNMENT).min(lacking);
        let room = &mut self.buffer.reserve(self.filled + lacking)[self.filled..];
        read_aligned(self.file.borrow(), offset, len, room)?;
        self.filled += len;
        Ok(())
    }

    /// Hashes the next chunk and moves past it, if all of it has been read.
    pub fn take_chunk(&mut self) -> Option<&[u8]> {
        if self.lacking() > 0 || self.filled == 0 {
            return None;
        }
        let (start, end) = (self.offset, self.offset());
        let covered = (self.covered(end) - self.covered(start)) as usize;
        let chunk = &self.buffer.bytes()[..self.filled];
        self.digests.extend((covered > 0).then(|| ChunkDigest::of(&chunk[..covered])));
        (self.offset, self.filled) = (end, 0);
        Some(chunk)
    }

    /// How many of the bytes before `offset` the checksum covers: all but itself.
    fn covered(&self, offset: u64) -> u64 {
        offset.min(self.bytes - Checksum::BYTES as u64)
    }

    /// The checksum of the chunks that are done. At the end, an intact table's is its trailer.
    pub fn checksum(&self) -> Checksum {
        Checksum::of_chunks(&self.digests)
    }
}
