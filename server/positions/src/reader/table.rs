//! CSV and TSV: which column has the positions, where a row ends, and where its cells are.

use std::{borrow::Cow, cmp::Reverse, mem, ops::Range};

use csv_core::{ReadFieldResult, ReaderBuilder};

use super::{
    beside::Meaning,
    bytes::{self, SEPARATORS, quoted},
    error::InputError,
    labels, line,
    options::{Format, Options},
};

/// What people call a column of positions.
const KNOWN_NAMES: [&str; 5] = ["fen", "epd", "position", "fens", "positions"];

#[derive(Debug)]
pub struct Table {
    pub separator: u8,
    /// Which column has the positions, counted from 0.
    pub column: usize,
    /// The names of the columns. Empty if there is no header.
    pub names: Vec<Vec<u8>>,
    /// One for each name.
    pub(super) meanings: Vec<Meaning>,
}

/// The first lines, as they look if this is the separator.
struct Reading {
    separator: u8,
    rows: Vec<Vec<Vec<u8>>>,
}

impl Table {
    /// The table, and where its header or its first row starts. What stands above is a title.
    ///
    /// `None` if more lines are needed, or if the lines are better read as plain lines.
    pub(super) fn find(
        lines: &[(usize, &[u8])],
        is_full: bool,
        Options { format, column, .. }: &Options,
    ) -> Result<Option<(Table, usize)>, InputError> {
        let is_data = |line: &[u8]| !bytes::is_remark(line) && bytes::looks_like_position(line);
        // In a list of mates, every row may begin with a score such as `#5`.
        let may_be_data = |line: &[u8]| {
            matches!(line, [b'#', next, ..] if *next != b' ') && bytes::looks_like_position(line)
        };
        let first_data = match lines.iter().position(|(_, line)| is_data(line)) {
            None if !is_full => return Ok(None),
            None => lines.iter().position(|(_, line)| may_be_data(line)),
            first => first,
        };
        let lines = &lines[..first_data.map_or(lines.len(), |at| at + 1)];
        // The first of equally good readings wins, as in a table of one column.
        let usual = if *format == Some(Format::Tsv) { b'\t' } else { b',' };
        let readings = [usual].into_iter().chain(SEPARATORS).map(|it| Reading::new(it, lines));
        let mut readings = Vec::from_iter(readings);

        let number = column.as_ref().and_then(|it| it.parse::<usize>().ok()?.checked_sub(1));
        let name = column.as_deref().unwrap_or("fen");
        for (row, &(start, line)) in lines.iter().enumerate().filter(|_| number.is_none()) {
            let fits = |it: &&Reading| it.rows[row].iter().any(|cell| is_named(cell, name));
            // A comment that lists the columns is no header, but `#,FEN` is.
            let is_comment = line.starts_with(b"# ") || line.starts_with(b"//");
            let is_header = !is_comment && first_data != Some(row);
            if let Some(reading) = readings.iter().find(fits).filter(|_| is_header) {
                let names = &reading.rows[row];
                let columns =
                    Vec::from_iter((0..names.len()).filter(|&it| is_named(&names[it], name)));
                return Ok(Some((reading.table(Some(row), &columns)?, start)));
            }
        }
        let Some(row) = first_data else { return Ok(None) };
        if let (Some(name), None) = (column, number) {
            return Err(InputError::NoSuchColumn(name.clone()));
        }

        // The semicolons of an EPD line part its operations.
        let has_operations = |it: &Reading| {
            let [first, others @ ..] = it.last_row() else { return false };
            bytes::looks_like_position(first)
                && !others.is_empty()
                && (line::has_open_operation(first)
                    || others.iter().any(|it| it.starts_with(b"hmvc")))
        };
        readings.retain(|it| it.separator != b';' || !has_operations(it));
        let reading = readings.iter().min_by_key(|it| it.misfit()).expect("there are separators");
        let (cells, header) = (&reading.rows[row], reading.header(lines, format.is_some()));
        let names = &reading.rows[header.unwrap_or(row)];
        let mut columns = reading.positions();
        columns.retain(|&column| !names.get(column).is_some_and(|it| labels::is_ours(it)));
        let columns = number.map_or(columns, |number| vec![number]);
        let Some(&first) = columns.first() else { return Ok(None) };
        // Tabs may part the fields of a FEN.
        let is_spread = header.is_none()
            && first == 0
            && !cells[0].contains(&b' ')
            && cells.get(1).is_some_and(|it| is_named(it, "w") || is_named(it, "b"));
        let is_plain = format.is_none() && column.is_none() && header.is_none() && first == 0;
        if is_spread || is_plain {
            return Ok(None);
        }
        Ok(Some((reading.table(header, &columns)?, lines[header.unwrap_or(0)].0)))
    }

