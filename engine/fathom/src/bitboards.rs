//! From Fathom's arguments to a position.

use syzring_engine::shakmaty::{
    Bitboard, Board, ByColor, ByRole, CastlingMode, Chess, Color, FromSetup, PositionError, Setup,
    Square,
};

use crate::Flag;

pub struct Bitboards {
    pub white: u64,
    pub black: u64,
    pub kings: u64,
    pub queens: u64,
    pub rooks: u64,
    pub bishops: u64,
    pub knights: u64,
    pub pawns: u64,
}

impl Bitboards {
    /// Returns `None` if the sets contradict each other.
    #[inline]
    pub fn board(&self) -> Option<Board> {
        let Bitboards { white, black, kings, queens, rooks, bishops, knights, pawns } = *self;
        let roles = ByRole {
            pawn: pawns,
            knight: knights,
            bishop: bishops,
            rook: rooks,
            queen: queens,
            king: kings,
        };
        let colors = ByColor { white, black };
        Board::try_from_bitboards(roles.map(Bitboard), colors.map(Bitboard)).ok()
    }

    /// Returns `None` for a position that no table can hold. An en passant square that makes no
    /// sense is ignored, which includes the 0 that stands for none.
    pub fn position(&self, halfmoves: u32, en_passant: u32, white_to_move: Flag) -> Option<Chess> {
        let setup = Setup {
            board: self.board()?,
            turn: Color::from_white(white_to_move != 0),
            ep_square: Square::try_from(en_passant).ok().filter(|_| en_passant != 0),
            halfmoves,
            ..Setup::empty()
        };
        Chess::from_setup(setup, CastlingMode::Standard).map_or_else(despite, Some)
    }
}

#[cold]
fn despite(error: PositionError<Chess>) -> Option<Chess> {
    error.ignore_invalid_ep_square().or_else(PositionError::ignore_impossible_check).ok()
}
