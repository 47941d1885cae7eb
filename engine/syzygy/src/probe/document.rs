//! A [`Report`] and a [`Mainline`] as the documents of the HTTP API, for the feature `serde`.

use std::fmt::Display;

use serde::{Serialize, Serializer};
use shakmaty::{Move, san::SanPlus, uci::UciMove};

use super::report::{Evaluation, Mainline, Report};
use crate::table::{Dtz, Metric};

/// The document with which the server answers `GET /{variant}`, for the report's [scope](Report::scope).
impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let moves = self.moves.iter().map(|child| Child {
            notation: Notation::new(child.mv, child.san),
            zeroing: child.mv.is_zeroing(),
            conversion: child.mv.is_conversion(),
            after: Fields::new(&child.after, self.scope.metric),
        });
        let moves = self.scope.moves.then(|| moves.collect());
        Root { position: Fields::new(&self.position, self.scope.metric), moves }
            .serialize(serializer)
    }
}

/// The document with which the server answers `GET /{variant}/mainline`.
impl Serialize for Mainline {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let steps = self.steps.iter().map(|step| Step {
            notation: Notation::new(step.mv, step.san),
            distance: Distance::new(Some(step.dtz)),
        });
        let winner = self.winner.map(|color| color.char());
        Line { mainline: steps.collect(), winner, distance: Distance::new(Some(self.dtz)) }
            .serialize(serializer)
    }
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

#[derive(Serialize)]
struct Notation {
    #[serde(serialize_with = "as_text")]
    uci: UciMove,
    #[serde(serialize_with = "as_text")]
    san: SanPlus,
}

impl Notation {
    fn new(mv: Move, san: SanPlus) -> Notation {
        Notation { uci: UciMove::from_standard(mv), san }
    }
}

/// Not `collect_str`, which in CBOR may give a string of indefinite length.
fn as_text<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&value.to_string())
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

impl Fields {
    fn new(it: &Evaluation, metric: Metric) -> Fields {
        // `wdl` appears where it was asked for, or where it is all that the tables can tell.
        let shows_wdl = metric == Metric::Wdl || (it.wdl.is_some() && it.dtz.is_none());
        Fields {
            checkmate: it.checkmate,
            stalemate: it.stalemate,
            variant_win: it.variant_win,
            variant_loss: it.variant_loss,
            insufficient_material: it.insufficient_material,
            wdl: shows_wdl.then(|| it.wdl.map(i32::from)),
            distance: Distance::new(it.dtz),
            dtm: it.dtm,
            dtw: it.dtw,
            dtc: it.dtc,
            category: it.category.name(),
        }
    }
}

#[derive(Serialize)]
struct Distance {
    dtz: Option<i32>,
    precise_dtz: Option<i32>,
}

impl Distance {
    fn new(dtz: Option<Dtz>) -> Distance {
        Distance { dtz: dtz.map(|dtz| dtz.plies), precise_dtz: dtz.and_then(Dtz::precise_plies) }
    }
}
