//! Parts a game's text into tags, words and comments, without asking what they mean.

use std::ops::Range;

/// What parts words, besides plain white space.
const GAPS: [&str; 5] = ["\u{a0}", "\u{feff}", "\u{2026}", "\0", "\x1a"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Token {
    Tag,
    Word,
    Comment,
    /// A comment whose closing brace is missing.
    Unclosed,
}

pub fn tokens(text: &[u8]) -> impl Iterator<Item = (Token, Range<usize>)> {
    let mut at = 0;
    std::iter::from_fn(move || {
        while let gap @ 1.. = gap_len(&text[at..]) {
            at += gap;
        }
        let rest = &text[at..];
        let line = || &rest[..memchr::memchr2(b'\n', b'\r', rest).unwrap_or(rest.len())];
        let (token, len) = match rest.first()? {
            b'{' => match memchr::memchr(b'}', rest) {
                Some(end) => (Token::Comment, end + 1),
                None => (Token::Unclosed, rest.len()),
            },
            b';' => (Token::Comment, line().len()),
            b'%' if at == 0 || matches!(text[at - 1], b'\n' | b'\r') => {
                (Token::Comment, line().len())
            }
            b'[' => (Token::Tag, tag_len(rest)),
            b'(' | b')' => (Token::Word, 1),
            _ => {
                let ends = |&len: &usize| b"{();".contains(&rest[len]) || gap_len(&rest[len..]) > 0;
                (Token::Word, (1..rest.len()).find(ends).unwrap_or(rest.len()))
            }
        };
        at += len;
        Some((token, at - len..at))
    })
}

fn gap_len(text: &[u8]) -> usize {
    match text.first() {
        Some(byte) if byte.is_ascii_whitespace() => 1,
        Some(byte) if byte.is_ascii_graphic() => 0,
        _ => GAPS.iter().find(|gap| text.starts_with(gap.as_bytes())).map_or(0, |gap| gap.len()),
    }
}

/// A tag ends at the first bracket after a quote, or else with its line. People do not escape the
/// quotes within.
fn tag_len(text: &[u8]) -> usize {
    let ends = |&at: &usize| text[at] != b']' || text[..at].trim_ascii_end().ends_with(b"\"");
    match memchr::memchr3_iter(b']', b'\n', b'\r', text).find(ends) {
        Some(at) => at + usize::from(text[at] == b']'),
        None => text.len(),
    }
}
