//! What can be wrong with an input, or with one of its records.

/// Why an input cannot be read at all, or not any further.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InputError {
    #[error("it is in {0} format; unpack it first, or save a spreadsheet as CSV")]
    Packed(&'static str),
    #[error("it is in {0} format; probe its column with syzring's Python package instead")]
    Columnar(&'static str),
    #[error("it is binary, not text with positions; UTF-16 needs its byte order mark")]
    Binary,
    #[error("it begins as UTF-16, but is cut off or goes on as something else")]
    InvalidUtf16,
    #[error("the header has a quote that is not closed, or is longer than 1 MiB")]
    BrokenHeader,
    #[error(
        "the first row has more cells than the header has names; in R, write row.names = FALSE"
    )]
    UnnamedColumn,
    #[error(transparent)]
    Variant(BadRecord),
    #[error("no column in the first lines is named fen or has a FEN")]
    NoPositions,
    #[error("no column is named {0:?}")]
    NoSuchColumn(String),
    #[error("a column was chosen, but this is neither CSV nor JSON")]
    NoColumns,
    #[error("{0} each have a FEN; choose one with --column, or name only one of them fen")]
    Ambiguous(String),
    #[error(
        "the positions are nested; give each an object of its own, as jq or pandas' orient=\"records\" does"
    )]
    Nested,
    #[error("invalid JSON array at element {element}: {problem}")]
    Element { element: u64, problem: &'static str },
    #[error("there is text after the JSON array")]
    TextAfterArray,
}

/// Why one record has no position. The records after it are not affected.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct BadRecord(pub String);
