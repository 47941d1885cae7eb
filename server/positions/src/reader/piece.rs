//! A run of whole records, and what each of them holds.

use std::{borrow::Cow, ops::Range, sync::Arc};

use syzring_engine::Variant;

use super::{
    beside::{self, Meaning},
    bytes,
    encoding::Encoding,
    error::BadRecord,
    json, labels,
    layout::Layout,
    line,
    table::{self, Cells, Table},
};

/// Where a record ends in its piece, and what the splitter knows of it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cut {
    pub end: usize,
    pub line: u64,
    pub number: u64,
    pub kind: Kind,
    /// The variant that a script has switched to.
    pub variant: Option<Variant>,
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
    /// The text and the variant for [`line::position`].
    Position(Cow<'a, [u8]>, Variant),
    /// All of the record is for [`Game::read`](super::pgn::Game::read).
    Game,
    /// It has no such text, but is sound enough to take a label.
    Lacking(BadRecord),
    /// It has no place for a label, or its position is in doubt.
    Broken(BadRecord),
}

impl<'a> From<(Cow<'a, [u8]>, Variant)> for Content<'a> {
    fn from((text, variant): (Cow<'a, [u8]>, Variant)) -> Content<'a> {
        Content::Position(text, variant)
    }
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
        self.cuts.iter().map(move |&Cut { end, line, number, kind, .. }| {
            let text = &self.text[std::mem::replace(&mut start, end)..end];
            Record { text, line, number, kind }
        })
    }

    /// Each record with what it holds. Positions are of this `variant` unless the input names another.
    pub fn contents(&self, variant: Variant) -> impl Iterator<Item = (Record<'_>, Content<'_>)> {
        let mut cells = None;
        self.records().zip(&self.cuts).map(move |(record, cut)| {
            let content = record.content(&self.layout, cut.variant.unwrap_or(variant), &mut cells);
            (record, content.unwrap_or_else(Content::Broken))
        })
    }
}

impl<'a> Record<'a> {
    /// Its bytes without the line ending.
    pub fn body(self) -> &'a [u8] {
        bytes::trim_ending(self.text)
    }

    fn content(
        self,
        layout: &Layout,
        variant: Variant,
        cells: &mut Option<Cells>,
    ) -> Result<Content<'a>, BadRecord> {
        let body = self.body();
        Ok(match (self.kind, layout) {
            (Kind::Filler, _) => Content::Nothing,
            (Kind::TooLong, _) => return Err(BadRecord("the record is longer than 1 MiB".into())),
            (Kind::OpenQuote, _) => return Err(BadRecord("a quote is not closed".into())),
            (_, Layout::Games) => Content::Game,
            (_, Layout::Table(table)) => {
                row(body, table, variant, cells.get_or_insert_with(|| Cells::new(table.separator)))?
            }
            _ if bytes::is_remark(body) => Content::Nothing,
            (_, Layout::Script) if line::has_keyword(body) => Content::Nothing,
            (_, Layout::Lines | Layout::Script) => line::alone(body.into(), variant)?.into(),
            (_, Layout::Json { key, .. }) => value(self.json_value(), key.as_deref(), variant)?,
        })
    }

    /// Its bytes without what may stand around a JSON value on its line.
    pub fn json_value(self) -> &'a [u8] {
        let value = bytes::trim(self.text);
        value.strip_suffix(b",").unwrap_or(value).trim_ascii()
    }
}

fn value<'a>(
    value: &'a [u8],
    key: Option<&str>,
    variant: Variant,
) -> Result<Content<'a>, BadRecord> {
    if !value.starts_with(b"{") {
        return line::alone(json::text(value)?, variant).map(Content::from);
    }
    let members = json::members(value)?;
    let position = match json::position(value, &members, key) {
        Ok(member) => &member.value,
        Err(bad) => return Ok(Content::Lacking(bad)),
    };
    let mut others = Vec::with_capacity(members.len());
    for member in members.iter().filter(|it| it.value != *position) {
        json::flatten(
            Meaning::of(member.key.as_bytes()),
            &value[member.value.clone()],
            2,
            &mut others,
        );
    }
    let text = json::text(&value[position.clone()])?;
    beside::complete(text, others.into_iter(), variant, line::position).map(Content::from)
}

fn row<'a>(
    row: &'a [u8],
    Table { column, names, meanings, .. }: &Table,
    variant: Variant,
    cells: &mut Cells,
) -> Result<Content<'a>, BadRecord> {
    let text =
        |cell: &Range<usize>| table::unquoted(bytes::without_byte_order_mark(&row[cell.clone()]));
    let cells = cells.of(row);
    let (position, all) =
        (cells.get(*column).map(text).unwrap_or_default(), || cells.iter().map(text));
    let is_name = names.get(*column).is_some_and(|name| *name == *position);
    if is_name && (!position.is_empty() || all().eq(names.iter().map(Cow::from))) {
        return Ok(Content::Header);
    } else if all().all(|cell| cell.is_empty())
        // A first cell such as `#12` does not make a row a comment.
        || (bytes::is_remark(row) && (*column == 0 || !bytes::looks_like_position(&position)))
    {
        return Ok(Content::Nothing);
    } else if !names.is_empty() && table::is_torn(row, cells) {
        // The labels would land within a cell.
        let problem =
            r#"it is unclear where a cell ends; put it between ", with "" for a quote in it"#;
        return Err(BadRecord(problem.into()));
    }
    let others = cells.iter().enumerate().filter(|(at, _)| at != column).map(|(at, cell)| {
        let value = text(cell);
        // Without a header, a label carries its name.
        let unnamed = if labels::is_ours(&value) { Meaning::Irrelevant } else { Meaning::Unknown };
        (meanings.get(at).copied().unwrap_or(unnamed), value)
    });
    beside::complete(position, others, variant, line::position).map(Content::from)
}
