//! PGN: where a game ends, and its positions that tables could have.

mod game;
mod tags;
mod tokens;
mod words;

use self::{tags::tag_name, words::RESULTS};
use super::{bytes, labels};

pub use self::{
    game::{Fault, Game, Ply, Variations},
    tokens::{Token, WORD_ENDS, tokens},
    words::Word,
};

/// How our own sentence in a comment begins.
pub const NOTE_PREFIX: &str = "tb:";

/// Whether a line begins as a game does: with a tag, our comment, or a numbered move.
pub(crate) fn begins(line: &[u8]) -> bool {
    let digits = line.iter().take_while(|byte| byte.is_ascii_digit()).count();
    let is_numbered = digits > 0 && line[digits..].starts_with(b".");
    let mut words = line[digits..].split(|byte| b". ".contains(byte)).filter(|it| !it.is_empty());
    let has_move = is_numbered && words.next().is_some_and(words::is_algebraic);
    tag_name(line).is_some()
        || line.strip_prefix(b"{").is_some_and(|it| it.starts_with(NOTE_PREFIX.as_bytes()))
        || (has_move && !bytes::looks_like_position(line))
}

pub(super) fn is_only_fen_tag(line: &[u8]) -> bool {
    let line = labels::without(line, |_, _| true);
    let is_one = memchr::memchr(b']', &line).is_none_or(|end| end + 1 == line.len());
    is_one && tag_name(&line).is_some_and(|name| name.eq_ignore_ascii_case(b"FEN"))
}

/// Whether a line after a FEN tag shows that tag to be part of a game.
pub(super) fn continues(line: &[u8]) -> bool {
    (begins(line) && !is_only_fen_tag(line)) || words::is_result(line) || line.starts_with(b"{")
}

/// Tells line by line where games begin.
#[derive(Default)]
pub(super) struct Boundaries {
    first_tag: Vec<u8>,
    has_event: bool,
    has_fen: bool,
    /// How many bytes have come since the last blank line after the FEN, if there was one.
    bytes_since_gap: Option<usize>,
    has_moves: bool,
    has_result: bool,
    in_comment: bool,
}

impl Boundaries {
    /// Takes the next line. If that shows that another game has begun, tells how many bytes before it.
    pub fn begins_game(&mut self, whole: &[u8]) -> Option<usize> {
        let line = bytes::without_byte_order_mark(whole).trim_ascii();
        // An Event tag counts even in a comment, lest a missing brace swallow all later games.
        let tag = tag_name(line).filter(|&name| !self.in_comment || name == b"Event");
        let (is_event, is_fen) = (tag == Some(b"Event"), tag == Some(b"FEN"));
        let begins = match tag {
            // Diagrams may follow each other without moves.
            Some(name) if self.has_fen && (is_fen || name == self.first_tag) => true,
            Some(_) => self.has_moves || (is_event && self.has_event),
            None => self.has_result && begins(line),
        };
        let earlier = self.bytes_since_gap.filter(|_| is_fen && !self.has_moves).unwrap_or(0);
        if begins {
            *self = Boundaries::default();
        }
        if self.first_tag.is_empty() {
            self.first_tag.extend(tag.unwrap_or_default());
        }
        self.has_event |= is_event;
        self.has_fen |= is_fen;
        self.bytes_since_gap = match line {
            [] if self.has_fen => Some(0),
            _ => self.bytes_since_gap.filter(|_| tag.is_some()).map(|bytes| bytes + whole.len()),
        };
        match tag {
            Some(_) if line.ends_with(b"]") => {}
            Some(_) => self.take_moves(line.rsplit(|&byte| byte == b']').next().unwrap_or(line)),
            None if line.starts_with(b"%") && !self.in_comment => {}
            None => self.take_moves(line),
        }
        begins.then_some(earlier)
    }

    fn take_moves(&mut self, mut line: &[u8]) {
        // A broken tag does not end the tags.
        if line.starts_with(b"[") && !self.in_comment {
            return;
        }
        while !line.is_empty() {
            let end = match self.in_comment {
                true => memchr::memchr(b'}', line),
                false => memchr::memchr2(b'{', b';', line),
            };
            let (text, rest) = line.split_at(end.unwrap_or(line.len()));
            if let (false, text @ [_, ..]) = (self.in_comment, text.trim_ascii()) {
                self.has_result = RESULTS.iter().any(|result| text.ends_with(result.as_bytes()));
                // Nor does the rest of a tag that was wrapped.
                self.has_moves |= !text.ends_with(b"\"]");
            }
            let [b'{' | b'}', rest @ ..] = rest else { return };
            (self.in_comment, line) = (!self.in_comment, rest);
        }
    }
}
