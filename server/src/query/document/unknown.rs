//! Why a position or a move is `unknown`. The document has no field for that, because it must stay
//! as lila-tablebase's clients know it.

use std::fmt::Write;

use shakmaty::Move;
use syzring_engine::{Report, Uncovered};
use syzring_positions::review;

use super::uci;

/// All the causes in one report, in words.
pub struct WhyUnknown {
    pub position: Option<String>,
    /// The distinct causes among the moves.
    pub moves: Vec<String>,
    /// The value of the `Why-Unknown` header, a list in the syntax of RFC 9651. Its first member is
    /// the cause for everything that is unknown, except for the moves that a later member names.
    /// That keeps the header short for positions with many moves, where the cause is always the
    /// number of pieces.
    pub list: String,
}

impl WhyUnknown {
    /// `None` if nothing in the report is unknown.
    pub fn new(report: &Report) -> Option<WhyUnknown> {
        if !report.lacks_table {
            return None;
        }
        let (position, groups) = (review::why_unknown(report), moves_by_cause(report));
        let first = position.or(groups.first().map(|&(cause, _)| cause))?;
        let mut list = format!("\"{first}\"");
        for (cause, moves) in groups.iter().filter(|&&(cause, _)| cause != first) {
            let moves: Vec<_> = moves.iter().map(|&mv| uci(mv).to_string()).collect();
            let _ = write!(list, ", \"{cause}\";moves=\"{}\"", moves.join(" "));
        }
        let moves = groups.iter().map(|(cause, _)| cause.to_string()).collect();
        Some(WhyUnknown { position: position.map(|cause| cause.to_string()), moves, list })
    }
}

fn moves_by_cause(report: &Report) -> Vec<(Uncovered, Vec<Move>)> {
    let mut groups: Vec<(Uncovered, Vec<Move>)> = Vec::new();
    for child in &report.moves {
        let Some(cause) = review::why_move_unknown(&child.after) else { continue };
        match groups.iter_mut().find(|group| group.0 == cause) {
            Some((_, moves)) => moves.push(child.mv),
            None => groups.push((cause, vec![child.mv])),
        }
    }
    groups
}
