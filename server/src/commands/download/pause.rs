//! The pause that a mirror has asked for. It holds for every job.

use std::{
    thread,
    time::{Duration, Instant, SystemTime},
};

use anyhow::ensure;
use httpdate::parse_http_date;
use parking_lot::Mutex;
use reqwest::header::HeaderMap;

/// If the mirror asks for a longer pause than this, the command fails, rather than seem to hang.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

/// The time before which nothing may be asked.
pub struct Pause(Mutex<Instant>);

impl Pause {
    pub fn new() -> Pause {
        Pause(Instant::now().into())
    }

    /// Makes the pause last at least this much longer.
    pub fn extend(&self, time: Duration) {
        let mut end = self.0.lock();
        // Ten years are as good as for ever, and do not overflow the clock.
        *end = (*end).max(Instant::now() + time.min(3650 * LONGEST_WAIT));
    }

    pub fn left(&self) -> Duration {
        self.0.lock().saturating_duration_since(Instant::now())
    }

    /// Returns once the pause is over. Another job may extend it meanwhile.
    pub fn wait(&self) -> anyhow::Result<()> {
        loop {
            let left = self.left();
            if left.is_zero() {
                return Ok(());
            }
            ensure!(left <= LONGEST_WAIT, "the mirror has asked for a pause of more than a day");
            thread::sleep(left);
        }
    }
}

/// What a reply's `Retry-After` asks for. A date counts from the reply's own `Date`, since our
/// clock may differ from the mirror's.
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

    #[test]
    fn a_later_refusal_does_not_shorten_the_pause() {
        let pause = Pause::new();
        pause.extend(Duration::MAX);
        pause.extend(Duration::ZERO);
        assert!(pause.wait().is_err());
    }
}
