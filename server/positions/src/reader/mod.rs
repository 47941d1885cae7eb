//! The one reader of positions, for request bodies, files and standard input.
//!
//! A [`Splitter`] takes bytes as they arrive, finds their [`Layout`] from the first lines, and cuts
//! them into *records*: lines, rows, JSON values or games. It hands those out in [`Piece`]s. Every
//! byte of the input belongs to one record, so a file can be written back with labels added.
//! Making sense of a record is a second step, which any thread can take.
//!
//! The result does not depend on how the bytes arrive, and the work is linear in their number.

pub(crate) mod beside;
pub mod bytes;
mod encoding;
mod error;
pub(crate) mod json;
pub(crate) mod labels;
mod layout;
pub mod line;
mod link;
mod options;
pub mod pgn;
mod piece;
mod splitter;
pub(crate) mod table;
#[cfg(test)]
mod tests;
pub mod variant;

pub use self::{
    error::{BadRecord, InputError},
    layout::Layout,
    options::{Format, Options},
    piece::{Content, Piece, Record},
    splitter::Splitter,
};
