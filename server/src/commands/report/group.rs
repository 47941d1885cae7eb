//! The times of one route or endgame, in bounded memory however long the log is.

use std::{collections::BTreeMap, time::Duration};

use serde::Serialize;

use crate::observe::access_log::Entry;

#[derive(Default)]
pub struct Group {
    requests: u64,
    errors: u64,
    total: Duration,
    /// How many took each number of microseconds, cut to three digits.
    times: BTreeMap<u64, u64>,
}

/// Without times in the log, only the counts are known.
#[derive(Serialize)]
pub struct Summary {
    pub name: String,
    pub requests: u64,
    /// Replies with a status from 500 up.
    pub errors: u64,
    pub total_seconds: Option<f64>,
    pub p50_ms: Option<f64>,
    pub p99_ms: Option<f64>,
    pub max_ms: Option<f64>,
}

impl Group {
    pub fn add(&mut self, entry: &Entry) {
        self.requests += 1;
        self.errors += u64::from(entry.status >= 500);
        if let Some(duration) = entry.duration {
            self.total = self.total.saturating_add(duration);
            let micros = (duration.as_secs_f64() * 1e6).round() as u64;
            let step = 10_u64.pow(micros.max(1).ilog10().saturating_sub(2));
            *self.times.entry(micros - micros % step).or_default() += 1;
        }
    }

    pub fn summary(&self, name: String) -> Summary {
        let [p50_ms, p99_ms, max_ms] = [50, 99, 100].map(|percent| self.percentile_ms(percent));
        let total_seconds = max_ms.map(|_| self.total.as_secs_f64());
        let Group { requests, errors, .. } = *self;
        Summary { name, requests, errors, total_seconds, p50_ms, p99_ms, max_ms }
    }

    /// The least time within which this share of the requests ended.
    fn percentile_ms(&self, percent: u64) -> Option<f64> {
        let mut to_pass = (self.times.values().sum::<u64>() * percent).div_ceil(100);
        let reached = self.times.iter().find(|&(_, &count)| {
            to_pass = to_pass.saturating_sub(count);
            to_pass == 0
        });
        reached.map(|(&micros, _)| micros as f64 / 1e3)
    }
}
