//! An engine with threads of its own, for callers on any runtime or none.

use std::{
    fmt,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::Instant,
};

use parking_lot::{Mutex, RwLock};
use tokio::{
    sync::{mpsc, oneshot},
    task::JoinSet,
};

use super::{LocalEngine, Tablebase};
use crate::{
    error::{ProbeError, SetupError},
    probe::{Mainline, Report, Scope},
    request::Request,
    table::{Dtz, TablePosition, Wdl},
};

/// How many questions one thread works on at once. As many again can wait in its queue.
const QUESTIONS_PER_THREAD: usize = 4096;

type LocalFuture<T> = Pin<Box<dyn Future<Output = T>>>;
/// A question on its way to a thread. It can be sent there, but the future that it makes cannot
/// leave that thread.
type Job = Box<dyn FnOnce(&LocalEngine) -> LocalFuture<()> + Send>;

/// A handle to threads that probe. It is cheap to clone, and can be used from any thread.
///
/// Get one from [`Tablebase::spawn`]. The questions are those of [`Request`], with the same
/// errors, and [`ProbeError::ShutDown`]. When the last clone is dropped, the threads end.
#[derive(Clone)]
pub struct Engine(Arc<Threads>);

struct Threads {
    tablebase: Tablebase,
    /// One queue for each thread. The list is empty after shutdown.
    queues: RwLock<Vec<mpsc::Sender<Job>>>,
    /// Counts the questions, which go to the threads in turn.
    turn: AtomicUsize,
    running: Mutex<Vec<JoinHandle<()>>>,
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
            turn: AtomicUsize::new(0),
            running: Mutex::new(running),
        })))
    }

    /// See [`Request::wdl`].
    pub fn wdl<P: TablePosition>(&self, position: &P) -> Call<Wdl> {
        let position = position.clone();
        self.ask(async move |mut request| request.wdl(&position).await)
    }

    /// See [`Request::dtz`].
    pub fn dtz<P: TablePosition>(&self, position: &P) -> Call<Dtz> {
        let position = position.clone();
        self.ask(async move |mut request| request.dtz(&position).await)
    }

    /// See [`Request::probe`].
    pub fn probe<P: TablePosition>(&self, position: &P, scope: Scope) -> Call<Report> {
        let position = position.clone();
        self.ask(async move |mut request| request.probe(&position, scope).await)
    }

    /// See [`Request::mainline`].
    pub fn mainline<P: TablePosition>(&self, position: &P) -> Call<Mainline> {
        let position = position.clone();
        self.call(async move |mut request| request.mainline(&position).await)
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
        self.ask(async |request| questions(request.sharing_its_thread()).await)
    }

    fn ask<T: Send + 'static>(
        &self,
        questions: impl AsyncFnOnce(Request) -> Result<T, ProbeError> + Send + 'static,
    ) -> Call<T> {
        let questions = Box::new(|request| Box::pin(questions(request)) as LocalFuture<_>);
        Call { engine: self.clone(), questions, deadline: None }
    }

    /// The tables and caches behind the threads, with their [statistics](Tablebase::statistics).
    pub fn tablebase(&self) -> &Tablebase {
        &self.0.tablebase
    }

    /// Refuses new questions, and blocks until those under way have ended and the threads with
    /// them. Give questions a deadline if a disk might never answer.
    pub fn shutdown(&self) {
        self.0.queues.write().clear();
        for thread in self.0.running.lock().drain(..) {
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }

    fn send(&self, job: Job) -> Result<(), ProbeError> {
        let queues = self.0.queues.read();
        let turn = self.0.turn.fetch_add(1, Relaxed).checked_rem(queues.len());
        queues[turn.ok_or(ProbeError::ShutDown)?].try_send(job).map_err(|error| match error {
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
        under_way.spawn_local(job(&engine));
    }
    while under_way.join_next().await.is_some() {}
}

/// A question for an [`Engine`]. Await it on any runtime, or [wait](Call::wait) for it.
///
/// Dropping it, or its future, cancels the reads that have not started.
#[must_use = "a question is asked only when it is awaited or waited for"]
pub struct Call<T> {
    engine: Engine,
    questions: Box<dyn FnOnce(Request) -> LocalFuture<Result<T, ProbeError>> + Send>,
    deadline: Option<Instant>,
}

impl<T: Send + 'static> Call<T> {
    /// Gives up waiting for reads at this time, with [`ProbeError::TimedOut`].
    pub fn deadline(self, deadline: Instant) -> Call<T> {
        Call { deadline: Some(deadline), ..self }
    }

    /// Blocks the calling thread until the answer is there.
    pub fn wait(self) -> Result<T, ProbeError> {
        pollster::block_on(tokio::task::unconstrained(self.into_future()))
    }
}

impl<T: Send + 'static> IntoFuture for Call<T> {
    type Output = Result<T, ProbeError>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let Call { engine, questions, deadline } = self;
        let (mut reply, answer) = oneshot::channel();
        let job: Job = Box::new(move |local| {
            let request = deadline.into_iter().fold(local.request(), Request::deadline);
            Box::pin(async move {
                tokio::select! {
                    biased;
                    () = reply.closed() => {}
                    result = questions(request) => drop(reply.send(result)),
                }
            })
        });
        Box::pin(async move {
            engine.send(job)?;
            answer.await.unwrap_or(Err(ProbeError::ShutDown))
        })
    }
}

impl fmt::Debug for Engine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Engine").field("threads", &self.0.queues.read().len()).finish()
    }
}

impl<T> fmt::Debug for Call<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("deadline", &self.deadline).finish_non_exhaustive()
    }
}
