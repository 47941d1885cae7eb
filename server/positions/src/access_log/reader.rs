//! Reads access logs: ours, nginx's in text or JSON, and as much of any other as shows a probe.
//!
//! Each line is recognised on its own, so a file may mix these formats with plain FENs.

use std::{collections::BTreeSet, time::Duration};

use serde::Deserialize;
use serde_json::Value;
use syzring_engine::{TableName, Variant, fen};

use super::Delay;
use crate::variant_named;

/// What nginx configurations commonly call `$request_time`.
const DURATION_KEYS: [&str; 2] = ["rt=", "request_time="];

/// One logged request. Formats differ in what they say about it, and only the target is certain.
#[derive(Debug, Default, PartialEq)]
pub struct LoggedRequest {
    /// The path and the query.
    pub target: String,
    /// Such as `GET`.
    pub method: Option<String>,
    /// The HTTP status of the reply.
    pub status: Option<u16>,
    /// When the request came, in whichever notation the log has.
    pub time: Option<String>,
    /// How long it took, which nginx's default format does not say.
    pub duration: Option<Duration>,
    /// The tables that the answer lacked, which only our own log tells.
    pub missing_tables: BTreeSet<TableName>,
    /// What it waited for, which also only our own log tells.
    pub delay: Option<Delay>,
}

impl LoggedRequest {
    /// Returns `None` for a line that shows no request.
    pub fn parse(line: &str) -> Option<LoggedRequest> {
        let known = if line.starts_with('{') { parse_json(line) } else { parse_text(line) };
        known.or_else(|| find_probe(line))
    }

    /// Like [`LoggedRequest::parse`], but a line that is a FEN stands for a probe in the given variant.
    pub fn parse_or_fen(line: &str, variant: &str) -> Option<LoggedRequest> {
        let Some(entry) = LoggedRequest::parse(line) else { return parse_fen(line, variant) };
        if line.starts_with('{') && entry.variant().is_some() && !entry.target.contains('?') {
            // The query may be in a field of the JSON that we do not know.
            return find_probe(line).or(Some(entry));
        }
        Some(entry)
    }

    /// The target without its query.
    pub fn path(&self) -> &str {
        self.target.split_once('?').map_or(&self.target, |(path, _)| path)
    }

    /// The variant of a probe or a mainline. A proxy may have put more segments before the route.
    pub fn variant(&self) -> Option<Variant> {
        variant_named(self.path().trim_end_matches("/mainline").rsplit('/').next()?).ok()
    }

    /// The `fen` parameter, without its URL encoding.
    pub fn fen(&self) -> Option<String> {
        self.parameter("fen")
    }

    pub(super) fn parameter(&self, name: &str) -> Option<String> {
        let mut parameters = form_urlencoded::parse(self.target.split_once('?')?.1.as_bytes());
        parameters.find_map(|(key, value)| (key == name).then(|| value.into_owned()))
    }
}

/// Reads our own [`Line`](super::Line), or an object whose keys are named after nginx's variables.
fn parse_json(line: &str) -> Option<LoggedRequest> {
    let line: Value = serde_json::from_str(line).ok()?;
    // nginx writes its numbers as strings, unless its format leaves out the quotes.
    let text = |key: &str| match &line[key] {
        Value::Number(number) => Some(number.to_string()),
        other => other.as_str().map(str::to_owned),
    };
    let number = |key| text(key)?.parse::<f64>().ok();
    let request_word = |index| Some(text("request")?.split(' ').nth(index)?.to_owned());

    // Some logs have the target twice, once without its query, so one that has a query comes first.
    let targets = ["path", "request_uri", "uri", "url"].map(text).into_iter();
    let target = targets.chain([request_word(1)]).flatten().min_by_key(|it| !it.contains('?'))?;
    let seconds = number("duration_ms").map(|ms| ms / 1e3).or_else(|| number("request_time"));
    Some(LoggedRequest {
        target,
        method: text("method").or_else(|| text("request_method")).or_else(|| request_word(0)),
        status: number("status").map(|status| status as u16),
        time: ["time", "msec", "time_iso8601", "time_local"].into_iter().find_map(text),
        duration: seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok()),
        missing_tables: missing_tables(&line),
        delay: line.get("disk_ms").and_then(|_| Delay::deserialize(&line).ok()),
    })
}

