//! The positions of an input as a flat list, for those who answer them and keep nothing else.

use std::fmt;

use shakmaty::{EnPassantMode, fen::Fen, uci::UciMove, variant::VariantPosition};
use syzring_engine::{Variant, fen::MAX_FEN_BYTES};

use super::reader::{
    BadRecord, Content, Layout, Piece, Record, beside, line,
    pgn::{Fault, Game, Variations},
};

/// The text that should be one position.
pub struct Entry {
    pub text: Box<[u8]>,
    pub place: Place,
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

/// Where a record is, as in `12: game 2`.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub line: u64,
    /// What kind of record it is and which, if a line may have several or a record has many lines.
    pub record: Option<(&'static str, u64)>,
}

impl Place {
    pub fn of(record: Record<'_>, layout: &Layout) -> Place {
        let kind = match layout {
            Layout::Json { are_lines: false, .. } => Some("element"),
            Layout::Games => Some("game"),
            _ => None,
        };
        Place { line: record.line, record: kind.map(|kind| (kind, record.number)) }
    }

    /// The place of something within a record's text.
    pub fn after(self, text: &[u8]) -> Place {
        Place { line: self.line + line::count(text), ..self }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.line)?;
        self.record.map_or(Ok(()), |(kind, number)| write!(f, ": {kind} {number}"))
    }
}

impl Entry {
    /// For a position that is given by itself.
    pub fn of_line(text: &[u8], variant: Variant) -> Entry {
        let (text, origin) = match beside::alone(text.into(), variant) {
            Ok((text, variant)) => (text.into(), Origin::Text(variant)),
            Err(bad) => (text.into(), Origin::Bad(bad)),
        };
        Entry { text, place: Place { line: 1, record: None }, origin }
    }

    /// Appends the entries of a piece, which are of this `variant` unless they name another. Tells
    /// whether it has any record, if only a game that never reaches the tables.
    pub fn append_all(piece: &Piece, variant: Variant, entries: &mut Vec<Entry>) -> bool {
        let (earlier, mut has_game) = (entries.len(), false);
        let bad = |text: &[u8], place, bad| {
            let line = text.split(|byte| b"\r\n".contains(byte)).next().unwrap_or_default();
            Entry { text: shown(line).into(), place, origin: Origin::Bad(bad) }
        };
        for (record, content) in piece.contents(variant) {
            let place = Place::of(record, &piece.layout);
            match content {
                Content::Nothing | Content::Header => {}
                Content::Position(text, variant) => {
                    entries.push(Entry { text: text.into(), place, origin: Origin::Text(variant) });
                }
                Content::Lacking(why) | Content::Broken(why) => {
                    entries.push(bad(record.text, place, why));
                }
                Content::Game => {
                    let game = Game::read(record.text, variant, Variations::Skip);
                    let Game { plies, variant, fault, is_game, .. } = game;
                    has_game |= is_game;
                    entries.extend(plies.iter().enumerate().map(|(number, ply)| {
                        let fen = Fen::from_position(&ply.position, EnPassantMode::Legal);
                        let played = plies.get(number + 1).and_then(|next| Some(next.from?.1));
                        let origin = Origin::Game { variant, played, is_sound: ply.is_sound };
                        Entry { text: fen.to_string().into_bytes().into(), place, origin }
                    }));
                    entries.extend(fault.map(|Fault { why, at, .. }| {
                        bad(&record.text[at..], place.after(&record.text[..at]), why)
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
