//! Whether a disk is as fast as flash. That is measured, since virtual disks, RAID controllers and
//! USB cases all claim to rotate.

use std::{
    fs::File,
    os::unix::fs::{FileExt, OpenOptionsExt},
    time::{Duration, Instant},
};

use rustix::fs::OFlags;

use super::Listing;
use crate::buffer::{ALIGNMENT, Buffer};

/// Flash ends nearly every read sooner than this, and a hard disk that has to seek hardly any.
pub const SLOW_READ: Duration = Duration::from_millis(2);

/// The trial ends once this many reads were quick, or this many were not.
const MAJORITY: u32 = 5;

impl Listing {
    /// Whether most reads from random places in this file are quick, past the page cache. Try a
    /// large file, which no drive has in its own cache. This blocks for a few reads.
    pub fn is_on_fast_disk(&self) -> bool {
        let direct = OFlags::DIRECT.bits() as i32;
        let opened = || File::options().read(true).custom_flags(direct).open(&self.path).ok();
        let Some(file) = self.version.and_then(|_| opened()) else { return false };
        let (mut buffer, page) = (Buffer::default(), ALIGNMENT as u64);
        is_mostly(|| {
            let (offset, room) =
                (fastrand::u64(..self.bytes.div_ceil(page).max(1)) * page, buffer.reserve(1));
            let start = Instant::now();
            file.read_at(&mut room[..ALIGNMENT], offset).is_ok() && start.elapsed() < SLOW_READ
        })
    }
}

fn is_mostly(mut trial: impl FnMut() -> bool) -> bool {
    let mut counts = [0; 2];
    while !counts.contains(&MAJORITY) {
        counts[usize::from(trial())] += 1;
    }
    counts[1] == MAJORITY
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_few_strays_decide_nothing_and_a_hard_disk_is_read_five_times() {
        for (reads, is_fast) in [("-----", false), ("+-+-+-+--", false), ("----+++++", true)] {
            let mut left = reads.chars();
            assert_eq!(is_mostly(|| left.next().unwrap() == '+'), is_fast, "{reads}");
            assert_eq!(left.next(), None, "{reads}");
        }
    }
}
