//! The DTZ-optimal line, one move at a time.

use std::cmp::Reverse;

use shakmaty::{Move, san::SanPlus};

use super::{
    Lookups, Mainline, Node, Siblings, Step, dtz, ranking::CLOCK_LIMIT, verdict::Verdict, wdl,
};
use crate::table::{Dtz, Stop, TablePosition, Wdl};

struct Candidate<P> {
    mv: Move,
    position: P,
    wins_at_once: bool,
    verdict: Option<Verdict>,
    dtz: Option<Dtz>,
}

impl<P: TablePosition> Candidate<P> {
    /// Ranks the move by all that counts before its distance. Lower is better.
    ///
    /// The result comes first, then whether the move wins at once. After that the winner prefers a
    /// zeroing move, and the loser prefers any other.
    fn class(&self) -> Option<(Wdl, bool, bool)> {
        let wdl = self.verdict?.wdl;
        Some((wdl, !self.wins_at_once, self.mv.is_zeroing() != (wdl < Wdl::Draw)))
    }
}

/// The search for a [`Mainline`]. It keeps what is settled from one attempt to the next.
pub struct LineSearch<P> {
    position: P,
    wdl: Wdl,
    candidates: Vec<Candidate<P>>,
    line: Mainline,
}

impl<P: TablePosition> LineSearch<P> {
    /// Starts a line. While the position's own values are pending, the lookups for its first move
    /// are made on speculation.
    pub fn start(tables: &mut impl Lookups, position: &P) -> Result<LineSearch<P>, Stop> {
        let node = &Node::new(position);
        node.check_reach(tables)?;
        let verdict = dtz::verdict(tables, node, None);
        let values = verdict.and_then(|v| Ok((v.wdl, dtz::distance(tables, node, v)?)));
        if values == Err(Stop::Pending) {
            tables.speculate(|tables| {
                for candidate in candidates(position) {
                    let _ = wdl::verdict(tables, &Node::new(&candidate.position), None);
                }
            });
        }
        let (wdl, dtz) = values?;
        let line = Mainline { dtz, steps: Vec::new(), winner: None };
        Ok(LineSearch { position: position.clone(), wdl, candidates: candidates(position), line })
    }

    /// Whether there is another move to find.
    pub fn continues(&self) -> bool {
        self.line.dtz.plies != 0
            && !self.candidates.is_empty()
            && self.position.halfmoves() < CLOCK_LIMIT
    }

    /// Finds the next move and plays it.
    pub fn advance(&mut self, tables: &mut impl Lookups) -> Result<(), Stop> {
        let mut siblings = Siblings::default();
        let node = Node::new(&self.position);
        let known = wdl::implied_for_children(tables, &node, self.wdl);
        let numbered = self.candidates.iter_mut().enumerate();
        for (number, Candidate { position, verdict, .. }) in
            numbered.filter(|c| c.1.verdict.is_none())
        {
            let found =
                tables.for_move(number, |tables| dtz::verdict(tables, &Node::new(position), known));
            *verdict = siblings.take(found)?;
        }

        let best = self.candidates.iter().filter_map(Candidate::class).min();
        // While verdicts are pending, go ahead only with moves that keep the result.
        let Some(best) = best.filter(|best| !siblings.pending || best.0 <= -self.wdl) else {
            return Err(Stop::Pending);
        };
        let complete = tables.is_complete(node.material);
        let numbered = self.candidates.iter_mut().enumerate();
        for (number, candidate) in numbered.filter(|c| c.1.dtz.is_none()) {
            if let Some(verdict) = candidate.verdict.filter(|verdict| verdict.wdl == best.0)
                && (!complete || candidate.class() == Some(best))
            {
                let node = &Node::new(&candidate.position);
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
        let san = SanPlus::from_move(self.position.clone(), chosen.mv);
        self.line.steps.push(Step { mv: chosen.mv, san, dtz });
        (self.position, self.wdl) = (chosen.position.clone(), best.0);
        self.candidates = candidates(&self.position);
        Ok(())
    }

    pub fn finish(self) -> Mainline {
        Mainline { winner: self.position.outcome().winner(), ..self.line }
    }
}

fn candidates<P: TablePosition>(before: &P) -> Vec<Candidate<P>> {
    let candidate = |&mv| {
        let mut position = before.clone();
        position.play_unchecked(mv);
        let node = Node::new(&position);
        let wins_at_once = node.is_checkmate() || node.variant_result() == Some(Wdl::Loss);
        Candidate { mv, position, wins_at_once, verdict: None, dtz: None }
    };
    before.legal_moves().iter().map(candidate).collect()
}
