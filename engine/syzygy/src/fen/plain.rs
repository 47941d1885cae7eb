//! A shortcut for the FEN that nearly every endgame has: single spaces, no castling rights and no en
//! passant square. shakmaty's parser branches on each character, which takes as long as a lookup.

use std::num::NonZeroU32;

use shakmaty::{Bitboard, Board, ByColor, ByRole, Color, Setup};

const PIECES: &[u8; 12] = b"PNBRQKpnbrqk";

/// The kinds of byte that are no piece. A piece's kind is its place in [`PIECES`].
const DIGIT: u8 = 12;
const SLASH: u8 = 13;
const OTHER: u8 = 14;

/// For each byte, its kind and how many squares it stands for.
const BYTES: [(u8, u8); 256] = {
    let (mut bytes, mut at) = ([(OTHER, 0); 256], 0);
    while at < PIECES.len() {
        bytes[PIECES[at] as usize] = (at as u8, 1);
        bytes[b'1' as usize + at % 8] = (DIGIT, 1 + at as u8 % 8);
        at += 1;
    }
    bytes[b'/' as usize] = (SLASH, 0);
    bytes
};

/// What shakmaty's parser gives for a text of bounded length, or `None` if that has to be asked.
pub fn parse(text: &[u8]) -> Option<Setup> {
    // Each kind's squares, in the order of the text. A slash marks the square that follows it.
    let (mut sets, mut squares, mut slashes, mut bytes) = ([0u64; 16], 0, 0, text.iter());
    for &byte in bytes.by_ref().take_while(|&&byte| byte != b' ') {
        let (kind, width) = BYTES[usize::from(byte)];
        sets[usize::from(kind % 16)] |= 1u64.wrapping_shl(squares);
        (squares, slashes) = (squares + u32::from(width), slashes + u32::from(kind == SLASH));
    }
    let found = (squares, slashes, sets[usize::from(SLASH)], sets[usize::from(OTHER)]);
    if found != (64, 7, 0x0101_0101_0101_0100, 0) {
        return None;
    }
    let (turn, clocks) = match bytes.as_slice() {
        [turn, b' ', b'-', b' ', b'-', clocks @ ..] => {
            (Color::from_char(char::from(*turn))?, clocks)
        }
        _ => return None,
    };
    let mut setup = Setup { turn, ..Setup::empty() };
    if !clocks.is_empty() {
        let (halfmoves, rest) = number(clocks)?;
        let (fullmoves, []) = number(rest)? else { return None };
        (setup.halfmoves, setup.fullmoves) = (halfmoves, NonZeroU32::new(fullmoves)?);
    }
    let set = |kind: usize| Bitboard(sets[kind]).flip_vertical();
    let roles = ByRole::new_with(|role| set(role as usize - 1) | set(role as usize + 5));
    let side = |first| (first..first + 6).map(set).fold(Bitboard::EMPTY, Bitboard::with);
    setup.board =
        Board::try_from_bitboards(roles, ByColor { white: side(0), black: side(6) }).ok()?;
    Some(setup)
}

/// A space and a few digits, and what follows them.
fn number(text: &[u8]) -> Option<(u32, &[u8])> {
    let text = text.strip_prefix(b" ")?;
    let (digits, rest) =
        text.split_at(text.iter().take(4).take_while(|it| it.is_ascii_digit()).count());
    let number = digits.iter().fold(0, |number, digit| 10 * number + u32::from(digit - b'0'));
    (!digits.is_empty()).then_some((number, rest))
}

#[cfg(test)]
mod tests {
    use shakmaty::fen::Fen;

    use super::*;

    #[test]
    fn whatever_it_reads_is_what_shakmaty_reads() {
        let (mut random, mut read) = (fastrand::Rng::with_seed(1), 0);
        let full =
            "rnbqkbnr/pppppppp/11111111/PPPPPPPP/RNBQKBNR/pppppppp/11111111/RNBQKBNR b - - 9 10";
        let sound = ["8/8/1q6/8/2k5/8/PP4N1/K7 w - - 0 1", "7k/8/8/8/44/8/8/K7 b - -", full];
        assert!(sound.iter().all(|text| parse(text.as_bytes()).is_some()));
        for _ in 0..200_000 {
            let mut text = random.choice(sound).unwrap().as_bytes().to_vec();
            for _ in 0..random.u8(1..4) {
                let (at, new) =
                    (random.usize(..text.len()), random.choice(b"0189/ -_~+wbWBKpx\xff"));
                text.splice(
                    at..at + random.usize(..2),
                    new.copied().filter(|_| random.u8(..4) > 0),
                );
            }
            if let Some(setup) = parse(&text) {
                let theirs = Fen::from_ascii(&text).ok().map(Fen::into_setup);
                assert_eq!(Some(setup), theirs, "{}", text.escape_ascii());
                read += 1;
            }
        }
        assert!(read > 5000, "{read}");
    }
}
