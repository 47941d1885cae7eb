//! Shares out a fast disk among tables, where it spares the hard disks the most reads.
//!
//! A lookup reads a table's sparse indexes, its block lengths and a block, and the file has those
//! parts in that order. Each part that is on flash saves one read of every lookup. So a byte is worth
//! its table's requests divided by the size of its part, and the parts are taken in that order. The
//! first two are about a fortieth of a table, so they are worth having far beyond the tables that are
//! worth having whole. That is what keeps the tail short.

use std::{collections::HashMap, fmt};

use serde::Serialize;
use syzring_engine::TableName;
use syzring_syzygy::table::SEGMENT_BYTES;

use super::load::Load;

/// What is on flash already counts for this much more, so that the noise of a log moves nothing.
const FAVOUR: f64 = 1.25;

/// How much of a table is on flash. Each takes in those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Extent {
    Nothing,
    SparseIndexes,
    Index,
    Whole,
}

impl Extent {
    pub const ALL: [Extent; 4] =
        [Extent::Nothing, Extent::SparseIndexes, Extent::Index, Extent::Whole];

    /// As a report says it.
    pub fn name(self) -> &'static str {
        ["left out", "sparse indexes", "index", "whole"][self as usize]
    }
}

/// A table that could have a prefix on flash.
#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub name: TableName,
    /// The size of the prefix for each [`Extent`]. They do not fall.
    pub sizes: [u64; 4],
    /// The size of the prefix that it has, and of the longest that it may get.
    present_bytes: u64,
    longest_bytes: u64,
}

/// A way to lengthen a prefix.
struct Step {
    from: u64,
    to: u64,
    /// How many of a lookup's reads it saves.
    reads: f64,
}

impl Step {
    fn worth(&self) -> f64 {
        self.reads / (self.to - self.from) as f64
    }
}

impl Candidate {
    /// `ends` are those of the table's sparse indexes and of its block lengths.
    pub fn new(name: TableName, ends: [u64; 2], bytes: u64, present_bytes: u64) -> Candidate {
        // With checksums, only whole segments of a prefix are used. But one that another program
        // has ended with the index is not worth writing again.
        let [sparse, mut index] = ends.map(|end| end.next_multiple_of(SEGMENT_BYTES).min(bytes));
        if (ends[1]..index).contains(&present_bytes) {
            index = present_bytes;
        }
        let sizes = [0, sparse.min(index), index, bytes];
        Candidate { name, sizes, present_bytes, longest_bytes: bytes }
    }

    /// Lets its prefix reach past the index only as far as it does already.
    pub fn keep_to_index(&mut self) {
        let [.., index, whole] = self.sizes;
        self.longest_bytes = self.present_bytes.clamp(index, whole);
    }

    /// The most that a prefix of this size covers.
    pub fn extent(&self, prefix_bytes: u64) -> Extent {
        let covered = Extent::ALL.into_iter().rfind(|&it| self.sizes[it as usize] <= prefix_bytes);
        covered.unwrap_or(Extent::Nothing)
    }

    /// A part that is worth more than the one before it cannot be had alone, so the two are one step.
    fn steps(&self) -> Vec<Step> {
        let mut steps: Vec<Step> = Vec::new();
        for part in self.sizes.windows(2) {
            let (from, to) = (part[0], part[1].min(self.longest_bytes));
            let covered =
                if to < part[1] { (to - from) as f64 / (part[1] - from) as f64 } else { 1.0 };
            let favour = if to <= self.present_bytes { FAVOUR } else { 1.0 };
            let mut step = Step { from, to, reads: covered * favour };
            while let Some(last) = steps.pop_if(|last| last.worth() < step.worth()) {
                step = Step { from: last.from, to, reads: last.reads + step.reads };
            }
            steps.extend((covered > 0.0).then_some(step));
        }
        steps
    }
}

/// The size of each table's prefix. Together they take at most `budget_bytes`.
pub fn share_out(tables: &[Candidate], load: &Load, budget_bytes: u64) -> Vec<u64> {
    let weights = load.weights();
    let mut steps = Vec::new();
    for (number, table) in tables.iter().enumerate() {
        let weight = weights.get(&table.name).unwrap_or(&0.0);
        steps.extend(table.steps().into_iter().map(|step| (weight * step.worth(), number, step)));
    }
    steps.sort_by(|a, b| b.0.total_cmp(&a.0));

    let (mut sizes, mut left) = (vec![0; tables.len()], budget_bytes);
    for (_, number, Step { from, to, .. }) in steps {
        if sizes[number] == from && to - from <= left {
            sizes[number] = to;
            left -= to - from;
        }
    }
    sizes
}

