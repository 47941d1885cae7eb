//! Decides which of the wanted reads starts next.
//!
//! This is bookkeeping alone. It takes no lock, does no I/O and is told the time by its caller.

mod key;
mod queue;

pub use key::{FileId, SegmentKey};
pub use queue::{EndedSegment, Queue, Ticket, Waiter};
