//! When a host may be sent a request. It is told the time, and reads no clock.

use std::time::{Duration, Instant, SystemTime};

use httpdate::parse_http_date;
use reqwest::header::HeaderMap;

/// After an idle time, this much of the rate may be used at once. A probe's reads come in bursts.
const BURST: Duration = Duration::from_secs(1);

/// One mistaken header must not shut a server out for days.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);

/// A request is a straggler after this many times the usual latency. On a new connection, a sound
/// one takes three round trips.
const STRAGGLER_FACTOR: u32 = 4;
const SHORTEST_STRAGGLER: Duration = Duration::from_millis(50);

/// This many replies earn one second request, so a host that is slow for all gets little more work.
const REPLIES_PER_HEDGE: u32 = 20;
const MAX_CREDIT: u32 = 16 * REPLIES_PER_HEDGE;

pub struct Pace {
    /// The time between two requests at the full rate.
    interval: Duration,
    /// When the turns that were given out would all have come, at the full rate.
    booked_until: Instant,
    paused_until: Instant,
    /// A moving average of how long replies take.
    latency: Option<Duration>,
    /// The replies that no second request has used up.
    credit: u32,
}

impl Pace {
    /// `rate` is in requests a second, and is not 0.
    pub fn new(rate: u32, now: Instant) -> Pace {
        let interval = Duration::from_secs(1) / rate;
        Pace { interval, booked_until: now, paused_until: now, latency: None, credit: MAX_CREDIT }
    }

    /// Books a request's turn, and returns how long it has to wait for it.
    pub fn book(&mut self, now: Instant) -> Duration {
        self.booked_until = self.booked_until.max(now) + self.interval;
        (self.booked_until - now).saturating_sub(BURST)
    }

    /// Makes the pause last at least this much longer.
    pub fn pause(&mut self, time: Duration, now: Instant) {
        self.paused_until = self.paused_until.max(now + time.min(LONGEST_PAUSE));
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

    const MILLISECOND: Duration = Duration::from_millis(1);

    #[test]
    fn a_burst_of_one_second_is_free_and_no_more_is_saved_up() {
        let start = Instant::now();
        let mut pace = Pace::new(4, start);
        for now in [start, start + Duration::from_secs(60)] {
            assert_eq!([(); 6].map(|()| pace.book(now).as_millis()), [0, 0, 0, 0, 250, 500]);
        }
    }

    #[test]
    fn a_pause_has_a_bound_and_is_never_shortened() {
        let now = Instant::now();
        let mut pace = Pace::new(1, now);
        pace.pause(Duration::MAX, now);
        pace.pause(MILLISECOND, now);
        assert_eq!(pace.pause_left(now), LONGEST_PAUSE);
    }

    #[test]
    fn second_requests_are_few_and_follow_the_latency() {
        let mut pace = Pace::new(1, Instant::now());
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
