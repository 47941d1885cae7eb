//! What a run has to report, besides the file.

use std::{
    collections::BTreeSet,
    fmt,
    ops::{Index, IndexMut},
};

use anyhow::ensure;
use shakmaty::KnownOutcome;
use syzring_engine::{TableName, Uncovered};

use super::fields::{Gap, Label};
use crate::{abridged, location::Location, pipeline::MAX_SHOWN};

#[derive(Default)]
pub struct Summary {
    tallies: [u64; Tally::BrokenVariations as usize + 1],
    missing: BTreeSet<TableName>,
    /// The tables that gave values which nothing has checked.
    pub unchecked: Vec<TableName>,
    failures: Messages,
    wrong_results: Messages,
}

#[derive(Clone, Copy)]
pub enum Tally {
    Labelled,
    Uncovered,
    /// Positions that keep a label of an earlier run, since this one lacks a table.
    Kept,
    /// Positions for which a table could not be read.
    Failed,
    BadRecords,
    Games,
    Slips,
    GamesWithSlips,
    SlipsInVariations,
    OtherVariants,
    GamesBeyondTables,
    BrokenGames,
    BrokenVariations,
}

impl Index<Tally> for Summary {
    type Output = u64;

    fn index(&self, tally: Tally) -> &u64 {
        &self.tallies[tally as usize]
    }
}

impl IndexMut<Tally> for Summary {
    fn index_mut(&mut self, tally: Tally) -> &mut u64 {
        &mut self.tallies[tally as usize]
    }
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
    pub fn count(&mut self, label: &Label, location: Location) {
        match &label.gap {
            Some(Gap::Failure(why)) => {
                self[Tally::Failed] += 1;
                return self.fail(location, why);
            }
            Some(Gap::Uncovered(Uncovered::MissingTable(table))) => _ = self.missing.insert(*table),
            _ => {}
        }
        self[if label.wdl.is_some() { Tally::Labelled } else { Tally::Uncovered }] += 1;
    }

    pub fn skip(&mut self, location: Location, why: &impl fmt::Display) {
        self[Tally::BadRecords] += 1;
        self.fail(location, why);
    }

    pub fn fail(&mut self, location: Location, why: &impl fmt::Display) {
        self.failures.push(format_args!("{location}: {why}"));
    }

    pub fn contradict(&mut self, location: Location, tag: KnownOutcome, result: &str) {
        let message = format_args!(
            "{location}: the Result tag says {tag}, but the last position is a {result}"
        );
        self.wrong_results.push(message);
    }

    /// Adds that of a later part of the file, and returns the messages to show for it.
    pub fn add(&mut self, later: Summary) -> impl Iterator<Item = String> + use<> {
        self.tallies.iter_mut().zip(later.tallies).for_each(|(tally, more)| *tally += more);
        self.missing.extend(later.missing);
        self.failures.add(later.failures).chain(self.wrong_results.add(later.wrong_results))
    }

    /// How many positions and games were understood.
    pub fn read(&self) -> u64 {
        [Tally::Labelled, Tally::Uncovered, Tally::Failed, Tally::Games]
            .map(|it| self[it])
            .iter()
            .sum()
    }

    pub fn verdict(&self) -> anyhow::Result<()> {
        let failures = Count(self.failures.count, "record");
        ensure!(failures.0 == 0, "{failures} could not be labelled; the output has all records");
        Ok(())
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let count = |tally, noun| Count(self[tally], noun);
        write!(f, "{} labelled", count(Tally::Labelled, "position"))?;
        for (tally, words) in
            [(Tally::Uncovered, "not in the tables"), (Tally::Kept, "left with an earlier label")]
        {
            if self[tally] > 0 {
                write!(f, ", {} {words}", self[tally])?;
            }
        }
        writeln!(f)?;
        if !self.missing.is_empty() {
            writeln!(f, "missing: {}", abridged(&Vec::from_iter(&self.missing)))?;
        }
        if !self.unchecked.is_empty() {
            let names = Vec::from_iter(self.unchecked.iter().map(TableName::to_string)).join(", ");
            writeln!(f, "unchecked, for lack of a checksum file from `syzring seal`: {names}")?;
        }
        if self[Tally::Games] > 0 {
            let (games, slips) = (count(Tally::Games, "game"), count(Tally::Slips, "slip"));
            let tags = Count(self.wrong_results.count, "Result tag");
            let with_slips = self[Tally::GamesWithSlips];
            writeln!(
                f,
                "{games}: {slips} in {with_slips} of them, {tags} that the tables contradict"
            )?;
        }
        if self[Tally::SlipsInVariations] > 0 {
            writeln!(f, "{} in variations", count(Tally::SlipsInVariations, "slip"))?;
        }
        let skipped = [
            (count(Tally::BadRecords, "record"), "that could not be read"),
            (count(Tally::BrokenGames, "game"), "that could not be read to the end"),
            (count(Tally::BrokenVariations, "variation"), "that could not be read to the end"),
            (count(Tally::OtherVariants, "game"), "of a variant without tables"),
            (count(Tally::GamesBeyondTables, "game"), "that never reached the tables"),
        ];
        let mut skipped = skipped.iter().filter(|(count, _)| count.0 > 0);
        skipped.try_for_each(|(count, why)| writeln!(f, "skipped: {count} {why}"))
    }
}

struct Count(u64, &'static str);

impl fmt::Display for Count {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}{}", self.0, self.1, if self.0 == 1 { "" } else { "s" })
    }
}
