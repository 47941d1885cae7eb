//! Decides whether a file still holds the bytes that it held when it was listed. If it does not,
//! its segments must not be mixed with those that are already cached.
//!
//! A changed [`Version`] does not prove that the bytes have changed, because `touch`, `chown` and a
//! new hard link change it too. But a table ends with a checksum of its contents. So we note how
//! each file ends when it is first opened, and accept a new version that has the same size and the
//! same end.

use std::{fs::File, io, mem, os::unix::fs::FileExt};

use syzring_files::{buffer::Buffer, catalog::Version, sync::Mutex};
use syzring_syzygy::table::seal;

/// The end of a file is its last aligned piece of this size, which one read can fetch even with
/// `O_DIRECT`.
const END_BYTES: u64 = 4096;

/// What is known about the versions of one file.
pub struct Identity(Mutex<Known>);

#[derive(Clone, Copy)]
struct Known {
    /// The latest version that was found to hold the listed bytes.
    same: Version,
    /// The latest version that was found to hold other bytes.
    different: Option<Version>,
    /// A checksum of the file's end, once that has been read.
    end: Option<u32>,
}

/// What a file's metadata says about its bytes.
#[derive(PartialEq, Eq)]
pub enum VersionCheck {
    /// They are the bytes that were listed.
    Unchanged,
    /// The metadata has changed, and only [`Identity::examine`] can tell whether the bytes have.
    Uncertain,
}

impl Identity {
    pub fn new(listed: Version) -> Identity {
        Identity(Mutex::new(Known { same: listed, different: None, end: None }))
    }

    /// Takes this version for the listed one. Nothing of the file may have been cached yet.
    pub fn begin_at(&self, version: Version) {
        self.0.lock().same = version;
    }

    /// Looks at the file's metadata, and fails if this version is already known to hold other
    /// bytes. This never waits for a disk.
    pub fn check(&self, file: &File) -> io::Result<VersionCheck> {
        let (version, known) = (Version::of(file)?, *self.0.lock());
        if known.different == Some(version) {
            return Err(changed());
        }
        Ok(if version == known.same { VersionCheck::Unchanged } else { VersionCheck::Uncertain })
    }

    /// Decides whether the file's present version holds the listed bytes, and fails if it does not.
    /// This may wait for a disk.
    ///
    /// Returns true if the file is accepted although its modification time has changed. It may then
    /// have been written to in a way that left its end alone.
    pub fn examine(&self, file: &File) -> io::Result<bool> {
        let (version, known) = (Version::of(file)?, *self.0.lock());
        if version == known.same {
            return Ok(false);
        }
        if version.bytes == known.same.bytes {
            let end = read_end(file, version.bytes)?;
            // If the file changed before its end was noted, only the metadata is left to go by.
            if known.end.map_or(version.resembles(known.same), |known| known == end) {
                let mut known = self.0.lock();
                known.end = Some(end);
                return Ok(!mem::replace(&mut known.same, version).has_date_of(version));
            }
        }
        self.0.lock().different = Some(version);
        Err(changed())
    }

    /// Notes how the file ends, unless that is already known. This may wait for a disk.
    pub fn note_end(&self, file: &File) {
        let Known { same, end: None, .. } = *self.0.lock() else { return };
        let end = read_end(file, same.bytes).ok();
        if Version::of(file).is_ok_and(|version| version == same) {
            self.0.lock().end = end;
        }
    }
}

/// The error for a file that no longer holds the listed bytes.
pub fn changed() -> io::Error {
    io::Error::other("the file has changed since the tables were listed")
}

/// Reads the end of a file that is `bytes` long, and returns a checksum of it.
fn read_end(file: &File, bytes: u64) -> io::Result<u32> {
    let mut buffer = Buffer::default();
    let end = &mut buffer.reserve(END_BYTES as usize)[..END_BYTES as usize];
    let len = file.read_at(end, bytes.saturating_sub(1) / END_BYTES * END_BYTES)?;
    Ok(seal::crc(&end[..len]))
}
