//! Splits a list of positions into its entries as the bytes arrive. Request bodies, files and
//! standard input all come through here.
//!
//! A list is lines of text or a JSON array, in UTF-8 or UTF-16. Blank lines, comments and
//! Markdown fences are not entries. Where the input is cut into pieces makes no difference.

use bytes::{Buf, Bytes, BytesMut};
use serde_json::Value;

use crate::fen::MAX_FEN_BYTES;

/// The most that is held while waiting for the end of one element of an array.
const MAX_ELEMENT_BYTES: usize = 16 * MAX_FEN_BYTES;

/// Enough of a list's start to tell its encoding, and an array from a PGN tag.
const SNIFF_BYTES: usize = 4;

const UTF8_BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The text that should be one position.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub text: Bytes,
    /// The line, or the place in the array, counted from 1.
    pub number: u64,
}

/// A list that starts as a JSON array and does not go on as one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ListError {
    #[error("invalid JSON array at element {element}: {problem}")]
    Element { element: u64, problem: &'static str },
    #[error("there is text after the JSON array")]
    TextAfterArray,
}

#[derive(Default)]
pub struct Splitter {
    encoding: Encoding,
    syntax: Syntax,
    /// Input that is not yet UTF-8.
    undecoded: Vec<u8>,
    /// UTF-8 that is not yet an entry.
    text: BytesMut,
    /// Lines or elements passed.
    count: u64,
    after_carriage_return: bool,
}

#[derive(Clone, Copy, Default)]
enum Encoding {
    #[default]
    Undecided,
    Utf8,
    Utf16(fn([u8; 2]) -> u16),
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Syntax {
    #[default]
    Undecided,
    Lines,
    Array,
    AfterArray,
}

impl Splitter {
    /// Appends the entries that `input` completes.
    pub fn feed(&mut self, input: &[u8], entries: &mut Vec<Entry>) -> Result<(), ListError> {
        self.decode(input);
        self.split(entries)
    }

    /// Appends the last entry, which needs no line end.
    pub fn finish(mut self, entries: &mut Vec<Entry>) -> Result<(), ListError> {
        if let Encoding::Undecided = self.encoding {
            self.text.extend_from_slice(&self.undecoded);
        }
        // Padding lets the shortest list be recognised.
        self.text.extend_from_slice(&[b'\n'; SNIFF_BYTES]);
        self.split(entries)?;
        match self.syntax {
            Syntax::Array => Err(self.error("the closing ] is missing")),
            Syntax::Undecided => {
                self.syntax = Syntax::Lines;
                self.split(entries)
            }
            Syntax::Lines | Syntax::AfterArray => Ok(()),
        }
    }

    fn decode(&mut self, input: &[u8]) {
        match self.encoding {
            Encoding::Utf8 => self.text.extend_from_slice(input),
            Encoding::Utf16(unit) => {
                self.undecoded.extend_from_slice(input);
                let (pairs, odd) = self.undecoded.as_chunks();
                // A surrogate pair cut in two is garbled. Only a comment can hold one.
                let text: String = char::decode_utf16(pairs.iter().copied().map(unit))
                    .map(|decoded| decoded.unwrap_or(char::REPLACEMENT_CHARACTER))
                    .collect();
                self.text.extend_from_slice(text.as_bytes());
                self.undecoded = odd.to_vec();
            }
            Encoding::Undecided => {
                self.undecoded.extend_from_slice(input);
                if self.undecoded.len() >= SNIFF_BYTES {
                    let start = std::mem::take(&mut self.undecoded);
                    let (encoding, rest) = Encoding::detect(&start);
                    self.encoding = encoding;
                    self.decode(rest);
                }
            }
        }
    }

    fn split(&mut self, entries: &mut Vec<Entry>) -> Result<(), ListError> {
        if self.syntax == Syntax::Undecided {
            self.detect_syntax();
        }
        if self.syntax == Syntax::Lines {
            self.split_lines(entries);
        }
        while self.syntax == Syntax::Array && self.split_element(entries)? {}
        if self.syntax == Syntax::AfterArray {
            if self.next_entry_line().is_some() {
                return Err(ListError::TextAfterArray);
            }
            self.limit_line();
        }
        Ok(())
    }

