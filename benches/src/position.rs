//! Positions as FENs, and which of them every server has to accept.

use anyhow::{Result, anyhow};
use shakmaty::{
    CastlingMode, Chess, EnPassantMode, FromSetup, Position, PositionError,
    fen::Fen,
    variant::{Antichess, Atomic, VariantPosition},
};
use syzring_engine::Variant;
use syzring_positions::access_log::LoggedRequest;

/// Parses a FEN with the tolerance that lila-tablebase has. syzring itself accepts more.
pub fn parse<P: FromSetup + Position>(fen: &str) -> Result<P> {
    let position = fen.parse::<Fen>()?.into_position(CastlingMode::Chess960);
    position
        .or_else(PositionError::ignore_invalid_castling_rights)
        .or_else(PositionError::ignore_invalid_ep_square)
        .or_else(PositionError::ignore_impossible_check)
        .map_err(|error| anyhow!("{error}"))
}

pub fn fen(position: Chess) -> String {
    Fen::from_position(&position, EnPassantMode::Legal).to_string()
}

/// The position that a request asks about, if its variant is known and its FEN is legal.
pub fn of(entry: &LoggedRequest) -> Option<VariantPosition> {
    let fen = entry.fen()?;
    match entry.variant()? {
        Variant::Atomic => parse::<Atomic>(&fen).ok().map(VariantPosition::Atomic),
        Variant::Antichess => parse::<Antichess>(&fen).ok().map(VariantPosition::Antichess),
        _ => parse(&fen).ok().map(VariantPosition::Chess),
    }
}

/// Whether even a complete set of tables lacks the position.
pub fn is_beyond_tables(position: &VariantPosition) -> bool {
    let max_pieces = if matches!(position, VariantPosition::Chess(_)) { 7 } else { 6 };
    position.board().occupied().count() > max_pieces || position.castles().any()
}
