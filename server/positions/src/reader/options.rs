//! What the user says of an input.

/// What a file's name or a flag says of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Lines,
    Csv,
    Tsv,
    Json,
    Pgn,
}

impl Format {
    /// The extensions, which are also the values of `--format`.
    pub const NAMES: [(&str, Format); 8] = [
        ("fen", Format::Lines),
        ("epd", Format::Lines),
        ("csv", Format::Csv),
        ("tsv", Format::Tsv),
        ("json", Format::Json),
        ("jsonl", Format::Json),
        ("ndjson", Format::Json),
        ("pgn", Format::Pgn),
    ];

    pub fn named(name: &str) -> Option<Format> {
        Format::NAMES.iter().find(|(known, _)| known.eq_ignore_ascii_case(name)).map(|it| it.1)
    }
}

/// What the user has said of an input. The rest is found out.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub format: Option<Format>,
    /// The name of the column or key that has the position, or the column's number.
    pub column: Option<String>,
    /// Whether there is time to look through the widest header and row. A server has none.
    pub is_patient: bool,
    /// Somebody who types wants an answer to each line, however little it tells of a layout.
    pub is_typed: bool,
}
