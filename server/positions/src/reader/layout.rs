//! Finds out from an input's first lines how its records are laid out.

use std::ops::Range;

use super::{
    bytes::{self, MAX_RECORD_BYTES},
    error::InputError,
    json, line,
    options::{Format, Options},
    pgn,
    table::{self, Table},
};

/// No more than this is looked at, unless the input [may take longer](Options::is_patient).
pub const HEAD_BYTES: usize = 64 << 10;
const HEAD_LINES: usize = 200;

/// How packed files begin: the name of the format, an offset, and the bytes there.
const PACKED: [(&str, usize, &[u8]); 9] = [
    ("gzip", 0, b"\x1f\x8b"),
    ("zstd", 0, b"\x28\xb5\x2f\xfd"),
    ("bzip2", 4, b"1AY&SY"),
    ("xz", 0, b"\xfd7zXZ"),
    ("7z", 0, b"7z\xbc\xaf"),
    ("RAR", 0, b"Rar!\x1a"),
    ("ZIP", 0, b"PK\x03\x04"),
    ("tar", 257, b"ustar\0"),
    ("tar", 257, b"ustar  \0"),
];

/// How the files of data frames begin.
const COLUMNAR: [(&str, &[u8]); 2] = [("Parquet", b"PAR1\x15"), ("Arrow", b"ARROW1\0")];

#[derive(Debug)]
pub enum Layout {
    /// A position on each line.
    Lines,
    /// The same, among other lines that begin with a keyword: UCI, or Stockfish's plain training data.
    Script,
    Table(Table),
    /// JSON values, which are the elements of an array or just follow each other.
    Json {
        key: Option<String>,
        /// Each has a line to itself, so that a broken one does not swallow the next.
        are_lines: bool,
    },
    Games,
}

/// The lines that have arrived. A decision rests only on the lines up to the one that tells, so it
/// does not change when more arrive.
pub struct Head<'a> {
    text: &'a [u8],
    /// Each line without its ending, and where it starts.
    lines: Vec<(usize, &'a [u8])>,
    /// Whether there will be no more.
    is_full: bool,
}

