//! The position in one line, cell or string: a FEN with whatever follows it, a UCI command, or a
//! link.

use std::borrow::Cow;

use memchr::memmem;
use percent_encoding::percent_decode;
use shakmaty::{Position, uci::UciMove, variant::VariantPosition};
use syzring_engine::{Variant, fen};

use super::{BadRecord, quoted};

pub const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// What the names of our labels begin with.
pub const LABEL_PREFIX: &str = "tb_";

/// What parts the columns of a line. Labels never contain these.
pub const SEPARATORS: [u8; 4] = *b"\t;,|";

/// The first words of the other lines in UCI, and in Stockfish's plain training data.
const KEYWORDS: &str =
    "uci isready ucinewgame setoption go stop quit d eval move score ply result e";

/// Whether a line is blank, a comment, or a Markdown fence.
pub fn is_remark(line: &[u8]) -> bool {
    match trim(line) {
        [] | [b'#', ..] | [b'/', b'/', ..] => true,
        [b'`', b'`', b'`', language @ ..] => language.iter().all(u8::is_ascii_alphabetic),
        _ => false,
    }
}

fn trim(line: &[u8]) -> &[u8] {
    trim_end(line.strip_prefix(BYTE_ORDER_MARK).unwrap_or(line)).trim_ascii_start()
}

/// Removes white space, and the NUL or Control-Z with which old programs end a line or a file.
pub fn trim_end(line: &[u8]) -> &[u8] {
    let is_text = |byte: &u8| !byte.is_ascii_whitespace() && !matches!(byte, 0 | 0x1a);
    &line[..line.iter().rposition(is_text).map_or(0, |last| last + 1)]
}

/// Whether a line of a [script](super::Layout::Script) is one of those without a position.
pub fn has_keyword(line: &[u8]) -> bool {
    let word = first_word(line.trim_ascii());
    KEYWORDS.split(' ').any(|keyword| keyword.as_bytes() == word)
}

pub fn begins_script(line: &[u8]) -> bool {
    let has_position = line.starts_with(b"position ") || line.starts_with(b"fen ");
    (has_position && looks_like_position(line)) || (line.len() > 2 && has_keyword(line))
}

/// Whether the text was meant to have a position, even if that is faulty.
pub fn looks_like_position(text: &[u8]) -> bool {
    let mut runs = text.split(|byte| !b"12345678pnbrqkPNBRQK/".contains(byte));
    runs.any(|run| memchr::memchr_iter(b'/', run).count() >= 5)
        || memmem::find(text, b"fen=").is_some()
        || text.trim_ascii_start().starts_with(b"position startpos")
}

/// Reads a position. It is of this `variant`, unless it is in a link that names another.
pub fn position(text: &[u8], variant: Variant) -> Result<VariantPosition, BadRecord> {
    let text = without_labels(text, |_| true);
    let text = trim(&text);
    let first_word = first_word(text);
    match first_word {
        b"position" => after_moves(text[first_word.len()..].trim_ascii_start(), variant),
        b"fen" | b"FEN" | b"fen:" | b"FEN:" => after_moves(text, variant),
        _ if memchr::memchr2(b'.', b':', first_word).is_some() && looks_like_position(text) => {
            in_link(text, variant).unwrap_or_else(|| from_fen(text, variant))
        }
        _ => from_fen(text, variant),
    }
}

fn from_fen(text: &[u8], variant: Variant) -> Result<VariantPosition, BadRecord> {
    fen::variant_position(variant, split(text).0).map_err(|error| BadRecord(error.to_string()))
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
    let matters = |word: &[u8]| rest.windows(word.len()).any(|it| it == word);
    if is_whole && !matters(b"hmvc") && !matters(b"moves ") { (fen, rest) } else { (line, &[]) }
}

/// What parts the columns after a line's FEN, if it has any.
pub fn separator(line: &[u8]) -> Option<u8> {
    let mut rest = split(line.trim_ascii_start()).1.iter().copied().filter(|&byte| byte != b' ');
    match (rest.next()?, rest.next()) {
        // These are EPD operations.
        (b';' | b'\t', Some(next)) if next.is_ascii_alphabetic() && line.ends_with(b";") => None,
        (b';', None) => None,
        (first, _) => SEPARATORS.contains(&first).then_some(first),
    }
}

/// Whether a line has EPD operations, of which the last lacks its semicolon.
pub fn has_open_operation(line: &[u8]) -> bool {
    let after_board = &line[first_word(line).len()..];
    let mut starts = after_board.split(|&byte| byte == b' ').filter_map(<[u8]>::first).skip(3);
    let has_opcode = starts.find(|it| !it.is_ascii_digit()).is_some_and(u8::is_ascii_lowercase);
    !line.ends_with(b";") && (after_board.contains(&b';') || (has_opcode && !begins_script(line)))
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
    let mut position = match start.split_once(char::is_whitespace).unwrap_or((start, "")) {
        ("startpos", _) => initial_position(variant),
        ("fen" | "FEN" | "fen:" | "FEN:", fen) => from_fen(fen.trim().as_bytes(), variant)?,
        _ => return Err(BadRecord("expected startpos or fen after position".into())),
    };
    for word in moves.split_whitespace() {
        let mv = word.parse::<UciMove>().ok().and_then(|uci| uci.to_move(&position).ok());
        let illegal = || BadRecord(format!("{} is not a legal move", quoted(word.as_bytes())));
        position.play_unchecked(mv.ok_or_else(illegal)?);
    }
    Ok(position)
}

