//! Which file systems make up one device, and how many reads that device can use at once.

use std::collections::BTreeSet;

use super::disks::{BlockDevice, Stack};

/// File systems that compete for the same disks, and so share one scheduler.
#[derive(Clone, Debug, Default)]
pub struct DiskGroup {
    /// The `st_dev` of each. The first gives the device its number.
    pub file_systems: Vec<u64>,
    /// The disks that set its pace. There are none if sysfs does not name them.
    pub disks: BTreeSet<BlockDevice>,
}

impl DiskGroup {
    /// Groups the file systems that have a disk in common, directly or through others. `beneath` is
    /// [`Stack::beneath`], except in tests.
    pub fn all(
        file_systems: impl IntoIterator<Item = u64>,
        beneath: impl Fn(u64) -> Stack,
    ) -> Vec<DiskGroup> {
        let (mut groups, mut seen) = (Vec::<DiskGroup>::new(), BTreeSet::new());
        for number in file_systems.into_iter().filter(|&number| seen.insert(number)) {
            let new = DiskGroup { file_systems: vec![number], disks: slowest(beneath(number)) };
            let overlapping = groups.extract_if(.., |old| !old.disks.is_disjoint(&new.disks));
            let mut parts = Vec::from_iter(overlapping);
            parts.push(new);
            groups.extend(parts.into_iter().reduce(DiskGroup::join));
        }
        groups
    }

    fn join(mut self, other: DiskGroup) -> DiskGroup {
        self.file_systems.extend(other.file_systems);
        self.disks.extend(other.disks);
        self
    }

    /// Whether it has several hard disks.
    pub fn is_array(&self) -> bool {
        self.disks.len() > 1 && self.disks.iter().any(BlockDevice::rotates)
    }

    /// Whether it is an array, and any of its disks is working for anybody at this moment.
    pub fn is_busy_array(&self) -> bool {
        self.is_array() && self.disks.iter().any(BlockDevice::is_busy)
    }

    /// How many reads its disks can use at once, if sysfs tells of every queue.
    pub fn depth(&self) -> Option<u32> {
        let queue = |disk: &BlockDevice| {
            let number = |name| disk.attribute(name)?.parse().ok();
            // SCSI and SATA have the first, and share the second with all disks of their controller.
            Some((number("device/queue_depth").or_else(|| number("mq/0/nr_tags"))?, disk.rotates()))
        };
        let queues = self.disks.iter().map(queue).collect::<Option<Vec<_>>>()?;
        (!queues.is_empty()).then(|| DiskGroup::depth_for(&queues))
    }

    /// How many commands the kernel takes for any one of its disks before it blocks their sender.
    pub fn kernel_queue(&self) -> Option<usize> {
        let length = |disk: &BlockDevice| disk.attribute("queue/nr_requests")?.parse().ok();
        self.disks.iter().map(length).min().flatten()
    }

    /// [`DiskGroup::depth`] for these disks, each given by the length of its queue and whether it rotates.
    pub fn depth_for(disks: &[(u32, bool)]) -> u32 {
        disks.iter().map(|&(queue, rotates)| disk_depth(queue, rotates, disks.len())).sum()
    }
}

/// The disks of a stack, without any flash that lies beside hard disks. That is a cache, a journal
/// or metadata. It adds no depth, and a file system of its own on it must not queue with them.
fn slowest(Stack { mut disks, .. }: Stack) -> BTreeSet<BlockDevice> {
    if disks.iter().any(BlockDevice::rotates) {
        disks.retain(BlockDevice::rotates);
    }
    disks
}