    /// Takes the names from the whole header, of which the first lines may have had only a part.
    pub(super) fn with_header(&self, header: &[u8]) -> Table {
        let names = Cells::new(self.separator).texts(bytes::trim_ending(header));
        Table::new(self.separator, self.column, names)
    }

    fn new(separator: u8, column: usize, names: Vec<Vec<u8>>) -> Table {
        // pandas gives its index no name.
        let meaning = |(at, name): (usize, &Vec<u8>)| {
            if at == 0 && name.is_empty() { Meaning::Irrelevant } else { Meaning::of(name) }
        };
        let meanings = names.iter().enumerate().map(meaning).collect();
        Table { separator, column, names, meanings }
    }
}

impl Reading {
    fn new(separator: u8, lines: &[(usize, &[u8])]) -> Reading {
        let mut cells = Cells::new(separator);
        Reading { separator, rows: lines.iter().map(|(_, line)| cells.texts(line)).collect() }
    }

    fn last_row(&self) -> &[Vec<u8>] {
        self.rows.last().map_or(&[], Vec::as_slice)
    }

    /// The columns in which the last row has a position.
    fn positions(&self) -> Vec<usize> {
        let cells = self.last_row();
        (0..cells.len()).filter(|&column| bytes::looks_like_position(&cells[column])).collect()
    }

    /// The right separator gives the last row as many cells as an earlier one, and leaves the least
    /// in the cell of its position.
    fn misfit(&self) -> (bool, usize) {
        let width = self.last_row().len();
        let alike = self.rows.iter().filter(|row| width > 1 && row.len() == width).count();
        let lengths = self.positions().into_iter().map(|column| self.last_row()[column].len());
        (alike < 2, lengths.min().unwrap_or(usize::MAX))
    }

    /// The fullest row above the last that has no number. Unless this `is_table` for certain, it must
    /// also be as wide as the last, and in a single column have a name that we know.
    fn header(&self, lines: &[(usize, &[u8])], is_table: bool) -> Option<usize> {
        let is_number =
            |cell: &Vec<u8>| str::from_utf8(cell).is_ok_and(|it| it.parse::<f64>().is_ok());
        let width = self.last_row().len();
        // pandas numbers the columns that have no names.
        let is_numbered = |cells: &[Vec<u8>]| {
            let names = cells.iter().skip_while(|it| it.is_empty());
            let names = names.take_while(|it| !labels::is_ours(it));
            names.zip(0..).all(|(name, number)| *name == number.to_string().as_bytes())
        };
        let column = self.positions().first().copied().unwrap_or(0);
        let fits = |&row: &usize| match self.rows[row].as_slice() {
            _ if bytes::looks_like_position(lines[row].1) => false,
            cells if bytes::is_remark(lines[row].1) && cells.len() != width => false,
            cells if cells.iter().all(Vec::is_empty) => false,
            cells if cells.iter().any(is_number) => {
                is_table && cells.len() == width && is_numbered(cells)
            }
            [name] if width == 1 => {
                has_known_name(name) || (is_table && !bytes::is_remark(lines[row].1))
            }
            cells => cells.len() == width || (is_table && cells.len() > column.max(1)),
        };
        let filled = |&row: &usize| self.rows[row].iter().filter(|cell| !cell.is_empty()).count();
        (0..self.rows.len() - 1).filter(fits).min_by_key(|row| Reverse(filled(row)))
    }

