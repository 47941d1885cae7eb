//! One line of an access log: ours, or nginx's in text or JSON.

use std::time::Duration;

use serde_json::Value;

/// What nginx configurations commonly call `$request_time`.
const TIME_KEYS: [&str; 2] = ["rt=", "request_time="];

#[derive(Debug, PartialEq)]
pub struct Entry {
    /// The path and the query.
    pub target: String,
    pub status: u16,
    /// nginx's default format has none.
    pub duration: Option<Duration>,
}

impl Entry {
    pub fn parse(line: &str) -> Option<Entry> {
        if line.starts_with('{') { parse_json(line) } else { parse_text(line) }
    }
}

fn parse_json(line: &str) -> Option<Entry> {
    let line: Value = serde_json::from_str(line).ok()?;
    // nginx's variables are strings, unless the format leaves out the quotes.
    let number = |key| line[key].as_f64().or_else(|| line[key].as_str()?.parse().ok());
    let target = ["path", "request_uri"].iter().find_map(|key| line[key].as_str());
    let target = target.or_else(|| line["request"].as_str()?.split(' ').nth(1))?;
    let seconds = number("duration_ms").map(|ms| ms / 1e3).or_else(|| number("request_time"));
    let duration = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    Some(Entry { target: target.to_owned(), status: number("status")? as u16, duration })
}

/// Reads `... "GET /standard?fen=... HTTP/1.1" 200 812 "referrer" "agent" ...`.
///
/// The time is the field that one of [`TIME_KEYS`] names, or else the first with three decimals.
/// Quoted fields are the client's to choose, so they are never searched.
fn parse_text(line: &str) -> Option<Entry> {
    let mut parts = line.split('"').skip(1);
    let target = parts.next()?.split(' ').nth(1)?.to_owned();
    let mut fields = parts.step_by(2).flat_map(str::split_whitespace);
    let status = fields.next()?.parse().ok()?;
    let named = |field| TIME_KEYS.iter().find_map(|key| str::strip_prefix(field, key));
    let duration = fields.clone().find_map(named).map_or_else(|| fields.find_map(seconds), seconds);
    Some(Entry { target, status, duration })
}

/// As in `0.025`. Six digits before the point rule out `$msec`, the time of day.
fn seconds(field: &str) -> Option<Duration> {
    let (whole, millis) = field.split_once('.').filter(|it| it.0.len() <= 6 && it.1.len() == 3)?;
    Some(Duration::from_millis(whole.parse::<u64>().ok()? * 1000 + millis.parse::<u64>().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_time_is_found_in_each_format() {
        let text = |rest| {
            format!(r#"::1 - - [25/Mar/2026:08:39:52 +0000] "GET /a?b HTTP/1.1" 200 9 "-" {rest}"#)
        };
        for (line, millis) in [
            (text(r#""curl rt=9.000 8.000""#), None),
            (text(r#""curl" 1774427992.120 1.250 1.100"#), Some(1250)),
            (text(r#""curl" 0.001 urt=0.002 rt=1.250 uct="0.003""#), Some(1250)),
            (r#"{"path": "/a?b", "status": 200, "duration_ms": 1250.0}"#.to_owned(), Some(1250)),
            (
                r#"{"request": "GET /a?b HTTP/2.0", "status": "200", "request_time": "1.250"}"#
                    .to_owned(),
                Some(1250),
            ),
        ] {
            let duration = millis.map(Duration::from_millis);
            let expected = Entry { target: "/a?b".to_owned(), status: 200, duration };
            assert_eq!(Entry::parse(&line), Some(expected), "{line}");
        }
        for line in ["", "{", "{}", "a \"b\" c", r#"::1 - - [] "\x16\x03" 400 0"#] {
            assert_eq!(Entry::parse(line), None, "{line}");
        }
    }
}
