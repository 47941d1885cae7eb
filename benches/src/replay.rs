//! Sends requests to a server and times them.
//!
//! In a closed loop each client waits for its reply, so a slow server is offered less. In an open
//! loop requests fall due whatever the server does, and each is timed from when it was due: a stall
//! is charged to every request that it held up.

use std::{
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, IsTerminal},
    num::{NonZeroU16, NonZeroU64},
    path::PathBuf,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;
use tokio::sync::{Semaphore, mpsc};

use crate::{
    client::{BaseUrl, Client},
    samples::{self, Distribution, Figure, Sample},
    workload::{self, Request, Source},
};

/// Open-loop requests in flight. Below the usual limit of 1,024 descriptors.
const MAX_CONNECTIONS: usize = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// The server, such as `http://127.0.0.1:9000`
    url: BaseUrl,
    #[command(flatten)]
    source: Source,
    /// A folder of tables, whose endgames the generated positions stay within. Repeatable
    #[arg(long, alias = "tables", value_name = "DIR", conflicts_with = "requests")]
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
    /// Write one row for each measured request, for `plot`
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
}

/// Which requests count, and how long they may take.
#[derive(clap::Args)]
pub struct Timing {
    /// The share of the requests that is sent first and left out of the figures
    #[arg(long, value_name = "PERCENT", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u8).range(..100))]
    warm_up: u8,
    /// Count a request as failed after this long
    #[arg(long, value_name = "SECONDS", default_value = "60")]
    timeout: NonZeroU64,
}

impl Timing {
    /// Splits requests into the warm-up and those that count, of which there is at least one.
    pub fn split<'a>(&self, requests: &'a [Request]) -> (&'a [Request], &'a [Request]) {
        requests.split_at(requests.len() * usize::from(self.warm_up) / 100)
    }

    pub fn client(&self, url: BaseUrl) -> Client {
        Client::new(url, Duration::from_secs(self.timeout.get()))
    }
}

fn positive(text: &str) -> Result<f64> {
    let value = text.parse()?;
    ensure!((1e-3..=1e9).contains(&value), "must be between 0.001 and 1e9");
    Ok(value)
}

pub async fn run(args: Args) -> Result<()> {
    let mut requests = match args.source.read_file()? {
        Some(requests) => requests,
        None => args.source.generate(&args.standard)?,
    };
    let schedule = match (args.rate, args.speed) {
        (Some(rate), _) => Some(poisson_schedule(requests.len(), rate)),
        (_, Some(speed)) => Some(scale(&workload::logged_schedule(&mut requests)?, speed)?),
        (None, None) => None,
    };
    let client = args.timing.client(args.url);
    client.ping().await?;
    if let Some(path) = &args.csv {
        // Find out now, and not after an hour's run, whether the file can be written.
        samples::write_csv(path, &[])?;
    }

    let (warm_up, measured) = args.timing.split(&requests);
    let outcome = if let Some(schedule) = schedule {
        // One pass, so that the queue built up during the warm-up is still there afterwards.
        let mut outcome = open_loop(&client, &requests, schedule).await;
        outcome.samples.drain(..warm_up.len());
        outcome
    } else {
        closed_loop(&client, warm_up, args.clients, "warming up").await;
        closed_loop(&client, measured, args.clients, "measuring").await
    };

    if let Some(path) = &args.csv {
        samples::write_csv(path, &outcome.samples)?;
    }
    let distribution = Distribution::new(&outcome.samples);
    print_summary(&outcome.samples, &distribution);
    ensure!(distribution.failed() < distribution.requests(), "every request failed");
    Ok(())
}

fn poisson_schedule(requests: usize, per_second: f64) -> Vec<Duration> {
    let mut random = fastrand::Rng::with_seed(0);
    let gap = |due: &Duration| {
        Some(*due + Duration::from_secs_f64(-(1.0 - random.f64()).ln() / per_second))
    };
    std::iter::successors(Some(Duration::ZERO), gap).take(requests).collect()
}

fn scale(schedule: &[Duration], speed: f64) -> Result<Vec<Duration>> {
    let scaled = schedule.iter().map(|due| Duration::try_from_secs_f64(due.as_secs_f64() / speed));
    scaled.collect::<Result<_, _>>().context("the times in the log are too far apart")
}

fn print_summary(samples: &[Sample], distribution: &Distribution) {
    let mut statuses = BTreeMap::<u16, usize>::new();
    for sample in samples {
        *statuses.entry(sample.status).or_default() += 1;
    }
    println!("requests    {}", samples.len());
    for (status, count) in statuses {
        match status {
            0 => println!("no reply    {count}"),
            _ => println!("status {status}  {count}"),
        }
    }
    println!("answers/s   {}", Figure(samples::rate(samples)));
    for (name, per_mille) in
        [("p50", 500), ("p90", 900), ("p99", 990), ("p99.9", 999), ("max", 1000)]
    {
        println!("{:12}{}", format!("{name} ms"), Figure(distribution.quantile_ms(per_mille)));
    }
}

