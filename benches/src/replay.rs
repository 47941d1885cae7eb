//! Sends requests to a server and times them.
//!
//! In a closed loop each client waits for its reply, so a slow server is offered less. In an open
//! loop requests fall due whatever the server does, and each is timed from when it was due: a stall
//! is charged to every request that it held up.

use std::{
    collections::BTreeMap,
    num::{NonZeroU16, NonZeroU64},
    path::PathBuf,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::{Semaphore, mpsc};

use crate::{
    answer::{Answer, Digest},
    client::{BaseUrl, Client},
    output,
    samples::{self, Figure, Sample},
    workload::{self, Request, Workload},
};

/// An open loop has at most this many requests in flight. A request that has to wait for one of
/// them to end is still timed from when it was due.
const MAX_CONNECTIONS: usize = 1000;

#[derive(clap::Args)]
pub struct Args {
    /// The server, such as `http://127.0.0.1:9000`
    url: BaseUrl,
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
    pub timeout: NonZeroU64,
}

impl Timing {
    /// Splits requests into the warm-up and those that count, of which there is at least one.
    pub fn split<'a>(&self, requests: &'a [Request]) -> (&'a [Request], &'a [Request]) {
        requests.split_at(self.warm_up_of(requests.len()))
    }

    /// How many of this many requests are the warm-up.
    pub fn warm_up_of(&self, requests: usize) -> usize {
        requests * usize::from(self.warm_up) / 100
    }

    pub fn client(&self, url: BaseUrl) -> Client {
        Client::new(url, Duration::from_secs(self.timeout.get()))
    }
}

/// Parses a rate or a speed.
pub fn positive(text: &str) -> Result<f64> {
    let value = text.parse()?;
    ensure!((1e-3..=1e9).contains(&value), "must be between 0.001 and 1e9");
    Ok(value)
}

pub async fn run(args: Args) -> Result<()> {
    let mut requests = args.workload.read_or_generate(&args.standard)?;
    let schedule = match (args.rate, args.speed) {
        (Some(rate), _) => Some(poisson_schedule(requests.len(), rate, 0)),
        (_, Some(speed)) => Some(scale(&workload::logged_schedule(&mut requests)?, speed)?),
        (None, None) => None,
    };
    let client = args.timing.client(args.url);
    client.ping().await?;
    output::reserve(args.csv.as_slice(), args.workload.requests.as_slice())?;

    let (warm_up, measured) = args.timing.split(&requests);
    let replies = if let Some(schedule) = schedule {
        // There is no pause after the warm-up, so the queue that it has built up is still there.
        open_loop(&client, &requests, schedule).await.split_off(warm_up.len())
    } else {
        closed_loop(&client, warm_up, args.clients, "warming up").await;
        closed_loop(&client, measured, args.clients, "measuring").await
    };
    let outcome = Outcome::new(replies)?;

    if let Some(path) = &args.csv {
        samples::write_csv(path, &outcome.samples)?;
    }
    output::print_lines(&outcome.lines())?;
    ensure!(outcome.failed() < outcome.samples.len(), "every request failed");
    Ok(())
}

/// The times at which requests fall due if they arrive independently of each other.
pub fn poisson_schedule(requests: usize, per_second: f64, seed: u64) -> Vec<Duration> {
    let mut random = fastrand::Rng::with_seed(seed);
    let gap = |due: &Duration| {
        Some(*due + Duration::from_secs_f64(-(1.0 - random.f64()).ln() / per_second))
    };
    std::iter::successors(Some(Duration::ZERO), gap).take(requests).collect()
}

fn scale(schedule: &[Duration], speed: f64) -> Result<Vec<Duration>> {
    let scaled = schedule.iter().map(|due| Duration::try_from_secs_f64(due.as_secs_f64() / speed));
    scaled.collect::<Result<_, _>>().context("the times in the log are too far apart")
}

/// What came of one request.
pub struct Reply {
    /// The request's place in the workload.
    index: usize,
    sample: Sample,
    /// Whether it was refused, and was known beforehand to be a request that may be refused.
    is_excused: bool,
    /// What the server said, or why there was no reply.
    answer: Result<Answer>,
}

