//! A position and all its moves.

use shakmaty::{
    Move, MoveList,
    san::{San, SanPlus, Suffix},
};

use super::{
    Evaluation, Lookups, MoveReport, MoveValues, Node, Report, Scope, Siblings, Uncovered, dtz,
    verdict::Verdict, wdl,
};
use crate::table::{Dtz, Metric, Stop, TablePosition, Wdl};

/// The search for a [`Report`]. It keeps what is settled from one attempt to the next.
pub struct MoveSearch<P> {
    position: P,
    report: Report,
    /// One bit for each move whose values are final. A list of moves never has as many as 512.
    settled: [u64; 8],
}

impl<P: TablePosition> MoveSearch<P> {
    pub fn new(position: &P, scope: Scope) -> MoveSearch<P> {
        let root = Node::new(position);
        let mut moves = Vec::new();
        if scope.moves {
            let legal = position.legal_moves();
            moves.extend(legal.iter().map(|&mv| MoveReport {
                mv,
                san: SanPlus { san: san(position, mv), suffix: None },
                after: Evaluation::UNKNOWN,
            }));
        }
        let report = Report { position: describe(&root).0, moves, lacks_table: false, scope };
        MoveSearch { position: position.clone(), report, settled: [0; _] }
    }

    /// Settles what can be settled with the bytes at hand.
    pub fn advance(&mut self, tables: &mut impl Lookups) -> Result<(), Stop> {
        let mut siblings = Siblings::default();
        let (root, metric) = (&Node::new(&self.position), self.report.scope.metric);
        let verdict = verdict(tables, root, metric, None);
        let verdict = none_if_missing(tables, verdict, &mut self.report.position.uncovered);
        let verdict = siblings.take(verdict)?.flatten();
        let known = verdict.and_then(|v| wdl::implied_for_children(tables, root, v.wdl));
        // Most moves from a draw need no distance, so reading ahead for one only delays the rest.
        let likely = if verdict.is_some_and(|v| v.wdl == Wdl::Draw) { Metric::Wdl } else { metric };
        // This goes through all moves, so it pays only while none is settled.
        let stored = if known.is_none() && self.report.scope.moves && self.settled == [0; _] {
            tables.wdl_after(root.placement(), self.report.moves.iter().map(|it| it.mv))
        } else {
            MoveValues::NOTHING
        };

        for (number, report) in self.report.moves.iter_mut().enumerate() {
            let (word, bit) = (&mut self.settled[number / 64], 1 << (number % 64));
            if *word & bit != 0 {
                continue;
            }
            let settled = tables.for_move(number, |tables| {
                let (child, mut uncovered) = (root.after(report.mv), None);
                let known = known.or(stored.get(number));
                let (wdl, dtz) = values(tables, &child, metric, likely, known, &mut uncovered)?;
                (report.after, report.san.suffix) = describe(&child);
                (report.after.wdl, report.after.dtz) = (wdl, dtz);
                report.after.uncovered = uncovered;
                *word |= bit;
                Ok(())
            });
            siblings.take(settled)?;
        }

        if let Some(verdict) = verdict {
            let dtz = root_dtz(tables, root, verdict, &mut self.report, &siblings);
            self.report.position.wdl = Some(verdict.wdl);
            self.report.position.dtz = siblings.take(dtz)?.flatten();
        }
        siblings.conclude(())
    }

    /// The report, once [`MoveSearch::advance`] has succeeded.
    pub fn finish(mut self) -> Report {
        self.report.lacks_table = self.report.position.uncovered.is_some()
            || self.report.moves.iter().any(|report| report.after.uncovered.is_some());
        self.report.rank(&self.position);
        self.report
    }
}

