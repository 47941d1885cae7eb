//! When a host may be sent a request. It is told the time, and reads no clock.

use std::time::{Duration, Instant, SystemTime};

use httpdate::parse_http_date;
use reqwest::header::HeaderMap;

use crate::config::HostRules;

/// After an idle time, this much of the rate may be used at once. A probe's reads come in bursts.
const BURST: Duration = Duration::from_secs(1);

/// A request is a straggler after this many times the usual latency. On a new connection, a sound
/// one takes three round trips.
const STRAGGLER_FACTOR: u32 = 4;
const SHORTEST_STRAGGLER: Duration = Duration::from_millis(50);

/// This many replies earn one second request, so a host that is slow for all gets little more work.
const REPLIES_PER_HEDGE: u32 = 20;
const MAX_CREDIT: u32 = 16 * REPLIES_PER_HEDGE;

/// A limit on how many requests or bytes there may be in a second.
pub struct Rate {
    per_second: f64,
    /// This much idle time is made up for.
    burst: Duration,
    /// When all that has been booked would have been used, at the full rate.
    booked_until: Instant,
}

impl Rate {
    /// `per_second` is at least 1.
    pub fn new(per_second: f64, burst: Duration, booked_until: Instant) -> Rate {
        Rate { per_second, burst, booked_until }
    }

    /// Books an amount, and returns how long it is until that is due.
    pub fn book(&mut self, amount: usize, now: Instant) -> Duration {
        let time = Duration::from_secs_f64(amount as f64 / self.per_second);
        self.booked_until = self.booked_until.max(now) + time;
        (self.booked_until - now).saturating_sub(self.burst)
    }
}

pub struct Pace {
    requests: Rate,
    longest_pause: Duration,
    paused_until: Instant,
    /// A moving average of how long replies take.
    latency: Option<Duration>,
    /// The replies that no second request has used up.
    credit: u32,
}

impl Pace {
    pub fn new(rules: &HostRules, now: Instant) -> Pace {
        Pace {
            requests: Rate::new(rules.requests_per_second.into(), BURST, now),
            longest_pause: rules.longest_retry_after,
            paused_until: now,
            latency: None,
            credit: MAX_CREDIT,
        }
    }

    /// Books a request's turn, and returns how long it has to wait for it.
    pub fn book(&mut self, now: Instant) -> Duration {
        self.requests.book(1, now)
    }

    /// Makes the pause last at least this much longer.
    pub fn pause(&mut self, time: Duration, now: Instant) {
        self.paused_until = self.paused_until.max(now + time.min(self.longest_pause));
    }

    pub fn end_pause(&mut self, now: Instant) {
        self.paused_until = now;
    }

    pub fn pause_left(&self, now: Instant) -> Duration {
        self.paused_until.saturating_duration_since(now)
    }

    pub fn note_reply(&mut self, took: Duration) {
        self.latency = Some(self.latency.map_or(took, |usual| (7 * usual + took) / 8));
        self.credit = MAX_CREDIT.min(self.credit + 1);
    }

    /// After how long a request counts as a straggler.
    pub fn straggler_time(&self) -> Duration {
        let usual = self.latency.unwrap_or(Duration::from_millis(250));
        SHORTEST_STRAGGLER.max(STRAGGLER_FACTOR * usual)
    }

    /// Whether a second request may be sent for a straggler. If so, it is paid for.
    pub fn pay_for_hedge(&mut self) -> bool {
        let left = self.credit.checked_sub(REPLIES_PER_HEDGE);
        left.map(|left| self.credit = left).is_some()
    }
}

/// What a reply's `Retry-After` asks for. A date counts from the reply's own `Date`, since our
/// clock may differ from the host's.
pub fn retry_after(headers: &HeaderMap, now: SystemTime) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    let value = header("retry-after").filter(|value| !value.is_empty())?;
    if value.bytes().all(|byte| byte.is_ascii_digit()) {
        return Some(value.parse().map_or(Duration::MAX, Duration::from_secs));
    }
    let sent = header("date").and_then(|date| parse_http_date(date).ok()).unwrap_or(now);
    Some(parse_http_date(value).ok()?.duration_since(sent).unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::NetworkConfig;

    const MILLISECOND: Duration = Duration::from_millis(1);

    fn pace(requests_per_second: u32, now: Instant) -> Pace {
        let config = NetworkConfig { requests_per_second, ..NetworkConfig::default() };
        Pace::new(&HostRules::for_probes(&config), now)
    }

    #[test]
    fn bytes_queue_up_and_little_idle_time_is_saved() {
        let (start, burst) = (Instant::now(), 100 * MILLISECOND);
        let mut rate = Rate::new(1000.0, burst, start + burst);
        for (at_ms, bytes, wait_ms) in
            [(0, 500, 500), (0, 250, 750), (800, 250, 200), (60_000, 50, 0), (60_000, 1000, 950)]
        {
            let wait = rate.book(bytes, start + at_ms * MILLISECOND);
            assert_eq!(wait, wait_ms * MILLISECOND, "at {at_ms} ms");
        }
    }

    #[test]
    fn a_burst_of_one_second_is_free_and_no_more_is_saved_up() {
        let start = Instant::now();
        let mut pace = pace(4, start);
        for now in [start, start + Duration::from_secs(60)] {
            assert_eq!([(); 6].map(|()| pace.book(now).as_millis()), [0, 0, 0, 0, 250, 500]);
        }
    }

    #[test]
    fn a_pause_has_a_bound_and_is_never_shortened() {
        let now = Instant::now();
        let mut pace = pace(1, now);
        pace.pause(Duration::MAX, now);
        pace.pause(MILLISECOND, now);
        assert_eq!(pace.pause_left(now), Duration::from_secs(3600));
    }

    #[test]
    fn second_requests_are_few_and_follow_the_latency() {
        let mut pace = pace(1, Instant::now());
        assert_eq!((0..100).filter(|_| pace.pay_for_hedge()).count(), 16);
        (0..59).for_each(|_| pace.note_reply(40 * MILLISECOND));
        assert_eq!((0..100).filter(|_| pace.pay_for_hedge()).count(), 2);
        assert_eq!(pace.straggler_time(), 160 * MILLISECOND);
    }

    #[test]
    fn seconds_and_dates_are_taken_in_full() {
        let now = parse_http_date("Sun, 06 Nov 1994 08:00:00 GMT").unwrap();
        for (value, date, seconds) in [
            ("7200", "", Some(7200)),
            ("Sun, 06 Nov 1994 10:00:00 GMT", "", Some(7200)),
            ("Sunday, 06-Nov-94 10:00:00 GMT", "Sun, 06 Nov 1994 09:55:00 GMT", Some(300)),
            ("Sun, 06 Nov 1994 07:00:00 GMT", "", Some(0)),
            ("-1", "", None),
            ("", "", None),
        ] {
            let mut headers = HeaderMap::new();
            headers.insert("retry-after", value.parse().unwrap());
            headers.insert("date", date.parse().unwrap());
            assert_eq!(retry_after(&headers, now), seconds.map(Duration::from_secs), "{value}");
        }
    }
}
