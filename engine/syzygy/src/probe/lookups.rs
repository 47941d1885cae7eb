//! How the search gets values from tables, without waiting for any.

use shakmaty::Move;

use super::Uncovered;
use crate::{
    error::ProbeError,
    table::{Dtz, Material, Placement, Stop, Wdl},
};

/// The raw values of one variant's tables.
pub trait Lookups: Sized {
    /// The stored WDL value, which ignores en passant and may understate what a capture achieves.
    fn stored_wdl(&mut self, at: Placement<'_>) -> Result<Wdl, Stop>;

    /// The stored DTZ of a decisive position. `None` if its side to move is not stored.
    fn stored_dtz(&mut self, at: Placement<'_>, wdl: Wdl) -> Result<Option<Dtz>, Stop>;

    /// Asks for the block that [`Lookups::stored_dtz`] would decode.
    fn prefetch_dtz(&mut self, at: Placement<'_>);

    /// [`Lookups::stored_wdl`] after each move, as far as it is at hand. This causes no read.
    ///
    /// The moves that neither zero the clock nor castle all lead into one subtable, so their lookups
    /// cost much less together. Other moves get no value.
    fn wdl_after(
        &mut self,
        before: Placement<'_>,
        moves: impl Iterator<Item = Move>,
    ) -> MoveValues<Wdl>;

    /// The same for [`Lookups::stored_dtz`] of won positions. Where a zeroing move wins, the stored
    /// value is arbitrary.
    fn winning_dtz_after(
        &mut self,
        before: Placement<'_>,
        moves: impl Iterator<Item = Move>,
    ) -> MoveValues<Dtz>;

    /// Whether there are tables for this material and all that it can become. Only then may a
    /// search skip lookups: otherwise the first missing table that it reaches decides the answer.
    fn is_complete(&self, material: Material) -> bool;

    /// Runs lookups that may prove needless. Their reads are made only if the disks have room, and
    /// their failures do not count.
    fn speculate(&mut self, lookups: impl FnOnce(&mut Self));

    /// Runs the lookups for the move with this number in its list. If they were pending last time
    /// and nothing has arrived for them since, they are not repeated.
    fn for_move<T>(
        &mut self,
        number: usize,
        lookups: impl FnOnce(&mut Self) -> Result<T, Stop>,
    ) -> Result<T, Stop>;

    /// Records that a position is beyond any table.
    fn out_of_reach(&mut self, why: ProbeError) -> Stop;

    /// The cause of the [`Stop::Missing`] that has just been returned.
    fn uncovered(&self) -> Uncovered;

    /// Records that the DTZ table of this material contradicts the others.
    fn contradiction(&mut self, material: Material) -> Stop;
}

/// Values for the first moves of a list, as far as they were at hand.
pub struct MoveValues<T>(pub [Option<T>; MOVES_AT_ONCE]);

/// Few positions in the tables have more moves.
pub const MOVES_AT_ONCE: usize = 64;

impl<T: Copy> MoveValues<T> {
    pub const NOTHING: MoveValues<T> = MoveValues([None; _]);

    /// The value for the move with this number in the list.
    #[inline]
    pub fn get(&self, number: usize) -> Option<T> {
        *self.0.get(number)?
    }
}

/// Tracks a series of lookups whose reads can start together, but whose values must be used in
/// order.
#[derive(Default)]
pub struct Siblings {
    /// Whether one of the lookups so far was pending.
    pub pending: bool,
}

impl Siblings {
    /// Takes the result of the next lookup. Returns its value, or `None` if it is pending and the
    /// search should go on without it.
    ///
    /// An error counts only if no earlier lookup is pending. Otherwise that earlier value might yet
    /// end the search before it gets this far.
    #[inline]
    pub fn take<T>(&mut self, result: Result<T, Stop>) -> Result<Option<T>, Stop> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(Stop::Pending) => {
                self.pending = true;
                Ok(None)
            }
            Err(_) if self.pending => Err(Stop::Pending),
            Err(stop) => Err(stop),
        }
    }

    /// Returns `value` if no lookup was pending. Otherwise it was worked out from incomplete
    /// values, and the result is pending too.
    #[inline]
    pub fn conclude<T>(&self, value: T) -> Result<T, Stop> {
        if self.pending { Err(Stop::Pending) } else { Ok(value) }
    }
}
