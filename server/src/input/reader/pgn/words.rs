//! Moves as people write them, and as pgn-reader wants them.

fn has_square(word: &[u8]) -> bool {
    word.windows(2).any(|pair| matches!(pair, [b'a'..=b'h', b'1'..=b'8']))
}

fn is_castling(word: &[u8]) -> bool {
    word.windows(3).any(|it| it.eq_ignore_ascii_case(b"O-O"))
}

/// Whether a word cannot be a mere sign, such as `+-` or `N`, that is safe to pass over.
pub fn is_like_move(word: &[u8]) -> bool {
    has_square(word) || is_castling(word) || word.ends_with(b"O")
}

/// Appends a word, with `Kf2-e3`, `e8Q`, `o-o` and `Rh1+-` turned into standard notation.
pub fn append_standard(word: &[u8], out: &mut Vec<u8>) {
    if is_castling(word) {
        return out.extend(word.to_ascii_uppercase());
    } else if !has_square(word) {
        return out.extend_from_slice(word);
    }
    let len = word.iter().rposition(|byte| !b"+-=/".contains(byte)).map_or(0, |last| last + 1);
    for (at, &byte) in word[..len].iter().enumerate() {
        let is_last = !word.get(at + 1).is_some_and(u8::is_ascii_alphanumeric);
        match (&word[..at], byte.to_ascii_uppercase()) {
            ([.., b'a'..=b'h', b'1'..=b'8'], b'-') => {}
            ([.., b'a'..=b'h', b'1' | b'8'], role @ (b'Q' | b'R' | b'B' | b'N' | b'K'))
                if is_last =>
            {
                out.extend([b'=', role]);
            }
            _ => out.push(byte),
        }
    }
}
