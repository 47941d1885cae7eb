//! What stays of the labels of an earlier run, which may have had more tables than this one.
//!
//! What this run lacks a table for stays, unless the position is evidently another now. A record
//! is judged field by field, and a position of a game by the one sentence of its note.

use shakmaty::{Position, san::SanPlus, uci::UciMove, variant::VariantPosition};
use syzring_syzygy::probe::CLOCK_LIMIT;

use super::{
    fields::{Field, Gap, Label},
    notes::Note,
};
use crate::{
    reader::{
        beside::{is_absent, whole_number},
        pgn::Game,
    },
    review::Clock,
};

/// The text of each field that says something.
#[derive(Default)]
pub struct Earlier<'a>([Option<&'a [u8]>; Field::ALL.len()]);

impl<'a> Earlier<'a> {
    /// Takes any cell, member or operation of the record.
    pub fn note(&mut self, name: &[u8], value: &'a [u8]) {
        let value = match value.trim_ascii() {
            [b'"', inner @ .., b'"'] => inner,
            plain => plain,
        };
        let is_empty = is_absent(value) || value == b"unknown";
        if let Some(field) = Field::named(name) {
            self.0[field as usize] = (!is_empty).then_some(value);
        }
    }

    /// Those of the `fields` that a `label` which lacks a table should be written to.
    pub fn outdated(
        &self,
        fields: &[Field],
        label: &Label,
        position: &VariantPosition,
    ) -> Vec<Field> {
        let earlier = |field: Field| self.0[field as usize];
        let best = earlier(Field::Best).unwrap_or_default();
        let values = [Field::Category, Field::Wdl, Field::Dtz].into_iter().filter_map(earlier);
        if is_contradicted(values.map(sign), best, label, position) {
            return fields.to_vec();
        }
        let is_known = |field| match field {
            Field::Category => label.is_sure(),
            Field::Wdl => label.wdl.is_some(),
            Field::Dtz => label.dtz.is_some(),
            Field::Best | Field::Error => false,
        };
        let is_same = |field| match (field, earlier(field)) {
            (Field::Category, text) => text == label.category.map(|it| it.name().as_bytes()),
            (Field::Wdl, Some(text)) => whole_number(text) == label.wdl.map(i32::from),
            (Field::Dtz, Some(text)) => whole_number(text) == label.dtz,
            (Field::Best, Some(_)) => words(best).count() <= label.best.len(),
            _ => false,
        };
        let is_decisive = matches!(earlier(Field::Category), Some(b"win" | b"loss"));
        let is_too_slow = is_decisive && is_beyond_clock(earlier(Field::Dtz), position);
        let stays = |field| match field {
            Field::Category if is_too_slow => is_same(field),
            _ => earlier(field).is_some() && (!is_known(field) || is_same(field)),
        };
        let values = || fields.iter().copied().filter(|&field| field != Field::Error);
        let says_more =
            values().all(stays) || values().any(|field| stays(field) && !is_same(field));
        if !says_more {
            return fields.to_vec();
        }
        let has_gap = values().any(|field| !stays(field) && !is_known(field));
        values().filter(|&field| !stays(field)).chain(has_gap.then_some(Field::Error)).collect()
    }
}

/// Keeps what an earlier run knew and this one lacks the tables for, unless the game is
/// evidently another now. Tells whether it kept anything.
pub fn keep_in_note(
    game: &Game,
    labels: &[&Label],
    clock: Clock,
    number: usize,
    note: &mut Note,
    earlier: Note,
) -> bool {
    let (ply, label) = (&game.plies[number], labels[number]);
    let (position, result) = (&ply.position, earlier.result.as_str());
    let sign = match result {
        "" => None,
        _ if result.starts_with("draw") => Some(0),
        _ if result.contains(position.turn().fold_wb("for White", "for Black")) => Some(1),
        _ => Some(-1),
    };
    let best = earlier.best.as_deref().unwrap_or_default().as_bytes();
    let dtz = result.split_once("DTZ ").map(|(_, dtz)| dtz.as_bytes());
    let fits = match label.is_sure() || position.is_game_over() {
        true => result.starts_with(&note.result),
        false => {
            !(clock == Clock::Counts && result.starts_with("win") && is_beyond_clock(dtz, position))
        }
    };
    let agrees = fits && !is_contradicted(sign, best, label, position);
    let before = ply.from.map(|(before, _)| labels[before]);
    let lacks_table_before =
        before.is_some_and(|it| it.lacks_table() || (it.has_open_move && note.held.is_some()));
    // A line with a fault is not judged, so a `$4` in it stays, whoever has put it there.
    if agrees && (!ply.is_sound || lacks_table_before || label.lacks_table()) {
        note.held = earlier.held.or(note.held.take());
    }
    if !agrees || !label.lacks_table() {
        return false;
    }
    note.best = earlier.best.or(note.best.take());
    let says_more = !earlier.result.is_empty() && earlier.result != note.result;
    if says_more {
        // The reason would only say that the result is not known.
        let reason = label.gap.as_ref().map(Gap::to_string);
        note.remarks.retain(|it| Some(it) != reason.as_ref());
        let tag = game.result.map(|tag| tag.to_string());
        let still_wrong = earlier.wrong_tag.filter(|it| Some(it) == tag.as_ref());
        (note.result, note.wrong_tag) = (earlier.result, note.wrong_tag.take().or(still_wrong));
    }
    says_more
}

/// Whether somebody has changed the position since it got values of these `signs`, and these `best`
/// moves.
fn is_contradicted(
    signs: impl IntoIterator<Item = i32>,
    best: &[u8],
    label: &Label,
    position: &VariantPosition,
) -> bool {
    let differs = |wdl| signs.into_iter().any(|sign| sign != i32::from(wdl).signum());
    label.wdl.is_some_and(differs) || words(best).any(|mv| is_illegal(mv, position))
}

/// Whether somebody has changed the clock, so that a win at this distance no longer fits.
fn is_beyond_clock(dtz: Option<&[u8]>, position: &VariantPosition) -> bool {
    let plies = dtz.and_then(whole_number).map_or(0, i32::unsigned_abs);
    position.halfmoves() > 0 && position.halfmoves().saturating_add(plies) > CLOCK_LIMIT
}

fn words(moves: &[u8]) -> impl Iterator<Item = &[u8]> {
    moves.split(|byte| b" ,[]\"'".contains(byte)).filter(|word| !word.is_empty())
}

fn is_illegal(mv: &[u8], position: &VariantPosition) -> bool {
    match UciMove::from_ascii(mv) {
        Ok(uci) => uci.to_move(position).is_err(),
        Err(_) => SanPlus::from_ascii(mv).is_ok_and(|it| it.san.to_move(position).is_err()),
    }
}

fn sign(value: &[u8]) -> i32 {
    match value {
        _ if value.ends_with(b"win") => 1,
        _ if value.ends_with(b"loss") => -1,
        _ => whole_number(value).unwrap_or_default().signum(),
    }
}
