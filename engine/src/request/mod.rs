//! Answers a question by running the search repeatedly, until it has all the bytes that it needs.
//!
//! Each run is an *attempt*. An attempt never waits: it notes the segments that it lacks, and gets
//! as far as it can without them. The request then submits all those reads together, sleeps until
//! something arrives, and makes the next attempt.
//!
//! One miss passes through these files, and back up again:
//!
//! | File | Its part |
//! |---|---|
//! | [`question`] | runs the search |
//! | [`lookup`], [`quiet_moves`], [`together`] | turn one position into a value from its table, or many at once |
//! | [`source`] | chooses which of the table's files to take bytes from |
//! | [`fetch`] | gets the bytes of one file, or notes in the [`Miss`] that they are lacking |
//! | [`wait`] | tells each [device](crate::store::Device) what is lacking, and takes what arrives |

mod ahead;
mod cost;
mod fetch;
mod lookup;
mod miss;
mod prefixes;
mod question;
mod quiet_moves;
mod source;
mod thread;
mod time_slice;
mod timeline;
mod together;
mod wait;
mod worker;

use std::{
    fmt,
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

pub use ahead::LookAhead;
pub use cost::{Cost, ReadTrace, ThreadTotals};
pub use prefixes::check_after_each_load;
pub use question::{ForDtz, ForMainline, ForOutcome, ForReport, ForWdl, Question};
use shakmaty::{Outcome, variant::VariantPosition};
use syzring_syzygy::{
    ProbeError,
    probe::{Lookups, Mainline, Node, Report, Scope},
    table::{Dtz, Probeable, Stop, TablePosition, Variant, Wdl},
};
pub use thread::ThreadState;
pub use time_slice::TimeSlice;
pub use timeline::{Delay, Timeline};
pub use worker::Worker;

use self::{cost::Trace, lookup::Attempt, miss::Miss, question::ForDiskOrder};
use crate::{
    schedule::Class,
    store::{Inbox, Stamp, Tables, now},
};

/// Asks questions on a [`LocalEngine`](crate::LocalEngine), and accounts for what they cost.
///
/// If all that a question needs is cached, its future is ready at the first poll, without a system
/// call, unless it [yields](crate::Engine::call). Dropping the future cancels the reads that have
/// not started. Each question uses the tables as they are when it begins, so a request can be kept
/// across [reloads](crate::Tablebase::reload).
///
/// # Errors
///
/// Every question can fail with [`ProbeError::Corrupt`], [`ProbeError::Contradiction`] or
/// [`ProbeError::Read`] if a table that it needs is bad, with [`ProbeError::Unreachable`],
/// [`ProbeError::Overloaded`] and [`ProbeError::TimedOut`], and with [`ProbeError::Variant`]. All but
/// [`Request::probe`] and [`Request::adjudicate`] also fail for a position that the tables do not
/// cover, with [`ProbeError::Castling`], [`ProbeError::TooManyPieces`] or
/// [`ProbeError::MissingTable`].
pub struct Request {
    worker: Rc<Worker>,
    stamp: Stamp,
    options: Options,
    /// This is set if the request must see to it that the thread's other tasks run.
    time_slice: Option<TimeSlice>,
    /// The numbers of the devices that have taken it on.
    admitted_by: Vec<u64>,
    cost: Cost,
    /// How many of its reads were of a table on a slow device.
    slow_reads: u32,
    trace: Option<Box<Trace>>,
    /// The first wait turns this into `timeline`.
    get_timeline: Option<Box<dyn FnOnce() -> Arc<Timeline>>>,
    timeline: Option<Arc<Timeline>>,
}

/// What is chosen for a request before it asks.
struct Options {
    /// The class of the reads that it needs for certain.
    class: Class,
    /// It stands in line as if it had arrived this much later.
    delay: Duration,
    deadline: Option<Instant>,
    is_cached_only: bool,
    /// Whether a busy device may turn it away.
    may_be_refused: bool,
    /// Whether a probe may start a look-ahead.
    looks_ahead: bool,
    /// Whether a mainline returns to its caller before each move.
    is_stepwise: bool,
    /// Whether the engine makes it by itself, so that the totals leave it out.
    is_background: bool,
}

impl Options {
    /// For a question for which somebody is waiting.
    const USUAL: Options = Options {
        class: Class::Needed,
        delay: Duration::ZERO,
        deadline: None,
        is_cached_only: false,
        may_be_refused: true,
        looks_ahead: true,
        is_stepwise: false,
        is_background: false,
    };
}

impl Request {
    #[inline]
    pub(crate) fn new(worker: Rc<Worker>) -> Request {
        Request {
            stamp: worker.thread.next_stamp(),
            worker,
            options: Options::USUAL,
            time_slice: None,
            admitted_by: Vec::new(),
            cost: Cost::default(),
            slow_reads: 0,
            trace: None,
            get_timeline: None,
            timeline: None,
        }
    }

    /// One that the engine makes by itself.
    fn background(worker: Rc<Worker>, class: Class) -> Request {
        let mut request = Request::new(worker);
        request.options =
            Options { class, looks_ahead: false, is_background: true, ..Options::USUAL };
        request
    }

    /// Makes it yield now and then between questions, even if it never has to wait for a read.
    pub(crate) fn sharing_its_thread(mut self) -> Request {
        self.time_slice = Some(TimeSlice::begin());
        self
    }

    pub(crate) fn without_look_ahead(mut self) -> Request {
        self.options.looks_ahead = false;
        self
    }

    /// Marks it as bulk work, for which nobody is waiting.
    ///
    /// While a device has other requests, all those of this kind together get a sixth of it. They
    /// are refused only if thousands are waiting, and never cause another's refusal.
    #[must_use]
    pub fn batch(mut self) -> Request {
        self.options.class = Class::Batch;
        self.without_look_ahead()
    }

    /// Has it wait however busy the devices are. Keep a bounded number of such requests going.
    #[must_use]
    pub fn never_refused(mut self) -> Request {
        self.options.may_be_refused = false;
        self
    }

    /// Has a [mainline](Request::mainline) wake its task and be pending once before each move, so
    /// that the caller can share the thread. Otherwise a cached line holds it for milliseconds.
    #[must_use]
    pub fn stepwise(mut self) -> Request {
        self.options.is_stepwise = true;
        self
    }

    /// Gives up waiting for reads at this time, and starts none after it. A cached answer is given
    /// however late it is. There is no deadline unless you set one.
    #[must_use]
    pub fn deadline(mut self, deadline: Instant) -> Request {
        self.options.deadline = Some(deadline);
        self
    }

    /// Answers from memory alone. A question that would need a read starts none, and fails at once
    /// with [`ProbeError::TimedOut`].
    #[must_use]
    pub fn cached_only(mut self) -> Request {
        self.options.is_cached_only = true;
        self.without_look_ahead()
    }

    /// Whether it is [cached only](Request::cached_only), as in a first attempt of
    /// [`Engine::call_all`](crate::Engine::call_all). Work that must not be repeated can wait for the second.
    pub fn is_cached_only(&self) -> bool {
        self.options.is_cached_only
    }

    /// Lets a request that was [cached only](Request::cached_only) start reads.
    pub(crate) fn allow_reads(&mut self) {
        self.options.is_cached_only = false;
    }

    /// Records each read from now on, for [`Request::trace`].
    #[must_use]
    pub fn traced(mut self) -> Request {
        self.trace = Some(Box::new(Trace { start: now(), reads: Vec::new() }));
        self
    }

    /// Notes its waits in a [`Timeline`], which tells why it was slow even if it is dropped. It calls
    /// `get` when it first has to wait, so a request that is answered from memory needs none.
    #[must_use]
    pub fn timed(mut self, get: impl FnOnce() -> Arc<Timeline> + 'static) -> Request {
        self.get_timeline = Some(Box::new(get));
        self
    }

    /// The timeline of a [timed](Request::timed) request, once it has had to wait.
    pub fn timeline(&self) -> Option<&Arc<Timeline>> {
        self.timeline.as_ref()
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
    pub async fn wdl<P: Probeable>(&mut self, position: &P) -> Result<Wdl, ProbeError> {
        self.ask(ForWdl, position).await
    }

    /// [`Request::wdl`] for each of many positions, as far as memory has the answers. It starts no
    /// read and does not yield, so ask again by itself about a position that gets `None`.
    ///
    /// From a few dozen unrelated positions on, this takes much less time than one question for each.
    pub fn cached_wdl_all(&mut self, positions: &[&VariantPosition]) -> Vec<Option<Wdl>> {
        self.worker.thread.cached_wdl_all(positions, &mut self.cost)
    }

    /// A position's distance to a zeroing move.
    pub async fn dtz<P: Probeable>(&mut self, position: &P) -> Result<Dtz, ProbeError> {
        self.ask(ForDtz, position).await
    }

    /// A position and its legal moves, best first. What no table covers is left unknown.
    pub async fn probe<P: Probeable>(
        &mut self,
        position: &P,
        scope: Scope,
    ) -> Result<Report, ProbeError> {
        self.ask(ForReport(scope), position).await
    }

    /// The DTZ-optimal line from a position.
    ///
    /// Each move takes a new place in the disks' queues, so a long line holds nobody up.
    pub async fn mainline<P: Probeable>(&mut self, position: &P) -> Result<Mainline, ProbeError> {
        self.ask(ForMainline, position).await
    }

    /// How the game ends under best play and the 50-move rule, counting the halfmove clock.
    ///
    /// [`Outcome::Unknown`] means that play must go on: the tables do not cover the position, or
    /// their rounding hides whether the win comes in time. A finished game needs no table, nor does
    /// one whose clock has reached 100.
    pub async fn adjudicate<P: Probeable>(&mut self, position: &P) -> Result<Outcome, ProbeError> {
        self.ask(ForOutcome, position).await
    }

    /// A key by which positions sort as their values lie in the WDL tables, so that probing them in
    /// that order sweeps each file once. It reads only the table's header.
    pub async fn disk_order(&mut self, position: &impl Probeable) -> Result<u128, ProbeError> {
        self.ask(ForDiskOrder, position).await
    }

    /// One raw lookup in a WDL table, for tools that examine tables. With no search, this is not the
    /// position's result.
    pub async fn stored_wdl<P: TablePosition>(&mut self, position: &P) -> Result<Wdl, ProbeError> {
        let (node, tables) = (Node::new(position), self.worker.thread.tables());
        self.step(&tables, P::VARIANT, |tables| tables.stored_wdl(node.placement())).await
    }

    /// The same in a DTZ table. It is `None` if the side to move is not stored.
    pub async fn stored_dtz<P: TablePosition>(
        &mut self,
        position: &P,
        wdl: Wdl,
    ) -> Result<Option<Dtz>, ProbeError> {
        let (node, tables) = (Node::new(position), self.worker.thread.tables());
        self.step(&tables, P::VARIANT, |tables| tables.stored_dtz(node.placement(), wdl)).await
    }

    /// Answers a question from the tables that are current now.
    #[inline]
    pub(crate) async fn ask<Q: Question>(
        &mut self,
        question: Q,
        position: &impl Probeable,
    ) -> Result<Q::Answer, ProbeError> {
        let position = &*position.variant_position();
        let variant = position.variant().try_into().map_err(ProbeError::Variant)?;
        let (tables, earlier_reads) = (self.worker.thread.tables(), self.slow_reads);
        let mut search = question.search(position);
        let answer = loop {
            match self.step(&tables, variant, &mut search).await? {
                Some(answer) => break answer,
                // Unlike tokio's, this yield is ready again at once.
                None if self.options.is_stepwise => futures_lite::future::yield_now().await,
                None => {}
            }
        };
        if let Some(report) = Q::report_with_moves(&answer) {
            self.look_ahead(position, report, self.slow_reads.wrapping_sub(earlier_reads));
        }
        Ok(answer)
    }

    /// Makes attempts at one step of a search, and waits for reads in between, until it is no longer
    /// pending.
    #[inline]
    async fn step<T>(
        &mut self,
        tables: &Tables,
        variant: Variant,
        mut search: impl FnMut(&mut Attempt<'_>) -> Result<T, Stop>,
    ) -> Result<T, ProbeError> {
        if let Some(time_slice) = &mut self.time_slice {
            time_slice.yield_if_over().await;
        }
        let mut attempt = |Request { worker, stamp, options, cost, .. }: &mut Request,
                           miss: &mut _| {
            worker.thread.attempt(
                (*stamp, options.class),
                cost,
                (tables, variant),
                miss,
                &mut search,
            )
        };
        let mut miss = None::<Box<Miss>>;
        loop {
            match attempt(self, &mut miss)? {
                Some(found) => return Ok(found),
                None if self.options.is_cached_only => return Err(ProbeError::TimedOut),
                // Waiting takes a large future. Boxing it keeps this one small, for the common case
                // in which everything is cached.
                None => Box::pin(miss.get_or_insert_default().wait(self)).await?,
            }
        }
    }

    /// A new place in the devices' lines.
    fn new_inbox(&self) -> Arc<Inbox> {
        let (ticket, home) = (self.worker.store().ticket(), self.worker.reader.mailbox());
        let Options { class, delay, deadline, .. } = self.options;
        Arc::new(Inbox::new(ticket, self.stamp, class, home, now() + delay, deadline))
    }
}

impl Drop for Request {
    #[inline]
    fn drop(&mut self) {
        if !self.options.is_background {
            self.worker.thread.totals.count(self.cost);
        }
    }
}

impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request").field("cost", &self.cost()).finish_non_exhaustive()
    }
}
