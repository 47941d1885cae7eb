//! Which positions a source is asked about, and how its answers get into a report.

use shakmaty::{Move, Position};
use syzring_engine::{Evaluation, Report, Scope};

/// The position itself, and then each move that `scope` asks for with the position after it.
pub fn wanted<P: Position + Clone>(
    root: &P,
    scope: Scope,
) -> impl Iterator<Item = (Option<Move>, P)> {
    let moves = scope.moves.then(|| root.legal_moves()).into_iter().flatten();
    [None].into_iter().chain(moves.map(Some)).map(|mv| {
        let mut position = root.clone();
        if let Some(mv) = mv {
            position.play_unchecked(mv);
        }
        (mv, position)
    })
}

/// The distances from one source, each with the move that leads to its position. `None` stands for
/// the probed position itself.
#[derive(Default)]
pub struct Distances(pub Vec<(Option<Move>, i32)>);

impl Distances {
    pub fn fill(&self, report: &mut Report, field: impl Fn(&mut Evaluation) -> &mut Option<i32>) {
        let find = |mv| self.0.iter().find(|known| known.0 == mv).map(|known| known.1);
        *field(&mut report.position) = find(None);
        for child in &mut report.moves {
            *field(&mut child.after) = find(Some(child.mv));
        }
    }
}
