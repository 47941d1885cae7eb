//! `--budget`: which tables to get when not all of them fit.

mod cover;
mod needs;
mod sample;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::Path,
};

use anyhow::ensure;
use bytesize::ByteSize;
use serde::Serialize;
use syzring_engine::{Metric, TableName};
use syzring_positions::abridged;

use super::{
    args::Args,
    folder::Folder,
    layout::{Absent, Layout},
    plan::{Plan, lacking_bytes, plan},
};

/// What the folder will be like.
#[derive(Serialize)]
pub struct Forecast {
    budget_bytes: u64,
    /// What its tables take now.
    present_bytes: u64,
    added_bytes: u64,
    #[serde(flatten)]
    traffic: Option<Shares>,
}

#[derive(Serialize)]
struct Shares {
    requests: u64,
    ignored_lines: u64,
    /// The least share of the requests that get all that they ask for.
    answered_share: f64,
    /// The least share whose own position has a result.
    result_share: f64,
}

/// The bytes that each table would add to the folder. A table that is not to be had has no price.
type Prices = BTreeMap<TableName, u64>;

struct Chooser<'a> {
    args: &'a Args,
    folder: &'a Folder,
    layout: &'a Layout,
    left_bytes: u64,
}

/// Chooses from the tables that the flags allow, and keeps their order.
pub fn choose(
    args: &Args,
    budget: ByteSize,
    folder: &Folder,
    layout: &Layout,
) -> anyhow::Result<(Vec<TableName>, Forecast)> {
    let (mut tables, present_bytes) = (args.tables(), folder.used_bytes);
    let room_bytes = budget.0.saturating_sub(present_bytes);
    let mut chooser = Chooser { args, folder, layout, left_bytes: room_bytes };
    let (chosen, traffic) = match &args.traffic {
        Some(path) => chooser.for_traffic(&tables, path).map(|it| (it.0, Some(it.1)))?,
        None => (chooser.fewest_pieces_first(&tables)?, None),
    };
    layout.confirm_absences(tables.iter().copied().rfind(|&it| folder.usable(it).is_some()))?;
    tables.retain(|table| chosen.contains(table));
    ensure!(
        !tables.is_empty(),
        "the mirror has no tables of use that fit in {budget}, of which {} already takes {}",
        folder.path.display(),
        ByteSize(present_bytes)
    );
    let added_bytes = room_bytes - chooser.left_bytes;
    Ok((tables, Forecast { budget_bytes: budget.0, present_bytes, added_bytes, traffic }))
}

impl Chooser<'_> {
    /// Stops at the first table that does not fit, so that none is without those that it depends on.
    fn fewest_pieces_first(&mut self, tables: &[TableName]) -> anyhow::Result<BTreeSet<TableName>> {
        let stage = |table: &TableName| (table.pieces(), table.metric());
        let (mut tables, mut chosen) = (tables.to_vec(), BTreeSet::new());
        tables.sort_by_key(stage);
        let wdl = |it: TableName| TableName::new(it.variant(), it.material, Metric::Wdl);
        let mut last = None;
        for tables in tables.chunk_by(|a, b| stage(a) == stage(b)) {
            let (is_wdl, mut tables) = (tables[0].metric() == Metric::Wdl, tables.to_vec());
            tables.retain(|&table| is_wdl || chosen.contains(&wdl(table)));
            let prices = self.prices(&tables)?;
            // A mirror that has smaller tables ends here, so it is not asked about thousands more.
            let has = |table| self.layout.find(table, false).is_ok();
            if is_wdl && prices.is_empty() && last.take().is_some_and(has) {
                break;
            }
            for (table, &bytes) in tables.iter().filter_map(|it| prices.get_key_value(it)) {
                let Some(left_bytes) = self.left_bytes.checked_sub(bytes) else {
                    return Ok(chosen);
                };
                self.left_bytes = left_bytes;
                chosen.insert(*table);
                last = Some(wdl(*table));
            }
        }
        Ok(chosen)
    }

    /// Buys whole answers first. What is left goes to the results of the other positions.
    fn for_traffic(
        &mut self,
        allowed: &[TableName],
        path: &Path,
    ) -> anyhow::Result<(BTreeSet<TableName>, Shares)> {
        let sample = sample::read(path, self.args.variant, self.args.wdl_only)?;
        let allowed = BTreeSet::from_iter(allowed);
        let is_present = |table: &TableName| self.folder.whole(*table).is_some();
        let demands = sample.in_full.keys().chain(sample.result.keys());
        let possible =
            demands.filter(|it| it.iter().all(|it| allowed.contains(it) || is_present(it)));
        let mut needed = BTreeSet::new();
        needed.extend(possible.flatten().copied());
        let (candidates, others): (Vec<_>, Vec<_>) =
            needed.into_iter().partition(|it| allowed.contains(it));
        let mut prices = self.prices(&candidates)?;
        prices.extend(others.into_iter().map(|table| (table, 0)));

        let mut chosen = BTreeSet::new();
        for demands in [&sample.in_full, &sample.result] {
            let tables = cover::choose(demands, &prices, self.left_bytes);
            self.left_bytes -= cover::price(&prices, &tables);
            prices.extend(tables.iter().map(|&table| (table, 0)));
            chosen.extend(tables);
        }
        let share = |demands| cover::answered(demands, &chosen) as f64 / sample.sampled as f64;
        let shares = Shares {
            requests: sample.requests,
            ignored_lines: sample.ignored_lines,
            answered_share: share(&sample.in_full),
            result_share: share(&sample.result),
        };
        Ok((chosen, shares))
    }

    /// Asks the mirror about those of the tables that the folder lacks. If it fails to answer, so
    /// does this, because a passing fault should not decide what fills the disk.
    fn prices(&self, tables: &[TableName]) -> anyhow::Result<Prices> {
        let (mut prices, mut absent) = (Prices::new(), Vec::new());
        let (mut asked, lacking): (Vec<_>, Vec<_>) =
            tables.iter().partition(|&&it| self.folder.usable(it).is_some());
        if self.layout.seems_to_lack(&lacking) {
            absent = lacking;
        } else {
            asked.extend(lacking);
        }
        for job in plan(self.args, self.folder, &asked, self.layout)? {
            let table = job.input.name;
            match job.input.plan {
                Plan::Verify => _ = prices.insert(table, 0),
                Plan::Fetch(_) => _ = prices.insert(table, lacking_bytes(&job.file, job.bytes)),
                Plan::Unavailable(error) if error.is::<Absent>() => absent.push(table),
                Plan::Unavailable(error) => {
                    return Err(error.context("cannot learn a table's size"));
                }
            }
        }
        if !absent.is_empty() {
            tracing::warn!("the mirror lacks {}, so the choice does without", abridged(&absent));
        }
        Ok(prices)
    }
}

impl fmt::Display for Forecast {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [budget, present, added] =
            [self.budget_bytes, self.present_bytes, self.added_bytes].map(ByteSize);
        write!(f, "Of the budget of {budget}, the folder takes {present}, and this adds {added}.")?;
        let Some(shares) = &self.traffic else { return Ok(()) };
        // Rounding down keeps the words true.
        let [answered, result] =
            [shares.answered_share, shares.result_share].map(|it| (it * 1e3).floor() / 10.0);
        write!(
            f,
            "\nOf {} requests, at least {answered:.1}% will be answered in full, and at least \
             {result:.1}% will have the position's result. Other lines: {}.",
            shares.requests, shares.ignored_lines
        )
    }
}
