//! Position to index: where in a subtable a position's value is.
//!
//! A subtable lists its pieces in an order of its own, which splits into groups. The first group
//! *leads*: the board is mirrored until it stands in a standard place. Each later group holds all
//! the pieces of one kind, and is numbered as a set among the squares still free. The index is
//! these numbers read as the digits of a mixed-radix number.
//!
//! For example, `KRRvK` listed as `K k R R` has 462 placements of the kings and C(62, 2) = 1,891
//! of the rooks. With the kings as the low digit, the index is `kings + 462 * rooks`.

use arrayvec::ArrayVec;
use shakmaty::{Bitboard, Board, Piece, Role, Square};

use super::{
    Material, Variant,
    squares::{NUMBERINGS, Numberings, Squares, TRIANGLE, is_in_spare_wedge, is_on_diagonal},
};

/// What the leading group is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Lead {
    /// One side's pawns. There is a subtable for each of the files a to d.
    Pawns,
    /// Three pieces that are each the only one of their kind.
    Three,
    /// The two kings of standard chess.
    Kings,
    /// Two unique pieces that may touch.
    Two,
    /// Two like pieces, in antichess.
    LikePair,
    /// Three or more like pieces, in antichess.
    Like,
}

#[derive(Clone, Copy, Debug)]
struct Group {
    /// Where the group starts in the list of pieces.
    start: u8,
    len: u8,
    /// 8 for pawns, which never stand on the first rank.
    squares_skipped: u8,
    /// What one step of this group's number adds to the index.
    weight: u64,
}

/// How one subtable numbers its positions.
#[derive(Clone, Debug)]
pub struct Encoding {
    pieces: ArrayVec<Piece, { Material::MAX_PIECES }>,
    lead: Lead,
    groups: ArrayVec<Group, { Material::MAX_PIECES }>,
    size: u64,
    numberings: &'static Numberings,
}

impl Encoding {
    /// Builds the encoding that a table's header describes, or `None` if no table can have it.
    ///
    /// `order[0]` says which digit, from the lowest, the leading group is. If both sides have
    /// pawns, `order[1]` says so for the other side's. The remaining groups fill the remaining
    /// digits in turn. `pawn_file` is from 0 to 3, and counts only with pawns.
    pub fn new(
        variant: Variant,
        pieces: &[Piece],
        order: [u8; 2],
        pawn_file: usize,
    ) -> Option<Encoding> {
        let pieces: ArrayVec<Piece, { Material::MAX_PIECES }> = pieces.try_into().ok()?;
        let material: Material = pieces.iter().copied().collect();
        let (lead, lead_len) = lead_of(variant, material, &pieces)?;
        let numberings = &*NUMBERINGS;

        let mut groups = ArrayVec::new();
        let mut radices = ArrayVec::<u64, { Material::MAX_PIECES }>::new();
        groups.push(Group { start: 0, len: lead_len as u8, squares_skipped: 0, weight: 0 });
        radices.push(match lead {
            Lead::Pawns => numberings.pawn_placements(lead_len, pawn_file, 7),
            Lead::Three => 31_332,
            Lead::Kings => 462,
            Lead::Two => 518,
            Lead::LikePair => 278,
            Lead::Like => numberings.like_placements(lead_len, TRIANGLE.len()),
        });
        let mut start = lead_len;
        for run in pieces[lead_len..].chunk_by(Piece::eq) {
            let pawns = run[0].role == Role::Pawn;
            if run.len() != material.count(run[0]) || (pawns && groups.len() != 1) {
                return None;
            }
            let (squares, squares_skipped) = if pawns { (48, 8) } else { (64, 0) };
            groups.push(Group {
                start: start as u8,
                len: run.len() as u8,
                squares_skipped,
                weight: 0,
            });
            radices.push(numberings.choose(squares - start, run.len()));
            start += run.len();
        }

        let placed = &order[..1 + usize::from(material.both_have_pawns())];
        let mut others = placed.len()..groups.len();
        let mut size = 1;
        for digit in 0..groups.len() as u8 {
            let group = placed.iter().position(|&d| d == digit).or_else(|| others.next())?;
            groups[group].weight = size;
            size *= radices[group];
        }
        Some(Encoding { pieces, lead, groups, size, numberings })
    }

    /// The pieces in the subtable's order.
    pub fn pieces(&self) -> &[Piece] {
        &self.pieces
    }

    /// How many indices there are.
    pub fn size(&self) -> u64 {
        self.size
    }

    /// Which subtable holds a position whose leading side has these pawns: the distance of the
    /// outermost pawn from the edge of the board, from 0 to 3.
    #[inline]
    pub fn pawn_file(pawns: Bitboard) -> usize {
        let mut files = pawns.0 | pawns.0 >> 32;
        files |= files >> 16;
        files |= files >> 8;
        let files = files as u8;
        (files.trailing_zeros().min(files.leading_zeros()) & 3) as usize
    }

