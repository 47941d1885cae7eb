//! The answers that the engine gives.

use std::fmt;

use shakmaty::{Color, Move, san::SanPlus};

use super::Category;
use crate::table::{Dtz, Metric, TableName, Wdl};

/// How much a [`Report`] should tell.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    /// Whether to probe every legal move too.
    pub moves: bool,
    /// With [`Metric::Wdl`] no DTZ table is read, and only a draw has a distance.
    pub metric: Metric,
}

impl Scope {
    /// Every move, with its distance.
    pub const FULL: Scope = Scope { moves: true, metric: Metric::Dtz };
}

/// Why the tables have no value for a position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Uncovered {
    /// It has castling rights.
    Castling,
    /// It has more pieces than any table.
    TooManyPieces,
    /// The first table that the search needed and the catalog lacks. It need not be the position's
    /// own: captures and promotions lead to others.
    MissingTable(TableName),
}

impl fmt::Display for Uncovered {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Uncovered::Castling => f.write_str("castling rights"),
            Uncovered::TooManyPieces => f.write_str("too many pieces"),
            Uncovered::MissingTable(table) => write!(f, "{table} is missing"),
        }
    }
}

/// What is known of one position, for its side to move.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Evaluation {
    /// The side to move is mated.
    pub checkmate: bool,
    /// The side to move has no move, is not in check, and no rule of the variant has applied.
    pub stalemate: bool,
    /// The side to move has won by the variant's own rule.
    pub variant_win: bool,
    /// The side to move has lost by the variant's own rule.
    pub variant_loss: bool,
    /// Neither side can win.
    pub insufficient_material: bool,
    /// The result, ignoring the clock. `None` without the tables for it.
    pub wdl: Option<Wdl>,
    /// The distance to a zeroing move. `None` without the tables for it.
    pub dtz: Option<Dtz>,
    /// Plies to mate. Syzygy tables do not know it: see [`Report::rank`].
    pub dtm: Option<i32>,
    /// Plies to a win in antichess. Syzygy tables do not know it: see [`Report::rank`].
    pub dtw: Option<i32>,
    /// Moves to a conversion. Syzygy tables do not know it: see [`Report::rank`].
    pub dtc: Option<i32>,
    /// The result, given the halfmove clock.
    pub category: Category,
    /// Why `wdl` is `None`. If `wdl` is known, why `dtz` is `None` although the [`Scope`] asked for
    /// it.
    pub uncovered: Option<Uncovered>,
}

impl Evaluation {
    pub(super) const UNKNOWN: Evaluation = Evaluation {
        checkmate: false,
        stalemate: false,
        variant_win: false,
        variant_loss: false,
        insufficient_material: false,
        wdl: None,
        dtz: None,
        dtm: None,
        dtw: None,
        dtc: None,
        category: Category::Unknown,
        uncovered: None,
    };
}

/// A legal move and where it leads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct MoveReport {
    /// The move.
    pub mv: Move,
    /// The move in standard algebraic notation.
    pub san: SanPlus,
    /// The position after it, for the opponent: a winning move leads to a loss.
    pub after: Evaluation,
}

/// A position and its legal moves.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// The position itself.
    pub position: Evaluation,
    /// Best first. Empty if the game is over, or if the [`Scope`] left them out.
    ///
    /// An [unknown](Category::Unknown) move might win, so it comes before all but the certain wins.
    /// It might also lose, even where the position's own category is certain.
    pub moves: Vec<MoveReport>,
    /// Whether a value that was asked for is left out, because no table at hand covers it.
    pub lacks_table: bool,
    /// What was asked for.
    pub scope: Scope,
}

/// One move of a [`Mainline`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Step {
    /// The move.
    pub mv: Move,
    /// The move in standard algebraic notation.
    pub san: SanPlus,
    /// The distance after it, for the opponent.
    pub dtz: Dtz,
}

/// The line in which the winner hurries to zero the clock and the loser delays that.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Mainline {
    /// The distance of the first position.
    pub dtz: Dtz,
    /// The moves until the game ends or the clock reaches 100. None for a draw.
    pub steps: Vec<Step>,
    /// Who has won at the end of the line.
    pub winner: Option<Color>,
}
