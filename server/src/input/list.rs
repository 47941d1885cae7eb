//! Splits a list of positions into its entries as the bytes arrive. Request bodies, files and
//! standard input all come through here.
//!
//! A list is lines of text or a JSON array, in UTF-8 or UTF-16. Blank lines, comments and Markdown
//! fences are not entries. The result does not depend on how the input is cut into pieces, and
//! neither does the work, because earlier pieces are not scanned again.

use std::mem;

use bytes::Bytes;
use encoding_rs::{Decoder, UTF_16BE, UTF_16LE};
use serde_json::Value;
use syzring_engine::fen::MAX_FEN_BYTES;

/// How much of a line is kept. One byte past the limit is enough for the FEN parser to refuse it.
const MAX_LINE_BYTES: usize = MAX_FEN_BYTES + 1;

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

/// An incremental parser of one list. Call `feed` for each piece of input, and then `finish`.
#[derive(Default)]
pub struct Splitter {
    encoding: Encoding,
    syntax: Syntax,
    /// The start of the line or element whose end has not arrived yet.
    held: Vec<u8>,
    /// How many lines or elements have ended.
    count: u64,
    after_carriage_return: bool,
}

enum Encoding {
    /// The first bytes are collected here, until there are enough to tell the encoding.
    Undecided(Vec<u8>),
    /// UTF-8, or a code page. Its bytes go to the FEN parser as they are.
    Bytes,
    Utf16(Decoder),
}

#[derive(Default)]
enum Syntax {
    /// There has been no entry, and this line is blank so far.
    #[default]
    Undecided,
    /// There has been no entry, and this line is the first unless it is a comment.
    FirstLine,
    /// The `[` of an array or of a PGN tag, and what has followed it.
    Bracket(Vec<u8>),
    Lines,
    Array(Nesting),
    AfterArray,
}

/// Tracks just enough of JSON's grammar to find where an element ends. serde_json does the rest.
#[derive(Clone, Copy, Default)]
struct Nesting {
    /// How many of the element's own brackets and braces are open.
    depth: u32,
    in_string: bool,
    after_backslash: bool,
}

impl Splitter {
    /// Appends the entries that `input` completes.
    pub fn feed(&mut self, input: &[u8], entries: &mut Vec<Entry>) -> Result<(), ListError> {
        match &mut self.encoding {
            Encoding::Bytes => self.split(input, entries),
            Encoding::Utf16(decoder) => {
                let room = decoder.max_utf8_buffer_length(input.len()).unwrap_or_default();
                let mut text = String::with_capacity(room);
                let _all_read = decoder.decode_to_string(input, &mut text, false);
                self.split(text.as_bytes(), entries)
            }
            Encoding::Undecided(start) => {
                start.extend_from_slice(input);
                if start.len() < SNIFF_BYTES {
                    return Ok(());
                }
                let start = mem::take(start);
                self.encoding = Encoding::of(&start);
                self.feed(start.strip_prefix(UTF8_BYTE_ORDER_MARK).unwrap_or(&start), entries)
            }
        }
    }

    /// Appends the last entry, which needs no line end.
    pub fn finish(mut self, entries: &mut Vec<Entry>) -> Result<(), ListError> {
        if let Encoding::Undecided(start) = &mut self.encoding {
            let text = mem::take(start);
            self.split(&text, entries)?;
        }
        // These newlines end the last line, and give `is_pgn_tag` enough bytes even for a list like
        // `[]`.
        self.split(&[b'\n'; SNIFF_BYTES], entries)?;
        match self.syntax {
            Syntax::Bracket(_) | Syntax::Array(_) => Err(self.error("the closing ] is missing")),
            _ => Ok(()),
        }
    }

