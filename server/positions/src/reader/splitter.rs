//! Cuts bytes into records as they arrive.

use std::{mem, ops::Range, sync::Arc};

use encoding_rs::{Decoder, DecoderResult};
use syzring_engine::Variant;

use super::{
    bytes::{self, MAX_RECORD_BYTES},
    encoding::Encoding,
    error::InputError,
    json::{self, Nesting},
    layout::{HEAD_BYTES, Head, Layout},
    line,
    options::Options,
    pgn,
    piece::{Cut, Kind, Piece},
    table, variant,
};

/// An incremental reader of one input. Call `feed` with each part of it and then `finish`, and
/// `take` the records whenever it suits. Those before an error can still be taken.
#[derive(Default)]
pub struct Splitter {
    options: Options,
    /// `None` until enough bytes have come.
    encoding: Option<Encoding>,
    decoder: Option<Decoder>,
    /// `None` until enough lines have come.
    layout: Option<Arc<Layout>>,
    state: State,
    /// The records that have not been taken, and then the start of the next.
    text: Vec<u8>,
    cuts: Vec<Cut>,
    /// Where in `text` the next record starts, where its next line does, and where to look on.
    start: usize,
    line_start: usize,
    scanned: usize,
    /// How many lines and how many records there were before the next record.
    lines: u64,
    records: u64,
    after_carriage_return: bool,
    /// The variant that a script has switched to.
    variant: Option<Variant>,
    /// Whether the record under way has been reported as too long, and is only passed on.
    is_skipping: bool,
}

#[derive(Default)]
enum State {
    #[default]
    Lines,
    Rows {
        separator: u8,
        is_open: bool,
        /// For this many more bytes, each line is a row. They were scanned once already in search of
        /// a closing quote, and to search from each of them again would take quadratic time.
        plain_bytes: usize,
    },
    Games(pgn::Boundaries),
    BeforeValue {
        array: Array,
    },
    InValue {
        array: Array,
        nesting: Nesting,
    },
    AfterArray,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Array {
    /// Nothing has been seen yet.
    Unknown,
    /// The values just follow each other.
    Absent,
    WantsValue,
    WantsComma,
}

impl Splitter {
    pub fn new(options: Options) -> Splitter {
        Splitter { options, ..Splitter::default() }
    }

    /// For a text that need not have positions. Each line is a record.
    pub fn of_lines() -> Splitter {
        Splitter { layout: Some(Arc::new(Layout::Lines)), ..Splitter::default() }
    }

    pub fn feed(&mut self, input: &[u8]) -> Result<(), InputError> {
        let earlier = self.text.len();
        let appended = self.append(input, false);
        let new = self.text.get(earlier..).filter(|_| earlier >= Encoding::TELLING_BYTES);
        let has_line = memchr::memchr2(b'\n', b'\r', new.unwrap_or(&self.text)).is_some();
        // To look at a long head again for each new line would take quadratic time.
        let len = self.text.len();
        let is_due = if len < 4 << 10 { has_line } else { len.ilog2() > earlier.max(1).ilog2() };
        if self.encoding.is_some() && (self.layout.is_some() || is_due || appended.is_err()) {
            self.split(false)?;
        }
        appended
    }

    /// Ends the last record, which needs no line ending.
    pub fn finish(&mut self) -> Result<(), InputError> {
        self.append(&[], true).or_else(|invalid| self.split(false).and(Err(invalid)))?;
        self.split(true)?;
        match self.state {
            State::BeforeValue { array } | State::InValue { array, .. }
                if matches!(array, Array::WantsValue | Array::WantsComma) =>
            {
                Err(self.element_error(1, "the closing ] is missing"))
            }
            State::BeforeValue { .. } => self.cut(self.text.len(), Kind::Filler),
            _ => self.end_record(self.text.len()),
        }
    }

    /// The records that have ended since the last call, if any have.
    pub fn take(&mut self) -> Option<Piece> {
        let layout = Arc::clone(self.layout.as_ref().filter(|_| !self.cuts.is_empty())?);
        let rest = self.text.split_off(self.start);
        self.line_start = self.line_start.saturating_sub(self.start);
        self.scanned -= mem::take(&mut self.start);
        let (text, cuts) = (mem::replace(&mut self.text, rest), mem::take(&mut self.cuts));
        Some(Piece { layout, encoding: self.encoding?, text, cuts })
    }

