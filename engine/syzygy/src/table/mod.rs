//! The Syzygy file format: position to index, index to block, block to value.
//!
//! The decoder touches no file, clock or thread, and trusts no byte of a table. It gets its bytes
//! from a [`Source`]. These are the steps of a lookup, in a good order for reading:
//!
//! | Module | Step |
//! |---|---|
//! | `material`, `name` | The pieces on the board name the table. |
//! | `layout` | The table's header says which subtable holds the position. |
//! | `index`, `squares` | The squares of the pieces give an index into that subtable. |
//! | `blocks` | The sparse index and the block lengths lead to the block with that index. |
//! | `recent` | A block that was found lately needs no such search. |
//! | `decode`, `code` | The subtable's Huffman code decodes the block. |
//!
//! Beside the decoder lie the formats of the two kinds of checksum: `checksum` for the one that
//! ends every table, and [`seal`] for syzring's own checksum files. `write` makes tables, and
//! `generate` solves the 3-piece endgames for it. Only those last two touch files. `unpack` takes
//! a table in memory apart.

mod blocks;
pub mod checksum;
mod code;
mod decode;
pub mod generate;
mod index;
mod layout;
mod material;
mod name;
mod position;
mod recent;
pub mod seal;
mod source;
mod squares;
pub mod unpack;
mod value;
mod variant;
mod warm;
pub mod write;

pub use blocks::Blocks;
pub use code::Code;
pub use index::Encoding;
pub use layout::{
    Content, Layout, Placement, Selection, Subtable, TRAILER_OF_ZEROS, WRONG_SIZE, flag,
    is_table_size,
};
pub use material::Material;
pub use name::TableName;
pub use position::{Probeable, TablePosition};
pub use recent::RecentBlocks;
pub use source::{BLOCK_LINES, LINE_BYTES, Marks, Purpose, SEGMENT_BYTES, Source, Stop};
pub use value::{Dtz, Metric, Wdl};
pub use variant::Variant;
pub use warm::warm;
