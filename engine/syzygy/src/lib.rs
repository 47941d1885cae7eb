//! The Syzygy format and the search over it, with no runtime and nothing of Linux.
//!
//! Only syzring uses this crate, and it may change in any release. To probe tables, use
//! `syzring-engine`.

#![allow(missing_docs, reason = "only what the engine re-exports is a public interface")]

mod error;
pub mod fen;
pub mod lazy;
pub mod probe;
pub mod table;

pub use error::ProbeError;
