//! Where a record is in its input, for messages.

use std::fmt;

use crate::reader::{Layout, Record, bytes};

/// Where a record is, as in `12: game 2`.
#[derive(Clone, Copy, Default)]
pub struct Location {
    pub line: u64,
    /// What kind of record it is and which, if a line may have several or a record has many lines.
    pub record: Option<(&'static str, u64)>,
}

impl Location {
    pub fn of(record: Record<'_>, layout: &Layout) -> Location {
        let kind = match layout {
            Layout::Json { are_lines: false, .. } => Some("element"),
            Layout::Games => Some("game"),
            _ => None,
        };
        Location { line: record.line, record: kind.map(|kind| (kind, record.number)) }
    }

    /// The place of something within a record's text.
    pub fn after(self, text: &[u8]) -> Location {
        Location { line: self.line + bytes::count_lines(text), ..self }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.line)?;
        self.record.map_or(Ok(()), |(kind, number)| write!(f, ": {kind} {number}"))
    }
}
