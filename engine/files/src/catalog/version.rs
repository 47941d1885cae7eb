//! What the file system says about which version of a file this is.

use std::{
    fs::{File, Metadata},
    io,
    os::unix::fs::MetadataExt,
};

use rustix::fs::{AtFlags, StatxFlags, StatxTimestamp, statx};
use xxhash_rust::xxh3::xxh3_128;

/// Seconds and nanoseconds.
type Time = (i64, i64);

/// The metadata that changes when a file is modified or replaced.
///
/// Size and modification time are not enough, because a copy can preserve both. It cannot preserve
/// the inode number and the time of the last status change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    pub bytes: u64,
    inode: u64,
    written: Time,
    changed: Time,
}

impl Version {
    /// The version of a file that is being listed.
    pub fn listed(metadata: &Metadata) -> Version {
        Version {
            bytes: metadata.len(),
            inode: metadata.ino(),
            written: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// The version of an open file. This waits neither for a disk nor for a remote file system.
    pub fn of(file: &File) -> io::Result<Version> {
        let flags = AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC;
        let fields = StatxFlags::SIZE | StatxFlags::INO | StatxFlags::MTIME | StatxFlags::CTIME;
        let status = statx(file, c"", flags, fields)?;
        let time = |time: StatxTimestamp| (time.tv_sec, time.tv_nsec.into());
        Ok(Version {
            bytes: status.stx_size,
            inode: status.stx_ino,
            written: time(status.stx_mtime),
            changed: time(status.stx_ctime),
        })
    }

    /// Tells this version of the file with this name from all others, also after a restart. The
    /// device is left out, because its number may then be another.
    pub fn fingerprint(self, name: &[u8]) -> u128 {
        let Version { bytes, inode, written, changed } = self;
        let numbers = [bytes as i64, inode as i64, written.0, written.1, changed.0, changed.1];
        xxh3_128(&[numbers.map(i64::to_le_bytes).as_flattened(), name].concat())
    }

    /// What is left of it after a `touch`, a copy or a file system's renumbering.
    pub fn size_alone(self) -> Version {
        Version { bytes: self.bytes, inode: 0, written: (0, 0), changed: (0, 0) }
    }

    /// Whether this could be the same file after a `touch`, or a copy of it that kept its date.
    pub fn resembles(self, other: Version) -> bool {
        self.inode == other.inode || self.has_date_of(other)
    }

    /// Whether both have the same modification time.
    pub fn has_date_of(self, other: Version) -> bool {
        self.written == other.written
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fingerprint_in_disk_caches_stays_as_it_is() {
        let version = Version { bytes: 80, inode: 2, written: (3, 4), changed: (5, 6) };
        assert_eq!(version.fingerprint(b"KRvK.rtbw"), 0x5d32_128c_e3d8_224f_d38f_9a59_3baa_d60b);
    }
}
