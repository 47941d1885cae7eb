//! Judges the moves of a report: which are best, and which throw the result away.

use std::ops::RangeInclusive;

use shakmaty::Move;
use syzring_engine::{Category, Metric, MoveReport, Report, Wdl};

/// The moves that are as good as the first: all that draw, or else all with the same category and
/// the same distance.
///
/// If unknown moves are ranked first, the only good move may be among them, so the first known move
/// counts only if it achieves the position's own result.
pub fn best_moves(report: &Report) -> impl Iterator<Item = &MoveReport> {
    let worth = |MoveReport { mv, after, .. }: &MoveReport| {
        let haste =
            (after.checkmate || after.variant_loss, mv.is_zeroing(), after.dtz.map(|it| it.plies));
        (after.category, (after.category != Category::Draw).then_some(haste))
    };
    let known = report.moves.iter().position(|child| child.after.category != Category::Unknown);
    let holds =
        |&at: &usize| at == 0 || -report.moves[at].after.category == report.position.category;
    let best = known.filter(holds).map(|at| worth(&report.moves[at]));
    report.moves.iter().filter(move |child| Some(worth(child)) == best)
}

/// The least and the most that the side to move can get, from -1 for a loss to 1 for a win. With
/// [`Metric::Wdl`] that is as if the clock stood at zero, since the distance is not known.
pub fn prospects(category: Category, wdl: Option<Wdl>, metric: Metric) -> RangeInclusive<i8> {
    if let (Some(wdl), Metric::Wdl) = (wdl, metric) {
        let score = (i32::from(wdl) / 2) as i8;
        return score..=score;
    }
    match category {
        Category::Win => 1..=1,
        Category::Loss => -1..=-1,
        Category::SyzygyWin | Category::MaybeWin => 0..=1,
        Category::CursedWin | Category::Draw | Category::BlessedLoss => 0..=0,
        Category::SyzygyLoss | Category::MaybeLoss => -1..=0,
        Category::Unknown => -1..=1,
    }
}

/// If the `played` move is sure to get less than the position has, the moves that are sure not to.
pub fn held_instead(report: &Report, metric: Metric, played: Move) -> Option<Vec<&MoveReport>> {
    let due = *prospects(report.position.category, report.position.wdl, metric).start();
    let for_opponent =
        |child: &MoveReport| prospects(child.after.category, child.after.wdl, metric);
    let played = report.moves.iter().find(|child| child.mv == played)?;
    let holds = |child: &&MoveReport| -for_opponent(child).end() >= due;
    (-for_opponent(played).start() < due).then(|| report.moves.iter().filter(holds).collect())
}
