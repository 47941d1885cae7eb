//! `syzring-bench replay`: puts a load on a running server, and prints its latency.

use std::{num::NonZeroU16, path::PathBuf, time::Duration};

use anyhow::{Context, Result, ensure};
use serde_json::json;

use crate::{
    client::BaseUrl,
    load::{Outcome, Pace, Timing, poisson_schedule, positive},
    output,
    rehearsal::Rehearsal,
    samples::{self, Figure, PERCENTILES, Percent},
    workload::{self, Workload},
};

#[derive(clap::Args)]
pub struct Args {
    /// The server, such as `http://127.0.0.1:9000`
    url: BaseUrl,
    /// Also ask this server, list the answers that differ, and compare the latencies. Fails if any differ
    #[arg(long, value_name = "OLD")]
    against: Option<BaseUrl>,
    #[command(flatten)]
    workload: Workload,
    /// A folder of tables, whose endgames the generated positions stay within. Repeatable
    #[arg(long, value_name = "DIR", conflicts_with = "requests")]
    standard: Vec<PathBuf>,
    /// Closed loop: each client sends its own consecutive share of the requests, one at a time
    #[arg(long, value_name = "N", default_value = "12", group = "load")]
    clients: NonZeroU16,
    /// Open loop: requests a second on average, arriving at random (the same on every run)
    #[arg(long, value_name = "PER_SECOND", value_parser = positive, group = "load")]
    rate: Option<f64>,
    /// Open loop: follow the times in the log, this many times as fast
    #[arg(long, value_name = "FACTOR", value_parser = positive, group = "load")]
    speed: Option<f64>,
    #[command(flatten)]
    timing: Timing,
    /// Write one row for each measured request, for `plot`. With --against, one for each comparison
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
    /// Print the results as one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn run(args: Args) -> Result<()> {
    let mut requests = args.workload.read_or_generate(&args.standard)?;
    let pace = match (args.rate, args.speed) {
        (Some(rate), _) => Pace::Schedule(poisson_schedule(requests.len(), rate, 0)),
        (_, Some(speed)) => {
            Pace::Schedule(scale(&workload::logged_schedule(&mut requests)?, speed)?)
        }
        (None, None) => Pace::Clients(args.clients),
    };
    let client = args.timing.client(args.url);
    let old = args.against.map(|url| args.timing.client(url));
    for client in old.iter().chain([&client]) {
        client.ping().await?;
    }
    output::reserve(args.csv.as_slice(), args.workload.requests.as_slice())?;

    if let Some(old) = &old {
        let rehearsal = Rehearsal::run([&client, old], &requests, &args.timing, pace).await?;
        if let Some(path) = &args.csv {
            rehearsal.write_csv(path)?;
        }
        rehearsal.print(args.json)?;
        return rehearsal.verdict();
    }
    let outcome = args.timing.measure(&client, &requests, pace, "measuring", || ()).await?;

    if let Some(path) = &args.csv {
        samples::write_csv(path, &outcome.samples)?;
    }
    output::print_lines(&if args.json { vec![json(&outcome)] } else { lines(&outcome) })?;
    ensure!(outcome.failed() < outcome.samples.len(), "every request failed");
    Ok(())
}

fn scale(schedule: &[Duration], speed: f64) -> Result<Vec<Duration>> {
    let scaled = schedule.iter().map(|due| Duration::try_from_secs_f64(due.as_secs_f64() / speed));
    scaled.collect::<Result<_, _>>().context("the times in the log are too far apart")
}

fn json(outcome: &Outcome) -> String {
    let figures = json!({
        "requests": outcome.samples.len() + outcome.excused,
        "statuses": outcome.statuses,
        "unknown": outcome.unknown,
        "excused": outcome.excused,
        "failed": outcome.failed(),
        "answers_per_second": samples::rate(&outcome.samples),
        "from_memory": outcome.from_memory,
        "latency_ms": samples::percentiles_json(&outcome.samples),
        "digest": format!("{:016x}", outcome.digest.everything),
    });
    figures.to_string()
}

fn lines(outcome: &Outcome) -> Vec<String> {
    let mut lines = vec![format!("requests    {}", outcome.samples.len() + outcome.excused)];
    lines.extend(outcome.statuses.iter().map(|(status, count)| match status {
        0 => format!("no reply    {count}"),
        _ => format!("status {status}  {count}"),
    }));
    for (name, count, meaning) in [
        ("unknown", outcome.unknown, "answered, but the tables do not tell the result"),
        ("excused", outcome.excused, "refused with good reason, and left out of the figures"),
        ("failed", outcome.failed(), "counted as infinitely slow"),
    ] {
        if count > 0 {
            lines.push(format!("{name:12}{count} ({meaning})"));
        }
    }
    lines.push(format!("answers/s   {}", Figure(samples::rate(&outcome.samples))));
    lines.push(match outcome.from_memory {
        Some(share) => format!("from memory {} (answered without a read)", Percent(share)),
        None => "from memory unknown (the server does not tell)".to_owned(),
    });
    let shares = PERCENTILES.map(|(_, share)| share);
    let percentiles = samples::percentiles_ms(&outcome.samples, shares);
    for ((name, _), ms) in PERCENTILES.into_iter().zip(percentiles) {
        lines.push(format!("{:12}{}", format!("{name} ms"), Figure(ms)));
    }
    if let Some(note) = samples::thin_note(outcome.samples.len(), &shares) {
        lines.push(format!("thin        {note}"));
    }
    lines.push(format!("digest      {:016x}", outcome.digest.everything));
    lines
}
