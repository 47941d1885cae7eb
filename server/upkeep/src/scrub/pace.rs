//! When the scrub reads, and how much: it steps aside for requests, but never for long.
//!
//! Reads are scheduled at the configured rate. A read that is due asks the device's scheduler for its
//! turn, which comes when the device is idle or the read is a second late. Waiting does not move the
//! schedule, so on a disk that is never idle every read is late by the same amount, and the rate
//! holds.

use std::time::{Duration, Instant};

/// The usual size of a read. Each one costs every disk of an array a seek, so reads should be
/// large. But a request that arrives during one should not wait much longer than a seek takes.
const READ_BYTES: usize = 4 << 20;

/// A smaller read is charged as this size, so that small tables do not cause a storm of seeks.
const SEEK_BYTES: usize = 256 << 10;

/// A read this late is behind by more than its wait for a turn explains.
const FAR_BEHIND: Duration = Duration::from_secs(2);

/// After a stall, the scrub catches up on at most this much lost time.
const MAX_CATCH_UP: Duration = Duration::from_secs(30);

const POLL_INTERVAL: Duration = Duration::from_millis(10);

pub struct Pace {
    bytes_per_second: f64,
    due: Instant,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Step<T> {
    Wait(Duration),
    Read { bytes: usize, turn: T },
}

impl Pace {
    pub fn new(bytes_per_second: u64, now: Instant) -> Pace {
        Pace { bytes_per_second: bytes_per_second as f64, due: now }
    }

    /// What to do now about the next `wanted_bytes`. `ask` is told how late the read is, and returns
    /// its turn if it may start.
    pub fn step<T>(
        &mut self,
        now: Instant,
        wanted_bytes: usize,
        ask: impl FnOnce(Duration) -> Option<T>,
    ) -> Step<T> {
        let Some(late) = now.checked_duration_since(self.due) else {
            return Step::Wait(self.due - now);
        };
        let Some(turn) = ask(late) else { return Step::Wait(POLL_INTERVAL) };
        // Far behind schedule, read all that is wanted. Reads are then slow because they queue
        // behind requests, and only larger ones can catch up.
        let bytes = if late < FAR_BEHIND { wanted_bytes.min(READ_BYTES) } else { wanted_bytes };
        let interval =
            Duration::from_secs_f64(bytes.max(SEEK_BYTES) as f64 / self.bytes_per_second);
        self.due += late.saturating_sub(MAX_CATCH_UP) + interval;
        Step::Read { bytes, turn }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const RATE: u64 = 8 << 20;

    /// The times and sizes of the reads in 1,000 seconds.
    fn simulate(read_time: Duration, busy: impl Fn(Duration) -> bool) -> Vec<(Duration, usize)> {
        let (start, mut elapsed, mut reads) = (Instant::now(), Duration::ZERO, Vec::new());
        let mut pace = Pace::new(RATE, start);
        while elapsed < Duration::from_secs(1000) {
            let ask = |late| (late >= Duration::from_secs(1) || !busy(elapsed)).then_some(());
            elapsed += match pace.step(start + elapsed, 16 << 20, ask) {
                Step::Wait(time) => time,
                Step::Read { bytes, .. } => {
                    reads.push((elapsed, bytes));
                    read_time
                }
            };
        }
        reads
    }

    #[test]
    fn the_rate_holds_on_idle_busy_and_slow_disks() {
        for (read_ms, busy) in [(20, false), (20, true), (1500, true)] {
            let reads = simulate(Duration::from_millis(read_ms), |_| busy);
            let bytes: usize = reads.iter().map(|(_, bytes)| bytes).sum();
            let share = bytes as f64 / (1000 * RATE) as f64;
            assert!((0.99..1.01).contains(&share), "{share} with {read_ms} ms, busy: {busy}");
        }
    }

    #[test]
    fn reads_fall_into_the_gaps_between_requests() {
        let busy = |at: Duration| at.as_millis() % 700 < 600;
        let reads = simulate(Duration::from_millis(20), busy);
        assert!(reads.len() > 1990 && reads.iter().all(|&(at, _)| !busy(at)));
    }

    #[test]
    fn a_long_stall_is_not_made_up_for() {
        let start = Instant::now();
        let (mut pace, later) = (Pace::new(RATE, start), start + Duration::from_secs(3600));
        let burst = std::iter::from_fn(|| match pace.step(later, 16 << 20, Some) {
            Step::Read { bytes, .. } => Some(bytes as u64),
            Step::Wait(_) => None,
        });
        assert!(burst.sum::<u64>() <= 31 * RATE);
    }
}
