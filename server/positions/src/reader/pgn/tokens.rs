//! Parts a game's text into tags, words and comments, without asking what they mean.

use std::ops::Range;

use super::tags::tag_name;

/// What parts words, besides plain white space.
const GAPS: [&str; 4] = ["\u{a0}", "\u{feff}", "\0", "\x1a"];

/// What ends a word without a gap.
pub const WORD_ENDS: &[u8] = b"{();$*";

/// The longest value that PGN allows a tag.
const MAX_VALUE_BYTES: usize = 255;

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
            b'(' | b')' | b'*' => (Token::Word, 1),
            b'$' => {
                (Token::Word, 1 + rest[1..].iter().take_while(|it| it.is_ascii_digit()).count())
            }
            _ => {
                let ends =
                    |&len: &usize| WORD_ENDS.contains(&rest[len]) || gap_len(&rest[len..]) > 0;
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

/// A tag with quotes ends at the first bracket after one, or else with its line. People do not escape
/// the quotes within. Nor do they escape a backslash, so `\"]` ends it if nothing later does.
fn tag_len(text: &[u8]) -> usize {
    if let Some(at) =
        text.iter().position(|it| b"\"]\r\n".contains(it)).filter(|&at| text[at] == b']')
    {
        return at + 1;
    }
    let mut escaped_end = None;
    for at in memchr::memchr3_iter(b']', b'\n', b'\r', text) {
        if text[at] != b']' || escaped_end.is_some_and(|end| at > end + MAX_VALUE_BYTES) {
            return escaped_end.unwrap_or(at);
        }
        let Some(value) = text[..at].trim_ascii_end().strip_suffix(b"\"") else { continue };
        let is_escaped = value.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
        if !is_escaped || tag_name(text[at + 1..].trim_ascii_start()).is_some() {
            return at + 1;
        }
        escaped_end.get_or_insert(at + 1);
    }
    escaped_end.unwrap_or(text.len())
}
