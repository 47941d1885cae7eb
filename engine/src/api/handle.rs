//! An engine with threads of its own, for callers on any runtime or none.

use std::{
    fmt,
    sync::{
        Arc, PoisonError, RwLock, RwLockReadGuard,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
};

use shakmaty::Outcome;
use syzring_files::{error::SetupError, sync::Mutex};
use syzring_syzygy::{
    ProbeError,
    probe::{Mainline, Report, Scope},
    table::{Dtz, Probeable, Wdl},
};
use tokio::{sync::mpsc, task::JoinSet};

use super::{
    Bulk, Call, LocalEngine, LocalFuture, Prober, Tablebase, bulk::SharedRoom, wishes::Wishes,
};
use crate::request::{ForDtz, ForMainline, ForOutcome, ForReport, ForWdl, Question, Request};

/// How many questions one thread works on at once. As many again can wait in its queue.
const QUESTIONS_PER_THREAD: usize = 4096;

/// A question on its way to a thread. It can be sent there, but the future that it makes cannot
/// leave that thread.
type Job = Box<dyn FnOnce(LocalEngine) -> LocalFuture<()> + Send>;

/// A handle to threads that probe. It is cheap to clone, and can be used from any thread.
///
/// Get one from [`Tablebase::spawn`]. The questions are those of [`Request`], with the same
/// errors, and [`ProbeError::ShutDown`]. When the last clone is dropped, the threads end, and so do
/// those that open and read files, unless another clone of the [`Tablebase`] is left.
///
/// Each question crosses to a thread and back, which costs more than a cached lookup does. One that
/// finds some 8,000 others on its thread fails with [`ProbeError::Overloaded`], even in a [`Bulk`].
#[derive(Clone)]
pub struct Engine(Arc<Threads>);

struct Threads {
    tablebase: Tablebase,
    /// One queue for each thread. The list is empty after shutdown.
    queues: RwLock<Vec<mpsc::Sender<Job>>>,
    /// Counts the questions, which go to the threads in turn.
    sent: AtomicUsize,
    running: Mutex<Vec<JoinHandle<()>>>,
    wishes: Wishes,
    bulk_room: SharedRoom,
}

impl Engine {
    pub(super) fn start(tablebase: &Tablebase, threads: usize) -> Result<Engine, SetupError> {
        if threads == 0 {
            return Err(SetupError::Config("an engine needs at least one thread"));
        }
        let (queues, running) =
            (0..threads).map(|_| start_thread(tablebase)).collect::<Result<_, _>>()?;
        Ok(Engine(Arc::new(Threads {
            tablebase: tablebase.clone(),
            queues: RwLock::new(queues),
            sent: AtomicUsize::new(0),
            running: Mutex::new(running),
            wishes: Wishes::default(),
            bulk_room: SharedRoom::new(threads),
        })))
    }

    /// See [`Request::wdl`].
    pub fn wdl<P: Probeable>(&self, position: &P) -> Call<Wdl> {
        self.ask(ForWdl, position)
    }

    /// See [`Request::dtz`].
    pub fn dtz<P: Probeable>(&self, position: &P) -> Call<Dtz> {
        self.ask(ForDtz, position)
    }

    /// See [`Request::probe`].
    pub fn probe<P: Probeable>(&self, position: &P, scope: Scope) -> Call<Report> {
        self.ask(ForReport(scope), position)
    }

    /// See [`Request::mainline`].
    pub fn mainline<P: Probeable>(&self, position: &P) -> Call<Mainline> {
        self.ask(ForMainline, position)
    }

    /// See [`Request::adjudicate`].
    pub fn adjudicate<P: Probeable>(&self, position: &P) -> Call<Outcome> {
        self.ask(ForOutcome, position)
    }

    /// [`Engine::wdl`] for any number of positions, whose reads queue together.
    pub fn wdl_all<I>(&self, positions: I) -> Bulk<I::IntoIter, Wdl>
    where
        I: IntoIterator<Item: Probeable>,
    {
        Bulk::of_positions(self, ForWdl, positions.into_iter())
    }

    /// [`Engine::dtz`] for any number of positions, whose reads queue together.
    pub fn dtz_all<I>(&self, positions: I) -> Bulk<I::IntoIter, Dtz>
    where
        I: IntoIterator<Item: Probeable>,
    {
        Bulk::of_positions(self, ForDtz, positions.into_iter())
    }

    /// [`Engine::probe`] for any number of positions, whose reads queue together.
    pub fn probe_all<I>(&self, positions: I, scope: Scope) -> Bulk<I::IntoIter, Report>
    where
        I: IntoIterator<Item: Probeable>,
    {
        Bulk::of_positions(self, ForReport(scope), positions.into_iter())
    }

    /// Returns at once, and has all that a [probe](Engine::probe) would need read into the cache.
    ///
    /// This is a wish. Only the latest thousand wait for their turn, the newest goes first, and
    /// their reads are those of a [batch](Request::batch). One that takes ten seconds is given up.
    pub fn prefetch<P: Probeable>(&self, position: &P, scope: Scope) {
        let _ = self.wish(ForReport(scope), position);
    }

    /// A way to ask without a runtime, which answers on the caller's thread when it can.
    pub fn prober(&self) -> Prober {
        Prober::new(self.clone())
    }

    /// Runs `questions` on one of the threads. Use this to ask several things in one trip, or to
    /// get at a request's [cost](Request::cost) or [trace](Request::trace).
    ///
    /// Now and then a question first yields to the thread's other callers, so that a long loop
    /// holds up none of them. What `questions` does besides asking must be brief, and must not block.
    pub fn call<T: Send + 'static>(
        &self,
        questions: impl AsyncFnOnce(Request) -> Result<T, ProbeError> + Send + 'static,
    ) -> Call<T> {
        Call::new(self, async |request| questions(request.sharing_its_thread()).await)
    }

    /// [`Engine::call`] for any number of items, whose reads queue together.
    ///
    /// `questions` first gets a request that is [cached only](Request::cached_only). If it fails with
    /// [`ProbeError::TimedOut`], it is run once more when there is room for its reads. So it should
    /// pass that error on, and be fit to be repeated. It must be brief, and must not block.
    pub fn call_all<I, T: Send + 'static>(
        &self,
        items: I,
        questions: impl AsyncFn(&mut Request, &I::Item) -> Result<T, ProbeError> + Send + Sync + 'static,
    ) -> Bulk<I::IntoIter, T>
    where
        I: IntoIterator<Item: Send + 'static>,
    {
        Bulk::new(self, items.into_iter(), |item| item, |_, _| Vec::new(), questions)
    }

    fn ask<Q: Question>(&self, question: Q, position: &impl Probeable) -> Call<Q::Answer> {
        let position = position.variant_position().into_owned();
        self.call(async move |mut request| request.ask(question, &position).await)
    }

    /// Fails only after a shutdown.
    pub(super) fn wish(
        &self,
        question: impl Question,
        position: &impl Probeable,
    ) -> Result<(), ProbeError> {
        let runner = self.0.wishes.add(question, position.variant_position().into_owned());
        match runner.map_or(Ok(()), |runner| self.send(async |local| runner.run(local).await)) {
            // If no thread can take the runner now, the next wish brings another.
            Err(ProbeError::Overloaded) => Ok(()),
            sent => sent,
        }
    }

    pub(super) fn bulk_room(&self) -> &SharedRoom {
        &self.0.bulk_room
    }

    /// The tables and caches behind the threads, with their [statistics](Tablebase::statistics).
    #[inline]
    pub fn tablebase(&self) -> &Tablebase {
        &self.0.tablebase
    }

    /// Refuses new questions, and blocks until those under way have ended and the threads with
    /// them. Give questions a deadline if a disk might never answer.
    pub fn shutdown(&self) {
        self.0.queues.write().unwrap_or_else(PoisonError::into_inner).clear();
        self.0.wishes.cancel();
        for thread in self.0.running.lock().drain(..) {
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }

    fn queues(&self) -> RwLockReadGuard<'_, Vec<mpsc::Sender<Job>>> {
        self.0.queues.read().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the next thread a job.
    pub(super) fn send(
        &self,
        job: impl AsyncFnOnce(LocalEngine) + Send + 'static,
    ) -> Result<(), ProbeError> {
        let job: Job = Box::new(|local| Box::pin(job(local)));
        let queues = self.queues();
        let next = self.0.sent.fetch_add(1, Relaxed).checked_rem(queues.len());
        queues[next.ok_or(ProbeError::ShutDown)?].try_send(job).map_err(|error| match error {
            mpsc::error::TrySendError::Full(_) => ProbeError::Overloaded,
            mpsc::error::TrySendError::Closed(_) => ProbeError::ShutDown,
        })
    }
}

