//! Our own words in a game's text: how they go in, and how a later run finds them again.
//!
//! A *note* is one sentence, such as `tb: win for White, DTZ 7; Ke5 would have held.` Some programs
//! read only one comment on a move, so a note goes at the start of the comment that is there.
//! Nothing else is touched, so [`remove`] gives back the text that [`insert`] was given.

use std::ops::Range;

use memchr::memmem;
use shakmaty::san::SanPlus;

use crate::reader::pgn::{NOTE_PREFIX, Token, WORD_ENDS, Word, tokens};

/// These begin the clauses that may say anything. They come last.
pub const NOT_READ: &str = "not read further:";
pub const NOT_LOOKED_UP: &str = "not looked up:";

/// Tells a later run that the move's `$4` is not ours to take away.
const MARKED_BEFORE: &str = "marked before";

/// Some programs read no line of more than 255 bytes. This leaves room for the moves that follow.
const LINE_BYTES: usize = 160;

#[derive(Default)]
pub struct Note {
    /// As in `win for White, DTZ 9`. Empty if it is not known.
    pub result: String,
    /// If the move is a slip, those that would not have been.
    pub held: Option<String>,
    pub best: Option<String>,
    /// The Result tag, if the position cannot have that result.
    pub wrong_tag: Option<String>,
    /// Why there is no more.
    pub remarks: Vec<String>,
}

impl Note {
    /// Reads our sentence, however another program has wrapped it, and tells whether its move's `$4`
    /// is ours. `None` if it has words that we do not write, which makes it somebody else's.
    fn parse(sentence: &[u8]) -> Option<(Note, bool)> {
        let is_moves = |words: &[&str]| {
            let is_move = |word: &str| word.trim_end_matches(',').parse::<SanPlus>().is_ok();
            words == ["another", "move"] || words.iter().all(|&it| it == "or" || is_move(it))
        };
        let names_table = |text: &str| text.contains("tbw") || text.contains("tbz");
        let (mut note, mut is_marked_before) = (Note::default(), false);
        for clause in String::from_utf8_lossy(sentence).split(';') {
            let words = Vec::from_iter(clause.split_whitespace());
            let clause = words.join(" ");
            match *words.as_slice() {
                ["draw"] | ["draw", "by", "stalemate"] => note.result = clause,
                [category, "for", "White" | "Black"]
                | [category, "for", "White" | "Black", "by", "checkmate"]
                | [category, "for", "White," | "Black,", "DTZ", _]
                    if category.ends_with("win") =>
                {
                    note.result = clause;
                }
                [ref moves @ .., "would", "have", "held"] if is_moves(moves) => {
                    note.held = Some(moves.join(" "));
                }
                ["best", "is", ref moves @ ..] if is_moves(moves) => {
                    note.best = Some(moves.join(" "))
                }
                ["castling", "rights"] | ["too", "many", "pieces"] => {}
                ["the", "Result", "tag", "says", tag] => note.wrong_tag = Some(tag.into()),
                [table, "is", "missing"] if names_table(table) => {}
                _ if clause == MARKED_BEFORE => is_marked_before = true,
                _ if clause.starts_with(NOT_READ) || clause.starts_with(NOT_LOOKED_UP) => break,
                // In stored files, the failure of a table may have no such beginning.
                [table, "is", "damaged", "at", "offset", ..]
                | ["cannot", "read" | "reach", table, ..]
                    if names_table(table) =>
                {
                    break;
                }
                _ => return None,
            }
        }
        let has_our_mark = note.held.is_some() && !is_marked_before;
        Some((note, has_our_mark))
    }

    fn sentence(&self, is_marked_before: bool) -> Option<String> {
        let held = self.held.as_ref().map(|moves| format!("{moves} would have held"));
        let best = self.best.as_ref().map(|moves| format!("best is {moves}"));
        let tag = self.wrong_tag.as_ref().map(|tag| format!("the Result tag says {tag}"));
        let marked = (held.is_some() && is_marked_before).then_some(MARKED_BEFORE);
        let clauses =
            [Some(&*self.result), held.as_deref(), marked, best.as_deref(), tag.as_deref()]
                .into_iter();
        let clauses = clauses.flatten().chain(self.remarks.iter().map(String::as_str));
        let text = Vec::from_iter(clauses.filter(|it| !it.is_empty())).join("; ");
        // Only its last full stop may end the sentence, and no brace the comment.
        let text =
            Vec::from_iter(text.replace(['{', '}'], "").split(". ").map(str::trim)).join(".");
        (!text.is_empty()).then(|| format!("{NOTE_PREFIX} {text}."))
    }
}

