//! Which exception each failure becomes.
//!
//! `get_wdl` and `get_dtz` take a `KeyError` to mean that the tables do not cover a position. So a
//! damaged file or a failed read must never be one.

use std::io;

use pyo3::{
    PyErr,
    exceptions::{
        PyConnectionError, PyKeyError, PyOSError, PyTimeoutError, PyTypeError, PyValueError,
    },
    import_exception,
};
use syzring_engine::{CatalogError, ProbeError, SetupError, Uncovered, fen::InvalidPosition};

import_exception!(chess.syzygy, MissingTableError);
import_exception!(syzring._results, IllegalPositionError);

/// Why one position has no answer.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("expected a chess.Board or a FEN, not {0}")]
    Type(String),
    #[error("the tablebase is for {ours}, and the board is for {theirs}")]
    OtherVariant { ours: &'static str, theirs: String },
    #[error("suicide chess is supported only without pawns")]
    SuicidePawns,
    #[error("{0}: the tablebase is closed, or found no WDL tables (subfolders are not searched)")]
    NoTables(ProbeError),
    #[error(transparent)]
    Invalid(#[from] InvalidPosition),
    #[error("the tables have no answer: {0}")]
    Uncovered(Uncovered),
    #[error("{0}{path}", path = .0.path().map_or(String::new(), |it| format!(" ({})", it.display())))]
    Probe(#[from] ProbeError),
}

impl Failure {
    /// Whether the caller has passed something that is no position at all.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Failure::Type(_) | Failure::Invalid(InvalidPosition::Fen(_)))
    }
}

impl From<Failure> for PyErr {
    #[cold]
    fn from(failure: Failure) -> PyErr {
        let exception = match failure {
            Failure::Type(_) => PyTypeError::new_err,
            Failure::Invalid(InvalidPosition::Illegal(_)) => IllegalPositionError::new_err,
            Failure::Invalid(_) => PyValueError::new_err,
            Failure::SuicidePawns
            | Failure::NoTables(_)
            | Failure::Uncovered(Uncovered::MissingTable(_))
            | Failure::Probe(ProbeError::MissingTable { .. }) => MissingTableError::new_err,
            Failure::OtherVariant { .. }
            | Failure::Uncovered(_)
            | Failure::Probe(ProbeError::Castling | ProbeError::TooManyPieces) => {
                PyKeyError::new_err
            }
            Failure::Probe(ProbeError::TimedOut) => PyTimeoutError::new_err,
            Failure::Probe(ProbeError::Unreachable { .. }) => PyConnectionError::new_err,
            Failure::Probe(_) => PyOSError::new_err,
        };
        exception(failure.to_string())
    }
}

pub fn of_setup(error: SetupError) -> PyErr {
    match error {
        SetupError::Config(why) => PyValueError::new_err(why),
        _ => PyOSError::new_err(error.to_string()),
    }
}

/// An `OSError`, of the subclass that fits the cause.
pub fn of_catalog(error: CatalogError) -> PyErr {
    let kind = match &error {
        CatalogError::Unreadable { cause, .. } => cause.kind(),
        _ => io::ErrorKind::NotFound,
    };
    match kind {
        io::ErrorKind::HostUnreachable => PyConnectionError::new_err(error.to_string()),
        _ => io::Error::new(kind, error.to_string()).into(),
    }
}
