//! Sends requests to a server and times them.
//!
//! In a closed loop each client waits for its reply, so a slow server is offered less. In an open
//! loop requests fall due whatever the server does, and each is timed from when it was due: a stall
//! is charged to every request that it held up.

use std::{
    collections::BTreeMap,
    num::{NonZeroU16, NonZeroU64},
    ops::Range,
    pin::pin,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use hyper::{HeaderMap, Response};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::mpsc;

use crate::{
    answer::{Answer, Digest},
    client::{BaseUrl, Client},
    samples::Sample,
    workload::Request,
};

/// An open loop has at most this many requests in flight. A request that has to wait for one of
/// them to end is still timed from when it was due.
const MAX_CONNECTIONS: usize = 1000;

/// What decides when a request is sent.
pub enum Pace {
    /// A closed loop.
    Clients(NonZeroU16),
    /// An open loop, with the time at which each request falls due.
    Schedule(Vec<Duration>),
}

/// Which requests count, and how long they may take.
#[derive(clap::Args)]
pub struct Timing {
    /// The share of the requests that is sent first and left out of the figures
    #[arg(long, value_name = "PERCENT", default_value_t = 10)]
    #[arg(value_parser = clap::value_parser!(u8).range(..100))]
    pub warm_up: u8,
    /// Count a request as failed after this long
    #[arg(long, value_name = "SECONDS", default_value = "60")]
    pub timeout: NonZeroU64,
}

impl Timing {
    /// Sends the warm-up, and then the requests that count. `on_start` is called between the two.
    pub async fn measure(
        &self,
        client: &Client,
        requests: &[Request],
        pace: Pace,
        label: &str,
        on_start: impl FnMut(),
    ) -> Result<Outcome> {
        let is_open = matches!(pace, Pace::Schedule(_));
        let ask = asking(client, requests);
        let (warm_up, counted) = self.send(requests.len(), pace, label, on_start, ask).await?;
        let start_ms = counted.first().map_or(0.0, |reply| reply.sample.due_ms);
        let ends_ms = warm_up.iter().map(|it| it.sample.due_ms + it.sample.latency_ms);
        let carried_over = ends_ms.filter(|&end_ms| is_open && end_ms > start_ms).count();
        Ok(Outcome { carried_over, ..Outcome::new(counted)? })
    }

    /// Has `ask` make this many requests. Returns the replies of the warm-up, and the others.
    pub async fn send(
        &self,
        requests: usize,
        pace: Pace,
        label: &str,
        mut on_start: impl FnMut(),
        ask: impl Ask,
    ) -> Result<(Vec<Reply>, Vec<Reply>)> {
        let first = self.warm_up_of(requests);
        match pace {
            Pace::Clients(clients) => {
                let warm_up = in_shares(0..first, clients, "warming up", &ask).await;
                on_start();
                Ok((warm_up, in_shares(first..requests, clients, label, &ask).await))
            }
            // There is no pause after the warm-up, so the queue that it has built up is still there.
            Pace::Schedule(schedule) => {
                let on_due = |index| {
                    if index == first {
                        on_start();
                    }
                };
                let mut warm_up = open_loop(schedule, label, on_due, &ask).await?;
                let counted = warm_up.split_off(first);
                Ok((warm_up, counted))
            }
        }
    }

    /// How many of this many requests are the warm-up.
    fn warm_up_of(&self, requests: usize) -> usize {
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

/// The times at which requests fall due if they arrive independently of each other.
pub fn poisson_schedule(requests: usize, per_second: f64, seed: u64) -> Vec<Duration> {
    let mut random = fastrand::Rng::with_seed(seed);
    let gap = |due: &Duration| {
        Some(*due + Duration::from_secs_f64(-(1.0 - random.f64()).ln() / per_second))
    };
    std::iter::successors(Some(Duration::ZERO), gap).take(requests).collect()
}

/// What came of one request.
pub struct Reply {
    /// The request's place in the workload.
    index: usize,
    sample: Sample,
    /// Whether it was refused, and was known beforehand to be a request that may be refused.
    is_excused: bool,
    /// Whether the server made no read for it, if the server tells.
    is_from_memory: Option<bool>,
    /// What the server said, or why there was no reply.
    answer: Result<Answer>,
}

impl Reply {
    pub fn new(index: usize, request: &Request, sample: Sample, answer: Result<Answer>) -> Reply {
        let is_excused = request.excuses(sample.status);
        Reply { index, sample, is_excused, is_from_memory: None, answer }
    }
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
    /// How many replies had each status, the excused ones included.
    pub statuses: BTreeMap<u16, usize>,
    /// The share of the samples that were answered without a read, if every answer tells.
    pub from_memory: Option<f64>,
    /// How many requests of the warm-up were still under way when the first sample fell due.
    pub carried_over: usize,
}

impl Outcome {
    pub fn new(replies: Vec<Reply>) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        let answers = replies.iter().filter(|reply| reply.sample.answered());
        let hits: Option<usize> = answers.map(|it| it.is_from_memory.map(usize::from)).sum();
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
        let hits = hits.filter(|_| outcome.failed() < outcome.samples.len());
        outcome.from_memory = hits.map(|hits| hits as f64 / outcome.samples.len() as f64);
        Ok(outcome)
    }

    pub fn failed(&self) -> usize {
        self.samples.iter().filter(|sample| !sample.answered()).count()
    }
}

/// Makes one request, given its place in the workload, the start of the run and when it was due.
pub trait Ask: AsyncFn(usize, Instant, Duration) -> Reply {}

impl<F: AsyncFn(usize, Instant, Duration) -> Reply> Ask for F {}

fn asking(client: &Client, requests: &[Request]) -> impl Ask {
    async move |index: usize, start, due| {
        let request = &requests[index];
        let (sample, reply) = time(client, request, start, due).await;
        let is_from_memory = reply.as_ref().ok().and_then(|reply| is_from_memory(reply.headers()));
        let answer = reply.map(|reply| Answer::new(request, sample.status, reply.body()));
        Reply { is_from_memory, ..Reply::new(index, request, sample, answer) }
    }
}

/// Sends a request, and times it from when it was due.
pub async fn time(
    client: &Client,
    request: &Request,
    start: Instant,
    due: Duration,
) -> (Sample, Result<Response<Bytes>>) {
    let reply = client.get(&request.path).await;
    let sample = Sample {
        due_ms: due.as_secs_f64() * 1e3,
        latency_ms: start.elapsed().saturating_sub(due).as_secs_f64() * 1e3,
        status: reply.as_ref().map_or(0, |reply| reply.status().as_u16()),
        path: syzring::without_unknown_parameters(request.path.path(), request.path.query()),
    };
    (sample, reply)
}

/// Reads the `Server-Timing` header of syzring, or of our Varnish configuration before it.
fn is_from_memory(headers: &HeaderMap) -> Option<bool> {
    let lines = headers.get_all("server-timing").iter().filter_map(|line| line.to_str().ok());
    lines.flat_map(|line| line.split(',')).find_map(|metric| match metric.trim() {
        "cache;desc=varnish" => Some(true),
        metric => Some(metric.strip_prefix("reads;desc=")?.parse::<u32>().ok()? == 0),
    })
}

/// Sends all the requests, with no warm-up.
pub async fn closed_loop(
    client: &Client,
    requests: &[Request],
    clients: NonZeroU16,
    label: &str,
) -> Vec<Reply> {
    in_shares(0..requests.len(), clients, label, &asking(client, requests)).await
}

/// Gives each client a consecutive share, which keeps one person's analysis in its order.
async fn in_shares(
    requests: Range<usize>,
    clients: NonZeroU16,
    label: &str,
    ask: &impl Ask,
) -> Vec<Reply> {
    let (clients, start) = (usize::from(clients.get()), Instant::now());
    let share_start = |number| requests.start + requests.len() * number / clients;
    let ask_now = |index| ask(index, start, start.elapsed());
    let shares = (0..clients).map(|number| share_start(number)..share_start(number + 1));
    let replies = shares.map(|share| Box::pin(stream::iter(share).then(ask_now)));
    collect(stream::select_all(replies), requests.len(), label).await
}

/// Sends each request when the schedule says, whether or not the earlier ones have been answered.
/// `on_due` gets each request's place just before it is sent.
async fn open_loop(
    schedule: Vec<Duration>,
    label: &str,
    mut on_due: impl FnMut(usize),
    ask: &impl Ask,
) -> Result<Vec<Reply>> {
    let total = schedule.len();
    let (sender, mut fallen_due) = mpsc::channel(MAX_CONNECTIONS);
    // A thread keeps the time, because tokio's timer would add a millisecond to every request.
    thread::Builder::new().spawn(move || {
        let start = Instant::now();
        schedule.into_iter().enumerate().try_for_each(|(index, due)| {
            thread::sleep(due.saturating_sub(start.elapsed()));
            sender.blocking_send((index, start, due))
        })
    })?;
    let replies = stream::poll_fn(|context| fallen_due.poll_recv(context))
        .inspect(|&(index, ..)| on_due(index))
        .map(|(index, start, due)| ask(index, start, due))
        .buffer_unordered(MAX_CONNECTIONS);
    Ok(collect(replies, total, label).await)
}

/// Gathers the replies in the order of their requests, and shows progress on a terminal.
async fn collect(received: impl Stream<Item = Reply>, total: usize, label: &str) -> Vec<Reply> {
    let style = ProgressStyle::with_template("{prefix}: {pos} of {len}{msg}");
    let progress = ProgressBar::new(total as u64)
        .with_style(style.expect("the template is valid"))
        .with_prefix(label.to_owned());
    let (mut received, mut replies, mut failed) = (pin!(received), Vec::with_capacity(total), 0);
    while let Some(reply) = received.next().await {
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
