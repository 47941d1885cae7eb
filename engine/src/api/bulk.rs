//! The same questions about many items, on all of an engine's threads.
//!
//! The items go to the threads in *chunks*, so that they share the price of the trip. There each is
//! first tried from the cache alone. Only a miss waits for room, and is then asked again.

use std::{
    collections::VecDeque,
    fmt,
    iter::{self, Fuse},
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
    time::Instant,
    vec,
};

use futures_util::{
    Stream, StreamExt,
    stream::{self, Collect},
};
use shakmaty::variant::VariantPosition;
use syzring_syzygy::{ProbeError, table::Probeable};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    task::{unconstrained, yield_now},
    time::timeout_at,
};

use super::{Engine, LocalEngine};
use crate::request::{Question, Request, TimeSlice, Worker};

/// How far a call runs ahead of its caller. If misses are rare, it takes this many items to find
/// enough of them for the disks.
const MAX_ITEMS_AHEAD: usize = 4096;

/// Those items make at least this many chunks, and more if that is needed to keep all threads busy.
const MIN_CHUNKS: usize = 16;
const CHUNKS_PER_THREAD: usize = 4;

/// How many chunks an engine's calls have under way beyond the one that each needs. A chunk counts
/// as a question of its thread, so many more would leave no room for other questions.
const SPARE_CHUNKS_PER_ENGINE: usize = 256;

/// How many misses of one call wait for the devices at once. That fills a device's default depth.
const MISSES_PER_CALL: usize = 100;

/// The same for all of an engine's calls together.
const MISSES_PER_ENGINE: usize = 1000;

/// The limits that the bulk calls of one engine share.
#[derive(Clone)]
pub struct SharedRoom {
    misses: Arc<Semaphore>,
    spare_chunks: Arc<Semaphore>,
    chunks_per_call: usize,
}

impl SharedRoom {
    pub fn new(threads: usize) -> SharedRoom {
        SharedRoom {
            misses: Arc::new(Semaphore::new(MISSES_PER_ENGINE)),
            spare_chunks: Arc::new(Semaphore::new(SPARE_CHUNKS_PER_ENGINE)),
            chunks_per_call: (threads * CHUNKS_PER_THREAD)
                .clamp(MIN_CHUNKS, SPARE_CHUNKS_PER_ENGINE),
        }
    }
}

/// The answers for many positions or other items, one for each and in their order. There are three
/// ways to get them:
///
/// - Await it, for a `Vec`.
/// - Poll it as a [`Stream`], on any runtime.
/// - [Wait](Bulk::wait) for them one by one, without a runtime.
///
/// It takes up to 4,096 items ahead of the answer that was last taken, so the items must
/// not wait for answers. Busy disks do not refuse it: it waits for room. Dropping it cancels the
/// reads that have not started.
#[must_use = "nothing is asked until the answers are awaited or waited for"]
pub struct Bulk<I: Iterator, T> {
    engine: Engine,
    items: Fuse<I>,
    send: SendChunk<I::Item, T>,
    terms: Terms,
    sent: VecDeque<Sent<T>>,
    /// The answers that have come, and that the caller has not taken yet.
    answers: vec::IntoIter<Result<T, ProbeError>>,
}

/// Sends items to a thread, with the questions whose type it hides.
type SendChunk<X, T> =
    Box<dyn Fn(&Engine, Vec<X>, Chunk<T>) -> Result<(), ProbeError> + Send + Sync>;

/// Answers those of a chunk's items that are quicker to answer together. It may stop short.
type AtOnce<X, T> = fn(&Worker, &[X]) -> Vec<Option<T>>;

/// The caller's end of a chunk. Its answers come in runs, each as far as the next that must wait.
struct Sent<T> {
    runs: mpsc::Receiver<Vec<Result<T, ProbeError>>>,
    answers_due: usize,
    /// What those are, if the runs end without them.
    error: ProbeError,
}

