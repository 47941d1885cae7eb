//! Works out a profile from the times of reads.
//!
//! A small read from a hard disk takes a seek, which is linear in the root of its distance, and then
//! any part of a revolution with equal chance. So a line through such times gives the seek curve,
//! and their scatter about it gives the revolution. No sector has to be read twice, which would only
//! time the drive's cache. What large reads take on top of that gives the transfer rate.

use std::{ops::RangeInclusive, time::Duration};

use anyhow::{Result, ensure};
use fastrand::Rng;
use syzring_benches::model::{Flash, Medium, Profile, Rotating};

use super::subject::{PAGE, Subject};

const SMALL_READS: usize = 2000;
const LARGE_READS: usize = 100;
const LARGE_BYTES: u64 = 4 << 20;
/// A load of random reads stops at this time or this count.
pub const LOAD_TIME: Duration = Duration::from_secs(3);
const LOAD_READS: usize = 20_000;
/// The depth at which flash is taken to have all its channels at work.
const SATURATING_DEPTH: usize = 128;
/// From 24,000 down to 2,000 rpm. Times that scatter more or less than this are not a hard disk's.
const REVOLUTION_MS: RangeInclusive<f64> = 2.5..=30.0;
/// This is not measured. The built-in disks have as much.
const PATIENCE_REVOLUTIONS: f64 = 60.0;

#[derive(Clone, Copy)]
struct Sample {
    /// The root of the distance from the read before, as a share of the drive.
    root: f64,
    ms: f64,
}

#[derive(Clone, Copy)]
struct Line {
    intercept_ms: f64,
    slope_ms: f64,
}

impl Line {
    /// By least squares. A longer seek is never quicker.
    fn through(samples: &[Sample]) -> Self {
        let (root, ms) = (mean(samples, |s| s.root), mean(samples, |s| s.ms));
        let covariance = mean(samples, |s| (s.root - root) * (s.ms - ms));
        let slope_ms = (covariance / mean(samples, |s| (s.root - root).powi(2))).max(0.0);
        Self { intercept_ms: ms - slope_ms * root, slope_ms }
    }

    fn excess_ms(self, sample: &Sample) -> f64 {
        sample.ms - self.intercept_ms - self.slope_ms * sample.root
    }

    /// The excesses that a tenth and that nine tenths of the samples stay below.
    fn deciles_ms(self, samples: &[Sample]) -> (f64, f64) {
        let mut excesses = Vec::from_iter(samples.iter().map(|sample| self.excess_ms(sample)));
        excesses.sort_by(f64::total_cmp);
        (excesses[excesses.len() / 10], excesses[excesses.len() * 9 / 10])
    }

    /// Drops the samples that lie far from the rest, such as retries and hits in the drive's cache.
    fn drop_outliers(self, samples: &mut Vec<Sample>) {
        let (low, high) = self.deciles_ms(samples);
        let margin = (high - low) / 2.0;
        samples.retain(|sample| (low - margin..=high + margin).contains(&self.excess_ms(sample)));
    }
}

fn mean(samples: &[Sample], value: impl Fn(&Sample) -> f64) -> f64 {
    samples.iter().map(value).sum::<f64>() / samples.len() as f64
}

/// Measures `drive`, which is all or part of a drive of `capacity` bytes.
pub fn profile(drive: &mut impl Subject, capacity: u64, rng: &mut Rng) -> Result<Profile> {
    let mut small = sample(drive, capacity, SMALL_READS, PAGE, rng)?;
    // Outliers tilt the first line, and so can hide from it.
    for _ in 0..2 {
        Line::through(&small).drop_outliers(&mut small);
    }
    let line = Line::through(&small);
    let mut large = sample(drive, capacity, LARGE_READS, LARGE_BYTES, rng)?;
    line.drop_outliers(&mut large);
    let transfer_ms = mean(&large, |sample| line.excess_ms(sample));
    ensure!(transfer_ms > 0.0, "large reads take no longer than small ones");
    let kb_per_ms = (LARGE_BYTES - PAGE) as f64 / 1e3 / transfer_ms;
    let page_ms = PAGE as f64 / 1e3 / kb_per_ms;

    let (low, high) = line.deciles_ms(&small);
    let (revolution_ms, mean_ms) = ((high - low) / 0.8, mean(&small, |sample| sample.ms));
    let medium = if REVOLUTION_MS.contains(&revolution_ms) && mean_ms > revolution_ms / 2.0 {
        Medium::Rotating(Rotating {
            rpm: rounded(60e3 / revolution_ms),
            track_kb: rounded(kb_per_ms * revolution_ms),
            settle_ms: rounded(line.intercept_ms - revolution_ms / 2.0 - page_ms),
            stroke_ms: rounded(line.slope_ms),
            patience_ms: rounded(PATIENCE_REVOLUTIONS * revolution_ms),
        })
    } else {
        let load = drive.load(&random_offsets(drive, rng), SATURATING_DEPTH, LOAD_TIME)?;
        Medium::Flash(Flash {
            latency_us: rounded((mean_ms - page_ms) * 1e3),
            // By Little's law.
            channels: ((load.per_s() * mean_ms / 1e3).round() as usize).clamp(1, SATURATING_DEPTH)
                as u32,
            mb_per_s: rounded(kb_per_ms),
        })
    };
    // What is printed must load again, so it passes the same checks.
    toml::to_string(&Profile { capacity_gb: rounded(capacity as f64 / 1e9), medium })?.parse()
}

/// Times reads of `len` bytes, one at a time. Random places lie mostly far apart, so every other
/// read goes only a small part of the way to one.
fn sample(
    drive: &mut impl Subject,
    capacity: u64,
    count: usize,
    len: u64,
    rng: &mut Rng,
) -> Result<Vec<Sample>> {
    let last = drive.bytes() - len;
    let mut at = last / PAGE * PAGE;
    drive.time(at, len)?;
    let read = |number| {
        let from = at;
        at = rng.u64(..=last);
        if number % 2 == 1 {
            // The least step takes the head beyond what the drive has read ahead. It varies, because
            // a fixed one would always end at the same angle.
            let least = rng.u64(4 * LARGE_BYTES..12 * LARGE_BYTES);
            let step = least + (at.abs_diff(from) as f64 * rng.f64().powi(4)) as u64;
            let near = if at < from { from.checked_sub(step) } else { Some(from + step) };
            at = near.filter(|&near| near <= last).unwrap_or(at);
        }
        at -= at % PAGE;
        let ms = drive.time(at, len)?.as_secs_f64() * 1e3;
        Ok(Sample { root: (at.abs_diff(from) as f64 / capacity as f64).sqrt(), ms })
    };
    (0..count).map(read).collect()
}

/// The pages for one load.
pub fn random_offsets(drive: &impl Subject, rng: &mut Rng) -> Vec<u64> {
    (0..LOAD_READS).map(|_| rng.u64(..drive.bytes() / PAGE) * PAGE).collect()
}

/// To three digits, which is more than the fit knows, and not below zero.
fn rounded(value: f64) -> f64 {
    format!("{:.2e}", value.max(0.0)).parse().expect("it was printed as a number")
}
