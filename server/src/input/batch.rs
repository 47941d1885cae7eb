//! Answers a list of positions in order, as a stream of large pieces of text.
//!
//! A batch never starves single requests. The engine gives all batches together a fixed share of
//! each disk, and a batch pauses often, so that its [turn](super::turns) can end.

use std::{
    cell::Cell,
    pin::{Pin, pin},
    rc::Rc,
    sync::Arc,
    task::Poll,
    time::{Duration, Instant},
};

use futures_util::{
    FutureExt, Stream, StreamExt, future,
    stream::{self, Fuse, FuturesOrdered},
};
use serde_json::json;
use shakmaty::uci::UciMove;
use syzring_engine::{LocalEngine, ProbeError};
use syzring_positions::{
    entry::{self, ListEntry, Origin},
    review::{self, Clock},
};
use tokio::time;

use super::{patience::Patience, turns};
use crate::query::{
    document::{self, Format},
    error::QueryError,
    question::{Answer, Question},
    sources::Sources,
};

/// A piece of output is sent once it has reached this size.
const PIECE_BYTES: usize = 56 << 10;
/// A smaller piece is sent once its first line has waited this long for more answers.
const LINGER: Duration = Duration::from_millis(20);
/// How long a batch works between two pauses.
const TIME_SLICE: Duration = Duration::from_micros(250);

/// How long a position waits before it is tried again, after the engine refused it as overloaded.
const OVERLOAD_PAUSE: Duration = Duration::from_millis(250);

/// One entry of the list, with its answer or its error.
pub struct Outcome {
    pub entry: ListEntry,
    pub result: Result<Answer, QueryError>,
    /// Whether the move that a game went on with is a slip, if that was judged.
    slip: Option<bool>,
}

/// The answer for an entry, and its `slip`.
type Found = Result<(Answer, Option<bool>), QueryError>;

impl Outcome {
    /// Appends the document that a single request would get, or an error, and a line end. For a
    /// position from a game, it also tells which that is and what was played.
    pub fn append_json_line(&self, out: &mut Vec<u8>) {
        match &self.result {
            Ok(answer) => document::append(answer, Format::Json, out),
            Err(error) => document::append_error(error, entry::shown(&self.entry.text), out),
        }
        if let Some(more) = self.about_game() {
            // The two objects become one.
            out.pop();
            out.push(b',');
            out.extend_from_slice(&more.to_string().as_bytes()[1..]);
        }
        out.push(b'\n');
    }

    fn about_game(&self) -> Option<serde_json::Value> {
        let ListEntry { text, location, origin } = &self.entry;
        let Some(("game", game)) = location.record else { return None };
        let (Ok(_), Origin::Game { variant, played, .. }) = (&self.result, origin) else {
            return Some(json!({ "game": game }));
        };
        let (fen, slip) = (String::from_utf8_lossy(text), self.slip);
        let played = played.map(|mv| mv.to_string());
        Some(
            json!({ "game": game, "variant": variant.name(), "fen": fen, "played": played, "slip": slip }),
        )
    }
}

/// What to ask about each position of a list, and whom to ask.
pub struct Batch {
    pub engine: LocalEngine,
    pub sources: Sources,
    pub question: Question,
    /// How long one position may wait. Only a server sets a limit.
    pub patience: Option<Arc<Patience>>,
}

impl Batch {
    /// Answers each entry, and has `write` append each outcome to the next piece of output.
    ///
    /// `running_batches` tells how many batches share the [`window`] now, including this one.
    pub fn run(
        self,
        entries: impl Stream<Item = ListEntry> + Unpin,
        running_batches: impl Fn() -> usize,
        write: impl FnMut(&Outcome, &mut Vec<u8>),
    ) -> impl Stream<Item = Vec<u8>> {
        let window = window(self.question);
        let prober = Rc::new(Prober { batch: self, paused: Cell::default() });
        let mut entries = entries.fuse();
        let (mut under_way, shared_prober) = (FuturesOrdered::new(), Rc::clone(&prober));
        let outcomes = stream::poll_fn(move |cx| {
            while under_way.len() < window.div_ceil(running_batches().max(1))
                && let Poll::Ready(Some(entry)) = entries.poll_next_unpin(cx)
            {
                under_way.push_back(Rc::clone(&shared_prober).outcome(entry));
            }
            match under_way.poll_next_unpin(cx) {
                Poll::Ready(None) if !entries.is_done() => Poll::Pending,
                next => next,
            }
        });
        let pieces = Pieces { outcomes: outcomes.fuse(), write, slice_start: Instant::now() };
        let start = (Box::new(pieces), prober, Instant::now());
        stream::unfold(start, async |(mut pieces, prober, handed_out)| {
            prober.paused.set(prober.paused.get() + handed_out.elapsed());
            Some((pieces.next().await?, (pieces, prober, Instant::now())))
        })
    }
}