pub fn initial_position(variant: Variant) -> VariantPosition {
    VariantPosition::new(match variant {
        Variant::Atomic => shakmaty::variant::Variant::Atomic,
        Variant::Antichess => shakmaty::variant::Variant::Antichess,
        _ => shakmaty::variant::Variant::Chess,
    })
}

/// The variant that a link or a PGN tag names. `None` if the name is of no variant that we know.
pub fn variant_named(name: &[u8]) -> Option<Result<Variant, BadRecord>> {
    let letters = name.iter().filter(|it| it.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase);
    Some(Ok(match Vec::from_iter(letters).as_slice() {
        b"standard" | b"chess" | b"normal" | b"fromposition" => Variant::Standard,
        b"chess960" | b"fischerandom" | b"fischerrandom" => Variant::Standard,
        b"atomic" => Variant::Atomic,
        b"antichess" | b"giveaway" => Variant::Antichess,
        b"crazyhouse" | b"horde" | b"kingofthehill" | b"racingkings" | b"threecheck" => {
            return Some(Err(no_tables(name)));
        }
        _ => return None,
    }))
}

pub fn no_tables(variant: &[u8]) -> BadRecord {
    BadRecord(format!("there are no tables for the variant {}", quoted(variant)))
}

/// Reads a FEN from a link's `fen` parameter or the end of its path. `None` if it has neither.
fn in_link(link: &[u8], variant: Variant) -> Option<Result<VariantPosition, BadRecord>> {
    let link = link.split(|byte| b"#\"<>)".contains(byte)).find(|it| looks_like_position(it))?;
    let (path, query) = link.split_at(memchr::memchr(b'?', link).unwrap_or(link.len()));
    let parameter = |name| {
        let mut pairs = form_urlencoded::parse(query.get(1..)?);
        pairs.find(|(key, _)| key == name).map(|(_, value)| value.into_owned().into_bytes())
    };
    let path = Vec::from_iter(percent_decode(path));
    let (folders, fen) = match parameter("fen") {
        Some(fen) => (&path[..], fen),
        None => {
            let board = memchr::memrchr_iter(b'/', &path).nth(7)?;
            (&path[..board], path[board + 1..].to_vec())
        }
    };
    let named = match parameter("variant") {
        Some(name) => Some(variant_named(&name).unwrap_or_else(|| Err(no_tables(&name)))),
        None => folders.split(|&byte| byte == b'/').filter_map(variant_named).next_back(),
    };
    Some(named.unwrap_or(Ok(variant)).and_then(|variant| from_fen(&fen, variant)))
}

/// Removes the labels whose names are `chosen` from a line. A label is an EPD operation such as
/// ` tb_wdl 2;`, or a column such as `,tb_wdl=2`.
pub fn without_labels(line: &[u8], chosen: impl Fn(&[u8]) -> bool) -> Cow<'_, [u8]> {
    let (mut kept, mut done) = (Vec::new(), 0);
    for underscore in memchr::memchr_iter(b'_', line) {
        let before = line.get(done..=underscore).unwrap_or_default();
        let Some(before) = before.strip_suffix(LABEL_PREFIX.as_bytes()) else { continue };
        let rest = &line[underscore + 1..];
        let name = rest.iter().take_while(|byte| byte.is_ascii_lowercase()).count();
        let end = rest.iter().position(|byte| SEPARATORS.contains(byte)).unwrap_or(rest.len());
        let (before, end) = match (before, rest.get(name), rest.get(end)) {
            _ if !chosen(&rest[..name]) => continue,
            ([before @ .., b' '], Some(b' ' | b';'), Some(b';')) => (before, end + 1),
            ([before @ .., b' ', b'|', b' '], Some(b'='), _) => {
                (before, rest[..end].trim_ascii_end().len())
            }
            ([before @ .., separator], Some(b'='), _) if SEPARATORS.contains(separator) => {
                (before, end)
            }
            _ => continue,
        };
        kept.extend_from_slice(before);
        done = underscore + 1 + end;
    }
    if done == 0 {
        return line.into();
    }
    kept.extend_from_slice(&line[done..]);
    kept.into()
}

/// How many lines end in this text.
pub fn count(text: &[u8]) -> u64 {
    let is_ending = |&at: &usize| text[at] == b'\r' || at == 0 || text[at - 1] != b'\r';
    memchr::memchr2_iter(b'\n', b'\r', text).filter(is_ending).count() as u64
}
