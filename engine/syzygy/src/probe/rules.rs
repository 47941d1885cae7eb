//! Quick ways to list the few moves that a probe cares about, and to see that a game is over.
//!
//! Generating all legal moves costs more than a cached lookup, and most positions have no capture
//! and at most one pawn. The shortcuts here are for standard chess, and keep shakmaty's order.

use shakmaty::{
    Bitboard, Color, Move, MoveList, Rank, Role, Square,
    attacks::{
        attacks, between, bishop_attacks, king_attacks, knight_attacks, pawn_attacks, rook_attacks,
    },
};

use super::Node;
use crate::table::TablePosition;

impl<P: TablePosition> Node<'_, P> {
    /// The pieces of the side to move.
    #[inline]
    pub fn us(&self) -> Bitboard {
        self.board.by_color(self.turn)
    }

    /// The pieces of one side that attack a square.
    ///
    /// shakmaty looks the attacks of sliders up in 700 KiB of tables, which do not stay in the
    /// processor's cache beside ours. On a board this empty, few sliders are even in line.
    #[inline(always)]
    pub(super) fn attackers(&self, square: Square, side: Color, occupied: Bitboard) -> Bitboard {
        let (board, pieces) = (&self.board, self.board.by_color(side));
        let near = (king_attacks(square) & board.kings())
            | (knight_attacks(square) & board.knights())
            | (pawn_attacks(!side, square) & board.pawns());
        let in_line = (rook_attacks(square, Bitboard::EMPTY) & board.rooks_and_queens())
            | (bishop_attacks(square, Bitboard::EMPTY) & board.bishops_and_queens());
        let is_clear = |&from: &Square| between(from, square).is_disjoint(occupied);
        (in_line & pieces).into_iter().filter(is_clear).fold(near & pieces, Bitboard::with)
    }

    /// Whether a move from one square to another leaves the mover's king safe.
    #[inline]
    fn is_safe(&self, from: Square, to: Square) -> bool {
        let king = self.board.king_of(self.turn).filter(|&king| king != from).unwrap_or(to);
        let occupied = self.board.occupied().without(from).with(to);
        self.attackers(king, !self.turn, occupied).without(to).is_empty()
    }

    #[inline]
    pub fn has_moves(&self) -> bool {
        let king = self.board.king_of(self.turn).filter(|_| Self::STANDARD);
        let king_can_move = king.is_some_and(|king| {
            (king_attacks(king) & !self.us()).into_iter().any(|to| self.is_safe(king, to))
        });
        king_can_move || !self.position().legal_moves().is_empty()
    }

    #[inline]
    pub fn is_check(&self) -> bool {
        match self.board.king_of(self.turn).filter(|_| Self::STANDARD) {
            Some(king) => self.attackers(king, !self.turn, self.board.occupied()).any(),
            None => self.position().is_check(),
        }
    }

    #[inline]
    pub fn is_checkmate(&self) -> bool {
        self.is_check() && !self.has_moves()
    }

    #[inline]
    pub fn is_insufficient_material(&self) -> bool {
        let suffices = self.board.rooks_and_queens().any() || self.board.pawns().any();
        !(Self::STANDARD && suffices) && self.position().is_insufficient_material()
    }

    /// Puts the legal captures into an empty list.
    #[inline]
    pub fn captures(&self, list: &mut MoveList) {
        let board = &self.board;
        if !Self::STANDARD || self.has_en_passant() {
            return self.all_captures(list);
        }
        for to in board.by_color(!self.turn) & !board.kings() {
            for from in self.attackers(to, self.turn, board.occupied()) {
                if let Some(role) = board.role_at(from).filter(|_| self.is_safe(from, to)) {
                    let capture = board.role_at(to);
                    list.push(Move::Normal { role, from, capture, to, promotion: None });
                }
            }
        }
        // Pawns have an order of their own, and may promote.
        let is_pawn = |mv: &Move| mv.role() == Role::Pawn;
        match list.as_mut_slice() {
            [] => {}
            [only] if !(is_pawn(only) && Bitboard::BACKRANKS.contains(only.to())) => {}
            several if several.iter().any(is_pawn) => self.all_captures(list),
            several => {
                let is_check = self.is_check();
                let is_first = |mv: &Move| is_check && mv.role() == Role::King;
                several.sort_unstable_by_key(|mv| (!is_first(mv), mv.role(), mv.from(), mv.to()));
            }
        }
    }

    #[inline(never)]
    fn all_captures(&self, list: &mut MoveList) {
        list.clear();
        list.extend(self.position().legal_moves().iter().copied().filter(|mv| mv.is_capture()));
    }

    /// Puts the legal moves that do not zero the clock into an empty list.
    #[inline]
    pub fn quiet_moves(&self, list: &mut MoveList) {
        let king = self.board.king_of(self.turn);
        let Some(king) = king.filter(|_| Self::STANDARD && !self.has_castling_rights()) else {
            return list
                .extend(self.position().legal_moves().into_iter().filter(|it| !it.is_zeroing()));
        };
        let occupied = self.board.occupied();
        let is_exposed = |occupied| self.attackers(king, !self.turn, occupied).any();
        let order = match is_exposed(occupied) {
            true => [Role::King, Role::Knight, Role::Bishop, Role::Rook, Role::Queen],
            false => [Role::Knight, Role::Bishop, Role::Rook, Role::Queen, Role::King],
        };
        for role in order {
            for from in self.us() & self.board.by_role(role) {
                let is_free = role != Role::King && !is_exposed(occupied.without(from));
                for to in attacks(from, role.of(self.turn), occupied) & !occupied {
                    if is_free || self.is_safe(from, to) {
                        list.push(Move::Normal { role, from, capture: None, to, promotion: None });
                    }
                }
            }
        }
    }

    /// Puts the legal pawn moves that capture nothing into an empty list.
    #[inline]
    pub fn pawn_pushes(&self, list: &mut MoveList) {
        let pawns = self.us() & self.board.pawns();
        if pawns.is_empty() {
            return;
        }
        if !Self::STANDARD {
            let is_push = |mv: &Move| mv.role() == Role::Pawn && !mv.is_capture();
            return list.extend(self.position().legal_moves().iter().copied().filter(is_push));
        }
        let (turn, empty) = (self.turn, !self.board.occupied());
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
    use crate::table::Material;

    /// Follows random moves, so that each node is made from the one before.
    fn check_game(node: &Node<Chess>, position: &Chess, plies: u32, random: &mut fastrand::Rng) {
        let legal = position.legal_moves();
        let those =
            |keep: fn(&Move) -> bool| legal.iter().copied().filter(keep).collect::<MoveList>();
        let [mut captures, mut pushes, mut quiet] = [(); 3].map(|()| MoveList::new());
        node.quiet_moves(&mut quiet);
        assert_eq!(quiet, those(|mv| !mv.is_zeroing()), "{position:?}");
        node.captures(&mut captures);
        node.pawn_pushes(&mut pushes);
        let expected: [MoveList; 2] =
            [those(|mv| mv.is_capture()), those(|mv| mv.is_zeroing() && !mv.is_capture())];
        assert_eq!([captures, pushes], expected, "{position:?}");
        assert_eq!((node.has_moves(), node.is_check()), (!legal.is_empty(), position.is_check()));
        assert_eq!(node.is_insufficient_material(), position.is_insufficient_material());
        assert_eq!((&node.board, node.turn), (position.board(), position.turn()));
        assert_eq!((&*node.position(), node.material), (position, Material::of(&node.board)));
        if let Some(&mv) = random.choice(&legal).filter(|_| plies > 0) {
            check_game(&node.after(mv), &position.clone().play(mv).unwrap(), plies - 1, random);
        }
    }

    #[test]
    fn shortcuts_list_what_shakmaty_lists() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let mut position = Chess::new();
            for _ in 0..300 {
                check_game(&Node::new(&position), &position, 2, &mut random);
                let Some(mv) = random.choice(position.legal_moves()) else { break };
                position.play_unchecked(mv);
            }
        }
    }
}