/// Starts a thread, and waits until its runtime and its ring are set up or have failed.
fn start_thread(tablebase: &Tablebase) -> Result<(mpsc::Sender<Job>, JoinHandle<()>), SetupError> {
    let (queue, jobs) = mpsc::channel(QUESTIONS_PER_THREAD);
    let (report, started) = std::sync::mpsc::channel();
    let tablebase = tablebase.clone();
    let run = move || {
        let ended = tablebase.run_local(async |engine| {
            let _ = report.send(Ok(()));
            serve(engine, jobs).await;
        });
        let _ = report.send(ended);
    };
    let thread = thread::Builder::new().name("syzring".into()).spawn(run);
    let thread = thread.map_err(SetupError::trying("start a thread"))?;
    started.recv().unwrap_or(Ok(()))?;
    Ok((queue, thread))
}

/// Runs jobs until the queue is closed, and then waits for those that are still under way.
async fn serve(engine: LocalEngine, mut jobs: mpsc::Receiver<Job>) {
    let mut under_way = JoinSet::new();
    while let Some(job) = jobs.recv().await {
        while under_way.try_join_next().is_some() {}
        if under_way.len() >= QUESTIONS_PER_THREAD {
            under_way.join_next().await;
        }
        under_way.spawn_local(job(engine.clone()));
    }
    while under_way.join_next().await.is_some() {}
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("threads", &self.queues().len()).finish()
    }
}
