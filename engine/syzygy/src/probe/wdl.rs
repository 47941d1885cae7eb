//! Win, draw or loss.
//!
//! A table's value alone is not the result, for two reasons.
//!
//! # Captures
//!
//! If a capture achieves the result of a position, the table may store any value up to that result,
//! whichever compresses best. So the captures are searched first, and the position is worth the
//! better of the best capture and the stored value.
//!
//! # En passant
//!
//! A table's index has no room for the en passant square. The stored value is therefore that of the
//! same board without the right to capture en passant. Take this position, in which White has just
//! played a2-a4:
//!
//! ```text
//! 8  . . . . . . . k
//! 7  . . . . . . . .
//! 6  . . . . . . . .
//! 5  . . . . . . . .      Black to move
//! 4  P p . . . . . .
//! 3  . . . . . . . .      7k/8/8/8/Pp6/8/8/1K6 b - a3
//! 2  . . . . . . . .
//! 1  . K . . . . . .
//!    a b c d e f g h
//! ```
//!
//! The table says that Black loses, because the king cannot catch the a-pawn. But bxa3 leads to a
//! drawn position of `KPvK`. An extra move can only help its owner, so the result is the better of
//! the two, a draw. The DTZ table describes the lost position, so it must not be used either, and
//! the verdict's [`Cause`] says so.
//!
//! There is one case in which the extra move does harm. If capturing en passant is the only legal
//! move and the king is not in check, then the table sees a stalemate and says draw. In truth the
//! capture is forced, so its result counts even if it loses.
//!
//! Only the first position of a search needs this care. After it come only captures, and no capture
//! gives the right to capture en passant.

use shakmaty::MoveList;

use super::{
    Lookups, Node, Siblings, antichess,
    verdict::{Cause, Verdict, stored},
};
use crate::table::{Stop, TablePosition, Variant, Wdl};

/// The result that every move from a position with this result must lead to, if there is one. It
/// then need not be looked up.
///
/// Every move from a lost position leads to a won one. From a blessed loss, a move may lead to
/// either kind of win, so nothing is implied.
#[inline]
pub fn implied_for_children<P>(tables: &impl Lookups, node: &Node<P>, wdl: Wdl) -> Option<Wdl> {
    (wdl == Wdl::Loss && tables.is_complete(node.material)).then_some(Wdl::Win)
}

/// A position's result and its cause. If the stored value is `known`, only captures are looked up.
/// The result itself will do as well, since it is the better of that value and the best capture.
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
    // The best results of the two kinds of capture are kept apart, because the stored value takes
    // account of ordinary captures but not of those en passant.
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
    // Whether the only legal moves are en passant, so that the table sees no move at all.
    let must_capture = || {
        captures.iter().any(|mv| mv.is_en_passant())
            && node.position().legal_moves().iter().all(|mv| mv.is_en_passant())
    };
    Ok(if en_passant > stored.max(ordinary) || capture >= stored.max(Wdl::CursedWin) {
        // Either en passant beats all that the table knows of, or a capture wins and no other move
        // does better.
        Verdict::zeroing(capture)
    } else if capture < stored && stored == Wdl::Draw && must_capture() {
        // The stored draw is a stalemate that does not exist.
        Verdict::zeroing(en_passant)
    } else {
        Verdict { wdl: stored.max(capture), cause: Cause::Table }
    })
}

/// An alpha-beta search over the captures of a position that has no en passant square. The result
/// is exact if it lies between `alpha` and `beta`. Otherwise it is only a bound.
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

/// Whether the result for the side to move is no better than `bound`, which is a loss or a blessed
/// loss.
///
/// If the tables are `complete`, this can stop at the first capture that does better, without
/// looking up the position itself.
#[inline]
pub fn is_at_most<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
    bound: Wdl,
    complete: bool,
) -> Result<bool, Stop> {
    let plain = P::VARIANT == Variant::Standard && !node.has_en_passant();
    let wdl = if plain && complete {
        let better = if bound == Wdl::Loss { Wdl::BlessedLoss } else { Wdl::Draw };
        search(tables, node, bound, better)?
    } else {
        verdict(tables, node, None)?.wdl
    };
    Ok(wdl <= bound)
}
