//! `syzring report`: where the time goes, by route, endgame and request, and which tables are lacking.

mod group;
mod missing;
mod slowest;

use std::{
    collections::BTreeMap,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::{Context, ensure};
use serde::Serialize;
use syzring_engine::{Variant, fen};
use syzring_positions::{access_log::LoggedRequest, file::read_lines, progress};
use syzring_syzygy::table::Material;

use self::{
    group::{Group, Summary},
    missing::MissingTables,
    slowest::Slowest,
};
use crate::http::Route;

#[derive(clap::Args)]
pub struct Args {
    /// Logs from --access-log or from nginx, plain or gzipped. - is standard input
    ///
    /// nginx's default format has no times: add rt=$request_time to its log_format.
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,

    /// How many endgames, requests or tables each ranking lists
    #[arg(long, value_name = "N", default_value_t = 20)]
    top: usize,

    /// Print the rankings as one JSON object
    #[arg(long)]
    json: bool,
}

struct Totals {
    requests: u64,
    ignored_lines: u64,
    routes: BTreeMap<String, Group>,
    endgames: BTreeMap<String, Group>,
    slowest: Slowest,
    missing: MissingTables,
}

#[derive(Serialize)]
struct Report<'a> {
    requests: u64,
    ignored_lines: u64,
    routes: Rankings<'a>,
    endgames: Rankings<'a>,
    slowest: Vec<slowest::Row>,
    requests_lacking_table: u64,
    missing_tables: Vec<missing::Row>,
}

#[derive(Serialize)]
struct Rankings<'a> {
    by_total: Vec<&'a Summary>,
    by_p99: Vec<&'a Summary>,
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut totals = Totals::new(args.top);
    for log in &args.logs {
        totals.read(log).with_context(|| format!("cannot read {}", log.display()))?;
    }
    let Totals { requests, ignored_lines, routes, endgames, slowest, missing } = totals;
    ensure!(requests > 0, "no line is a request as --access-log or nginx logs it");
    let [routes, endgames] = [routes, endgames]
        .map(|groups| Vec::from_iter(groups.into_iter().map(|(name, group)| group.summary(name))));
    let (routes, endgames) = (rank(&routes, usize::MAX), rank(&endgames, args.top));
    if routes.by_p99.is_empty() {
        tracing::warn!("the log has no times, so this ranks by count. Log rt=$request_time too");
    }

    let (requests_lacking_table, missing_tables) = (missing.requests, missing.rank(args.top));
    let report = Report {
        requests,
        ignored_lines,
        routes,
        endgames,
        slowest: slowest.rank(),
        requests_lacking_table,
        missing_tables,
    };
    let mut out = io::stdout();
    if args.json {
        writeln!(out, "{}", serde_json::to_string(&report)?)?;
    } else {
        writeln!(out, "Requests: {requests}. Other lines: {ignored_lines}.")?;
        for (what, rankings) in [("Routes", &report.routes), ("Endgames", &report.endgames)] {
            print_table(&mut out, &format!("{what} by total time"), &rankings.by_total)?;
            print_table(&mut out, &format!("{what} by p99"), &rankings.by_p99)?;
        }
        slowest::print(&mut out, &report.slowest)?;
        missing::print(&mut out, &report.missing_tables)?;
        if requests_lacking_table > 0 {
            writeln!(out, "Requests that lacked a table: {requests_lacking_table}.")?;
        }
    }
    Ok(())
}

impl Totals {
    fn new(top: usize) -> Totals {
        let (requests, ignored_lines, routes, endgames, missing) = Default::default();
        Totals { requests, ignored_lines, routes, endgames, slowest: Slowest::new(top), missing }
    }

    fn read(&mut self, path: &Path) -> io::Result<()> {
        let name = path.display().to_string();
        let bar = progress::anywhere(move |state| format!("{name}: {} lines so far", state.pos()));
        for line in read_lines(path)? {
            let line = line?;
            match LoggedRequest::parse(&line) {
                Some(entry) if entry.status.is_some() => self.add(entry),
                _ => self.ignored_lines += u64::from(!line.is_empty()),
            }
            bar.inc(1);
        }
        Ok(())
    }

    /// Only known routes and endgames give a group its name. Whatever else clients have sent, the
    /// groups are therefore few, and their names are safe to print.
    fn add(&mut self, entry: LoggedRequest) {
        let path = entry.path();
        let (route, variant) = match Route::find(path) {
            Ok(Route::Probe(variant) | Route::Mainline(variant)) => (path, Some(variant)),
            Ok(_) => (path, None),
            Err(_) => ("(no route)", None),
        };
        self.requests += 1;
        self.missing.add(&entry);
        self.routes.entry(route.to_owned()).or_default().add(&entry);
        if let Some(endgame) = variant.and_then(|variant| endgame(variant, &entry.fen()?)) {
            self.endgames.entry(endgame).or_default().add(&entry);
        }
        // A batch is left out, since its time tells of its size and its client.
        if variant.is_some() {
            self.slowest.add(self.requests, entry);
        }
    }
}

/// Names the endgame as its tables are named, whichever side is white.
fn endgame(variant: Variant, fen: &str) -> Option<String> {
    let board = fen::parse(fen.as_bytes()).ok()?.board;
    let name = match board.occupied().count() {
        ..=7 => Material::of(&board).normalized().to_string(),
        pieces => format!("({pieces} pieces)"),
    };
    Some(if variant == Variant::Standard { name } else { format!("{variant} {name}") })
}

/// Equal times, or a log without times, leave the order to the number of requests.
fn rank(summaries: &[Summary], top: usize) -> Rankings<'_> {
    let by = |time: fn(&Summary) -> Option<f64>| {
        let mut ranked = Vec::from_iter(summaries);
        ranked.sort_by(|a, b| {
            let [first, second] = [b, a].map(|it| time(it).unwrap_or(-1.0));
            first.total_cmp(&second).then(b.requests.cmp(&a.requests))
        });
        ranked.into_iter().take(top)
    };
    Rankings {
        by_total: by(|it| it.total_seconds).collect(),
        by_p99: by(|it| it.p99_ms).filter(|it| it.p99_ms.is_some()).collect(),
    }
}

fn print_table(out: &mut impl Write, title: &str, rows: &[&Summary]) -> io::Result<()> {
    let mut print = |name: &str, cells: [String; 6]| {
        writeln!(out, "{name:<24}{}", cells.map(|cell| format!(" {cell:>10}")).concat())
    };
    if !rows.is_empty() {
        let heads = ["requests", "errors", "total s", "p50 ms", "p99 ms", "max ms"];
        print(&format!("\n{title:<24}"), heads.map(str::to_owned))?;
    }
    for row in rows {
        let times = [row.total_seconds, row.p50_ms, row.p99_ms, row.max_ms];
        let [total, p50, p99, max] = times.map(|it| it.map_or("-".into(), |it| format!("{it:.2}")));
        print(&row.name, [row.requests.to_string(), row.errors.to_string(), total, p50, p99, max])?;
    }
    Ok(())
}
