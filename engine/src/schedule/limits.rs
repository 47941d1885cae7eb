//! What the settings allow one device.

use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Limits {
    /// The most reads in flight.
    pub depth: usize,
    /// The most segments that one read covers.
    pub window_segments: u64,
    /// The most segments in a row that a read covers although nobody wants them.
    pub max_gap_segments: usize,
    /// Speculative reads start while fewer than this many reads are in flight for requests.
    pub speculation_depth: usize,
    /// A request is refused if it is expected to wait for longer.
    pub max_wait: Option<Duration>,
}
