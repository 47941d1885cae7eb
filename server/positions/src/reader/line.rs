//! The position in one line, cell or string: a FEN with whatever follows it, a UCI command, or a
//! link.

use std::borrow::Cow;

use memchr::memmem;
use shakmaty::{Position, uci::UciMove, variant::VariantPosition};
use syzring_engine::{Variant, fen};

use super::{
    beside,
    bytes::{SEPARATORS, looks_like_position, quoted, trim},
    error::BadRecord,
    labels, link,
    variant::initial_position,
};

/// The first words of the other lines in UCI, and in Stockfish's plain training data.
const KEYWORDS: &str = "uci isready ucinewgame setoption go stop quit d eval uciok readyok id option info bestmove \
     move score ply result e";

/// Whether a line of a [script](super::Layout::Script) is one of those without a position.
pub fn has_keyword(line: &[u8]) -> bool {
    let word = first_word(line.trim_ascii());
    KEYWORDS.split(' ').any(|keyword| keyword.as_bytes() == word)
}

/// The variant that a line of a script switches to.
pub fn variant_option(line: &[u8]) -> Option<&[u8]> {
    const COMMAND: &[u8] = b"setoption name UCI_Variant value ";
    let (command, name) = trim(line).split_at_checked(COMMAND.len())?;
    command.eq_ignore_ascii_case(COMMAND).then_some(name)
}

pub fn begins_script(line: &[u8]) -> bool {
    let has_position = line.starts_with(b"position ") || line.starts_with(b"fen ");
    (has_position && looks_like_position(line)) || (line.len() > 2 && has_keyword(line))
}

/// The text of a position that has nothing beside it but what follows its FEN, and its variant.
pub fn alone(text: Cow<'_, [u8]>, default: Variant) -> Result<(Cow<'_, [u8]>, Variant), BadRecord> {
    match beside::has_words(&text) {
        true => beside::complete(text, std::iter::empty::<(_, &[u8])>(), default, position),
        false => Ok((text, default)),
    }
}

/// Reads a position. It is of this `variant`, unless it is in a link that names another.
pub fn position(text: &[u8], variant: Variant) -> Result<VariantPosition, BadRecord> {
    let text = labels::without(text, |_, _| true);
    let text = match trim(&text) {
        // It was copied from a list in source code.
        text @ [b'"', .., b'"', b','] => &text[..text.len() - 1],
        text => text,
    };
    let first_word = first_word(text);
    match first_word {
        b"position" => after_moves(text[first_word.len()..].trim_ascii_start(), variant),
        b"fen" | b"FEN" | b"fen:" | b"FEN:" => after_moves(text, variant),
        _ if memchr::memchr2(b'.', b':', first_word).is_some() => {
            match link::fen_in(text, variant, from_fen) {
                Some(found) => found.and_then(|(fen, variant)| from_fen(&fen, variant)),
                None => from_fen(text, variant),
            }
        }
        _ => from_fen(text, variant),
    }
}

fn from_fen(text: &[u8], variant: Variant) -> Result<VariantPosition, BadRecord> {
    let (fen, rest) = split(text);
    let position =
        fen::variant_position(variant, fen).map_err(|error| BadRecord(error.to_string()));
    match rest.trim_ascii_start().strip_prefix(b"moves") {
        Some(moves) => play(position?, &String::from_utf8_lossy(moves)),
        None => position,
    }
}

