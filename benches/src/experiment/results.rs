//! The figures of an experiment's runs, and their summary as a Markdown table.

use std::{collections::BTreeMap, fmt, num::NonZeroU16};

use super::factor::{Change, Variant};
use crate::{
    answer::Digest,
    replay::Outcome,
    samples::{self, Figure},
};

/// Running totals by name, such as the disks' reads.
pub type Counters = BTreeMap<String, f64>;

pub struct Run {
    /// Requests a second, then p50, p90 and p99 in milliseconds.
    speed: [f64; 4],
    per_request: Counters,
    failed: usize,
    excused: usize,
    digest: Digest,
}

impl Run {
    pub fn new(outcome: &Outcome, before: &Counters, mut counters: Counters) -> Self {
        let [p50, p90, p99] = samples::percentiles_ms(&outcome.samples, [500, 900, 990]);
        for (name, count) in &mut counters {
            *count = (*count - before.get(name).unwrap_or(&0.0)) / outcome.samples.len() as f64;
        }
        Self {
            speed: [samples::rate(&outcome.samples), p50, p90, p99],
            per_request: counters,
            failed: outcome.failed(),
            excused: outcome.excused,
            digest: outcome.digest,
        }
    }
}

impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [rate, p50, p90, p99] = self.speed.map(Figure);
        write!(f, "{rate} requests/s, p50 {p50}, p90 {p90}, p99 {p99} ms")
    }
}

struct Row {
    variant: Variant,
    clients: NonZeroU16,
    /// There is at least one.
    runs: Vec<Run>,
}

/// The first run added is the control's, whose answers all others must repeat.
#[derive(Default)]
pub struct Results {
    rows: Vec<Row>,
}

impl Results {
    pub fn add(&mut self, variant: &Variant, clients: NonZeroU16, run: Run) {
        match self
            .rows
            .iter_mut()
            .find(|row| row.variant.name == variant.name && row.clients == clients)
        {
            Some(row) => row.runs.push(run),
            None => self.rows.push(Row { variant: variant.clone(), clients, runs: vec![run] }),
        }
    }

    pub fn all_answers_agree(&self) -> bool {
        self.rows.iter().all(|row| self.fault(row).is_none())
    }

    /// Says what is wrong with the answers of a row, if anything is.
    fn fault(&self, row: &Row) -> Option<String> {
        let expected = self.rows[0].runs[0].digest;
        let differs = |run: &Run| match row.variant.change {
            Change::Baseline => run.digest.distances != expected.distances,
            _ => run.digest.everything != expected.everything,
        };
        match row.runs.iter().map(|run| run.failed).sum() {
            0usize => row.runs.iter().any(differs).then(|| "differ".into()),
            failed => Some(format!("{failed} failed")),
        }
    }
}

/// The least, the median and the greatest of at least one value.
fn spread(values: impl Iterator<Item = f64>) -> [Figure; 3] {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    let last = values.len() - 1;
    [values[0], values[last / 2].midpoint(values[last.div_ceil(2)]), values[last]].map(Figure)
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some(control) = self.rows.first() else { return Ok(()) };
        let counters = || control.runs[0].per_request.keys();
        write!(f, "| Variant | Clients | Requests/s | p50 ms | p90 ms | p99 ms |")?;
        counters().try_for_each(|name| write!(f, " {name} |"))?;
        writeln!(f, " Answers |\n|{}", "---|".repeat(7 + counters().len()))?;
        for row @ Row { variant, clients, runs } in &self.rows {
            write!(f, "| {} | {clients} |", variant.name)?;
            for column in 0..4 {
                let [least, median, greatest] = spread(runs.iter().map(|run| run.speed[column]));
                write!(f, " {median} ({least}–{greatest}) |")?;
            }
            for name in counters() {
                let count = |run: &Run| run.per_request.get(name).copied().unwrap_or(f64::NAN);
                let [_, median, _] = spread(runs.iter().map(count));
                write!(f, " {median} |")?;
            }
            write!(f, " {}", self.fault(row).as_deref().unwrap_or("same"))?;
            match runs[0].excused {
                0 => writeln!(f, " |")?,
                excused => writeln!(f, ", {excused} excused |")?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spread_is_least_median_greatest() {
        let of = |values: &[f64]| spread(values.iter().copied()).map(|figure| figure.0);
        assert_eq!(of(&[9.0, 1.0, 2.0]), [1.0, 2.0, 9.0]);
        assert_eq!(of(&[4.0, 2.0]), [2.0, 3.0, 4.0]);
    }
}
