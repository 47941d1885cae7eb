//! The Syzygy file format: position to index, index to block, block to value.
//!
//! Nothing here touches a file, a clock or a thread, and no byte of a table is trusted.

#[cfg(feature = "internals")]
pub mod checksum;
mod index;
mod material;
mod squares;

pub use index::Encoding;
pub use material::{Material, TableName};
