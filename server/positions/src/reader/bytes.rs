//! What all formats ask of a run of bytes.

use arrayvec::ArrayVec;
use memchr::memmem;

/// The longest line, row, JSON value or game.
pub const MAX_RECORD_BYTES: usize = 1 << 20;

/// What parts the columns of a line. Labels never contain these.
pub const SEPARATORS: [u8; 4] = *b"\t;,|";

/// Whether a line is blank, a comment, or a Markdown fence.
pub fn is_remark(line: &[u8]) -> bool {
    match trim(line) {
        [] | [b'#', ..] | [b'/', b'/', ..] => true,
        [b'`', b'`', b'`', language @ ..] => language.iter().all(u8::is_ascii_alphabetic),
        _ => false,
    }
}

pub fn trim(line: &[u8]) -> &[u8] {
    trim_end(without_byte_order_mark(line)).trim_ascii_start()
}

/// Files that have been joined keep the mark of each, so any record may begin with one.
pub(super) fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text)
}

/// Removes white space, and the NUL or Control-Z with which old programs end a line or a file.
pub fn trim_end(line: &[u8]) -> &[u8] {
    let is_text = |byte: &u8| !byte.is_ascii_whitespace() && !matches!(byte, 0 | 0x1a);
    &line[..line.iter().rposition(is_text).map_or(0, |last| last + 1)]
}

pub fn trim_ending(line: &[u8]) -> &[u8] {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// Whether the text was meant to have a position, even if that is faulty.
pub fn looks_like_position(text: &[u8]) -> bool {
    let mut runs = text.split(|byte| !b"12345678pnbrqkPNBRQK/".contains(byte));
    runs.any(|run| memchr::memchr_iter(b'/', run).count() >= 5)
        || memmem::find(text, b"fen=").is_some()
        || text.trim_ascii_start().starts_with(b"position startpos")
}

/// How many lines end in this text.
pub fn count_lines(text: &[u8]) -> u64 {
    let is_ending = |&at: &usize| text[at] == b'\r' || at == 0 || text[at - 1] != b'\r';
    memchr::memchr2_iter(b'\n', b'\r', text).filter(is_ending).count() as u64
}

/// The start of a name, without its case and punctuation.
pub(super) fn letters(name: &[u8]) -> ArrayVec<u8, 64> {
    name.iter()
        .take(64)
        .filter(|it| it.is_ascii_alphanumeric())
        .map(u8::to_ascii_lowercase)
        .collect()
}

/// The start of a user's text, quoted and escaped for a message.
pub(super) fn quoted(text: &[u8]) -> String {
    format!("{:?}", String::from_utf8_lossy(&text[..text.len().min(40)]))
}
