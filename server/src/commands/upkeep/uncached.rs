//! Reads past the page cache, so that a pass over terabytes neither evicts what requests need nor
//! mistakes a cached copy for what the disk holds.

use std::{
    fs::{File, Metadata},
    io,
    os::unix::fs::{FileExt, OpenOptionsExt},
    path::Path,
};

use anyhow::{Context, bail};
use rustix::{fs::OFlags, io::Errno};

/// `O_DIRECT` wants offsets, lengths and addresses to be multiples of the device's block size.
pub const ALIGNMENT_BYTES: usize = 4096;

pub struct Uncached(File);

impl Uncached {
    /// Where the file system has no `O_DIRECT`, reads are ordinary ones.
    pub fn open(path: &Path) -> io::Result<Uncached> {
        let direct = OFlags::DIRECT.bits() as i32;
        let file = match File::options().read(true).custom_flags(direct).open(path) {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::INVAL) => File::open(path)?,
            opened => opened?,
        };
        Ok(Uncached(file))
    }

    pub fn metadata(&self) -> io::Result<Metadata> {
        self.0.metadata()
    }

    /// Reads `len` bytes from an aligned offset into an aligned part of a [`Buffer`].
    pub fn read(&self, offset: u64, len: usize, buffer: &mut [u8]) -> anyhow::Result<()> {
        let buffer = &mut buffer[..len.next_multiple_of(ALIGNMENT_BYTES)];
        let mut filled = 0;
        while filled < len {
            let at = offset + filled as u64;
            match self.0.read_at(&mut buffer[filled..], at) {
                Ok(0) => bail!("the file has shrunk to {at} bytes"),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                read => filled += read.with_context(|| format!("cannot read at offset {at}"))?,
            }
        }
        Ok(())
    }
}

/// Memory that `O_DIRECT` can read into.
pub struct Buffer(Vec<u8>);

impl Buffer {
    pub fn new(len_bytes: usize) -> Buffer {
        Buffer(vec![0; len_bytes.next_multiple_of(ALIGNMENT_BYTES) + ALIGNMENT_BYTES])
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        let start = self.0.as_ptr().addr().wrapping_neg() % ALIGNMENT_BYTES;
        &mut self.0[start..]
    }
}
