//! One question about many positions.
//!
//! The positions go to the engine's threads in *chunks*, so that they share the price of the trip.
//! A thread answers what is cached at once, and makes a task of each miss. It sends the chunk back
//! with a slot for each position, which the caller empties in order.

use std::{
    collections::VecDeque,
    fmt,
    iter::{self, Fuse},
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Instant,
};

use futures_util::{FutureExt, Stream, StreamExt, stream::Collect};
use shakmaty::variant::VariantPosition;
use syzring_syzygy::{ProbeError, table::Probeable};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, oneshot},
    task::{JoinSet, unconstrained},
    time::timeout_at,
};

use super::{Engine, LocalEngine, call::reply_with};
use crate::request::{Question, Request, Turn};

const CHUNK_POSITIONS: usize = 256;

/// How far a call runs ahead of its caller. If misses are rare, it takes this many chunks to find
/// enough of them for the disks.
const MAX_CHUNKS: usize = 16;

/// How many chunks an engine's calls have under way beyond the one that each needs. A chunk counts
/// as a question of its thread, so many more would leave no room for other questions.
const SPARE_CHUNKS_PER_ENGINE: usize = 256;

/// How many misses of one call wait for the devices at once. That fills a device's default depth.
const MISSES_PER_CALL: usize = 100;

/// The same for all of an engine's calls together.
const MISSES_PER_ENGINE: usize = 1000;

/// The places that the bulk calls of one engine share.
#[derive(Clone)]
pub struct SharedRoom {
    misses: Arc<Semaphore>,
    spare_chunks: Arc<Semaphore>,
}

impl Default for SharedRoom {
    fn default() -> SharedRoom {
        SharedRoom {
            misses: Arc::new(Semaphore::new(MISSES_PER_ENGINE)),
            spare_chunks: Arc::new(Semaphore::new(SPARE_CHUNKS_PER_ENGINE)),
        }
    }
}

/// The answers for many positions, one for each and in their order. There are three ways to get them:
///
/// - Await it, for a `Vec`.
/// - Poll it as a [`Stream`], on any runtime.
/// - [Wait](Bulk::wait) for them one by one, without a runtime.
///
/// It takes up to 4,096 positions ahead of the answer that was last taken, so the positions must
/// not wait for answers. Busy disks do not refuse it: it waits for room. Dropping it cancels the
/// reads that have not started.
#[must_use = "no position is probed until the answers are awaited or waited for"]
pub struct Bulk<I, T> {
    engine: Engine,
    positions: Fuse<I>,
    send: SendChunk<T>,
    terms: Terms,
    /// The chunks that have been sent, each with its number of positions.
    sent: VecDeque<(usize, oneshot::Receiver<Slots<T>>)>,
    /// What is left of the chunk before those.
    slots: Slots<T>,
}

/// Sends a chunk to a thread, with the question whose type it hides.
type SendChunk<T> = Box<dyn Fn(&Engine, Chunk<T>) -> Result<(), ProbeError> + Send + Sync>;

type Slots<T> = VecDeque<Slot<T>>;

enum Slot<T> {
    Ready(Result<T, ProbeError>),
    Later(oneshot::Receiver<Result<T, ProbeError>>),
}

/// On what terms the misses of a call wait.
#[derive(Clone)]
struct Terms {
    deadline: Option<Instant>,
    is_batch: bool,
    own_room: Arc<Semaphore>,
    shared_room: SharedRoom,
}

struct Chunk<T> {
    positions: Vec<VariantPosition>,
    terms: Terms,
    reply: oneshot::Sender<Slots<T>>,
    place: Option<OwnedSemaphorePermit>,
}

