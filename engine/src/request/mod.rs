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
//! - [`fetch`] gets the bytes of one file, or notes in [`waits`] that they are lacking.

mod cost;
mod fetch;
mod lookup;
mod source;
mod waits;
mod worker;

use std::{fmt, rc::Rc, time::Instant};

pub use cost::{Cost, ReadTrace, ThreadTotals};
pub use worker::Worker;

use self::{
    fetch::Fetcher,
    lookup::Attempt,
    waits::{Trace, Waits},
    worker::Scratch,
};
use crate::{
    error::ProbeError,
    probe::{self, LineSearch, Mainline, MoveSearch, Node, Report, Scope},
    store::{Stamp, Tables},
    table::{Dtz, Stop, TablePosition, Variant, Wdl},
};

/// Asks questions on a [`LocalEngine`](crate::LocalEngine), and accounts for what they cost.
///
/// If all that a question needs is cached, its future is ready at the first poll, without a system
/// call. Dropping the future cancels the reads that have not started. Each question uses the tables
/// as they are when it begins, so a request can be kept across [reloads](crate::Tablebase::reload).
///
/// # Errors
///
/// Every question can fail with [`ProbeError::Corrupt`] or [`ProbeError::Read`] if a table that
/// it needs is bad, with [`ProbeError::Overloaded`], and with [`ProbeError::TimedOut`]. All but
/// [`Request::probe`] also fail for a position that the tables do not cover, with
/// [`ProbeError::Castling`], [`ProbeError::TooManyPieces`] or [`ProbeError::MissingTable`].
pub struct Request {
    worker: Rc<Worker>,
    stamp: Stamp,
    deadline: Option<Instant>,
    cost: Cost,
    trace: Option<Box<Trace>>,
}

impl Request {
    #[inline]
    pub(crate) fn new(worker: Rc<Worker>) -> Request {
        let stamp = worker.next_stamp();
        Request { worker, stamp, deadline: None, cost: Cost::default(), trace: None }
    }

    /// Gives up waiting for reads at this time.
    #[must_use]
    pub fn deadline(mut self, deadline: Instant) -> Request {
        self.deadline = Some(deadline);
        self
    }

    /// Records each read from now on, for [`Request::trace`].
    #[must_use]
    pub fn traced(mut self) -> Request {
        self.trace = Some(Box::new(Trace { start: Instant::now(), reads: Vec::new() }));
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
        let mut search = MoveSearch::new(position, scope);
        self.answer(P::VARIANT, |tables| search.advance(tables)).await?;
        Ok(search.finish())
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
        let (mut waits, earlier_rounds) = (None, self.cost.rounds);
        loop {
            if let Some(answer) = self.attempt(tables, variant, &mut waits, &mut question)? {
                return Ok(answer);
            }
            let waits = waits.as_mut().expect("a pending question has asked for something");
            // The wait has a large future. Boxing it keeps this one small, for the common case in
            // which everything is cached.
            Box::pin(self.wait(waits, earlier_rounds)).await?;
        }
    }

    /// Runs `question` once. Returns `None` if it lacked bytes, which are then noted in `waits`.
    #[inline]
    fn attempt<T>(
        &mut self,
        tables: &Tables,
        variant: Variant,
        waits: &mut Option<Box<Waits>>,
        question: impl FnOnce(&mut Attempt<'_>) -> Result<T, Stop>,
    ) -> Result<Option<T>, ProbeError> {
        let Scratch { codes, peek_buffer } = &mut *self.worker.scratch.borrow_mut();
        let fetcher = Fetcher {
            store: self.worker.store(),
            stamp: self.stamp,
            peeked: None,
            peek_buffer,
            waits,
            cost: &mut self.cost,
            speculating: false,
            error: None,
        };
        let mut attempt = Attempt { variant, endgames: tables.of(variant), codes, fetcher };
        match question(&mut attempt) {
            Ok(answer) => Ok(Some(answer)),
            Err(Stop::Pending) => Ok(None),
            Err(_) => Err(attempt.fetcher.error.expect("whoever stops a question says why")),
        }
    }

    /// Submits the reads that the last attempt asked for, and waits until another attempt is worth
    /// making. `earlier_rounds` is the number of rounds that this request's earlier questions took.
    async fn wait(&mut self, waits: &mut Waits, earlier_rounds: u32) -> Result<(), ProbeError> {
        let driver = &*self.worker.driver;
        // A busy device may refuse only a request that has not read from a table yet. Refusing one
        // later would waste the reads that it has already cost.
        let may_refuse = self.cost.rounds == 0;
        if !waits.submit(self.worker.store(), driver, may_refuse)? {
            return Ok(());
        }
        let arrival =
            waits.receive(driver, &mut self.cost, earlier_rounds, self.trace.as_deref_mut());
        let Some(deadline) = self.deadline else {
            arrival.await;
            return Ok(());
        };
        tokio::time::timeout_at(deadline.into(), arrival).await.map_err(|_| ProbeError::TimedOut)
    }
}

impl Drop for Request {
    #[inline]
    fn drop(&mut self) {
        self.worker.totals.count(self.cost);
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("cost", &self.cost).finish_non_exhaustive()
    }
}
