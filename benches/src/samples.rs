//! What a run measured: one sample for each request, its CSV form, and its distribution.
//!
//! A request that was not answered counts as infinitely slow, so refusing or dropping the hard
//! requests can never improve a percentile.

use std::{fmt, fs::File, io::Write, path::Path, time::Duration};

use anyhow::{Context, Result, ensure};
use csv::{QuoteStyle, WriterBuilder};
use serde::Deserialize;
use serde_json::Value;
use syzring::Latencies;

const CSV_COLUMNS: [&str; 4] = ["due_ms", "latency_ms", "status", "path"];

/// The percentiles that `replay` reports, each with its number of thousandths.
pub const PERCENTILES: [(&str, u64); 6] =
    [("p50", 500), ("p90", 900), ("p95", 950), ("p99", 990), ("p99.9", 999), ("max", 1000)];

/// A percentile with fewer requests than this beyond it is *thin*: it says more about those few
/// than about the server. With ten, the share that is truly slower is known within a factor of two.
pub const TAIL_REQUESTS: u64 = 10;
/// What follows a thin percentile in a table.
pub const THIN_MARK: &str = "†";

#[derive(Clone, Deserialize)]
pub struct Sample {
    /// When the request was due, counted from the start of the run.
    pub due_ms: f64,
    /// The time from when the request was due until the last byte of its reply.
    pub latency_ms: f64,
    /// The HTTP status, or 0 if there was no reply.
    pub status: u16,
    /// It lacks the parameters that the server ignores, which may be credentials.
    pub path: String,
}

impl Sample {
    pub fn answered(&self) -> bool {
        self.status == 200
    }
}

pub fn write_csv(path: &Path, samples: &[Sample]) -> Result<()> {
    let write = || -> Result<()> {
        let mut file = File::create(path)?;
        writeln!(file, "{}", CSV_COLUMNS.join(","))?;
        let mut rows = WriterBuilder::new().quote_style(QuoteStyle::NonNumeric).from_writer(file);
        for Sample { due_ms, latency_ms, status, path } in samples {
            rows.serialize((format!("{due_ms:.3}"), format!("{latency_ms:.3}"), status, path))?;
        }
        Ok(rows.flush()?)
    };
    write().with_context(|| format!("cannot write {}", path.display()))
}

/// Returns at least one sample.
pub fn read_csv(path: &Path) -> Result<Vec<Sample>> {
    let name = path.display();
    let unreadable = || format!("cannot read {name}");
    let mut reader = csv::Reader::from_path(path).with_context(unreadable)?;
    let has_columns = *reader.headers().with_context(unreadable)? == CSV_COLUMNS[..];
    ensure!(has_columns, "{name} does not start with `{}`", CSV_COLUMNS.join(","));
    let mut samples = Vec::new();
    for (row, line) in reader.deserialize::<Sample>().zip(2..) {
        let is_time = |ms| (0.0..1e12).contains(&ms);
        let sample = row.ok().filter(|row| is_time(row.due_ms) && is_time(row.latency_ms));
        samples.push(sample.with_context(|| format!("{name}:{line}: bad row"))?);
    }
    ensure!(!samples.is_empty(), "{name} holds no requests");
    Ok(samples)
}

/// How many requests were answered each second, from when the first was due to the last reply.
pub fn rate(samples: &[Sample]) -> f64 {
    let start_ms = samples.iter().map(|s| s.due_ms).fold(f64::INFINITY, f64::min);
    let end_ms = samples.iter().map(|s| s.due_ms + s.latency_ms).fold(0.0, f64::max);
    samples.iter().filter(|s| s.answered()).count() as f64 * 1e3 / (end_ms - start_ms)
}

/// For each number of thousandths, the least latency that this share of the requests stays within.
pub fn percentiles_ms<const N: usize>(samples: &[Sample], per_mille: [u64; N]) -> [f64; N] {
    let latencies = latencies(samples);
    per_mille.map(|share| percentile_ms(&latencies, share))
}

/// The [`PERCENTILES`] by name. One that falls on a failed request is `null`.
pub fn percentiles_json(samples: &[Sample]) -> Value {
    let latencies = latencies(samples);
    let rounded = |share| (percentile_ms(&latencies, share) * 1e3).round() / 1e3;
    Value::from_iter(PERCENTILES.map(|(name, share)| (name, rounded(share))))
}

