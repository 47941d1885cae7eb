//! Whether a file still holds the bytes that were listed, and that may be in the cache.
//!
//! A new [`Version`] alone does not say: `touch`, `chown` and a new link give one too. But a table
//! ends with its own checksum. So the end of each file is noted when it is first opened, and a new
//! version passes for the old one if it has the same size and the same end.

use std::{fs::File, io, mem, os::unix::fs::FileExt};

use parking_lot::Mutex;

use crate::{catalog::Version, io::Buffer};

/// What one read can take even from a file that was opened with `O_DIRECT`.
const END_BYTES: u64 = 4096;

pub struct Identity(Mutex<Known>);

#[derive(Clone, Copy)]
struct Known {
    /// The latest version that was found to hold the listed bytes,
    same: Version,
    /// and the latest that was found not to.
    different: Option<Version>,
    /// A checksum of the file's end.
    end: Option<u32>,
}

/// What is known about the bytes that a file gives now.
#[derive(PartialEq, Eq)]
pub enum Standing {
    Listed,
    /// Only [`Identity::examine`] can tell.
    InDoubt,
}

impl Identity {
    pub fn new(listed: Version) -> Identity {
        Identity(Mutex::new(Known { same: listed, different: None, end: None }))
    }

    /// Fails if the file is known to have changed. This never waits for a disk.
    pub fn check(&self, file: &File) -> io::Result<Standing> {
        let (version, known) = (Version::of(file)?, *self.0.lock());
        if known.different == Some(version) {
            return Err(changed());
        }
        Ok(if version == known.same { Standing::Listed } else { Standing::InDoubt })
    }

    /// Settles a doubt, and fails if the file has changed. Returns whether it has another date, and
    /// so may have been written to. This may wait for a disk.
    pub fn examine(&self, file: &File) -> io::Result<bool> {
        let (version, known) = (Version::of(file)?, *self.0.lock());
        if version == known.same {
            return Ok(false);
        }
        if version.bytes == known.same.bytes {
            let end = read_end(file, version.bytes)?;
            if known.end.map_or(version.resembles(known.same), |known| known == end) {
                let mut known = self.0.lock();
                known.end = Some(end);
                return Ok(!mem::replace(&mut known.same, version).has_date_of(version));
            }
        }
        self.0.lock().different = Some(version);
        Err(changed())
    }

    /// Notes how the file ends, unless that is known. This may wait for a disk.
    pub fn note_end(&self, file: &File) {
        let Known { same, end: None, .. } = *self.0.lock() else { return };
        let end = read_end(file, same.bytes).ok();
        if Version::of(file).is_ok_and(|version| version == same) {
            self.0.lock().end = end;
        }
    }
}

pub fn changed() -> io::Error {
    io::Error::other("the file has changed since the tables were listed")
}

fn read_end(file: &File, bytes: u64) -> io::Result<u32> {
    let mut buffer = Buffer::default();
    let end = &mut buffer.reserve(END_BYTES as usize)[..END_BYTES as usize];
    let len = file.read_at(end, bytes.saturating_sub(1) / END_BYTES * END_BYTES)?;
    Ok(crc32c::crc32c(&end[..len]))
}
