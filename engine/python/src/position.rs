//! From a `chess.Board` or a FEN to a position.

use pyo3::{exceptions::PyValueError, intern, prelude::*, types::PyString};
use syzring_engine::{
    ProbeError, Variant,
    fen::{self, InvalidPosition},
    shakmaty::{
        Bitboard, Board, ByColor, ByRole, CastlingMode, Color, Position, PositionError, Setup,
        Square,
        variant::{self, VariantPosition},
    },
};

use crate::errors::Failure;

/// The game for which a tablebase was opened.
#[derive(Clone, Copy)]
pub struct Rules {
    /// The board's `uci_variant`.
    name: &'static str,
    pub variant: Variant,
}

/// Suicide chess differs from antichess only in who wins a stalemate, and that takes pawns.
const SUICIDE: &str = "suicide";

impl Rules {
    pub fn named(uci_variant: &str) -> PyResult<Rules> {
        let known = [
            ("chess", Variant::Standard),
            ("atomic", Variant::Atomic),
            ("antichess", Variant::Antichess),
            ("giveaway", Variant::Antichess),
            (SUICIDE, Variant::Antichess),
        ];
        let found = known.into_iter().find(|(name, _)| *name == uci_variant);
        let unknown = || PyValueError::new_err(format!("there are no tables for {uci_variant}"));
        found.map(|(name, variant)| Rules { name, variant }).ok_or_else(unknown)
    }

    #[inline]
    pub fn position(self, object: &Bound<'_, PyAny>) -> Result<VariantPosition, Failure> {
        let position = match object.cast::<PyString>() {
            Ok(text) => fen::variant_position(self.variant, text.to_string_lossy().as_bytes())?,
            Err(_) => {
                let setup = self.read_board(object).map_err(|_| wrong_type(object))??;
                VariantPosition::from_setup(self.game(), setup, CastlingMode::Standard)
                    .or_else(despite)?
            }
        };
        if self.name == SUICIDE && position.board().pawns().any() {
            return Err(Failure::SuicidePawns);
        }
        Ok(position)
    }

    fn game(self) -> variant::Variant {
        match self.variant {
            Variant::Atomic => variant::Variant::Atomic,
            Variant::Antichess => variant::Variant::Antichess,
            _ => variant::Variant::Chess,
        }
    }

    /// The outer error says that the object is no board.
    #[inline]
    fn read_board(self, board: &Bound<'_, PyAny>) -> PyResult<Result<Setup, Failure>> {
        let py = board.py();
        macro_rules! get {
            ($name:literal) => {
                board.getattr(intern!(py, $name))?
            };
        }
        let theirs = get!("uci_variant");
        if theirs.cast::<PyString>()? != self.name {
            let (ours, theirs) = (self.name, theirs.to_string());
            return Ok(Err(Failure::OtherVariant { ours, theirs }));
        } else if get!("castling_rights").is_truthy()? {
            // As in python-chess, even rights that are stale.
            return Ok(Err(ProbeError::Castling.into()));
        }
        let squares = |bits: Bound<'_, PyAny>| bits.extract().map(Bitboard);
        let roles = ByRole {
            pawn: squares(get!("pawns"))?,
            knight: squares(get!("knights"))?,
            bishop: squares(get!("bishops"))?,
            rook: squares(get!("rooks"))?,
            queen: squares(get!("queens"))?,
            king: squares(get!("kings"))?,
        };
        let by_color = get!("occupied_co");
        let (black, white) = (squares(by_color.get_item(0)?)?, squares(by_color.get_item(1)?)?);
        let pieces = match Board::try_from_bitboards(roles, ByColor { white, black }) {
            Ok(pieces) => pieces,
            Err(error) => return Ok(Err(InvalidPosition::Illegal(error.to_string()).into())),
        };
        let en_passant: Option<u32> = get!("ep_square").extract()?;
        Ok(Ok(Setup {
            board: pieces,
            turn: Color::from_white(get!("turn").is_truthy()?),
            ep_square: en_passant.and_then(|square| Square::try_from(square).ok()),
            halfmoves: get!("halfmove_clock").extract().unwrap_or(u32::MAX),
            ..Setup::empty()
        }))
    }
}

/// Forgives in a board what is forgiven in a FEN.
#[cold]
fn despite(error: PositionError<VariantPosition>) -> Result<VariantPosition, InvalidPosition> {
    let position = error.ignore_invalid_ep_square().or_else(PositionError::ignore_impossible_check);
    position.map_err(|error| InvalidPosition::Illegal(error.to_string()))
}

#[cold]
fn wrong_type(object: &Bound<'_, PyAny>) -> Failure {
    Failure::Type(object.get_type().name().map(|name| name.to_string()).unwrap_or_default())
}
