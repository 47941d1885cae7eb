//! Win, draw or loss.
//!
//! A table's value is not enough. Where a capture achieves some result, the table may store any
//! value up to it, whichever compresses best; and it knows nothing of en passant. So captures are
//! searched first, and the position is worth the better of them and the table.

use shakmaty::MoveList;

use super::{Lookups, Node, Siblings, antichess};
use crate::table::{Stop, TablePosition, Variant, Wdl};

/// What achieves a position's result, which decides whether its DTZ table has a meaningful value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// Nothing that the search has seen.
    Table,
    /// A capture, or the game is over.
    Zeroing,
    /// In antichess, a move that forces the opponent to capture.
    Threat,
}

#[derive(Clone, Copy, Debug)]
pub struct Verdict {
    pub wdl: Wdl,
    pub cause: Cause,
}

impl Verdict {
    pub fn zeroing(wdl: Wdl) -> Verdict {
        Verdict { wdl, cause: Cause::Zeroing }
    }
}

/// What is known of every child of a position with this result, and need not be looked up.
///
/// Every move from a lost position leads to a won one. A blessed loss says less.
#[inline]
pub fn implied_for_children<P>(tables: &impl Lookups, node: &Node<P>, wdl: Wdl) -> Option<Wdl> {
    (wdl == Wdl::Loss && tables.is_complete(node.material)).then_some(Wdl::Win)
}

/// A position's result and its cause. If the result is `known`, only captures are looked up.
pub fn verdict<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
    known: Option<Wdl>,
) -> Result<Verdict, Stop> {
    if P::VARIANT == Variant::Antichess {
        return antichess::verdict(tables, node);
    }
    if let Some(wdl) = node.variant_result() {
        return Ok(Verdict::zeroing(wdl));
    }

    let mut captures = MoveList::new();
    node.captures(&mut captures);
    let mut siblings = Siblings::default();
    let (mut ordinary, mut en_passant) = (Wdl::Loss, Wdl::Loss);
    for &mv in &captures {
        let reply = search(tables, &node.after(mv), Wdl::Loss, -ordinary);
        let Some(reply) = siblings.take(reply)? else { continue };
        if reply == Wdl::Loss {
            return siblings.conclude(Verdict::zeroing(Wdl::Win));
        }
        let best = if mv.is_en_passant() { &mut en_passant } else { &mut ordinary };
        *best = (*best).max(-reply);
    }
    let stored = siblings.take(known.map_or_else(|| stored(tables, node), Ok))?;
    let stored = siblings.conclude(stored)?.ok_or(Stop::Pending)?;

    let capture = ordinary.max(en_passant);
    // Without its en passant moves such a position is stalemate, and is stored as that.
    let must_capture = || {
        captures.iter().any(|mv| mv.is_en_passant())
            && node.position.legal_moves().iter().all(|mv| mv.is_en_passant())
    };
    Ok(if en_passant > stored.max(ordinary) || capture >= stored.max(Wdl::CursedWin) {
        Verdict::zeroing(capture)
    } else if capture < stored && stored == Wdl::Draw && must_capture() {
        Verdict::zeroing(en_passant)
    } else {
        Verdict { wdl: stored.max(capture), cause: Cause::Table }
    })
}

/// The result of a position without en passant: exact between `alpha` and `beta`, else a bound.
fn search<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
    mut alpha: Wdl,
    beta: Wdl,
) -> Result<Wdl, Stop> {
    let mut captures = MoveList::new();
    node.captures(&mut captures);
    let mut siblings = Siblings::default();
    for &mv in &captures {
        let reply = search(tables, &node.after(mv), -beta, -alpha);
        let Some(reply) = siblings.take(reply)? else { continue };
        if -reply >= beta {
            return siblings.conclude(-reply);
        }
        alpha = alpha.max(-reply);
    }
    let stored = siblings.take(stored(tables, node))?;
    siblings.conclude(stored.map_or(alpha, |stored| stored.max(alpha)))
}

/// Whether the side to move does no better than `bound`, a loss or a blessed one.
///
/// With complete tables this stops at the first capture that does better, and skips the table.
#[inline]
pub fn is_at_most<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
    bound: Wdl,
    complete: bool,
) -> Result<bool, Stop> {
    let plain = P::VARIANT == Variant::Standard && node.position.pseudo_legal_ep_square().is_none();
    let wdl = if plain && complete {
        let better = if bound == Wdl::Loss { Wdl::BlessedLoss } else { Wdl::Draw };
        search(tables, node, bound, better)?
    } else {
        verdict(tables, node, None)?.wdl
    };
    Ok(wdl <= bound)
}

/// The table's value, or the one that needs no table.
#[inline]
pub fn stored<P: TablePosition>(tables: &mut impl Lookups, node: &Node<P>) -> Result<Wdl, Stop> {
    let board = node.position.board();
    match node.variant_result() {
        Some(wdl) => Ok(wdl),
        None if P::VARIANT != Variant::Antichess && board.kings() == board.occupied() => {
            Ok(Wdl::Draw)
        }
        None => tables.stored_wdl(node.placement()),
    }
}
