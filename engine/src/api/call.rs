//! One trip to an engine's thread and back.

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, Wake, Waker},
    thread::{self, Thread},
    time::Instant,
};

use futures_util::FutureExt;
use syzring_syzygy::ProbeError;
use tokio::{sync::oneshot, task::unconstrained};

use super::{Engine, LocalEngine, LocalFuture};
use crate::request::Request;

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
    pub(super) fn new(
        engine: &Engine,
        questions: impl AsyncFnOnce(Request) -> Result<T, ProbeError> + Send + 'static,
    ) -> Call<T> {
        let questions = Box::new(|request| Box::pin(questions(request)) as LocalFuture<_>);
        Call { engine: engine.clone(), questions, deadline: None }
    }

    /// Gives up waiting for reads at this time, with [`ProbeError::TimedOut`].
    pub fn deadline(self, deadline: Instant) -> Call<T> {
        Call { deadline: Some(deadline), ..self }
    }

    /// Blocks the calling thread until the answer is there.
    pub fn wait(self) -> Result<T, ProbeError> {
        pollster::block_on(unconstrained(self.into_future()))
    }

    /// Like [`Call::wait`], but the calling thread keeps the time, so it is not late when the
    /// engine's thread is.
    pub(super) fn wait_until(self, deadline: Instant) -> Result<T, ProbeError> {
        let mut answer = unconstrained(self.into_future());
        let waker = Waker::from(Arc::new(Sleeper(thread::current())));
        loop {
            if let Poll::Ready(answer) = answer.poll_unpin(&mut Context::from_waker(&waker)) {
                return answer;
            }
            let left = deadline.checked_duration_since(Instant::now());
            thread::park_timeout(left.ok_or(ProbeError::TimedOut)?);
        }
    }
}

struct Sleeper(Thread);

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}

impl<T: Send + 'static> IntoFuture for Call<T> {
    type Output = Result<T, ProbeError>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let Call { engine, questions, deadline } = self;
        let (reply, answer) = oneshot::channel();
        let job = async move |local: LocalEngine| {
            let request = deadline.into_iter().fold(local.request(), Request::deadline);
            reply_with(questions(request), reply).await;
        };
        Box::pin(async move {
            engine.send(job)?;
            answer.await.unwrap_or(Err(ProbeError::ShutDown))
        })
    }
}

/// Sends what `work` comes to. If the receiver goes away first, the work is dropped.
async fn reply_with<T>(work: impl Future<Output = T>, mut reply: oneshot::Sender<T>) {
    tokio::select! {
        biased;
        () = reply.closed() => {}
        result = work => drop(reply.send(result)),
    }
}

impl<T> fmt::Debug for Call<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Call").field("deadline", &self.deadline).finish_non_exhaustive()
    }
}
