//! The questions about one position, and their answers as plain Python values.

use pyo3::prelude::*;
use syzring_engine::{
    Dtz, Mainline, MoveReport, ProbeError, Prober, Report, Request, Scope, Wait, Wdl,
    shakmaty::{CastlingMode, Color, Move, Outcome, variant::VariantPosition},
};

use crate::{errors::Failure, position::Detail};

#[derive(Clone, Copy)]
#[pyclass(frozen, from_py_object, module = "syzring._native", rename_all = "UPPERCASE")]
pub enum Question {
    Wdl,
    Dtz,
    Moves,
    Mainline,
    Outcome,
}

/// The tuples have the fields of the classes in `_results.py`, with each move in UCI.
#[derive(IntoPyObject)]
pub enum Answer {
    Number(i32),
    Moves(Vec<RankedMove>),
    Mainline(i32, Vec<(String, String, i32)>, Option<bool>),
    Outcome(&'static str),
}

type RankedMove = (String, String, Option<i32>, Option<i32>, &'static str);

impl Question {
    pub fn detail(self) -> Detail {
        match self {
            Question::Wdl | Question::Dtz => Detail::Pieces,
            Question::Moves | Question::Mainline => Detail::Clock,
            Question::Outcome => Detail::Game,
        }
    }

    /// Answers from memory, or else returns `None`.
    #[inline]
    pub fn ask_now(
        self,
        prober: &Prober,
        position: &VariantPosition,
    ) -> Option<Result<Answer, Failure>> {
        let answer = match self {
            Question::Wdl => prober.wdl(position, Wait::Never).map(of_wdl),
            Question::Dtz => prober.dtz(position, Wait::Never).map(of_dtz),
            Question::Moves => prober.probe(position, Scope::FULL, Wait::Never).map(of_report),
            Question::Mainline => prober.mainline(position, Wait::Never).map(of_mainline),
            Question::Outcome => prober.adjudicate(position, Wait::Never).map(of_outcome),
        };
        match answer {
            Err(ProbeError::TimedOut) => None,
            answer => Some(answer.map_err(Failure::Probe).flatten()),
        }
    }

    /// Asks on one of the engine's threads.
    pub async fn ask(
        self,
        mut request: Request,
        position: &VariantPosition,
    ) -> Result<Answer, Failure> {
        match self {
            Question::Wdl => of_wdl(request.wdl(position).await?),
            Question::Dtz => of_dtz(request.dtz(position).await?),
            Question::Moves => of_report(request.probe(position, Scope::FULL).await?),
            Question::Mainline => of_mainline(request.mainline(position).await?),
            Question::Outcome => of_outcome(request.adjudicate(position).await?),
        }
    }
}

pub fn uci(mv: Move) -> String {
    mv.to_uci(CastlingMode::Standard).to_string()
}

fn of_wdl(wdl: Wdl) -> Result<Answer, Failure> {
    Ok(Answer::Number(wdl.into()))
}

fn of_dtz(dtz: Dtz) -> Result<Answer, Failure> {
    Ok(Answer::Number(dtz.plies))
}

/// Fails where `probe_wdl` would.
fn of_report(report: Report) -> Result<Answer, Failure> {
    if let (None, Some(why)) = (report.position.wdl, report.position.uncovered) {
        return Err(Failure::Uncovered(why));
    }
    let ranked = |MoveReport { mv, san, after, .. }| {
        let (wdl, dtz) = (after.wdl.map(i32::from), after.dtz.map(|dtz| dtz.plies));
        (uci(mv), san.to_string(), wdl, dtz, after.category.name())
    };
    Ok(Answer::Moves(report.moves.into_iter().map(ranked).collect()))
}

fn of_mainline(line: Mainline) -> Result<Answer, Failure> {
    let steps = line.steps.iter().map(|step| (uci(step.mv), step.san.to_string(), step.dtz.plies));
    Ok(Answer::Mainline(line.dtz.plies, steps.collect(), line.winner.map(Color::is_white)))
}

fn of_outcome(outcome: Outcome) -> Result<Answer, Failure> {
    Ok(Answer::Outcome(outcome.as_str()))
}
