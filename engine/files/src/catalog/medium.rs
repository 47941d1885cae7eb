//! What kind of storage a file is on, as far as the system says.

use std::path::Path;

use super::disks::{BlockDevice, Stack};

/// The `f_type` of a file system in memory.
const TMPFS_MAGIC: u64 = 0x0102_1994;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Medium {
    /// Solid-state drives, or memory.
    Flash,
    HardDisk,
    /// It claims to rotate, whatever hardware is behind it.
    VirtualDisk,
    /// As under ZFS, Btrfs, NFS and FUSE.
    Unknown,
}

impl Medium {
    /// That of the file or folder at `path`, whose `st_dev` is `device`.
    pub fn of(path: &Path, device: u64) -> Medium {
        match rustix::fs::statfs(path) {
            Ok(usage) if usage.f_type as u64 == TMPFS_MAGIC => Medium::Flash,
            _ => Medium::of_stack(&Stack::beneath(device)),
        }
    }

    /// That of the slowest disks.
    pub fn of_stack(Stack { disks, .. }: &Stack) -> Medium {
        let is_virtual =
            |disk: &&BlockDevice| ["vd", "xvd", "loop"].iter().any(|it| disk.name.starts_with(it));
        match Vec::from_iter(disks.iter().filter(|disk| disk.rotates())).as_slice() {
            [] if disks.is_empty() => Medium::Unknown,
            [] => Medium::Flash,
            rotating if rotating.iter().all(is_virtual) => Medium::VirtualDisk,
            _ => Medium::HardDisk,
        }
    }

    pub fn rotates(self) -> bool {
        matches!(self, Medium::HardDisk | Medium::VirtualDisk)
    }
}
