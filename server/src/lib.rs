//! A Syzygy chess tablebase server on io_uring, and its command line.
//!
//! This is a library only so that its parsers can be fuzzed, and promises no stable API. To probe
//! tables from Rust, use `syzring-engine`.

mod access_log;
mod batch;
mod cli;
mod disks;
mod document;
mod failure;
pub mod fen;
mod http;
mod list;
mod logging;
mod manual;
mod metrics;
mod operate;
mod permission;
mod position;
mod probe;
mod progress;
mod question;
mod report;
mod seconds;
mod serve;
mod setup;
mod size;
mod sources;

pub use cli::run;
