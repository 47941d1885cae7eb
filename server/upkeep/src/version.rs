//! Tells whether a table is still the file that earlier work was done on.
//!
//! Size and modification time are not enough, because `cp -p` and `rsync -a` leave both unchanged
//! when they repair a table. So the inode and the change time, which no program can set, count too.

use std::{
    fs::{self, File, Metadata},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
    time::SystemTime,
};

use serde::{Deserialize, Serialize};

/// Seconds and nanoseconds since 1970.
type Time = (i64, i64);

/// One state of a file. The device is no part of it, since its number may change at each boot.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Version {
    pub bytes: u64,
    modified: Time,
    /// Older state files lack this and the change time. Then `changed` is only an upper bound.
    inode: Option<u64>,
    #[serde(default)]
    changed: Time,
}

impl Version {
    pub fn of(file: &Metadata) -> Version {
        let (inode, changed) = (Some(file.ino()), changed(file));
        Version { bytes: file.len(), modified: modified(file), inode, changed }
    }

    pub fn at(path: &Path) -> io::Result<Version> {
        fs::metadata(path).map(|file| Version::of(&file))
    }

    /// Whether the file has been left alone between this version and `now`.
    pub fn is_still(&self, now: &Version) -> bool {
        match self.inode {
            Some(_) => self == now,
            None => self.has_size_and_date_of(now) && now.changed <= self.changed,
        }
    }

    /// Takes on the change time that our own renaming has given the file.
    pub fn follow_rename(&mut self, now: Version) {
        if self.has_size_and_date_of(&now) && self.inode.is_none_or(|it| Some(it) == now.inode) {
            *self = now;
        }
    }

    /// Completes a version from an older state file, which has no change time. The saved work then
    /// counts only if the table last changed before the state file was written.
    pub fn upgrade(&mut self, state_file: &Metadata) {
        if self.changed == Time::default() && self.inode.is_none() {
            self.changed = modified(state_file);
        }
    }

    fn has_size_and_date_of(&self, other: &Version) -> bool {
        (self.bytes, self.modified) == (other.bytes, other.modified)
    }
}

/// Whether a table may have changed since its prefix or checksum file was written. Those files
/// have no room for a [`Version`].
pub fn is_newer(table: &Path, companion: &Path) -> io::Result<bool> {
    Ok(changed(&fs::metadata(table)?) >= modified(&fs::metadata(companion)?))
}

/// Updates the modification time of a prefix or checksum file that has just proved to match its
/// table, so that [`is_newer`] stops flagging it. If that fails, the two are only compared again.
pub fn confirm(table: &Path, companion: &Path) {
    if is_newer(table, companion).unwrap_or(false) {
        let _ = File::open(companion).and_then(|it| it.set_modified(SystemTime::now()));
    }
}

fn modified(file: &Metadata) -> Time {
    (file.mtime(), file.mtime_nsec())
}

fn changed(file: &Metadata) -> Time {
    (file.ctime(), file.ctime_nsec())
}
