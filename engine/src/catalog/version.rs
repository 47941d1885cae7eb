//! What the file system says about which version of a file this is.

use std::{
    fs::{File, Metadata},
    io,
    os::unix::fs::MetadataExt,
};

use rustix::fs::{AtFlags, StatxFlags, StatxTimestamp, statx};

/// Seconds and nanoseconds.
type Time = (i64, i64);

/// The metadata that changes when a file is modified or replaced.
///
/// Size and modification time are not enough, because a copy can preserve both. It cannot preserve
/// the inode number and the time of the last status change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    pub(crate) bytes: u64,
    inode: u64,
    written: Time,
    changed: Time,
}

impl Version {
    /// The version of a file that is being listed.
    pub(crate) fn listed(metadata: &Metadata) -> Version {
        Version {
            bytes: metadata.len(),
            inode: metadata.ino(),
            written: (metadata.mtime(), metadata.mtime_nsec()),
            changed: (metadata.ctime(), metadata.ctime_nsec()),
        }
    }

    /// The version of an open file. This waits neither for a disk nor for a remote file system.
    pub(crate) fn of(file: &File) -> io::Result<Version> {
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

    /// Whether this could be the same file after a `touch`, or a copy of it that kept its date.
    pub(crate) fn resembles(self, other: Version) -> bool {
        self.inode == other.inode || self.has_date_of(other)
    }

    /// Whether both have the same modification time.
    pub(crate) fn has_date_of(self, other: Version) -> bool {
        self.written == other.written
    }
}
