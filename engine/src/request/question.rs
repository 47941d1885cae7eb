//! The kinds of question as types, so that each way in is written once for all of them.
//!
//! Nothing here is generic over the position. So the search is compiled once for each variant, in
//! this crate, and not again in each program that asks.

use shakmaty::{Outcome, variant::VariantPosition};
use syzring_syzygy::{
    probe::{self, LineSearch, Mainline, MoveSearch, Node, Report, Scope},
    table::{Dtz, Stop, TablePosition, Wdl},
};

use super::{Cost, Worker, lookup::Attempt};

pub trait Question: Copy + Send + Sync + 'static {
    type Answer: Send + 'static;

    /// Begins the search for a position of a variant that has tables.
    fn search(self, position: &VariantPosition) -> impl Search<Self::Answer>;

    /// The answers that are quicker to find together, as far as memory has them.
    fn cached_all(_: &Worker, _: &[VariantPosition]) -> Vec<Option<Self::Answer>> {
        Vec::new()
    }

    /// The report in an answer, if it has moves from which to look ahead.
    fn report_with_moves(_: &Self::Answer) -> Option<&Report> {
        None
    }
}

/// Each call is one attempt, which goes on from what the earlier ones have settled. It returns
/// `None` when a step is done and another follows, such as the next move of a line.
pub trait Search<T>: FnMut(&mut Attempt<'_>) -> Result<Option<T>, Stop> {}

impl<T, F: FnMut(&mut Attempt<'_>) -> Result<Option<T>, Stop>> Search<T> for F {}

/// Evaluates an expression with the position in its own type.
macro_rules! with_own_type {
    ($position:ident => $body:expr) => {
        match $position {
            VariantPosition::Chess($position) => $body,
            VariantPosition::Atomic($position) => $body,
            VariantPosition::Antichess($position) => $body,
            _ => unreachable!("a question is asked only about a variant that has tables"),
        }
    };
}

/// Declares a question that is so small that each attempt starts afresh.
macro_rules! small_question {
    ($name:ident -> $answer:ty = |$tables:ident, $position:ident| $body:expr $(, $more:item)?) => {
        #[derive(Clone, Copy)]
        pub struct $name;

        impl Question for $name {
            type Answer = $answer;

            #[inline]
            fn search(self, position: &VariantPosition) -> impl Search<$answer> {
                fn attempt(
                    $tables: &mut Attempt<'_>,
                    $position: &VariantPosition,
                ) -> Result<$answer, Stop> {
                    with_own_type!($position => $body)
                }
                move |tables: &mut Attempt<'_>| attempt(tables, position).map(Some)
            }

            $($more)?
        }
    };
}

small_question!(ForWdl -> Wdl = |tables, at| probe::wdl(tables, &Node::new(at), None),
    fn cached_all(Worker { thread, .. }: &Worker, positions: &[VariantPosition]) -> Vec<Option<Wdl>> {
        let mut cost = Cost::default();
        let results = thread.cached_wdl_all(&Vec::from_iter(positions), &mut cost);
        thread.totals.count_work(cost);
        results
    }
);
small_question!(ForDtz -> Dtz = |tables, at| probe::dtz(tables, &Node::new(at)));
small_question!(ForOutcome -> Outcome = |tables, at| probe::adjudicate(tables, at));
small_question!(ForDiskOrder -> u128 = |tables, at| tables.disk_order(&Node::new(at)));

#[derive(Clone, Copy)]
pub struct ForReport(pub Scope);

impl Question for ForReport {
    type Answer = Report;

    fn search(self, position: &VariantPosition) -> impl Search<Report> {
        fn of(position: &impl TablePosition, scope: Scope) -> Box<dyn Search<Report>> {
            let mut search = Some(MoveSearch::new(position, scope));
            Box::new(move |tables: &mut Attempt<'_>| {
                search.iter_mut().try_for_each(|search| search.advance(tables))?;
                Ok(search.take().map(MoveSearch::finish))
            })
        }
        with_own_type!(position => of(position, self.0))
    }

    fn report_with_moves(report: &Report) -> Option<&Report> {
        report.scope.moves.then_some(report)
    }
}

#[derive(Clone, Copy)]
pub struct ForMainline;

impl Question for ForMainline {
    type Answer = Mainline;

    fn search(self, position: &VariantPosition) -> impl Search<Mainline> {
        fn of<P: TablePosition>(position: &P) -> Box<dyn Search<Mainline> + '_> {
            let mut line = None::<LineSearch<P>>;
            Box::new(move |tables: &mut Attempt<'_>| {
                match &mut line {
                    None => line = Some(LineSearch::start(tables, position)?),
                    Some(line) => line.advance(tables)?,
                }
                Ok(line.take_if(|line| !line.continues()).map(LineSearch::finish))
            })
        }
        with_own_type!(position => of(position))
    }
}
