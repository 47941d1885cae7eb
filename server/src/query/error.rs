//! Why a position has no answer.
//!
//! These messages go to clients, so they hold no path and no address. Text that came from the
//! client is quoted and escaped, so that it cannot forge a line of the log.

use std::time::Duration;

use syzring_engine::{ProbeError, fen::InvalidPosition};

#[derive(Clone, Debug, thiserror::Error)]
pub enum QueryError {
    #[error("unknown variant {0:?}; expected standard, atomic or antichess")]
    UnknownVariant(String),
    #[error(transparent)]
    Position(#[from] InvalidPosition),
    /// A record of a list has no position, for this reason.
    #[error("{0}")]
    Record(String),
    #[error("the disks did not answer within {0:?}")]
    TimedOut(Duration),
    #[error("{}", without_cause(.0))]
    Probe(#[from] ProbeError),
    #[error(transparent)]
    Source(#[from] SourceError),
}

/// Why a source of other distances, such as an Op1 server, gave none.
#[derive(Clone, Debug, thiserror::Error)]
pub enum SourceError {
    #[error("no {metric}: too many lookups are waiting")]
    Overloaded { metric: &'static str },
    #[error("no {metric}: {cause}")]
    Failed { metric: &'static str, cause: String },
}

/// A library words the cause, and may name a host in it, as rustls does for a wrong certificate.
fn without_cause(error: &ProbeError) -> String {
    match error {
        ProbeError::Read { table, .. } => format!("cannot read {table}; the log has the cause"),
        ProbeError::Unreachable { table, .. } => format!("cannot reach {table} on its remote host"),
        _ => error.to_string(),
    }
}

impl QueryError {
    /// The message, with the cause and the path of the file at fault if there is one.
    pub fn for_operator(&self) -> String {
        if let QueryError::Probe(error) = self
            && let Some(path) = error.path()
        {
            return format!("{error} ({})", path.display());
        }
        self.to_string()
    }
}
