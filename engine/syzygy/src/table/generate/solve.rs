//! Retrograde analysis of king and one man against king.
//!
//! White has the man, so White can only win or draw. The positions that differ only in the
//! square of the black king are one bitboard and are solved together. No win takes 100 plies,
//! so the 50-move rule never matters.

use shakmaty::{Bitboard, Color, File, Rank, Role, Square, attacks};

/// The squares of the white pieces.
#[derive(Clone, Copy, Debug)]
pub(super) struct White {
    pub king: Square,
    pub man: Square,
}

impl White {
    /// Every placement with the man on one of `squares`.
    pub fn all(squares: Bitboard) -> impl Iterator<Item = White> {
        squares.into_iter().flat_map(|man| {
            Bitboard::FULL.without(man).into_iter().map(move |king| White { king, man })
        })
    }

    fn slot(self) -> usize {
        usize::from(self.king) * 64 + usize::from(self.man)
    }
}

/// A solved endgame.
pub(super) struct Endgame {
    pub role: Role,
    /// Where the black king stands if White, to move, wins.
    won: Vec<Bitboard>,
    /// Where the black king stands if Black, to move, loses.
    lost: Vec<Bitboard>,
    /// For each won position, the plies to mate or to a winning pawn move.
    dtz_plies: Vec<[u8; 64]>,
}

impl Endgame {
    /// Solves the endgame of `role`. A pawn needs the endgames that it can promote to.
    pub fn solve(role: Role, promotions: &[Endgame]) -> Endgame {
        let mut endgame = Endgame {
            role,
            won: vec![Bitboard::EMPTY; 64 * 64],
            lost: vec![Bitboard::EMPTY; 64 * 64],
            dtz_plies: vec![[0; 64]; 64 * 64],
        };
        if role == Role::Pawn {
            // A pawn move restarts the count, so each rank is an endgame that leads to the next.
            for rank in Rank::ALL[1..7].iter().rev() {
                endgame.solve_squares(Bitboard::from_rank(*rank), promotions);
            }
        } else {
            endgame.solve_squares(Bitboard::FULL, promotions);
        }
        endgame
    }

    /// Where the black king can stand in a legal position.
    pub fn legal(&self, white: White, turn: Color) -> Bitboard {
        let apart = !attacks::king_attacks(white.king).with(white.king).with(white.man);
        turn.fold_wb(apart & !self.attacks(white), apart)
    }

    /// Where the black king stands if White wins.
    pub fn decisive(&self, white: White, turn: Color) -> Bitboard {
        turn.fold_wb(&self.won, &self.lost)[white.slot()]
    }

    /// The distance to zeroing of a position that White, to move, wins.
    pub fn dtz_plies(&self, white: White, black_king: Square) -> u8 {
        self.dtz_plies[white.slot()][usize::from(black_king)]
    }

    /// Works back from the mates and the winning pawn moves, one full move in each round.
    fn solve_squares(&mut self, squares: Bitboard, promotions: &[Endgame]) {
        for plies in (1..).step_by(2) {
            for white in White::all(squares) {
                self.lost[white.slot()] = self.without_escape(white);
            }
            let mut progress = false;
            for white in White::all(squares) {
                let fresh = self.with_winning_move(white, promotions) & !self.won[white.slot()];
                self.won[white.slot()] |= fresh;
                for black_king in fresh {
                    self.dtz_plies[white.slot()][usize::from(black_king)] = plies;
                    progress = true;
                }
            }
            if !progress {
                break;
            }
        }
    }

    /// The squares that the man attacks. The black king does not block them, since it cannot escape
    /// a check by stepping back along the line of attack.
    fn attacks(&self, white: White) -> Bitboard {
        attacks::attacks(white.man, self.role.of(Color::White), white.king.into())
    }

    /// Where Black is mated, or has only moves into positions already known to be won.
    fn without_escape(&self, white: White) -> Bitboard {
        let checked = self.attacks(white);
        // If the man is unguarded, its own square counts as safe. That square is never among the
        // won ones, so capturing the man is an escape.
        let safe = !(checked | attacks::king_attacks(white.king)).with(white.king);
        let not_stalemate = checked | neighbours(safe);
        let escapes = neighbours(safe & !self.won[white.slot()]);
        self.legal(white, Color::Black) & not_stalemate & !escapes
    }

    /// Where White has a move into a position already known to be lost.
    fn with_winning_move(&self, white: White, promotions: &[Endgame]) -> Bitboard {
        let mut wins = Bitboard::EMPTY;
        for king in attacks::king_attacks(white.king).without(white.man) {
            wins |= self.lost[White { king, ..white }.slot()];
        }
        for man in self.destinations(white) {
            let after = White { man, ..white }.slot();
            let lost = if self.role == Role::Pawn && man.rank() == Rank::Eighth {
                promotions
                    .iter()
                    .fold(Bitboard::EMPTY, |lost, promoted| lost | promoted.lost[after])
            } else {
                self.lost[after]
            };
            wins |= lost & !attacks::between(white.man, man);
        }
        wins & self.legal(white, Color::White)
    }

    /// Where the man can go if the black king is not in the way.
    fn destinations(&self, white: White) -> Bitboard {
        if self.role != Role::Pawn {
            return self.attacks(white).without(white.king);
        }
        let push = |from: Bitboard| from.shift(8).without(white.king);
        let single = push(white.man.into());
        single | push(single & Rank::Third)
    }
}

/// The squares a king's move away from any of `squares`.
fn neighbours(squares: Bitboard) -> Bitboard {
    let beside = (squares & !Bitboard::from_file(File::A)).shift(-1)
        | (squares & !Bitboard::from_file(File::H)).shift(1);
    beside | (beside | squares).shift(8) | (beside | squares).shift(-8)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The longest mates are known to take 10 moves with a queen and 16 with a rook.
    #[test]
    fn finds_the_longest_mates() {
        for (role, plies) in [(Role::Queen, 19), (Role::Rook, 31), (Role::Bishop, 0)] {
            let endgame = Endgame::solve(role, &[]);
            assert_eq!(endgame.dtz_plies.as_flattened().iter().max(), Some(&plies), "{role:?}");
        }
    }
}