/// The thread's end of a chunk.
struct Chunk<T> {
    runs: mpsc::Sender<Vec<Result<T, ProbeError>>>,
    terms: Terms,
    _spare: Option<OwnedSemaphorePermit>,
}

/// On what terms the misses of a call wait.
#[derive(Clone)]
struct Terms {
    deadline: Option<Instant>,
    is_batch: bool,
    own_room: Arc<Semaphore>,
    shared_room: SharedRoom,
}

impl<I: Iterator<Item: Probeable>, T: Send + 'static> Bulk<I, T> {
    pub(super) fn of_positions<Q: Question<Answer = T>>(
        engine: &Engine,
        question: Q,
        positions: I,
    ) -> Self {
        let ask = async move |request: &mut Request, position: &VariantPosition| {
            request.ask(question, position).await
        };
        Bulk::new(engine, positions, |it| it.variant_position().into_owned(), Q::cached_all, ask)
    }
}

impl<I: Iterator, T: Send + 'static> Bulk<I, T> {
    /// `to_owned` makes an item fit for the trip.
    pub(super) fn new<X: Send + 'static>(
        engine: &Engine,
        items: I,
        to_owned: impl Fn(I::Item) -> X + Send + Sync + 'static,
        at_once: AtOnce<X, T>,
        questions: impl AsyncFn(&mut Request, &X) -> Result<T, ProbeError> + Send + Sync + 'static,
    ) -> Self {
        let questions = Arc::new(questions);
        let send = move |engine: &Engine, items: Vec<I::Item>, chunk: Chunk<T>| {
            let items = items.into_iter().map(&to_owned).collect();
            chunk.send(engine, items, at_once, Arc::clone(&questions))
        };
        let terms = Terms {
            deadline: None,
            is_batch: false,
            own_room: Arc::new(Semaphore::new(MISSES_PER_CALL)),
            shared_room: engine.bulk_room().clone(),
        };
        let (engine, items, (sent, answers)) = (engine.clone(), items.fuse(), Default::default());
        Bulk { engine, items, send: Box::new(send), terms, sent, answers }
    }

    /// Gives up waiting for reads at this time. From then on, an item gets its answer if that is
    /// cached, and [`ProbeError::TimedOut`] if not.
    pub fn deadline(mut self, deadline: Instant) -> Self {
        self.terms.deadline = Some(deadline);
        self
    }

    /// Lets other questions go first, as [`Request::batch`] does. Without this, the disks may refuse
    /// single questions on its account.
    pub fn batch(mut self) -> Self {
        self.terms.is_batch = true;
        self
    }

    /// Has this many misses wait for the disks at once, and not 100. Each keeps what it has read in
    /// memory until it is answered. All of an engine's calls together have at most 1,000.
    pub fn max_misses(mut self, misses: usize) -> Self {
        self.terms.own_room = Arc::new(Semaphore::new(misses.clamp(1, MISSES_PER_ENGINE)));
        self
    }

    /// An iterator that blocks the calling thread until each answer is there.
    pub fn wait(mut self) -> impl Iterator<Item = Result<T, ProbeError>> {
        iter::from_fn(move || pollster::block_on(unconstrained(self.next())))
    }

    fn send_chunks(&mut self) {
        let SharedRoom { spare_chunks, chunks_per_call, .. } = &self.terms.shared_room;
        while self.sent.len() < *chunks_per_call {
            let spare = Arc::clone(spare_chunks).try_acquire_owned().ok();
            if spare.is_none() && !self.sent.is_empty() {
                return;
            }
            let items = Vec::from_iter(self.items.by_ref().take(MAX_ITEMS_AHEAD / chunks_per_call));
            if items.is_empty() {
                return;
            }
            // With room for all its runs, a thread never waits for a caller that is idle.
            let (answers_due, (sender, runs)) = (items.len(), mpsc::channel(items.len()));
            let chunk = Chunk { runs: sender, terms: self.terms.clone(), _spare: spare };
            let refusal = (self.send)(&self.engine, items, chunk).err();
            self.sent.push_back(Sent {
                runs,
                answers_due,
                error: refusal.unwrap_or(ProbeError::ShutDown),
            });
        }
    }
}

