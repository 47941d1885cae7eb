//! The files of tables: which exist, on which disks, whether they are whole, which are likely to be
//! asked for, and the disk cache. Nothing here knows of questions, or of who is waiting.
//!
//! Only syzring uses this crate, and it may change in any release. To probe tables, use
//! `syzring-engine`.

#![allow(missing_docs, reason = "only what the engine re-exports is a public interface")]

pub mod buffer;
pub mod catalog;
pub mod disk_cache;
pub mod error;
pub mod memory;
pub mod popularity;
pub mod sync;
pub mod verify;
