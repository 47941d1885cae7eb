//! What a record says of its position outside the FEN: in other columns, members, operations or
//! parameters.
//!
//! A value is taken if its name leaves no doubt. If it only might change the answer, the record is
//! refused.

use std::borrow::Cow;

use memchr::memmem;
use shakmaty::{Color, Position, variant::VariantPosition};
use syzring_engine::Variant;

use super::{
    bytes::{SEPARATORS, letters, quoted},
    error::BadRecord,
    labels, variant,
};

pub(super) type ReadPosition = fn(&[u8], Variant) -> Result<VariantPosition, BadRecord>;

/// What a value is, going by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Variant,
    /// Whether the position is of this variant.
    IsOf(Variant),
    Clock,
    /// It may as well be a player's time, or the number of the ply.
    PerhapsClock,
    Side,
    IsToMove(Color),
    /// The right to castle, or to take en passant.
    Rights,
    /// A player may be called Atomic.
    Player,
    /// The record's number, or our own label.
    Irrelevant,
    Unknown,
}

impl Meaning {
    pub fn of(name: &[u8]) -> Meaning {
        if labels::is_ours(name) {
            return Meaning::Irrelevant;
        }
        let letters = letters(name);
        match &*letters {
            b"variantid" => Meaning::Variant,
            b"sideid" | b"turnid" | b"colorid" | b"colourid" | b"playerid" => Meaning::Unknown,
            [.., b'i', b'd'] | b"index" | b"unnamed0" => Meaning::Irrelevant,
            b"white" | b"black" | b"whitename" | b"blackname" | b"winner" => Meaning::Player,
            b"variant" | b"variantkey" | b"variantname" | b"gamevariant" | b"chessvariant"
            | b"ucivariant" => Meaning::Variant,
            b"atomic" | b"isatomic" => Meaning::IsOf(Variant::Atomic),
            b"antichess" | b"isantichess" => Meaning::IsOf(Variant::Antichess),
            b"turn" | b"stm" | b"tomove" | b"sidetomove" | b"activecolor" => Meaning::Side,
            b"whitetomove" => Meaning::IsToMove(Color::White),
            b"blacktomove" => Meaning::IsToMove(Color::Black),
            b"halfmoveclock" | b"hmvc" | b"rule50" | b"rule50count" | b"fiftymoveclock"
            | b"fiftymovecounter" | b"50moveclock" | b"50movecounter" => Meaning::Clock,
            b"clock" | b"hm" | b"hmc" | b"r50" | b"50mr" | b"move50" | b"drawcounter" => {
                Meaning::PerhapsClock
            }
            b"ep" | b"epsquare" => Meaning::Rights,
            longer => longer.windows(5).find_map(Meaning::of_part).unwrap_or(Meaning::Unknown),
        }
    }

    /// Five letters anywhere in a name, as in `plies_since_capture`. JSON has its names in every
    /// record, so this must be quick.
    fn of_part(letters: &[u8]) -> Option<Meaning> {
        match letters {
            b"halfm" | b"fifty" | b"50mov" | b"ule50" | b"nopro" => Some(Meaning::PerhapsClock),
            // Plies since a capture, and reversible plies or moves.
            b"since" | b"blepl" | b"blemo" => Some(Meaning::PerhapsClock),
            b"playe" | b"usern" | b"oppon" => Some(Meaning::Player),
            b"castl" | b"ssant" => Some(Meaning::Rights),
            _ => None,
        }
    }
}

/// The text of a position with what the `others` add to it, and its variant. `read` is
/// what will be given that text.
pub fn complete<'a, T: AsRef<[u8]>>(
    mut text: Cow<'a, [u8]>,
    others: impl Iterator<Item = (Meaning, T)>,
    default: Variant,
    read: ReadPosition,
) -> Result<(Cow<'a, [u8]>, Variant), BadRecord> {
    let mut found = Found::of_fen(&text);
    for (meaning, value) in others {
        let value = value.as_ref();
        let is_telling = !matches!(meaning, Meaning::Variant | Meaning::Irrelevant);
        if found.fields == 1 && is_telling && !is_absent(value) {
            return Err(doubt("the board lacks the side to move, which may stand", value));
        }
        found.take(meaning, value)?;
    }
    if has_words(&text) {
        let mut is_quoted = false;
        let ends_part = |byte: &u8| {
            is_quoted ^= *byte == b'"';
            !is_quoted && SEPARATORS.contains(byte)
        };
        let mut parts = text.split(ends_part).map(named_part);
        parts.try_for_each(|(meaning, value)| found.take(meaning, value))?;
    }
    let variant = match (found.variant, found.mentioned) {
        (None, Some((variant, text))) if variant != Some(default) => {
            let advice = "say which it is in a column named variant";
            return Err(BadRecord(format!("{text} may be the variant; {advice}")));
        }
        (named, _) => named.unwrap_or(default),
    };
    if let Some(clock) = found.clock {
        let has_clock = |text: &[u8]| read(text, variant).map(|it| it.halfmoves() == clock);
        if has_clock(&text) == Ok(false) {
            let rights = " - -".get(2 * found.fields.saturating_sub(2)..).unwrap_or_default();
            text.to_mut().extend(format!("{rights} {clock} 1").bytes());
            if has_clock(&text) != Ok(true) {
                let value = clock.to_string();
                return Err(doubt(
                    "the FEN does not have the halfmove clock that stands",
                    value.as_bytes(),
                ));
            }
        }
    }
    Ok((text, variant))
}

