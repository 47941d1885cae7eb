//! The questions in a sample of traffic, which is an access log or a FEN on each line.

use std::path::Path;

use anyhow::Context;
use shakmaty::variant::VariantPosition;
use syzring_engine::{Metric, Scope, Variant, fen};

use super::LoggedRequest;
use crate::file::read_lines;

/// What one request has asked.
pub struct Asked {
    pub variant: Variant,
    pub position: VariantPosition,
    /// `None` for a mainline.
    pub scope: Option<Scope>,
}

/// Calls `visit` for each line that has a legal position, and returns the number of other lines.
/// A bare FEN stands for a full probe in `variant`.
pub fn read_traffic(
    path: &Path,
    variant: Variant,
    mut visit: impl FnMut(Asked),
) -> anyhow::Result<u64> {
    let unreadable = || format!("cannot read {}", path.display());
    let mut other_lines = 0;
    for line in read_lines(path).with_context(unreadable)? {
        let line = line.with_context(unreadable)?;
        match request_in(&line, variant) {
            Some(asked) => visit(asked),
            None => other_lines += u64::from(!line.is_empty()),
        }
    }
    Ok(other_lines)
}

fn request_in(line: &str, variant: Variant) -> Option<Asked> {
    let entry = LoggedRequest::parse_or_fen(line, variant.name())?;
    let variant = entry.variant()?;
    let position = fen::variant_position(variant, entry.fen()?.as_bytes()).ok()?;
    let has = |name, value| entry.parameter(name).is_some_and(|it| it == value);
    let metric = if has("metric", "wdl") { Metric::Wdl } else { Metric::Dtz };
    let scope = Scope { moves: !has("moves", "false"), metric };
    Some(Asked {
        variant,
        position,
        scope: (!entry.path().ends_with("/mainline")).then_some(scope),
    })
}
