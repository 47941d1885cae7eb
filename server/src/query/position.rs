//! What makes two positions the same for a cache of answers.

use shakmaty::{
    Bitboard, Board, Color, Position, Square,
    variant::{Variant, VariantPosition},
};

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

impl Identity {
    pub fn of(position: &VariantPosition) -> Identity {
        Identity {
            variant: position.variant(),
            board: position.board().clone(),
            turn: position.turn(),
            castling_rights: position.castles().castling_rights(),
            en_passant: position.legal_ep_square(),
            halfmoves: position.halfmoves(),
        }
    }
}
