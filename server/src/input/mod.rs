//! Lists of positions, from a request's body, a file or standard input.

pub mod batch;
pub mod list;
pub mod patience;
