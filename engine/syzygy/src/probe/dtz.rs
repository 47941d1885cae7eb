//! Distance to a zeroing move.
//!
//! A DTZ table stores nothing meaningful where the result is a draw or a zeroing move keeps a
//! win, so those cases are ruled out first. It also stores only one side to move. For the other
//! side, the distance comes from the positions one ply later.

use std::cmp::Reverse;

use shakmaty::{Move, MoveList, Role};

use super::{
    Lookups, Node, Siblings,
    verdict::{Cause, Verdict},
    wdl,
};
use crate::table::{Dtz, Stop, TablePosition, Variant, Wdl};

/// Like [`wdl::verdict`], for a position whose distance will be wanted next. Which blocks the
/// distance needs does not depend on the verdict, so they are read on speculation while the verdict
/// is pending.
#[inline]
pub fn verdict<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
    known: Option<Wdl>,
) -> Result<Verdict, Stop> {
    let verdict = wdl::verdict(tables, node, known);
    if matches!(verdict, Err(Stop::Pending)) {
        tables.speculate(|tables| {
            tables.prefetch_dtz(node.placement());
            let _ = has_winning_push(tables, node, Wdl::Win);
        });
    }
    verdict
}

/// The distance of a position with this verdict.
pub fn distance<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
    verdict: Verdict,
) -> Result<Dtz, Stop> {
    match without_search(tables, node, verdict)? {
        Some(dtz) => Ok(dtz),
        None => search(tables, node, verdict.wdl),
    }
}

/// The distance, or `None` if it must come from the moves that do not zero the clock.
pub fn without_search<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
    Verdict { wdl, cause }: Verdict,
) -> Result<Option<Dtz>, Stop> {
    let only_pawns = node.us().is_subset(node.board.pawns());
    if wdl == Wdl::Draw || cause == Cause::Zeroing || only_pawns {
        return Ok(Some(Dtz::zeroing(wdl)));
    }
    if wdl > Wdl::Draw {
        if cause == Cause::Threat {
            return Ok(Some(Dtz::zeroing(wdl).extended(1)));
        }
        let push = has_winning_push(tables, node, wdl);
        if push == Err(Stop::Pending) {
            tables.speculate(|tables| tables.prefetch_dtz(node.placement()));
        }
        if push? {
            return Ok(Some(Dtz::zeroing(wdl)));
        }
    }
    tables.stored_dtz(node.placement(), wdl)
}

/// Whether a pawn move that captures nothing achieves `wdl`, a win or a cursed one.
#[inline]
fn has_winning_push<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
    wdl: Wdl,
) -> Result<bool, Stop> {
    let mut pushes = MoveList::new();
    node.pawn_pushes(&mut pushes);
    let complete = !pushes.is_empty() && tables.is_complete(node.material);
    let wins = |tables: &mut _, mv| wdl::is_at_most(tables, &node.after(mv), -wdl, complete);
    let mut siblings = Siblings::default();
    for &mv in &pushes {
        // If any promotion wins, the one to a queen nearly always does.
        if siblings.pending && mv.promotion().is_some_and(|role| role != Role::Queen) {
            tables.speculate(|tables| _ = wins(tables, mv));
        } else if siblings.take(wins(tables, mv))? == Some(true) {
            return siblings.conclude(true);
        }
    }
    siblings.conclude(false)
}

/// The best of the moves that do not zero the clock.
pub struct Best {
    wdl: Wdl,
    dtz: Option<Dtz>,
}

impl Best {
    /// Starts with no move seen. A loser may have only zeroing moves, or none, so a loss starts at
    /// the distance of a zeroing move.
    pub fn new(wdl: Wdl) -> Best {
        Best { wdl, dtz: (wdl < Wdl::Draw).then(|| Dtz::zeroing(wdl)) }
    }

    /// Considers a move that leads to a position with the distance `after`. Of equally good moves,
    /// the first is kept.
    #[inline]
    pub fn offer(&mut self, after: Dtz, mates: impl FnOnce() -> bool) {
        let dtz = (-after).extended(1);
        if after.plies == -1 && mates() {
            self.dtz = Some(Dtz::zeroing(Wdl::Win));
        } else if dtz.plies.signum() == i32::from(self.wdl).signum()
            && self.dtz.is_none_or(|best| dtz.plies < best.plies)
        {
            self.dtz = Some(dtz);
        }
    }

