//! The times of one route or endgame, in bounded memory however long the log is.

use std::time::Duration;

use serde::Serialize;
use syzring_positions::access_log::LoggedRequest;

use crate::util::latencies::Latencies;

/// How many significant digits the percentiles have.
const DIGITS: u8 = 3;

pub struct Group {
    requests: u64,
    errors: u64,
    total: Duration,
    latencies: Latencies,
}

/// One row of the report. If the log has no times, only the counts are known.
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

impl Default for Group {
    fn default() -> Group {
        Group { requests: 0, errors: 0, total: Duration::ZERO, latencies: Latencies::new(DIGITS) }
    }
}

impl Group {
    pub fn add(&mut self, entry: &LoggedRequest) {
        self.requests += 1;
        self.errors += u64::from(entry.status >= Some(500));
        if let Some(duration) = entry.duration {
            self.total = self.total.saturating_add(duration);
            self.latencies.record(duration);
        }
    }

    pub fn summary(&self, name: String) -> Summary {
        let [p50_ms, p99_ms, max_ms] = [500, 990, 1000].map(|it| self.percentile_ms(it));
        let total_seconds = max_ms.map(|_| self.total.as_secs_f64());
        let Group { requests, errors, .. } = *self;
        Summary { name, requests, errors, total_seconds, p50_ms, p99_ms, max_ms }
    }

    fn percentile_ms(&self, per_mille: u64) -> Option<f64> {
        let micros = self.latencies.percentile(per_mille)?.as_micros();
        // Any further digits would only show where the histogram's bucket ends.
        let step = 10_u128.pow((micros.max(1).ilog10() + 1).saturating_sub(DIGITS.into()));
        Some((micros - micros % step) as f64 / 1e3)
    }
}