    /// The table whose positions are in one of these columns.
    fn table(&self, header: Option<usize>, columns: &[usize]) -> Result<Table, InputError> {
        let names = header.map_or_else(Vec::new, |row| self.rows[row].clone());
        let is_named = |&column: &usize| names.get(column).is_some_and(|it| has_known_name(it));
        let named = Vec::from_iter(columns.iter().copied().filter(is_named));
        let ((&[column], _) | (_, &[column])) = (columns, named.as_slice()) else {
            let describe = |&column: &usize| match names.get(column) {
                Some(name) => format!("column {} ({})", column + 1, quoted(name)),
                None => format!("column {}", column + 1),
            };
            let first_few = Vec::from_iter(columns.iter().take(4).map(describe));
            return Err(InputError::Ambiguous(first_few.join(" and ")));
        };
        // R leaves out the name of its first column, so that every other name stands too far left.
        let row = self.last_row();
        let has_surplus = header.is_some() && row.len() > names.len();
        let is_misnamed =
            column > 0 && named.is_empty() && row.last().is_some_and(|it| !it.is_empty());
        if has_surplus && (is_misnamed || self.positions().contains(&(column + 1))) {
            return Err(InputError::UnnamedColumn);
        }
        Ok(Table::new(self.separator, column, names))
    }
}

pub fn is_named(cell: &[u8], name: &str) -> bool {
    cell.trim_ascii().eq_ignore_ascii_case(name.trim().as_bytes())
}

fn has_known_name(cell: &[u8]) -> bool {
    KNOWN_NAMES.iter().any(|name| is_named(cell, name))
}

/// Finds the cells of rows.
pub struct Cells {
    separator: u8,
    parser: csv_core::Reader,
    spans: Vec<Range<usize>>,
}

impl Cells {
    pub fn new(separator: u8) -> Cells {
        Cells {
            separator,
            parser: ReaderBuilder::new().delimiter(separator).build(),
            spans: Vec::new(),
        }
    }

    /// Where each cell is, with its quotes, in a row that has no line ending.
    pub fn of(&mut self, row: &[u8]) -> &[Range<usize>] {
        self.parser.reset();
        self.spans.clear();
        let (mut start, mut at, mut decoded) = (0, 0, [0; 128]);
        // Most rows have no quote, and are cut many times faster so.
        if memchr::memchr(b'"', row).is_none() {
            let ends = memchr::memchr_iter(self.separator, row);
            self.spans.extend(ends.map(|end| mem::replace(&mut start, end + 1)..end));
            at = row.len();
        }
        while at < row.len() {
            let (result, taken, _) = self.parser.read_field(&row[at..], &mut decoded);
            at += taken;
            if let ReadFieldResult::Field { .. } = result {
                self.spans.push(mem::replace(&mut start, at)..at - 1);
            }
        }
        self.spans.push(start..row.len());
        &self.spans
    }

    fn texts(&mut self, row: &[u8]) -> Vec<Vec<u8>> {
        self.of(row).iter().map(|cell| unquoted(&row[cell.clone()]).into_owned()).collect()
    }
}