/// Parts a line into its FEN and what training data puts after that, such as `| 950 | 1.0`, `[0.5]`
/// or `1-0`. What might be a part of the FEN stays with it, for the FEN parser to judge.
fn split(line: &[u8]) -> (&[u8], &[u8]) {
    let ends_word = |byte: &u8| matches!(byte, b' ' | b'\t' | b';' | b',' | b'|' | b'[' | b'"');
    if !line.first().is_some_and(u8::is_ascii_alphanumeric) {
        return (line, &[]);
    }
    let (mut fields, mut end) = (1, first_word(line).len());
    while fields < 6 {
        let start = end + line[end..].iter().take_while(|&&byte| byte == b' ').count();
        let word = line[start..].split(ends_word).next().unwrap_or_default();
        match fields {
            _ if word.is_empty() => break,
            4 if is_result(word) => break,
            4 | 5 if word == b"moves" => break,
            4 | 5 if !word.iter().all(u8::is_ascii_digit) => return (line, &[]),
            _ => (fields, end) = (fields + 1, start + word.len()),
        }
    }
    let (fen, rest) = line.split_at(end);
    let is_whole = match fields {
        1 => false,
        2 | 3 => matches!(rest.trim_ascii_start(), [b',' | b'|' | b'[', ..]) && rest[0] != b'\t',
        _ => true,
    };
    let has_clock = rest.windows(4).any(|it| it == b"hmvc");
    if is_whole && !has_clock { (fen, rest) } else { (line, &[]) }
}

/// What parts the columns after a line's FEN, if it has any.
pub fn separator(line: &[u8]) -> Option<u8> {
    let rest = split(line.trim_ascii_start()).1;
    let (&first, rest) =
        rest[rest.iter().take_while(|&&byte| byte == b' ').count()..].split_first()?;
    let next = rest.split(|&byte| byte == b';').next().unwrap_or_default().trim_ascii();
    let is_operation = next.first().is_some_and(u8::is_ascii_alphabetic) && next.contains(&b' ');
    match first {
        b';' if rest.is_empty() || is_operation => None,
        b'\t' if is_operation && line.ends_with(b";") => None,
        _ => SEPARATORS.contains(&first).then_some(first),
    }
}

/// Whether a line has EPD operations, of which the last lacks its semicolon.
pub fn has_open_operation(line: &[u8]) -> bool {
    let after_board = &line[first_word(line).len()..];
    let mut starts = after_board.split(|&byte| byte == b' ').filter_map(<[u8]>::first).skip(3);
    let has_opcode = starts.find(|it| !it.is_ascii_digit()).is_some_and(u8::is_ascii_lowercase);
    !line.ends_with(b";")
        && (after_board.contains(&b';')
            || (has_opcode && memmem::find(line, b"moves ").is_none() && !begins_script(line)))
}

/// Whether a word is the result of a game or the length of a mate, and so cannot be a clock.
fn is_result(word: &[u8]) -> bool {
    matches!(word, b"1-0" | b"0-1" | b"1/2-1/2" | b"1.0" | b"0.5" | b"0.0" | b"*" | [b'#', ..])
}

fn first_word(text: &[u8]) -> &[u8] {
    &text[..memchr::memchr(b' ', text).unwrap_or(text.len())]
}

/// Reads `startpos` or `fen FEN`, and plays the `moves` after it.
fn after_moves(text: &[u8], variant: Variant) -> Result<VariantPosition, BadRecord> {
    let text = String::from_utf8_lossy(text);
    let (start, moves) = text.split_once("moves").unwrap_or((&text, ""));
    let position = match start.split_once(char::is_whitespace).unwrap_or((start, "")) {
        ("startpos", _) => initial_position(variant),
        ("fen" | "FEN" | "fen:" | "FEN:", fen) => from_fen(fen.trim().as_bytes(), variant)?,
        _ => return Err(BadRecord("expected startpos or fen after position".into())),
    };
    play(position, moves)
}

fn play(mut position: VariantPosition, moves: &str) -> Result<VariantPosition, BadRecord> {
    for word in moves.split_whitespace() {
        let mv = word.parse::<UciMove>().ok().and_then(|uci| uci.to_move(&position).ok());
        let illegal = || BadRecord(format!("{} is not a legal move", quoted(word.as_bytes())));
        position.play_unchecked(mv.ok_or_else(illegal)?);
    }
    Ok(position)
}