pub fn latencies(samples: &[Sample]) -> Latencies {
    let mut latencies = Latencies::new(5);
    for sample in samples {
        if sample.answered() {
            latencies.record(Duration::from_secs_f64(sample.latency_ms / 1e3));
        } else {
            latencies.record_failure();
        }
    }
    latencies
}

pub fn percentile_ms(latencies: &Latencies, per_mille: u64) -> f64 {
    latencies.percentile(per_mille).map_or(f64::INFINITY, |time| time.as_secs_f64() * 1e3)
}

/// Whether a percentile of this many requests rests on too few of them. The maximum claims to be
/// no more than one request, so it never does.
pub fn is_thin(requests: usize, per_mille: u64) -> bool {
    per_mille < 1000 && requests as u64 * (1000 - per_mille) < TAIL_REQUESTS * 1000
}

/// Names those of the percentiles that are thin, and says why, if any are.
pub fn thin_note(requests: usize, per_mille: &[u64]) -> Option<String> {
    let thin = per_mille.iter().filter(|&&share| is_thin(requests, share));
    let names: Vec<_> = thin.map(|&share| format!("p{}", share as f64 / 10.0)).collect();
    (!names.is_empty())
        .then(|| format!("{} (fewer than {TAIL_REQUESTS} requests are slower)", names.join(", ")))
}

/// Explains [`THIN_MARK`].
pub fn thin_footnote() -> String {
    format!("{THIN_MARK} rests on too few requests: fewer than {TAIL_REQUESTS} are slower")
}

/// Shows a measurement with about three significant digits.
pub struct Figure(pub f64);

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            f64::INFINITY => f.write_str("failed"),
            value @ 100.0.. => write!(f, "{value:.0}"),
            value @ 10.0.. => write!(f, "{value:.1}"),
            0.0 => f.write_str("0"),
            // Two decimals would show a small figure as zero.
            value @ 0.0..0.01 => write!(f, "{value:.*}", (1.0 - value.log10().floor()) as usize),
            value => write!(f, "{value:.2}"),
        }
    }
}

/// Shows a share from 0 to 1.
pub struct Percent(pub f64);

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.1}%", 100.0 * self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sample(latency_ms: f64, status: u16) -> Sample {
        Sample { due_ms: 0.0, latency_ms, status, path: "/a?b=\"c,d\"".into() }
    }

    #[test]
    fn a_quick_refusal_is_the_slowest_request_and_adds_nothing_to_the_rate() {
        for status in [0, 400, 404, 503] {
            let mut samples: Vec<_> = (1..=99).rev().map(|ms| sample(ms.into(), 200)).collect();
            samples.push(sample(0.1, status));
            let percentiles = percentiles_ms(&samples, [500, 990, 1000]);
            assert_eq!(percentiles, [50.0, 99.0, f64::INFINITY], "{status}");
            assert_eq!(rate(&samples), 1000.0, "{status}");
        }
    }

    #[test]
    fn a_percentile_needs_ten_requests_beyond_it() {
        let note = |requests| thin_note(requests, &[500, 900, 990, 999, 1000]);
        assert_eq!(note(999).unwrap(), "p99, p99.9 (fewer than 10 requests are slower)");
        assert_eq!(note(1000).unwrap(), "p99.9 (fewer than 10 requests are slower)");
        assert_eq!(note(10_000), None);
    }

    #[test]
    fn only_zero_is_shown_as_zero() {
        let texts = [0.0, 0.000_34, 0.003, 0.034].map(|value| Figure(value).to_string());
        assert_eq!(texts, ["0", "0.00034", "0.0030", "0.03"]);
    }

    #[test]
    fn a_path_with_quotes_and_commas_is_read_back() {
        let file = tempfile::NamedTempFile::new().unwrap();
        write_csv(file.path(), &[sample(1.5, 200)]).unwrap();
        let expected = "due_ms,latency_ms,status,path\n0.000,1.500,200,\"/a?b=\"\"c,d\"\"\"\n";
        assert_eq!(std::fs::read_to_string(&file).unwrap(), expected);
        assert_eq!(read_csv(file.path()).unwrap()[0].path, sample(1.5, 200).path);
    }
}
