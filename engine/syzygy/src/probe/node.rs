//! A position in a search.
//!
//! A lookup needs only the board and the side to move, and to play a move on a whole position costs
//! as much as the lookup's index. So in standard chess a node moves the pieces alone, and remembers
//! the move for the rare case that the whole position is wanted.

use std::borrow::Cow;

use shakmaty::{
    Bitboard, Board, CastlingMode, Chess, Color, FromSetup, KnownOutcome, Move, PositionError,
    Role, Setup,
};

use super::Lookups;
use crate::{
    error::ProbeError,
    table::{Material, Placement, Stop, TablePosition, Variant, Wdl},
};

pub struct Node<'a, P> {
    pub board: Board,
    pub turn: Color,
    pub material: Material,
    whole: Whole<'a, P>,
}

/// Where a node's whole position comes from.
enum Whole<'a, P> {
    Given(&'a P),
    Played(P),
    /// It is of standard chess, and has neither castling rights nor an en passant square.
    After(&'a Node<'a, P>, Move),
    /// Likewise, and this sets it up from the board and the side to move.
    Bare(fn(Board, Color) -> P),
}

impl Node<'_, Chess> {
    /// A node with no castling rights and no en passant square, or `None` if it is illegal. Like
    /// [`fen::position`](crate::fen::position), this allows a check that no move could have given.
    #[inline]
    pub fn of_board(board: Board, turn: Color) -> Option<Self> {
        fn set_up(board: Board, turn: Color) -> Chess {
            Chess::from_setup(Setup { board, turn, ..Setup::empty() }, CastlingMode::Standard)
                .or_else(PositionError::ignore_impossible_check)
                .or_else(PositionError::ignore_too_much_material)
                .expect("all else has been checked")
        }
        let king = |color: Color| board.by_piece(color.king()).single_square();
        let (_, their_king) = (king(turn)?, king(!turn)?);
        let node = Node { material: Material::of(&board), board, turn, whole: Whole::Bare(set_up) };
        let is_legal = node.board.pawns().is_disjoint(Bitboard::BACKRANKS)
            && node.attackers(their_king, turn, node.board.occupied()).is_empty();
        is_legal.then_some(node)
    }
}

impl<'a, P: TablePosition> Node<'a, P> {
    pub(super) const STANDARD: bool = matches!(P::VARIANT, Variant::Standard);

    #[inline]
    pub fn new(position: &'a P) -> Node<'a, P> {
        let (board, turn) = (position.board().clone(), position.turn());
        Node { material: Material::of(&board), board, turn, whole: Whole::Given(position) }
    }

    #[inline]
    pub fn after(&self, mv: Move) -> Node<'_, P> {
        let Move::Normal { role, from, capture, to, promotion } = mv else { return self.play(mv) };
        let is_double_step = role == Role::Pawn && from.abs_diff(to) == 16;
        if !Self::STANDARD || is_double_step || self.has_castling_rights() {
            return self.play(mv);
        }
        let (mover, mut board) = (self.turn, self.board.clone());
        board.discard_piece_at(from);
        board.set_piece_at(to, promotion.unwrap_or(role).of(mover));
        let mut material = self.material;
        if let Some(role) = promotion {
            material = material.without(mover.pawn()).with(role.of(mover));
        }
        if let Some(role) = capture {
            material = material.without(role.of(!mover));
        }
        Node { board, turn: !mover, material, whole: Whole::After(self, mv) }
    }

    #[inline(never)]
    fn play(&self, mv: Move) -> Node<'_, P> {
        let mut next = self.position().into_owned();
        next.play_unchecked(mv);
        let (board, turn) = (next.board().clone(), next.turn());
        let material = if mv.is_conversion() { Material::of(&board) } else { self.material };
        Node { board, turn, material, whole: Whole::Played(next) }
    }

    /// The whole position, which may take a few moves to be played.
    pub fn position(&self) -> Cow<'_, P> {
        match &self.whole {
            Whole::Given(position) => Cow::Borrowed(position),
            Whole::Played(position) => Cow::Borrowed(position),
            Whole::After(parent, mv) => {
                let mut position = parent.position().into_owned();
                position.play_unchecked(*mv);
                Cow::Owned(position)
            }
            Whole::Bare(set_up) => Cow::Owned(set_up(self.board.clone(), self.turn)),
        }
    }

    /// The whole position, if there can be more to it than the board and the side to move.
    #[inline]
    fn whole_if_kept(&self) -> Option<&P> {
        match &self.whole {
            Whole::Given(position) => Some(position),
            Whole::Played(position) => Some(position),
            Whole::After(..) | Whole::Bare(_) => None,
        }
    }

    #[inline]
    pub(super) fn has_castling_rights(&self) -> bool {
        self.whole_if_kept().is_some_and(|position| position.castles().any())
    }

    /// Whether a pawn stands ready to capture en passant, even if it is pinned.
    #[inline]
    pub fn has_en_passant(&self) -> bool {
        self.whole_if_kept().is_some_and(|position| position.pseudo_legal_ep_square().is_some())
    }

    #[inline]
    pub fn placement(&self) -> Placement<'_> {
        Placement { board: &self.board, material: self.material, turn: self.turn }
    }

    /// Fails for a position that no table can cover. A position with one piece too many passes,
    /// because a winning capture may decide it without a table of its own.
    #[inline]
    pub fn check_reach(&self, tables: &mut impl Lookups) -> Result<(), Stop> {
        if self.board.occupied().count() > P::VARIANT.max_pieces() + 1 {
            Err(tables.out_of_reach(ProbeError::TooManyPieces))
        } else if self.has_castling_rights() {
            Err(tables.out_of_reach(ProbeError::Castling))
        } else {
            Ok(())
        }
    }

    /// The result, if the variant's own rule has ended the game.
    #[inline]
    pub fn variant_result(&self) -> Option<Wdl> {
        Some(match self.whole_if_kept()?.variant_outcome().known()? {
            KnownOutcome::Draw => Wdl::Draw,
            KnownOutcome::Decisive { winner } if winner == self.turn => Wdl::Win,
            KnownOutcome::Decisive { .. } => Wdl::Loss,
        })
    }
}