/// What a note is about.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Subject<'a> {
    /// The position before the first move.
    Start,
    /// The move with which this text ends.
    Move(&'a [u8]),
}

/// How much of a text belongs to the position before it: glyphs, comments, and the space after them.
pub fn remarks_len(text: &[u8]) -> usize {
    let is_other = |(token, span): &(Token, Range<usize>)| match token {
        Token::Comment => false,
        Token::Word => Word::read(&text[span.clone()]).0 != Word::Sign,
        Token::Tag | Token::Unclosed => true,
    };
    tokens(text).find(is_other).map_or(text.len(), |(_, span)| span.start)
}

/// Appends the `remarks` on a position with a note among them. `is_last` tells whether the game's
/// text ends with them.
pub fn insert(
    note: &Note,
    subject: Subject<'_>,
    (remarks, is_last): (&[u8], bool),
    line_ending: &[u8],
    out: &mut Vec<u8>,
) {
    let words = || tokens(remarks).filter(|it| it.0 == Token::Word).map(|it| &remarks[it.1]);
    let is_marked_before = words().any(|word| word == b"$4");
    let Some(sentence) = note.sentence(is_marked_before) else { return out.extend(remarks) };

    // Glyphs that follow a move at once belong to it.
    let glyphs = tokens(remarks).take_while(|it| it.0 == Token::Word && subject != Subject::Start);
    let (glyphs, rest) = remarks.split_at(glyphs.last().map_or(0, |(_, span)| span.end));
    out.extend(glyphs);
    if let (Some(_), Subject::Move(text), false) = (&note.held, subject, is_marked_before)
        && !words().chain([text]).any(|word| word.ends_with(b"??"))
    {
        out.extend(b" $4");
    }

    let sentence = sentence.as_bytes();
    // A `%` makes a comment only at the start of a line, so nothing may be put before it.
    let visible = || tokens(rest).filter(|(_, span)| rest[span.start] != b'%');
    let comment = visible().find(|it| it.0 == Token::Comment).map(|it| it.1);
    let (span, parts): (_, &[&[u8]]) = match comment.map(|span| (&rest[span.clone()], span)) {
        Some(([b'{', theirs @ ..], span)) => (span, &[b"{", sentence, b" ", theirs]),
        Some((theirs, span)) if !theirs.contains(&b'}') => {
            (span, &[b"{", sentence, b" ", theirs, b"}"])
        }
        _ if subject != Subject::Start => {
            let line = &out[out.len().saturating_sub(LINE_BYTES.saturating_sub(sentence.len()))..];
            let has_room = line.len() == out.len() || line.iter().any(|it| b"\r\n".contains(it));
            (0..0, &[if has_room { b" " } else { line_ending }, b"{", sentence, b"}"])
        }
        // On the line of a tag, it would hide that tag from some programs.
        _ if is_last && visible().next().is_none() => {
            let end = rest.iter().take_while(|&&byte| byte == b' ').count();
            (end..end, &[line_ending, line_ending, b"{", sentence, b"}"])
        }
        _ => {
            let start = visible().next().map_or(rest.len(), |(_, span)| span.start);
            (start..start, &[b"{", sentence, b"} "])
        }
    };
    out.extend(&rest[..span.start]);
    parts.iter().for_each(|part| out.extend(*part));
    out.extend(&rest[span.end..]);
}

