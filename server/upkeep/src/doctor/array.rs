//! Whether an array has all the disks that it was meant to have.
//!
//! `lvcreate --type raid5` without `--stripes` takes three disks, however many its volume group
//! has. The kernel never hears of the others, so only LVM can tell.

use std::{
    collections::BTreeSet,
    process::{Command, Stdio},
};

use anyhow::{Context, ensure};
use syzring_files::catalog::disks::{BlockDevice, Stack};

use super::findings::{Findings, Level};

/// How much of a dm device's UUID, after `LVM-`, is that of its volume group.
const GROUP_ID_CHARS: usize = 32;

/// A member of a volume group.
#[derive(Debug, PartialEq)]
struct PhysicalVolume {
    name: String,
    group: String,
    used: bool,
    missing: bool,
}

pub fn examine(stack: &Stack, findings: &mut Findings) {
    stack.layers.iter().for_each(|layer| examine_md(layer, findings));
    let group_id = |layer: &BlockDevice| {
        Some(layer.attribute("dm/uuid")?.strip_prefix("LVM-")?.get(..GROUP_ID_CHARS)?.to_owned())
    };
    let groups: BTreeSet<_> = stack.layers.iter().filter_map(group_id).collect();
    for id in groups {
        match ask_lvm().and_then(|report| members(&report, &id)) {
            Ok(members) => examine_group(stack.disks.len(), &members, findings),
            Err(error) => findings.advice(
                "array",
                format!(
                    "cannot tell whether LVM has more disks than {}: {error:#}",
                    names(&stack.disks)
                ),
                "run doctor as root, outside any container",
            ),
        }
    }
}

pub fn names<'a>(disks: impl IntoIterator<Item = &'a BlockDevice>) -> String {
    disks.into_iter().map(|disk| disk.name.as_str()).collect::<Vec<_>>().join(", ")
}

fn examine_md(layer: &BlockDevice, findings: &mut Findings) {
    let number = |name| layer.attribute(name)?.split(' ').next()?.parse::<usize>().ok();
    let Some(active) = number("md/raid_disks") else { return };
    let (name, members) = (&layer.name, layer.entries("slaves").len());
    if let Some(lost @ 1..) = number("md/degraded") {
        let message = format!("{name} is degraded: it lacks {lost} of its {active} disks");
        findings.fault("array", message, format!("see `mdadm --detail /dev/{name}`"));
    } else if members > active + 1 {
        let message = format!("{name} uses only {active} of its {members} disks");
        let remedy =
            format!("unless they are meant as spares, `mdadm --grow /dev/{name} --raid-devices N`");
        findings.advice("array", message, remedy);
    } else {
        findings.ok("array", format!("{name} uses {active} of its {members} disks"));
    }
}

/// With `--readonly`, LVM takes no locks and repairs nothing.
fn ask_lvm() -> anyhow::Result<String> {
    let output = Command::new("lvm")
        .args(["pvs", "--readonly", "--noheadings", "--separator", "|", "--options"])
        .arg("pv_name,vg_name,vg_uuid,pv_pe_alloc_count,pv_missing")
        .env("LC_ALL", "C")
        .stdin(Stdio::null())
        .output()
        .context("cannot run lvm")?;
    ensure!(output.status.success(), "`lvm pvs` failed");
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

fn members(report: &str, group_id: &str) -> anyhow::Result<Vec<PhysicalVolume>> {
    let member = |line: &str| match line.trim().split('|').collect::<Vec<_>>()[..] {
        [name, group, id, extents, missing] if id.replace('-', "") == group_id => {
            let (name, group) = (name.to_owned(), group.to_owned());
            Some(PhysicalVolume { name, group, used: extents != "0", missing: !missing.is_empty() })
        }
        _ => None,
    };
    let members: Vec<_> = report.lines().filter_map(member).collect();
    ensure!(!members.is_empty(), "`lvm pvs` does not show the volume group");
    Ok(members)
}

fn examine_group(volume_disks: usize, members: &[PhysicalVolume], findings: &mut Findings) {
    let (group, total) = (&members[0].group, members.len());
    if let lost @ 1.. = members.iter().filter(|it| it.missing).count() {
        let message = format!("volume group {group} lacks {lost} of its {total} disks");
        return findings.fault("array", message, "replace them, then run `lvconvert --repair`");
    }
    let idle: Vec<_> = members.iter().filter(|it| !it.used).map(|it| it.name.as_str()).collect();
    if idle.is_empty() {
        return findings
            .ok("array", format!("no disk of the {total} in volume group {group} is idle"));
    }
    // One idle disk may be a spare, and a volume on a single disk is no array.
    let level = if idle.len() > 1 && volume_disks > 1 { Level::Fault } else { Level::Advice };
    let message = format!(
        "the volume uses only {volume_disks} of the {total} disks in volume group {group}; idle: {}",
        idle.join(", ")
    );
    let remedy = format!(
        "reads scale with disks: for RAID 5, `lvconvert --stripes {}`, or create it again with that",
        volume_disks + idle.len() - 1
    );
    findings.add(level, "array", message, remedy);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn level(volume_disks: usize, extents: &[&str]) -> Level {
        let lines = extents.iter().map(|rest| format!("  /dev/sdx|vg|ab-cd|{rest}\n"));
        let report = lines.chain(["  /dev/sdy|other|ef|0|\n".to_owned()]).collect::<String>();
        let mut findings = Findings::default();
        examine_group(volume_disks, &members(&report, "abcd").unwrap(), &mut findings);
        [Level::Fault, Level::Advice, Level::Ok]
            .into_iter()
            .find(|&it| findings.count(it) > 0)
            .unwrap()
    }

    #[test]
    fn idle_and_lost_disks_are_faults_but_a_spare_is_not() {
        assert_eq!(level(3, &["9|", "9|", "9|"]), Level::Ok);
        assert_eq!(level(3, &["9|", "9|", "9|", "0|"]), Level::Advice);
        assert_eq!(level(3, &["9|", "9|", "9|", "0|", "0|", "0|"]), Level::Fault);
        assert_eq!(level(2, &["9|", "9|", "9|missing"]), Level::Fault);
        assert!(members("", "abcd").is_err());
    }
}
