//! Answers a list of positions in order, as a stream of large pieces of text.
//!
//! A batch never starves single requests. It keeps only a window of positions before the disks,
//! whose reads are shared with each other and with everybody else's, and it gives up the thread
//! after each short slice of time.

use std::time::{Duration, Instant};

use futures_util::{
    FutureExt, Stream, StreamExt,
    stream::{self, Fuse},
};
use syzring_engine::{LocalEngine, Variant};
use tokio::{task, time};

use crate::{
    document::{self, Format},
    failure::Failure,
    list::Entry,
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

pub struct Outcome {
    pub entry: Entry,
    pub result: Result<Answer, Failure>,
}

impl Outcome {
    /// Appends the document that a single request would get, or an error, and a line end.
    pub fn append_json_line(&self, out: &mut Vec<u8>) {
        match &self.result {
            Ok(answer) => document::append(answer, Format::Json, out),
            Err(failure) => document::append_failure(failure, &self.entry.text, out),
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
    write: impl FnMut(&Outcome, &mut Vec<u8>),
) -> impl Stream<Item = Vec<u8>> {
    let outcomes = entries.map(move |entry| {
        let (mut request, sources) = (engine.request(), sources.clone());
        async move {
            let result = match AnyPosition::parse(variant, &entry.text) {
                Ok(position) => question.ask(&mut request, &sources, &position).await,
                Err(failure) => Err(failure),
            };
            Outcome { entry, result }
        }
    });
    let outcomes = outcomes.buffered(window(question)).fuse();
    let pieces = Pieces { outcomes, write, slice_start: Instant::now() };
    stream::unfold(Box::new(pieces), async |mut pieces| Some((pieces.next().await?, pieces)))
}

/// How many positions are under way at once. On cold tables either number makes a few hundred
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
