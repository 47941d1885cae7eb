//! Win, draw or loss in antichess, where a capture must be made.
//!
//! The tables hold nothing meaningful for a position with a capture. Those of 6 pieces may also
//! understate one with a *threat*: a move, not by a pawn, that forces the opponent to capture.

use shakmaty::{MoveList, Role};

use super::{
    Lookups, Node, Siblings,
    verdict::{Cause, Verdict, stored},
};
use crate::table::{Stop, TablePosition, Wdl};

const PIECES_WITH_THREATS: usize = 6;

/// A position's result and its cause. This looks for threats with any number of pieces, because the
/// distance depends on whether a threat achieves the result.
pub fn verdict<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
) -> Result<Verdict, Stop> {
    search(tables, node, Wdl::Loss, Wdl::Win, true)
}

fn search<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
    mut alpha: Wdl,
    beta: Wdl,
    threats: bool,
) -> Result<Verdict, Stop> {
    if let Some(wdl) = node.variant_result() {
        return Ok(Verdict::zeroing(wdl));
    }
    if let Some(wdl) = best_capture(tables, node, alpha, beta)? {
        return Ok(Verdict::zeroing(wdl));
    }

    let mut siblings = Siblings::default();
    let mut cause = Cause::Table;
    if threats || node.material.total() >= PIECES_WITH_THREATS {
        for &mv in node.position().legal_moves().iter().filter(|mv| mv.role() != Role::Pawn) {
            let reply = best_capture(tables, &node.after(mv), -beta, -alpha);
            if let Some(reply) = siblings.take(reply)?.flatten().filter(|&reply| -reply > alpha) {
                (alpha, cause) = (-reply, Cause::Threat);
                if alpha >= beta {
                    return siblings.conclude(Verdict { wdl: alpha, cause });
                }
            }
        }
    }
    let better = siblings.take(stored(tables, node))?.filter(|&stored| stored > alpha);
    siblings.conclude(match better {
        Some(wdl) => Verdict { wdl, cause: Cause::Table },
        None => Verdict { wdl: alpha, cause },
    })
}

/// The result of the best capture, at least `alpha`. `None` if there is no capture to make.
fn best_capture<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
    mut alpha: Wdl,
    beta: Wdl,
) -> Result<Option<Wdl>, Stop> {
    let mut captures = MoveList::new();
    node.captures(&mut captures);
    let mut siblings = Siblings::default();
    for &mv in &captures {
        let reply = search(tables, &node.after(mv), -beta, -alpha, false);
        alpha = siblings.take(reply)?.map_or(alpha, |reply| alpha.max(-reply.wdl));
        if alpha >= beta {
            break;
        }
    }
    siblings.conclude((!captures.is_empty()).then_some(alpha))
}