impl<'a> Head<'a> {
    pub fn new(text: &'a [u8], has_ended: bool, options: &Options) -> Head<'a> {
        let limit = if options.is_patient { 2 * MAX_RECORD_BYTES } else { HEAD_BYTES };
        let (is_full, text) = (has_ended || text.len() >= limit, &text[..text.len().min(limit)]);
        let mut start = text.len() - bytes::without_byte_order_mark(text).len();
        let ends = memchr::memchr2_iter(b'\n', b'\r', text).chain(is_full.then_some(text.len()));
        let spans = ends.map(|end| std::mem::replace(&mut start, end + 1)..end);
        let line = |span: Range<usize>| (span.start, &text[span]);
        let lines = Vec::from_iter(spans.take(HEAD_LINES).map(line));
        Head { text, is_full: is_full || lines.len() == HEAD_LINES, lines }
    }

    /// The layout and where its first record starts, or `None` if it takes more lines to tell.
    pub fn layout(mut self, options: &Options) -> Result<Option<(Layout, usize)>, InputError> {
        let Some(&(_, first_line)) = self.lines.first() else { return Ok(None) };
        let begins = |at, magic| first_line.get(at..).is_some_and(|it| it.starts_with(magic));
        if let Some((name, ..)) = PACKED.iter().find(|(_, at, magic)| begins(*at, magic)) {
            return Err(InputError::Packed(name));
        } else if let Some((name, _)) = COLUMNAR.iter().find(|(_, magic)| begins(0, magic)) {
            return Err(InputError::Columnar(name));
        }
        if first_line.iter().take(8).any(is_control) {
            return Err(InputError::Binary);
        }
        // A binary file may well have a FEN in it, so the text before the first such line must tell.
        let Some(binary) = self.lines.iter().position(|(_, line)| is_binary(line)) else {
            return self.layout_of_text(options);
        };
        self.lines.truncate(binary);
        self.is_full = false;
        self.layout_of_text(options)?.ok_or(InputError::Binary).map(Some)
    }

    fn layout_of_text(&self, options: &Options) -> Result<Option<(Layout, usize)>, InputError> {
        let Options { format, column, .. } = options;
        let Some(&(text_start, _)) = self.lines.first() else { return Ok(None) };
        let Some((start, first)) = entries(&self.lines).next() else {
            let table = match format {
                None | Some(Format::Csv | Format::Tsv) => {
                    Layout::table(&self.lines, self.is_full, options)?
                }
                _ => None,
            };
            return Ok(table.or(self.is_full.then(|| (Layout::assumed(*format), text_start))));
        };
        let second = entries(&self.lines).nth(1).map(|(_, line)| line);

        let layout = match format {
            None | Some(Format::Lines | Format::Json) if json::begins(first) => {
                let are_lines = json::is_line(first, second).or(self.is_full.then_some(true));
                return Ok(are_lines
                    .map(|are_lines| (Layout::Json { key: column.clone(), are_lines }, start)));
            }
            Some(Format::Json) if first.starts_with(b"\"") => Layout::assumed(*format),
            None | Some(Format::Pgn) if pgn::begins(first) => {
                // A list may have each FEN in a tag, with no game around it.
                match second {
                    _ if format.is_some() || !pgn::is_only_fen_tag(first) => Layout::Games,
                    None if !self.is_full => return Ok(None),
                    Some(next) if pgn::continues(next) => Layout::Games,
                    _ => Layout::Lines,
                }
            }
            None | Some(Format::Lines) if line::begins_script(first) => Layout::Script,
            None | Some(Format::Csv | Format::Tsv) => {
                let rows = table::joined(self.text, &self.lines, self.is_full);
                let game = first_game(&rows).filter(|_| format.is_none());
                let before = rows.partition_point(|&(at, _)| game.is_none_or(|game| at < game));
                match (
                    Layout::table(&rows[..before], self.is_full || game.is_some(), options)?,
                    game,
                ) {
                    (Some(table), _) => return Ok(Some(table)),
                    (None, Some(start)) => return Ok(Some((Layout::Games, start))),
                    (None, None) if has_position(&rows) => Layout::Lines,
                    (None, None) => return self.without_positions(options, text_start),
                }
            }
            Some(Format::Pgn) if first_game(&self.lines).is_some() => {
                return Ok(first_game(&self.lines).map(|start| (Layout::Games, start)));
            }
            Some(_) if has_position(&self.lines) => Layout::Lines,
            Some(_) => return self.without_positions(options, text_start),
        };
        if column.is_some() {
            return Err(InputError::NoColumns);
        }
        Ok(Some((layout, start)))
    }

    fn without_positions(
        &self,
        Options { format, column, is_typed, .. }: &Options,
        start: usize,
    ) -> Result<Option<(Layout, usize)>, InputError> {
        match (format, column) {
            _ if !self.is_full && !is_typed => Ok(None),
            (_, Some(name)) => Err(InputError::NoSuchColumn(name.clone())),
            (Some(Format::Csv | Format::Tsv), _) => Err(InputError::NoPositions),
            _ => Ok(Some((Layout::assumed(*format), start))),
        }
    }
}

/// The lines that are neither blank nor comments.
fn entries<'a>(lines: &[(usize, &'a [u8])]) -> impl Iterator<Item = (usize, &'a [u8])> {
    let lines = lines.iter().filter(|(_, line)| !bytes::is_remark(line));
    lines.map(|&(start, line)| (start, line.trim_ascii()))
}

/// Where a game begins below a title, unless a bare position comes first.
fn first_game(lines: &[(usize, &[u8])]) -> Option<usize> {
    let is_game = |line| pgn::begins(line) && !pgn::is_only_fen_tag(line);
    let first = entries(lines).find(|(_, it)| is_game(it) || bytes::looks_like_position(it));
    first.filter(|(_, line)| is_game(line)).map(|(start, _)| start)
}

fn has_position(lines: &[(usize, &[u8])]) -> bool {
    entries(lines).any(|(_, line)| bytes::looks_like_position(line))
}

/// Text may have a stray control character. Old programs end a line with NUL, which may then stand at
/// the start of the next.
fn is_binary(line: &[u8]) -> bool {
    let bytes = || bytes::trim_end(line).iter().skip_while(|&&byte| byte == 0);
    bytes().any(|&byte| byte == 0) || bytes().filter(|byte| is_control(byte)).count() > 1
}

fn is_control(byte: &u8) -> bool {
    matches!(byte, 1..=8 | 14..=25)
}

impl Layout {
    fn table(
        rows: &[(usize, &[u8])],
        is_full: bool,
        options: &Options,
    ) -> Result<Option<(Layout, usize)>, InputError> {
        Ok(Table::find(rows, is_full, options)?.map(|(table, start)| (Layout::Table(table), start)))
    }

    /// The layout of an input whose first lines tell nothing.
    fn assumed(format: Option<Format>) -> Layout {
        match format {
            Some(Format::Json) => Layout::Json { key: None, are_lines: true },
            Some(Format::Pgn) => Layout::Games,
            _ => Layout::Lines,
        }
    }
}
