//! What can go wrong when listing tables, and when starting an engine.

use std::{io, path::PathBuf};

use syzring_syzygy::table::{TableName, Variant};

/// Why a folder or a file is not in a [`Catalog`](crate::catalog::Catalog).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CatalogError {
    /// A folder or a file is missing or cannot be inspected.
    #[error("cannot read {}: {cause}", path.display())]
    Unreadable {
        /// Which one.
        path: PathBuf,
        /// What the system said.
        cause: io::Error,
    },
    /// A folder holds no table of the variant.
    #[error("{} has no {variant} tables (files such as {example})", path.display())]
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
    /// The folder that `Prober::open` was given is of no use.
    #[error(transparent)]
    Catalog(CatalogError),
    /// The system refused something that the engine needs.
    #[error("cannot {action}: {cause}")]
    System {
        /// What was tried.
        action: &'static str,
        /// What the system said.
        cause: io::Error,
    },
}

impl SetupError {
    /// For `map_err`: wraps an I/O error with the action that failed.
    pub fn trying(action: &'static str) -> impl FnOnce(io::Error) -> SetupError {
        move |cause| SetupError::System { action, cause }
    }
}
