//! Writes a game with a comment on each position of its main line that the tables have.

use std::fmt::Write;

use shakmaty::{Color, KnownOutcome, Position, san::SanPlus, variant::VariantPosition};
use syzring_engine::{Category, Metric, Wdl};

use super::{
    fields::{Field, Fields, Label},
    summary::Summary,
};
use crate::{
    input::{
        entry::Place,
        reader::pgn::{Game, NOTE_PREFIX, Ply, Spot},
    },
    query::review,
};

pub struct Review<'a> {
    pub text: &'a [u8],
    pub game: &'a Game,
    /// One for each of the game's plies.
    pub labels: &'a [&'a Label],
    pub fields: &'a Fields,
}

impl Review<'_> {
    pub fn count(&self, place: Place, summary: &mut Summary) {
        let Review { text, game, labels, .. } = self;
        labels.iter().for_each(|label| summary.count(label, place));
        summary.games += u64::from(game.is_game);
        let slips = labels.iter().filter(|label| label.held.is_some()).count() as u64;
        summary.slips += slips;
        summary.games_with_slips += u64::from(slips > 0);
        if let Some((bad, at)) = game.fault.as_ref().filter(|_| !game.is_of_other_variant) {
            summary.fail(place.after(&text[..*at]), bad);
        }
        if let (Some(tag), Some(label), Some(ply)) =
            (self.wrong_result(), labels.last(), game.plies.last())
        {
            summary.contradict(place, tag, &self.result(label, &ply.position));
        }
    }

    /// The Result tag, if the game's last position cannot have that result.
    fn wrong_result(&self) -> Option<KnownOutcome> {
        let Game { plies, result, fault, .. } = self.game;
        let (tag, label) = (result.filter(|_| fault.is_none())?, self.labels.last()?);
        let last = &plies.last()?.position;
        let is_same =
            |it: &&Ply| it.position.board() == last.board() && it.position.turn() == last.turn();
        let is_possible = match (last.outcome().known(), tag.winner()) {
            (Some(outcome), _) => outcome == tag,
            (None, None) if plies.iter().filter(is_same).count() >= 3 => true,
            (None, winner) => {
                let score = winner.map_or(0, |winner| if winner == last.turn() { 1 } else { -1 });
                review::prospects(label.category?, label.wdl, self.fields.scope.metric)
                    .contains(&score)
            }
        };
        (!is_possible).then_some(tag)
    }

    /// As in `win for White, DTZ 9`. Empty if the result is not known.
    fn result(&self, label: &Label, position: &VariantPosition) -> String {
        let for_side = |side: Color| side.fold_wb("for White", "for Black");
        match position.outcome().known().map(KnownOutcome::winner) {
            Some(Some(side)) if position.is_checkmate() => {
                return format!("win {} by checkmate", for_side(side));
            }
            Some(Some(side)) => return format!("win {}", for_side(side)),
            Some(None) if position.is_stalemate() => return "draw by stalemate".into(),
            _ => {}
        }
        let category = match label.wdl.filter(|_| self.fields.scope.metric == Metric::Wdl) {
            Some(Wdl::Win) => Category::Win,
            Some(Wdl::Loss) => Category::Loss,
            _ => label.category.unwrap_or(Category::Unknown),
        };
        let mut words = match category {
            Category::Unknown => return String::new(),
            Category::Draw => return "draw".into(),
            _ if category < Category::Draw => {
                format!("{} {}", -category, for_side(!position.turn()))
            }
            _ => format!("{category} {}", for_side(position.turn())),
        };
        if let Some(dtz) = label.dtz.filter(|_| self.fields.has(Field::Dtz)) {
            let _ = write!(words, ", DTZ {}", dtz.abs());
        }
        words
    }

    pub fn write(&self, out: &mut Vec<u8>) {
        let Review { text, game, labels, .. } = self;
        let mut notes = Vec::new();
        for (number, (ply, label)) in game.plies.iter().zip(*labels).enumerate() {
            let held = number.checked_sub(1).and_then(|before| labels[before].held.as_deref());
            let mut clauses = vec![self.result(label, &ply.position)];
            // To give the reason at every move would bury the game.
            let is_last = number + 1 == labels.len();
            clauses.extend(label.gap.iter().filter(|_| is_last).map(ToString::to_string));
            clauses.extend(
                held.filter(|it| !it.is_empty()).map(|it| format!("{} would have held", list(it))),
            );
            if !label.best.is_empty() {
                clauses.push(format!(
                    "best is {}",
                    list(&Vec::from_iter(label.best.iter().map(|it| it.1)))
                ));
            }
            notes.push((&ply.spot, held.is_some(), clauses));
        }
        let fault = game.fault.as_ref().map(|(bad, _)| format!("not read further: {bad}"));
        if let Some(clause) =
            fault.or(self.wrong_result().map(|tag| format!("the Result tag says {tag}")))
        {
            match notes.last_mut() {
                Some((_, _, clauses)) => clauses.push(clause),
                None => notes.push((&game.end, false, vec![clause])),
            }
        }

        let mut done = 0;
        for (Spot { move_end, has_blunder_mark, note }, is_slip, mut clauses) in notes {
            if let Some(end) = move_end.filter(|_| is_slip && !has_blunder_mark) {
                out.extend_from_slice(&text[std::mem::replace(&mut done, end)..end]);
                out.extend_from_slice(b" $4");
            }
            clauses.retain(|clause| !clause.is_empty());
            if clauses.is_empty() {
                continue;
            }
            // Only its last full stop may end the sentence, and only its brace the comment.
            let sentence = clauses.join("; ").replace(['{', '}'], "").replace(". ", ".");
            let (before, after) = match move_end {
                _ if !note.is_empty() => ("", ""),
                Some(_) => (" ", ""),
                None if note.start == text.len() || text[note.start].is_ascii_whitespace() => {
                    (" ", "")
                }
                None => ("", " "),
            };
            out.extend_from_slice(&text[done..note.start]);
            out.extend_from_slice(format!("{before}{NOTE_PREFIX}{sentence}.}}{after}").as_bytes());
            done = note.end;
            // Some programs read no line of more than 255 bytes, so the next move begins another.
            if let (true, [b' ', b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'h', ..]) =
                (note.is_empty(), &text[done..])
            {
                out.extend_from_slice(line_ending(text));
                done += 1;
            }
        }
        out.extend_from_slice(&text[done..]);
    }
}

/// As in `Ke5, Kd6 or Kf6`.
fn list(moves: &[SanPlus]) -> String {
    let names = Vec::from_iter(moves.iter().map(SanPlus::to_string));
    match names.as_slice() {
        [others @ .., last] if !others.is_empty() => format!("{} or {last}", others.join(", ")),
        _ => names.concat(),
    }
}

fn line_ending(text: &[u8]) -> &[u8] {
    match memchr::memchr2(b'\n', b'\r', text).map(|at| &text[at..]) {
        Some([b'\r', b'\n', ..]) => b"\r\n",
        Some([b'\r', ..]) => b"\r",
        _ => b"\n",
    }
}