    fn split(&mut self, mut text: &[u8], entries: &mut Vec<Entry>) -> Result<(), ListError> {
        while let [byte, rest @ ..] = text {
            match &mut self.syntax {
                Syntax::Undecided if byte.is_ascii_whitespace() => {
                    self.continue_line(&text[..1], entries)?;
                }
                Syntax::Undecided if *byte == b'[' => self.syntax = Syntax::Bracket(vec![*byte]),
                Syntax::Undecided => {
                    self.syntax = Syntax::FirstLine;
                    continue;
                }
                Syntax::Bracket(start) => {
                    start.push(*byte);
                    if let Some(is_tag) = is_pgn_tag(start) {
                        let start = mem::take(start);
                        self.resolve_bracket(&start, is_tag, entries)?;
                    }
                }
                &mut Syntax::Array(nesting) => self.continue_array(nesting, *byte, entries)?,
                Syntax::FirstLine | Syntax::Lines | Syntax::AfterArray => {
                    text = self.continue_line(text, entries)?;
                    continue;
                }
            }
            text = rest;
        }
        Ok(())
    }

    /// Splits the text that was held back after a `[`, now that its syntax is known.
    fn resolve_bracket(
        &mut self,
        start: &[u8],
        is_tag: bool,
        entries: &mut Vec<Entry>,
    ) -> Result<(), ListError> {
        if is_tag {
            self.syntax = Syntax::Lines;
            return self.split(start, entries);
        }
        (self.syntax, self.count) = (Syntax::Array(Nesting::default()), 0);
        self.held.clear();
        self.split(&start[1..], entries)
    }

    /// Takes `text` up to the end of its first line, and returns the rest.
    fn continue_line<'a>(
        &mut self,
        text: &'a [u8],
        entries: &mut Vec<Entry>,
    ) -> Result<&'a [u8], ListError> {
        let len = memchr::memchr2(b'\n', b'\r', text).unwrap_or(text.len());
        let (kept, excess) = text[..len].split_at(len.min(MAX_LINE_BYTES - self.held.len()));
        self.held.extend_from_slice(kept);
        // If text is cut off after a long run of blanks, keep one byte of it, or the line would be
        // skipped as blank.
        if let (Some(last), [first, ..]) = (self.held.last_mut(), excess.trim_ascii_start())
            && last.is_ascii_whitespace()
        {
            *last = *first;
        }
        let [ending, rest @ ..] = &text[len..] else { return Ok(&[]) };

        let completes_crlf = self.after_carriage_return && self.held.is_empty() && *ending == b'\n';
        self.after_carriage_return = *ending == b'\r';
        self.count += u64::from(!completes_crlf);
        match (&self.syntax, is_entry(&self.held)) {
            (Syntax::AfterArray, true) => return Err(ListError::TextAfterArray),
            (_, true) => {
                self.syntax = Syntax::Lines;
                let text = Bytes::copy_from_slice(&self.held);
                entries.push(Entry { text, number: self.count });
            }
            (Syntax::FirstLine, false) => self.syntax = Syntax::Undecided,
            (_, false) => {}
        }
        self.held.clear();
        Ok(rest)
    }

    fn continue_array(
        &mut self,
        nesting: Nesting,
        byte: u8,
        entries: &mut Vec<Entry>,
    ) -> Result<(), ListError> {
        if nesting.depth == 0 && !nesting.in_string {
            let is_whole = matches!(self.held.last(), Some(b'"' | b']' | b'}'));
            match byte {
                b',' => return self.end_element(entries),
                b']' => {
                    self.syntax = Syntax::AfterArray;
                    return if self.held.is_empty() { Ok(()) } else { self.end_element(entries) };
                }
                _ if byte.is_ascii_whitespace() && (is_whole || self.held.is_empty()) => {
                    return Ok(());
                }
                _ if is_whole => return Err(self.error("expected , or ] after it")),
                _ => {}
            }
        }
        if self.held.len() == MAX_ELEMENT_BYTES {
            return Err(self.error("it is too long"));
        }
        self.held.push(byte);
        self.syntax = Syntax::Array(nesting.after(byte));
        Ok(())
    }

    fn end_element(&mut self, entries: &mut Vec<Entry>) -> Result<(), ListError> {
        let element = self.held.trim_ascii_end();
        let text = match serde_json::from_slice(element) {
            Ok(Value::String(text)) => text.into_bytes(),
            // Any other value becomes an entry too, so that the replies keep their places. It stays
            // as it was written, since no entry may take more memory than its input.
            Ok(_) => element.to_vec(),
            Err(_) => return Err(self.error("expected a string")),
        };
        self.held.clear();
        self.count += 1;
        entries.push(Entry { text: text.into(), number: self.count });
        Ok(())
    }

    fn error(&self, problem: &'static str) -> ListError {
        ListError::Element { element: self.count + 1, problem }
    }
}

