//! Reads a file of traffic, and works out what its requests need.

use std::{
    collections::{BTreeMap, HashMap},
    num::NonZeroUsize,
    path::Path,
    thread,
};

use anyhow::ensure;
use shakmaty::{EnPassantMode, Position};
use syzring_engine::{Metric, Scope, TableName, Variant};
use syzring_positions::access_log::read_traffic;
use syzring_syzygy::table::Material;
use xxhash_rust::xxh3::xxh3_64;

use super::{cover::Demands, needs};
use crate::jobs;

/// Of more requests than this, a random sample stands for all. That bounds time and memory.
const MAX_REQUESTS: usize = 100_000;

#[derive(Default)]
pub struct Sample {
    /// The requests in the file that are of this variant and within the reach of its tables.
    pub requests: u64,
    /// All other lines.
    pub ignored_lines: u64,
    /// How many of the requests the demands stand for.
    pub sampled: u64,
    /// For all that a request asks.
    pub in_full: Demands<TableName>,
    /// For the result of the position itself.
    pub result: Demands<TableName>,
}

/// With `wdl_only`, no request counts as asking for a distance.
pub fn read(path: &Path, variant: Variant, wdl_only: bool) -> anyhow::Result<Sample> {
    let (mut sample, mut kept) = (Sample::default(), BTreeMap::new());
    let other_lines = read_traffic(path, variant, |asked| {
        if asked.variant != variant || !needs::is_in_reach(variant, &asked.position) {
            sample.ignored_lines += 1;
            return;
        }
        // The lowest hashes are a fair sample, and the same one in every run.
        sample.requests += 1;
        kept.insert(xxh3_64(&sample.requests.to_le_bytes()), (asked.position, asked.scope));
        if kept.len() > MAX_REQUESTS {
            kept.pop_last();
        }
    })?;
    ensure!(
        !kept.is_empty(),
        "{} has no positions that {variant} tables could hold; expected an access log, or a FEN on each line",
        path.display()
    );
    sample.ignored_lines += other_lines;
    sample.sampled = kept.len() as u64;

    // The clocks make no difference to what a request needs. A mainline has no scope.
    let mut groups = HashMap::new();
    for (position, scope) in kept.values() {
        let scope = match wdl_only {
            true => Some(Scope { moves: scope.is_none_or(|it| it.moves), metric: Metric::Wdl }),
            false => *scope,
        };
        let en_passant = position.ep_square(EnPassantMode::Legal);
        let key = (position.board().clone(), position.turn(), en_passant, scope);
        groups.entry(key).or_insert((position, 0)).1 += 1;
    }

    let groups = Vec::from_iter(groups.into_iter().map(|((.., scope), group)| (scope, group)));
    let threads = thread::available_parallelism().unwrap_or(NonZeroUsize::MIN);
    let needs =
        jobs::map_with_progress(threads, &groups, "positions", |&(scope, (position, _))| {
            let needs = |scope| Vec::from_iter(needs::of_probe(variant, position, scope));
            (scope.map(needs), needs(Scope { moves: false, metric: Metric::Wdl }))
        });

    let mut mainlines = BTreeMap::<_, u64>::new();
    for ((_, (position, requests)), (in_full, result)) in groups.into_iter().zip(needs) {
        let count = match in_full {
            Some(tables) => sample.in_full.entry(tables).or_default(),
            None => mainlines.entry(Material::of(position.board()).normalized()).or_default(),
        };
        *count += requests;
        *sample.result.entry(result).or_default() += requests;
    }
    for (material, requests) in mainlines {
        let tables = Vec::from_iter(needs::of_mainline(variant, material));
        *sample.in_full.entry(tables).or_default() += requests;
    }
    Ok(sample)
}
