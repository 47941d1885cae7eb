//! Reads and labels files of chess positions. It knows nothing of HTTP.
//!
//! This crate is a part of the `syzring` program, and has no stable interface. To probe tables from
//! Rust, use `syzring-engine`.

#![allow(missing_docs, reason = "only syzring uses this crate")]

pub mod access_log;
pub mod entry;
pub mod file;
pub mod label;
mod location;
pub mod permission;
pub mod pipeline;
pub mod progress;
pub mod reader;
pub mod review;

use anyhow::anyhow;
use syzring_engine::{ProbeError, TableName, Tablebase, Variant};

#[derive(Clone, Debug, thiserror::Error)]
#[error("unknown variant {0:?}; expected standard, atomic or antichess")]
pub struct UnknownVariant(String);

/// The variant that a flag or a route names.
pub fn variant_named(name: &str) -> Result<Variant, UnknownVariant> {
    let variant = Variant::ALL.iter().find(|variant| variant.name() == name);
    variant.copied().ok_or_else(|| UnknownVariant(name.to_owned()))
}

/// The error's message, with the path of the file at fault if there is one.
pub fn for_operator(error: &ProbeError) -> String {
    match error.path() {
        Some(path) => format!("{error} ({})", path.display()),
        None => error.to_string(),
    }
}

/// [`Tablebase::verify_used`], with an error that says what it means for the command's `results`.
pub fn verify_used(
    tablebase: &Tablebase,
    max_pieces: usize,
    results: &str,
) -> anyhow::Result<Vec<TableName>> {
    tablebase
        .verify_used(max_pieces)
        .map_err(|error| anyhow!("the {results} cannot be relied on: {}", for_operator(&error)))
}

/// The first few of a list that may hold thousands.
pub fn abridged(items: &[impl ToString]) -> String {
    let shown: Vec<_> = items.iter().take(6).map(ToString::to_string).collect();
    match items.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}
