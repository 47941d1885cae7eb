//! Questions whose answers nobody awaits. They are asked so that their bytes are cached next time.
//!
//! A chess engine wishes far faster than disks can read, and soon moves on to other positions. So
//! the wishes form a stack that loses its oldest, and a bounded number of *runners* take from the top.

use std::{
    collections::VecDeque,
    sync::Arc,
    time::{Duration, Instant},
};

use shakmaty::variant::VariantPosition;
use syzring_files::sync::Mutex;
use syzring_syzygy::ProbeError;
use tokio::sync::watch;

use super::{LocalEngine, LocalFuture};
use crate::request::{Question, Request, TimeSlice};

const MAX_WAITING: usize = 1024;

/// Enough to keep an array's disks busy. More would only queue, where the oldest goes first.
const MAX_RUNNERS: usize = 128;

/// A runner gives up its wish after this long, so that a disk that hangs cannot keep them all.
const STALE_AFTER: Duration = Duration::from_secs(10);

const BETWEEN_WARNINGS: Duration = Duration::from_secs(60);

type Wish = Box<dyn FnOnce(Request) -> LocalFuture<Option<ProbeError>> + Send>;

/// Dropping this cancels the wishes.
#[derive(Default)]
pub struct Wishes {
    stack: Arc<Mutex<Stack>>,
    cancelled: watch::Sender<bool>,
}

#[derive(Default)]
struct Stack {
    /// The newest is at the back.
    waiting: VecDeque<Wish>,
    runners: usize,
    last_warning: Option<Instant>,
}

impl Wishes {
    /// Adds a wish. If there is room for another runner, the caller must start it.
    pub fn add(&self, question: impl Question, position: VariantPosition) -> Option<Runner> {
        let wish: Wish = Box::new(move |mut request| {
            Box::pin(async move { request.ask(question, &position).await.err() })
        });
        let mut stack = self.stack.lock();
        if stack.waiting.len() == MAX_WAITING {
            stack.waiting.pop_front();
        }
        stack.waiting.push_back(wish);
        (stack.runners < MAX_RUNNERS).then(|| {
            stack.runners += 1;
            Runner { stack: Some(Arc::clone(&self.stack)), cancelled: self.cancelled.subscribe() }
        })
    }

    /// Ends the runners, even those that wait for a disk.
    pub fn cancel(&self) {
        self.cancelled.send_replace(true);
    }
}

pub struct Runner {
    /// This is `None` once the runner no longer counts.
    stack: Option<Arc<Mutex<Stack>>>,
    cancelled: watch::Receiver<bool>,
}

impl Runner {
    /// Carries out wishes until none is left.
    pub async fn run(mut self, engine: LocalEngine) {
        let mut cancelled = self.cancelled.clone();
        let work = async {
            let mut time_slice = TimeSlice::begin();
            while let Some(wish) = self.next() {
                let request = engine.request().batch().never_refused();
                if let Some(error) = wish(request.deadline(Instant::now() + STALE_AFTER)).await {
                    self.warn_of(&error);
                }
                time_slice.yield_if_over().await;
            }
        };
        tokio::select! {
            biased;
            _ = cancelled.wait_for(|&cancelled| cancelled) => {}
            () = work => {}
        }
    }

    /// Logs a file's fault, since a caller who never waits would not learn why no answer comes.
    fn warn_of(&self, error: &ProbeError) {
        let Some((path, stack)) = error.path().zip(self.stack.as_ref()) else { return };
        let mut stack = stack.lock();
        if stack.last_warning.is_none_or(|last| last.elapsed() >= BETWEEN_WARNINGS) {
            stack.last_warning = Some(Instant::now());
            drop(stack);
            tracing::warn!("{error} ({})", path.display());
        }
    }

    /// Takes the newest wish, or else retires. Both happen under one lock, so that no wish is left
    /// without a runner.
    fn next(&mut self) -> Option<Wish> {
        let shared = self.stack.take()?;
        let mut stack = shared.lock();
        let wish = stack.waiting.pop_back();
        stack.runners -= usize::from(wish.is_none());
        drop(stack);
        self.stack = wish.is_some().then_some(shared);
        wish
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        self.stack.iter().for_each(|stack| stack.lock().runners -= 1);
    }
}