/// What came of all the requests of a run.
#[derive(Default)]
pub struct Outcome {
    /// The requests that the figures are made of, in their order. There is at least one.
    pub samples: Vec<Sample>,
    /// How many refusals were excused. They are neither answers nor failures, and have no sample.
    pub excused: usize,
    pub digest: Digest,
    /// How many of the answers say that the position's result is unknown.
    pub unknown: usize,
    statuses: BTreeMap<u16, usize>,
}

impl Outcome {
    pub fn new(replies: Vec<Reply>) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        for Reply { sample, is_excused, answer, .. } in replies {
            let answer = answer.unwrap_or_default();
            outcome.digest.add(answer.digest);
            outcome.unknown += usize::from(answer.is_unknown);
            *outcome.statuses.entry(sample.status).or_default() += 1;
            if is_excused {
                outcome.excused += 1;
            } else {
                outcome.samples.push(sample);
            }
        }
        ensure!(!outcome.samples.is_empty(), "every request was refused, so nothing was measured");
        Ok(outcome)
    }

    pub fn failed(&self) -> usize {
        self.samples.iter().filter(|sample| !sample.answered()).count()
    }

    fn lines(&self) -> Vec<String> {
        let mut lines = vec![format!("requests    {}", self.samples.len() + self.excused)];
        lines.extend(self.statuses.iter().map(|(status, count)| match status {
            0 => format!("no reply    {count}"),
            _ => format!("status {status}  {count}"),
        }));
        for (name, count, meaning) in [
            ("unknown", self.unknown, "answered, but the tables do not tell the result"),
            ("excused", self.excused, "refused with good reason, and left out of the figures"),
            ("failed", self.failed(), "counted as infinitely slow"),
        ] {
            if count > 0 {
                lines.push(format!("{name:12}{count} ({meaning})"));
            }
        }
        lines.push(format!("answers/s   {}", Figure(samples::rate(&self.samples))));
        let shares = [500, 900, 990, 999, 1000];
        let percentiles = samples::percentiles_ms(&self.samples, shares);
        for (name, ms) in ["p50", "p90", "p99", "p99.9", "max"].into_iter().zip(percentiles) {
            lines.push(format!("{:12}{}", format!("{name} ms"), Figure(ms)));
        }
        if let Some(note) = samples::thin_note(self.samples.len(), &shares) {
            lines.push(format!("thin        {note}"));
        }
        lines.push(format!("digest      {:016x}", self.digest.everything));
        lines
    }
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
    let is_excused = request.may_be_refused && workload::is_refusal(sample.status);
    let answer = reply.map(|(status, body)| Answer::new(request, status, &body));
    Reply { index, sample, is_excused, answer }
}

/// Gives each client a consecutive share, which keeps one person's analysis in its order.
pub async fn closed_loop(
    client: &Client,
    requests: &[Request],
    clients: NonZeroU16,
    label: &str,
) -> Vec<Reply> {
    let (replies, received) = mpsc::channel(MAX_CONNECTIONS);
    let share_start = |i: u16| requests.len() * usize::from(i) / usize::from(clients.get());
    let start = Instant::now();
    for i in 0..clients.get() {
        let (first, share) =
            (share_start(i), requests[share_start(i)..share_start(i + 1)].to_vec());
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

/// Sends each request when the schedule says, whether or not the earlier ones have been answered.
pub async fn open_loop(
    client: &Client,
    requests: &[Request],
    schedule: Vec<Duration>,
) -> Vec<Reply> {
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

/// Gathers the replies in the order of their requests, and shows progress on a terminal.
async fn collect(mut received: mpsc::Receiver<Reply>, total: usize, label: &str) -> Vec<Reply> {
    let style = ProgressStyle::with_template("{prefix}: {pos} of {len}{msg}");
    let progress = ProgressBar::new(total as u64)
        .with_style(style.expect("the template is valid"))
        .with_prefix(label.to_owned());
    let (mut replies, mut failed) = (Vec::with_capacity(total), 0);
    while let Some(reply) = received.recv().await {
        if !reply.sample.answered() && !reply.is_excused {
            failed += 1;
            progress.set_message(format!(", {failed} failed"));
        }
        progress.inc(1);
        replies.push(reply);
    }
    progress.finish_and_clear();
    if let Some(error) = replies.iter().find_map(|reply| reply.answer.as_ref().err()) {
        eprintln!("{label}: the first request without a reply: {error:#}");
    }
    replies.sort_by_key(|reply| reply.index);
    replies
}
