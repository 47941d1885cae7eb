//! Answers a question by running the search repeatedly, until it has all the bytes that it needs.
//!
//! Each run is an *attempt*. An attempt never waits: it notes the segments that it lacks, and gets
//! as far as it can without them. The request then submits all those reads together, sleeps until
//! something arrives, and makes the next attempt.
//!
//! Within an attempt, the calls go down through three layers:
//!
//! - [`lookup`] turns a position into a value from its table.
//! - [`source`] chooses which of the table's files to take bytes from.
//! - [`fetch`] gets the bytes of one file, or notes in [`needs`] that they are lacking.
//!
//! Between attempts, [`waits`] passes those needs on to each device, through an [`account`].

mod account;
mod ahead;
mod cost;
mod fetch;
mod lookup;
mod needs;
mod openings;
mod prefixes;
mod source;
mod waits;
mod worker;

use std::{
    fmt,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

pub use cost::{Cost, ReadTrace, ThreadTotals};
pub use worker::Worker;

use self::{
    cost::Trace,
    fetch::Fetcher,
    lookup::Attempt,
    needs::{Needs, ROOT},
    waits::Waits,
    worker::Scratch,
};
use crate::{
    config::Speculate,
    error::ProbeError,
    probe::{self, LineSearch, Mainline, MoveSearch, Node, Report, Scope},
    schedule::Class,
    store::{Device, Stamp, Tables, now},
    table::{Dtz, Stop, TablePosition, Variant, Wdl},
};

/// For how long a request that [shares its thread](Request::sharing_its_thread) keeps it.
const TURN: Duration = Duration::from_micros(500);

/// Asks questions on a [`LocalEngine`](crate::LocalEngine), and accounts for what they cost.
///
/// If all that a question needs is cached, its future is ready at the first poll, without a system
/// call, unless it [yields](crate::Engine::call). Dropping the future cancels the reads that have not started. Each question uses the tables
/// as they are when it begins, so a request can be kept across [reloads](crate::Tablebase::reload).
///
/// # Errors
///
/// Every question can fail with [`ProbeError::Corrupt`] or [`ProbeError::Read`] if a table that
/// it needs is bad, with [`ProbeError::Unreachable`], [`ProbeError::Overloaded`] and
/// [`ProbeError::TimedOut`]. All but [`Request::probe`] also fail for a position that the tables do not cover, with
/// [`ProbeError::Castling`], [`ProbeError::TooManyPieces`] or [`ProbeError::MissingTable`].
pub struct Request {
    worker: Rc<Worker>,
    stamp: Stamp,
    /// The class of the reads that it needs for certain.
    class: Class,
    /// It stands in line as if it had arrived this much later.
    handicap: Duration,
    deadline: Option<Instant>,
    /// When to let the thread's other tasks run, if this request must see to that.
    turn_ends: Option<Instant>,
    admitted_by: Vec<Arc<Device>>,
    cost: Cost,
    /// How many of its reads were of a table on a slow device.
    slow_reads: u32,
    trace: Option<Box<Trace>>,
}

impl Request {
    #[inline]
    pub(crate) fn new(worker: Rc<Worker>) -> Request {
        Request {
            stamp: worker.next_stamp(),
            worker,
            class: Class::Needed,
            handicap: Duration::ZERO,
            deadline: None,
            turn_ends: None,
            admitted_by: Vec::new(),
            cost: Cost::default(),
            slow_reads: 0,
            trace: None,
        }
    }

    /// Makes it yield now and then between questions, even if it never has to wait for a read.
    pub(crate) fn sharing_its_thread(mut self) -> Request {
        self.turn_ends = Some(Instant::now() + TURN);
        self
    }

    /// Marks it as bulk work, for which nobody is waiting.
    ///
    /// While a device has other requests, all those of this kind together get a sixth of it. They
    /// are refused only if thousands are waiting, and never cause another's refusal.
    #[must_use]
    pub fn batch(mut self) -> Request {
        self.class = Class::Batch;
        self
    }

    /// Gives up waiting for reads at this time, and starts none after it.
    #[must_use]
    pub fn deadline(mut self, deadline: Instant) -> Request {
        self.deadline = Some(deadline);
        self
    }

    /// Records each read from now on, for [`Request::trace`].
    #[must_use]
    pub fn traced(mut self) -> Request {
        self.trace = Some(Box::new(Trace { start: now(), reads: Vec::new() }));
        self
    }

    /// What the questions so far have cost.
    pub fn cost(&self) -> Cost {
        self.cost
    }

    /// The reads that a [traced](Request::traced) request waited for, in the order they ended.
    pub fn trace(&self) -> &[ReadTrace] {
        self.trace.as_ref().map_or(&[], |trace| &trace.reads)
    }

    /// A position's result, as if its halfmove clock stood at zero.
    pub async fn wdl<P: TablePosition>(&mut self, position: &P) -> Result<Wdl, ProbeError> {
        let node = Node::new(position);
        self.answer(P::VARIANT, |tables| probe::wdl(tables, &node)).await
    }

    /// A position's distance to a zeroing move.
    pub async fn dtz<P: TablePosition>(&mut self, position: &P) -> Result<Dtz, ProbeError> {
        let node = Node::new(position);
        self.answer(P::VARIANT, |tables| probe::dtz(tables, &node)).await
    }

    /// A position and its legal moves, best first. What no table covers is left unknown.
    pub async fn probe<P: TablePosition>(
        &mut self,
        position: &P,
        scope: Scope,
    ) -> Result<Report, ProbeError> {
        let (mut search, slow_reads) = (MoveSearch::new(position, scope), self.slow_reads);
        self.answer(P::VARIANT, |tables| search.advance(tables)).await?;
        let report = search.finish();
        if self.worker.store().config.look_ahead > 0 && scope.moves {
            self.look_ahead(position, scope, &report, self.slow_reads.wrapping_sub(slow_reads));
        }
        Ok(report)
    }

    /// The DTZ-optimal line from a position.
    ///
    /// Each move takes a new place in the disks' queues, so a long line holds nobody up.
    pub async fn mainline<P: TablePosition>(
        &mut self,
        position: &P,
    ) -> Result<Mainline, ProbeError> {
        let node = Node::new(position);
        let current = self.worker.tables();
        let start =
            self.answer_from(&current, P::VARIANT, |tables| LineSearch::start(tables, &node));
        let mut line = start.await?;
        while line.continues() {
            self.answer_from(&current, P::VARIANT, |tables| line.advance(tables)).await?;
        }
        Ok(line.finish())
    }

    /// One raw lookup in a WDL table, with no search.
    #[cfg(feature = "internals")]
    #[doc(hidden)]
    pub async fn stored_wdl<P: TablePosition>(&mut self, position: &P) -> Result<Wdl, ProbeError> {
        let node = Node::new(position);
        self.answer(P::VARIANT, |tables| probe::Lookups::stored_wdl(tables, node.placement())).await
    }

    /// One raw lookup in a DTZ table, with no search. `None` if the side to move is not stored.
    #[cfg(feature = "internals")]
    #[doc(hidden)]
    pub async fn stored_dtz<P: TablePosition>(
        &mut self,
        position: &P,
        wdl: Wdl,
    ) -> Result<Option<Dtz>, ProbeError> {
        let node = Node::new(position);
        self.answer(P::VARIANT, |tables| probe::Lookups::stored_dtz(tables, node.placement(), wdl))
            .await
    }

    /// Answers a question from the tables that are current now.
    #[inline]
    async fn answer<T>(
        &mut self,
        variant: Variant,
        question: impl FnMut(&mut Attempt<'_>) -> Result<T, Stop>,
    ) -> Result<T, ProbeError> {
        let tables = self.worker.tables();
        self.answer_from(&tables, variant, question).await
    }

    /// Makes attempts at `question`, and waits for reads in between, until it is no longer pending.
    #[inline]
    async fn answer_from<T>(
        &mut self,
        tables: &Tables,
        variant: Variant,
        mut question: impl FnMut(&mut Attempt<'_>) -> Result<T, Stop>,
    ) -> Result<T, ProbeError> {
        if self.turn_ends.is_some_and(|end| end <= Instant::now()) {
            // This comes first, since the caller may drop the question at the yield.
            self.turn_ends = Some(Instant::now() + TURN);
            tokio::task::yield_now().await;
        }
        let mut needs = None;
        if let Some(answer) = self.attempt(tables, variant, &mut needs, &mut question)? {
            return Ok(answer);
        }
        // Waiting takes a large future. Boxing it keeps this one small, for the common case in which
        // everything is cached.
        let keep_trying = async {
            let mut waits = Waits::new(self, needs);
            loop {
                waits.wait(self).await?;
                if let Some(answer) =
                    self.attempt(tables, variant, &mut waits.needs, &mut question)?
                {
                    return Ok(answer);
                }
            }
        };
        Box::pin(keep_trying).await
    }

    /// Runs `question` once. Returns `None` if it lacked bytes, which are then noted in `needs`.
    #[inline]
    fn attempt<T>(
        &mut self,
        tables: &Tables,
        variant: Variant,
        needs: &mut Option<Box<Needs>>,
        question: impl FnOnce(&mut Attempt<'_>) -> Result<T, Stop>,
    ) -> Result<Option<T>, ProbeError> {
        let Scratch { codes, peek_buffer } = &mut *self.worker.scratch.borrow_mut();
        let fetcher = Fetcher {
            store: self.worker.store(),
            stamp: self.stamp,
            peeked: None,
            peek_buffer,
            needs,
            part: ROOT,
            cost: &mut self.cost,
            speculating: false,
            error: None,
        };
        // Speculation saves rounds at the price of reads, which pays only if somebody is waiting.
        let speculates =
            fetcher.store.config.speculate != Speculate::Never && self.class == Class::Needed;
        let mut attempt =
            Attempt { variant, endgames: tables.of(variant), codes, fetcher, speculates };
        match question(&mut attempt) {
            Ok(answer) => Ok(Some(answer)),
            Err(Stop::Pending) => Ok(None),
            Err(_) => Err(attempt.fetcher.error.expect("whoever stops a question says why")),
        }
    }
}

impl Drop for Request {
    #[inline]
    fn drop(&mut self) {
        if self.class != Class::LookAhead {
            self.worker.totals.count(self.cost);
        }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("cost", &self.cost).finish_non_exhaustive()
    }
}
