//! The clients: when each request is made, and what comes of it.

use std::{
    cell::{Cell, RefCell},
    iter,
    num::NonZeroU16,
    ops::Range,
    rc::Rc,
    time::Duration,
};

use anyhow::{Context, Result};
use shakmaty::Chess;
use syzring::batch_window;
use syzring_engine::{Cost, LocalEngine, ProbeError, Scope};
use syzring_upkeep::units;
use tokio::{
    task::JoinSet,
    time::{self, Instant},
};

use super::games::Question;
use crate::{
    answer::Answer,
    load::{poisson_schedule, positive},
    samples::Sample,
};

/// The statuses that a server and `replay` would record.
pub const ANSWERED: u16 = 200;
pub const REFUSED: u16 = 503;
pub const NO_REPLY: u16 = 0;

/// How long a batch waits to try a position again that the engine has refused.
const BATCH_RETRY: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
#[command(next_help_heading = "Load")]
pub struct LoadArgs {
    /// Closed loop: each client sends its own consecutive share of the requests, one at a time
    #[arg(long, value_name = "N", default_value = "12")]
    clients: NonZeroU16,
    /// Open loop: requests a second on average, arriving at random
    #[arg(long, value_name = "PER_SECOND", value_parser = positive)]
    #[arg(conflicts_with_all = ["clients", "think"])]
    rate: Option<f64>,
    /// The clients are people. Each takes the next game, and thinks this long after each reply
    #[arg(long, value_name = "TIME", value_parser = units::time)]
    pub think: Option<Duration>,
    /// A client gives up after this long, and drops its request
    #[arg(long, value_name = "TIME", value_parser = units::time, default_value = "60s")]
    timeout: Duration,
    /// Run this many endless batches of unrelated positions beside the load
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub batches: u16,
}

/// What came of one request.
pub struct Reply {
    pub sample: Sample,
    pub answer: Answer,
    pub cost: Cost,
    /// Whether its position is the first of a game.
    pub is_first: bool,
}

/// What came of a run.
pub struct Outcome {
    /// In the order of the questions.
    pub replies: Vec<Reply>,
    /// How many positions the batches have had answered.
    pub batch_positions: u64,
    pub elapsed: Duration,
}

/// What all the clients of a run share.
struct Clients {
    engine: LocalEngine,
    questions: Vec<Question>,
    replies: RefCell<Vec<Option<Reply>>>,
    start: Instant,
    timeout: Duration,
}

impl LoadArgs {
    /// Asks every question. Fails if a table turns out to be damaged.
    pub async fn run(
        &self,
        engine: LocalEngine,
        questions: Vec<Question>,
        seed: u64,
        batch_positions: impl Iterator<Item = Chess> + 'static,
    ) -> Result<Outcome> {
        // This ends on a whole millisecond, as all timers do, so the samples count from one.
        time::sleep(Duration::ZERO).await;
        let batches = Rc::new(Batches {
            engine: engine.clone(),
            positions: RefCell::new(Box::new(batch_positions)),
            answered: Cell::new(0),
        });
        let mut background = batches.start(self.batches.into());
        let replies = RefCell::new(questions.iter().map(|_| None).collect());
        let (start, timeout) = (Instant::now(), self.timeout);
        let clients = Rc::new(Clients { engine, questions, replies, start, timeout });
        let mut tasks = match (self.rate, self.think) {
            (Some(rate), _) => clients.open_loop(rate, seed).await,
            (_, Some(think)) => clients.people(self.clients.get().into(), think),
            (None, None) => clients.closed_loop(self.clients.get().into()),
        };
        // A batch ends only if it fails.
        while let Some(ended) = tasks.join_next().await.or_else(|| background.try_join_next()) {
            ended??;
        }
        let replies = clients.replies.take().into_iter().flatten().collect();
        Ok(Outcome { replies, batch_positions: batches.answered.get(), elapsed: start.elapsed() })
    }
}

impl Clients {
    fn closed_loop(self: &Rc<Self>, clients: usize) -> JoinSet<Result<()>> {
        let share_start = |client| self.questions.len() * client / clients;
        let mut tasks = JoinSet::new();
        for client in 0..clients {
            let share = share_start(client)..share_start(client + 1);
            tasks.spawn_local(Rc::clone(self).ask_in_turn(share, Duration::ZERO));
        }
        tasks
    }

