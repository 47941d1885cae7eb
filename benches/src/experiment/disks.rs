//! Finds the disks of an experiment, counts their reads, and changes their settings for one run.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use syzring::internals::{BlockDevice, Stack};

/// Returns the whole disks that hold `folder`.
pub fn beneath(folder: &Path) -> Result<Vec<BlockDevice>> {
    let name = folder.display();
    let device = fs::metadata(folder).with_context(|| format!("cannot read {name}"))?.dev();
    let disks = Stack::beneath(device).disks;
    ensure!(!disks.is_empty(), "cannot find the disks beneath {name}; name them with --disk");
    Ok(disks.into_iter().collect())
}

/// Returns the disk that has this folder in sysfs.
pub fn at(folder: &Path) -> Result<BlockDevice> {
    BlockDevice::at(folder).with_context(|| format!("there is no {}", folder.display()))
}

/// Returns how many reads the disks have completed, and their size in KiB.
pub fn reads(disks: &[BlockDevice]) -> Result<(f64, f64)> {
    let (mut reads, mut bytes) = (0, 0);
    for disk in disks {
        let stat = disk.stat();
        let stat = stat.with_context(|| format!("cannot read {}/stat", disk.folder.display()))?;
        reads += stat.reads;
        bytes += stat.read_bytes;
    }
    Ok((reads as f64, bytes as f64 / 1024.0))
}

/// A changed setting. Dropping it brings the old values back.
pub struct Override {
    /// The files and their old values, in the order in which they must be written back.
    saved: Vec<(PathBuf, String)>,
}

impl Override {
    pub fn apply(disks: &[BlockDevice], setting: &str, value: &str) -> Result<Self> {
        let mut undo = Self { saved: Vec::new() };
        for disk in disks {
            let path = disk.folder.join(setting);
            let mut saved = vec![(path.clone(), read(&path)?)];
            if setting == "queue/scheduler" {
                // A change of scheduler resets its parameters and the length of the queue too.
                let parameters = disk.entries("queue/iosched").into_iter();
                for file in parameters.chain([disk.folder.join("queue/nr_requests")]) {
                    saved.extend(read(&file).ok().map(|old| (file, old)));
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

/// Reads a setting. If it is a choice such as `none [mq-deadline] bfq`, returns the chosen word.
fn read(path: &Path) -> Result<String> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.split(['[', ']']).nth(1).unwrap_or(text.trim()).to_owned())
}

fn write(path: &Path, value: &str) -> Result<()> {
    fs::write(path, value).with_context(|| format!("cannot write {value} to {}", path.display()))
}
