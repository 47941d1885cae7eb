//! `syzring-bench replay NEW --against OLD`: compares the answers and the latencies of two servers.
//!
//! The two may share disks, and then whichever is asked first leaves the bytes in the page cache for
//! the other. So each is asked first for half of the requests, and only those count for its latency.

use std::{
    cell::RefCell,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use serde_json::json;

use crate::{
    answer::Answer,
    client::Client,
    difference,
    load::{self, Pace, Reply, Timing},
    output,
    samples::{self, Figure, PERCENTILES, Sample},
    workload::Request,
};

/// How many of the differences are printed. The CSV file has them all.
const LISTED: usize = 20;

/// Whatever is kept for both servers is kept in this order.
const SIDES: [&str; 2] = ["new", "old"];

/// What came of asking both servers one request.
struct Comparison {
    /// The side that was asked first.
    first: usize,
    samples: [Sample; 2],
    difference: Option<String>,
}

pub struct Rehearsal<'a> {
    requests: &'a [Request],
    /// One for each request.
    comparisons: Vec<Comparison>,
    /// How many of those are the warm-up, whose answers count and whose times do not.
    warm_up: usize,
}

impl<'a> Rehearsal<'a> {
    pub async fn run(
        clients: [&Client; 2],
        requests: &'a [Request],
        timing: &Timing,
        pace: Pace,
    ) -> Result<Rehearsal<'a>> {
        let (firsts, done) = (firsts(requests.len()), RefCell::new(Vec::new()));
        let ask = async |index: usize, start: Instant, due: Duration| {
            let (request, first) = (&requests[index], firsts[index]);
            let earlier = load::time(clients[first], request, start, due).await;
            let later = load::time(clients[1 - first], request, start, start.elapsed()).await;
            let mut both = [earlier, later];
            both.rotate_left(first);
            let difference = difference::between(request, both.each_ref().map(|it| &it.1));
            let samples = both.each_ref().map(|it| it.0.clone());
            done.borrow_mut().push((index, Comparison { first, samples, difference }));
            // This only feeds the progress bar, which needs no digest.
            let [(sample, reply), _] = both;
            Reply::new(index, request, sample, reply.map(|_| Answer::default()))
        };
        let (warm_up, _) = timing.send(requests.len(), pace, "comparing", || (), ask).await?;
        let mut done = done.into_inner();
        done.sort_by_key(|&(index, _)| index);
        let comparisons = done.into_iter().map(|(_, comparison)| comparison).collect();
        Ok(Rehearsal { requests, comparisons, warm_up: warm_up.len() })
    }

    /// Each request whose answers differ, and how.
    fn differences(&self) -> impl Iterator<Item = (&str, &str)> {
        self.comparisons
            .iter()
            .filter_map(|it| Some((&*it.samples[0].path, it.difference.as_deref()?)))
    }

    /// The samples that one side's latency is made of.
    fn timed(&self, side: usize) -> Vec<Sample> {
        let counted = self.requests.iter().zip(&self.comparisons).skip(self.warm_up);
        let timed = counted
            .filter(|(request, it)| it.first == side && !request.excuses(it.samples[side].status));
        timed.map(|(_, it)| it.samples[side].clone()).collect()
    }

    /// How many of all the requests one side has failed.
    fn failed(&self, side: usize) -> usize {
        let samples = self.comparisons.iter().map(|it| &it.samples[side]);
        let all = self.requests.iter().zip(samples);
        all.filter(|(request, it)| !it.answered() && !request.excuses(it.status)).count()
    }

    pub fn print(&self, as_json: bool) -> Result<()> {
        output::print_lines(&if as_json { vec![self.json()] } else { self.lines() })
    }

    fn json(&self) -> String {
        let listed = self.differences().take(LISTED);
        let listed =
            listed.map(|(path, difference)| json!({"path": path, "difference": difference}));
        let [new, old] = [0, 1].map(|side| {
            let timed = self.timed(side);
            let latency = samples::percentiles_json(&timed);
            json!({"failed": self.failed(side), "timed": timed.len(), "latency_ms": latency})
        });
        let (requests, differ) = (self.requests.len(), self.differences().count());
        let listed = Vec::from_iter(listed);
        json!({"requests": requests, "differ": differ, "differences": listed, "new": new, "old": old})
            .to_string()
    }

    fn lines(&self) -> Vec<String> {
        let (mut lines, differ) = (Vec::new(), self.differences().count());
        for (path, difference) in self.differences().take(LISTED) {
            // A server chooses the names of its fields, and must not control the terminal by them.
            let difference = difference.replace(char::is_control, "\u{fffd}");
            lines.extend([path.to_owned(), format!("    {difference:.200}")]);
        }
        if differ > LISTED {
            lines.push(format!("and {} more, which --csv lists", differ - LISTED));
        }
        lines.extend((differ > 0).then(String::new));
        lines.push(format!("requests    {}", self.requests.len()));
        lines.push(format!("differ      {differ}\n"));

        let row = |name: &str, [new, old]: [String; 2]| format!("{name:12}{new:>10}{old:>10}");
        let timed = [0, 1].map(|side| self.timed(side));
        lines.push(row("", SIDES.map(str::to_owned)));
        lines.push(row("failed", [0, 1].map(|side| self.failed(side).to_string())));
        let counts = timed.each_ref().map(|it| it.len().to_string());
        lines.push(row("timed", counts) + "  (those that each was asked first)");
        let latencies = timed.each_ref().map(|it| (!it.is_empty()).then(|| samples::latencies(it)));
        for (name, share) in PERCENTILES {
            let figure = |it| Figure(samples::percentile_ms(it, share)).to_string();
            let figures = latencies.each_ref().map(|it| it.as_ref().map_or("-".into(), figure));
            lines.push(row(&format!("{name} ms"), figures));
        }
        let fewest = timed[0].len().min(timed[1].len());
        let thin = samples::thin_note(fewest, &PERCENTILES.map(|(_, share)| share));
        lines.extend(thin.map(|note| format!("thin        {note}")));
        lines
    }

    pub fn write_csv(&self, path: &Path) -> Result<()> {
        #[derive(Serialize)]
        struct Row<'a> {
            path: &'a str,
            warm_up: bool,
            first: &'a str,
            new_status: u16,
            old_status: u16,
            new_ms: String,
            old_ms: String,
            difference: Option<&'a str>,
        }
        let write = || -> Result<()> {
            let mut rows = csv::Writer::from_path(path)?;
            for (index, comparison) in self.comparisons.iter().enumerate() {
                let Comparison { first, samples: [new, old], difference } = comparison;
                rows.serialize(Row {
                    path: &new.path,
                    warm_up: index < self.warm_up,
                    first: SIDES[*first],
                    new_status: new.status,
                    old_status: old.status,
                    new_ms: format!("{:.3}", new.latency_ms),
                    old_ms: format!("{:.3}", old.latency_ms),
                    difference: difference.as_deref(),
                })?;
            }
            Ok(rows.flush()?)
        };
        write().with_context(|| format!("cannot write {}", path.display()))
    }

    /// Fails unless the servers have agreed on every request.
    pub fn verdict(&self) -> Result<()> {
        let (differ, all) = (self.differences().count(), self.requests.len());
        ensure!(differ == 0, "the answers to {differ} of {all} requests differ");
        let has_answers = self.comparisons.iter().any(|it| it.samples[0].answered());
        ensure!(has_answers, "every request was refused, so nothing was compared");
        Ok(())
    }
}

/// The side that is asked first, for each request. Of every two requests each side gets one, and a
/// coin decides which. Plain turns could fall into step with a log, such as of a probe and then its
/// mainline.
fn firsts(requests: usize) -> Vec<usize> {
    let mut coin = fastrand::Rng::with_seed(0);
    let pairs = std::iter::repeat_with(|| if coin.bool() { [0, 1] } else { [1, 0] });
    pairs.flatten().take(requests).collect()
}
