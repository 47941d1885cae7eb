//! The disks beneath a folder, as sysfs shows them: finding them, counting their reads, and
//! changing their settings for the length of one run.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result};

/// Returns the sysfs folders of the whole disks that hold `folder`.
pub fn beneath(folder: &Path) -> Result<Vec<PathBuf>> {
    let name = folder.display();
    let device = fs::metadata(folder).with_context(|| format!("cannot read {name}"))?.dev();
    let device = format!("/sys/dev/block/{}:{}", libc::major(device), libc::minor(device));
    members(Path::new(&device))
        .with_context(|| format!("cannot find the disks beneath {name}; name them with --disk"))
}

/// Follows device-mapper and md down, and partitions up, to where the schedulers run.
fn members(device: &Path) -> Result<Vec<PathBuf>> {
    let mut device = device.canonicalize()?;
    if device.join("partition").exists() {
        device.pop();
    }
    let mut disks = Vec::new();
    for lower in fs::read_dir(device.join("slaves"))? {
        disks.extend(members(&lower?.path())?);
    }
    if disks.is_empty() {
        disks.push(device);
    }
    disks.sort();
    disks.dedup();
    Ok(disks)
}

/// The reads that the disks have completed, and their size in KiB.
pub fn reads(disks: &[PathBuf]) -> Result<(f64, f64)> {
    let (mut reads, mut kib) = (0.0, 0.0);
    for path in disks.iter().map(|disk| disk.join("stat")) {
        let stat = read(&path)?;
        let field = |index| {
            let number = stat.split_whitespace().nth(index).and_then(|n| n.parse::<f64>().ok());
            number.with_context(|| format!("cannot understand {}", path.display()))
        };
        reads += field(0)?;
        kib += field(2)? / 2.0;
    }
    Ok((reads, kib))
}

/// A changed setting. Dropping it brings the old values back.
pub struct Override {
    /// In the order in which they must be written.
    saved: Vec<(PathBuf, String)>,
}

impl Override {
    pub fn apply(disks: &[PathBuf], setting: &str, value: &str) -> Result<Self> {
        let mut undo = Self { saved: Vec::new() };
        for disk in disks {
            let path = disk.join(setting);
            let mut saved = vec![(path.clone(), read(&path)?)];
            if setting == "queue/scheduler" {
                // A change of scheduler also resets the queue's length and the scheduler's knobs.
                let knobs = fs::read_dir(disk.join("queue/iosched")).into_iter().flatten();
                let knobs = knobs.flatten().map(|entry| entry.path());
                for knob in knobs.chain([disk.join("queue/nr_requests")]) {
                    saved.extend(read(&knob).ok().map(|old| (knob, old)));
                }
            }
            write(&path, value)?;
            undo.saved.extend(saved);
        }
        Ok(undo)
    }
}

impl Drop for Override {
    fn drop(&mut self) {
        for (path, old) in &self.saved {
            if read(path).is_ok_and(|now| now == *old) {
                continue;
            }
            if let Err(error) = write(path, old) {
                eprintln!("warning: a setting was not restored: {error:#}");
            }
        }
    }
}

/// Of a choice such as `none [mq-deadline] bfq`, returns the chosen word.
fn read(path: &Path) -> Result<String> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.split(['[', ']']).nth(1).unwrap_or(text.trim()).to_owned())
}

fn write(path: &Path, value: &str) -> Result<()> {
    fs::write(path, value).with_context(|| format!("cannot write {value} to {}", path.display()))
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn stacked_devices_lead_to_each_whole_disk_once() {
        let sysfs = tempfile::tempdir().unwrap();
        let root = sysfs.path().canonicalize().unwrap();
        for folder in ["raid/slaves", "image/slaves", "sda/slaves", "sdb/slaves", "sdb/sdb1"] {
            fs::create_dir_all(root.join(folder)).unwrap();
        }
        fs::write(root.join("sdb/sdb1/partition"), "1").unwrap();
        let stack = [("raid", "image"), ("raid", "sda"), ("image", "sda"), ("image", "sdb/sdb1")];
        for (i, (upper, lower)) in stack.into_iter().enumerate() {
            symlink(root.join(lower), root.join(format!("{upper}/slaves/{i}"))).unwrap();
        }
        assert_eq!(members(&root.join("raid")).unwrap(), [root.join("sda"), root.join("sdb")]);
    }
}
