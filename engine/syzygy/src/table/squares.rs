//! The geometry behind a table's index: the board's symmetries, and the orders in which the
//! format numbers squares and pairs of squares.
//!
//! A square is `8 * rank + file`. "The diagonal" is a1-h8, and b1 lies below it. "The triangle"
//! is a1-d1-d4, into which the eight symmetries of a board without pawns can bring any square.

use crate::lazy::Lazy;

/// Up to seven squares, one to a byte, so that one operation mirrors them all.
#[derive(Clone, Copy, Default)]
pub struct Squares(u64);

const EACH_BYTE: u64 = 0x0101_0101_0101_0101;

impl Squares {
    #[inline]
    pub fn get(self, at: usize) -> usize {
        (self.0 >> (8 * at) & 63) as usize
    }

    #[inline]
    pub fn set(&mut self, at: usize, square: usize) {
        self.0 ^= ((self.get(at) ^ square) as u64) << (8 * at);
    }

    /// Puts a square first, and moves the others on by one place.
    #[inline]
    pub fn with_first(self, square: usize) -> Squares {
        Squares(self.0 << 8 | square as u64)
    }

    #[inline]
    pub fn swap(&mut self, a: usize, b: usize) {
        let (first, second) = (self.get(a), self.get(b));
        self.set(a, second);
        self.set(b, first);
    }

    /// With `to` in place of `from`.
    #[inline]
    pub fn moved(self, from: usize, to: usize) -> Squares {
        // A byte of 128 - difference keeps its top bit only if there is no difference.
        let is_from = (128 * EACH_BYTE - (self.0 ^ (from as u64 * EACH_BYTE))) >> 7 & EACH_BYTE;
        Squares(self.0 ^ (is_from * (from ^ to) as u64))
    }

    #[inline]
    pub fn mirror_files_if(self, condition: bool) -> Squares {
        Squares(self.0 ^ (u64::from(condition) * 7 * EACH_BYTE))
    }

    #[inline]
    pub fn mirror_ranks_if(self, condition: bool) -> Squares {
        Squares(self.0 ^ (u64::from(condition) * 56 * EACH_BYTE))
    }

    #[inline]
    pub fn transpose_if(self, condition: bool) -> Squares {
        let difference = (self.0 ^ self.0 >> 3) & (u64::from(condition) * 7 * EACH_BYTE);
        Squares(self.0 ^ (difference * 9))
    }

    /// Mirrors all the squares so that the first lies in the triangle.
    ///
    /// If the first ends up on the diagonal, the board can still be transposed or not. The choice
    /// is made so that, of the first `deciding` squares, the first that is off the diagonal lies
    /// below it.
    #[inline]
    pub fn into_triangle(self, deciding: usize) -> Squares {
        let first = self.get(0);
        let squares = self.mirror_files_if(first & 4 != 0).mirror_ranks_if(first & 32 != 0);
        let (files, ranks) = (squares.0 & (7 * EACH_BYTE), squares.0 >> 3 & (7 * EACH_BYTE));
        let off_diagonal = (files ^ ranks) & ((1 << (8 * deciding)) - 1);
        let decider = squares.get((off_diagonal.trailing_zeros() / 8 % 8) as usize);
        squares.transpose_if(off_diagonal != 0 && is_above_diagonal(decider))
    }

    /// The square at `at`, numbered among those that the first `taken` squares leave free.
    #[inline]
    pub fn among_free(self, at: usize, taken: usize) -> usize {
        let square = self.get(at) as u64;
        // A byte of 127 + square - other has its top bit set exactly if other < square.
        let lower = ((127 + square) * EACH_BYTE - self.0) >> 7 & EACH_BYTE;
        let skipped = (lower & ((1 << (8 * taken)) - 1)).wrapping_mul(EACH_BYTE) >> 56;
        (square - skipped) as usize
    }

    /// Sorts the squares in `range` by `key`.
    #[inline]
    pub fn sort(&mut self, range: std::ops::Range<usize>, key: impl Fn(usize) -> usize) {
        for a in range.clone() {
            for b in a + 1..range.end {
                if key(self.get(a)) > key(self.get(b)) {
                    self.swap(a, b);
                }
            }
        }
    }
}

#[inline]
pub const fn is_on_diagonal(square: usize) -> bool {
    square >> 3 == square & 7
}

#[inline]
pub const fn is_above_diagonal(square: usize) -> bool {
    square >> 3 > square & 7
}

/// Whether a square lies in the wedge a5-c5-a7. If two like pieces are in the same class and the
/// second stands there, the format exchanges the two and mirrors the board again.
#[inline]
pub const fn is_in_spare_wedge(square: usize) -> bool {
    square >> 3 >= 4 && (square >> 3) + (square & 7) < 7
}

/// The triangle in the format's order: b1, c1, d1, c2, d2, d3, then the diagonal.
pub const TRIANGLE: [usize; 10] = [1, 2, 3, 10, 11, 19, 0, 9, 18, 27];

