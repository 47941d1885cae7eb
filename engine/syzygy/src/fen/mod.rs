//! Reads a FEN as people paste it: quoted, in a PGN tag, with EPD operations, or retyped by a word
//! processor.
//!
//! Text that shakmaty's parser accepts is taken as it is. Anything else is tidied and tried again.
//! Tidying never changes a letter of the board, and never drops text that could change the answer.

mod plain;

use std::borrow::Cow;

use shakmaty::{
    CastlingMode, Chess, FromSetup, Position, PositionError, Setup,
    fen::{Fen, ParseFenError},
    variant::{Antichess, Atomic, VariantPosition},
};

use crate::table::Variant;

/// The longest text taken as one position. It leaves room for EPD comments.
pub const MAX_FEN_BYTES: usize = 4096;

/// Board, side to move, castling rights and en passant square: what EPD shares with FEN.
const EPD_FIELDS: usize = 4;

/// Opcodes that are recognised even when their closing semicolon is missing.
const COMMON_OPCODES: [&str; 9] = ["am", "bm", "c0", "ce", "dm", "fmvn", "hmvc", "id", "pv"];

/// Why some text is not a FEN.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FenError {
    /// There is no text at all.
    #[error("invalid FEN: it is empty")]
    Empty,
    /// The text is longer than [`MAX_FEN_BYTES`].
    #[error("invalid FEN: it is longer than {MAX_FEN_BYTES} bytes")]
    TooLong,
    /// One field is malformed.
    #[error("invalid FEN: the {field} must be {expected}, not {found:?}")]
    Field {
        /// The field at fault.
        field: &'static str,
        /// What it should have held.
        expected: &'static str,
        /// What it held.
        found: String,
    },
}

/// Why some text is not a position.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidPosition {
    /// It is not a FEN.
    #[error(transparent)]
    Fen(#[from] FenError),
    /// It breaks the rules. This holds shakmaty's description, which lists all that is wrong.
    #[error("{0}")]
    Illegal(String),
}

/// Parses a position of a type such as [`Chess`].
///
/// It must be legal, with three exceptions. Board editors leave stale castling rights and en passant
/// squares behind, and set up checks that no move could have given. The tables have sound values for
/// all of those.
///
/// # Errors
///
/// Names the field at fault, or the rules that are broken.
pub fn position<P: FromSetup + Position>(text: impl AsRef<[u8]>) -> Result<P, InvalidPosition> {
    let position = match P::from_setup(parse(text.as_ref())?, CastlingMode::Standard) {
        Ok(position) => return Ok(position),
        Err(error) => error.ignore_invalid_castling_rights(),
    };
    position
        .or_else(PositionError::ignore_invalid_ep_square)
        .or_else(PositionError::ignore_impossible_check)
        .map_err(|error| InvalidPosition::Illegal(error.to_string()))
}

/// Like [`position`], for a variant that is known only at run time.
///
/// # Errors
///
/// Names the field at fault, or the rules that are broken.
pub fn variant_position(
    variant: Variant,
    text: impl AsRef<[u8]>,
) -> Result<VariantPosition, InvalidPosition> {
    Ok(match variant {
        Variant::Standard => position::<Chess>(text)?.into(),
        Variant::Atomic => position::<Atomic>(text)?.into(),
        Variant::Antichess => position::<Antichess>(text)?.into(),
    })
}

/// Parses one position, which may still be illegal.
///
/// # Errors
///
/// Names the field at fault.
pub fn parse(text: &[u8]) -> Result<Setup, FenError> {
    if text.len() > MAX_FEN_BYTES {
        return Err(FenError::TooLong);
    }
    match plain::parse(text).or_else(|| Some(Fen::from_ascii(text).ok()?.into_setup())) {
        Some(setup) => Ok(setup),
        None => parse_untidy(text),
    }
}

fn parse_untidy(text: &[u8]) -> Result<Setup, FenError> {
    let text = plain_characters(text);
    let (mut fields, operations) = split_fields(first_column(strip_wrapping(&text)));
    match fields.as_mut_slice() {
        [] => return Err(FenError::Empty),
        [_, turn @ "W", ..] => *turn = "w",
        [_, turn @ "B", ..] => *turn = "b",
        _ => {}
    }
    let fen = Fen::from_ascii(fields.join(" ").as_bytes());
    let mut setup = fen.map_err(|error| locate_error(&error, &fields))?.into_setup();
    if let Some(clock) = clock_operation(operations, fields.len())? {
        setup.halfmoves = clock;
    }
    Ok(setup)
}

