//! Turns FEN lists and access logs into the requests to replay.
//!
//! Each line is recognised on its own. From a log only the GET requests for a position are kept,
//! exactly as they were asked, bad ones too.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, ErrorKind, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use chrono::{DateTime, FixedOffset};
use hyper::http::uri::PathAndQuery;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value;
use shakmaty::{EnPassantMode, fen::Fen};
use syzring_benches::walks::{DEFAULT_COUNT, Endgames};

const ESCAPED_IN_FEN: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_');

/// Which positions to generate.
#[derive(clap::Args)]
struct Generator {
    /// The seed of the generated positions
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Generate positions of these endgames, such as KRPvKR,KQvKR [default: those of --standard,
    /// or else those of 3 pieces]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    endgames: Vec<String>,
}

impl Generator {
    fn fens(&self, table_folders: &[PathBuf], count: usize) -> Result<Vec<String>> {
        let endgames = if !self.endgames.is_empty() {
            Endgames::named(&self.endgames)?
        } else if !table_folders.is_empty() {
            Endgames::in_folders(table_folders)?
        } else {
            Endgames::three_pieces()
        };
        let fen = |position| Fen::from_position(&position, EnPassantMode::Legal).to_string();
        Ok(endgames.walks(self.seed).take(count).map(fen).collect())
    }
}

#[derive(clap::Args)]
pub struct WalksArgs {
    /// How many positions to print
    #[arg(long, value_name = "N", default_value_t = DEFAULT_COUNT)]
    count: usize,
    /// A folder of tables, whose endgames the positions stay within. Repeatable
    #[arg(long, alias = "tables", value_name = "DIR")]
    standard: Vec<PathBuf>,
    #[command(flatten)]
    generator: Generator,
}

pub fn print_walks(args: &WalksArgs) -> Result<()> {
    let fens = args.generator.fens(&args.standard, args.count)?;
    let mut out = BufWriter::new(io::stdout().lock());
    match fens.iter().try_for_each(|fen| writeln!(out, "{fen}")).and_then(|()| out.flush()) {
        // A reader such as `head` has seen all that it wants.
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write the positions"),
    }
}

/// Which requests to send.
#[derive(clap::Args)]
pub struct Source {
    /// FENs, one a line; an nginx access log; or JSON lines with `path` and `time`. `-` is
    /// standard input [default: positions as `walks` generates them]
    #[arg(conflicts_with_all = ["seed", "endgames"])]
    requests: Option<PathBuf>,
    #[command(flatten)]
    generator: Generator,
    /// The route for plain FENs
    #[arg(long, default_value = "standard", value_parser = ["standard", "atomic", "antichess"])]
    #[arg(requires = "requests")]
    variant: String,
    /// Pass over the first N requests
    #[arg(long, value_name = "N", default_value_t = 0)]
    skip: usize,
    /// Send at most N requests, warm-up included [default: all of a file, or 20000]
    #[arg(long, value_name = "N")]
    limit: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: PathAndQuery,
    /// Since the Unix epoch.
    logged_at: Option<Duration>,
}

impl Source {
    /// Returns at least one request, or `None` if no file was given.
    pub fn read_file(&self) -> Result<Option<Vec<Request>>> {
        let Some(path) = &self.requests else { return Ok(None) };
        let name = path.display();
        let requests = self.read(path).with_context(|| format!("cannot read {name}"))?;
        ensure!(!requests.is_empty(), "{name} holds no FEN and no logged probe to send");
        Ok(Some(requests))
    }

    /// Returns at least one request, for the case that no file was given.
    pub fn generate(&self, table_folders: &[PathBuf]) -> Result<Vec<Request>> {
        let count = self.limit.unwrap_or(DEFAULT_COUNT);
        ensure!(count > 0, "--limit 0 leaves nothing to send");
        let fens = self.generator.fens(table_folders, self.skip.saturating_add(count))?;
        Ok(fens[self.skip..].iter().filter_map(|fen| parse_line(fen, &self.variant)).collect())
    }

    fn read(&self, path: &Path) -> io::Result<Vec<Request>> {
        let mut requests = Vec::new();
        let (mut found, mut ignored) = (0, 0);
        for line in open(path)?.split(b'\n') {
            if self.limit == Some(requests.len()) {
                break;
            }
            let line = line?;
            let line = String::from_utf8_lossy(&line);
            let line = line.trim_start_matches('\u{feff}').trim();
            match parse_line(line, &self.variant) {
                Some(request) => {
                    found += 1;
                    requests.extend((found > self.skip).then_some(request));
                }
                None => ignored += usize::from(!line.is_empty()),
            }
        }
        if ignored > 0 {
            eprintln!("ignored {ignored} of the lines: neither a FEN nor a logged probe");
        }
        Ok(requests)
    }
}

/// Opens a file, or standard input for `-`.
pub fn open(path: &Path) -> io::Result<Box<dyn BufRead>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin().lock()));
    }
    Ok(Box::new(BufReader::new(File::open(path)?)))
}

