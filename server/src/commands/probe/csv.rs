//! One row of CSV for each position, quoted as RFC 4180 has it. What is unknown is left empty.

use csv::WriterBuilder;
use serde::Serialize;
use syzring_engine::Dtz;
use syzring_positions::{
    entry::{self, ListEntry},
    review,
};

use crate::query::{document::uci, error::QueryError, list::Found, question::Answer};

pub const HEADER: &str =
    "fen,category,wdl,dtz,precise_dtz,dtm,dtw,dtc,best_uci,best_san,error,why_unknown\n";

/// What makes a cell a formula. Spreadsheets for East Asia also take the full-width forms.
const FORMULA_STARTS: [char; 8] =
    ['=', '+', '-', '@', '\u{ff1d}', '\u{ff0b}', '\u{ff0d}', '\u{ff20}'];

/// The characters after which a spreadsheet may start a new cell. Quoting is no protection, because
/// one that is set to split at semicolons or tabs misreads our quotes too.
const SEPARATORS: [char; 3] = [',', ';', '\t'];

/// The columns of [`HEADER`].
#[derive(Default, Serialize)]
struct Row {
    fen: String,
    category: &'static str,
    /// `wdl`, `dtz`, `precise_dtz`, `dtm`, `dtw` and `dtc`.
    values: [Option<i32>; 6],
    best_uci: Option<String>,
    best_san: Option<String>,
    error: Option<String>,
    why_unknown: Option<String>,
}

pub fn append_row(entry: &ListEntry, result: Result<&Found, &QueryError>, out: &mut Vec<u8>) {
    let fen = as_text(String::from_utf8_lossy(entry::shown(&entry.text)).trim());
    let row = match result.map(|found| &found.answer) {
        Ok(Answer::Probe(report)) => {
            let (it, best) = (&report.position, review::best_moves(report).next());
            let (dtz, precise) = (it.dtz.map(|dtz| dtz.plies), it.dtz.and_then(Dtz::precise_plies));
            Row {
                fen,
                category: it.category.name(),
                values: [it.wdl.map(i32::from), dtz, precise, it.dtm, it.dtw, it.dtc],
                best_uci: best.map(|best| uci(best.mv).to_string()),
                best_san: best.map(|best| best.san.to_string()),
                error: None,
                why_unknown: review::why_unknown(report).map(|cause| cause.to_string()),
            }
        }
        Ok(Answer::Mainline(_)) => unreachable!("--csv conflicts with --mainline"),
        Err(error) => Row { fen, error: Some(as_text(&error.to_string())), ..Row::default() },
    };
    let mut writer = WriterBuilder::new().has_headers(false).buffer_capacity(256).from_writer(out);
    writer.serialize(row).expect("plain data can be written to memory");
}

/// Escapes a user's text, so that a spreadsheet does not run it as a formula and a terminal does
/// not act on its control characters.
fn as_text(text: &str) -> String {
    let (mut cell, mut previous) = (String::with_capacity(text.len()), ',');
    for (at, character) in text.char_indices() {
        if SEPARATORS.contains(&previous) && is_formula(previous, &text[at..]) {
            cell.push('\'');
        }
        if character.is_control() && character != '\t' {
            cell.extend(character.escape_default());
        } else {
            cell.push(character);
        }
        previous = character;
    }
    cell
}

/// Whether a spreadsheet that splits at `separator` could run the `text` that follows it.
fn is_formula(separator: char, text: &str) -> bool {
    // Tabs may stand between a FEN's fields, and a dash alone computes nothing.
    let empty_field = separator == '\t' && text.split('\t').next() == Some("-");
    let start = text.trim_start_matches(|it: char| it.is_whitespace() || "\"\u{feff}".contains(it));
    start.starts_with(FORMULA_STARTS) && !empty_field
}
