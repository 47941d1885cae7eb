//! One row of CSV for each position, quoted as RFC 4180 has it. What is unknown is left empty.

use syzring_engine::{Category, Dtz, MoveReport, Report};

use crate::{
    input::batch::Outcome,
    query::{
        document::{uci, unknown},
        question::Answer,
    },
};

pub const HEADER: &str =
    "fen,category,wdl,dtz,precise_dtz,dtm,dtw,dtc,best_uci,best_san,error,why_unknown\n";

/// What makes a cell a formula. Spreadsheets for East Asia also take the full-width forms.
const FORMULA_STARTS: [char; 8] =
    ['=', '+', '-', '@', '\u{ff1d}', '\u{ff0b}', '\u{ff0d}', '\u{ff20}'];

/// Where a spreadsheet may start a cell. One that is set to split at semicolons or tabs misreads
/// our quotes too, so they are no protection.
const SEPARATORS: [char; 3] = [',', ';', '\t'];

pub fn append_row(outcome: &Outcome, out: &mut Vec<u8>) {
    append_text(String::from_utf8_lossy(&outcome.entry.text).trim(), out);
    out.push(b',');
    match &outcome.result {
        Ok(Answer::Probe(report, _)) => {
            let it = &report.position;
            out.extend_from_slice(it.category.name().as_bytes());
            out.push(b',');
            let (dtz, precise) = (it.dtz.map(|dtz| dtz.plies), it.dtz.and_then(Dtz::precise_plies));
            for value in [it.wdl.map(i32::from), dtz, precise, it.dtm, it.dtw, it.dtc] {
                if let Some(value) = value {
                    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
                }
                out.push(b',');
            }
            match best_move(report) {
                Some(best) => {
                    uci(best.mv).append_ascii_to(out);
                    out.push(b',');
                    best.san.append_ascii_to(out);
                    out.push(b',');
                }
                None => out.extend_from_slice(b",,"),
            }
            out.push(b',');
            if let Some(cause) = unknown::of_position(report) {
                append_text(&cause.to_string(), out);
            }
        }
        Ok(Answer::Mainline(_)) => unreachable!("--csv conflicts with --mainline"),
        Err(error) => {
            out.extend_from_slice(b",,,,,,,,,");
            append_text(&error.to_string(), out);
            out.push(b',');
        }
    }
    out.push(b'\n');
}

/// The first move, if it is known. If not, the one good move may be among the unknown ones, so a
/// later move counts only if it achieves the position's own result.
fn best_move(report: &Report) -> Option<&MoveReport> {
    let place = report.moves.iter().position(|child| child.after.category != Category::Unknown)?;
    let best = &report.moves[place];
    (place == 0 || -best.after.category == report.position.category).then_some(best)
}

/// Appends a cell that stays text, in a spreadsheet and on a terminal.
fn append_text(text: &str, out: &mut Vec<u8>) {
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
    if cell.contains([',', '"']) {
        cell = format!("\"{}\"", cell.replace('"', "\"\""));
    }
    out.extend_from_slice(cell.as_bytes());
}

/// Whether a spreadsheet that splits at `separator` could run the `text` that follows it.
fn is_formula(separator: char, text: &str) -> bool {
    // Tabs may stand between a FEN's fields, and a dash alone computes nothing.
    let empty_field = separator == '\t' && text.split('\t').next() == Some("-");
    let start = text.trim_start_matches(|it: char| it.is_whitespace() || "\"\u{feff}".contains(it));
    start.starts_with(FORMULA_STARTS) && !empty_field
}
