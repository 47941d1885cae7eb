//! Plain calls from plain threads.

use std::{
    fmt,
    path::Path,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use shakmaty::{Board, Color, Outcome, variant::VariantPosition};
use syzring_files::{catalog::Catalog, error::SetupError};
use syzring_syzygy::{
    ProbeError,
    probe::{Mainline, Node, Report, Scope},
    table::{Dtz, Metric, Probeable, Wdl},
};

use super::{Engine, Tablebase, per_thread::PerThread};
use crate::{
    config::Config,
    request::{ForDtz, ForMainline, ForOutcome, ForReport, ForWdl, LookAhead, Question},
};

/// What a [`Prober`] does when an answer needs bytes that are not in memory.
///
/// When the wait is over, the call fails with [`ProbeError::TimedOut`]. Its reads go on, as those of
/// a [prefetch](Engine::prefetch) do, so a later call may find the answer cached.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Starts the reads and returns.
    Never,
    /// Waits for at most this long.
    For(Duration),
    /// Waits until this time.
    Until(Instant),
    /// Waits for the answer.
    Forever,
}

/// Answers on the calling thread, with no runtime. Any number of threads can share one, and clones
/// share everything.
///
/// A question whose bytes are cached takes no lock and makes no system call, unless it starts a
/// [look-ahead](Prober::probe). Any other goes to the threads of an [`Engine`], and the caller
/// [chooses](Wait) whether to wait for it. The questions and their errors are those of
/// [`Request`](crate::Request), but a busy disk refuses none.
#[derive(Clone)]
pub struct Prober {
    engine: Engine,
    threads: Arc<PerThread>,
    leaves_wishes: bool,
}

impl Prober {
    /// Opens the tables of every variant in a folder and its subfolders, with the default settings
    /// and a thread for each core, up to four. For anything else, use [`Engine::prober`].
    ///
    /// # Errors
    ///
    /// If the folder cannot be read or has no tables, or the engine cannot start.
    pub fn open(folder: impl AsRef<Path>) -> Result<Prober, SetupError> {
        let mut catalog = Catalog::new();
        for problem in catalog.add_all_variants(folder).map_err(SetupError::Catalog)?.rejected {
            tracing::warn!("{problem}");
        }
        let threads = thread::available_parallelism().map_or(1, |cores| cores.get().min(4));
        Ok(Tablebase::new(catalog, Config::default())?.spawn(threads)?.prober())
    }

    pub(super) fn new(engine: Engine) -> Prober {
        Prober { engine, threads: Arc::default(), leaves_wishes: true }
    }

    /// A clone whose reads do not go on when a [`Wait`] is over. With [`Wait::Never`] a miss starts
    /// none, which suits a caller who takes each miss to the [engine](Prober::engine) itself. A hit
    /// still keeps [look-ahead](Config::look_ahead) going.
    #[must_use]
    pub fn without_wishes(&self) -> Prober {
        Prober { leaves_wishes: false, ..self.clone() }
    }

    /// See [`Request::wdl`](crate::Request::wdl).
    #[inline]
    pub fn wdl<P: Probeable>(&self, position: &P, wait: Wait) -> Result<Wdl, ProbeError> {
        self.ask(ForWdl, position, wait)
    }

    /// [`Prober::wdl`] for a search that has only the pieces and the side to move, of standard chess
    /// with no castling rights and no en passant square. That spares it setting up a position.
    ///
    /// The result is `None` unless each side has one king, no pawn is on a first or last rank, and
    /// the side that has just moved is not in check.
    #[inline]
    pub fn wdl_of_board(
        &self,
        board: Board,
        turn: Color,
        wait: Wait,
    ) -> Result<Option<Wdl>, ProbeError> {
        let Some(node) = &Node::of_board(board, turn) else { return Ok(None) };
        match self.threads.with(self.tablebase(), |thread| thread.cached_wdl(node))? {
            None => {
                self.ask_the_engine(ForWdl, &node.position().variant_position(), wait).map(Some)
            }
            cached => Ok(cached),
        }
    }

    /// See [`Request::dtz`](crate::Request::dtz).
    #[inline]
    pub fn dtz<P: Probeable>(&self, position: &P, wait: Wait) -> Result<Dtz, ProbeError> {
        self.ask(ForDtz, position, wait)
    }

    /// See [`Request::probe`](crate::Request::probe). On slow disks it may wake one of the engine's
    /// threads, to [look ahead](Config::look_ahead).
    pub fn probe<P: Probeable>(
        &self,
        position: &P,
        scope: Scope,
        wait: Wait,
    ) -> Result<Report, ProbeError> {
        self.ask(ForReport(scope), position, wait)
    }

    /// See [`Request::mainline`](crate::Request::mainline).
    pub fn mainline<P: Probeable>(&self, position: &P, wait: Wait) -> Result<Mainline, ProbeError> {
        self.ask(ForMainline, position, wait)
    }

    /// See [`Request::adjudicate`](crate::Request::adjudicate).
    pub fn adjudicate<P: Probeable>(
        &self,
        position: &P,
        wait: Wait,
    ) -> Result<Outcome, ProbeError> {
        self.ask(ForOutcome, position, wait)
    }

    /// [`Tablebase::covers`] without its lock, for use in a search.
    #[inline]
    pub fn covers<P: Probeable>(&self, position: &P, metric: Metric) -> bool {
        let position = position.variant_position();
        self.threads.with(self.tablebase(), |thread| thread.tables().covers(&position, metric))
    }

    /// The threads behind it, which also take [many positions at once](Engine::wdl_all).
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The tables and caches behind it.
    #[inline]
    pub fn tablebase(&self) -> &Tablebase {
        self.engine.tablebase()
    }

    #[inline]
    fn ask<Q: Question>(
        &self,
        question: Q,
        position: &impl Probeable,
        wait: Wait,
    ) -> Result<Q::Answer, ProbeError> {
        let position = &*position.variant_position();
        self.threads.with(self.tablebase(), |thread| {
            let Some(answer) = thread.cached(question, position)? else {
                return self.ask_the_engine(question, position, wait);
            };
            // What look-ahead has made quick needs a look-ahead too, or the chain would break.
            let plan = |report| LookAhead::plan(thread, position, report, 0, true);
            if let Some(look_ahead) = Q::report_with_moves(&answer).and_then(plan) {
                let _ = self.engine.send(async |local| look_ahead.start(local.worker()));
            }
            Ok(answer)
        })
    }

    #[cold]
    fn ask_the_engine<Q: Question>(
        &self,
        question: Q,
        position: &VariantPosition,
        wait: Wait,
    ) -> Result<Q::Answer, ProbeError> {
        // Each of these holds up a thread, which bounds their number.
        let call = || {
            let position = position.clone();
            self.engine.call(async move |it| it.never_refused().ask(question, &position).await)
        };
        let deadline = match wait {
            Wait::Never => None,
            Wait::Until(deadline) => Some(deadline),
            Wait::For(longest) => match Instant::now().checked_add(longest) {
                None => return call().wait(),
                deadline => deadline,
            },
            Wait::Forever => return call().wait(),
        };
        if let Some(deadline) = deadline.filter(|&deadline| deadline > Instant::now()) {
            match call().wait_until(deadline) {
                Err(ProbeError::TimedOut) => {}
                answer => return answer,
            }
        }
        if self.leaves_wishes {
            self.engine.wish(question, position)?;
        }
        Err(ProbeError::TimedOut)
    }
}

impl fmt::Debug for Prober {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prober").field("engine", &self.engine).finish_non_exhaustive()
    }
}
