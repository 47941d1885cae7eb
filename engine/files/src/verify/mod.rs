//! The one pass over a table that verifies and seals it, and the folder that remembers the outcome.
//!
//! Everything here blocks, and none of it knows who is waiting. The store decides when a table gets
//! its pass.

mod folder;
mod journal;
mod pass;
mod uncached;

pub use folder::{SealFolder, put_in_doubt};
pub use pass::Pass;
pub use uncached::{PartReader, first_difference, open_uncached};
