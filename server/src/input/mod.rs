//! Lists of positions, from a request's body, a file or standard input.

pub mod batch;
pub mod patience;
pub mod turns;