/// Answers the single positions of a running batch.
struct Prober {
    batch: Batch,
    /// The total time for which the consumer of the output has left the batch unpolled. No position
    /// makes progress then, so that time does not count towards its timeout.
    paused: Cell<Duration>,
}

impl Prober {
    async fn outcome(self: Rc<Self>, entry: ListEntry) -> Outcome {
        let result = {
            let mut work = pin!(self.answer(&entry));
            // Only a position that must wait pays for a timer.
            match future::poll_immediate(work.as_mut()).await {
                Some(result) => result,
                None => Box::pin(self.wait(work)).await,
            }
        };
        let slip = result.as_ref().ok().and_then(|&(_, slip)| slip);
        Outcome { entry, result: result.map(|(answer, _)| answer), slip }
    }

    /// In a server, a position that meets overload, as when descriptors are short, is tried again
    /// until it times out. The batch then slows down, where it would produce errors at full speed.
    async fn answer(&self, entry: &ListEntry) -> Found {
        loop {
            match self.attempt(entry).await {
                Err(QueryError::Probe(ProbeError::Overloaded)) if self.batch.patience.is_some() => {
                }
                result => return result,
            }
            Box::pin(time::sleep(OVERLOAD_PAUSE)).await;
        }
    }

    async fn attempt(&self, entry: &ListEntry) -> Found {
        let Batch { engine, sources, question, .. } = &self.batch;
        let (position, request) = (entry.position()?, &mut engine.request().batch());
        let answer = sources.answer(*question, request, &position).await?;
        let slip = match (&answer, &entry.origin) {
            (Answer::Probe(report, scope), Origin::Game { played, is_sound: true, .. })
                if scope.moves =>
            {
                let (clock, played) = (Clock::of(scope.metric), played.unwrap_or(UciMove::Null));
                let held =
                    Box::pin(review::held_instead(request, clock, &position, report, played));
                Some(held.await?.is_some())
            }
            _ => None,
        };
        Ok((answer, slip))
    }

    async fn wait(&self, mut work: Pin<&mut impl Future<Output = Found>>) -> Found {
        let Some(patience) = &self.batch.patience else { return work.await };
        let (since, paused_before) = (time::Instant::now(), self.paused.get());
        let deadline = || patience.deadline(since) + (self.paused.get() - paused_before);
        while time::Instant::now() < deadline() {
            if let Ok(result) = time::timeout_at(deadline(), work.as_mut()).await {
                return result.inspect(|_| patience.note_answer(since, time::Instant::now()));
            }
        }
        Err(QueryError::TimedOut(patience.timeout))
    }
}

/// How many positions are probed at once. On cold tables either number keeps a disk array busy.
///
/// More would only take memory while they stand in line, so running batches divide this number
/// between them, though each gets at least one. Even 512 batches then have fewer than 800 positions
/// under way, and a device refuses none before 2,048 wait.
pub fn window(question: Question) -> usize {
    match question {
        Question::Probe { scope, .. } if !scope.moves => 64,
        _ => 8,
    }
}

/// Joins the lines of outcomes into large pieces of output.
struct Pieces<S, W> {
    outcomes: Fuse<S>,
    write: W,
    slice_start: Instant,
}

impl<S: Stream<Item = Outcome> + Unpin, W: FnMut(&Outcome, &mut Vec<u8>)> Pieces<S, W> {
    async fn next(&mut self) -> Option<Vec<u8>> {
        let first = self.outcomes.next().await?;
        let due = time::Instant::now() + LINGER;
        // The extra capacity is for the last line, which takes the piece past `PIECE_BYTES`.
        let mut piece = Vec::with_capacity(PIECE_BYTES + (8 << 10));
        (self.write)(&first, &mut piece);
        loop {
            if self.slice_start.elapsed() > TIME_SLICE {
                turns::pause().await;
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

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_batch_yields_after_each_line_that_uses_up_its_time_slice() {
        let outcomes = stream::iter(1..=3).map(|_| Outcome {
            entry: ListEntry::of_line(b"", syzring_engine::Variant::Standard),
            slip: None,
            result: Err(QueryError::TimedOut(Duration::ZERO)),
        });
        let written = Cell::new(0);
        let write = |_: &Outcome, _: &mut Vec<u8>| {
            written.set(written.get() + 1);
            std::thread::sleep(2 * TIME_SLICE);
        };
        let mut pieces = Pieces { outcomes: outcomes.fuse(), write, slice_start: Instant::now() };
        let mut piece = pin!(pieces.next());
        for lines in 1..=3 {
            assert!(future::poll_immediate(piece.as_mut()).await.is_none());
            assert_eq!(written.get(), lines);
        }
    }
}
