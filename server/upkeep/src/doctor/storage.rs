//! The disks beneath the files.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::fs::MetadataExt,
    path::Path,
};

use syzring_engine::Config;
use syzring_files::catalog::{
    DiskGroup, Files, Listing, Medium,
    disks::{BlockDevice, Stack, device_number},
};
use syzring_positions::permission::may_make_and_fill;

use super::{
    array::{self, names},
    findings::{Findings, Level},
};
use crate::folders::TableArgs;

pub fn examine(files: &[Files], config: &Config, findings: &mut Findings) {
    let mut disks = BTreeSet::new();
    for (folder, stack) in stacks(files.iter().map(|it| &it.table)) {
        if stack.disks.is_empty() {
            let message = format!("cannot tell which disks hold {}", folder.display());
            let remedy = "if they are hard disks, see that their scheduler is mq-deadline, and \
                          set --in-flight to 32 for each";
            findings.advice("disks", message, remedy);
        } else {
            findings.ok("disks", format!("{} is on {}", folder.display(), names(&stack.disks)));
        }
        array::examine(&stack, findings);
        disks.extend(stack.disks);
    }
    disks.iter().for_each(|disk| examine_scheduler(disk, findings));
    examine_depths(files, config, findings);

    for (folder, stack) in stacks(files.iter().flat_map(|it| &it.prefix)) {
        require_solid_state("prefixes", Level::Fault, folder, &stack, findings);
    }
    // For checksum files it is only advice, since they are small enough for much to stay cached.
    for (folder, stack) in stacks(files.iter().flat_map(|it| &it.checksums)) {
        require_solid_state("checksums", Level::Advice, folder, &stack, findings);
    }
}

/// The cache itself is not opened, since a running server may have it.
pub fn examine_disk_cache(args: &TableArgs, findings: &mut Findings) {
    let Some(folder) = &args.remote.disk_cache else { return };
    if let Err(error) = may_make_and_fill(folder) {
        let message = format!("cannot write to {}: {error}", folder.display());
        return findings.fault(
            "disk-cache",
            message,
            "mend its permissions, or name another folder",
        );
    }
    findings.ok("disk-cache", format!("{} can be written to", folder.display()));
    if let Some(nearest) = folder.ancestors().find_map(|folder| folder.metadata().ok()) {
        let stack = Stack::beneath(nearest.dev());
        require_solid_state("disk-cache", Level::Advice, folder, &stack, findings);
    }
}

/// Each file system that holds some of these files, with the folder of one of them.
fn stacks<'a>(files: impl Iterator<Item = &'a Listing>) -> impl Iterator<Item = (&'a Path, Stack)> {
    let folders: BTreeMap<_, _> =
        files.map(|file| (file.device, file.path.parent().unwrap_or(&file.path))).collect();
    folders.into_iter().map(|(device, folder)| (folder, Stack::beneath(device)))
}

/// Tells how many reads the server would keep in flight on each device, and why.
fn examine_depths(files: &[Files], config: &Config, findings: &mut Findings) {
    let file_systems = files.iter().flat_map(Files::all).map(|file| file.device);
    for group in DiskGroup::all(file_systems, Stack::beneath) {
        let numbers = Vec::from_iter(group.file_systems.iter().copied().map(device_number));
        let why = match group.depth().filter(|_| config.depth_from_sysfs) {
            Some(_) => format!("for the queues of {}", names(&group.disks)),
            None if config.depth_from_sysfs => "since sysfs tells of no queues".to_owned(),
            None => "as --in-flight says".to_owned(),
        };
        let (device, depth) = (numbers.join(" and "), config.depth(group.depth()));
        findings.ok("depth", format!("{depth} reads in flight on device {device}, {why}"));
    }
}

fn examine_scheduler(disk: &BlockDevice, findings: &mut Findings) {
    // As in `[mq-deadline] kyber none`.
    let choices = disk.attribute("queue/scheduler").unwrap_or_default();
    let scheduler = choices.split(['[', ']']).nth(1).unwrap_or("none");
    let (name, kind) = (&disk.name, if disk.rotates() { "rotating" } else { "solid state" });
    let message = format!("{name}: {scheduler}, {kind}");
    if disk.rotates() && scheduler != "mq-deadline" {
        let remedy = format!(
            "let the kernel sort its reads: echo mq-deadline >/sys/block/{name}/queue/scheduler"
        );
        findings.advice("scheduler", message, remedy);
    } else {
        findings.ok("scheduler", message);
    }
}

fn require_solid_state(
    check: &'static str,
    level: Level,
    folder: &Path,
    stack: &Stack,
    findings: &mut Findings,
) {
    let rotating: Vec<_> = stack.disks.iter().filter(|disk| disk.rotates()).collect();
    if rotating.is_empty() {
        return;
    }
    let message =
        format!("{} is on a rotating disk ({})", folder.display(), names(rotating.iter().copied()));
    if Medium::of_stack(stack) == Medium::VirtualDisk {
        findings.advice(check, message, "move it to an SSD, unless this virtual disk is one");
    } else {
        findings.add(level, check, message, "move it to an SSD: here each read costs a seek");
    }
}
