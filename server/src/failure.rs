//! Every way in which a request can fail, with its HTTP status and its log level.
//!
//! A failure's message goes to the client, so it never holds a path. Text that came from the
//! client is quoted and escaped, so it cannot forge a line of the log.

use std::time::Duration;

use hyper::StatusCode;
use syzring_engine::ProbeError;

use crate::{fen::FenError, list::ListError, sources::SourceError};

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("there is nothing at this path; try /standard?fen=FEN")]
    NoRoute,
    #[error("this address has only /health, /ready, /metrics and /monitor")]
    OnlyMonitoring,
    #[error("batches are turned off on this server")]
    NoBatches,
    #[error("unknown variant {0:?}; expected standard, atomic or antichess")]
    UnknownVariant(String),
    #[error("this path takes only {allowed}")]
    Method { allowed: &'static str },
    #[error("the Accept header must allow application/json or application/cbor")]
    NotAcceptable,
    #[error("the query parameter {name} {problem}")]
    Parameter { name: &'static str, problem: &'static str },
    #[error(transparent)]
    Fen(#[from] FenError),
    /// shakmaty's description, which lists all that is wrong.
    #[error("{0}")]
    IllegalPosition(String),
    #[error(transparent)]
    List(#[from] ListError),
    #[error("cannot read the request's body: {0}")]
    Body(#[from] hyper::Error),
    #[error("the request's body must not be compressed")]
    EncodedBody,
    #[error("a batch may have at most {limit} {unit}; split it")]
    TooLarge { limit: usize, unit: &'static str },
    #[error("a URL may have at most {limit_kib} KiB")]
    LongUrl { limit_kib: usize },
    #[error("the request's body came too slowly")]
    SlowBody,
    #[error("{0}")]
    Unavailable(&'static str),
    #[error("the disks did not answer within {0:?}")]
    TimedOut(Duration),
    #[error(transparent)]
    Probe(#[from] ProbeError),
    #[error(transparent)]
    Source(#[from] SourceError),
}

impl Failure {
    pub fn status(&self) -> StatusCode {
        match self {
            Failure::UnknownVariant(_)
            | Failure::Parameter { .. }
            | Failure::Fen(_)
            | Failure::IllegalPosition(_)
            | Failure::List(_)
            | Failure::Body(_) => StatusCode::BAD_REQUEST,
            Failure::NoRoute | Failure::OnlyMonitoring | Failure::NoBatches => {
                StatusCode::NOT_FOUND
            }
            Failure::Method { .. } => StatusCode::METHOD_NOT_ALLOWED,
            Failure::NotAcceptable => StatusCode::NOT_ACCEPTABLE,
            Failure::EncodedBody => StatusCode::UNSUPPORTED_MEDIA_TYPE,
            Failure::TooLarge { .. } => StatusCode::PAYLOAD_TOO_LARGE,
            Failure::LongUrl { .. } => StatusCode::URI_TOO_LONG,
            Failure::SlowBody => StatusCode::REQUEST_TIMEOUT,
            Failure::Unavailable(_) => StatusCode::SERVICE_UNAVAILABLE,
            Failure::TimedOut(_) => StatusCode::GATEWAY_TIMEOUT,
            Failure::Source(SourceError::Overloaded { .. }) => StatusCode::SERVICE_UNAVAILABLE,
            Failure::Source(SourceError::Failed { .. }) => StatusCode::INTERNAL_SERVER_ERROR,
            Failure::Probe(error) => match error {
                ProbeError::Castling
                | ProbeError::TooManyPieces
                | ProbeError::MissingTable { .. } => StatusCode::NOT_FOUND,
                ProbeError::Overloaded | ProbeError::ShutDown => StatusCode::SERVICE_UNAVAILABLE,
                ProbeError::TimedOut => StatusCode::GATEWAY_TIMEOUT,
                _ => StatusCode::INTERNAL_SERVER_ERROR,
            },
        }
    }

    /// The message, with the file at fault if there is one.
    pub fn for_operator(&self) -> String {
        if let Failure::Probe(error) = self
            && let Some(path) = error.path()
        {
            return format!("{self} ({})", path.display());
        }
        self.to_string()
    }

    /// Logs an error if the operator must act, and otherwise no more than the cause deserves.
    pub fn log(&self) {
        match (self.status(), self) {
            // Each arm has its own ration of lines, so a failing source cannot hide a bad disk.
            (StatusCode::INTERNAL_SERVER_ERROR, Failure::Source(_)) => tracing::error!("{self}"),
            (StatusCode::INTERNAL_SERVER_ERROR, _) => tracing::error!("{}", self.for_operator()),
            (StatusCode::GATEWAY_TIMEOUT, _) => tracing::warn!("{self}"),
            // A line for each refusal would add to an overload.
            _ => tracing::debug!("{self}"),
        }
    }
}
