//! Percentiles of how long requests took, in memory that does not grow with their number.

use std::time::Duration;

use hdrhistogram::Histogram;

/// The times of some requests.
pub struct Latencies {
    micros: Histogram<u32>,
    /// Kept exactly, since a bucket may end above every time in it.
    longest_micros: u64,
    failures: u64,
}

impl Latencies {
    /// Keeps times to between 1 and 5 significant digits. Each digit takes ten times the memory.
    pub fn new(digits: u8) -> Latencies {
        Latencies {
            micros: Histogram::new(digits).expect("at most 5 digits"),
            longest_micros: 0,
            failures: 0,
        }
    }

    /// Adds a request that took this long.
    pub fn record(&mut self, time: Duration) {
        // Only a damaged log holds a longer time than this, which is 35 years.
        const MAX_MICROS: u64 = 1 << 50;
        let micros = ((time.as_secs_f64() * 1e6).round() as u64).min(MAX_MICROS);
        self.longest_micros = self.longest_micros.max(micros);
        self.micros.record(micros).expect("the histogram grows as needed");
    }

    /// Adds a request that counts as infinitely slow.
    pub fn record_failure(&mut self) {
        self.failures += 1;
    }

    /// The least time within which `per_mille` thousandths of the requests ended. It is `None` if
    /// too few of them ever did.
    pub fn percentile(&self, per_mille: u64) -> Option<Duration> {
        let ended = self.micros.len();
        let rank = ((ended + self.failures) * per_mille).div_ceil(1000).max(1);
        // The histogram rounds its rank up, so half a step down is safe from rounding errors.
        let quantile = (rank as f64 - 0.5) / ended as f64;
        let micros = || self.micros.value_at_quantile(quantile).min(self.longest_micros);
        (rank <= ended).then(|| Duration::from_micros(micros()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn failures_rank_after_the_slowest_request() {
        let mut latencies = Latencies::new(3);
        assert_eq!(latencies.percentile(500), None);
        (1..=990).rev().for_each(|micros| latencies.record(Duration::from_micros(micros)));
        (0..10).for_each(|_| latencies.record_failure());
        let micros = |per_mille| latencies.percentile(per_mille).map(|time| time.as_micros());
        assert_eq!([0, 500, 990, 991].map(micros), [Some(1), Some(500), Some(990), None]);
    }

    #[test]
    fn no_percentile_exceeds_the_longest_time() {
        let (mut latencies, time) = (Latencies::new(3), Duration::from_millis(8999));
        latencies.record(time);
        assert_eq!(latencies.percentile(1000), Some(time));
    }

    #[test]
    fn the_longest_duration_is_recorded() {
        let mut latencies = Latencies::new(3);
        latencies.record(Duration::MAX);
        assert!(latencies.percentile(1000) > Some(Duration::from_secs(1_000_000_000)));
    }
}