/// Replaces typographic spaces, dashes and quotes, in UTF-8 or Windows-1252, with plain ones.
fn plain_characters(text: &[u8]) -> Cow<'_, str> {
    if text.iter().all(|&byte| matches!(byte, b' '..=b'~') && byte != b'_') {
        return String::from_utf8_lossy(text);
    }
    let from_utf8 = |character: char| match character {
        '\u{feff}' | '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2060}' => {
            None
        }
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some('-'),
        '\u{2018}' | '\u{2019}' => Some('\''),
        '\u{201c}'..='\u{201e}' => Some('"'),
        '\t' => Some('\t'),
        _ if matches!(character, '_' | '\0') || character.is_whitespace() => Some(' '),
        _ => Some(character),
    };
    let from_windows_1252 = |byte: &u8| match byte {
        0x91 | 0x92 => '\'',
        0x93 | 0x94 => '"',
        0x96 | 0x97 => '-',
        0xa0 => ' ',
        _ => char::REPLACEMENT_CHARACTER,
    };
    let mut plain = String::with_capacity(text.len());
    for chunk in text.utf8_chunks() {
        plain.extend(chunk.valid().chars().filter_map(from_utf8));
        plain.extend(chunk.invalid().iter().map(from_windows_1252));
    }
    plain.into()
}

/// Removes any PGN tag and quotes from around the text.
fn strip_wrapping(text: &str) -> &str {
    fn inside_tag(text: &str) -> Option<&str> {
        let tag = text.strip_prefix('[')?.strip_suffix(']')?.trim_start();
        let (name, value) = tag.split_at_checked("FEN".len())?;
        name.eq_ignore_ascii_case("FEN").then_some(value)
    }
    fn inside_quotes(text: &str) -> Option<&str> {
        ['"', '\'', '`'].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
    }

    let mut text = text.trim();
    while let Some(inner) = inside_tag(text).or_else(|| inside_quotes(text)) {
        text = inner.trim();
    }
    text
}

/// Where spaces part the fields, a tab after them begins another column. A number there is a score
/// or the like, and must not be taken for the halfmove clock.
fn first_column(text: &str) -> &str {
    match text.split_once('\t') {
        Some((first, rest)) if first.split_whitespace().count() >= EPD_FIELDS => {
            if rest.contains("hmvc") || rest.trim_start().starts_with("moves") {
                text
            } else {
                first
            }
        }
        _ => text,
    }
}

/// Separates the fields from the EPD operations after them.
fn split_fields(mut text: &str) -> (Vec<&str>, &str) {
    let has_semicolon = text.contains(';');
    let mut fields = Vec::with_capacity(EPD_FIELDS + 2);
    loop {
        text = text.trim_start();
        let (word, rest) = text.split_at(text.find([' ', '\t', ';']).unwrap_or(text.len()));
        let is_operation = COMMON_OPCODES.contains(&word) || (has_semicolon && is_opcode(word));
        if word.is_empty() || (fields.len() >= EPD_FIELDS && is_operation) {
            return (fields, text);
        }
        fields.push(word);
        text = rest;
    }
}

/// Whether a word has the form of an EPD opcode. `moves` does not count: UCI puts it after a FEN,
/// and ignoring those moves would answer for another position.
fn is_opcode(word: &str) -> bool {
    word.len() >= 2
        && word != "moves"
        && word.starts_with(|first: char| first.is_ascii_alphabetic())
        && word.chars().all(|character| character.is_ascii_alphanumeric())
}

/// Returns the operand of `hmvc`. Other operations may have any form, since test suites keep to no
/// grammar, except that a bare number in the place of the clock might be the clock.
fn clock_operation(operations: &str, fields: usize) -> Result<Option<u32>, FenError> {
    let mut quoted = false;
    let ends_operation = |character| {
        quoted ^= character == '"';
        character == ';' && !quoted
    };
    let mut clock = None;
    let operations = operations.split(ends_operation).map(str::trim).filter(|op| !op.is_empty());
    for (place, operation) in (fields..).zip(operations) {
        let opcode = operation.split([' ', '\t']).next().unwrap_or(operation);
        if fields < EPD_FIELDS {
            return Err(field_error("field separator", "a space", ";"));
        } else if opcode == "moves" || (place == EPD_FIELDS && opcode.parse::<u32>().is_ok()) {
            return Err(field_error("EPD operation", "an opcode and its operands", operation));
        } else if let Some(operand) = operation.strip_prefix("hmvc").map(str::trim) {
            let plies = operand.parse();
            clock = Some(plies.map_err(|_| field_error("hmvc clock", "a whole number", operand))?);
        }
    }
    Ok(clock)
}

