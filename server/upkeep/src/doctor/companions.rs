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
use crate::{
    place::{self, Candidate, Extent},
    sealing,
};

/// The state of a table's companion, which is its prefix file or its checksum file.
#[derive(PartialEq)]
pub enum Companion {
    Sound,
    Missing,
    Unusable(String),
    /// It or its table is remote. To examine all such files would take thousands of requests.
    Unexamined,
}

/// The state of a table's prefix file and of its checksum file, and how much of a local table the
/// first covers.
pub fn examine(name: TableName, files: &Files) -> anyhow::Result<([Companion; 2], Option<Extent>)> {
    let table = &files.table;
    if table.is_remote() {
        let state =
            |it: &Option<_>| it.as_ref().map_or(Companion::Missing, |_| Companion::Unexamined);
        return Ok(([&files.prefix, &files.checksums].map(state), None));
    }
    let ends = index_ends(name, &File::open(&table.path)?)?;
    let prefix = files.prefix.as_ref().map_or(Companion::Missing, |prefix| {
        if prefix.is_remote() {
            return Companion::Unexamined;
        }
        let path = prefix.path.display();
        match place::belongs_to(&prefix.path, &table.path) {
            Ok(true) => Companion::Sound,
            Ok(false) => Companion::Unusable(format!(
                "{path}: stale, unless its table is damaged: the two differ"
            )),
            Err(error) => Companion::Unusable(format!("{path}: {error}")),
        }
    });
    let subject = Pass::verifying(name, open_uncached(&table.path)?, table.bytes)?.subject();
    ensure!(subject.trailer != [0; _], "it ends in zeros, as after an interrupted download");
    let checksums = match &files.checksums {
        None => Companion::Missing,
        Some(file) if file.is_remote() => Companion::Unexamined,
        Some(file) => match sealing::check_file(&file.path, &subject) {
            Ok(()) => Companion::Sound,
            Err(error) => Companion::Unusable(format!("{}: {error}", file.path.display())),
        },
    };
    let bytes =
        files.prefix.as_ref().filter(|_| prefix == Companion::Sound).map_or(0, |it| it.bytes);
    let extent = Candidate::new(name, ends, table.bytes, bytes).extent(bytes);
    Ok(([prefix, checksums], Some(extent)))
}

/// Sums up one kind of companion over all tables. `passed` describes a sound one. Without a
/// `missing_level`, a table need not have one.
pub fn report(
    check: &'static str,
    passed: &str,
    remedy: &str,
    missing_level: Option<Level>,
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
    if let (Some(level), missing @ [_, ..]) = (missing_level, &*with(Companion::Missing)) {
        findings.add(level, check, format!("missing for {}", abridged(missing)), remedy);
    }
    if let sound @ 1.. = with(Companion::Sound).len() {
        findings.ok(check, format!("{sound} of {} tables have {passed}", states.len()));
    }
}
