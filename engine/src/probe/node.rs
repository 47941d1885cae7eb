//! A position in a search, with quick ways to list the few moves that a probe cares about.
//!
//! Generating all legal moves costs more than a cached lookup, and most positions have no capture
//! and at most one pawn. The shortcuts here are for standard chess, and keep shakmaty's order.

use shakmaty::{Bitboard, KnownOutcome, Move, MoveList, Rank, Role, Square, attacks::king_attacks};

use super::Lookups;
use crate::{
    error::ProbeError,
    table::{Material, Placement, Stop, TablePosition, Variant, Wdl},
};

/// A position and its material, which few moves change.
#[derive(Clone)]
pub struct Node<P> {
    pub position: P,
    pub material: Material,
}

impl<P: TablePosition> Node<P> {
    const STANDARD: bool = matches!(P::VARIANT, Variant::Standard);

    pub fn new(position: &P) -> Node<P> {
        Node { material: Material::of(position.board()), position: position.clone() }
    }

    #[inline]
    pub fn after(&self, mv: Move) -> Node<P> {
        let mut next = self.clone();
        next.position.play_unchecked(mv);
        let mover = self.position.turn();
        if let Some(role) = mv.promotion() {
            next.material = next.material.without(mover.pawn()).with(role.of(mover));
        }
        if let Some(role) = mv.capture() {
            next.material = match P::VARIANT {
                Variant::Atomic => Material::of(next.position.board()),
                _ => next.material.without(role.of(!mover)),
            };
        }
        next
    }

    #[inline]
    pub fn placement(&self) -> Placement<'_> {
        let (board, turn) = (self.position.board(), self.position.turn());
        Placement { board, material: self.material, turn }
    }

    /// Fails for a position that no table can cover. A position with one piece too many passes,
    /// because a winning capture may decide it without a table of its own.
    #[inline]
    pub fn check_reach(&self, tables: &mut impl Lookups) -> Result<(), Stop> {
        if self.position.board().occupied().count() > P::VARIANT.max_pieces() + 1 {
            Err(tables.out_of_reach(ProbeError::TooManyPieces))
        } else if self.position.castles().any() {
            Err(tables.out_of_reach(ProbeError::Castling))
        } else {
            Ok(())
        }
    }

    /// The result, if the variant's own rule has ended the game.
    #[inline]
    pub fn variant_result(&self) -> Option<Wdl> {
        Some(match self.position.variant_outcome().known()? {
            KnownOutcome::Draw => Wdl::Draw,
            KnownOutcome::Decisive { winner } if winner == self.position.turn() => Wdl::Win,
            KnownOutcome::Decisive { .. } => Wdl::Loss,
        })
    }

    /// Whether a move from one square to another leaves the mover's king safe.
    #[inline]
    fn is_safe(&self, from: Square, to: Square) -> bool {
        let (board, turn) = (self.position.board(), self.position.turn());
        let king = board.king_of(turn).filter(|&king| king != from).unwrap_or(to);
        board
            .attacks_to(king, !turn, board.occupied().without(from).with(to))
            .without(to)
            .is_empty()
    }

    #[inline]
    pub fn has_moves(&self) -> bool {
        let king = self.position.board().king_of(self.position.turn()).filter(|_| Self::STANDARD);
        let king_can_move = king.is_some_and(|king| {
            (king_attacks(king) & !self.position.us()).into_iter().any(|to| self.is_safe(king, to))
        });
        king_can_move || !self.position.legal_moves().is_empty()
    }

    #[inline]
    pub fn is_checkmate(&self) -> bool {
        self.position.is_check() && !self.has_moves()
    }

    /// Puts the legal captures into an empty list.
    #[inline]
    pub fn captures(&self, list: &mut MoveList) {
        let (board, turn) = (self.position.board(), self.position.turn());
        if !Self::STANDARD || self.position.pseudo_legal_ep_square().is_some() {
            return self.all_captures(list);
        }
        for to in self.position.them() & !board.kings() {
            for from in board.attacks_to(to, turn, board.occupied()) {
                if !self.is_safe(from, to) {
                    continue;
                }
                match board.role_at(from) {
                    // The shortcut handles one plain capture. With a promotion or a second capture
                    // the order of moves matters, so shakmaty lists them.
                    Some(Role::Pawn) if Bitboard::BACKRANKS.contains(to) => {}
                    Some(role) if list.is_empty() => {
                        let capture = board.role_at(to);
                        list.push(Move::Normal { role, from, capture, to, promotion: None });
                        continue;
                    }
                    _ => {}
                }
                return self.all_captures(list);
            }
        }
    }

    fn all_captures(&self, list: &mut MoveList) {
        list.clear();
        list.extend(self.position.legal_moves().iter().copied().filter(|mv| mv.is_capture()));
    }

    /// Puts the legal pawn moves that capture nothing into an empty list.
    #[inline]
    pub fn pawn_pushes(&self, list: &mut MoveList) {
        let pawns = self.position.our(Role::Pawn);
        if pawns.is_empty() {
            return;
        }
        if !Self::STANDARD {
            let is_push = |mv: &Move| mv.role() == Role::Pawn && !mv.is_capture();
            return list.extend(self.position.legal_moves().iter().copied().filter(is_push));
        }
        let (turn, empty) = (self.position.turn(), !self.position.board().occupied());
        let step = turn.fold_wb(8, -8);
        let single = pawns.shift(step) & empty;
        let double = single.shift(step) & empty & turn.relative_rank(Rank::Fourth);
        let promotions = [Role::Queen, Role::Rook, Role::Bishop, Role::Knight].map(Some);
        let mut push = |targets: Bitboard, distance: i32, promotions: &[Option<Role>]| {
            for to in targets {
                let from = to.offset(-distance).filter(|&from| self.is_safe(from, to));
                let Some(from) = from else { continue };
                for &promotion in promotions {
                    list.push(Move::Normal {
                        role: Role::Pawn,
                        from,
                        capture: None,
                        to,
                        promotion,
                    });
                }
            }
        };
        push(single & !Bitboard::BACKRANKS, step, &[None]);
        push(single & Bitboard::BACKRANKS, step, &promotions);
        push(double, 2 * step, &[None]);
    }
}

#[cfg(test)]
mod tests {
    use shakmaty::{Chess, Position};

    use super::*;

    #[test]
    fn shortcuts_list_what_shakmaty_lists() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut node = Node::new(&Chess::new());
            for _ in 0..300 {
                let legal = node.position.legal_moves();
                let those = |keep: fn(&Move) -> bool| legal.iter().copied().filter(keep).collect();
                let (mut captures, mut pushes) = (MoveList::new(), MoveList::new());
                node.captures(&mut captures);
                node.pawn_pushes(&mut pushes);
                let expected: [MoveList; 2] =
                    [those(|mv| mv.is_capture()), those(|mv| mv.is_zeroing() && !mv.is_capture())];
                assert_eq!([captures, pushes], expected, "{:?}", node.position);
                assert_eq!(node.has_moves(), !legal.is_empty());
                assert_eq!(node.material, Material::of(node.position.board()));
                let Some(&mv) = random.choice(&legal) else { break };
                node = node.after(mv);
            }
        }
    }
}