/// What is ahead for requests that find nothing in memory. The three shares add up to 1.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Forecast {
    pub no_hard_disk: f64,
    /// At most one read of a hard disk for each lookup.
    pub one_read: f64,
    pub more_reads: f64,
}

impl Forecast {
    /// A table that has no extent is not read from a hard disk.
    pub fn of(load: &Load, extents: &HashMap<TableName, Extent>) -> Forecast {
        let [no_hard_disk, indexed] = [Extent::Whole, Extent::Index].map(|least| {
            load.share_that_reads_only(|table| extents.get(&table).is_none_or(|&it| it >= least))
        });
        Forecast {
            no_hard_disk,
            one_read: indexed - no_hard_disk,
            more_reads: (1.0 - indexed).max(0.0),
        }
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [none, one, more] =
            [self.no_hard_disk, self.one_read, self.more_reads].map(|it| 100.0 * it);
        write!(
            f,
            "of the requests that find nothing in memory, about {none:.1}% will need no hard disk, \
             {one:.1}% one read for each lookup, and {more:.1}% more"
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each table is given by its three sizes, its present size and its weight.
    fn shares(tables: &[([u64; 3], u64, f64)], budget_bytes: u64) -> Vec<u64> {
        let names = ["KQvK.rtbw", "KRvK.rtbw", "KPvK.rtbw", "KBvK.rtbw"];
        let named = || tables.iter().zip(names.map(|it| TableName::from_file_name(it).unwrap()));
        let candidates =
            named().map(|(&([sparse, index, whole], present_bytes, _), name)| Candidate {
                name,
                sizes: [0, sparse, index, whole],
                present_bytes,
                longest_bytes: whole,
            });
        let load = Load::of_tables(named().map(|(table, name)| (name, table.2)));
        share_out(&Vec::from_iter(candidates), &load, budget_bytes)
    }

    #[test]
    fn every_index_comes_before_the_blocks_of_a_table_that_is_not_much_busier() {
        let tables = [([10, 100, 4000], 0, 0.1), ([20, 300, 9000], 0, 0.1)];
        for (budget, expected) in [
            (9, [0, 0]),
            (30, [10, 20]),
            (399, [100, 20]),
            (4299, [100, 300]),
            (4300, [4000, 300]),
            (u64::MAX, [4000, 9000]),
        ] {
            assert_eq!(shares(&tables, budget), expected, "{budget}");
        }
    }

    #[test]
    fn a_busy_table_comes_whole_before_the_index_of_a_rare_one() {
        assert_eq!(
            shares(&[([10, 100, 4000], 0, 0.001), ([20, 300, 9000], 0, 0.9)], 9050),
            [10, 9000]
        );
    }

    #[test]
    fn a_small_part_pulls_the_one_before_it_forward() {
        assert_eq!(shares(&[([30, 100, 900], 0, 0.5), ([40, 41, 900], 0, 0.5)], 41), [0, 41]);
        assert_eq!(shares(&[([30, 100, 900], 0, 0.5), ([80, 80, 80], 0, 0.5)], 80), [0, 80]);
    }

    #[test]
    fn only_a_clear_change_in_the_traffic_moves_a_table() {
        let tables = |weight| [([1, 2, 100], 100, 0.4), ([1, 2, 100], 2, weight)];
        assert_eq!([0.45, 0.6].map(|it| shares(&tables(it), 102)), [[100, 2], [2, 100]]);
    }

    #[test]
    fn a_plan_fits_and_is_kept_once_it_has_been_carried_out() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let mut tables = [(); 4].map(|()| {
                let mut sizes = [(); 3].map(|()| random.u64(1..30));
                sizes.sort();
                (sizes, random.u64(..30), random.f64())
            });
            let budget = random.u64(..100);
            let sizes = shares(&tables, budget);
            assert!(sizes.iter().sum::<u64>() <= budget);
            tables.iter_mut().zip(&sizes).for_each(|(table, &bytes)| table.1 = bytes);
            assert_eq!(shares(&tables, budget), sizes, "{tables:?} in {budget}");
        }
    }
}
