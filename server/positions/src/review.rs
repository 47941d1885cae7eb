//! Judges the moves of a report: which are best, and which throw the result away.

use std::ops::RangeInclusive;

use futures_lite::future::yield_now;
use shakmaty::{Move, Position, san::SanPlus, uci::UciMove, variant::VariantPosition};
use syzring_engine::{
    Category, Evaluation, Metric, MoveReport, ProbeError, Report, Request, Scope, Uncovered, Wdl,
};
use syzring_syzygy::probe::CLOCK_LIMIT;

/// How many more positions are probed to judge one move. A doubt that outlasts them is no slip.
const MAX_PROBES: u32 = 128;

/// The least and the most that the side to move can get, from -1 for a loss to 1 for a win.
pub type Prospects = RangeInclusive<i8>;

/// How the 50-move rule bears on a result.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Clock {
    Counts,
    /// Without distances, a win is judged as if the clock stood at zero.
    AtZero,
    Ignored,
}

impl Clock {
    pub fn of(metric: Metric) -> Clock {
        if metric == Metric::Wdl { Clock::AtZero } else { Clock::Counts }
    }

    pub fn wdl(self, wdl: Wdl) -> Wdl {
        match (self, wdl) {
            (Clock::Ignored, Wdl::CursedWin) => Wdl::Win,
            (Clock::Ignored, Wdl::BlessedLoss) => Wdl::Loss,
            _ => wdl,
        }
    }

    pub fn category(self, evaluation: &Evaluation) -> Category {
        match evaluation.wdl.filter(|_| self != Clock::Counts).map(|wdl| self.wdl(wdl)) {
            None => evaluation.category,
            Some(Wdl::Win) => Category::Win,
            Some(Wdl::CursedWin) => Category::CursedWin,
            Some(Wdl::Draw) => Category::Draw,
            Some(Wdl::BlessedLoss) => Category::BlessedLoss,
            Some(Wdl::Loss) => Category::Loss,
        }
    }
}

pub fn prospects(category: Category) -> Prospects {
    match category {
        Category::Win => 1..=1,
        Category::Loss => -1..=-1,
        Category::SyzygyWin | Category::MaybeWin => 0..=1,
        Category::CursedWin | Category::Draw | Category::BlessedLoss => 0..=0,
        Category::SyzygyLoss | Category::MaybeLoss => -1..=0,
        Category::Unknown => -1..=1,
    }
}

/// The moves that are as good as the first: all that draw, or else all with the same category and
/// the same distance. Without a distance, a win could go round in circles, so only a mate or a
/// winning move that zeroes the clock counts.
///
/// If unknown moves are ranked first, the only good move may be among them, so the first known move
/// counts only if it achieves the position's own result.
pub fn best_moves(report: &Report) -> impl Iterator<Item = &MoveReport> {
    let worth = |MoveReport { mv, after, .. }: &MoveReport| {
        let haste =
            (after.checkmate || after.variant_loss, mv.is_zeroing(), after.dtz.map(|it| it.plies));
        (after.category, (after.category != Category::Draw).then_some(haste))
    };
    let is_ranked = |MoveReport { mv, after, .. }: &MoveReport| {
        let makes_progress = after.checkmate || after.variant_loss || mv.is_zeroing();
        (after.dtz.is_some() || after.dtm.or(after.dtw).or(after.dtc).is_some())
            || after.category == Category::Draw
            || (after.category < Category::Draw && makes_progress)
    };
    let known = report.moves.iter().position(|child| child.after.category != Category::Unknown);
    let holds =
        |&at: &usize| at == 0 || -report.moves[at].after.category == report.position.category;
    let best = known.filter(holds).map(|at| worth(&report.moves[at]));
    report.moves.iter().filter(move |child| Some(worth(child)) == best && is_ranked(child))
}

/// If the `played` move is sure to get less than the position has, the moves that are sure not to.
pub async fn held_instead(
    request: &mut Request,
    clock: Clock,
    position: &VariantPosition,
    report: &Report,
    played: UciMove,
) -> Result<Option<Box<[SanPlus]>>, ProbeError> {
    let Some(played) = report.moves.iter().find(|it| UciMove::from_standard(it.mv) == played)
    else {
        return Ok(None);
    };
    let mut judge = Judge { request, clock, probes_left: MAX_PROBES };
    let got = *judge.gain(position, played).await?.end();
    let (least, most) = prospects(clock.category(&report.position)).into_inner();
    if got >= most {
        return Ok(None);
    }
    let mut gains = Vec::with_capacity(report.moves.len());
    for child in &report.moves {
        gains.push((child.san, *judge.gain(position, child).await?.start()));
    }
    let due = gains.iter().map(|&(_, gain)| gain).fold(least, i8::max);
    Ok((got < due).then(|| gains.iter().filter(|it| it.1 == due).map(|it| it.0).collect()))
}

/// Settles what a table's rounding leaves open, by looking further along the line.
struct Judge<'a> {
    request: &'a mut Request,
    clock: Clock,
    probes_left: u32,
}

impl Judge<'_> {
    /// What a move gets for the side that plays it.
    async fn gain(
        &mut self,
        position: &VariantPosition,
        MoveReport { mv, after, .. }: &MoveReport,
    ) -> Result<Prospects, ProbeError> {
        // A distance that may be one short, and that just fits. The category does not always show
        // this, since all the first moves get the root's if one of them must have it.
        let plies_left = CLOCK_LIMIT.saturating_sub(position.halfmoves()).saturating_sub(1);
        let doubtful = after.dtz.filter(|dtz| {
            let just_fits = dtz.plies != 0 && dtz.plies.unsigned_abs() == plies_left;
            self.clock == Clock::Counts && just_fits && !dtz.precise && !mv.is_zeroing()
        });
        let for_opponent = match doubtful {
            Some(dtz) => {
                let doubt = if dtz.plies > 0 { 0..=1 } else { -1..=0 };
                Box::pin(self.settle(position, *mv, doubt)).await?
            }
            None => prospects(self.clock.category(after)),
        };
        Ok(-for_opponent.end()..=-for_opponent.start())
    }

    /// Narrows the `doubt` about the position after a move.
    async fn settle(
        &mut self,
        before: &VariantPosition,
        mv: Move,
        doubt: Prospects,
    ) -> Result<Prospects, ProbeError> {
        let Some(probes_left) = self.probes_left.checked_sub(1) else { return Ok(doubt) };
        self.probes_left = probes_left;
        // A server may end its turn here.
        yield_now().await;
        let mut position = before.clone();
        position.play_unchecked(mv);
        let report =
            self.request.probe(&position, Scope { moves: true, metric: Metric::Dtz }).await?;
        let (worse, better) = doubt.into_inner();
        let mut most = worse;
        for child in &report.moves {
            let gain = self.gain(&position, child).await?;
            if *gain.start() >= better {
                return Ok(better..=better);
            }
            most = most.max(*gain.end());
        }
        Ok(worse..=most.min(better))
    }
}

/// Why the position after a move is unknown, if it is.
pub fn why_move_unknown(after: &Evaluation) -> Option<Uncovered> {
    after.uncovered.filter(|_| after.category == Category::Unknown)
}

/// Why the position itself is unknown, if it is. A position whose own WDL value is known can still
/// be unknown, because it takes its category from its first move.
pub fn why_unknown(report: &Report) -> Option<Uncovered> {
    match report.position.wdl {
        _ if report.position.category != Category::Unknown => None,
        None => report.position.uncovered,
        Some(_) => why_move_unknown(&report.moves.first()?.after),
    }
}