pub struct Outcome {
    /// In the order of the requests.
    pub samples: Vec<Sample>,
    /// Equal for two servers that gave the same distances for the same requests.
    pub digest: u64,
}

struct Reply {
    index: usize,
    sample: Sample,
    /// A digest of the answer, or why there was none.
    answer: Result<u64>,
}

/// The part of a reply that every server must agree on.
#[derive(Deserialize, Hash)]
struct Distances {
    dtz: Option<i32>,
    #[serde(default)]
    moves: Vec<MoveDistance>,
}

#[derive(Deserialize, Hash, PartialEq, Eq, PartialOrd, Ord)]
struct MoveDistance {
    uci: String,
    dtz: Option<i32>,
}

fn digest(index: usize, body: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    index.hash(&mut hasher);
    if let Ok(mut distances) = serde_json::from_slice::<Distances>(body) {
        distances.moves.sort();
        distances.hash(&mut hasher);
    }
    hasher.finish()
}

async fn ask(
    client: &Client,
    index: usize,
    request: &Request,
    start: Instant,
    due: Duration,
) -> Reply {
    let reply = client.get(&request.path).await;
    let sample = Sample {
        due_ms: due.as_secs_f64() * 1e3,
        latency_ms: start.elapsed().saturating_sub(due).as_secs_f64() * 1e3,
        status: reply.as_ref().map_or(0, |(status, _)| *status),
        path: request.path.to_string(),
    };
    Reply { index, sample, answer: reply.map(|(_, body)| digest(index, &body)) }
}

/// Gives each client a consecutive share, which keeps one person's analysis in its order.
pub async fn closed_loop(
    client: &Client,
    requests: &[Request],
    clients: NonZeroU16,
    label: &str,
) -> Outcome {
    let (replies, received) = mpsc::channel(MAX_CONNECTIONS);
    let bound = |i: u16| requests.len() * usize::from(i) / usize::from(clients.get());
    let start = Instant::now();
    for i in 0..clients.get() {
        let (first, share) = (bound(i), requests[bound(i)..bound(i + 1)].to_vec());
        let (client, replies) = (client.clone(), replies.clone());
        tokio::spawn(async move {
            for (request, index) in share.iter().zip(first..) {
                let reply = ask(&client, index, request, start, start.elapsed()).await;
                if replies.send(reply).await.is_err() {
                    break;
                }
            }
        });
    }
    drop(replies);
    collect(received, requests.len(), label).await
}

async fn open_loop(client: &Client, requests: &[Request], schedule: Vec<Duration>) -> Outcome {
    let (replies, received) = mpsc::channel(MAX_CONNECTIONS);
    let (client, queue) = (client.clone(), requests.to_vec());
    let runtime = tokio::runtime::Handle::current();
    // A thread keeps the time, because tokio's timer would add a millisecond to every request.
    thread::spawn(move || {
        let connections = Arc::new(Semaphore::new(MAX_CONNECTIONS));
        let start = Instant::now();
        for (index, (request, due)) in queue.into_iter().zip(schedule).enumerate() {
            thread::sleep(due.saturating_sub(start.elapsed()));
            let connection = runtime.block_on(Arc::clone(&connections).acquire_owned());
            let (client, replies) = (client.clone(), replies.clone());
            runtime.spawn(async move {
                let reply = ask(&client, index, &request, start, due).await;
                drop(connection);
                replies.send(reply).await.ok();
            });
        }
    });
    collect(received, requests.len(), "replaying").await
}

/// Gathers the replies, and shows progress on a terminal.
async fn collect(mut received: mpsc::Receiver<Reply>, total: usize, label: &str) -> Outcome {
    const CLEAR_LINE: &str = "\r\x1b[K";
    let terminal = total > 0 && io::stderr().is_terminal();
    let mut redraw = tokio::time::interval(Duration::from_millis(250));
    let mut samples = Vec::with_capacity(total);
    let (mut digest, mut failed, mut first_error) = (0, 0, None);
    loop {
        tokio::select! {
            reply = received.recv() => {
                let Some(Reply { index, sample, answer }) = reply else { break };
                failed += usize::from(!sample.answered());
                samples.push((index, sample));
                match answer {
                    Ok(answer) => digest ^= answer,
                    Err(error) => first_error = first_error.or(Some(error)),
                }
            }
            _ = redraw.tick(), if terminal => {
                eprint!("{CLEAR_LINE}{label}: {} of {total}, {failed} failed", samples.len());
            }
        }
    }
    if terminal {
        eprint!("{CLEAR_LINE}");
    }
    if let Some(error) = first_error {
        eprintln!("{label}: the first request without a reply: {error:#}");
    }
    samples.sort_by_key(|(index, _)| *index);
    Outcome { samples: samples.into_iter().map(|(_, sample)| sample).collect(), digest }
}
