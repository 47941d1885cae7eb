//! Writes a game with a note on each position that the tables have.

use std::{collections::BTreeMap, fmt::Write};

use shakmaty::{Color, KnownOutcome, Position, san::SanPlus, variant::VariantPosition};
use syzring_engine::Category;

use super::{
    earlier::keep_in_note,
    fields::{Field, Fields, Gap, Label},
    notes::{self, NOT_LOOKED_UP, NOT_READ, Note, Subject},
    summary::{Summary, Tally},
};
use crate::{
    location::Location,
    reader::pgn::{Fault, Game, Ply},
    review,
};

/// The notes of this run by their spots, each with its ply if it has one.
type Notes = BTreeMap<usize, (Note, Option<usize>)>;

pub struct Review<'a> {
    pub text: &'a [u8],
    pub game: &'a Game,
    /// One for each of the game's plies.
    pub labels: &'a [&'a Label],
    pub fields: &'a Fields,
}

impl Review<'_> {
    pub fn write(&self, location: Location, summary: &mut Summary, out: &mut Vec<u8>) {
        let Review { text, game, labels, .. } = self;
        let wrong_result = self.wrong_result();
        let kept = self.write_notes(self.notes(wrong_result), out);
        labels.iter().for_each(|label| summary.count(label, location));
        let slips = || game.plies.iter().filter(|ply| self.held(ply).is_some());
        let in_main_line = slips().filter(|ply| ply.is_main).count();
        let is_beyond = kept == 0 && labels.iter().all(|label| label.wdl.is_none());
        for (tally, count) in [
            (Tally::Kept, kept),
            (Tally::Games, game.is_game.into()),
            (Tally::Slips, in_main_line),
            (Tally::GamesWithSlips, (in_main_line > 0).into()),
            (Tally::SlipsInVariations, slips().count() - in_main_line),
            (Tally::OtherVariants, game.is_of_other_variant.into()),
            (Tally::BrokenGames, (game.fault.is_some() && !game.is_of_other_variant).into()),
            (Tally::GamesBeyondTables, (game.is_game && game.fault.is_none() && is_beyond).into()),
            (Tally::BrokenVariations, game.faults_in_variations.len()),
        ] {
            summary[tally] += count as u64;
        }
        let mut last = (location, 0);
        for Fault { why, at, .. } in self.faults().filter(|_| !game.is_of_other_variant) {
            let (from, done) = if *at < last.1 { (location, 0) } else { last };
            last = (from.after(&text[done..*at]), *at);
            summary.fail(last.0, why);
        }
        if let Some((last, tag)) = wrong_result {
            summary.contradict(
                location,
                tag,
                &self.result(labels[last], &game.plies[last].position),
            );
        }
    }

    fn faults(&self) -> impl Iterator<Item = &Fault> {
        self.game.faults_in_variations.iter().chain(&self.game.fault)
    }

    /// If the move to this ply is a slip, those that would not have been.
    fn held(&self, ply: &Ply) -> Option<&[SanPlus]> {
        let (before, played) = ply.from.filter(|_| ply.is_sound)?;
        self.labels[before].slips.iter().find(|slip| slip.played == played).map(|slip| &*slip.held)
    }

    /// The last ply and the Result tag, if that position cannot have that result.
    fn wrong_result(&self) -> Option<(usize, KnownOutcome)> {
        let game = self.game;
        let tag = game.result.filter(|_| game.fault.is_none())?;
        let (number, Ply { position: last, .. }) = game.main_line().last()?;
        let is_same = |(_, it): &(_, &Ply)| {
            it.position.board() == last.board() && it.position.turn() == last.turn()
        };
        let is_possible = match (last.outcome().known(), tag.winner()) {
            (Some(outcome), _) => outcome == tag,
            (None, None) if game.main_line().filter(is_same).count() >= 3 => true,
            (None, winner) => {
                let score = winner.map_or(0, |winner| if winner == last.turn() { 1 } else { -1 });
                review::prospects(self.labels[number].category?).contains(&score)
            }
        };
        (!is_possible).then_some((number, tag))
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
        let mut words = match label.category.unwrap_or(Category::Unknown) {
            Category::Unknown => return String::new(),
            Category::Draw => return "draw".into(),
            lost if lost < Category::Draw => format!("{} {}", -lost, for_side(!position.turn())),
            won => format!("{won} {}", for_side(position.turn())),
        };
        if let Some(dtz) = label.dtz.filter(|_| self.fields.has(Field::Dtz)) {
            let _ = write!(words, ", DTZ {}", dtz.abs());
        }
        words
    }

    fn notes(&self, wrong_result: Option<(usize, KnownOutcome)>) -> Notes {
        let Review { game, labels, .. } = self;
        let mut goes_on = vec![false; labels.len()];
        game.plies.iter().filter_map(|ply| ply.from).for_each(|(before, _)| goes_on[before] = true);
        let note = |(number, ply): (usize, &Ply)| {
            let label = labels[number];
            let tag = wrong_result.filter(|it| it.0 == number);
            // To give the reason at every move would bury the game.
            let reason = label
                .gap
                .as_ref()
                .filter(|_| !goes_on[number] && !ply.position.is_game_over())
                .map(|gap| match gap {
                    Gap::Uncovered(why) => why.to_string(),
                    failure => format!("{NOT_LOOKED_UP} {failure}"),
                });
            let note = Note {
                result: self.result(label, &ply.position),
                held: self
                    .held(ply)
                    .map(|moves| list(moves.iter()).unwrap_or("another move".into())),
                best: list(label.best.iter().map(|(_, san)| san)),
                wrong_tag: tag.map(|(_, tag)| tag.to_string()),
                remarks: reason.into_iter().collect(),
            };
            (ply.spot, (note, Some(number)))
        };
        let mut notes = BTreeMap::from_iter(game.plies.iter().enumerate().map(note));
        for Fault { why, spot, .. } in self.faults() {
            notes.entry(*spot).or_default().0.remarks.push(format!("{NOT_READ} {why}"));
        }
        notes
    }

    /// Returns how many notes of an earlier run were kept for lack of tables.
    fn write_notes(&self, new: Notes, out: &mut Vec<u8>) -> usize {
        let Review { text, game, labels, fields } = self;
        if game.has_odd_brace {
            out.extend_from_slice(text);
            return 0;
        }
        let (mut done, mut kept, line_ending) = (game.start, 0, line_ending(text));
        out.extend_from_slice(&text[..done]);
        for (spot, (mut note, ply)) in new {
            out.extend(notes::remove(text, done..spot, done == game.start).0);
            let is_start = spot == game.start;
            let subject = if is_start { Subject::Start } else { Subject::Move(&text[..spot]) };
            done = spot + notes::remarks_len(&text[spot..]);
            let (remarks, earlier) = notes::remove(text, spot..done, is_start);
            if let (Some(ply), Some(earlier)) = (ply, earlier) {
                kept +=
                    usize::from(keep_in_note(game, labels, fields.clock, ply, &mut note, earlier));
            }
            notes::insert(&note, subject, (&remarks, done == text.len()), line_ending, out);
        }
        // What comes after a fault may be right, and is left for the run after the mend.
        match game.fault {
            Some(_) => out.extend_from_slice(&text[done..]),
            None => out.extend(notes::remove(text, done..text.len(), done == game.start).0),
        }
        kept
    }
}

/// As in `Ke5, Kd6 or Kf6`.
fn list<'a>(moves: impl Iterator<Item = &'a SanPlus>) -> Option<String> {
    match Vec::from_iter(moves.map(SanPlus::to_string)).as_slice() {
        [] => None,
        [only] => Some(only.clone()),
        [others @ .., last] => Some(format!("{} or {last}", others.join(", "))),
    }
}

fn line_ending(text: &[u8]) -> &[u8] {
    match memchr::memchr2(b'\n', b'\r', text).map(|at| &text[at..]) {
        Some([b'\r', b'\n', ..]) => b"\r\n",
        Some([b'\r', ..]) => b"\r",
        _ => b"\n",
    }
}
