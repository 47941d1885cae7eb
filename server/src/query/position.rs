//! A legal position of any variant that has tables.

use shakmaty::{
    Bitboard, Board, Chess, Color, Position, Square,
    variant::{Antichess, Atomic, VariantPosition},
};
use syzring_engine::{Variant, fen};

use super::error::QueryError;

#[derive(Clone, Debug)]
pub enum AnyPosition {
    Standard(Chess),
    Atomic(Atomic),
    Antichess(Antichess),
}

/// Evaluates an expression with the position in its own type.
macro_rules! with_position {
    ($any:expr, |$position:ident| $body:expr) => {
        match $any {
            $crate::query::position::AnyPosition::Standard($position) => $body,
            $crate::query::position::AnyPosition::Atomic($position) => $body,
            $crate::query::position::AnyPosition::Antichess($position) => $body,
        }
    };
}
pub(crate) use with_position;

/// All of a position that an answer can depend on. Equivalent FENs have equal identities.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    variant: Variant,
    board: Board,
    turn: Color,
    castling_rights: Bitboard,
    en_passant: Option<Square>,
    halfmoves: u32,
}

pub fn variant_named(name: &str) -> Result<Variant, QueryError> {
    let variant = Variant::ALL.iter().find(|variant| variant.name() == name);
    variant.copied().ok_or_else(|| QueryError::UnknownVariant(name.to_owned()))
}

impl TryFrom<VariantPosition> for AnyPosition {
    type Error = QueryError;

    fn try_from(position: VariantPosition) -> Result<AnyPosition, QueryError> {
        match position {
            VariantPosition::Chess(position) => Ok(AnyPosition::Standard(position)),
            VariantPosition::Atomic(position) => Ok(AnyPosition::Atomic(position)),
            VariantPosition::Antichess(position) => Ok(AnyPosition::Antichess(position)),
            other => Err(QueryError::UnknownVariant(other.variant().to_string())),
        }
    }
}

impl AnyPosition {
    pub fn parse(variant: Variant, text: &[u8]) -> Result<AnyPosition, QueryError> {
        fen::variant_position(variant, text)?.try_into()
    }

    pub fn variant(&self) -> Variant {
        match self {
            AnyPosition::Standard(_) => Variant::Standard,
            AnyPosition::Atomic(_) => Variant::Atomic,
            AnyPosition::Antichess(_) => Variant::Antichess,
        }
    }

    pub fn turn(&self) -> Color {
        with_position!(self, |position| position.turn())
    }

    pub fn identity(&self) -> Identity {
        with_position!(self, |position| Identity {
            variant: self.variant(),
            board: position.board().clone(),
            turn: position.turn(),
            castling_rights: position.castles().castling_rights(),
            en_passant: position.legal_ep_square(),
            halfmoves: position.halfmoves(),
        })
    }
}