/// A `part` of a game without our notes and marks, and the first of those notes. The part begins
/// after a move, unless it `is_start` of the moves.
pub fn remove(game: &[u8], part: Range<usize>, is_start: bool) -> (Vec<u8>, Option<Note>) {
    let text = &game[part.clone()];
    if memmem::find(text, NOTE_PREFIX.as_bytes()).is_none() {
        return (text.to_vec(), None);
    }
    let (mut kept, mut done, mut first) = (Vec::with_capacity(text.len()), 0, None);
    // Where the last move's `$4` ends in what is kept, and whether a word precedes the next token.
    let (mut mark_end, mut follows_word) = (None, !is_start);
    for (token, span) in tokens(text) {
        kept.extend(&text[done..span.start]);
        let (mut token_text, after) = (text[span.clone()].to_vec(), &game[part.start + span.end..]);
        done = span.end;
        if let Some((note, has_our_mark)) = take_note(&mut token_text, after) {
            first.get_or_insert(note);
            if let Some(end) = mark_end.take().filter(|_| has_our_mark) {
                let len = if kept[..end].ends_with(b" $4") { " $4".len() } else { "$4".len() };
                kept.drain(end - len..end);
            }
        }
        if token_text.is_empty() {
            done += remove_space(&mut kept, after, follows_word);
            continue;
        }
        kept.extend(&token_text);
        if token_text == b"$4" {
            mark_end = Some(kept.len());
        } else if token == Token::Word && Word::read(&token_text).0 != Word::Sign {
            mark_end = None;
        }
        follows_word = token == Token::Word || token_text.starts_with(b"{");
    }
    kept.extend(&text[done..]);
    (kept, first)
}

/// Takes a note out of a comment, and leaves nothing if that was all of it.
fn take_note(comment: &mut Vec<u8>, after: &[u8]) -> Option<(Note, bool)> {
    let inner = comment.strip_prefix(b"{")?.strip_suffix(b"}")?;
    let start = memmem::find(inner, NOTE_PREFIX.as_bytes())?;
    let (before, rest) = (&inner[..start], &inner[start + NOTE_PREFIX.len()..]);
    // Within a sentence of the user's, only the note on a slip is sure to be ours.
    let is_within =
        before.trim_ascii().last().is_some_and(|&it| it.is_ascii_alphanumeric() || it == b',');
    let is_end = |&at: &usize| rest.get(at + 1).is_none_or(u8::is_ascii_whitespace);
    let end = memchr::memchr_iter(b'.', rest).find(is_end)?;
    let note = Note::parse(&rest[..end]).filter(|(note, _)| !is_within || note.held.is_some())?;
    let theirs = [before.trim_ascii_start(), rest.get(end + 2..).unwrap_or_default()].concat();
    let has_line_end = |text: &[u8]| text.iter().any(|it| b"\r\n".contains(it));
    *comment = match theirs.as_slice() {
        // Other programs pad a comment on both sides. We leave an empty one of the user's as it is.
        _ if theirs.trim_ascii().is_empty() && (start > 0 || end + 1 == rest.len()) => Vec::new(),
        [b';', ..] if !has_line_end(&theirs) && after.get(..1).is_none_or(has_line_end) => theirs,
        _ => [b"{", &theirs[..], b"}"].concat(),
    };
    Some(note)
}

/// Removes the space that came with a comment of ours. Returns how much of that is `after` it.
fn remove_space(before: &mut Vec<u8>, after: &[u8], follows_word: bool) -> usize {
    let tail = &before[before.len().saturating_sub(LINE_BYTES)..];
    let follows_glyph =
        tail.trim_ascii_end().iter().rfind(|it| !it.is_ascii_digit()) == Some(&b'$');
    let would_join = |next: &u8| {
        if follows_glyph {
            next.is_ascii_digit()
        } else {
            next.is_ascii_graphic() && !WORD_ENDS.contains(next)
        }
    };
    let times = match after.first() {
        Some(b' ') if !follows_word => return 1,
        Some(next) if follows_word && would_join(next) => {
            before.extend((!tail.last().is_some_and(u8::is_ascii_whitespace)).then_some(b' '));
            0
        }
        _ if follows_word => 1,
        // It stood below the tags, unless a line that is a comment needs that ending.
        _ if tail.trim_ascii().is_empty() => 2,
        _ => 0,
    };
    for _ in 0..times {
        let space =
            ["\r\n", "\n", "\r", " "].into_iter().find(|it| before.ends_with(it.as_bytes()));
        before.truncate(before.len() - space.map_or(0, str::len));
    }
    0
}
