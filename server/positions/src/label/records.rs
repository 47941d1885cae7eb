//! Writes a line, a row or a JSON value with its label. All that was there stays byte for byte,
//! except an earlier label's fields that this run gives afresh.

use std::ops::Range;

use shakmaty::{uci::UciMove, variant::VariantPosition};

use super::{
    earlier::Earlier,
    fields::{Field, Fields, Gap, Label},
};
use crate::reader::{
    Layout, Record,
    bytes::{self, SEPARATORS},
    json, labels, line,
    table::{Cells, Table},
};

pub struct Writer<'a> {
    layout: &'a Layout,
    fields: &'a [Field],
    /// For a table with a header: how to find its cells, and the field of each column of the output.
    columns: Option<(Cells, Vec<Option<Field>>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Notation {
    /// As in EPD's `bm`.
    San,
    Uci,
}

impl<'a> Writer<'a> {
    pub fn new(layout: &'a Layout, fields: &'a Fields) -> Writer<'a> {
        let fields = fields.list.as_slice();
        let columns = match layout {
            Layout::Table(Table { separator, names, .. }) if !names.is_empty() => {
                let field = |name| Field::named(name).filter(|it| fields.contains(it));
                let mut columns = Vec::from_iter(names.iter().map(|name| field(name)));
                let new = fields.iter().copied().map(Some).filter(|it| !columns.contains(it));
                columns.extend(Vec::from_iter(new));
                Some((Cells::new(*separator), columns))
            }
            _ => None,
        };
        Writer { layout, fields, columns }
    }

    pub fn header(&mut self, record: Record<'_>, out: &mut Vec<u8>) {
        let name = |field: Field, out: &mut Vec<u8>| out.extend_from_slice(field.name().as_bytes());
        self.row(record, self.fields, out, name);
    }

    /// Tells whether it has left any field of an earlier label, for lack of a table.
    pub fn record(
        &mut self,
        record: Record<'_>,
        label: &Label,
        position: Option<&VariantPosition>,
        out: &mut Vec<u8>,
    ) -> bool {
        let position = position.filter(|_| label.lacks_table());
        let fewer = position.map(|it| self.earlier(record).outdated(self.fields, label, it));
        let fields = fewer.as_deref().unwrap_or(self.fields);
        match self.layout {
            Layout::Table(_) if self.columns.is_some() => {
                self.row(record, fields, out, |field, out| plain(field, label, Notation::Uci, out));
            }
            Layout::Table(table) => line(record, Some(table.separator), fields, label, out),
            Layout::Json { key, .. } => json(record, key.as_deref(), fields, label, out),
            _ => line(record, None, fields, label, out),
        }
        fields.len() < self.fields.len()
    }

    fn earlier<'r>(&mut self, record: Record<'r>) -> Earlier<'r> {
        let mut earlier = Earlier::default();
        match (self.layout, &mut self.columns) {
            (Layout::Table(table), Some((cells, _))) => {
                let cells = table.names.iter().zip(cells.of(record.body()));
                cells.for_each(|(name, cell)| earlier.note(name, &record.text[cell.clone()]));
            }
            (Layout::Json { .. }, _) => {
                let object = record.json_value();
                for json::Member { key, value } in json::members(object).unwrap_or_default() {
                    earlier.note(key.as_bytes(), &object[value]);
                }
            }
            _ => drop(labels::without(record.body(), |name, value| {
                earlier.note(name, value);
                false
            })),
        }
        earlier
    }

    /// A short row is filled up. The surplus cells of a long one go after the new columns, so that
    /// those stay under their names.
    fn row(
        &mut self,
        record: Record<'_>,
        fields: &[Field],
        out: &mut Vec<u8>,
        write: impl Fn(Field, &mut Vec<u8>),
    ) {
        let (Layout::Table(table), Some((cells, columns))) = (self.layout, &mut self.columns)
        else {
            return out.extend_from_slice(record.text);
        };
        let body = record.body();
        let cells = cells.of(body);
        let named = &cells[..cells.len().min(table.names.len())];
        for (number, column) in columns.iter().enumerate() {
            out.extend((number > 0).then_some(table.separator));
            match column.filter(|field| fields.contains(field)) {
                Some(field) => write(field, out),
                None => out.extend_from_slice(&body[named.get(number).map_or(0..0, Range::clone)]),
            }
        }
        out.extend_from_slice(&record.text[named[named.len() - 1].end..]);
    }
}

/// Adds EPD operations. If the line has columns, it adds those, each with its name as there is
/// no header to give that.
fn line(
    record: Record<'_>,
    separator: Option<u8>,
    fields: &[Field],
    label: &Label,
    out: &mut Vec<u8>,
) {
    let end = if separator.is_some() { record.body() } else { bytes::trim_end(record.text) }.len();
    let is_ours = |name: &[u8], _| fields.iter().any(|it| it.name().as_bytes() == name);
    let kept = labels::without(&record.text[..end], is_ours);
    out.extend_from_slice(&kept);
    let separator = separator.or_else(|| line::separator(&kept));
    if separator.is_none()
        && !matches!(label.gap, Some(Gap::BadRecord(_) | Gap::Failure(_)))
        && line::has_open_operation(&kept)
    {
        out.push(b';');
    }
    for &field in fields {
        let start = out.len();
        match separator {
            Some(b'|') if memchr::memmem::find(&kept, b" |").is_some() => out.extend(b" | "),
            separator => out.push(separator.unwrap_or(b' ')),
        }
        out.extend_from_slice(field.name().as_bytes());
        out.push(if separator.is_some() { b'=' } else { b' ' });
        if separator.is_some() {
            plain(field, label, Notation::Uci, out);
            continue;
        }
        // python-chess refuses an operand that is neither a number, one move nor in quotes.
        let quote = (!matches!(field, Field::Wdl | Field::Dtz)).then_some(b'"');
        out.extend(quote);
        let value = out.len();
        plain(field, label, Notation::San, out);
        // Every row has the same columns, but an operation without an operand says nothing.
        if out.len() == value {
            out.truncate(start);
        } else {
            out.extend(quote.into_iter().chain([b';']));
        }
    }
    out.extend_from_slice(&record.text[end..]);
}

