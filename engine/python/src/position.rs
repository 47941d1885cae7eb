//! From a `chess.Board` or a FEN to a position.

use pyo3::{exceptions::PyValueError, ffi, intern, prelude::*, types::PyString};
use syzring_engine::{
    ProbeError, Variant,
    fen::{self, InvalidPosition},
    shakmaty::{
        Bitboard, Board, ByColor, ByRole, CastlingMode, Color, Position, PositionError, Role,
        Setup, Square,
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

/// How much of a board an answer depends on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Detail {
    Pieces,
    /// The halfmove clock too.
    Clock,
    /// The castling rights too, with which the others fail. The game may be over despite them.
    Game,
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
    pub fn position(
        self,
        object: &Bound<'_, PyAny>,
        detail: Detail,
    ) -> Result<VariantPosition, Failure> {
        let position = match object.cast::<PyString>() {
            Ok(text) => fen::variant_position(self.variant, text.to_string_lossy().as_bytes())?,
            Err(_) => {
                let setup = self.read_board(object, detail).map_err(|_| wrong_type(object))??;
                VariantPosition::from_setup(self.game(), setup, CastlingMode::Chess960)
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
    ///
    /// This takes about as long as a cached lookup, so it reads no attribute that it can do without.
    #[inline]
    fn read_board(
        self,
        board: &Bound<'_, PyAny>,
        detail: Detail,
    ) -> PyResult<Result<Setup, Failure>> {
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
        }
        let castling_rights = squares(get!("castling_rights"))?;
        if castling_rights.any() && detail != Detail::Game {
            // As in python-chess, even rights that are stale.
            return Ok(Err(ProbeError::Castling.into()));
        }
        let occupied = squares(get!("occupied"))?;
        let white = squares(get!("occupied_co").get_item(1)?)?;
        let (mut roles, mut rest) = (ByRole::<Bitboard>::default(), occupied);
        for (role, name) in [
            (Role::King, intern!(py, "kings")),
            (Role::Pawn, intern!(py, "pawns")),
            (Role::Rook, intern!(py, "rooks")),
            (Role::Queen, intern!(py, "queens")),
            (Role::Bishop, intern!(py, "bishops")),
        ] {
            if rest.any() {
                roles[role] = squares(board.getattr(name)?)?;
                rest.discard(roles[role]);
            }
        }
        roles.knight = rest;
        let colors = ByColor { white, black: occupied ^ white };
        let mut setup = match Board::try_from_bitboards(roles, colors) {
            Ok(board) => Setup { board, castling_rights, ..Setup::empty() },
            Err(error) => return Ok(Err(InvalidPosition::Illegal(error.to_string()).into())),
        };
        setup.turn = Color::from_white(get!("turn").is_truthy()?);
        if roles.pawn.more_than_one() {
            let square: Option<u32> = get!("ep_square").extract()?;
            setup.ep_square = square.and_then(|square| Square::try_from(square).ok());
        }
        if detail != Detail::Pieces {
            setup.halfmoves = get!("halfmove_clock").extract()?;
        }
        Ok(Ok(setup))
    }
}

/// `extract` would go by way of an array of bytes, which takes several times as long.
#[inline]
fn squares(bits: Bound<'_, PyAny>) -> PyResult<Bitboard> {
    // SAFETY: a `Bound` is a live object, and proves that this thread is attached to the interpreter.
    let low = unsafe { ffi::PyLong_AsUnsignedLongLongMask(bits.as_ptr()) };
    // This value may stand for an error.
    let error = if low == u64::MAX { PyErr::take(bits.py()) } else { None };
    error.map_or(Ok(Bitboard(low)), Err)
}

/// Forgives in a board what is forgiven in a FEN.
#[cold]
fn despite(error: PositionError<VariantPosition>) -> Result<VariantPosition, InvalidPosition> {
    let position = error
        .ignore_invalid_castling_rights()
        .or_else(PositionError::ignore_invalid_ep_square)
        .or_else(PositionError::ignore_impossible_check);
    position.map_err(|error| InvalidPosition::Illegal(error.to_string()))
}

#[cold]
fn wrong_type(object: &Bound<'_, PyAny>) -> Failure {
    Failure::Type(object.get_type().name().map(|name| name.to_string()).unwrap_or_default())
}