    fn detect_syntax(&mut self) {
        let has_entry = self.next_entry_line().is_some();
        let stop_waiting = self.text.len() > MAX_FEN_BYTES;
        match self.text.trim_ascii_start() {
            [b'[', rest @ ..] if !stop_waiting && rest.trim_ascii_start().len() < SNIFF_BYTES => {
                if rest.contains(&b']') {
                    self.start_array(rest.len());
                }
            }
            [b'[', rest @ ..] if !starts_pgn_tag(rest) => self.start_array(rest.len()),
            _ if has_entry => self.syntax = Syntax::Lines,
            _ => self.limit_line(),
        }
    }

    fn start_array(&mut self, bytes_after_bracket: usize) {
        self.text.advance(self.text.len() - bytes_after_bracket);
        self.syntax = Syntax::Array;
        self.count = 0;
    }

    fn split_lines(&mut self, entries: &mut Vec<Entry>) {
        while let Some(len) = self.next_entry_line() {
            let mut text = self.take_line(len).freeze();
            text.truncate(MAX_FEN_BYTES + 1);
            entries.push(Entry { text, number: self.count });
        }
        self.limit_line();
    }

    /// Skips to the next whole line that is an entry, and returns its length.
    fn next_entry_line(&mut self) -> Option<usize> {
        loop {
            let len = memchr::memchr2(b'\n', b'\r', &self.text)?;
            if is_entry(&self.text[..len]) {
                return Some(len);
            }
            self.take_line(len);
        }
    }

    fn take_line(&mut self, len: usize) -> BytesMut {
        let line = self.text.split_to(len);
        let ending = self.text.get_u8();
        let completes_crlf = self.after_carriage_return && len == 0 && ending == b'\n';
        self.after_carriage_return = ending == b'\r';
        self.count += u64::from(!completes_crlf);
        line
    }

    /// Bounds a line that has not ended. One byte past the limit is enough to have it refused.
    fn limit_line(&mut self) {
        self.text.truncate(MAX_FEN_BYTES + 1);
    }

    /// Takes one element and the punctuation after it. Returns whether both had arrived.
    fn split_element(&mut self, entries: &mut Vec<Entry>) -> Result<bool, ListError> {
        self.text.advance(self.text.len() - self.text.trim_ascii_start().len());
        if self.text.starts_with(b"]") {
            self.text.advance(1);
            self.syntax = Syntax::AfterArray;
            return Ok(true);
        }
        let mut values = serde_json::Deserializer::from_slice(&self.text).into_iter::<Value>();
        let value = match values.next() {
            Some(Ok(value)) => Some(value),
            Some(Err(error)) if !error.is_eof() => return Err(self.error("expected a string")),
            _ => None,
        };
        let (value, unread) = match (value, self.text[values.byte_offset()..].trim_ascii_start()) {
            (Some(value), [b',', rest @ ..] | rest @ [b']', ..]) => (value, rest.len()),
            (Some(_), [_, ..]) => return Err(self.error("expected , or ] after it")),
            _ if self.text.len() > MAX_ELEMENT_BYTES => return Err(self.error("it is too long")),
            _ => return Ok(false),
        };
        self.text.advance(self.text.len() - unread);
        self.count += 1;
        // Any other value becomes an entry too, so that the replies keep their places.
        let text = if let Value::String(text) = value { text } else { value.to_string() };
        entries.push(Entry { text: text.into(), number: self.count });
        Ok(true)
    }

