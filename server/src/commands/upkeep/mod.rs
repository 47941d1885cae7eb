//! What the commands that look after table files have in common: finding tables, reading and
//! checking them, and working on several at once.
//!
//! Any of those commands may be killed at any moment. A file gets its final name only when it is
//! whole, and running the same command again goes on from what the last run left.

pub mod check;
pub mod files;
pub mod jobs;
pub mod ledger;
pub mod partial;
pub mod sealing;
pub mod sha256;
pub mod state;
pub mod version;
