//! Which tables requests read, and how often.

use std::collections::HashMap;

use syzring_engine::{Metric, TableName, Variant};
use syzring_syzygy::table::Material;

use crate::demand::Sample;

// These four chances are from the positions of masters' games.

/// That a probe reads a DTZ table that it might need. Draws need none, but most drawn positions have
/// moves that lose.
const DISTANCE: f64 = 0.72;
/// That one kind of piece can be taken at once, or after any move.
const CAPTURE_IN_TWO: f64 = 0.45;
const CAPTURE_IN_ONE: f64 = 0.09;
/// That a side which has pawns can promote at once. It is about as likely after a move.
const PROMOTION: f64 = 0.02;

/// No sample has all the endgames that people will ask for, so the estimate stands for this share of
/// the requests to come.
const UNSEEN: f64 = 0.02;

/// Kinds of request.
#[derive(Clone, Default)]
pub struct Load(Vec<Kind>);

#[derive(Clone)]
struct Kind {
    share: f64,
    /// Each table with the chance that it is read.
    reads: Vec<(TableName, f64)>,
}

impl Load {
    pub fn of(sample: &Sample) -> Load {
        let chance = |&it: &TableName| (it, if it.metric == Metric::Dtz { DISTANCE } else { 1.0 });
        let probes = (sample.probes.iter())
            .map(|(tables, &share)| Kind { share, reads: tables.iter().map(chance).collect() });
        let others = (sample.endgames.iter().chain(&sample.mainlines))
            .map(|(&(variant, endgame), &share)| Kind { share, reads: reads_in(variant, endgame) });
        Load(probes.chain(others).collect())
    }

    /// What these tables can expect without any sample.
    pub fn estimate(tables: impl IntoIterator<Item = TableName>) -> Load {
        Load::of(&Sample::estimate(tables))
    }

    /// Requests that each read one table.
    #[cfg(test)]
    pub fn of_tables(shares: impl Iterator<Item = (TableName, f64)>) -> Load {
        Load(shares.map(|(table, share)| Kind { share, reads: vec![(table, 1.0)] }).collect())
    }

    /// With a little of the `estimate`, for what a sample has missed.
    pub fn hedged(mut self, estimate: Load) -> Load {
        self.0.iter_mut().for_each(|kind| kind.share *= 1.0 - UNSEEN);
        self.0.extend(estimate.0.into_iter().map(|it| Kind { share: it.share * UNSEEN, ..it }));
        self
    }

    /// The share of the requests that read each table.
    pub fn weights(&self) -> HashMap<TableName, f64> {
        let mut weights = HashMap::new();
        for Kind { share, reads } in &self.0 {
            for &(table, chance) in reads {
                *weights.entry(table).or_default() += share * chance;
            }
        }
        weights
    }

    pub fn share_that_reads_only(&self, is_allowed: impl Fn(TableName) -> bool) -> f64 {
        let spared = |Kind { share, reads }: &Kind| {
            let others = reads.iter().filter(|(table, _)| !is_allowed(*table));
            share * others.map(|(_, chance)| 1.0 - chance).product::<f64>()
        };
        self.0.iter().map(spared).sum::<f64>().min(1.0)
    }
}

/// What a probe of some position of an endgame reads.
fn reads_in(variant: Variant, endgame: Material) -> Vec<(TableName, f64)> {
    let mut reads = Vec::new();
    let mut add = |material: Material, result, distance| {
        let table = |metric| TableName::new(variant, material.normalized(), metric);
        reads.extend([(table(Metric::Wdl), result), (table(Metric::Dtz), distance * DISTANCE)]);
    };
    add(endgame, 1.0, 1.0);
    for next in endgame.successors(variant) {
        match next.total() < endgame.total() {
            true => add(next, CAPTURE_IN_TWO, CAPTURE_IN_ONE),
            false => add(next, 2.0 * PROMOTION, PROMOTION),
        }
    }
    reads
}
