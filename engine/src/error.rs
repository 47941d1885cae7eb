//! What can go wrong: when listing tables, when starting an engine, and when probing.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use crate::table::{TableName, Variant};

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
    #[non_exhaustive]
    MissingTable {
        /// The first one that the search needed.
        table: TableName,
    },
    /// A file breaks the format, or fails its checksum.
    #[error("{table} is damaged at offset {offset}: expected {expected}")]
    #[non_exhaustive]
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
    #[non_exhaustive]
    Contradiction {
        /// The endgame's WDL table, which need not be the damaged one.
        table: TableName,
    },
    /// A file could not be opened or read. It may be sound, so a later question tries again.
    #[error("cannot read {table} at offset {offset}: {cause}")]
    #[non_exhaustive]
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
    #[non_exhaustive]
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
    /// The engine was shut down first.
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

/// Why a folder or a file is not in a [`Catalog`](crate::Catalog).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CatalogError {
    /// A folder or a file is missing or cannot be inspected.
    #[error("cannot read {}: {cause}", path.display())]
    #[non_exhaustive]
    Unreadable {
        /// Which one.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A folder holds no table of the variant.
    #[error("{} has no {variant} tables (files such as {example})", path.display())]
    #[non_exhaustive]
    NoTables {
        /// The folder.
        path: PathBuf,
        /// What was looked for.
        variant: Variant,
        /// A name that would have counted.
        example: TableName,
    },
    /// A file is not named like a table.
    #[error("{} is not named like a table, such as KRvK.rtbw", path.display())]
    #[non_exhaustive]
    NotATable {
        /// The file.
        path: PathBuf,
    },
    /// A file's size shows that it is not a whole table.
    #[error(
        "{} is truncated or is not a table: its size, {bytes} bytes, is not 16 more than a \
         multiple of 64",
        path.display()
    )]
    #[non_exhaustive]
    Truncated {
        /// The file.
        path: PathBuf,
        /// Its size.
        bytes: u64,
    },
}

/// Why an engine could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// A setting is out of range, or conflicts with another.
    #[error("{0}")]
    Config(&'static str),
    /// The folder that [`Prober::open`](crate::Prober::open) was given is of no use.
    #[error(transparent)]
    Catalog(CatalogError),
    /// The system refused something that the engine needs.
    #[error("cannot {action}: {cause}")]
    #[non_exhaustive]
    System {
        /// What was tried.
        action: &'static str,
        /// What the system said.
        cause: io::Error,
    },
}

impl SetupError {
    /// For `map_err`: wraps an I/O error with the action that failed.
    pub(crate) fn trying(action: &'static str) -> impl FnOnce(io::Error) -> SetupError {
        move |cause| SetupError::System { action, cause }
    }
}

/// A word that names no value of a setting.
#[derive(Clone, Debug, thiserror::Error)]
#[error("expected {0}")]
pub struct ParseSettingError(pub(crate) &'static str);
