//! An answer as the document that clients get, in JSON or CBOR.
//!
//! The serde types here define the document. [`json`] writes the JSON of a report several times
//! faster, and a test holds it to the same bytes.

pub mod endgames;
mod json;
pub mod unknown;

use serde::{Serialize, Serializer};
use shakmaty::{Move, san::SanPlus, uci::UciMove};
use syzring_engine::{Dtz, Evaluation, Mainline, Metric, Report, Scope};

use super::{error::QueryError, question::Answer};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Json,
    Cbor,
}

/// Encodes an answer into a buffer of about the right size.
pub fn encode(answer: &Answer, format: Format) -> Vec<u8> {
    let mut out = Vec::with_capacity(match answer {
        Answer::Probe(report, _) => json::POSITION_BYTES * (1 + report.moves.len()),
        Answer::Mainline(line) => json::STEP_BYTES * (1 + line.steps.len()),
    });
    append(answer, format, &mut out);
    out
}

pub fn append(answer: &Answer, format: Format, out: &mut Vec<u8>) {
    match (answer, format) {
        (Answer::Probe(report, scope), Format::Json) => json::report(report, *scope, out),
        (Answer::Probe(report, scope), _) => serialize(&Root::new(report, *scope), format, out),
        (Answer::Mainline(line), _) => serialize(&Line::new(line), format, out),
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

fn is_conversion(mv: Move) -> bool {
    mv.is_capture() || mv.is_promotion()
}

/// `wdl` appears where it was asked for, or where it is all that the tables can tell.
fn shows_wdl(evaluation: &Evaluation, metric: Metric) -> bool {
    metric == Metric::Wdl || (evaluation.wdl.is_some() && evaluation.dtz.is_none())
}

fn serialize(document: &impl Serialize, format: Format, out: &mut Vec<u8>) {
    let written = match format {
        Format::Json => serde_json::to_writer(out, document).is_ok(),
        Format::Cbor => cbor4ii::serde::to_writer(out, document).is_ok(),
    };
    assert!(written, "plain data can be written to memory");
}

fn as_text<S: Serializer>(value: &impl ToString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&value.to_string())
}

#[derive(Serialize)]
struct Root {
    #[serde(flatten)]
    position: Fields,
    #[serde(skip_serializing_if = "Option::is_none")]
    moves: Option<Vec<Child>>,
}

#[derive(Serialize)]
struct Child {
    #[serde(flatten)]
    notation: Notation,
    zeroing: bool,
    conversion: bool,
    #[serde(flatten)]
    after: Fields,
}

#[derive(Serialize)]
struct Notation {
    #[serde(serialize_with = "as_text")]
    uci: UciMove,
    #[serde(serialize_with = "as_text")]
    san: SanPlus,
}

#[derive(Serialize)]
struct Fields {
    checkmate: bool,
    stalemate: bool,
    variant_win: bool,
    variant_loss: bool,
    insufficient_material: bool,
    /// Absent, `null` or a number.
    #[serde(skip_serializing_if = "Option::is_none")]
    wdl: Option<Option<i32>>,
    #[serde(flatten)]
    distance: Distance,
    dtm: Option<i32>,
    dtw: Option<i32>,
    dtc: Option<i32>,
    category: &'static str,
}

#[derive(Serialize)]
struct Distance {
    dtz: Option<i32>,
    precise_dtz: Option<i32>,
}

#[derive(Serialize)]
struct Line {
    mainline: Vec<Step>,
    winner: Option<char>,
    #[serde(flatten)]
    distance: Distance,
}

#[derive(Serialize)]
struct Step {
    #[serde(flatten)]
    notation: Notation,
    #[serde(flatten)]
    distance: Distance,
}

impl Root {
    fn new(report: &Report, scope: Scope) -> Root {
        let moves = report.moves.iter().map(|child| Child {
            notation: Notation { uci: uci(child.mv), san: child.san },
            zeroing: child.mv.is_zeroing(),
            conversion: is_conversion(child.mv),
            after: Fields::new(&child.after, scope.metric),
        });
        let moves = scope.moves.then(|| moves.collect());
        Root { position: Fields::new(&report.position, scope.metric), moves }
    }
}

impl Fields {
    fn new(evaluation: &Evaluation, metric: Metric) -> Fields {
        Fields {
            checkmate: evaluation.checkmate,
            stalemate: evaluation.stalemate,
            variant_win: evaluation.variant_win,
            variant_loss: evaluation.variant_loss,
            insufficient_material: evaluation.insufficient_material,
            wdl: shows_wdl(evaluation, metric).then(|| evaluation.wdl.map(i32::from)),
            distance: Distance::new(evaluation.dtz),
            dtm: evaluation.dtm,
            dtw: evaluation.dtw,
            dtc: evaluation.dtc,
            category: evaluation.category.name(),
        }
    }
}

impl Distance {
    fn new(dtz: Option<Dtz>) -> Distance {
        Distance { dtz: dtz.map(|dtz| dtz.plies), precise_dtz: dtz.and_then(Dtz::precise_plies) }
    }
}

impl Line {
    fn new(line: &Mainline) -> Line {
        let steps = line.steps.iter().map(|step| Step {
            notation: Notation { uci: uci(step.mv), san: step.san },
            distance: Distance::new(Some(step.dtz)),
        });
        Line {
            mainline: steps.collect(),
            winner: line.winner.map(|color| color.char()),
            distance: Distance::new(Some(line.dtz)),
        }
    }
}
