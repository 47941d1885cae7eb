//! The DTZ-optimal line, one move at a time.

use std::cmp::Reverse;

use shakmaty::{Move, san::SanPlus};

use super::{
    Lookups, Mainline, Node, Siblings, Step, dtz,
    ranking::CLOCK_LIMIT,
    wdl::{self, Verdict},
};
use crate::table::{Dtz, Stop, TablePosition, Wdl};

struct Candidate<P> {
    mv: Move,
    node: Node<P>,
    verdict: Option<Verdict>,
    dtz: Option<Dtz>,
}

impl<P: TablePosition> Candidate<P> {
    fn wins_at_once(&self) -> bool {
        self.node.is_checkmate() || self.node.variant_result() == Some(Wdl::Loss)
    }

    /// Ranks the move by all that counts before its distance. Lower is better.
    ///
    /// The result comes first, then whether the move wins at once. After that the winner prefers a
    /// zeroing move, and the loser prefers any other.
    fn class(&self) -> Option<(Wdl, bool, bool)> {
        let wdl = self.verdict?.wdl;
        Some((wdl, !self.wins_at_once(), self.mv.is_zeroing() != (wdl < Wdl::Draw)))
    }
}

/// The search for a [`Mainline`]. It keeps what is settled from one attempt to the next.
pub struct LineSearch<P> {
    node: Node<P>,
    wdl: Wdl,
    candidates: Vec<Candidate<P>>,
    line: Mainline,
}

impl<P: TablePosition> LineSearch<P> {
    /// Starts a line. While the position's own values are pending, the lookups for its first move
    /// are made on speculation.
    pub fn start(tables: &mut impl Lookups, node: &Node<P>) -> Result<LineSearch<P>, Stop> {
        node.check_reach(tables)?;
        let verdict = dtz::verdict(tables, node, None);
        let values = verdict.and_then(|v| Ok((v.wdl, dtz::distance(tables, node, v)?)));
        if values == Err(Stop::Pending) {
            tables.speculate(|tables| {
                for candidate in candidates(node) {
                    let _ = wdl::verdict(tables, &candidate.node, None);
                }
            });
        }
        let (wdl, dtz) = values?;
        let line = Mainline { dtz, steps: Vec::new(), winner: None };
        Ok(LineSearch { node: node.clone(), wdl, candidates: candidates(node), line })
    }

    /// Whether there is another move to find.
    pub fn continues(&self) -> bool {
        self.line.dtz.plies != 0
            && !self.candidates.is_empty()
            && self.node.position.halfmoves() < CLOCK_LIMIT
    }

    /// Finds the next move and plays it.
    pub fn advance(&mut self, tables: &mut impl Lookups) -> Result<(), Stop> {
        let mut siblings = Siblings::default();
        let known = wdl::implied_for_children(tables, &self.node, self.wdl);
        let numbered = self.candidates.iter_mut().enumerate();
        for (number, Candidate { node, verdict, .. }) in numbered.filter(|c| c.1.verdict.is_none())
        {
            let found = tables.for_move(number, |tables| dtz::verdict(tables, node, known));
            *verdict = siblings.take(found)?;
        }

        let best = self.candidates.iter().filter_map(Candidate::class).min();
        // While verdicts are pending, go ahead only with moves that keep the result.
        let Some(best) = best.filter(|best| !siblings.pending || best.0 <= -self.wdl) else {
            return Err(Stop::Pending);
        };
        let complete = tables.is_complete(self.node.material);
        let numbered = self.candidates.iter_mut().enumerate();
        for (number, candidate) in numbered.filter(|c| c.1.dtz.is_none()) {
            if let Some(verdict) = candidate.verdict.filter(|verdict| verdict.wdl == best.0)
                && (!complete || candidate.class() == Some(best))
            {
                let node = &candidate.node;
                let dtz = tables.for_move(number, |tables| dtz::distance(tables, node, verdict));
                candidate.dtz = siblings.take(dtz)?;
            }
        }
        siblings.conclude(())?;

        let (chosen, dtz) = (self.candidates.iter())
            .filter(|candidate| candidate.class() == Some(best))
            .filter_map(|candidate| Some((candidate, candidate.dtz?)))
            .min_by_key(|(_, dtz)| Reverse(dtz.plies))
            .expect("the best class has a move, and nothing is pending");
        let san = SanPlus::from_move(self.node.position.clone(), chosen.mv);
        self.line.steps.push(Step { mv: chosen.mv, san, dtz });
        (self.node, self.wdl) = (chosen.node.clone(), best.0);
        self.candidates = candidates(&self.node);
        Ok(())
    }

    pub fn finish(self) -> Mainline {
        Mainline { winner: self.node.position.outcome().winner(), ..self.line }
    }
}

fn candidates<P: TablePosition>(node: &Node<P>) -> Vec<Candidate<P>> {
    let candidate = |&mv| Candidate { mv, node: node.after(mv), verdict: None, dtz: None };
    node.position.legal_moves().iter().map(candidate).collect()
}
