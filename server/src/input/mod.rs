//! Lists of positions, from a request's body, a file or standard input.

pub mod batch;
pub mod entry;
pub mod file;
pub mod patience;
pub mod reader;
pub mod review;
pub mod turns;
