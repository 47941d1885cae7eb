//! The requests to send: generated positions, a list of FENs, or the requests in an access log.
//!
//! From a log only the GET requests for a position are kept. They are sent exactly as they were
//! logged, even if they are faulty.

use std::{
    io,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use chrono::DateTime;
use hyper::http::uri::PathAndQuery;
use shakmaty::{Board, Position};
use syzring_benches::{
    production,
    walks::{DEFAULT_COUNT, Endgames},
};
use syzring_positions::{access_log::LoggedRequest, file::read_lines};

use crate::{output, position};

/// Which positions to generate.
#[derive(clap::Args, Clone)]
pub struct Generator {
    /// The seed of the generated positions
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// Generate positions of these endgames, such as KRPvKR,KQvKR [default: those of --standard,
    /// or else those of 3 pieces]
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    pub endgames: Vec<String>,
    /// The kind of positions to generate
    #[arg(long, value_name = "KIND", default_value = "walks", conflicts_with = "endgames")]
    pub traffic: Traffic,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Traffic {
    /// A few random moves from each of many random positions, so that few requests find their bytes cached
    Walks,
    /// Like that of a public server with all tables: common endgames of every size, games and repeats
    Production,
}

impl Generator {
    fn fens(&self, table_folders: &[PathBuf], count: usize) -> Result<Vec<String>> {
        if self.traffic == Traffic::Production {
            ensure!(
                table_folders.is_empty() || Endgames::in_folders(table_folders)?.most_pieces() == 7,
                "--traffic production needs all tables of up to 7 pieces"
            );
            return Ok(production::positions(self.seed).take(count).map(position::fen).collect());
        }
        let endgames = if !self.endgames.is_empty() {
            Endgames::named(&self.endgames)?
        } else if !table_folders.is_empty() {
            Endgames::in_folders(table_folders)?
        } else {
            Endgames::three_pieces()
        };
        Ok(endgames.walks(self.seed).take(count).map(position::fen).collect())
    }
}

#[derive(clap::Args)]
pub struct WalksArgs {
    /// How many positions to print
    #[arg(long, value_name = "N", default_value_t = DEFAULT_COUNT)]
    count: usize,
    /// A folder of tables, whose endgames the positions stay within. Repeatable
    #[arg(long, value_name = "DIR")]
    standard: Vec<PathBuf>,
    #[command(flatten)]
    generator: Generator,
}

pub fn print_walks(args: &WalksArgs) -> Result<()> {
    output::print_lines(&args.generator.fens(&args.standard, args.count)?)
}

/// Which requests to send.
#[derive(clap::Args, Clone)]
pub struct Workload {
    /// A FEN on each line, or an access log of syzring or nginx, plain or gzipped. `-` is standard
    /// input [default: positions as `walks` generates them]
    #[arg(conflicts_with_all = ["seed", "endgames", "traffic"])]
    pub requests: Option<PathBuf>,
    #[command(flatten)]
    pub generator: Generator,
    /// The route for plain FENs
    #[arg(long, default_value = "standard", value_parser = ["standard", "atomic", "antichess"])]
    #[arg(requires = "requests")]
    pub variant: String,
    /// Pass over the first N requests
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub skip: usize,
    /// Send at most N requests, warm-up included [default: all of a file, or 20000]
    #[arg(long, value_name = "N")]
    pub limit: Option<usize>,
}

#[derive(Clone, Debug)]
pub struct Request {
    pub path: PathAndQuery,
    /// The pieces of the position that it asks about, if that is legal.
    pub board: Option<Board>,
    /// Whether a sound server may reply 400 or 404. This is decided before the request is sent, so
    /// that a server has no say in which of its refusals are excused.
    pub may_be_refused: bool,
    /// When the log says that it came, counted from the Unix epoch.
    logged_at: Option<Duration>,
}

impl Request {
    /// Returns `None` unless the line is a FEN or shows a GET request for a position.
    pub fn parse(line: &str, variant: &str) -> Option<Request> {
        let entry = LoggedRequest::parse_or_fen(line, variant)?;
        let is_get = entry.method.as_ref().is_none_or(|method| method == "GET");
        if !is_get || !entry.target.starts_with('/') || entry.fen().is_none() {
            return None;
        }
        let position = position::of(&entry);
        // A probe of a position beyond the tables is answered with `unknown`. A mainline is not.
        let has_no_answer = position.as_ref().is_none_or(|position| {
            entry.path().ends_with("/mainline") && position::is_beyond_tables(position)
        });
        Some(Request {
            path: entry.target.parse().ok()?,
            board: position.map(|position| position.board().clone()),
            may_be_refused: has_no_answer || entry.status.is_some_and(is_refusal),
            logged_at: entry.time.as_deref().and_then(parse_time),
        })
    }

    /// Whether this status is a refusal that a sound server may give.
    pub fn excuses(&self, status: u16) -> bool {
        self.may_be_refused && is_refusal(status)
    }
}

/// Whether an HTTP status says that the request is faulty, or that the tables lack its position.
fn is_refusal(status: u16) -> bool {
    matches!(status, 400 | 404)
}

/// Reads Unix seconds, RFC 3339, or nginx's `25/Mar/2026:08:39:52 +0000`.
fn parse_time(text: &str) -> Option<Duration> {
    if let Ok(seconds) = text.parse() {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    let time = DateTime::parse_from_rfc3339(text)
        .or_else(|_| DateTime::parse_from_str(text, "%d/%b/%Y:%T %z"));
    (time.ok()?.to_utc() - DateTime::UNIX_EPOCH).to_std().ok()
}

impl Workload {
    /// Returns at least one request.
    pub fn read_or_generate(&self, table_folders: &[PathBuf]) -> Result<Vec<Request>> {
        self.read_file()?.map_or_else(|| self.generate(table_folders), Ok)
    }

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
        Ok(fens[self.skip..].iter().filter_map(|fen| Request::parse(fen, &self.variant)).collect())
    }

    fn read(&self, path: &Path) -> io::Result<Vec<Request>> {
        let mut requests = Vec::new();
        let (mut found, mut ignored) = (0, 0);
        for line in read_lines(path)? {
            if self.limit == Some(requests.len()) {
                break;
            }
            let line = line?;
            match Request::parse(&line, &self.variant) {
                Some(request) => {
                    found += 1;
                    requests.extend((found > self.skip).then_some(request));
                }
                None => ignored += u64::from(!line.is_empty()),
            }
        }
        if ignored > 0 {
            eprintln!("ignored {ignored} of the lines: neither a FEN nor a logged probe");
        }
        Ok(requests)
    }
}

/// Sorts the requests by their logged time, and returns how long after the first each one came.
pub fn logged_schedule(requests: &mut [Request]) -> Result<Vec<Duration>> {
    requests.sort_by_key(|request| request.logged_at);
    let times: Option<Vec<_>> = requests.iter().map(|request| request.logged_at).collect();
    let times = times.context("--speed needs a log with a time on every line")?;
    // nginx logs whole seconds. Sending all of a second's requests at once would invent bursts, so
    // they are spread evenly over that second.
    let coarse = times.iter().all(|time| time.subsec_nanos() == 0);
    let tick = Duration::from_secs(coarse.into());
    let mut schedule = Vec::with_capacity(times.len());
    for equal in times.chunk_by(|a, b| a == b) {
        let spread = (0..equal.len()).map(|i| tick.mul_f64(i as f64 / equal.len() as f64));
        schedule.extend(spread.map(|offset| equal[0] - times[0] + offset));
    }
    Ok(schedule)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule_ms(lines: &[String]) -> Vec<u128> {
        let mut requests: Vec<_> =
            lines.iter().map(|line| Request::parse(line, "").unwrap()).collect();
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