/// Older logs have no `missing_tables`, but name a WDL table where it left something unknown.
fn missing_tables(line: &Value) -> BTreeSet<TableName> {
    let lists = ["missing_tables", "why_moves_unknown"].map(|key| line[key].as_array());
    let texts = lists.into_iter().flatten().flatten().chain([&line["why_unknown"]]);
    let names = texts.filter_map(Value::as_str).map(|text| text.trim_end_matches(" is missing"));
    names.filter_map(TableName::from_file_name).collect()
}

/// Reads `... [time] "GET /standard?fen=... HTTP/1.1" 200 812 "referrer" "agent" ...`.
///
/// The duration is the field that one of [`DURATION_KEYS`] names, or else the first with three
/// decimals. The client chooses what the later quoted fields hold, so they are never searched.
fn parse_text(line: &str) -> Option<LoggedRequest> {
    let mut parts = line.split('"');
    let before_request = parts.next()?;
    let mut request = parts.next()?.split(' ');
    let (method, target) = (request.next()?, request.next()?);
    let mut fields = parts.step_by(2).flat_map(str::split_whitespace);
    let status = fields.next().and_then(|field| field.parse().ok());
    // Other text has quotes too, such as a FEN in a PGN tag.
    if method.contains('/') || (status.is_none() && !target.starts_with('/')) {
        return None;
    }
    let named = |field| DURATION_KEYS.iter().find_map(|key| str::strip_prefix(field, key));
    let duration = match fields.clone().find_map(named) {
        Some(field) => parse_seconds(field),
        None => fields.find_map(parse_seconds),
    };
    let time = before_request.rsplit_once('[').and_then(|(_, rest)| rest.split_once(']'));
    let time = time.map(|(time, _)| time.to_owned());
    let (target, method) = (target.into(), Some(method.into()));
    Some(LoggedRequest { target, method, status, time, duration, ..LoggedRequest::default() })
}

/// Reads `0.025`. More than six digits before the point would be `$msec`, the time since 1970.
fn parse_seconds(field: &str) -> Option<Duration> {
    let (whole, millis) = field.split_once('.').filter(|it| it.0.len() <= 6 && it.1.len() == 3)?;
    Some(Duration::from_millis(whole.parse::<u64>().ok()? * 1000 + millis.parse::<u64>().ok()?))
}

/// Reads a bare FEN. A faulty one counts too, as long as it starts with something like a board.
fn parse_fen(line: &str, variant: &str) -> Option<LoggedRequest> {
    let fen = line.replace(' ', "_");
    let has_ranks = fen.split('_').next()?.matches('/').count() >= 7;
    if !has_ranks && fen::parse(fen.as_bytes()).is_err() {
        return None;
    }
    let escaped: String = form_urlencoded::byte_serialize(fen.as_bytes()).collect();
    let target = format!("/{variant}?fen={}", escaped.replace("%2F", "/"));
    Some(LoggedRequest { target, ..LoggedRequest::default() })
}

/// Finds a path or a URL with a `fen` parameter in a line of any other format.
fn find_probe(line: &str) -> Option<LoggedRequest> {
    let url = line.split([' ', '\t', '"']).find(|it| it.contains('?') && it.contains("fen="))?;
    let (address, query) = url.split_once('?')?;
    let address = address.split_once("://").map_or(address, |(_, host_and_path)| host_and_path);
    let path = address.split_once('/').map_or(address, |(_, path)| path);
    Some(LoggedRequest { target: format!("/{path}?{query}"), ..LoggedRequest::default() })
}