impl<I: Iterator<Item: Probeable>, T: Send + 'static> Bulk<I, T> {
    pub(super) fn new(engine: &Engine, question: impl Question<Answer = T>, positions: I) -> Self {
        let send = move |engine: &Engine, chunk: Chunk<T>| {
            engine.send(async move |local| chunk.answer(question, local).await)
        };
        let terms = Terms {
            deadline: None,
            is_batch: false,
            own_room: Arc::new(Semaphore::new(MISSES_PER_CALL)),
            shared_room: engine.bulk_room().clone(),
        };
        let (engine, positions, (sent, slots)) =
            (engine.clone(), positions.fuse(), Default::default());
        Bulk { engine, positions, send: Box::new(send), terms, sent, slots }
    }

    /// Gives up waiting for reads at this time. From then on, a position gets its answer if that is
    /// cached, and [`ProbeError::TimedOut`] if not.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.terms.deadline = Some(deadline);
        self
    }

    /// Lets other questions go first, as [`Request::batch`] does.
    pub fn batch(mut self) -> Self {
        self.terms.is_batch = true;
        self
    }

    /// An iterator that blocks the calling thread until each answer is there.
    pub fn wait(mut self) -> impl Iterator<Item = Result<T, ProbeError>> {
        iter::from_fn(move || pollster::block_on(unconstrained(self.next())))
    }

    fn send_chunks(&mut self) {
        while self.sent.len() < MAX_CHUNKS {
            let place = Arc::clone(&self.terms.shared_room.spare_chunks).try_acquire_owned().ok();
            if place.is_none() && !self.sent.is_empty() {
                return;
            }
            let positions = self.positions.by_ref().take(CHUNK_POSITIONS);
            let positions = Vec::from_iter(positions.map(|it| it.variant_position().into_owned()));
            let (count, (reply, mut slots)) = (positions.len(), oneshot::channel());
            if count == 0 {
                return;
            }
            let chunk = Chunk { positions, terms: self.terms.clone(), reply, place };
            if let Err(error) = (self.send)(&self.engine, chunk) {
                let refusal;
                (refusal, slots) = oneshot::channel();
                let _ = refusal.send(failures(count, &error));
            }
            self.sent.push_back((count, slots));
        }
    }
}

fn failures<T>(count: usize, error: &ProbeError) -> Slots<T> {
    iter::repeat_with(|| Slot::Ready(Err(error.clone()))).take(count).collect()
}

impl<I: Iterator<Item: Probeable>, T: Send + 'static> Stream for Bulk<I, T> {
    type Item = Result<T, ProbeError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        loop {
            match self.slots.pop_front() {
                Some(Slot::Ready(answer)) => return Poll::Ready(Some(answer)),
                Some(Slot::Later(mut later)) => {
                    let answer = later.poll_unpin(cx);
                    if answer.is_pending() {
                        self.slots.push_front(Slot::Later(later));
                    }
                    return answer.map(|answer| Some(answer.unwrap_or(Err(ProbeError::ShutDown))));
                }
                None => self.send_chunks(),
            }
            let Some((count, slots)) = self.sent.front_mut() else { return Poll::Ready(None) };
            let slots = ready!(slots.poll_unpin(cx));
            self.slots = slots.unwrap_or_else(|_| failures(*count, &ProbeError::ShutDown));
            self.sent.pop_front();
        }
    }
}

impl<I: Iterator<Item: Probeable>, T: Send + 'static> IntoFuture for Bulk<I, T> {
    type Output = Vec<Result<T, ProbeError>>;
    type IntoFuture = Collect<Self, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.collect()
    }
}

/// Nothing in it is ever pinned.
impl<I, T> Unpin for Bulk<I, T> {}

impl<T: Send + 'static> Chunk<T> {
    async fn answer(self, question: impl Question<Answer = T>, engine: LocalEngine) {
        let Chunk { positions, terms, reply, place: _place } = self;
        let mut slots = Slots::with_capacity(positions.len());
        let (mut misses, mut turn) = (JoinSet::new(), Turn::begin());
        for position in positions {
            if reply.is_closed() {
                return;
            }
            let cached = engine.worker().thread.cached(question, &position).transpose();
            slots.push_back(cached.map(Slot::Ready).unwrap_or_else(|| {
                let (reply, later) = oneshot::channel();
                let work = terms.clone().ask(engine.request(), question, position);
                misses.spawn_local(reply_with(work, reply));
                Slot::Later(later)
            }));
            turn.share().await;
        }
        let _ = reply.send(slots);
        while misses.join_next().await.is_some() {}
    }
}

impl Terms {
    /// Asks when there is room. Once the deadline has passed it needs none, since it starts no read.
    async fn ask<Q: Question>(
        self,
        request: Request,
        question: Q,
        position: VariantPosition,
    ) -> Result<Q::Answer, ProbeError> {
        let enter =
            async { (self.own_room.acquire().await, self.shared_room.misses.acquire().await) };
        let _places = match self.deadline {
            Some(deadline) => timeout_at(deadline.into(), enter).await.ok(),
            None => Some(enter.await),
        };
        let request = self.deadline.into_iter().fold(request.never_refused(), Request::deadline);
        let mut request = if self.is_batch { request.batch() } else { request };
        request.ask(question, &position).await
    }
}

impl<I, T> fmt::Debug for Bulk<I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bulk").field("deadline", &self.terms.deadline).finish_non_exhaustive()
    }
}
