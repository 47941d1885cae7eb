//! Which pieces are on the board, and the table names that follow from that.

use std::fmt;

use shakmaty::{Board, Color, Piece, Role};

use super::Variant;

/// How many pieces of each kind there are: four bits for each, White's in the low half.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Material(u64);

impl Material {
    /// The most pieces in any table.
    pub const MAX_PIECES: usize = 7;

    #[inline]
    fn shift(piece: Piece) -> u32 {
        piece.color.fold_wb(0, 32) + 4 * piece.role as u32
    }

    /// Counts the pieces of a board that has fewer than 16 of each kind.
    #[inline]
    pub fn of(board: &Board) -> Material {
        // These are the bits of each piece's role. To search for the role would branch in ways that
        // the processor cannot predict.
        let (pawns, knights, rooks) = (board.pawns(), board.knights(), board.rooks());
        let (bishops, queens, kings) = (board.bishops(), board.queens(), board.kings());
        let bits = [pawns | bishops | queens, knights | bishops | kings, rooks | queens | kings];
        let mut counts = 0;
        for square in board.occupied() {
            let [one, two, four] = bits.map(|set| u32::from(set.contains(square)));
            let is_black = u32::from(board.black().contains(square));
            counts += 1 << (4 * (one + 2 * two + 4 * four) + 32 * is_black);
        }
        Material(counts)
    }

    /// Reads a name such as `KRPvKR`. The letters of a side may come in any order.
    pub fn parse(name: &str) -> Option<Material> {
        let (white, black) = name.split_once('v')?;
        if white.is_empty() || black.is_empty() || name.len() > Material::MAX_PIECES + 1 {
            return None;
        }
        let piece = |color: Color, letter: char| {
            Role::from_char(letter).filter(|_| letter.is_ascii_uppercase()).map(|r| r.of(color))
        };
        let white = white.chars().map(|letter| piece(Color::White, letter));
        white.chain(black.chars().map(|letter| piece(Color::Black, letter))).collect()
    }

    /// With one more piece.
    #[inline]
    pub fn with(self, piece: Piece) -> Material {
        Material(self.0 + (1 << Material::shift(piece)))
    }

    /// With one piece fewer, which must be there.
    #[inline]
    pub fn without(self, piece: Piece) -> Material {
        Material(self.0 - (1 << Material::shift(piece)))
    }

    /// How many of this piece there are.
    #[inline]
    pub fn count(self, piece: Piece) -> usize {
        (self.0 >> Material::shift(piece) & 15) as usize
    }

    /// How many pieces there are, if fewer than 16.
    #[inline]
    pub fn total(self) -> usize {
        (self.0.wrapping_mul(0x1111_1111_1111_1111) >> 60) as usize
    }

    /// The kinds of piece present, in the order of a table's name.
    pub fn kinds(self) -> impl Iterator<Item = Piece> {
        Color::ALL
            .into_iter()
            .flat_map(|color| Role::ALL.into_iter().rev().map(move |role| role.of(color)))
            .filter(move |&piece| self.count(piece) > 0)
    }

    /// Every piece, in the order of a table's name.
    pub fn pieces(self) -> impl Iterator<Item = Piece> {
        self.kinds().flat_map(move |piece| std::iter::repeat_n(piece, self.count(piece)))
    }

    /// With the colours exchanged.
    #[inline]
    pub fn swapped(self) -> Material {
        Material(self.0.rotate_left(32))
    }

    /// Whether both sides have the same pieces.
    #[inline]
    pub fn is_symmetric(self) -> bool {
        self == self.swapped()
    }

    /// How many pawns there are.
    pub fn pawns(self) -> usize {
        Color::ALL.into_iter().map(|color| self.count(color.pawn())).sum()
    }

    /// Whether either side has a pawn.
    pub fn has_pawns(self) -> bool {
        self.pawns() > 0
    }

    /// Whether each side has a pawn.
    pub fn both_have_pawns(self) -> bool {
        Color::ALL.into_iter().all(|color| self.count(color.pawn()) > 0)
    }

    /// With the colours that file names use: White is the side with more pieces or, if both have as
    /// many, the side with the stronger ones.
    pub fn normalized(self) -> Material {
        let strength = |material: Material| {
            let white = Material(material.0 & u64::from(u32::MAX));
            (white.total(), white.0)
        };
        if strength(self) >= strength(self.swapped()) { self } else { self.swapped() }
    }

    /// The endgames with a table of their own that one capture or one promotion leads to.
    pub fn successors(self, variant: Variant) -> impl Iterator<Item = Material> {
        let royal = move |role| role == Role::King && variant != Variant::Antichess;
        let captures = self.kinds().filter(move |p| !royal(p.role)).map(move |p| self.without(p));
        let promotions = self.kinds().filter(|p| p.role == Role::Pawn).flat_map(move |pawn| {
            let roles = Role::ALL.into_iter().filter(move |&r| r != Role::Pawn && !royal(r));
            roles.map(move |role| self.without(pawn).with(role.of(pawn.color)))
        });
        captures.chain(promotions).map(Material::normalized).filter(move |next| {
            next.kinds().any(|p| p.color.is_black()) && !next.kinds().all(|p| royal(p.role))
        })
    }
}

impl FromIterator<Piece> for Material {
    fn from_iter<I: IntoIterator<Item = Piece>>(pieces: I) -> Material {
        pieces.into_iter().fold(Material::default(), Material::with)
    }
}

impl fmt::Display for Material {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let side = |color: Color| -> String {
            self.pieces().filter(|p| p.color == color).map(|p| p.role.upper_char()).collect()
        };
        f.pad(&format!("{}v{}", side(Color::White), side(Color::Black)))
    }
}

impl fmt::Debug for Material {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_put_the_stronger_side_first() {
        for (given, normal) in [("KvKR", "KRvK"), ("KQvKPP", "KPPvKQ"), ("KBNvKRP", "KRPvKBN")] {
            assert_eq!(Material::parse(given).unwrap().normalized().to_string(), normal);
        }
    }

    #[test]
    fn a_board_gives_its_material() {
        let board = "8/8/1q6/8/2k5/8/PP4N1/K7".parse().unwrap();
        let material = Material::of(&board);
        assert_eq!((material.to_string().as_str(), material.total()), ("KNPPvKQ", 6));
    }
}