    fn error(&self, problem: &'static str) -> ListError {
        ListError::Element { element: self.count + 1, problem }
    }
}

impl Encoding {
    /// Returns the encoding, and `start` without its byte order mark.
    fn detect(start: &[u8]) -> (Encoding, &[u8]) {
        match start {
            [0xff, 0xfe, rest @ ..] | rest @ [_, 0, _, 0, ..] => {
                (Encoding::Utf16(u16::from_le_bytes), rest)
            }
            [0xfe, 0xff, rest @ ..] | rest @ [0, _, 0, _, ..] => {
                (Encoding::Utf16(u16::from_be_bytes), rest)
            }
            _ => (Encoding::Utf8, start.strip_prefix(UTF8_BYTE_ORDER_MARK).unwrap_or(start)),
        }
    }
}

fn starts_pgn_tag(after_bracket: &[u8]) -> bool {
    let name = after_bracket.trim_ascii_start();
    name.first().is_some_and(u8::is_ascii_alphabetic)
        && ![b"null", b"true", b"fals"].iter().any(|literal| name.starts_with(*literal))
}

fn is_entry(line: &[u8]) -> bool {
    /// What DOS programs put at the end of a file.
    const CONTROL_Z: u8 = 0x1a;
    let line = line.strip_prefix(UTF8_BYTE_ORDER_MARK).unwrap_or(line);
    !matches!(line.trim_ascii(), [] | [CONTROL_Z] | [b'#', ..] | [b'/', b'/', ..])
        && !is_fence(line.trim_ascii())
}

/// Three backticks and perhaps a language, but not a FEN between backticks.
fn is_fence(line: &[u8]) -> bool {
    line.strip_prefix(b"```").is_some_and(|language| language.iter().all(u8::is_ascii_alphabetic))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Splits `input`, cut into pieces of every size, and lists the entries as `number:text`.
    fn split(input: impl AsRef<[u8]>) -> Result<String, ListError> {
        let input = input.as_ref();
        let in_pieces = |piece_bytes: usize| {
            let (mut splitter, mut entries) = (Splitter::default(), Vec::new());
            input.chunks(piece_bytes).try_for_each(|piece| splitter.feed(piece, &mut entries))?;
            splitter.finish(&mut entries).map(|()| entries)
        };
        let whole = in_pieces(input.len().max(1));
        for piece_bytes in 1..input.len().min(50) {
            assert_eq!(in_pieces(piece_bytes), whole, "pieces of {piece_bytes}");
        }
        let show = |entry: &Entry| format!("{}:{}", entry.number, entry.text.escape_ascii());
        Ok(whole?.iter().map(show).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn lines_end_in_any_way_and_keep_their_numbers() {
        assert_eq!(split("a\r\n\r\n# note\nb\rc\n \t\nd").unwrap(), "1:a 4:b 5:c 7:d");
        assert_eq!(split("\n\na").unwrap(), "3:a");
        assert_eq!(split("\u{feff}a\n\x1a").unwrap(), "1:a");
        assert_eq!(split("[FEN x]\n[FEN y]").unwrap(), "1:[FEN x] 2:[FEN y]");
        assert_eq!(split("").unwrap(), "");
    }

    #[test]
    fn utf_16_is_read_with_or_without_its_mark() {
        for text in ["\u{feff}ab\r\nc", "ab\r\nc"] {
            for unit in [u16::to_le_bytes, u16::to_be_bytes] {
                let bytes: Vec<u8> = text.encode_utf16().flat_map(unit).collect();
                assert_eq!(split(bytes).unwrap(), "1:ab 2:c");
            }
        }
    }

    #[test]
    fn an_endless_line_is_cut_short_and_the_next_survives() {
        let entries = split("x".repeat(3 * MAX_FEN_BYTES) + "\nb").unwrap();
        assert_eq!(entries, format!("1:{} 2:b", "x".repeat(MAX_FEN_BYTES + 1)));
    }

    #[test]
    fn every_element_of_an_array_is_an_entry() {
        assert_eq!(split(" [\n\"a\\/b\" , 12, \"\"]\n").unwrap(), "1:a/b 2:12 3:");
        assert_eq!(split("[null,\"a\"]").unwrap(), "1:null 2:a");
        assert_eq!(split("[]").unwrap(), "");
        assert_eq!(split("// note\n```json\n[\"a\"]\n```\n").unwrap(), "1:a");
    }

    #[test]
    fn a_broken_array_is_refused() {
        for (input, place) in
            [("[\"a\", \"b", "element 2"), ("[\"a\" \"b\"]", "element 1"), ("[\"a\"] x", "after")]
        {
            assert!(split(input).unwrap_err().to_string().contains(place), "{input}");
        }
    }
}
