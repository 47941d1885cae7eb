//! What a search finds out about a position's result, in every variant.

use super::{Lookups, Node};
use crate::table::{Stop, TablePosition, Variant, Wdl};

/// What achieves a position's result. This decides whether the DTZ table has a meaningful value for
/// the position.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cause {
    /// No move that the search has tried is known to, so the distance must be looked up.
    Table,
    /// A capture does, or the game is already over.
    Zeroing,
    /// In antichess, a move that forces the opponent to capture does.
    Threat,
}

/// A position's result, and what achieves it.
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

/// The stored value of a position. A game that has ended by a variant's rule, or has only the two
/// kings left, needs no table.
#[inline]
pub fn stored<P: TablePosition>(tables: &mut impl Lookups, node: &Node<P>) -> Result<Wdl, Stop> {
    let board = &node.board;
    match node.variant_result() {
        Some(wdl) => Ok(wdl),
        None if P::VARIANT != Variant::Antichess && board.kings() == board.occupied() => {
            Ok(Wdl::Draw)
        }
        None => tables.stored_wdl(node.placement()),
    }
}