    fn append(&mut self, input: &[u8], has_ended: bool) -> Result<(), InputError> {
        if let Some(decoder) = &mut self.decoder {
            let room = decoder.max_utf8_buffer_length(input.len()).unwrap_or_default();
            let mut text = String::with_capacity(room);
            let (end, _) =
                decoder.decode_to_string_without_replacement(input, &mut text, has_ended);
            self.text.extend_from_slice(text.as_bytes());
            return if end == DecoderResult::InputEmpty {
                Ok(())
            } else {
                Err(InputError::InvalidUtf16)
            };
        }
        self.text.extend_from_slice(input);
        if self.encoding.is_none() && (has_ended || self.text.len() >= Encoding::TELLING_BYTES) {
            self.decoder = self.encoding.insert(Encoding::of(&self.text)).decoder();
            let start = mem::take(&mut self.text);
            self.append(&start, has_ended)?;
        }
        Ok(())
    }

    fn split(&mut self, has_ended: bool) -> Result<(), InputError> {
        if self.layout.is_none() {
            let head = Head::new(&self.text, has_ended, &self.options);
            let Some((layout, start)) = head.layout(&self.options)? else { return Ok(()) };
            self.state = match &layout {
                Layout::Table(table) => {
                    State::Rows { separator: table.separator, is_open: false, plain_bytes: 0 }
                }
                Layout::Json { are_lines: false, .. } => {
                    State::BeforeValue { array: Array::Unknown }
                }
                Layout::Games => State::Games(pgn::Boundaries::default()),
                _ => State::Lines,
            };
            (self.layout, self.line_start, self.scanned) = (Some(Arc::new(layout)), start, start);
            self.cut(start, Kind::Filler)?;
        }
        while let State::BeforeValue { array } | State::InValue { array, .. } = self.state {
            let Some(&byte) = self.text.get(self.scanned) else { return Ok(()) };
            self.take_json(byte, array)?;
        }
        loop {
            match self.next_line(has_ended) {
                Some(line) => self.take_line(line)?,
                None if has_ended && matches!(self.state, State::Rows { is_open: true, .. }) => {
                    self.drop_stray_quote()?;
                }
                None => return Ok(()),
            }
        }
    }

    /// The next line with its ending, or as much of it as a record may have.
    fn next_line(&mut self, has_ended: bool) -> Option<Range<usize>> {
        let limit = self.line_start + MAX_RECORD_BYTES;
        let searched = &self.text[self.scanned..self.text.len().min(limit)];
        let ending = memchr::memchr2(b'\n', b'\r', searched);
        self.scanned += ending.unwrap_or(searched.len());
        self.scanned += match &self.text[self.scanned..] {
            [] if !has_ended || self.scanned == self.line_start => return None,
            // The cut must not fall within a character.
            rest if ending.is_none() => rest.iter().take(3).take_while(|&it| it >> 6 == 2).count(),
            [b'\r'] if !has_ended => return None,
            [b'\r', b'\n', ..] => 2,
            _ => 1,
        };
        Some(mem::replace(&mut self.line_start, self.scanned)..self.scanned)
    }

    fn take_line(&mut self, span: Range<usize>) -> Result<(), InputError> {
        let (line, is_first) = (&self.text[span.clone()], span.start == self.start);
        let is_whole = span.len() < MAX_RECORD_BYTES || matches!(line.last(), Some(b'\n' | b'\r'));
        let ends_record = match &mut self.state {
            State::AfterArray if !bytes::is_remark(line) => return Err(InputError::TextAfterArray),
            State::Rows { separator, is_open, plain_bytes }
                if *is_open || (is_whole && !self.is_skipping) =>
            {
                let is_plain = *plain_bytes > 0;
                *plain_bytes = plain_bytes.saturating_sub(line.len());
                let fits = is_first || span.end - self.start <= MAX_RECORD_BYTES;
                match table::is_open_after(line, *separator, *is_open) {
                    Some(true) if is_plain => return self.cut(span.end, Kind::OpenQuote),
                    Some(open) if fits => *is_open = open,
                    _ => return self.drop_stray_quote(),
                }
                !*is_open
            }
            State::Games(boundaries) => {
                if let Some(earlier) = boundaries.begins_game(line) {
                    self.end_record(span.start.saturating_sub(earlier).max(self.start))?;
                }
                false
            }
            _ => is_whole,
        };
        if ends_record { self.end_record(span.end) } else { self.pass_on_excess(span.end) }
    }

