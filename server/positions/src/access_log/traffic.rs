//! The questions in a sample of traffic, which is an access log, a FEN on each line, or games.

use std::path::Path;

use anyhow::Context;
use shakmaty::variant::VariantPosition;
use syzring_engine::{Metric, Scope, Variant, fen};

use super::LoggedRequest;
use crate::{
    file::read_lines,
    reader::{
        Content, Format, Options, Splitter,
        pgn::{self, Game, Variations},
    },
};

/// What one request has asked.
pub struct Asked {
    pub variant: Variant,
    pub position: VariantPosition,
    /// `None` for a mainline.
    pub scope: Option<Scope>,
}

/// Calls `visit` with each request for a legal position, and with each other line that is not empty.
/// A bare FEN, and each position of a game, stands for a full probe. It is in `variant`, unless the
/// game names its own.
pub fn read_traffic(
    path: &Path,
    variant: Variant,
    mut visit: impl FnMut(Result<Asked, &str>),
) -> anyhow::Result<()> {
    let mut read = || {
        let (mut lines, mut has_requests) = (read_lines(path)?, false);
        while let Some(line) = lines.next().transpose()? {
            if let Some(asked) = request_in(&line, variant) {
                has_requests = true;
                visit(Ok(asked));
            } else if !has_requests && pgn::begins(line.as_bytes()) {
                return read_games([Ok(line)].into_iter().chain(lines), variant, &mut visit);
            } else if !line.is_empty() {
                visit(Err(&line));
            }
        }
        Ok(())
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

fn read_games(
    lines: impl Iterator<Item = std::io::Result<String>>,
    variant: Variant,
    mut visit: impl FnMut(Result<Asked, &str>),
) -> anyhow::Result<()> {
    let mut splitter = Splitter::new(Options { format: Some(Format::Pgn), ..Options::default() });
    for line in lines.map(Some).chain([None]) {
        match line.transpose()? {
            Some(line) => splitter.feed((line + "\n").as_bytes())?,
            None => splitter.finish()?,
        }
        let Some(piece) = splitter.take() else { continue };
        for (record, _) in piece.contents(variant).filter(|it| matches!(it.1, Content::Game)) {
            let Game { variant, plies, .. } = Game::read(record.text, variant, Variations::Read);
            for ply in plies {
                visit(Ok(Asked { variant, position: ply.position, scope: Some(Scope::FULL) }));
            }
        }
    }
    Ok(())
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
