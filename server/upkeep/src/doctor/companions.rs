//! Whether a table's prefix file and its checksum file match it.

use std::fs::File;

use anyhow::ensure;
use syzring_engine::TableName;
use syzring_files::{
    catalog::{Files, inspect::index_ends},
    verify::{Pass, open_uncached},
};
use syzring_positions::abridged;

use super::findings::{Findings, Level};
use crate::{prefix, sealing};

/// The state of a table's companion, which is its prefix file or its checksum file.
#[derive(PartialEq)]
pub enum Companion {
    Sound,
    Missing,
    /// A prefix that matches its table, but does not cover the whole index.
    Short,
    Unusable(String),
    /// It or its table is remote. To examine all such files would take thousands of requests.
    Unexamined,
}

/// The state of a table's prefix file and of its checksum file.
pub fn examine(name: TableName, files: &Files) -> anyhow::Result<[Companion; 2]> {
    let table = &files.table;
    if table.is_remote() {
        let state =
            |it: &Option<_>| it.as_ref().map_or(Companion::Missing, |_| Companion::Unexamined);
        return Ok([&files.prefix, &files.checksums].map(state));
    }
    let [_, index_bytes] = index_ends(name, &File::open(&table.path)?)?;
    let prefix = files.prefix.as_ref().map_or(Companion::Missing, |prefix| {
        if prefix.is_remote() {
            return Companion::Unexamined;
        }
        let path = prefix.path.display();
        match prefix::belongs_to(&prefix.path, &table.path) {
            Ok(true) if prefix.bytes < index_bytes => Companion::Short,
            Ok(true) => Companion::Sound,
            Ok(false) => Companion::Unusable(format!("{path}: stale, it differs from its table")),
            Err(error) => Companion::Unusable(format!("{path}: {error}")),
        }
    });
    let subject = Pass::verifying(name, open_uncached(&table.path)?, table.bytes)?.subject();
    ensure!(subject.trailer != [0; _], "it ends in zeros, as after an interrupted download");
    let Some(checksums) = &files.checksums else { return Ok([prefix, Companion::Missing]) };
    if checksums.is_remote() {
        return Ok([prefix, Companion::Unexamined]);
    }
    match sealing::check_file(&checksums.path, &subject) {
        Ok(()) => Ok([prefix, Companion::Sound]),
        Err(e) => Ok([prefix, Companion::Unusable(format!("{}: {e}", checksums.path.display()))]),
    }
}

/// Sums up one kind of companion over all tables. `passed` describes a sound one.
pub fn report(
    check: &'static str,
    passed: &str,
    remedy: &str,
    missing_level: Level,
    states: &[(TableName, Companion)],
    findings: &mut Findings,
) {
    let with = |wanted: Companion| -> Vec<TableName> {
        states.iter().filter(|(_, state)| *state == wanted).map(|(name, _)| *name).collect()
    };
    for (_, state) in states {
        if let Companion::Unusable(message) = state {
            findings.fault(check, message, remedy);
        }
    }
    let (missing, short) = (with(Companion::Missing), with(Companion::Short));
    if !missing.is_empty() {
        findings.add(missing_level, check, format!("missing for {}", abridged(&missing)), remedy);
    }
    if !short.is_empty() {
        let message = format!("short of the whole index for {}", abridged(&short));
        findings.advice(check, message, format!("{remedy}, with a larger --budget or none"));
    }
    if let sound @ 1.. = with(Companion::Sound).len() {
        findings.ok(check, format!("{sound} of {} tables have {passed}", states.len()));
    }
}