fn doubt(problem: &str, value: &[u8]) -> BadRecord {
    BadRecord(format!("{problem} beside it as {}; put that into the FEN", quoted(value)))
}

#[derive(Default)]
struct Found {
    /// How many fields the FEN has, up to the halfmove clock. 0 without a board.
    fields: usize,
    turn: Option<Color>,
    clock: Option<u32>,
    variant: Option<Variant>,
    /// One besides standard chess, in a place that may as well have a theme.
    mentioned: Option<(Option<Variant>, String)>,
}

impl Found {
    /// The FEN may have been pasted in any way.
    fn of_fen(text: &[u8]) -> Found {
        let Some(last_rank) = memchr::memchr_iter(b'/', text).nth(6) else {
            return Found::default();
        };
        let is_gap = |byte: &u8| matches!(byte, b' ' | b'\t' | b'_' | b'+' | b'%' | 0xa0);
        let words = text[last_rank..].split(is_gap);
        let words: arrayvec::ArrayVec<_, 5> = words.filter(|it| !it.is_empty()).take(5).collect();
        let lacks_clock = words
            .get(4)
            .is_some_and(|word| !word[0].is_ascii_digit() && memmem::find(text, b"hmvc").is_none());
        let turn = words.get(1).and_then(|word| side(word));
        Found { fields: words.len() - usize::from(lacks_clock), turn, ..Found::default() }
    }

    fn take(&mut self, meaning: Meaning, value: &[u8]) -> Result<(), BadRecord> {
        let lacks_clock = (2..=4).contains(&self.fields);
        let contradicts = |side: Option<Color>| side.is_some() && self.turn == side.map(|it| !it);
        let problem = match meaning {
            _ if is_absent(value) => None,
            Meaning::Variant => {
                let variant = variant::named(value)?;
                if self.variant.replace(variant).is_some_and(|other| other != variant) {
                    return Err(BadRecord("the record names two variants".into()));
                }
                None
            }
            Meaning::IsOf(variant) if truth(value) == Some(true) => {
                self.mentioned = Some((Some(variant), variant.name().into()));
                None
            }
            Meaning::Unknown => {
                if let Some(other) = variant::mentioned(value) {
                    self.mentioned = Some((other.ok(), quoted(value.trim_ascii())));
                }
                None
            }
            Meaning::Clock => match whole_number(value).and_then(|it| u32::try_from(it).ok()) {
                Some(clock) => self.clock.replace(clock).is_some_and(|other| other != clock),
                None => lacks_clock,
            }
            .then_some("the FEN lacks the halfmove clock, which may stand"),
            Meaning::PerhapsClock
                if lacks_clock && matches!(whole_number(value), Some(1..=150)) =>
            {
                Some("the FEN lacks the halfmove clock, which may stand")
            }
            Meaning::Side if contradicts(side(value)) => Some("another side to move stands"),
            Meaning::IsToMove(side) if contradicts(truth(value).map(|it| side ^ !it)) => {
                Some("another side to move stands")
            }
            Meaning::Rights if (2..=3).contains(&self.fields) && truth(value) != Some(false) => {
                Some("the FEN lacks the castling or en passant rights that stand")
            }
            _ => None,
        };
        problem.map_or(Ok(()), |problem| Err(doubt(problem, value)))
    }
}

/// Whether there is more than a FEN and numbers. No FEN has these letters, and few words lack them.
pub(super) fn has_words(text: &[u8]) -> bool {
    text.iter().fold(false, |has, byte| has | matches!(byte | 32, b'i' | b'l' | b'o' | b't'))
}

/// What a part of a line says, such as `variant "atomic"` or `rule50=95`. In the first part, that
/// follows the FEN. Prose says nothing.
fn named_part(part: &[u8]) -> (Meaning, &[u8]) {
    let part = part.trim_ascii();
    let quote = memchr::memchr(b'"', part);
    let start = quote.or(memchr::memrchr2(b' ', b'=', part)).unwrap_or(0);
    let (before, value) = (part[..start].trim_ascii_end(), &part[start..]);
    let value = value.strip_prefix(b"=").unwrap_or(value).trim_ascii_start();
    let (has_fen, name) = (before.contains(&b'/'), before.rsplit(|&byte| byte == b' ').next());
    match Meaning::of(name.filter(|_| has_fen).unwrap_or(before)) {
        Meaning::Unknown if quote.is_some() && start > 0 => (Meaning::Irrelevant, value),
        Meaning::Unknown if !has_fen => (Meaning::Unknown, part),
        meaning => (meaning, value),
    }
}

fn side(value: &[u8]) -> Option<Color> {
    match &*letters(value) {
        b"w" | b"white" => Some(Color::White),
        b"b" | b"black" => Some(Color::Black),
        _ => None,
    }
}

fn truth(value: &[u8]) -> Option<bool> {
    match &*letters(value) {
        b"1" | b"t" | b"true" | b"yes" => Some(true),
        b"0" | b"f" | b"false" | b"no" => Some(false),
        _ => None,
    }
}

/// Whether a value is what some program writes for none.
pub fn is_absent(value: &[u8]) -> bool {
    matches!(value, b"" | b"-" | b"?" | b"null" | b"None" | b"NaN" | b"nan" | b"NA" | b"[]")
}

/// Programs write 95 as `95.0`, `95,00` or `9.5e+01` too.
pub fn whole_number(value: &[u8]) -> Option<i32> {
    let number: f64 = str::from_utf8(value).ok()?.replace(',', ".").parse().ok()?;
    (number.fract() == 0.0).then_some(number as i32)
}
