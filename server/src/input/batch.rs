//! Answers a list of positions in order, as a stream of large pieces of text.
//!
//! A batch never starves single requests. It keeps only a window of positions before the disks,
//! whose reads are shared with each other and with everybody else's, and it gives up the thread
//! after each short slice of time.

use std::{
    cell::Cell,
    pin::{Pin, pin},
    rc::Rc,
    task::Poll,
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt, Stream, StreamExt, future,
    stream::{self, Fuse, FuturesOrdered},
};
use syzring_engine::{LocalEngine, ProbeError, Variant};
use tokio::{task, time};

use super::list::Entry;
use crate::query::{
    document::{self, Format},
    error::QueryError,
    position::AnyPosition,
    question::{Answer, Question},
    sources::Sources,
};

/// A piece goes out when it has this size,
const PIECE_BYTES: usize = 56 << 10;
/// or when its first line has waited this long for the disks to deliver more.
const LINGER: Duration = Duration::from_millis(20);
/// The longest that other requests on this thread wait for one batch.
const TIME_SLICE: Duration = Duration::from_micros(250);

/// How long a position that the disks have refused waits before it asks again.
const OVERLOAD_PAUSE: Duration = Duration::from_millis(250);

/// What keeps a batch within bounds where it has to share the machine.
pub trait Bounds {
    /// How long one position may wait.
    fn timeout(&self) -> Option<Duration>;
    /// How many batches share the window now, with this one.
    fn batches(&self) -> usize;
}

pub struct Unbounded;

impl Bounds for Unbounded {
    fn timeout(&self) -> Option<Duration> {
        None
    }

    fn batches(&self) -> usize {
        1
    }
}

pub struct Outcome {
    pub entry: Entry,
    pub result: Result<Answer, QueryError>,
}

impl Outcome {
    /// Appends the document that a single request would get, or an error, and a line end.
    pub fn append_json_line(&self, out: &mut Vec<u8>) {
        match &self.result {
            Ok(answer) => document::append(answer, Format::Json, out),
            Err(error) => document::append_error(error, &self.entry.text, out),
        }
        out.push(b'\n');
    }
}

/// Asks `question` of each entry, and has `write` append each outcome to the next piece.
pub fn run(
    engine: LocalEngine,
    sources: Sources,
    variant: Variant,
    question: Question,
    entries: impl Stream<Item = Entry> + Unpin,
    bounds: impl Bounds,
    write: impl FnMut(&Outcome, &mut Vec<u8>),
) -> impl Stream<Item = Vec<u8>> {
    let (timeout, paused) = (bounds.timeout(), Cell::default());
    let asker = Rc::new(Asker { engine, sources, variant, question, timeout, paused });
    let mut entries = entries.fuse();
    let (mut under_way, starter) = (FuturesOrdered::new(), Rc::clone(&asker));
    let outcomes = stream::poll_fn(move |cx| {
        while under_way.len() < window(question).div_ceil(bounds.batches())
            && let Poll::Ready(Some(entry)) = entries.poll_next_unpin(cx)
        {
            under_way.push_back(Rc::clone(&starter).outcome(entry));
        }
        match under_way.poll_next_unpin(cx) {
            Poll::Ready(None) if !entries.is_done() => Poll::Pending,
            next => next,
        }
    });
    let pieces = Pieces { outcomes: outcomes.fuse(), write, slice_start: Instant::now() };
    let start = (Box::new(pieces), asker, Instant::now());
    stream::unfold(start, async |(mut pieces, asker, handed_out)| {
        asker.paused.set(asker.paused.get() + handed_out.elapsed());
        Some((pieces.next().await?, (pieces, asker, Instant::now())))
    })
}

struct Asker {
    engine: LocalEngine,
    sources: Sources,
    variant: Variant,
    question: Question,
    timeout: Option<Duration>,
    /// For how long the reader has kept the batch waiting, in all. That is not the disks' fault.
    paused: Cell<Duration>,
}

impl Asker {
    async fn outcome(self: Rc<Self>, entry: Entry) -> Outcome {
        let result = {
            let mut work = pin!(self.answer(&entry.text));
            // Only a position that must wait pays for a timer.
            match future::poll_immediate(work.as_mut()).await {
                Some(result) => result,
                None => Box::pin(self.wait(work)).await,
            }
        };
        Outcome { entry, result }
    }

    /// Under overload a batch slows down. It would otherwise turn into errors at full speed.
    async fn answer(&self, fen: &[u8]) -> Result<Answer, QueryError> {
        let position = AnyPosition::parse(self.variant, fen)?;
        loop {
            match self.sources.answer(self.question, &mut self.engine.request(), &position).await {
                Err(QueryError::Probe(ProbeError::Overloaded)) if self.timeout.is_some() => {}
                result => return result,
            }
            Box::pin(time::sleep(OVERLOAD_PAUSE)).await;
        }
    }

    async fn wait(
        &self,
        mut work: Pin<&mut impl Future<Output = Result<Answer, QueryError>>>,
    ) -> Result<Answer, QueryError> {
        let Some(timeout) = self.timeout else { return work.await };
        let (start, paused_before) = (time::Instant::now(), self.paused.get());
        let deadline = || start + timeout + (self.paused.get() - paused_before);
        while time::Instant::now() < deadline() {
            if let Ok(result) = time::timeout_at(deadline(), work.as_mut()).await {
                return result;
            }
        }
        Err(QueryError::TimedOut(timeout))
    }
}

/// How many positions are under way at once, in all batches together, though each batch has one.
/// On cold tables either number makes a few hundred
/// reads: enough to keep an array busy, and all that a later request can find ahead of it.
fn window(question: Question) -> usize {
    match question {
        Question::Probe { scope, .. } if !scope.moves => 64,
        _ => 8,
    }
}

struct Pieces<S, W> {
    outcomes: Fuse<S>,
    write: W,
    slice_start: Instant,
}

impl<S: Stream<Item = Outcome> + Unpin, W: FnMut(&Outcome, &mut Vec<u8>)> Pieces<S, W> {
    async fn next(&mut self) -> Option<Vec<u8>> {
        let first = self.outcomes.next().await?;
        let due = time::Instant::now() + LINGER;
        // The spare room is for the line that crosses the mark.
        let mut piece = Vec::with_capacity(PIECE_BYTES + (8 << 10));
        (self.write)(&first, &mut piece);
        loop {
            if self.slice_start.elapsed() > TIME_SLICE {
                task::yield_now().await;
                self.slice_start = Instant::now();
            }
            if piece.len() >= PIECE_BYTES {
                return Some(piece);
            }
            // A timer is set only when there is something to wait for.
            let next = match self.outcomes.next().now_or_never() {
                Some(next) => next,
                None => time::timeout_at(due, self.outcomes.next()).await.unwrap_or(None),
            };
            match &next {
                Some(outcome) => (self.write)(outcome, &mut piece),
                None => return Some(piece),
            }
        }
    }
}
