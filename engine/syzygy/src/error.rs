//! What can go wrong when probing.

use std::{io, path::Path, sync::Arc};

use crate::table::TableName;

/// Why a question has no answer.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProbeError {
    /// The position has castling rights.
    #[error("Syzygy tables hold no position with castling rights")]
    Castling,
    /// The position has more pieces than any table.
    #[error("too many pieces for Syzygy tables")]
    TooManyPieces,
    /// The position is of a variant such as crazyhouse.
    #[error("there are no Syzygy tables for {0}")]
    Variant(shakmaty::variant::Variant),
    /// The catalog lacks a table that the answer depends on.
    #[error("the table {table} is missing")]
    MissingTable {
        /// The first one that the search needed.
        table: TableName,
    },
    /// A file breaks the format, or fails its checksum.
    #[error("{table} is damaged at offset {offset}: expected {expected}")]
    Corrupt {
        /// The table.
        table: TableName,
        /// Its file.
        path: Arc<Path>,
        /// Where the damage showed, in bytes.
        offset: u64,
        /// What a sound table has there.
        expected: &'static str,
    },
    /// The values of an endgame contradict each other, or those of what it can become. So one of
    /// these tables is damaged. The unchecked ones are verified at once, and the log names it.
    #[error("the tables of {} contradict each other, so one is damaged", table.material)]
    Contradiction {
        /// The endgame's WDL table, which need not be the damaged one.
        table: TableName,
    },
    /// A file could not be opened or read. It may be sound, so a later question tries again.
    #[error("cannot read {table} at offset {offset}: {cause}")]
    Read {
        /// The table.
        table: TableName,
        /// Its file.
        path: Arc<Path>,
        /// Where the read started, in bytes.
        offset: u64,
        /// What the system said.
        cause: Arc<io::Error>,
    },
    /// The mirror or bucket that has a file is down, or has asked for a pause. A later question
    /// tries again.
    #[error("cannot reach {}: {cause}", path.file_name().unwrap_or_default().display())]
    Unreachable {
        /// The table.
        table: TableName,
        /// The address of its file, without any user name or password.
        path: Arc<Path>,
        /// How the last try ended.
        cause: Arc<io::Error>,
    },
    /// Too many questions are waiting already, or they have used up the process's descriptors.
    #[error("too many requests are waiting for the disks")]
    Overloaded,
    /// The answer needs a read, for which the caller would wait no longer.
    #[error("the disks did not answer in time")]
    TimedOut,
    /// The engine was shut down first, or the closure that it was given has panicked.
    #[error("the engine has shut down")]
    ShutDown,
}

impl ProbeError {
    /// The file at fault. The message leaves it out, so that it can be shown to a client.
    pub fn path(&self) -> Option<&Path> {
        match self {
            ProbeError::Corrupt { path, .. }
            | ProbeError::Read { path, .. }
            | ProbeError::Unreachable { path, .. } => Some(path),
            _ => None,
        }
    }
}
