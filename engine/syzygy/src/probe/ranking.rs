//! What values mean once the halfmove clock counts, and the order of moves that follows.

use shakmaty::{Board, Position, Rank};

use super::{Category, Evaluation, MoveReport, Report};
use crate::table::Wdl;

/// The halfmove clock at which a draw can be claimed.
pub const CLOCK_LIMIT: u32 = 100;

impl Category {
    /// The category of a position whose halfmove clock is `clock`, and was `before` one ply
    /// earlier. If `before` had reached the limit, a draw could already be claimed, so no win
    /// counts in full.
    #[inline]
    fn of(it: &Evaluation, clock: u32, before: u32, board: impl FnOnce() -> Board) -> Category {
        let plies = it.dtz.map(|dtz| dtz.plies);
        let over = it.variant_win || it.variant_loss;
        let drawn = it.stalemate || it.insufficient_material || [plies, it.dtc].contains(&Some(0));
        let (winning, as_win) = if drawn && !over {
            return Category::Draw;
        } else if it.checkmate || over {
            (it.variant_win, Category::Win)
        } else if let Some(dtz) = it.dtz {
            let as_win = match dtz.plies.unsigned_abs().saturating_add(clock) {
                CLOCK_LIMIT if clock > 0 && !dtz.precise => Category::SyzygyWin,
                ..=CLOCK_LIMIT => Category::Win,
                _ => Category::CursedWin,
            };
            (dtz.plies > 0, as_win)
        } else if let Some(dtc) = it.dtc {
            let late = dtc.unsigned_abs().saturating_mul(2).saturating_add(clock) > CLOCK_LIMIT;
            let cursed = late && only_conversions_zero(&board());
            (dtc > 0, if cursed { Category::CursedWin } else { Category::MaybeWin })
        } else if let Some(wdl) = it.wdl {
            // A WDL value assumes that the clock is at zero. If it is not, a win may come too late.
            let as_win = match wdl {
                Wdl::Draw => return Category::Draw,
                Wdl::CursedWin | Wdl::BlessedLoss => Category::CursedWin,
                Wdl::Win | Wdl::Loss if clock == 0 => Category::Win,
                Wdl::Win | Wdl::Loss => Category::MaybeWin,
            };
            (wdl > Wdl::Draw, as_win)
        } else {
            return Category::Unknown;
        };
        let as_win = if before < CLOCK_LIMIT { as_win } else { Category::CursedWin };
        if winning { as_win } else { -as_win }
    }

    /// The category of the root, given that its own values say `self` and that its best move leads
    /// to `first`. The move decides, unless the root's category is certain and the move's is
    /// unknown or only a "maybe".
    #[inline]
    fn with_first_move(self, first: Category) -> Category {
        use Category::*;
        match (self, first) {
            (Loss | BlessedLoss | Draw | CursedWin | Win, Unknown | MaybeLoss | MaybeWin) => self,
            _ => -first,
        }
    }
}

/// Whether every pawn is blocked by a pawn or about to promote, so that DTC is also DTZ.
fn only_conversions_zero(board: &Board) -> bool {
    let white = (board.pawns() & board.white()).without(Rank::Seventh).shift(8);
    let black = (board.pawns() & board.black()).without(Rank::Second).shift(-8);
    (white | black).is_subset(board.pawns())
}

impl Report {
    /// Works out the categories and the order of moves for the `position` that was probed.
    ///
    /// The engine has done so already. Do it again after filling in `dtm`, `dtw` or `dtc` from
    /// other tablebases. It works from the values alone, so doing it twice changes nothing.
    pub fn rank<P: Position + Clone>(&mut self, position: &P) {
        let clock = position.halfmoves();
        for MoveReport { mv, after, .. } in &mut self.moves {
            let clock_after = if mv.is_zeroing() { 0 } else { clock.saturating_add(1) };
            after.category = Category::of(after, clock_after, clock, || {
                let mut next = position.clone();
                next.play_unchecked(*mv);
                next.board().clone()
            });
        }
        self.moves.sort_by_cached_key(sort_key);

        let board = || position.board().clone();
        let root = Category::of(&self.position, clock, clock.saturating_sub(1), board);
        // Rounding can leave the category of the best moves in doubt although the root's is
        // certain. The best moves must then lead to the opposite of the root's category.
        let hidden = match root {
            Category::Win | Category::CursedWin => Some(Category::SyzygyLoss),
            Category::Loss | Category::BlessedLoss => Some(Category::SyzygyWin),
            _ => None,
        };
        for best in self.moves.iter_mut().take_while(|m| Some(m.after.category) == hidden) {
            best.after.category = -root;
        }
        self.position.category =
            self.moves.first().map_or(root, |first| root.with_first_move(first.after.category));
    }
}

/// Packs the criteria for ordering moves into one number, the most important in the highest bits. A
/// lower number is a better move.
#[inline]
fn sort_key(MoveReport { mv, after, .. }: &MoveReport) -> u128 {
    // Puts the quickest win first, then the moves without a distance, then the slowest loss.
    let urgency = |distance: Option<i32>| match distance {
        None | Some(0) => 1 << 31,
        Some(distance) => distance.wrapping_neg() as u32,
    };
    let losing = after.category > Category::Draw;
    let descending = |role: Option<shakmaty::Role>| 7 - role.map_or(0, u32::from);
    // Each criterion is its width in bits, and its value.
    let criteria = [
        (4, after.category as u32),
        (1, (!after.checkmate).into()),
        (1, (!after.variant_loss).into()),
        (1, after.variant_win.into()),
        (1, (!after.stalemate).into()),
        (1, (!after.insufficient_material).into()),
        (32, urgency(after.dtm.or(after.dtw))),
        (1, (mv.is_conversion() == losing).into()),
        (32, urgency(after.dtc)),
        (1, (mv.is_zeroing() == losing).into()),
        (32, after.dtz.map_or(0, |dtz| i32::MAX.wrapping_sub(dtz.plies) as u32)),
        (3, descending(mv.capture())),
        (3, descending(mv.promotion())),
        (3, after.wdl.map_or(0, |wdl| (i32::from(wdl) + 3) as u32)),
    ];
    criteria.into_iter().fold(0, |key, (bits, value)| key << bits | u128::from(value))
}
