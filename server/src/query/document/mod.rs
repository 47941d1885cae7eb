//! An answer as the document that clients get, in JSON or CBOR.
//!
//! The engine's feature `serde` defines the document. [`json`] writes the JSON of a report several times
//! faster, and a test holds it to the same bytes.

pub mod endgames;
mod json;
pub mod unknown;

use serde::Serialize;
use shakmaty::{Move, uci::UciMove};

use super::{error::QueryError, question::Answer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Json,
    Cbor,
}

/// Encodes an answer into a buffer of about the right size.
pub fn encode(answer: &Answer, format: Format) -> Vec<u8> {
    let mut out = Vec::with_capacity(match answer {
        Answer::Probe(report) => json::POSITION_BYTES * (1 + report.moves.len()),
        Answer::Mainline(line) => json::STEP_BYTES * (1 + line.steps.len()),
    });
    append(answer, format, &mut out);
    out
}

pub fn append(answer: &Answer, format: Format, out: &mut Vec<u8>) {
    match (answer, format) {
        (Answer::Probe(report), Format::Json) => json::report(report, out),
        (Answer::Probe(report), _) => serialize(report, format, out),
        (Answer::Mainline(line), _) => serialize(line, format, out),
    }
}

/// Appends the JSON that stands in a batch for a position without an answer.
pub fn append_error(error: &QueryError, fen: &[u8], out: &mut Vec<u8>) {
    let (error, fen) = (error.to_string(), String::from_utf8_lossy(fen));
    let document = serde_json::json!({ "error": error, "fen": fen });
    serialize(&document, Format::Json, out);
}

pub fn uci(mv: Move) -> UciMove {
    UciMove::from_standard(mv)
}

fn serialize(document: &impl Serialize, format: Format, out: &mut Vec<u8>) {
    let written = match format {
        Format::Json => serde_json::to_writer(out, document).is_ok(),
        Format::Cbor => cbor4ii::serde::to_writer(out, document).is_ok(),
    };
    assert!(written, "plain data can be written to memory");
}
