//! The one reader of positions, for request bodies, files and standard input.
//!
//! A [`Splitter`] takes bytes as they arrive, finds their [`Layout`] from the first lines, and cuts
//! them into *records*: lines, rows, JSON values or games. It hands those out in [`Piece`]s. Every
//! byte of the input belongs to one record, so a file can be written back with labels added.
//! Making sense of a record is a second step, which any thread can take.
//!
//! The result does not depend on how the bytes arrive, and the work is linear in their number.

pub mod beside;
mod encoding;
pub mod json;
pub mod labels;
mod layout;
pub mod line;
mod link;
pub mod pgn;
mod piece;
mod splitter;
pub mod table;
#[cfg(test)]
mod tests;
pub mod variant;

use arrayvec::ArrayVec;

pub use self::{
    encoding::Encoding,
    layout::{Format, Layout, Options},
    piece::{Content, Piece, Record},
    splitter::Splitter,
};

/// The longest line, row, JSON value or game.
pub const MAX_RECORD_BYTES: usize = 1 << 20;

/// Why an input cannot be read at all, or not any further.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InputError {
    #[error("the input is in {0} format; unpack it first, or save a spreadsheet as CSV")]
    Packed(&'static str),
    #[error("the input is in {0} format; probe its column with syzring's Python package instead")]
    Columnar(&'static str),
    #[error("the input is binary, not text with positions; UTF-16 needs its byte order mark")]
    Binary,
    #[error("the input begins as UTF-16, but is cut off or goes on as something else")]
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

/// The start of a name, without its case and punctuation.
fn letters(name: &[u8]) -> ArrayVec<u8, 64> {
    name.iter()
        .take(64)
        .filter(|it| it.is_ascii_alphanumeric())
        .map(u8::to_ascii_lowercase)
        .collect()
}

/// The start of a user's text, quoted and escaped for a message.
fn quoted(text: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&text[..text.len().min(40)]))
}