    /// The distance. If the position is won but no move keeps the win, the tables contradict each
    /// other and this fails.
    pub fn finish<P>(self, tables: &mut impl Lookups, node: &Node<P>) -> Result<Dtz, Stop> {
        self.dtz.ok_or_else(|| tables.contradiction(node.material))
    }
}

/// The distance of a decisive position whose side to move is not stored.
fn search<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
    wdl: Wdl,
) -> Result<Dtz, Stop> {
    let moves = &mut MoveList::new();
    node.quiet_moves(moves);
    let shortcuts = P::VARIANT == Variant::Standard && tables.is_complete(node.material);
    if shortcuts && wdl == Wdl::Loss {
        return longest_defence(tables, node, moves);
    }
    let known = wdl::implied_for_children(tables, node, wdl);
    let mut siblings = Siblings::default();
    let mut best = Best::new(wdl);
    for (number, &mv) in moves.iter().enumerate() {
        let child = node.after(mv);
        let dtz = tables.for_move(number, |tables| {
            if shortcuts && wdl > Wdl::Draw {
                return distance_if_lost(tables, &child, -wdl);
            }
            let verdict = verdict(tables, &child, known)?;
            stored_side(tables, &child, verdict).map(Some)
        });
        if let Some(dtz) = siblings.take(dtz)?.flatten() {
            best.offer(dtz, || child.is_checkmate());
        }
    }
    siblings.conclude(())?;
    best.finish(tables, node)
}

/// [`search`] for a loss in standard chess, which is where a request spends most of its lookups.
///
/// After each move the winner's distance is 1 if a zeroing move wins, and the stored one otherwise.
/// To find out which costs more than the stored distance, which bounds it either way. So the moves
/// are examined from the highest bound down, until none that is left could be longer. A move whose
/// bound is not cached is examined first, so no read waits for a bound, or is made for one.
fn longest_defence<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
    moves: &[Move],
) -> Result<Dtz, Stop> {
    let stored = tables.winning_dtz_after(node.placement(), moves.iter().copied());
    // Of equally long defences the first counts, since they can differ in precision.
    let bound = |number| (stored.get(number).map_or(i32::MAX, |dtz| dtz.plies), Reverse(number));
    let (mut longest, mut dtz) = ((0, Reverse(0)), Dtz::zeroing(Wdl::Loss));
    let (mut siblings, mut last) = (Siblings::default(), None);
    // The first move that is examined nearly always ends the search, so sorting would not pay.
    let next = |last: Option<_>| {
        (0..moves.len()).map(bound).filter(|&it| last.is_none_or(|last| it < last)).max()
    };
    while let Some(highest @ (_, Reverse(number))) = next(last).filter(|&bound| bound > longest) {
        last = Some(highest);
        let child = node.after(moves[number]);
        let after = tables.for_move(number, |tables| {
            let verdict = verdict(tables, &child, Some(Wdl::Win))?;
            stored_side(tables, &child, verdict)
        });
        if let Some(after) = siblings.take(after)?
            && (after.plies, Reverse(number)) > longest
        {
            (longest, dtz) = ((after.plies, Reverse(number)), (-after).extended(1));
        }
    }
    siblings.conclude(dtz)
}

/// The distance after a winner's quiet move, or `None` if the move lets the win slip.
#[inline]
fn distance_if_lost<P: TablePosition>(
    tables: &mut impl Lookups,
    child: &Node<P>,
    bound: Wdl,
) -> Result<Option<Dtz>, Stop> {
    let lost = wdl::is_at_most(tables, child, bound, true);
    if lost == Err(Stop::Pending) {
        tables.speculate(|tables| tables.prefetch_dtz(child.placement()));
    }
    if !lost? {
        return Ok(None);
    }
    let verdict = match bound {
        Wdl::Loss => Verdict { wdl: Wdl::Loss, cause: Cause::Table },
        _ => wdl::verdict(tables, child, None)?,
    };
    stored_side(tables, child, verdict).map(Some)
}

/// The distance of a position one ply after one whose side to move is not stored. The table must
/// then store this side, and is corrupt if it does not.
#[inline]
fn stored_side<P: TablePosition>(
    tables: &mut impl Lookups,
    child: &Node<P>,
    verdict: Verdict,
) -> Result<Dtz, Stop> {
    without_search(tables, child, verdict)?.ok_or_else(|| tables.contradiction(child.material))
}
