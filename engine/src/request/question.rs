//! The kinds of question as types, so that each way in is written once for all of them.

use std::{future::poll_fn, mem, task::Poll};

use shakmaty::Outcome;
use syzring_syzygy::{
    ProbeError,
    probe::{self, LineSearch, Lookups, Mainline, MoveSearch, Node, Report, Scope},
    table::{Dtz, Stop, TablePosition, Wdl},
};

use super::Request;

pub trait Question: Copy + Send + Sync + 'static {
    type Answer: Send + 'static;

    /// Searches from the start, with the bytes at hand.
    fn attempt<P: TablePosition>(
        self,
        tables: &mut impl Lookups,
        position: &P,
    ) -> Result<Self::Answer, Stop>;

    /// Makes attempts until there is an answer. A large search replaces this, to keep what it has
    /// settled from one attempt to the next.
    #[inline]
    async fn pursue<P: TablePosition>(
        self,
        request: &mut Request,
        position: &P,
    ) -> Result<Self::Answer, ProbeError> {
        request.answer(P::VARIANT, |tables| self.attempt(tables, position)).await
    }
}

#[derive(Clone, Copy)]
pub struct ForWdl;

impl Question for ForWdl {
    type Answer = Wdl;

    #[inline]
    fn attempt<P: TablePosition>(self, tables: &mut impl Lookups, at: &P) -> Result<Wdl, Stop> {
        probe::wdl(tables, &Node::new(at))
    }
}

#[derive(Clone, Copy)]
pub struct ForDtz;

impl Question for ForDtz {
    type Answer = Dtz;

    #[inline]
    fn attempt<P: TablePosition>(self, tables: &mut impl Lookups, at: &P) -> Result<Dtz, Stop> {
        probe::dtz(tables, &Node::new(at))
    }
}

#[derive(Clone, Copy)]
pub struct ForOutcome;

impl Question for ForOutcome {
    type Answer = Outcome;

    fn attempt<P: TablePosition>(self, tables: &mut impl Lookups, at: &P) -> Result<Outcome, Stop> {
        probe::adjudicate(tables, at)
    }
}

#[derive(Clone, Copy)]
pub struct ForReport(pub Scope);

impl Question for ForReport {
    type Answer = Report;

    fn attempt<P: TablePosition>(self, tables: &mut impl Lookups, at: &P) -> Result<Report, Stop> {
        let mut search = MoveSearch::new(at, self.0);
        search.advance(tables).map(|()| search.finish())
    }

    async fn pursue<P: TablePosition>(
        self,
        request: &mut Request,
        position: &P,
    ) -> Result<Report, ProbeError> {
        let (ForReport(scope), earlier_reads) = (self, request.slow_reads);
        let mut search = MoveSearch::new(position, scope);
        request.answer(P::VARIANT, |tables| search.advance(tables)).await?;
        let report = search.finish();
        if request.worker.store().config.look_ahead > 0 && scope.moves {
            let slow_reads = request.slow_reads.wrapping_sub(earlier_reads);
            request.look_ahead(position, scope, &report, slow_reads);
        }
        Ok(report)
    }
}

#[derive(Clone, Copy)]
pub struct ForMainline;

impl Question for ForMainline {
    type Answer = Mainline;

    fn attempt<P: TablePosition>(
        self,
        tables: &mut impl Lookups,
        position: &P,
    ) -> Result<Mainline, Stop> {
        let mut line = LineSearch::start(tables, position)?;
        while line.continues() {
            line.advance(tables)?;
        }
        Ok(line.finish())
    }

    async fn pursue<P: TablePosition>(
        self,
        request: &mut Request,
        position: &P,
    ) -> Result<Mainline, ProbeError> {
        let current = request.worker.seat.tables();
        let start =
            request.answer_from(&current, P::VARIANT, |tables| LineSearch::start(tables, position));
        let mut line = start.await?;
        while line.continues() {
            let mut must_pause = request.is_stepwise;
            poll_fn(|cx| {
                if mem::take(&mut must_pause) {
                    cx.waker().wake_by_ref();
                    return Poll::Pending;
                }
                Poll::Ready(())
            })
            .await;
            request.answer_from(&current, P::VARIANT, |tables| line.advance(tables)).await?;
        }
        Ok(line.finish())
    }
}