    /// The index of a legal board with this subtable's pieces and pawn file. With `swap`, the
    /// board has them in the other colours.
    #[inline]
    pub fn index(&self, board: &Board, swap: bool) -> u64 {
        self.number(self.squares(board, swap))
    }

    /// Gives the index after a move from one square to another, which must neither capture nor move
    /// a pawn. This is for standard chess, where the order of like pieces makes no difference.
    #[inline]
    pub fn index_after(&self, board: &Board, swap: bool) -> impl Fn(Square, Square) -> u64 {
        let squares = self.squares(board, swap);
        let seen = move |square| usize::from(square) ^ (56 * usize::from(swap));
        move |from, to| self.number(squares.moved(seen(from), seen(to)))
    }

    /// Where the pieces stand, in the subtable's order and colours.
    #[inline]
    fn squares(&self, board: &Board, swap: bool) -> Squares {
        let (mut squares, mut left) = (Squares::default(), board.occupied());
        for piece in self.pieces.iter().rev() {
            let candidates = board.by_piece(piece.role.of(piece.color ^ swap)) & left;
            let square = (candidates.0 | 1).ilog2();
            left ^= Bitboard(1 << square);
            squares = squares.with_first(square as usize);
        }
        squares.mirror_ranks_if(swap)
    }

    #[inline]
    fn number(&self, mut squares: Squares) -> u64 {
        let leading = self.groups[0];
        let mut index = leading.weight * self.place_lead(&mut squares, leading.len.into());
        for group in &self.groups[1..] {
            let start = usize::from(group.start);
            let free = |squares: Squares, at| {
                squares.among_free(at, start).wrapping_sub(group.squares_skipped.into())
            };
            let number = if group.len == 1 {
                free(squares, start) as u64 & 63
            } else {
                let members = start..start + usize::from(group.len);
                squares.sort(members.clone(), |square| square);
                members.map(|at| self.numberings.choose(free(squares, at), at - start + 1)).sum()
            };
            index += group.weight * number;
        }
        index
    }

    /// Mirrors all squares until the leading group is in its standard place, and numbers it.
    #[inline]
    fn place_lead(&self, squares: &mut Squares, len: usize) -> u64 {
        let n = self.numberings;
        if self.lead == Lead::Pawns {
            for at in 1..len {
                if n.pawn[squares.get(at)] > n.pawn[squares.get(0)] {
                    squares.swap(0, at);
                }
            }
            *squares = squares.mirror_files_if(squares.get(0) & 4 != 0);
            let first = squares.get(0);
            return n.pawn_placements(len, first & 7, first >> 3)
                + n.followers(squares, len, &n.pawn);
        }

        *squares = squares.into_triangle(len);
        let class = |squares: &Squares, at| usize::from(n.class[squares.get(at)]);
        if matches!(self.lead, Lead::LikePair | Lead::Like) {
            for at in 1..len {
                if class(squares, at) < class(squares, 0) {
                    squares.swap(0, at);
                }
            }
        }
        match self.lead {
            Lead::Kings => n.kings[class(squares, 0)][squares.get(1)].into(),
            Lead::LikePair => {
                *squares = squares.into_triangle(2);
                if class(squares, 0) == class(squares, 1) && is_in_spare_wedge(squares.get(1)) {
                    squares.swap(0, 1);
                    *squares = squares.mirror_ranks_if(true).transpose_if(true);
                }
                n.like_pair[class(squares, 0)][squares.get(1)].into()
            }
            Lead::Like => {
                *squares = squares.into_triangle(1);
                n.like_placements(len, class(squares, 0)) + n.followers(squares, len, &n.like)
            }
            _ => n.unique_placement(*squares, len) as u64,
        }
    }
}

/// Which kind of leading group this material has and how long it is, if `pieces` starts with it.
fn lead_of(variant: Variant, material: Material, pieces: &[Piece]) -> Option<(Lead, usize)> {
    let first = *pieces.first()?;
    let is_unique = |piece: &Piece| material.count(*piece) == 1;
    let fewest_alike = material.kinds().map(|kind| material.count(kind)).filter(|&n| n > 1).min();
    let (lead, len) = match material.kinds().filter(is_unique).count() {
        _ if material.has_pawns() => (Lead::Pawns, material.count(first.color.pawn())),
        3.. => (Lead::Three, 3),
        2 if variant == Variant::Standard => (Lead::Kings, 2),
        2 => (Lead::Two, 2),
        _ if fewest_alike == Some(2) => (Lead::LikePair, 2),
        _ => (Lead::Like, fewest_alike?),
    };
    let group = pieces.get(..len)?;
    let fits = match lead {
        Lead::Three | Lead::Kings | Lead::Two => group.iter().all(is_unique),
        Lead::Pawns if first.role != Role::Pawn => false,
        _ => material.count(first) == len && group.iter().all(|&piece| piece == first),
    };
    fits.then_some((lead, len))
}

impl Numberings {
    #[inline]
    fn choose(&self, n: usize, k: usize) -> u64 {
        self.choose[k & 7][n & 63].into()
    }

