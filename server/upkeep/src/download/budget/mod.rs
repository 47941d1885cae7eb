//! `--budget`: which tables to get when not all of them fit.

mod cover;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    path::PathBuf,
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
use crate::demand::{Demands, Sample, needs};

/// What the folder will be like.
#[derive(Serialize)]
pub struct Forecast {
    budget_bytes: u64,
    /// What its tables take now.
    present_bytes: u64,
    added_bytes: u64,
    /// Those of `--traffic`. Without any, the shares are of the estimate.
    requests: u64,
    ignored_lines: u64,
    /// The share of the requests that get all that they ask for. For positions it is the least.
    answered_share: f64,
    /// The share whose own position has a result.
    result_share: f64,
    /// Whether the shares rest on positions alone.
    #[serde(skip)]
    is_exact: bool,
}

/// The bytes that each table would add to the folder. A table that is not to be had has no price.
type Prices = BTreeMap<TableName, u64>;

struct Chooser<'a> {
    args: &'a Args,
    folder: &'a Folder,
    layout: &'a Layout,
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
    let chooser = Chooser { args, folder, layout };
    let (sample, demands, mut prices) = match args.demand.traffic.as_slice() {
        [] => chooser.for_estimate(&tables, budget.0)?,
        sources => chooser.for_traffic(&tables, sources)?,
    };
    layout.confirm_absences(tables.iter().copied().rfind(|&it| folder.usable(it).is_some()))?;

    // Whole answers come first. What is left goes to the results of the other positions.
    let (mut chosen, mut added_bytes) = (BTreeSet::new(), 0);
    for demands in &demands {
        let bought = cover::choose(demands, &prices, room_bytes - added_bytes);
        added_bytes += cover::price(&prices, &bought);
        prices.extend(bought.iter().map(|&table| (table, 0)));
        chosen.extend(bought);
    }
    tables.retain(|table| chosen.contains(table));
    ensure!(
        !tables.is_empty(),
        "the mirror has no tables of use that fit in {budget}, of which {} already takes {}",
        folder.path.display(),
        ByteSize(present_bytes)
    );
    let [answered_share, result_share] = demands.map(|it| cover::answered(&it, &chosen));
    let forecast = Forecast {
        budget_bytes: budget.0,
        present_bytes,
        added_bytes,
        requests: sample.requests,
        ignored_lines: sample.ignored_lines,
        answered_share,
        result_share,
        is_exact: sample.endgames.is_empty(),
    };
    Ok((tables, forecast))
}

/// The requests, what they need for whole answers and for results alone, and what that costs.
type Market = (Sample, [Demands; 2], Prices);

impl Chooser<'_> {
    fn for_estimate(&self, allowed: &[TableName], budget_bytes: u64) -> anyhow::Result<Market> {
        let (mut allowed, mut prices) = (allowed.to_vec(), Prices::new());
        allowed.sort_by_key(|table| table.pieces());
        for tables in allowed.chunk_by(|a, b| a.pieces() == b.pieces()) {
            let (results, mut distances): (Vec<TableName>, Vec<_>) =
                tables.iter().partition(|table| table.metric == Metric::Wdl);
            let mut found = self.prices(&results)?;
            distances.retain(|&it| found.contains_key(&TableName { metric: Metric::Wdl, ..it }));
            found.extend(self.prices(&distances)?);
            // The mirror is not asked about thousands more if its tables end here, or if far too few
            // of these fit for any larger one to be worth its size. That goes by the whole budget,
            // so a run that is taken up again looks as far as the first.
            let has = |(&table, _): (&TableName, _)| self.layout.find(table, false).is_ok();
            let has_ended = found.is_empty() && prices.last_key_value().is_some_and(has);
            let is_spent = cover::price(&found, found.keys()) / 10 > budget_bytes;
            prices.extend(found);
            if has_ended || is_spent {
                break;
            }
        }

        let sample = Sample::estimate(prices.keys().copied());
        // What is not to be had does not keep the rest of an endgame's tables from being chosen.
        let demands = self.demands(&sample, |table| prices.contains_key(table));
        Ok((sample, demands, prices))
    }

    fn for_traffic(&self, allowed: &[TableName], sources: &[PathBuf]) -> anyhow::Result<Market> {
        let sample = Sample::read(sources, &[self.args.variant], self.args.wdl_only)?;
        let (demands, allowed) = (self.demands(&sample, |_| true), BTreeSet::from_iter(allowed));
        let is_possible = |it: &TableName| allowed.contains(it) || self.folder.whole(*it).is_some();
        let sets = demands.iter().flat_map(Demands::keys).filter(|it| it.iter().all(is_possible));
        let (candidates, others): (Vec<_>, Vec<_>) =
            BTreeSet::from_iter(sets.flatten()).into_iter().partition(|it| allowed.contains(it));
        let mut prices = self.prices(&candidates)?;
        prices.extend(others.into_iter().map(|table| (table, 0)));
        Ok((sample, demands, prices))
    }

    /// An endgame needs only those of its tables that `count`.
    fn demands(&self, sample: &Sample, count: impl Fn(&TableName) -> bool) -> [Demands; 2] {
        let (mut in_full, mut results) = (sample.probes.clone(), sample.results.clone());
        for (&(variant, start), share) in &sample.mainlines {
            *in_full.entry(Vec::from_iter(needs::of_mainline(variant, start))).or_default() +=
                share;
        }
        for (demands, metrics) in
            [(&mut in_full, self.args.metrics()), (&mut results, &[Metric::Wdl])]
        {
            for (&(variant, endgame), share) in &sample.endgames {
                for (mut tables, part) in needs::of_endgame(variant, endgame, metrics) {
                    tables.retain(&count);
                    *demands.entry(tables).or_default() += share * part;
                }
            }
        }
        [in_full, results]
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
        // Rounding down keeps the words true.
        let [answered, result] =
            [self.answered_share, self.result_share].map(|it| (it * 1e3).floor() / 10.0);
        let (requests, about) = match (self.requests, self.is_exact) {
            (0, _) => ("the usual requests for the endgames that were considered".into(), "about"),
            (count, is_exact) => {
                (format!("{count} requests"), if is_exact { "at least" } else { "about" })
            }
        };
        write!(
            f,
            "\nOf {requests}, {about} {answered:.1}% will be answered in full, and {about} \
             {result:.1}% will have the position's result."
        )?;
        if self.requests > 0 { write!(f, " Other lines: {}.", self.ignored_lines) } else { Ok(()) }
    }
}
