//! What a run has to report, besides the file.

use std::{collections::BTreeSet, fmt};

use anyhow::ensure;
use shakmaty::KnownOutcome;
use syzring_engine::{TableName, Uncovered};

use super::fields::{Gap, Label};
use crate::{commands::flags::abridged, input::entry::Place};

/// How many failures are shown, and how many wrong results. The file has them all.
const MAX_SHOWN: u64 = 20;

#[derive(Default)]
pub struct Summary {
    labelled: u64,
    uncovered: u64,
    missing: BTreeSet<TableName>,
    /// The tables that gave values which nothing has checked.
    pub unchecked: Vec<TableName>,
    pub has_table_failed: bool,
    pub games: u64,
    pub games_with_slips: u64,
    pub slips: u64,
    failures: Messages,
    wrong_results: Messages,
}

#[derive(Default)]
struct Messages {
    count: u64,
    first: Vec<String>,
}

impl Messages {
    fn push(&mut self, message: fmt::Arguments<'_>) {
        self.count += 1;
        if self.count <= MAX_SHOWN {
            self.first.push(message.to_string());
        }
    }

    fn add(&mut self, later: Messages) -> impl Iterator<Item = String> + use<> {
        let room = MAX_SHOWN.saturating_sub(self.count);
        self.count += later.count;
        later.first.into_iter().take(room as usize)
    }
}

impl Summary {
    pub fn count(&mut self, label: &Label, place: Place) {
        match &label.gap {
            Some(Gap::BadRecord(why)) => return self.fail(place, why),
            Some(Gap::Failure(why)) => {
                self.has_table_failed = true;
                return self.fail(place, why);
            }
            Some(Gap::Uncovered(Uncovered::MissingTable(table))) => _ = self.missing.insert(*table),
            _ => {}
        }
        *(if label.wdl.is_some() { &mut self.labelled } else { &mut self.uncovered }) += 1;
    }

    pub fn fail(&mut self, place: Place, why: &impl fmt::Display) {
        self.failures.push(format_args!("{place}: {why}"));
    }

    pub fn contradict(&mut self, place: Place, tag: KnownOutcome, result: &str) {
        let message =
            format_args!("{place}: the Result tag says {tag}, but the last position is a {result}");
        self.wrong_results.push(message);
    }

    /// Adds that of a later part of the file, and returns the messages to show for it.
    pub fn add(&mut self, later: Summary) -> impl Iterator<Item = String> + use<> {
        self.labelled += later.labelled;
        self.uncovered += later.uncovered;
        self.missing.extend(later.missing);
        self.has_table_failed |= later.has_table_failed;
        self.games += later.games;
        self.games_with_slips += later.games_with_slips;
        self.slips += later.slips;
        self.failures.add(later.failures).chain(self.wrong_results.add(later.wrong_results))
    }

    pub fn is_empty(&self) -> bool {
        self.labelled + self.uncovered + self.games + self.failures.count == 0
    }

    pub fn verdict(&self) -> anyhow::Result<()> {
        let failures = Count(self.failures.count, "record");
        ensure!(failures.0 == 0, "{failures} could not be labelled; the output has all records");
        Ok(())
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} labelled", Count(self.labelled, "position"))?;
        if self.uncovered > 0 {
            write!(f, ", {} not in the tables", self.uncovered)?;
        }
        writeln!(f)?;
        if !self.missing.is_empty() {
            writeln!(f, "missing: {}", abridged(&Vec::from_iter(&self.missing)))?;
        }
        if !self.unchecked.is_empty() {
            let names = Vec::from_iter(self.unchecked.iter().map(TableName::to_string)).join(", ");
            writeln!(f, "unchecked, for lack of a checksum file from `syzring seal`: {names}")?;
        }
        if self.games > 0 {
            let (games, slips) = (Count(self.games, "game"), Count(self.slips, "slip"));
            let tags = Count(self.wrong_results.count, "Result tag");
            let with_slips = self.games_with_slips;
            writeln!(
                f,
                "{games}: {slips} in {with_slips} of them, {tags} that the tables contradict"
            )?;
        }
        Ok(())
    }
}

struct Count(u64, &'static str);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}
