//! What a run measured: one sample for each request, its CSV form, and its distribution.
//!
//! A failed request counts as infinitely slow, so refusing or dropping the hard requests can never
//! improve a percentile.

use std::{
    fmt::{self, Write},
    fs,
    path::Path,
};

use anyhow::{Context, Result, ensure};

const CSV_HEADER: &str = "due_ms,latency_ms,status,path";

pub struct Sample {
    /// Since the start of the run.
    pub due_ms: f64,
    /// From when the request was due to the last byte of its reply.
    pub latency_ms: f64,
    /// The HTTP status, or 0 without a reply.
    pub status: u16,
    pub path: String,
}

impl Sample {
    /// Logs hold bad FENs and positions outside the tables, so 400 and 404 are answers.
    pub fn answered(&self) -> bool {
        matches!(self.status, 200 | 400 | 404)
    }
}

pub fn write_csv(path: &Path, samples: &[Sample]) -> Result<()> {
    let mut text = format!("{CSV_HEADER}\n");
    for Sample { due_ms, latency_ms, status, path } in samples {
        writeln!(text, "{due_ms:.3},{latency_ms:.3},{status},\"{}\"", path.replace('"', "\"\""))?;
    }
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}

pub fn read_csv(path: &Path) -> Result<Vec<Sample>> {
    let name = path.display();
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {name}"))?;
    let mut lines = text.lines();
    ensure!(lines.next() == Some(CSV_HEADER), "{name} does not start with `{CSV_HEADER}`");
    let samples = lines
        .zip(2..)
        .map(|(line, number)| parse_row(line).with_context(|| format!("{name}:{number}: bad row")))
        .collect::<Result<Vec<_>>>()?;
    ensure!(!samples.is_empty(), "{name} holds no requests");
    Ok(samples)
}

fn parse_row(line: &str) -> Option<Sample> {
    let mut fields = line.splitn(4, ',');
    let mut ms = || fields.next()?.parse().ok().filter(|ms| (0.0..1e12).contains(ms));
    Some(Sample {
        due_ms: ms()?,
        latency_ms: ms()?,
        status: fields.next()?.parse().ok()?,
        path: fields.next()?.trim_matches('"').replace("\"\"", "\""),
    })
}

/// Answered requests a second, from the first that was due to the last reply.
pub fn rate(samples: &[Sample]) -> f64 {
    let start_ms = samples.iter().map(|s| s.due_ms).fold(f64::INFINITY, f64::min);
    let end_ms = samples.iter().map(|s| s.due_ms + s.latency_ms).fold(0.0, f64::max);
    samples.iter().filter(|s| s.answered()).count() as f64 * 1e3 / (end_ms - start_ms)
}

/// The latencies of at least one request.
pub struct Distribution {
    sorted_ms: Vec<f64>,
}

impl Distribution {
    pub fn new(samples: &[Sample]) -> Self {
        assert!(!samples.is_empty(), "every run and every CSV file has a sample");
        let latency = |s: &Sample| if s.answered() { s.latency_ms } else { f64::INFINITY };
        let mut sorted_ms: Vec<_> = samples.iter().map(latency).collect();
        sorted_ms.sort_by(f64::total_cmp);
        Self { sorted_ms }
    }

    /// The smallest latency that more than `per_mille` thousandths of the requests stay within.
    pub fn quantile_ms(&self, per_mille: usize) -> f64 {
        let len = self.sorted_ms.len();
        self.sorted_ms[(len * per_mille / 1000).min(len - 1)]
    }

    /// The latencies of the answered requests, ascending.
    pub fn answered_ms(&self) -> &[f64] {
        &self.sorted_ms[..self.sorted_ms.partition_point(|ms| ms.is_finite())]
    }

    pub fn requests(&self) -> usize {
        self.sorted_ms.len()
    }

    pub fn failed(&self) -> usize {
        self.requests() - self.answered_ms().len()
    }
}

/// Shows a measurement with about three significant digits.
pub struct Figure(pub f64);

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            f64::INFINITY => f.write_str("failed"),
            value @ 100.0.. => write!(f, "{value:.0}"),
            value @ 10.0.. => write!(f, "{value:.1}"),
            value => write!(f, "{value:.2}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quick_refusal_is_the_slowest_request() {
        let sample =
            |latency_ms, status| Sample { due_ms: 0.0, latency_ms, status, path: "".into() };
        let mut samples: Vec<_> = (1..=999).rev().map(|ms| sample(ms.into(), 200)).collect();
        samples.push(sample(0.1, 503));
        let distribution = Distribution::new(&samples);
        let quantiles = [0, 500, 990, 999, 1000].map(|q| distribution.quantile_ms(q));
        assert_eq!(quantiles, [1.0, 501.0, 991.0, f64::INFINITY, f64::INFINITY]);
        assert_eq!(distribution.failed(), 1);
        assert_eq!(rate(&samples), 1000.0);
    }
}
