//! A run of whole records, and what each of them holds.

use std::{borrow::Cow, ops::Range, sync::Arc};

use super::{
    BadRecord, Encoding, Layout, json,
    line::{self, BYTE_ORDER_MARK},
    table::{self, Cells, Table},
};

/// Where a record ends in its piece, and what the splitter knows of it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    pub end: usize,
    pub line: u64,
    pub number: u64,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Whole,
    /// What stands before or between records, or is the rest of one that was too long.
    Filler,
    TooLong,
    OpenQuote,
}

pub struct Piece {
    pub layout: Arc<Layout>,
    pub encoding: Encoding,
    pub(super) text: Vec<u8>,
    pub(super) cuts: Vec<Cut>,
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    /// All its bytes, with any line ending.
    pub text: &'a [u8],
    /// The line on which it starts, counted from 1.
    pub line: u64,
    /// Which game or JSON value it is, counted from 1.
    pub number: u64,
    kind: Kind,
}

pub enum Content<'a> {
    /// A blank, a comment, a title, or punctuation.
    Nothing,
    /// The names of a table's columns. Files that were joined have these more than once.
    Header,
    /// The text for [`line::position`].
    Position(Cow<'a, [u8]>),
    /// All of the record is for [`Game::read`](super::pgn::Game::read).
    Game,
    /// It has no such text, but is sound enough to take a label.
    Lacking(BadRecord),
    /// It cannot take a label either.
    Broken(BadRecord),
}

impl Piece {
    pub fn len_bytes(&self) -> usize {
        self.text.len()
    }

    /// The most positions that it can have.
    pub fn max_positions(&self) -> usize {
        match *self.layout {
            Layout::Games => self.cuts.len() + self.text.len() / "e4 ".len(),
            _ => self.cuts.len(),
        }
    }

    pub fn records(&self) -> impl ExactSizeIterator<Item = Record<'_>> {
        let mut start = 0;
        self.cuts.iter().map(move |&Cut { end, line, number, kind }| {
            let text = &self.text[std::mem::replace(&mut start, end)..end];
            Record { text, line, number, kind }
        })
    }

    /// Each record with what it holds.
    pub fn contents(&self) -> impl Iterator<Item = (Record<'_>, Content<'_>)> {
        let mut cells = None;
        self.records().map(move |record| (record, record.content(&self.layout, &mut cells)))
    }
}

impl<'a> Record<'a> {
    /// Its bytes without the line ending.
    pub fn body(self) -> &'a [u8] {
        let body = self.text.strip_suffix(b"\n").unwrap_or(self.text);
        body.strip_suffix(b"\r").unwrap_or(body)
    }

    fn content(self, layout: &Layout, cells: &mut Option<Cells>) -> Content<'a> {
        let broken = |problem: &str| Content::Broken(BadRecord(problem.to_owned()));
        let body = self.body();
        match (self.kind, layout) {
            (Kind::Filler, _) => Content::Nothing,
            (Kind::TooLong, _) => broken("the record is longer than 1 MiB"),
            (Kind::OpenQuote, _) => broken("a quote is not closed"),
            (_, Layout::Games) => Content::Game,
            (_, Layout::Table(table)) => {
                row(body, table, cells.get_or_insert_with(|| Cells::new(table.separator)))
            }
            _ if line::is_remark(body) => Content::Nothing,
            (_, Layout::Script) if line::has_keyword(body) => Content::Nothing,
            (_, Layout::Lines | Layout::Script) => Content::Position(body.into()),
            (_, Layout::Json { key, .. }) => {
                let value = self.json_value();
                match json::position_text(value, key.as_deref()) {
                    Ok(text) => Content::Position(text),
                    Err(bad) if json::members(value).is_ok() => Content::Lacking(bad),
                    Err(bad) => Content::Broken(bad),
                }
            }
        }
    }

    /// Its bytes without what may stand around a JSON value on its line.
    pub fn json_value(self) -> &'a [u8] {
        let value = line::trim_end(self.text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(self.text));
        value.strip_suffix(b",").unwrap_or(value).trim_ascii()
    }
}

fn row<'a>(row: &'a [u8], Table { column, names, .. }: &Table, cells: &mut Cells) -> Content<'a> {
    let text = |cell: &Range<usize>| {
        let cell = &row[cell.clone()];
        table::unquoted(cell.strip_prefix(BYTE_ORDER_MARK).unwrap_or(cell))
    };
    let cells = cells.of(row);
    let (position, all) =
        (cells.get(*column).map(text).unwrap_or_default(), || cells.iter().map(text));
    let is_name = names.get(*column).is_some_and(|name| *name == *position);
    if is_name && (!position.is_empty() || all().eq(names.iter().map(Cow::from))) {
        Content::Header
    } else if all().all(|cell| cell.is_empty())
        // A first cell such as `#12` does not make a row a comment.
        || (line::is_remark(row) && (*column == 0 || !line::looks_like_position(&position)))
    {
        Content::Nothing
    } else if line::is_spread(&position, all()) {
        Content::Lacking(line::spread())
    } else {
        Content::Position(position)
    }
}