    /// Returns when the last request has been made. Arrivals fall on whole milliseconds.
    async fn open_loop(self: &Rc<Self>, rate: f64, seed: u64) -> JoinSet<Result<()>> {
        let mut tasks = JoinSet::new();
        for (due, number) in iter::zip(poisson_schedule(self.questions.len(), rate, seed), 0..) {
            time::sleep_until(self.start + due).await;
            tasks.spawn_local(Rc::clone(self).ask_in_turn(number..number + 1, Duration::ZERO));
        }
        tasks
    }

    /// The people start one after another, spread over one time of thinking.
    fn people(self: &Rc<Self>, people: u32, think: Duration) -> JoinSet<Result<()>> {
        let next_game = Rc::new(Cell::new(0));
        let mut tasks = JoinSet::new();
        for person in 0..people {
            let (clients, next_game) = (Rc::clone(self), Rc::clone(&next_game));
            tasks.spawn_local(async move {
                time::sleep(think * person / people).await;
                while let [_, rest @ ..] = &clients.questions[next_game.get()..] {
                    let plies = 1 + rest.iter().take_while(|question| !question.is_first).count();
                    let first = next_game.replace(next_game.get() + plies);
                    Rc::clone(&clients).ask_in_turn(first..first + plies, think).await?;
                }
                Ok(())
            });
        }
        tasks
    }

    async fn ask_in_turn(self: Rc<Self>, numbers: Range<usize>, think: Duration) -> Result<()> {
        for number in numbers {
            let reply = self.ask(&self.questions[number]).await?;
            self.replies.borrow_mut()[number] = Some(reply);
            if !think.is_zero() {
                time::sleep(think).await;
            }
        }
        Ok(())
    }

    async fn ask(&self, question: &Question) -> Result<Reply> {
        let path = question.request.path.to_string();
        let (due, mut request) = (Instant::now(), self.engine.request());
        let probe = request.probe(&question.position, Scope::FULL);
        let (status, body) = match time::timeout(self.timeout, probe).await {
            Ok(Ok(report)) => (ANSWERED, serde_json::to_vec(&report)?),
            Ok(Err(ProbeError::Overloaded)) => (REFUSED, Vec::new()),
            Ok(Err(ProbeError::TimedOut)) | Err(_) => (NO_REPLY, Vec::new()),
            Ok(Err(error)) => return Err(error).context(format!("cannot answer {path}")),
        };
        let [due_ms, latency_ms] =
            [due - self.start, due.elapsed()].map(|time| time.as_nanos() as f64 / 1e6);
        Ok(Reply {
            sample: Sample { due_ms, latency_ms, status, path },
            answer: Answer::new(&question.request, status, &body),
            cost: request.cost(),
            is_first: question.is_first,
        })
    }
}

/// The batches of a run, which draw on one endless list of positions.
struct Batches {
    engine: LocalEngine,
    positions: RefCell<Box<dyn Iterator<Item = Chess>>>,
    answered: Cell<u64>,
}

impl Batches {
    /// As in the server, the batches share one window of positions, and each has at least one.
    fn start(self: &Rc<Self>, batches: usize) -> JoinSet<Result<()>> {
        let mut tasks = JoinSet::new();
        for _ in 0..batches * batch_window().div_ceil(batches.max(1)) {
            tasks.spawn_local(Rc::clone(self).work());
        }
        tasks
    }

    async fn work(self: Rc<Self>) -> Result<()> {
        for position in iter::from_fn(|| self.positions.borrow_mut().next()) {
            let start = Instant::now();
            while let Err(error) = self.engine.request().batch().probe(&position, Scope::FULL).await
            {
                if !matches!(error, ProbeError::Overloaded) {
                    return Err(error).context("cannot answer a batch");
                }
                time::sleep(BATCH_RETRY).await;
            }
            self.answered.set(self.answered.get() + 1);
            if start.elapsed().is_zero() {
                // Cached positions take no time, so a batch of them would stop the clock for ever.
                time::sleep(Duration::from_millis(1)).await;
            }
        }
        Ok(())
    }
}
