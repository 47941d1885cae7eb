//! The two things a tablebase knows about a position: who wins, and how soon the clock resets.

use std::{fmt, ops::Neg};

/// Which of an endgame's two tables is meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Metric {
    /// Win, draw or loss.
    Wdl,
    /// Distance to a zeroing move.
    Dtz,
}

/// The result for the side to move, if the halfmove clock stood at zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[repr(i8)]
pub enum Wdl {
    /// Lost.
    Loss = -2,
    /// Lost, but saved by the 50-move rule.
    BlessedLoss = -1,
    /// Drawn.
    Draw = 0,
    /// Won, but not within the 50-move rule.
    CursedWin = 1,
    /// Won.
    Win = 2,
}

impl Wdl {
    /// Worst to best, which is also how a table numbers them.
    pub const ALL: [Wdl; 5] = [Wdl::Loss, Wdl::BlessedLoss, Wdl::Draw, Wdl::CursedWin, Wdl::Win];
}

impl Neg for Wdl {
    type Output = Wdl;

    #[inline]
    fn neg(self) -> Wdl {
        match self {
            Wdl::Loss => Wdl::Win,
            Wdl::BlessedLoss => Wdl::CursedWin,
            Wdl::Draw => Wdl::Draw,
            Wdl::CursedWin => Wdl::BlessedLoss,
            Wdl::Win => Wdl::Loss,
        }
    }
}

impl From<Wdl> for i32 {
    #[inline]
    fn from(wdl: Wdl) -> i32 {
        wdl as i32
    }
}

/// The distance to the next capture, pawn move or mate under best play.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Dtz {
    /// Positive if the side to move wins, negative if it loses, and 0 for a draw. Beyond 100
    /// either way, the 50-move rule saves the loser.
    pub plies: i32,
    /// False if the value came through a table that counts whole moves. The true distance may
    /// then be one ply longer.
    pub precise: bool,
}

impl Dtz {
    /// The distance of a position with this result whose next move zeroes the clock.
    #[inline]
    pub(crate) fn zeroing(wdl: Wdl) -> Dtz {
        let plies = match wdl {
            Wdl::Loss => -1,
            Wdl::BlessedLoss => -101,
            Wdl::Draw => 0,
            Wdl::CursedWin => 101,
            Wdl::Win => 1,
        };
        Dtz { plies, precise: true }
    }

    /// The same result, `plies` further away.
    #[inline]
    pub(crate) fn extended(self, plies: i32) -> Dtz {
        Dtz { plies: self.plies + self.plies.signum() * plies, ..self }
    }

    /// The distance, unless it may have been rounded.
    #[inline]
    pub fn precise_plies(self) -> Option<i32> {
        self.precise.then_some(self.plies)
    }
}

impl Neg for Dtz {
    type Output = Dtz;

    #[inline]
    fn neg(self) -> Dtz {
        Dtz { plies: -self.plies, ..self }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Metric::Wdl => "WDL",
            Metric::Dtz => "DTZ",
        })
    }
}
