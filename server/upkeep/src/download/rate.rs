//! The limit on bandwidth, which all jobs share.
//!
//! A job pays for bytes after it has read them, by waiting until they are due. While it waits, TCP
//! holds back the mirror.

use std::{
    num::NonZeroU64,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use crate::units;

/// How much idle time may be made up for, and how much time's bytes one read takes.
const SLICE: Duration = Duration::from_millis(100);

/// Bytes a second.
#[derive(Clone, Copy)]
pub struct Rate(NonZeroU64);

/// Reads a rate such as `10MiB` or `10M/s`.
pub fn parse(text: &str) -> Result<Rate, &'static str> {
    let bytes = units::size(text.trim_end().trim_end_matches("/s")).ok();
    let bytes = bytes.and_then(|bytes| NonZeroU64::new(bytes.0));
    bytes.map(Rate).ok_or("expected bytes a second, above 0, such as 500KiB or 10MiB")
}

pub struct Limiter {
    rate: Rate,
    /// When all that has been read so far will have been paid for.
    paid_until: Mutex<Instant>,
}

impl Limiter {
    pub fn new(rate: Rate) -> Limiter {
        Limiter { rate, paid_until: Instant::now().into() }
    }

    /// The most to read at once, so that even at a low rate no connection is left alone for long.
    pub fn read_bytes(&self) -> usize {
        (self.rate.0.get() as f64 * SLICE.as_secs_f64()).ceil() as usize
    }

    pub fn pay_for(&self, bytes: usize) {
        thread::sleep(self.charge(bytes, Instant::now()));
    }

    /// How long to wait for bytes that were read at `now`.
    fn charge(&self, bytes: usize, now: Instant) -> Duration {
        let price = Duration::from_secs_f64(bytes as f64 / self.rate.0.get() as f64);
        let mut paid_until = self.paid_until.lock();
        *paid_until = (*paid_until).max(now.checked_sub(SLICE).unwrap_or(now)) + price;
        paid_until.saturating_duration_since(now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_queue_up_and_idle_time_is_not_saved() {
        let limiter = Limiter::new(parse("1000/s").unwrap());
        let start = *limiter.paid_until.lock();
        for (at_ms, bytes, wait_ms) in
            [(0, 500, 500), (0, 250, 750), (800, 250, 200), (60_000, 50, 0), (60_000, 1000, 950)]
        {
            let wait = limiter.charge(bytes, start + Duration::from_millis(at_ms));
            assert_eq!(wait, Duration::from_millis(wait_ms), "at {at_ms} ms");
        }
    }

    #[test]
    fn every_rate_reads_something() {
        let read_bytes = |text| parse(text).map(|rate| Limiter::new(rate).read_bytes()).ok();
        assert_eq!(["1", "10k", "0", "fast"].map(read_bytes), [Some(1), Some(1024), None, None]);
    }
}
