//! What a word among the moves is, however people write it.

use shakmaty::{
    Color,
    san::{San, SanPlus},
};

pub const RESULTS: [&str; 9] = ["1-0", "0-1", "1/2-1/2", "*", "1–0", "0–1", "1/2", "½-½", "½–½"];

#[derive(PartialEq, Eq)]
pub enum Word {
    Open,
    Close,
    Result,
    /// A move number or dots, with no move attached.
    Number,
    Move(San),
    /// It was meant as a move, and this is what is wrong with it.
    Faulty(&'static str),
    /// A glyph, or anything else that is safe to pass over, such as `+-` or `N`.
    Sign,
}

impl Word {
    /// Also tells whose move the dots announce, if the word has any.
    pub fn read(word: &[u8]) -> (Word, Option<Color>) {
        let digits = word.iter().take_while(|byte| byte.is_ascii_digit()).count();
        let (mut rest, mut dots) = (&word[digits..], 0);
        // An ellipsis may be one character, in UTF-8 or Windows-1252.
        while let [b'.' | 0x85, after @ ..] | [0xe2, 0x80, 0xa6, after @ ..] = rest {
            (dots, rest) = (dots + if rest[0] == b'.' { 1 } else { 3 }, after);
        }
        let kind = match rest {
            b"(" => Word::Open,
            b")" => Word::Close,
            _ if is_result(word) => Word::Result,
            [] if word != b"0000" => Word::Number,
            [] | [b'-', ..] if dots == 0 => Word::after_number(word),
            _ => Word::after_number(rest),
        };
        (kind, (dots > 0).then_some(Color::from_white(dots == 1)))
    }

    fn after_number(word: &[u8]) -> Word {
        if matches!(word, b"--" | b"Z0" | b"0000" | b"null" | b"@@@@") {
            return Word::Move(San::Null);
        } else if !is_like_move(word) {
            return Word::Sign;
        }
        let standard = in_standard_notation(word);
        match SanPlus::from_ascii_prefix(&standard).map(|(it, len)| (it.san, &standard[len..])) {
            Ok((_, rest)) if is_like_move(rest) => Word::Faulty("lacks a space"),
            Ok((san, rest)) if !rest.first().is_some_and(u8::is_ascii_digit) || is_result(rest) => {
                Word::Move(san)
            }
            _ => Word::Faulty("is not a move in standard notation"),
        }
    }
}

pub fn is_result(word: &[u8]) -> bool {
    RESULTS.iter().any(|result| word == result.as_bytes())
}

fn has_square(word: &[u8]) -> bool {
    word.windows(2).any(|pair| matches!(pair, [b'a'..=b'h', b'1'..=b'8']))
}

fn is_castling(word: &[u8]) -> bool {
    word.windows(3).any(|it| matches!(it, [b'O' | b'o' | b'0', b'-', b'O' | b'o' | b'0']))
}

/// Whether a text has what only a move in algebraic notation has.
pub fn is_algebraic(text: &[u8]) -> bool {
    has_square(text) || is_castling(text)
}

/// Whether a word may be a move in any alphabet or notation. To pass over one would give all later
/// moves to the other player.
fn is_like_move(word: &[u8]) -> bool {
    let is_descriptive = |it: &[u8]| matches!(it, [b'A'..=b'Z', b'x' | b'-', b'A'..=b'Z']);
    let len = word.iter().rposition(u8::is_ascii_alphanumeric).map_or(0, |last| last + 1);
    let is_short = match word[..len] {
        [b'+' | b'-', ..] => false,
        [.., b'a'..=b'z' | b'A'..=b'Z', b'0'..=b'9'] | [.., 0x80..=0xff, b'1'..=b'8'] => true,
        [b'K' | b'Q' | b'R' | b'N', b'a'..=b'h'] | [_, b'x', b'a'..=b'h'] | [.., b'O'] => true,
        [from @ b'a'..=b'h', to @ b'a'..=b'h'] => from.abs_diff(to) == 1,
        [b'1'..=b'8', b'1'..=b'8', b'1'..=b'8', b'1'..=b'8'] => true,
        _ => false,
    };
    is_short || is_algebraic(word) || word.windows(3).any(is_descriptive)
}

/// Turns `Kf2-e3`, `e8Q`, `0-0` and `Rh1+-` into standard notation.
fn in_standard_notation(word: &[u8]) -> Vec<u8> {
    if is_castling(word) {
        return word.iter().map(|&it| if matches!(it, b'o' | b'0') { b'O' } else { it }).collect();
    }
    let mut standard = Vec::with_capacity(word.len() + 1);
    for (at, &byte) in word.iter().enumerate() {
        let is_last = !word.get(at + 1).is_some_and(u8::is_ascii_alphanumeric);
        match (&word[..at], byte.to_ascii_uppercase()) {
            ([.., b'a'..=b'h', b'1'..=b'8'], b'-') => {}
            ([.., b'a'..=b'h', b'1'..=b'8'], b'=') if is_last => {}
            ([.., b'a'..=b'h', b'1' | b'8'], role @ (b'Q' | b'R' | b'B' | b'N' | b'K'))
                if is_last =>
            {
                standard.extend([b'=', role]);
            }
            _ => standard.push(byte),
        }
    }
    standard
}
