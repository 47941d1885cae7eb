//! Sends requests to a server and times them.
//!
//! In a closed loop each client waits for its reply, so a slow server is offered less. In an open
//! loop requests fall due whatever the server does, and each is timed from when it was due: a stall
//! is charged to every request that it held up.

use std::{
    collections::BTreeMap,
    num::{NonZeroU16, NonZeroU64},
    pin::pin,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use futures_util::{Stream, StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::mpsc;

use crate::{
    answer::{Answer, Digest},
    client::{BaseUrl, Client},
    samples::Sample,
    workload::{self, Request},
};

/// An open loop has at most this many requests in flight. A request that has to wait for one of
/// them to end is still timed from when it was due.
const MAX_CONNECTIONS: usize = 1000;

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
    /// How many replies had each status, the excused ones included.
    pub statuses: BTreeMap<u16, usize>,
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
    let (clients, start) = (usize::from(clients.get()), Instant::now());
    let share_start = |number| requests.len() * number / clients;
    let ask_now = |index| ask(client, index, &requests[index], start, start.elapsed());
    let shares = (0..clients).map(|number| share_start(number)..share_start(number + 1));
    let replies = shares.map(|share| Box::pin(stream::iter(share).then(ask_now)));
    collect(stream::select_all(replies), requests.len(), label).await
}

/// Sends each request when the schedule says, whether or not the earlier ones have been answered.
pub async fn open_loop(
    client: &Client,
    requests: &[Request],
    schedule: Vec<Duration>,
) -> Result<Vec<Reply>> {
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
        .map(|(index, start, due)| ask(client, index, &requests[index], start, due))
        .buffer_unordered(MAX_CONNECTIONS);
    Ok(collect(replies, requests.len(), "replaying").await)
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