    /// How many placements of `count` pawns have their leading pawn on `file` and below `rank`.
    #[inline]
    fn pawn_placements(&self, count: usize, file: usize, rank: usize) -> u64 {
        if count == 1 {
            return rank.saturating_sub(1) as u64;
        }
        (1..rank).map(|r| self.choose(self.pawn[(8 * r + file) & 63].into(), count - 1)).sum()
    }

    /// How many placements of `count` like pieces have their leading piece in a class before
    /// `class`.
    fn like_placements(&self, count: usize, class: usize) -> u64 {
        TRIANGLE[..class].iter().map(|&s| self.choose(self.like[s].into(), count - 1)).sum()
    }

    /// Numbers the leading group's other members as a set.
    #[inline]
    fn followers(&self, squares: &mut Squares, len: usize, numbers: &[u8; 64]) -> u64 {
        squares.sort(1..len, |square| numbers[square].into());
        (1..len).map(|at| self.choose(numbers[squares.get(at)].into(), at)).sum()
    }

    /// Numbers the placement of two or three unique pieces. The placements whose first piece is off
    /// the diagonal come first, then those in which the second is the first to be off it, and so
    /// on.
    #[inline]
    fn unique_placement(&self, squares: Squares, len: usize) -> usize {
        let (a, b, c) = (squares.get(0), squares.get(1), squares.get(2));
        let pair = if !is_on_diagonal(a) {
            usize::from(self.class[a]) * 63 + squares.among_free(1, 1)
        } else if !is_on_diagonal(b) {
            6 * 63 + (a >> 3) * 28 + usize::from(self.below_diagonal[b])
        } else {
            const EARLIER: usize = 6 * 63 + 4 * 28;
            let pair = (a >> 3) * 7 + (b >> 3) - usize::from(b > a);
            return if len == 2 {
                EARLIER + pair
            } else if !is_on_diagonal(c) {
                EARLIER * 62 + pair * 28 + usize::from(self.below_diagonal[c])
            } else {
                let third = (c >> 3) - usize::from(c > a) - usize::from(c > b);
                EARLIER * 62 + 4 * 7 * 28 + pair * 6 + third
            };
        };
        if len == 2 { pair } else { pair * 62 + squares.among_free(2, 2) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encoding(variant: Variant, letters: &str, order: [u8; 2]) -> Option<Encoding> {
        let pieces: Vec<_> = letters.chars().filter_map(Piece::from_char).collect();
        Encoding::new(variant, &pieces, order, 0)
    }

    #[test]
    fn three_unique_pieces_use_every_index() {
        let encoding = encoding(Variant::Standard, "KRk", [0, 0]).unwrap();
        let mut seen = vec![false; encoding.size() as usize];
        for n in 0..64 * 64 * 64 {
            let squares = [n & 63, n >> 6 & 63, n >> 12].map(Square::new);
            let board: Board = squares.into_iter().zip(encoding.pieces().iter().copied()).collect();
            if board.occupied().count() == 3 {
                seen[encoding.index(&board, false) as usize] = true;
            }
        }
        assert!(seen.iter().all(|&seen| seen));
    }

    #[test]
    fn a_move_gives_the_index_of_the_board_after_it() {
        let mut random = fastrand::Rng::with_seed(1);
        for letters in ["KRkBn", "KkRRnn", "KkNNNrr", "PPKkQQq"] {
            let encoding = encoding(Variant::Standard, letters, [0, 0]).unwrap();
            for _ in 0..2000 {
                let (swap, mut squares) = (random.bool(), Square::ALL);
                let pawns = letters.matches('P').count();
                random.shuffle(&mut squares[8..56]);
                squares.rotate_left(8);
                random.shuffle(&mut squares[pawns..]);
                let pieces = encoding.pieces().iter().map(|it| it.role.of(it.color ^ swap));
                let mut board: Board = squares.into_iter().zip(pieces).collect();
                let (from, to) = (squares[random.usize(pawns..letters.len())], squares[63]);
                let index = encoding.index_after(&board, swap)(from, to);
                let piece = board.remove_piece_at(from).unwrap();
                board.set_piece_at(to, piece);
                assert_eq!(index, encoding.index(&board, swap), "{board} after {from}{to}");
            }
        }
    }

    #[test]
    fn sizes_multiply_over_the_groups() {
        let size = |letters, order| encoding(Variant::Standard, letters, order).map(|e| e.size());
        assert_eq!(size("KkRR", [1, 0]), Some(462 * 1891));
        assert_eq!(size("PpKk", [0, 2]), Some(6 * 47 * 62 * 61));
    }

    #[test]
    fn impossible_descriptions_are_refused() {
        for (letters, order) in
            [("RKkR", [0, 0]), ("KPk", [0, 0]), ("PKpk", [0, 1]), ("PpKk", [1, 1]), ("KRk", [1, 0])]
        {
            assert!(encoding(Variant::Standard, letters, order).is_none(), "{letters}");
        }
    }
}