/// Adds members to an object, spaced as its last one is. A string becomes an object.
fn json(record: Record<'_>, key: Option<&str>, fields: &[Field], label: &Label, out: &mut Vec<u8>) {
    let (text, value) = (record.text, record.json_value());
    let start = value.as_ptr().addr() - text.as_ptr().addr();
    out.extend_from_slice(&text[..start]);
    match json::members(value) {
        Ok(members) => object(value, &members, fields, label, out),
        Err(_) if value.starts_with(b"\"") => {
            let key = serde_json::Value::from(key.unwrap_or("fen")).to_string();
            let before = ["{", &key, ":"].concat();
            let member =
                json::Member { key: "".into(), value: before.len()..before.len() + value.len() };
            object(&[before.as_bytes(), value, b"}"].concat(), &[member], fields, label, out);
        }
        Err(_) => out.extend_from_slice(value),
    }
    out.extend_from_slice(&text[start + value.len()..]);
}

fn object(
    text: &[u8],
    members: &[json::Member<'_>],
    fields: &[Field],
    label: &Label,
    out: &mut Vec<u8>,
) {
    let field_of = |member: &json::Member<'_>| fields.iter().find(|it| it.name() == member.key);
    let mut done = 0;
    for (field, value) in members.iter().filter_map(|it| Some((*field_of(it)?, &it.value))) {
        out.extend_from_slice(&text[done..value.start]);
        json_value(field, label, out);
        done = value.end;
    }
    let last = members.last().map_or(1..1, |last| last.value.clone());
    out.extend_from_slice(&text[done..last.end]);

    let (before, after) = spacing(text, members);
    let mut comma = (!members.is_empty()).then_some(b',');
    for &field in fields {
        let is_there = members.iter().any(|member| member.key == field.name());
        if !is_there && (field != Field::Error || label.gap.is_some()) {
            out.extend(comma.replace(b','));
            for part in [before, b"\"", field.name().as_bytes(), b"\":", after] {
                out.extend_from_slice(part);
            }
            json_value(field, label, out);
        }
    }
    out.extend_from_slice(&text[last.end..]);
}

/// The white space before the key of an object's last member, and before its value.
fn spacing<'a>(object: &'a [u8], members: &[json::Member<'_>]) -> (&'a [u8], &'a [u8]) {
    let [earlier @ .., last] = members else { return (&[], &[]) };
    let start = earlier.last().map_or(0, |member| member.value.end);
    // What lies between two values is a comma or the brace, a key and a colon.
    let between = &object[start..last.value.start].trim_ascii_start()[1..];
    let after = &between[between.trim_ascii_end().len()..];
    let before = &between[..between.len() - between.trim_ascii_start().len()];
    (if before.is_empty() && earlier.is_empty() { after } else { before }, after)
}

/// Writes a value as text that needs no quotes in any table. One that is not known is empty.
fn plain(field: Field, label: &Label, notation: Notation, out: &mut Vec<u8>) {
    let mut digits = itoa::Buffer::new();
    match field {
        Field::Category => out.extend(label.category.map_or("", |it| it.name()).as_bytes()),
        Field::Wdl => {
            out.extend(label.wdl.map_or("", |it| digits.format(i32::from(it))).as_bytes())
        }
        Field::Dtz => out.extend(label.dtz.map_or("", |it| digits.format(it)).as_bytes()),
        Field::Best => {
            for (place, &(mv, san)) in label.best.iter().enumerate() {
                out.extend((place > 0).then_some(b' '));
                match notation {
                    Notation::San => san.append_ascii_to(out),
                    Notation::Uci => UciMove::from_standard(mv).append_ascii_to(out),
                }
            }
        }
        // It may quote the user's text, which must not begin another cell, and so a formula.
        Field::Error => {
            let Some(reason) = label.gap.as_ref().map(ToString::to_string) else { return };
            let is_safe = |byte: &u8| !SEPARATORS.contains(byte) && !b"\\\r\n".contains(byte);
            let tame = |byte| if byte == b'"' { b'\'' } else { byte };
            out.extend(reason.bytes().filter(is_safe).map(tame));
        }
    }
}

fn json_value(field: Field, label: &Label, out: &mut Vec<u8>) {
    let _ = match field {
        Field::Category => serde_json::to_writer(out, &label.category.map(|it| it.name())),
        Field::Wdl => serde_json::to_writer(out, &label.wdl.map(i32::from)),
        Field::Dtz => serde_json::to_writer(out, &label.dtz),
        Field::Best => {
            let moves = Vec::from_iter(
                label.best.iter().map(|&(mv, _)| UciMove::from_standard(mv).to_string()),
            );
            serde_json::to_writer(
                out,
                &Some(moves).filter(|it| !it.is_empty() || label.gap.is_none()),
            )
        }
        Field::Error => serde_json::to_writer(out, &label.gap.as_ref().map(ToString::to_string)),
    };
}