/// How many reads one of this many `members` gets: as many as its command queue holds, within
/// bounds.
///
/// A drive without a queue still gets 16, so that the kernel's scheduler has something to sort.
/// Flash has long reached its full rate at 256, while each read may cost a thread.
///
/// A read in flight cannot be overtaken, and a hard disk ends only about 200 a second. So each drive
/// of an array gets at most 32, even if its queue is far longer. But a RAID controller or a virtual
/// disk hides its drives, and too few reads cost much more than too many. So what claims to rotate
/// may always have 128 in all.
fn disk_depth(queue: u32, rotates: bool, members: usize) -> u32 {
    queue.clamp(16, if rotates { (128 / members as u32).max(32) } else { 256 })
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use tempfile::TempDir;

    use super::*;

    /// Groups file systems, each given by its disks and numbered from 0, on a made-up sysfs.
    /// Returns the file systems and the depth of each group.
    fn groups(file_systems: &[&str]) -> Vec<(Vec<u64>, Option<u32>)> {
        let sysfs = TempDir::new().unwrap();
        let at = |path: &str| sysfs.path().join(path);
        for (number, disks) in file_systems.iter().enumerate() {
            for disk in disks.split_whitespace() {
                let (rotates, queue_depth, tags) = match disk.trim_end_matches(char::is_numeric) {
                    "sata" => ("1", "32", "1000"),
                    "usb" => ("1", "1", "1"),
                    "sas" => ("1", "254", "7000"),
                    "ssd" => ("0", "32", "32"),
                    "nvme" => ("0", "", "1023"),
                    "virtio" => ("1", "", "256"),
                    _ => ("0", "", ""),
                };
                let names = ["queue/rotational", "device/queue_depth", "mq/0/nr_tags"];
                for (name, value) in names.into_iter().zip([rotates, queue_depth, tags]) {
                    let file = at(disk).join(name);
                    fs::create_dir_all(file.parent().unwrap()).unwrap();
                    if !value.is_empty() {
                        fs::write(file, format!("{value}\n")).unwrap();
                    }
                }
                let members = at(&format!("dm-{number}/slaves"));
                fs::create_dir_all(&members).unwrap();
                symlink(at(disk), members.join(disk)).unwrap();
            }
        }
        let twice = (0..file_systems.len() as u64).flat_map(|number| [number; 2]);
        let groups = DiskGroup::all(twice, |number| Stack::at(&at(&format!("dm-{number}"))));
        groups.iter().map(|group| (group.file_systems.clone(), group.depth())).collect()
    }

    #[test]
    fn the_depth_is_summed_over_the_disks() {
        for (disks, depth) in [
            ("sata", 32),
            ("sata1 sata2 sata3 sata4 sata5 sata6", 192),
            ("usb", 16),
            ("sas1 sas2 sas3 sas4 sas5 sas6", 192),
            ("virtio", 128),
            ("ssd", 32),
            ("nvme", 256),
            ("nvme1 nvme2", 512),
            ("sata1 sata2 nvme", 64),
        ] {
            assert_eq!(groups(&[disks]), [(vec![0], Some(depth))], "{disks}");
        }
        assert_eq!(groups(&["zram", ""]), [(vec![0], None), (vec![1], None)]);
    }

    #[test]
    fn only_an_array_of_hard_disks_with_a_command_under_way_is_busy() {
        let is_busy = |rotates, in_flight: &[&str]| {
            let sysfs = TempDir::new().unwrap();
            let disk = |(number, in_flight)| {
                let folder = sysfs.path().join(format!("sd{number}"));
                fs::create_dir_all(folder.join("queue")).unwrap();
                fs::write(folder.join("queue/rotational"), rotates).unwrap();
                fs::write(folder.join("inflight"), in_flight).unwrap();
                BlockDevice::at(&folder).unwrap()
            };
            let disks = in_flight.iter().enumerate().map(disk).collect();
            DiskGroup { disks, ..DiskGroup::default() }.is_busy_array()
        };
        let [idle, reads, writes] = ["       0        0\n", "      10        0\n", "0 1\n"];
        assert!(is_busy("1", &[idle, reads]) && is_busy("1", &[writes, idle]));
        assert!(!is_busy("1", &[idle, idle]) && !is_busy("1", &["", ""]));
        assert!(!is_busy("1", &[reads]) && !is_busy("0", &[reads, reads]));
    }

    #[test]
    fn file_systems_that_share_a_disk_are_one_device() {
        let file_systems = ["sata1", "", "sata2", "", "sata1 sata2 sata3 nvme", "nvme"];
        let expected =
            [(vec![1], None), (vec![3], None), (vec![0, 2, 4], Some(96)), (vec![5], Some(256))];
        assert_eq!(groups(&file_systems), expected);
        assert_eq!(groups(&["sata", "sata"]), [(vec![0, 1], Some(32))]);
    }
}
