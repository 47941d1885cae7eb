//! The positions of an input as a flat list, for those who answer them and keep nothing else.

use shakmaty::{EnPassantMode, fen::Fen, uci::UciMove, variant::VariantPosition};
use syzring_engine::{Variant, fen::MAX_FEN_BYTES};

use super::reader::{
    BadRecord, Content, Piece, line,
    pgn::{Fault, Game, Variations},
};
use crate::location::Location;

/// The text that should be one position.
pub struct ListEntry {
    pub text: Box<[u8]>,
    pub location: Location,
    pub origin: Origin,
}

pub enum Origin {
    Text(Variant),
    /// The text is the FEN of a position in a game's main line.
    Game {
        variant: Variant,
        played: Option<UciMove>,
        /// Whether the game could be read to its end.
        is_sound: bool,
    },
    /// The text is the start of a record that has no position.
    Bad(BadRecord),
}

impl ListEntry {
    /// For a position that is given by itself.
    pub fn of_line(text: &[u8], variant: Variant) -> ListEntry {
        let (text, origin) = match line::alone(text.into(), variant) {
            Ok((text, variant)) => (text.into(), Origin::Text(variant)),
            Err(bad) => (text.into(), Origin::Bad(bad)),
        };
        ListEntry { text, location: Location { line: 1, record: None }, origin }
    }

    /// Appends the entries of a piece, which are of this `variant` unless they name another. Tells
    /// whether it has any record, if only a game that never reaches the tables.
    pub fn append_all(piece: &Piece, variant: Variant, entries: &mut Vec<ListEntry>) -> bool {
        let (earlier, mut has_game) = (entries.len(), false);
        let bad = |text: &[u8], location, bad| {
            let line = text.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
            ListEntry { text: shown(line).into(), location, origin: Origin::Bad(bad) }
        };
        for (record, content) in piece.contents(variant) {
            let location = Location::of(record, &piece.layout);
            match content {
                Content::Nothing | Content::Header => {}
                Content::Position(text, variant) => {
                    entries.push(ListEntry {
                        text: text.into(),
                        location,
                        origin: Origin::Text(variant),
                    });
                }
                Content::Lacking(why) | Content::Broken(why) => {
                    entries.push(bad(record.text, location, why));
                }
                Content::Game => {
                    let game = Game::read(record.text, variant, Variations::Skip);
                    let Game { plies, variant, fault, is_game, .. } = game;
                    has_game |= is_game;
                    entries.extend(plies.iter().enumerate().map(|(number, ply)| {
                        let fen = Fen::from_position(&ply.position, EnPassantMode::Legal);
                        let played = plies.get(number + 1).and_then(|next| Some(next.from?.1));
                        let origin = Origin::Game { variant, played, is_sound: ply.is_sound };
                        ListEntry { text: fen.to_string().into_bytes().into(), location, origin }
                    }));
                    entries.extend(fault.map(|Fault { why, at, .. }| {
                        bad(&record.text[at..], location.after(&record.text[..at]), why)
                    }));
                }
            }
        }
        has_game || entries.len() > earlier
    }

    pub fn position(&self) -> Result<VariantPosition, BadRecord> {
        match &self.origin {
            Origin::Text(variant) | Origin::Game { variant, .. } => {
                line::position(&self.text, *variant)
            }
            Origin::Bad(bad) => Err(bad.clone()),
        }
    }
}

/// As much of a text as is repeated beside its answer or its error.
pub fn shown(text: &[u8]) -> &[u8] {
    &text[..text.len().min(MAX_FEN_BYTES + 1)]
}
