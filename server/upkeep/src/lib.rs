//! Looks after table files: `download`, `place`, `prefix`, `seal`, `verify`, the scrub and the
//! findings of `doctor`. It serves nothing.
//!
//! This crate is a part of the `syzring` program, and has no stable interface.
//!
//! Any of these commands may be killed at any moment. A file gets its final name only when it is
//! whole, and running the same command again goes on from what the last run left.

#![allow(missing_docs, reason = "only syzring uses this crate")]

mod check;
pub mod demand;
pub mod doctor;
pub mod download;
mod files;
pub mod folders;
mod jobs;
mod ledger;
mod names;
mod partial;
pub mod place;
pub mod prefix;
pub mod scrub;
pub mod seal;
mod sealing;
mod sha256;
mod state;
mod turns;
pub mod units;
pub mod verify;
mod version;