/// Numberings of the board that follow from the rules written beside each.
#[derive(Debug)]
pub struct Numberings {
    /// `choose[k][n]` is the binomial coefficient.
    pub choose: [[u32; 64]; 8],
    /// A square's *class* is the place in [`TRIANGLE`] of its mirror image there.
    pub class: [u8; 64],
    /// The 28 squares below the diagonal, in ascending order.
    pub below_diagonal: [u8; 64],
    /// Counts down from 47 over a2, h2, a3, h3 .. h7, b2, g2 .. e7. The highest pawn leads, so
    /// its number is also how many squares are left for the other pawns.
    pub pawn: [u8; 64],
    /// Counts down from 63 over the classes, each clockwise from the triangle. As with pawns,
    /// the highest of several like pieces leads.
    pub like: [u8; 64],
    /// The 462 placements of two kings that do not touch, by the first one's class.
    pub kings: [[u16; 64]; 10],
    /// The 278 placements of two like pieces, by the first one's class.
    pub like_pair: [[u16; 64]; 10],
}

pub static NUMBERINGS: Lazy<Numberings> = Lazy::new(|| {
    let class = std::array::from_fn(|square| {
        let image = Squares(square as u64).into_triangle(1).get(0);
        TRIANGLE.iter().take_while(|&&member| member != image).count() as u8
    });
    Numberings {
        choose: choose(),
        class,
        below_diagonal: number_up((0..64).filter(|&s| s >> 3 < s & 7)),
        pawn: number_up(pawn_squares().rev()),
        like: number_up(like_squares().rev()),
        kings: number_pairs(king_placements()),
        like_pair: number_pairs(like_pair_placements(&class)),
    }
});

fn choose() -> [[u32; 64]; 8] {
    let mut choose = [[0; 64]; 8];
    choose[0] = [1; 64];
    for k in 1..8 {
        for n in 1..64 {
            choose[k][n] = choose[k][n - 1] + choose[k - 1][n - 1];
        }
    }
    choose
}

fn number_up(squares: impl Iterator<Item = usize>) -> [u8; 64] {
    let mut numbers = [0; 64];
    for (number, square) in squares.enumerate() {
        numbers[square] = number as u8;
    }
    numbers
}

fn number_pairs(placements: Vec<(usize, usize)>) -> [[u16; 64]; 10] {
    let mut numbers = [[0; 64]; 10];
    for (number, (class, second)) in placements.into_iter().enumerate() {
        numbers[class][second] = number as u16;
    }
    numbers
}

fn pawn_squares() -> impl DoubleEndedIterator<Item = usize> {
    (0..4).flat_map(|file| (1..7).flat_map(move |rank| [8 * rank + file, 8 * rank + 7 - file]))
}

fn like_squares() -> impl DoubleEndedIterator<Item = usize> {
    TRIANGLE.into_iter().flat_map(|square| {
        let other = Squares(square as u64).transpose_if(true).get(0);
        let mut orbit = vec![square, other];
        orbit.extend([other ^ 56, square ^ 56, square ^ 63, other ^ 63, other ^ 7, square ^ 7]);
        orbit.dedup();
        orbit
    })
}

/// Every class with every square that the transposition does not rule out, in ascending order.
fn placements() -> impl Iterator<Item = (usize, usize)> {
    (0..10).flat_map(|class| (0..64).map(move |second| (class, second))).filter(
        |&(class, second)| {
            let first = TRIANGLE[class];
            first != second && !(is_on_diagonal(first) && is_above_diagonal(second))
        },
    )
}

fn both_on_diagonal((class, second): (usize, usize)) -> bool {
    is_on_diagonal(TRIANGLE[class]) && is_on_diagonal(second)
}

/// Placements with both kings on the diagonal come after all others.
fn king_placements() -> Vec<(usize, usize)> {
    let touch = |a: usize, b: usize| (a >> 3).abs_diff(b >> 3) < 2 && (a & 7).abs_diff(b & 7) < 2;
    let mut all: Vec<_> = placements().filter(|&(c, second)| !touch(TRIANGLE[c], second)).collect();
    all.sort_by_key(|&placement| both_on_diagonal(placement));
    all
}

/// The piece of the lower class is the first. Within a class the diagonal comes first.
fn like_pair_placements(classes: &[u8; 64]) -> Vec<(usize, usize)> {
    let mut all: Vec<_> = placements()
        .filter(|&(class, second)| {
            usize::from(classes[second]) >= class + usize::from(is_in_spare_wedge(second))
        })
        .collect();
    all.sort_by_key(|&placement| (placement.0, !both_on_diagonal(placement)));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_rules_give_the_counts_of_the_format() {
        assert_eq!(king_placements().len(), 462);
        assert_eq!(like_pair_placements(&NUMBERINGS.class).len(), 278);
        assert_eq!((pawn_squares().count(), like_squares().count()), (48, 64));
        assert_eq!((NUMBERINGS.pawn[8], NUMBERINGS.like[1], NUMBERINGS.like[7]), (47, 63, 12));
    }
}
