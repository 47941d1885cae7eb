//! The results that a position can have once the halfmove clock counts.

use std::{fmt, ops::Neg};

/// The result for the side to move under the 50-move rule. The order is that of moves: first
/// comes the category that the mover would most like to leave the opponent with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Category {
    /// Lost.
    Loss,
    /// No table covers the position, or the move that might be its best.
    Unknown,
    /// Lost or just saved by the 50-move rule: the table's rounding hides which.
    SyzygyLoss,
    /// Lost according to DTC or WDL, which do not tell whether the clock runs out first.
    MaybeLoss,
    /// Lost, but saved by the 50-move rule.
    BlessedLoss,
    /// Drawn.
    Draw,
    /// Won, but not within the 50-move rule.
    CursedWin,
    /// Won according to DTC or WDL, which do not tell whether the clock runs out first.
    MaybeWin,
    /// Won or just too slow for the 50-move rule: the table's rounding hides which.
    SyzygyWin,
    /// Won.
    Win,
}

impl Category {
    /// The name that Lichess's API uses, such as `cursed-win`.
    pub const fn name(self) -> &'static str {
        match self {
            Category::Loss => "loss",
            Category::Unknown => "unknown",
            Category::SyzygyLoss => "syzygy-loss",
            Category::MaybeLoss => "maybe-loss",
            Category::BlessedLoss => "blessed-loss",
            Category::Draw => "draw",
            Category::CursedWin => "cursed-win",
            Category::MaybeWin => "maybe-win",
            Category::SyzygyWin => "syzygy-win",
            Category::Win => "win",
        }
    }
}

impl Neg for Category {
    type Output = Category;

    #[inline]
    fn neg(self) -> Category {
        match self {
            Category::Loss => Category::Win,
            Category::Unknown => Category::Unknown,
            Category::SyzygyLoss => Category::SyzygyWin,
            Category::MaybeLoss => Category::MaybeWin,
            Category::BlessedLoss => Category::CursedWin,
            Category::Draw => Category::Draw,
            Category::CursedWin => Category::BlessedLoss,
            Category::MaybeWin => Category::MaybeLoss,
            Category::SyzygyWin => Category::SyzygyLoss,
            Category::Win => Category::Loss,
        }
    }
}

impl fmt::Display for Category {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