#[cfg(test)]
mod tests {
    use super::{super::Line, *};

    fn entry(time: &str, millis: Option<u64>) -> Option<LoggedRequest> {
        Some(LoggedRequest {
            target: "/a?b".into(),
            method: Some("GET".into()),
            status: Some(200),
            time: Some(time.into()),
            duration: millis.map(Duration::from_millis),
            ..LoggedRequest::default()
        })
    }

    #[test]
    fn what_the_writer_writes_is_read_back() {
        let (method, path) = ("GET", "/a?b");
        let line =
            Line { time: 7.5, method, path, status: 200, duration_ms: 1250.0, ..Line::default() };
        assert_eq!(
            LoggedRequest::parse(&serde_json::to_string(&line).unwrap()),
            entry("7.5", Some(1250))
        );
    }

    #[test]
    fn nginx_is_understood_in_text_and_in_json() {
        let time = "25/Mar/2026:08:39:52 +0000";
        for (rest, millis) in [
            (r#""curl rt=9.000 8.000""#, None),
            (r#""curl" 1774427992.120 1.250 1.100"#, Some(1250)),
            (r#""curl" 0.001 urt=0.002 rt=1.250 uct="0.003""#, Some(1250)),
        ] {
            let line = format!(r#"[::1] - - [{time}] "GET /a?b HTTP/1.1" 200 9 "-" {rest}"#);
            assert_eq!(LoggedRequest::parse(&line), entry(time, millis), "{line}");
        }
        for request in [
            r#""request": "GET /a?b HTTP/2.0""#,
            r#""request_method": "GET", "path": "/a", "request_uri": "/a?b""#,
        ] {
            let line =
                format!(r#"{{{request}, "status": "200", "msec": "7.5", "request_time": "1.25"}}"#);
            assert_eq!(LoggedRequest::parse(&line), entry("7.5", Some(1250)), "{line}");
        }
        for line in ["", "{", "{}", "a \"b\" c", r#"::1 - - [] "\x16\x03" 400 0"#] {
            assert_eq!(LoggedRequest::parse(line), None, "{line}");
        }
    }

    #[test]
    fn the_position_is_found_in_any_log_and_in_a_list() {
        const FEN: &str = "8/8/8/8/8/4k3/8/5K1Q";
        let expected = fen::parse(format!("{FEN} b").as_bytes()).unwrap();
        for line in [
            r#"::1 - - "GET /tb/atomic/mainline?x=1&fen=FEN%20b HTTP/1.1" 200"#,
            r#"haproxy[1]: ::1:4 [25/Mar/2026] 0/0/1 200 9 "GET /atomic?fen=FEN+b HTTP/1.1""#,
            r#"{"request": {"method": "GET", "uri": "/atomic?fen=FEN_b"}}"#,
            r#"Mar 25 host syzring[1]: {"method":"GET","path":"/atomic?fen=FEN_b"}"#,
            "https://tablebase.example/atomic?fen=FEN_b",
            "atomic?fen=FEN_b",
            "FEN b - - 0 1",
            r#"FEN b - - bm Qd5+; id "a b";"#,
            r#"[FEN "FEN b - - 0 1"]"#,
        ] {
            let line =
                line.replace("FEN b", &format!("{FEN} b")).replace("=FEN", &format!("={FEN}"));
            let entry = LoggedRequest::parse_or_fen(&line, "atomic").expect(&line);
            assert_eq!(entry.variant(), Some(Variant::Atomic), "{line}");
            assert_eq!(fen::parse(entry.fen().unwrap().as_bytes()), Ok(expected.clone()), "{line}");
        }
    }

    #[test]
    fn a_query_is_found_under_an_unknown_key() {
        let line = r#"{"path":"/standard","target":"/standard?fen=a","status":200}"#;
        assert_eq!(LoggedRequest::parse_or_fen(line, "").unwrap().fen().unwrap(), "a");
    }
}
