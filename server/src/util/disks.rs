//! What lies beneath a file system: through partitions, dm and md, down to the member disks.
//!
//! All of it comes from sysfs, which needs no privilege and never waits for a disk.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

/// A whole block device, real or virtual.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct BlockDevice {
    /// As in `/dev`: `sda`, `nvme0n1`, `dm-3`.
    pub name: String,
    folder: PathBuf,
}

/// The devices that hold one file system. Empty if it names no block device, as with tmpfs, NFS,
/// ZFS and Btrfs.
#[derive(Debug, Default)]
pub struct Stack {
    /// The dm and md devices.
    pub layers: BTreeSet<BlockDevice>,
    /// What they rest on.
    pub disks: BTreeSet<BlockDevice>,
}

impl Stack {
    /// `device` is a file's `st_dev`.
    pub fn beneath(device: u64) -> Stack {
        let number = format!("{}:{}", libc::major(device), libc::minor(device));
        Stack::at(&Path::new("/sys/dev/block").join(number))
    }

    /// `link` leads to a device's folder in sysfs.
    pub fn at(link: &Path) -> Stack {
        let mut stack = Stack::default();
        let mut open = Vec::from_iter(BlockDevice::at(link));
        while let Some(device) = open.pop() {
            let members = device.entries("slaves");
            if members.is_empty() {
                stack.disks.insert(device);
            } else if stack.layers.insert(device) {
                open.extend(members.iter().filter_map(|member| BlockDevice::at(member)));
            }
        }
        stack
    }
}

impl BlockDevice {
    /// A partition stands for its whole device, which has the queue.
    fn at(link: &Path) -> Option<BlockDevice> {
        let mut folder = link.canonicalize().ok()?;
        if folder.join("partition").exists() {
            folder.pop();
        }
        Some(BlockDevice { name: folder.file_name()?.to_str()?.to_owned(), folder })
    }

    /// The text of a file in the device's folder, such as `queue/rotational` or `stat`.
    pub fn attribute(&self, name: &str) -> Option<String> {
        Some(fs::read_to_string(self.folder.join(name)).ok()?.trim().to_owned())
    }

    /// What a subfolder holds, such as `slaves`.
    pub fn entries(&self, name: &str) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.folder.join(name)).into_iter().flatten().flatten();
        entries.map(|entry| entry.path()).collect()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn the_walk_passes_through_layers_and_partitions() {
        let sysfs = tempfile::tempdir().unwrap();
        let at = |path: &str| sysfs.path().join(path);
        for partition in ["sda/sda1", "sda/sda2", "md0/md0p1"] {
            fs::create_dir_all(at(partition)).unwrap();
            fs::write(at(partition).join("partition"), "1").unwrap();
        }
        fs::create_dir(at("sdb")).unwrap();
        let members =
            [("dm-0", "md0/md0p1"), ("md0", "sda/sda1"), ("md0", "sda/sda2"), ("md0", "sdb")];
        for (layer, member) in members {
            let links = at(layer).join("slaves");
            fs::create_dir_all(&links).unwrap();
            symlink(at(member), links.join(at(member).file_name().unwrap())).unwrap();
        }

        let names = |set: BTreeSet<BlockDevice>| Vec::from_iter(set.into_iter().map(|it| it.name));
        let Stack { layers, disks } = Stack::at(&at("dm-0"));
        assert_eq!(names(layers), ["dm-0", "md0"]);
        assert_eq!(names(disks), ["sda", "sdb"]);
        assert!(Stack::at(&at("tmpfs")).disks.is_empty());
    }
}