/// Sorts the requests by their logged time, and returns how long after the first each one came.
pub fn logged_schedule(requests: &mut [Request]) -> Result<Vec<Duration>> {
    requests.sort_by_key(|request| request.logged_at);
    let times: Option<Vec<_>> = requests.iter().map(|request| request.logged_at).collect();
    let times = times.context("--speed needs a log with a time on every line")?;
    // nginx logs whole seconds. Sending a second's requests at once would invent bursts.
    let coarse = times.iter().all(|time| time.subsec_nanos() == 0);
    let tick = Duration::from_secs(coarse.into());
    let mut schedule = Vec::with_capacity(times.len());
    for equal in times.chunk_by(|a, b| a == b) {
        let spread = (0..equal.len()).map(|i| tick.mul_f64(i as f64 / equal.len() as f64));
        schedule.extend(spread.map(|offset| equal[0] - times[0] + offset));
    }
    Ok(schedule)
}

fn parse_line(line: &str, variant: &str) -> Option<Request> {
    if line.starts_with('{') {
        parse_json(line)
    } else if line.split([' ', '_']).next()?.matches('/').count() >= 7 {
        let fen = line.replace(' ', "_");
        probe(&format!("/{variant}?fen={}", utf8_percent_encode(&fen, ESCAPED_IN_FEN)), None)
    } else {
        parse_nginx(line)
    }
}

fn parse_json(line: &str) -> Option<Request> {
    let entry: Value = serde_json::from_str(line).ok()?;
    if entry.get("method").is_some_and(|method| method != "GET") {
        return None;
    }
    let seconds = |seconds| Duration::try_from_secs_f64(seconds).ok();
    let logged_at = match &entry["time"] {
        Value::String(text) => match DateTime::parse_from_rfc3339(text) {
            Ok(time) => since_epoch(time),
            Err(_) => text.parse().ok().and_then(seconds),
        },
        number => number.as_f64().and_then(seconds),
    };
    probe(entry["path"].as_str()?, logged_at)
}

/// Reads `... [25/Mar/2026:08:39:52 +0000] "GET /standard?fen=... HTTP/1.1" ...`.
fn parse_nginx(line: &str) -> Option<Request> {
    let (before, request) = line.split_once('"')?;
    let path = request.strip_prefix("GET ")?.split([' ', '"']).next()?;
    let logged_at = before.rsplit_once('[').and_then(|(_, stamp)| {
        since_epoch(DateTime::parse_from_str(stamp.trim_end(), "%d/%b/%Y:%T %z]").ok()?)
    });
    probe(path, logged_at)
}

fn since_epoch(time: DateTime<FixedOffset>) -> Option<Duration> {
    (time.to_utc() - DateTime::UNIX_EPOCH).to_std().ok()
}

fn probe(path: &str, logged_at: Option<Duration>) -> Option<Request> {
    let path: PathAndQuery = path.starts_with('/').then_some(path)?.parse().ok()?;
    let has_fen = path.query()?.split('&').any(|pair| pair.starts_with("fen="));
    has_fen.then_some(Request { path, logged_at })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule_ms(lines: &[String]) -> Vec<u128> {
        let mut requests: Vec<_> = lines.iter().map(|line| parse_line(line, "").unwrap()).collect();
        logged_schedule(&mut requests).unwrap().iter().map(Duration::as_millis).collect()
    }

    #[test]
    fn whole_seconds_are_sorted_and_spread() {
        let lines = ["09:00:03 +0100", "08:00:00 +0000", "08:00:00 +0000"]
            .map(|time| format!("[::1] - - [25/Mar/2026:{time}] \"GET /a?fen=b HTTP/2.0\" 200"));
        assert_eq!(schedule_ms(&lines), [0, 500, 3000]);
    }

    #[test]
    fn json_times_are_dates_or_seconds() {
        let lines = ["\"1970-01-01T00:01:00.250Z\"", "60.25", "\"61.5\"", "62"]
            .map(|time| format!(r#"{{"time": {time}, "path": "/a?fen=b"}}"#));
        assert_eq!(schedule_ms(&lines), [0, 0, 1250, 1750]);
    }
}
