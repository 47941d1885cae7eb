//! Answers a list of positions in order, as a stream of large pieces of text.
//!
//! A batch never starves single requests. The engine gives all batches together a fixed share of
//! each disk, and a batch pauses often, so that its [turn](crate::http::turns) can end.

use std::{
    cell::Cell,
    pin::{Pin, pin},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_lite::future::yield_now;
use futures_util::{
    FutureExt, Stream, StreamExt, future,
    stream::{self, Fuse, LocalBoxStream},
};
use syzring_engine::{ProbeError, Request};
use syzring_positions::entry::ListEntry;
use tokio::time;

use crate::{
    http::{app::App, shared::Shared},
    query::{
        error::QueryError,
        list::{self, Found},
        question::Question,
    },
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
pub type Outcome = (ListEntry, Result<Found, QueryError>);

/// Answers each entry, and has `write` append each outcome to the next piece of output.
pub fn pieces(
    app: &App,
    question: Question,
    entries: Vec<ListEntry>,
    write: impl FnMut(&Outcome, &mut Vec<u8>) + 'static,
) -> LocalBoxStream<'static, Vec<u8>> {
    let batch =
        Rc::new(Batch { shared: Arc::clone(&app.shared), question, paused: Cell::default() });
    let (shared, asking) = (Arc::clone(&app.shared), Rc::clone(&batch));
    let outcomes = app.engine.call_all(
        stream::iter(entries),
        move || list::window(question).div_ceil(shared.batches.running().max(1)),
        move |request, entry| Rc::clone(&asking).outcome(request.batch(), entry),
    );
    let joiner = Joiner { outcomes: outcomes.fuse(), write, slice_start: Instant::now() };
    let start = (Box::new(joiner), batch, time::Instant::now());
    stream::unfold(start, async |(mut joiner, batch, handed_out)| {
        batch.paused.set(batch.paused.get() + handed_out.elapsed());
        Some((joiner.next().await?, (joiner, batch, time::Instant::now())))
    })
    .boxed_local()
}

/// What the positions of a running batch share.
struct Batch {
    shared: Arc<Shared>,
    question: Question,
    /// The total time for which the client has left the batch unpolled. No position makes progress
    /// then, so that time does not count towards its timeout.
    paused: Cell<Duration>,
}

impl Batch {
    async fn outcome(self: Rc<Self>, mut request: Request, entry: ListEntry) -> Outcome {
        let result = {
            let mut work = pin!(self.answer(&mut request, &entry));
            // Only a position that must wait pays for a timer.
            match future::poll_immediate(work.as_mut()).await {
                Some(result) => result,
                None => Box::pin(self.wait(work)).await,
            }
        };
        (entry, result)
    }

    /// A position that meets overload, as when descriptors are short, is tried again until it times
    /// out. The batch then slows down, where it would produce errors at full speed.
    async fn answer(&self, request: &mut Request, entry: &ListEntry) -> Result<Found, QueryError> {
        loop {
            match list::answer(&self.shared.sources, self.question, request, entry).await {
                Err(QueryError::Probe(ProbeError::Overloaded)) => {}
                result => return result,
            }
            Box::pin(time::sleep(OVERLOAD_PAUSE)).await;
        }
    }

    async fn wait(
        &self,
        mut work: Pin<&mut impl Future<Output = Result<Found, QueryError>>>,
    ) -> Result<Found, QueryError> {
        let timeout = &self.shared.batch_timeout;
        let (since, paused_before) = (time::Instant::now(), self.paused.get());
        let deadline = || timeout.deadline(since) + (self.paused.get() - paused_before);
        while time::Instant::now() < deadline() {
            if let Ok(result) = time::timeout_at(deadline(), work.as_mut()).await {
                return result.inspect(|_| timeout.note_answer(since, time::Instant::now()));
            }
        }
        Err(QueryError::TimedOut(timeout.length))
    }
}

/// Joins the lines of outcomes into large pieces of output.
struct Joiner<S, W> {
    outcomes: Fuse<S>,
    write: W,
    slice_start: Instant,
}

impl<S: Stream<Item = Outcome> + Unpin, W: FnMut(&Outcome, &mut Vec<u8>)> Joiner<S, W> {
    async fn next(&mut self) -> Option<Vec<u8>> {
        let first = self.outcomes.next().await?;
        let due = time::Instant::now() + LINGER;
        // The extra capacity is for the last line, which takes the piece past `PIECE_BYTES`.
        let mut piece = Vec::with_capacity(PIECE_BYTES + (8 << 10));
        (self.write)(&first, &mut piece);
        loop {
            if self.slice_start.elapsed() > TIME_SLICE {
                yield_now().await;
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
    use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

    use syzring_engine::{Catalog, Config, Scope, Storage, Tablebase, Variant};

    use super::*;
    use crate::{http::HttpArgs, observe::metrics::Metrics, query::question::DtcMode};

    /// A disk on which no read ends before this moment.
    struct StalledUntil(time::Instant);

    impl Storage for StalledUntil {
        async fn read_at(&self, path: &Path, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
            time::sleep_until(self.0).await;
            File::open(path)?.read_at(buffer, offset)
        }
    }

    /// The second line of a batch whose client takes an hour over the first, and whose disk is stalled
    /// for so much longer.
    async fn line_after_a_pause(further_stall: Duration) -> String {
        let (pause, mut catalog) = (Duration::from_secs(3600), Catalog::new());
        catalog.add_folder(Variant::Standard, syzring_fixtures::generated_tables()).unwrap();
        let mut config = Config::default();
        // Checking a table takes a thread, which the paused clock would not wait for.
        config.trust = true;
        let disk = StalledUntil(time::Instant::now() + pause + further_stall);
        let tablebase = Tablebase::with_storage(catalog, config, disk).unwrap();
        let engine = tablebase.local().unwrap();
        let shared =
            Shared::new(&HttpArgs::default(), tablebase, Default::default(), Metrics::new(None));
        let app = App::new(shared.unwrap(), engine);

        let lines = ["hello", "8/8/8/8/8/4k3/8/5K1Q w"];
        let entries = lines.map(|line| ListEntry::of_line(line.as_bytes(), Variant::Standard));
        let question = Question::Probe { scope: Scope::FULL, dtc: DtcMode::Never };
        let mut pieces = pieces(&app, question, entries.into(), |(entry, result), out| {
            list::append_json_line(entry, result.as_ref(), out);
        });
        assert!(pieces.next().await.unwrap().starts_with(b"{\"error\""));
        time::sleep(pause).await;
        String::from_utf8(pieces.next().await.unwrap()).unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn the_time_that_a_client_does_not_read_is_no_part_of_the_timeout() {
        for (stall_s, expected) in [(29, r#""dtz":9"#), (31, "did not answer within 30s")] {
            let line = line_after_a_pause(Duration::from_secs(stall_s));
            let line = tokio::task::LocalSet::new().run_until(line).await;
            assert!(line.contains(expected), "{line}");
        }
    }

    #[tokio::test]
    async fn a_batch_yields_after_each_line_that_uses_up_its_time_slice() {
        let entry = || ListEntry::of_line(b"", Variant::Standard);
        let outcomes =
            stream::iter(1..=3).map(|_| (entry(), Err(QueryError::TimedOut(Duration::ZERO))));
        let written = Cell::new(0);
        let write = |_: &Outcome, _: &mut Vec<u8>| {
            written.set(written.get() + 1);
            std::thread::sleep(2 * TIME_SLICE);
        };
        let mut joiner = Joiner { outcomes: outcomes.fuse(), write, slice_start: Instant::now() };
        let mut piece = pin!(joiner.next());
        for lines in 1..=3 {
            assert!(future::poll_immediate(piece.as_mut()).await.is_none());
            assert_eq!(written.get(), lines);
        }
    }
}