/// The root's distance. If the table does not store the root's side to move, this takes the
/// distance from the moves that have just been probed, instead of searching them again.
fn root_dtz<P: TablePosition>(
    tables: &mut impl Lookups,
    root: &Node<P>,
    verdict: Verdict,
    report: &mut Report,
    moves: &Siblings,
) -> Result<Option<Dtz>, Stop> {
    let (scope, uncovered) = (report.scope, &mut report.position.uncovered);
    if scope.metric == Metric::Wdl || !scope.moves {
        return distance(tables, root, scope.metric, verdict, uncovered);
    }
    let stored = dtz::without_search(tables, root, verdict);
    if stored != Ok(None) {
        return none_if_missing(tables, stored, uncovered).map(Option::flatten);
    }
    moves.conclude(())?;
    let mut best = dtz::Best::new(verdict.wdl);
    for MoveReport { after, .. } in report.moves.iter().filter(|m| !m.mv.is_zeroing()) {
        let Some(dtz) = after.dtz else {
            *uncovered = after.uncovered;
            return Ok(None);
        };
        best.offer(dtz, || after.checkmate);
    }
    best.finish(tables, root).map(Some)
}

/// Turns a missing table into `None`, because a report leaves such a value out and does not fail.
/// The cause is copied to `uncovered` at once, before another lookup overwrites it.
#[inline]
fn none_if_missing<T>(
    tables: &impl Lookups,
    result: Result<T, Stop>,
    uncovered: &mut Option<Uncovered>,
) -> Result<Option<T>, Stop> {
    match result {
        Err(Stop::Missing) => {
            *uncovered = Some(tables.uncovered());
            Ok(None)
        }
        other => other.map(Some),
    }
}

/// A position's verdict. If its distance is `likely` to be wanted too, that is read on speculation.
#[inline]
fn verdict<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
    likely: Metric,
    known: Option<Wdl>,
) -> Result<Verdict, Stop> {
    node.check_reach(tables)?;
    match likely {
        Metric::Wdl => wdl::verdict(tables, node, known),
        Metric::Dtz => dtz::verdict(tables, node, known),
    }
}

#[inline]
fn distance<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
    metric: Metric,
    verdict: Verdict,
    uncovered: &mut Option<Uncovered>,
) -> Result<Option<Dtz>, Stop> {
    if metric == Metric::Wdl {
        return Ok((verdict.wdl == Wdl::Draw).then(|| Dtz::zeroing(Wdl::Draw)));
    }
    let dtz = dtz::distance(tables, node, verdict);
    none_if_missing(tables, dtz, uncovered)
}

#[inline]
fn values<P: TablePosition>(
    tables: &mut impl Lookups,
    node: &Node<P>,
    metric: Metric,
    likely: Metric,
    known: Option<Wdl>,
    uncovered: &mut Option<Uncovered>,
) -> Result<(Option<Wdl>, Option<Dtz>), Stop> {
    let verdict = verdict(tables, node, likely, known);
    Ok(match none_if_missing(tables, verdict, uncovered)? {
        Some(verdict) => (Some(verdict.wdl), distance(tables, node, metric, verdict, uncovered)?),
        None => (None, None),
    })
}

/// A move's notation, without its suffix. A move can be ambiguous only if the mover has two pieces
/// of that kind, so only then are the other moves generated.
fn san<P: TablePosition>(position: &P, mv: Move) -> San {
    if position.our(mv.role()).more_than_one() {
        San::from_move(position, mv)
    } else {
        San::disambiguate(mv, &MoveList::new())
    }
}

/// What the board alone says of a position, and the suffix of the move that led to it.
#[inline]
fn describe<P: TablePosition>(node: &Node<P>) -> (Evaluation, Option<Suffix>) {
    let (check, stuck) = (node.is_check(), !node.has_moves());
    let result = node.variant_result();
    let evaluation = Evaluation {
        checkmate: check && stuck,
        stalemate: !check && stuck && !node.position().is_variant_end(),
        variant_win: result == Some(Wdl::Win),
        variant_loss: result == Some(Wdl::Loss),
        insufficient_material: node.is_insufficient_material(),
        ..Evaluation::UNKNOWN
    };
    let suffix = if evaluation.checkmate || evaluation.variant_win || evaluation.variant_loss {
        Some(Suffix::Checkmate)
    } else {
        check.then_some(Suffix::Check)
    };
    (evaluation, suffix)
}