impl Nesting {
    fn after(mut self, byte: u8) -> Nesting {
        match byte {
            _ if self.after_backslash => self.after_backslash = false,
            b'"' => self.in_string = !self.in_string,
            _ if self.in_string => self.after_backslash = byte == b'\\',
            b'[' | b'{' => self.depth += 1,
            b']' | b'}' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        self
    }
}

impl Default for Encoding {
    fn default() -> Encoding {
        Encoding::Undecided(Vec::new())
    }
}

impl Encoding {
    /// UTF-16 counts even without a byte order mark, which is how .NET sends it.
    fn of(start: &[u8]) -> Encoding {
        match start {
            [0xff, 0xfe, ..] | [_, 0, _, 0, ..] => {
                Encoding::Utf16(UTF_16LE.new_decoder_with_bom_removal())
            }
            [0xfe, 0xff, ..] | [0, _, 0, _, ..] => {
                Encoding::Utf16(UTF_16BE.new_decoder_with_bom_removal())
            }
            _ => Encoding::Bytes,
        }
    }
}

/// Whether `start`, which begins with `[`, is a PGN tag and not a JSON array. `None` if more bytes
/// are needed to tell. It looks only at the last few bytes, so call it after each one.
fn is_pgn_tag(start: &[u8]) -> Option<bool> {
    match start[1..].last_chunk::<SNIFF_BYTES>() {
        Some(b"null" | b"true" | b"fals") => Some(false),
        Some([first, ..]) if !first.is_ascii_whitespace() => Some(first.is_ascii_alphabetic()),
        _ => (start.len() > MAX_LINE_BYTES).then_some(false),
    }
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
    use std::{sync::mpsc, thread, time::Duration};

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
        assert_eq!(
            split(r#"["\",]\\", [1, {"]": 2}],]"#).unwrap(),
            r#"1:\",]\\ 2:[1, {\"]\": 2}]"#
        );
        assert_eq!(split("[1e15]").unwrap(), "1:1e15");
        assert_eq!(split("[]").unwrap(), "");
        assert_eq!(split("// note\n```json\n[\"a\"]\n```\n").unwrap(), "1:a");
    }

    /// Parsing an element again for each new byte would take hours.
    #[test]
    fn elements_that_trickle_in_do_not_hang_the_splitter() {
        let element = format!("[{}0],", "0,".repeat(MAX_ELEMENT_BYTES / 2 - 2));
        let input = format!("[{}]", element.repeat(16));
        let (done, count) = mpsc::channel();
        thread::spawn(move || {
            let (mut splitter, mut entries) = (Splitter::default(), Vec::new());
            input.bytes().try_for_each(|byte| splitter.feed(&[byte], &mut entries)).unwrap();
            done.send(entries.len())
        });
        assert_eq!(count.recv_timeout(Duration::from_secs(120)), Ok(16));
    }

    #[test]
    fn a_cut_does_not_hide_text_behind_a_long_blank() {
        let blank = " ".repeat(2 * MAX_FEN_BYTES);
        assert!(split(format!("a\n{blank}b{blank}\n{blank}\nc")).unwrap().ends_with("b 4:c"));
        assert_eq!(split(format!("{blank}[{blank}\"a\"{blank}]{blank}")).unwrap(), "1:a");
    }

    #[test]
    fn a_cut_does_not_garble_a_surrogate_pair() {
        let bytes: Vec<u8> = "ab\u{1fa00}".encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(split(bytes).unwrap(), r"1:ab\xf0\x9f\xa8\x80");
    }

    #[test]
    fn a_cut_does_not_decide_whether_an_element_is_too_long() {
        let input = format!("[\"{}\"]", "x".repeat(MAX_ELEMENT_BYTES));
        let whole = Splitter::default().feed(input.as_bytes(), &mut Vec::new());
        assert_eq!(whole, Err(ListError::Element { element: 1, problem: "it is too long" }));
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