    /// Reports the row's first line as broken, and goes back to the line after it.
    fn drop_stray_quote(&mut self) -> Result<(), InputError> {
        let searched = mem::replace(&mut self.scanned, self.start);
        self.line_start = self.start;
        let end = self.next_line(true).map_or(searched, |line| line.end);
        if let State::Rows { is_open, plain_bytes, .. } = &mut self.state {
            // The last line, which showed the quote to be a stray, may begin a row of several.
            let lines = bytes::trim_end(&self.text[end..searched]);
            (*is_open, *plain_bytes) = (false, memchr::memrchr2(b'\n', b'\r', lines).unwrap_or(0));
        }
        self.cut(end, Kind::OpenQuote)
    }

    /// Takes the byte at `scanned`, or leaves it to the next state.
    fn take_json(&mut self, byte: u8, array: Array) -> Result<(), InputError> {
        let at = self.scanned;
        let in_array = matches!(array, Array::WantsValue | Array::WantsComma);
        if let State::InValue { nesting, .. } = &mut self.state {
            let is_after = nesting.is_outside() && at > self.start && b",]\r\n".contains(&byte);
            self.scanned += usize::from(!is_after);
            if is_after || nesting.take(byte) {
                let array = if in_array { Array::WantsComma } else { Array::Absent };
                self.state = State::BeforeValue { array };
                return self.end_record(self.scanned);
            }
            return if byte.is_ascii() { self.pass_on_excess(self.scanned) } else { Ok(()) };
        }
        self.state = match (byte, array) {
            _ if byte.is_ascii_whitespace() => State::BeforeValue { array },
            (b'[', Array::Unknown) | (b',', Array::WantsComma) => {
                State::BeforeValue { array: Array::WantsValue }
            }
            (b',', Array::Absent) => State::BeforeValue { array },
            (b']', _) if in_array => State::AfterArray,
            (b',', _) => return Err(self.element_error(1, "it is missing")),
            (_, Array::WantsComma) => return Err(self.element_error(0, "expected , or ] after it")),
            _ => {
                self.state = State::InValue { array, nesting: Nesting::default() };
                return self.cut(at, Kind::Filler);
            }
        };
        (self.scanned, self.line_start) = (at + 1, at + 1);
        let is_done = matches!(self.state, State::AfterArray) || at - self.start > HEAD_BYTES;
        if is_done { self.cut(at + 1, Kind::Filler) } else { Ok(()) }
    }

    fn element_error(&self, ahead: u64, problem: &'static str) -> InputError {
        InputError::Element { element: self.records + ahead, problem }
    }

    fn end_record(&mut self, end: usize) -> Result<(), InputError> {
        self.pass_on_excess(end)?;
        let kind = if mem::take(&mut self.is_skipping) { Kind::Filler } else { Kind::Whole };
        self.cut(end, kind)
    }

    /// Lets go of the record under way if it has grown too long to hold.
    fn pass_on_excess(&mut self, end: usize) -> Result<(), InputError> {
        if end - self.start < MAX_RECORD_BYTES {
            return Ok(());
        }
        let is_comment = matches!(self.state, State::Lines) && self.text[self.start] == b'#';
        let is_reported = mem::replace(&mut self.is_skipping, true) || is_comment;
        self.cut(end, if is_reported { Kind::Filler } else { Kind::TooLong })
    }

    fn cut(&mut self, end: usize, kind: Kind) -> Result<(), InputError> {
        let text = &self.text[self.start..end];
        let Some(&last) = text.last() else { return Ok(()) };
        match (self.layout.as_deref(), self.records, kind) {
            (_, _, Kind::Filler) => {}
            (Some(Layout::Json { key, .. }), 0, Kind::Whole) => {
                json::check_first(text, key.as_deref())?;
            }
            (Some(Layout::Table(table)), 0, _) if !table.names.is_empty() => match kind {
                Kind::Whole => self.layout = Some(Layout::Table(table.with_header(text)).into()),
                _ => return Err(InputError::BrokenHeader),
            },
            (Some(Layout::Script), ..) => {
                let named = line::variant_option(text).map(variant::named).transpose();
                self.variant = named.map_err(InputError::Variant)?.or(self.variant);
            }
            _ => {}
        }
        self.records += u64::from(kind != Kind::Filler);
        let (line, number, variant) = (self.lines + 1, self.records, self.variant);
        self.cuts.push(Cut { end, line, number, kind, variant });
        let completes_ending = self.after_carriage_return && text[0] == b'\n';
        self.lines += bytes::count_lines(text) - u64::from(completes_ending);
        (self.start, self.after_carriage_return) = (end, last == b'\r');
        Ok(())
    }
}
