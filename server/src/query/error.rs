//! Why a position has no answer.
//!
//! These messages go to clients, so they hold no path and no address. Text that came from the
//! client is quoted and escaped, so that it cannot forge a line of the log.

use std::time::Duration;

use syzring_engine::{ProbeError, fen::InvalidPosition};
use syzring_positions::{UnknownVariant, for_operator, reader::BadRecord};

#[derive(Clone, Debug, thiserror::Error)]
pub enum QueryError {
    #[error(transparent)]
    UnknownVariant(#[from] UnknownVariant),
    #[error(transparent)]
    Position(#[from] InvalidPosition),
    /// A record of a list has no position, for this reason.
    #[error(transparent)]
    Record(#[from] BadRecord),
    #[error("the disks did not answer within {0:?}")]
    TimedOut(Duration),
    #[error(transparent)]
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

impl QueryError {
    /// The message, with the path of the file at fault if there is one.
    pub fn for_operator(&self) -> String {
        match self {
            QueryError::Probe(error) => for_operator(error),
            _ => self.to_string(),
        }
    }
}