impl<I: Iterator, T: Send + 'static> Stream for Bulk<I, T> {
    type Item = Result<T, ProbeError>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        if let Some(answer) = self.answers.next() {
            return Poll::Ready(Some(answer));
        }
        self.send_chunks();
        let Some(Sent { runs, answers_due, error }) = self.sent.front_mut() else {
            return Poll::Ready(None);
        };
        let failures = || (0..*answers_due).map(|_| Err(error.clone())).collect();
        let run = ready!(runs.poll_recv(cx)).unwrap_or_else(failures);
        *answers_due -= run.len();
        if *answers_due == 0 {
            self.sent.pop_front();
        }
        self.answers = run.into_iter();
        Poll::Ready(self.answers.next())
    }
}

impl<I: Iterator, T: Send + 'static> IntoFuture for Bulk<I, T> {
    type Output = Vec<Result<T, ProbeError>>;
    type IntoFuture = Collect<Self, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        self.collect()
    }
}

/// Nothing in it is ever pinned.
impl<I: Iterator, T> Unpin for Bulk<I, T> {}

impl<T: Send + 'static> Chunk<T> {
    fn send<X: Send + 'static>(
        self,
        engine: &Engine,
        items: Vec<X>,
        at_once: AtOnce<X, T>,
        questions: Arc<
            impl AsyncFn(&mut Request, &X) -> Result<T, ProbeError> + Send + Sync + 'static,
        >,
    ) -> Result<(), ProbeError> {
        engine.send(async move |local| {
            let known =
                at_once(local.worker(), &items).into_iter().chain(iter::repeat_with(|| None));
            let items = Vec::from_iter(iter::zip(items, known));
            tokio::select! {
                biased;
                () = self.runs.closed() => {}
                () = self.answer(&local, items, &*questions) => {}
            }
        })
    }

    async fn answer<X>(
        &self,
        engine: &LocalEngine,
        items: Vec<(X, Option<T>)>,
        questions: &impl AsyncFn(&mut Request, &X) -> Result<T, ProbeError>,
    ) {
        let count = items.len();
        let sharing_the_thread = pin!(stream::unfold(
            (items.into_iter(), TimeSlice::begin()),
            async |(mut items, mut time_slice)| {
                time_slice.yield_if_over().await;
                Some((items.next()?, (items, time_slice)))
            }
        ));
        let ask = |request, (item, known)| self.terms.ask(request, item, known, questions);
        let mut runs = engine.call_all(sharing_the_thread, || count, ask).ready_chunks(count);
        while let Some(run) = runs.next().await {
            let _ = self.runs.try_send(run);
            // The end of a time slice also ends a run. Polled again at once, it would not yield.
            yield_now().await;
        }
    }
}

impl Terms {
    async fn ask<X, T>(
        &self,
        request: Request,
        item: X,
        known: Option<T>,
        questions: &impl AsyncFn(&mut Request, &X) -> Result<T, ProbeError>,
    ) -> Result<T, ProbeError> {
        if let Some(answer) = known {
            return Ok(answer);
        }
        let request = self.deadline.into_iter().fold(request.never_refused(), Request::deadline);
        let mut request = if self.is_batch { request.batch() } else { request }.cached_only();
        match questions(&mut request, &item).await {
            Err(ProbeError::TimedOut) => request.allow_reads(),
            answer => return answer,
        }
        let enter =
            async { (self.own_room.acquire().await, self.shared_room.misses.acquire().await) };
        // Once the deadline has passed it needs no room, since it starts no read.
        let _room = match self.deadline {
            Some(deadline) => timeout_at(deadline.into(), enter).await.ok(),
            None => Some(enter.await),
        };
        questions(&mut request, &item).await
    }
}

impl<I: Iterator, T> fmt::Debug for Bulk<I, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Bulk").field("deadline", &self.terms.deadline).finish_non_exhaustive()
    }
}