/// Whether a cell may have been torn apart at a separator, because it was quoted or escaped in some
/// other way than ours. The row's width cannot tell, since labels change that.
pub(super) fn is_torn(row: &[u8], cells: &[Range<usize>]) -> bool {
    let cells = || cells.iter().map(|cell| bytes::trim_end(&row[cell.clone()]));
    let is_torn_within = |quote: u8| {
        let has_stray = |cell: &[u8]| match cell {
            [first, inner @ .., last] if [*first, *last] == [quote; 2] => {
                inner.chunk_by(|a, b| a == b).any(|run| run[0] == quote && run.len() % 2 == 1)
            }
            plain => plain.contains(&quote),
        };
        let mut cells = cells();
        cells.any(|cell| {
            cell.trim_ascii_start().starts_with(&[quote])
                && (has_stray(cell) || cell.ends_with(&[b'\\', quote]))
        }) && cells.any(|cell| cell.ends_with(&[quote]) && has_stray(cell))
    };
    // A path has a drive or another backslash before its last.
    let escapes_separator = |cell: &[u8]| {
        cell.strip_suffix(b"\\").is_some_and(|it| !it.contains(&b'\\') && !it.ends_with(b":"))
    };
    memchr::memchr3(b'"', b'\'', b'\\', row).is_some()
        && (is_torn_within(b'"')
            || is_torn_within(b'\'')
            || cells().rev().skip(1).any(escapes_separator))
}

/// A cell's text, without the space and the quotes around it.
pub fn unquoted(cell: &[u8]) -> Cow<'_, [u8]> {
    match bytes::trim_end(cell).trim_ascii_start() {
        [b'"', inner @ .., b'"'] if inner.contains(&b'"') => {
            String::from_utf8_lossy(inner).replace("\"\"", "\"").into_bytes().into()
        }
        [b'"', inner @ .., b'"'] => inner.trim_ascii().into(),
        plain => plain.into(),
    }
}

/// The `lines` of a `text` as rows: those that a quoted cell spans become one. Unless the text
/// `is_full`, a row that has not ended is left out.
pub(super) fn joined<'a>(
    text: &'a [u8],
    mut lines: &[(usize, &'a [u8])],
    is_full: bool,
) -> Vec<(usize, &'a [u8])> {
    let mut rows = Vec::new();
    while let [(start, line), later @ ..] = lines {
        let opens = |separator: &u8| is_open_after(line, *separator, false) == Some(true);
        // The line on which the quote closes, and whether a cell ends there.
        let end = |separator| {
            let states = later.iter().map(|(_, line)| is_open_after(line, separator, true));
            states.enumerate().find(|(_, state)| *state != Some(true))
        };
        let ends = Vec::from_iter(SEPARATORS.into_iter().filter(opens).map(end));
        let last = ends.iter().flatten().filter(|it| it.1.is_some()).map(|it| it.0).min();
        let (end, rest) = match last {
            Some(last) => (later[last].0 + later[last].1.len(), &later[last + 1..]),
            None if ends.is_empty() => (start + line.len(), later),
            None if !is_full && ends.contains(&None) => break,
            // The quote is a stray. To search on from each later line would take quadratic time.
            None => return [&rows, lines].concat(),
        };
        rows.push((*start, &text[*start..end]));
        lines = rest;
    }
    rows
}

/// Whether a quoted cell is open at the end of this line, given whether one was at its start.
///
/// `None` if that one ends in the middle of a cell. Its opening quote was then a stray, and the
/// lines since are rows of their own.
pub(super) fn is_open_after(line: &[u8], separator: u8, was_open: bool) -> Option<bool> {
    let (mut is_open, mut is_continued, mut has_escapes) = (was_open, was_open, false);
    let mut quotes = memchr::memchr_iter(b'"', line);
    while let Some(at) = quotes.next() {
        let next = line.get(at + 1).copied().unwrap_or(separator);
        let is_amid_cell = ![separator, b'\r', b'\n', b'"'].contains(&next);
        let has_backslash = line[..at].ends_with(b"\\") && !line[..at].ends_with(b"\\\\");
        match next {
            _ if !is_open => (is_open, has_escapes) = (at == 0 || line[at - 1] == separator, false),
            // Spark writes `\"`, but that is also how a path may end.
            _ if has_backslash && (is_amid_cell || has_escapes) => has_escapes = true,
            b'"' => _ = quotes.next(),
            _ if is_continued && is_amid_cell => return None,
            _ => (is_open, is_continued) = (false, false),
        }
    }
    Some(is_open)
}
