//! CSV and TSV: which column has the positions, where a row ends, and where its cells are.

use std::{borrow::Cow, cmp::Reverse, mem, ops::Range};

use csv_core::{ReadFieldResult, ReaderBuilder};

use super::{
    Format, InputError, Options, labels,
    line::{self, SEPARATORS},
    quoted,
};

/// What people call a column of positions, besides `fen`.
const OTHER_NAMES: [&str; 4] = ["epd", "position", "fens", "positions"];

#[derive(Debug)]
pub struct Table {
    pub separator: u8,
    /// Which column has the positions, counted from 0.
    pub column: usize,
    /// The names of the columns. Empty if there is no header.
    pub names: Vec<Vec<u8>>,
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
        Options { format, column }: &Options,
    ) -> Result<Option<(Table, usize)>, InputError> {
        let is_data = |line: &[u8]| !line::is_remark(line) && line::looks_like_position(line);
        let first_data = lines.iter().position(|(_, line)| is_data(line));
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
            if let Some(reading) = readings.iter().find(fits).filter(|_| !is_comment) {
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
            line::looks_like_position(first)
                && !others.is_empty()
                && (line::has_open_operation(first)
                    || others.iter().any(|it| it.starts_with(b"hmvc")))
        };
        readings.retain(|it| it.separator != b';' || !has_operations(it));
        let reading = readings.iter().min_by_key(|it| it.misfit()).expect("there are separators");
        let (cells, header) = (&reading.rows[row], reading.header(lines, format.is_some()));
        let is_label = |row: usize, column| {
            reading.rows[row]
                .get(column)
                .is_some_and(|it: &Vec<u8>| it.starts_with(labels::PREFIX.as_bytes()))
        };
        let mut columns = reading.positions();
        columns.retain(|&column| !is_label(header.unwrap_or(row), column));
        let columns = number.map_or(columns, |number| vec![number]);
        let Some(&first) = columns.first() else { return Ok(None) };
        // Tabs may part the fields of a FEN.
        let is_spread = header.is_none()
            && first == 0
            && line::is_spread(&cells[0], cells.iter().skip(1).take(1));
        let is_plain = format.is_none() && column.is_none() && header.is_none() && first == 0;
        if is_spread || is_plain {
            return Ok(None);
        }
        let first_row = lines.iter().position(|(_, line)| !line::is_remark(line));
        Ok(Some((reading.table(header, &columns)?, lines[header.or(first_row).unwrap_or(0)].0)))
    }
}

impl Reading {
    fn new(separator: u8, lines: &[(usize, &[u8])]) -> Reading {
        let mut cells = Cells::new(separator);
        let row = |&(_, line): &(usize, &[u8])| {
            cells.of(line).iter().map(|cell| unquoted(&line[cell.clone()]).into_owned()).collect()
        };
        Reading { separator, rows: lines.iter().map(row).collect() }
    }

    fn last_row(&self) -> &[Vec<u8>] {
        self.rows.last().map_or(&[], Vec::as_slice)
    }

    /// The columns in which the last row has a position.
    fn positions(&self) -> Vec<usize> {
        let cells = self.last_row();
        (0..cells.len()).filter(|&column| line::looks_like_position(&cells[column])).collect()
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
            names.zip(0..).all(|(name, number)| *name == number.to_string().as_bytes())
        };
        let column = self.positions().first().copied().unwrap_or(0);
        let fits = |&row: &usize| match self.rows[row].as_slice() {
            _ if line::looks_like_position(lines[row].1) => false,
            cells if line::is_remark(lines[row].1) && cells.len() != width => false,
            cells if cells.iter().all(Vec::is_empty) => false,
            cells if cells.iter().any(is_number) => {
                is_table && cells.len() == width && is_numbered(cells)
            }
            [name] if width == 1 => {
                has_known_name(name) || (is_table && !line::is_remark(lines[row].1))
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
        Ok(Table { separator: self.separator, column, names })
    }
}

pub fn is_named(cell: &[u8], name: &str) -> bool {
    cell.trim_ascii().eq_ignore_ascii_case(name.trim().as_bytes())
}

fn has_known_name(cell: &[u8]) -> bool {
    OTHER_NAMES.iter().any(|name| is_named(cell, name))
}

/// Finds the cells of rows.
pub struct Cells {
    parser: csv_core::Reader,
    spans: Vec<Range<usize>>,
}

impl Cells {
    pub fn new(separator: u8) -> Cells {
        Cells { parser: ReaderBuilder::new().delimiter(separator).build(), spans: Vec::new() }
    }

    /// Where each cell is, with its quotes, in a row that has no line ending.
    pub fn of(&mut self, row: &[u8]) -> &[Range<usize>] {
        self.parser.reset();
        self.spans.clear();
        let (mut start, mut at, mut decoded) = (0, 0, [0; 128]);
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
}

/// A cell's text, without the space and the quotes around it.
pub fn unquoted(cell: &[u8]) -> Cow<'_, [u8]> {
    match line::trim_end(cell).trim_ascii_start() {
        [b'"', inner @ .., b'"'] if inner.contains(&b'"') => {
            String::from_utf8_lossy(inner).replace("\"\"", "\"").into_bytes().into()
        }
        [b'"', inner @ .., b'"'] => inner.trim_ascii().into(),
        plain => plain.into(),
    }
}

/// Whether a quoted cell is open at the end of this line, given whether one was at its start.
///
/// `None` if that one ends in the middle of a cell. Its opening quote was then a stray, and the
/// lines since are rows of their own.
pub(super) fn is_open_after(line: &[u8], separator: u8, was_open: bool) -> Option<bool> {
    let (mut is_open, mut is_continued) = (was_open, was_open);
    let mut quotes = memchr::memchr_iter(b'"', line);
    while let Some(at) = quotes.next() {
        match line.get(at + 1).copied().unwrap_or(separator) {
            _ if !is_open => is_open = at == 0 || line[at - 1] == separator,
            b'"' => _ = quotes.next(),
            next if is_continued && ![separator, b'\r', b'\n'].contains(&next) => return None,
            _ => (is_open, is_continued) = (false, false),
        }
    }
    Some(is_open)
}
