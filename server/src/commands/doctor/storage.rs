//! The disks beneath the files.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use syzring_engine::internals::{Files, Listing};

use super::{Findings, Level, array};
use crate::util::disks::{BlockDevice, Stack};

pub fn examine(files: &[Files], findings: &mut Findings) {
    let mut disks = BTreeSet::new();
    for (folder, stack) in stacks(files.iter().map(|it| &it.table)) {
        if stack.disks.is_empty() {
            let message = format!("cannot tell which disks hold {}", folder.display());
            let remedy = "if they are hard disks, see that their scheduler is mq-deadline";
            findings.advice("disks", message, remedy);
        } else {
            findings.ok("disks", format!("{} is on {}", folder.display(), names(&stack.disks)));
        }
        array::examine(&stack, findings);
        disks.extend(stack.disks);
    }
    disks.iter().for_each(|disk| examine_scheduler(disk, findings));

    for (folder, stack) in stacks(files.iter().flat_map(|it| &it.prefix)) {
        require_solid_state("prefixes", Level::Fault, folder, &stack, findings);
    }
    // For checksum files it is only advice, since they are small enough for much to stay cached.
    for (folder, stack) in stacks(files.iter().flat_map(|it| &it.checksums)) {
        require_solid_state("checksums", Level::Advice, folder, &stack, findings);
    }
}

/// Each file system that holds some of these files, with the folder of one of them.
fn stacks<'a>(files: impl Iterator<Item = &'a Listing>) -> impl Iterator<Item = (&'a Path, Stack)> {
    let folders: BTreeMap<_, _> =
        files.map(|file| (file.device, file.path.parent().unwrap_or(&file.path))).collect();
    folders.into_iter().map(|(device, folder)| (folder, Stack::beneath(device)))
}

pub fn names<'a>(disks: impl IntoIterator<Item = &'a BlockDevice>) -> String {
    disks.into_iter().map(|disk| disk.name.as_str()).collect::<Vec<_>>().join(", ")
}

fn rotates(disk: &BlockDevice) -> bool {
    disk.attribute("queue/rotational").as_deref() == Some("1")
}

/// A virtual disk claims to rotate, whatever hardware is behind it.
fn is_virtual(disk: &BlockDevice) -> bool {
    ["vd", "xvd", "loop"].iter().any(|kind| disk.name.starts_with(kind))
}

fn examine_scheduler(disk: &BlockDevice, findings: &mut Findings) {
    // As in `[mq-deadline] kyber none`.
    let choices = disk.attribute("queue/scheduler").unwrap_or_default();
    let scheduler = choices.split(['[', ']']).nth(1).unwrap_or("none");
    let (name, kind) = (&disk.name, if rotates(disk) { "rotating" } else { "solid state" });
    let message = format!("{name}: {scheduler}, {kind}");
    if rotates(disk) && scheduler != "mq-deadline" {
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
    let rotating: Vec<_> = stack.disks.iter().filter(|disk| rotates(disk)).collect();
    if rotating.is_empty() {
        return;
    }
    let message =
        format!("{} is on a rotating disk ({})", folder.display(), names(rotating.iter().copied()));
    if rotating.into_iter().all(is_virtual) {
        findings.advice(check, message, "move it to an SSD, unless this virtual disk is one");
    } else {
        findings.add(level, check, message, "move it to an SSD: here each read costs a seek");
    }
}
