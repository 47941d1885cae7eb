//! Every way in which a request can fail, with its HTTP status and its log level.

use hyper::{
    StatusCode,
    header::{ALLOW, HeaderValue, RETRY_AFTER},
};
use syzring_engine::ProbeError;
use syzring_positions::reader::InputError;

use super::body::{BodyError, Response, plain_text};
use crate::query::error::{QueryError, SourceError};

/// The message of a failure goes to the client, so it never holds the path of a file.
#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error("there is nothing at this path; try /standard?fen=FEN")]
    NoRoute,
    #[error("this address has only /health, /ready, /metrics and /monitor")]
    OnlyMonitoring,
    #[error("batches are turned off on this server")]
    NoBatches,
    #[error("this path takes only {allowed}")]
    Method { allowed: &'static str },
    #[error("the Accept header must allow application/json or application/cbor")]
    NotAcceptable,
    #[error("the query parameter {name} {problem}")]
    Parameter { name: &'static str, problem: &'static str },
    #[error("cannot read the batch: {0}")]
    List(#[from] InputError),
    #[error("cannot read the request's body: {0}")]
    Body(#[from] BodyError),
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
    #[error(transparent)]
    Query(#[from] QueryError),
}

impl Failure {
    fn status(&self) -> StatusCode {
        match self {
            Failure::Parameter { .. } | Failure::List(_) | Failure::Body(_) => {
                StatusCode::BAD_REQUEST
            }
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
            Failure::Query(error) => status_of(error),
        }
    }

    /// Logs it, and returns the reply that tells the client of it.
    pub fn into_response(self) -> Response {
        match &self {
            Failure::Query(error) => log(error),
            _ => tracing::debug!("{self}"),
        }
        let mut response = plain_text(format!("{self}\n"));
        *response.status_mut() = self.status();
        if let Failure::Method { allowed } = self {
            response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
        } else if response.status() == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

pub fn status_of(error: &QueryError) -> StatusCode {
    match error {
        QueryError::UnknownVariant(_) | QueryError::Position(_) | QueryError::Record(_) => {
            StatusCode::BAD_REQUEST
        }
        QueryError::Probe(
            ProbeError::Castling | ProbeError::TooManyPieces | ProbeError::MissingTable { .. },
        ) => StatusCode::NOT_FOUND,
        QueryError::Probe(
            ProbeError::Overloaded | ProbeError::ShutDown | ProbeError::Unreachable { .. },
        )
        | QueryError::Source(SourceError::Overloaded { .. }) => StatusCode::SERVICE_UNAVAILABLE,
        QueryError::TimedOut(_) | QueryError::Probe(ProbeError::TimedOut) => {
            StatusCode::GATEWAY_TIMEOUT
        }
        QueryError::Probe(_) | QueryError::Source(_) => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

/// Logs at the level of an error only if the operator must act.
pub fn log(error: &QueryError) {
    match (status_of(error), error) {
        // The log limits the lines of each call site separately. With two sites, a failing source
        // cannot crowd out the lines about a failing disk.
        (StatusCode::INTERNAL_SERVER_ERROR, QueryError::Source(_)) => tracing::error!("{error}"),
        (StatusCode::INTERNAL_SERVER_ERROR, _) => tracing::error!("{}", error.for_operator()),
        (StatusCode::GATEWAY_TIMEOUT, _) => tracing::warn!("{error}"),
        // One file may fail while its host is up.
        (_, QueryError::Probe(ProbeError::Unreachable { .. })) => {
            tracing::warn!("{}", error.for_operator())
        }
        // A line for each refusal would add to an overload.
        _ => tracing::debug!("{error}"),
    }
}
