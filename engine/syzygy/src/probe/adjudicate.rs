//! How a game ends under best play, with its halfmove clock counted.

use shakmaty::{KnownOutcome, Outcome};

use super::{Category, Lookups, MoveSearch, Scope, ranking::CLOCK_LIMIT};
use crate::table::{Metric, Stop, TablePosition};

/// The result to which an adjudicator may end the game. A DTZ table is read only if the position
/// is decisive and its clock is running.
pub fn adjudicate<P: TablePosition>(
    tables: &mut impl Lookups,
    position: &P,
) -> Result<Outcome, Stop> {
    // A mate stands, even if it came after a draw could have been claimed.
    if let over @ Outcome::Known(_) = position.outcome() {
        return Ok(over);
    } else if position.halfmoves() >= CLOCK_LIMIT {
        return Ok(Outcome::Known(KnownOutcome::Draw));
    }
    let mut category_by = |metric| {
        let mut search = MoveSearch::new(position, Scope { moves: false, metric });
        search.advance(tables).map(|()| search.finish().position.category)
    };
    let category = match category_by(Metric::Wdl)? {
        Category::MaybeWin | Category::MaybeLoss => category_by(Metric::Dtz)?,
        certain => certain,
    };
    Ok(Outcome::Known(match category {
        Category::Win => KnownOutcome::Decisive { winner: position.turn() },
        Category::Loss => KnownOutcome::Decisive { winner: !position.turn() },
        Category::CursedWin | Category::Draw | Category::BlessedLoss => KnownOutcome::Draw,
        _ => return Ok(Outcome::Unknown),
    }))
}