/// Turns shakmaty's error into one that names the field at fault and quotes it.
fn locate_error(error: &ParseFenError, fields: &[&str]) -> FenError {
    let (index, field, expected) = match error {
        ParseFenError::InvalidBoard | ParseFenError::InvalidPocket => {
            (0, "board", "8 ranks of 8 squares with / between them")
        }
        ParseFenError::InvalidTurn => (1, "side to move", "w or b"),
        ParseFenError::InvalidCastling => (2, "castling rights", "- or letters as in KQkq"),
        ParseFenError::InvalidEpSquare => (3, "en passant square", "- or a square such as e3"),
        ParseFenError::InvalidHalfmoveClock | ParseFenError::InvalidRemainingChecks => {
            (4, "halfmove clock", "a whole number")
        }
        ParseFenError::InvalidFullmoves => (5, "fullmove number", "a whole number"),
        ParseFenError::InvalidFen => (6, "text after the fullmove number", "EPD operations"),
    };
    field_error(field, expected, fields.get(index).copied().unwrap_or_default())
}

fn field_error(field: &'static str, expected: &'static str, found: &str) -> FenError {
    /// Enough for any board.
    const QUOTED_CHARACTERS: usize = 80;
    FenError::Field { field, expected, found: found.chars().take(QUOTED_CHARACTERS).collect() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Parses `form` with a board in place of its `@`.
    fn parse_form(form: &str) -> Result<Setup, FenError> {
        parse(form.replace('@', "8/8/8/8/8/4k3/8/5K1Q").as_bytes())
    }

    #[test]
    fn pasted_forms_mean_the_same_position() {
        let expected = parse_form("@ w - - 0 1").unwrap();
        for form in [
            "@",
            "@ w",
            "@_w_-_-_0_1",
            " @  w - - 0 1 ",
            "\u{feff}@\tw\u{a0}-\u{202f}- 0 1\r\n",
            "@ w - - bm Qd5; id \"x\";",
            "@ w - - bm Qd5",
            "@ w - - 0 1 id \"a; hmvc 7\";",
            "@ w - - ;D1 18 ;D2 90",
            "@ w - - 0 1;",
            "@ w - - bm #5; 00:01; Duals(2); 12:30 @ 17; #9\0",
            "@ w - -\t99",
            "@ w - - 0 1\t99\t0.5",
            "\"@ w - - 0 1\"",
            "\u{201c}@ w - - 0 1\u{201d}",
            "[FEN \"@ w - - 0 1\"]",
            "@ W \u{2013} \u{2014} 0 1",
        ] {
            assert_eq!(parse_form(form).as_ref(), Ok(&expected), "{form}");
        }
        assert_eq!(parse(b"8/8/8/8/8/4k3/8/5K1Q\xa0w \x96 \x96 0 1"), Ok(expected));
    }

    #[test]
    fn tidying_keeps_the_meaning() {
        let expected = parse_form("@ b - - 37 1");
        assert_eq!(parse_form("@ B - - bm Kd4; hmvc 37;"), expected);
        assert_eq!(parse_form("@_b_-_-_hmvc_37"), expected);
        assert_eq!(parse_form("@\tb\t-\t-\t37\t1"), expected);
        assert_eq!(parse_form("@ b - -\thmvc\t37;"), expected);
    }

    #[test]
    fn a_position_may_have_stale_rights_but_must_be_legal() {
        let clean: Chess = position("8/8/8/8/8/4k3/8/5K1Q w").unwrap();
        assert_eq!(position("8/8/8/8/8/4k3/8/5K1Q w KQkq e6"), Ok(clean));
        let kingless = "8/8/8/8/8/4k3/8/7Q w";
        let error = variant_position(Variant::Standard, kingless).unwrap_err();
        assert_eq!(error.to_string(), "illegal position: missing king");
        let antichess = variant_position(Variant::Antichess, kingless);
        assert!(matches!(antichess, Ok(VariantPosition::Antichess(_))));
    }

    #[test]
    fn errors_name_the_field() {
        for (form, field) in [
            (" \t", "empty"),
            ("hello", "board"),
            ("8/8/8/8/8/4k3/8/5K1 w", "board"),
            ("@ white", "side to move"),
            ("@ w x", "castling"),
            ("@ w - e9", "en passant"),
            ("@ w - - x 1", "halfmove clock"),
            ("@ w - - \u{2212}1 1", "halfmove clock"),
            ("@ w - - 0 x", "fullmove number"),
            ("@ w - - 0 1 moves h1h3", "text after"),
            ("@ w - - 0 1 moves h1h3;", "text after"),
            ("@ w - - hmvc soon;", "hmvc"),
            ("@ w - - 0 1; hmvc=99;", "hmvc"),
            ("@;b;-;-;0;1", "separator"),
            ("@ w - -;99;1", "EPD operation"),
            (&" ".repeat(MAX_FEN_BYTES + 1), "longer"),
        ] {
            let message = parse_form(form).unwrap_err().to_string();
            assert!(message.contains(field), "{form}: {message}");
        }
    }
}
