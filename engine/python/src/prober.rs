//! A running engine.

use std::time::{Duration, Instant};

use futures_util::FutureExt;
use pyo3::{
    exceptions::PyValueError,
    prelude::*,
    types::{PyDict, PyIterator},
};
use syzring_engine::{
    self as engine, Call, Metric, ProbeError, Scope, shakmaty::variant::VariantPosition,
};

use crate::{
    columns,
    errors::Failure,
    fork::LeakedByForks,
    position::{Detail, Rules},
    question::{Answer, Question},
    waiting::{self, Pending},
};

#[pyclass(frozen, module = "syzring._native")]
pub struct Prober {
    rules: Rules,
    inner: LeakedByForks<engine::Prober>,
    without_wishes: LeakedByForks<engine::Prober>,
}

#[pymethods]
impl Prober {
    /// Answers, and holds the GIL only for as long as a cached lookup takes. With `wish`, the reads go
    /// on after a timeout. They never do after Ctrl-C.
    #[pyo3(signature = (question, board, timeout, wish = true))]
    fn ask(
        &self,
        question: Question,
        board: &Bound<'_, PyAny>,
        timeout: Option<f64>,
        wish: bool,
    ) -> PyResult<Answer> {
        let (py, deadline) = (board.py(), deadline_after(timeout)?);
        let position = match self.rules.position(board, question.detail()) {
            Err(Failure::SuicidePawns) if matches!(question, Question::Outcome) => {
                return Ok(Answer::Outcome("*"));
            }
            position => position?,
        };
        if deadline.is_none_or(|it| it > Instant::now()) {
            if let Some(answer) = self.ask_now(py, question, &position, false)? {
                return Ok(answer);
            }
            match waiting::block_on(py, self.call(question, position.clone(), deadline))? {
                Err(Failure::Probe(ProbeError::TimedOut)) => {}
                answer => return Ok(answer?),
            }
        }
        let last_try = self.ask_now(py, question, &position, wish)?;
        Ok(last_try.ok_or(Failure::Probe(ProbeError::TimedOut))?)
    }

    /// Prepares a question for an event loop, which must bound their number.
    fn begin(&self, question: Question, board: &Bound<'_, PyAny>) -> PyResult<Pending> {
        Ok(Pending::new(
            self.call(question, self.rules.position(board, question.detail())?, None).boxed(),
        )?)
    }

    fn columns<'py>(
        &self,
        boards: Bound<'py, PyIterator>,
        dtz: bool,
        best_move: bool,
        timeout: Option<f64>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let scope = Scope { moves: best_move, metric: metric(dtz || best_move) };
        columns::probe(self.inner.engine(), self.rules, boards, scope, deadline_after(timeout)?)
    }

    fn covers(&self, board: &Bound<'_, PyAny>, dtz: bool) -> Result<bool, Failure> {
        match self.rules.position(board, Detail::Pieces) {
            Ok(position) => Ok(self.inner.covers(&position, metric(dtz))),
            Err(failure) if failure.is_bad_input() => Err(failure),
            Err(_) => Ok(false),
        }
    }

    fn max_pieces(&self) -> usize {
        self.inner.tablebase().max_pieces(self.rules.variant)
    }
}

impl Prober {
    pub fn new(rules: Rules, prober: engine::Prober) -> Prober {
        let without_wishes = LeakedByForks::new(prober.without_wishes());
        Prober { rules, inner: LeakedByForks::new(prober), without_wishes }
    }

    #[inline]
    fn ask_now(
        &self,
        py: Python<'_>,
        question: Question,
        position: &VariantPosition,
        wish: bool,
    ) -> Result<Option<Answer>, Failure> {
        let prober = if wish { &self.inner } else { &self.without_wishes };
        let ask_now = || question.ask_now(prober, position);
        match if let Question::Mainline = question { py.detach(ask_now) } else { ask_now() } {
            Some(Err(Failure::Probe(error @ ProbeError::MissingTable { .. })))
                if self.max_pieces() == 0 =>
            {
                Err(Failure::NoTables(error))
            }
            cached => cached.transpose(),
        }
    }

    fn call(
        &self,
        question: Question,
        position: VariantPosition,
        deadline: Option<Instant>,
    ) -> impl Future<Output = Result<Answer, Failure>> + use<> {
        let ask = async move |request: engine::Request| {
            Ok(question.ask(request.never_refused(), &position).await)
        };
        let call = deadline.into_iter().fold(self.inner.engine().call(ask), Call::deadline);
        async { call.await? }
    }
}

fn metric(dtz: bool) -> Metric {
    if dtz { Metric::Dtz } else { Metric::Wdl }
}

/// A time that has run out counts as 0, and one too long for the clock as none.
#[inline]
fn deadline_after(seconds: Option<f64>) -> PyResult<Option<Instant>> {
    if seconds.is_some_and(f64::is_nan) {
        return Err(PyValueError::new_err("the timeout must be a number of seconds, not NaN"));
    }
    let timeout = seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds.max(0.0)).ok());
    Ok(timeout.and_then(|timeout| Instant::now().checked_add(timeout)))
}
