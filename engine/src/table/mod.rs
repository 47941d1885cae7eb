//! The Syzygy file format: position to index, index to block, block to value.
//!
//! Nothing here touches a file, a clock or a thread, and no byte of a table is trusted.

mod blocks;
#[cfg(feature = "internals")]
pub mod checksum;
mod code;
#[cfg(feature = "internals")]
pub mod generate;
mod index;
mod layout;
mod material;
pub mod seal;
mod source;
mod squares;
mod value;
mod variant;
#[cfg(feature = "internals")]
pub mod write;

pub use blocks::Blocks;
pub use code::Code;
pub use index::Encoding;
#[cfg(feature = "internals")]
pub use layout::flag;
pub use layout::{Content, Layout, Placement, Selection, is_table_size};
pub use material::{Material, TableName};
pub use source::{BLOCK_LINES, LINE_BYTES, Marks, Purpose, SEGMENT_BYTES, Source, Stop};
pub use value::{Dtz, Metric, Wdl};
pub use variant::{TablePosition, Variant};
