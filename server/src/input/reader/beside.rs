//! What a record says of its position outside the FEN: in other columns, members or parameters.
//!
//! A value is taken if its name leaves no doubt. If it only might change the answer, the record is
//! refused.

use std::borrow::Cow;

use memchr::memmem;
use shakmaty::Position;
use syzring_engine::Variant;

use super::{
    BadRecord, labels, letters,
    line::{self, SEPARATORS},
    quoted, variant,
};

/// What a value is, going by its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Variant,
    Clock,
    /// It may as well be a player's time, or the number of the ply.
    PerhapsClock,
    /// The right to castle, or to take en passant.
    Rights,
    Label,
    Unknown,
}

impl Meaning {
    pub fn of(name: &[u8]) -> Meaning {
        let Some(letters) = letters(name) else { return Meaning::Unknown };
        let has = |parts: &[&str]| {
            parts.iter().any(|part| letters.windows(part.len()).any(|it| it == part.as_bytes()))
        };
        match &*letters {
            _ if name.starts_with(labels::PREFIX.as_bytes()) => Meaning::Label,
            b"variant" | b"variantkey" | b"variantname" | b"gamevariant" | b"chessvariant"
            | b"ucivariant" => Meaning::Variant,
            b"halfmoveclock" | b"hmvc" | b"rule50" | b"rule50count" | b"fiftymoveclock"
            | b"fiftymovecounter" | b"50moveclock" | b"50movecounter" => Meaning::Clock,
            b"clock" | b"hm" | b"hmc" | b"r50" => Meaning::PerhapsClock,
            b"ep" | b"epsquare" => Meaning::Rights,
            // Most names are too short for the searches below.
            short if short.len() < 5 => Meaning::Unknown,
            _ if has(&["halfmove", "fifty", "50move", "rule50", "progress", "since"]) => {
                Meaning::PerhapsClock
            }
            _ if has(&["castl", "passant"]) => Meaning::Rights,
            _ => Meaning::Unknown,
        }
    }
}

/// The text of a position with what the `others` add to it, and its variant.
pub fn complete<'a, T: AsRef<[u8]>>(
    mut text: Cow<'a, [u8]>,
    others: impl Iterator<Item = (Meaning, T)>,
    default: Variant,
) -> Result<(Cow<'a, [u8]>, Variant), BadRecord> {
    let (mut variants, mut clock, fields) = (Variants::default(), None, fields(&text));
    for (meaning, value) in others {
        let value = value.as_ref();
        if meaning == Meaning::Label || is_absent(value) {
            continue;
        }
        let problem = match (meaning, fields) {
            (Meaning::Variant, _) => None,
            (_, 1) if line::looks_like_position(&text) => {
                Some("the board lacks the side to move, which may stand beside it")
            }
            (Meaning::Rights, 2 | 3) if !matches!(value, b"0" | b"false" | b"False" | b"FALSE") => {
                Some("the FEN lacks the castling or en passant rights that stand beside it")
            }
            (Meaning::PerhapsClock, 2..=4) if matches!(whole_number(value), Some(1..=150)) => {
                Some("the FEN lacks the halfmove clock, which may stand beside it")
            }
            _ => None,
        };
        if let Some(problem) = problem {
            return Err(BadRecord(format!("{problem} as {}; give a whole FEN", quoted(value))));
        } else if meaning == Meaning::Clock {
            clock = clock.or(whole_number(value));
        }
        variants.take(meaning, value)?;
    }
    let variant = variants.choose(default)?;
    if let Some(clock) = clock {
        if let (1.., Some(rights)) = (clock, " - -".get(2 * fields.saturating_sub(2)..)) {
            text.to_mut().extend(format!("{rights} {clock} 1").bytes());
        }
        if line::position(&text, variant).is_ok_and(|it| it.halfmoves() != clock) {
            return Err(BadRecord(format!(
                "the FEN lacks the halfmove clock of {clock} beside it"
            )));
        }
    }
    Ok((text, variant))
}

/// The variant of a line, which may have columns or an EPD operation such as `variant atomic;`.
pub fn variant_of_line(line: &[u8], default: Variant) -> Result<Variant, BadRecord> {
    // Each name of a variant has one of these letters, and no FEN has.
    if !line.iter().fold(false, |has, byte| has | matches!(byte | 32, b'i' | b'o' | b'h' | b's')) {
        return Ok(default);
    }
    let mut variants = Variants::default();
    for part in line.split(|byte| SEPARATORS.contains(byte)) {
        let operand = memmem::rfind(part, b"variant").map(|at| &part[at + "variant".len()..]);
        match operand.filter(|name| variant::known(name).is_some()) {
            Some(name) => variants.take(Meaning::Variant, name)?,
            None => variants.take(Meaning::Unknown, part)?,
        }
    }
    variants.choose(default)
}

#[derive(Default)]
struct Variants {
    named: Option<Variant>,
    /// One besides standard chess, in a place that may as well have a player or a theme.
    mentioned: Option<(Option<Variant>, String)>,
}

impl Variants {
    fn take(&mut self, meaning: Meaning, value: &[u8]) -> Result<(), BadRecord> {
        if meaning == Meaning::Variant {
            self.named = Some(variant::named(value)?);
        } else if let Some(other) = variant::known(value).filter(|it| *it != Ok(Variant::Standard))
        {
            self.mentioned = Some((other.ok(), quoted(value.trim_ascii())));
        }
        Ok(())
    }

    fn choose(self, default: Variant) -> Result<Variant, BadRecord> {
        match (self.named, self.mentioned) {
            (None, Some((variant, text))) if variant != Some(default) => Err(BadRecord(format!(
                "{text} may be the variant; give that with --variant, or in a column named variant"
            ))),
            (named, _) => Ok(named.unwrap_or(default)),
        }
    }
}

/// How many fields a FEN has, however it was pasted. Its fifth is the halfmove clock.
fn fields(text: &[u8]) -> usize {
    let words = text.split(|byte| matches!(byte, b' ' | b'\t' | b'_' | b'+' | b'%' | 0xa0));
    let mut words = words.filter(|word| !word.is_empty());
    match (words.by_ref().take(4).count(), words.next()) {
        (_, Some(word)) if word[0].is_ascii_digit() || memmem::find(text, b"hmvc").is_some() => 5,
        (count, _) => count,
    }
}

fn is_absent(value: &[u8]) -> bool {
    matches!(value, b"" | b"-" | b"?" | b"null" | b"None" | b"NaN" | b"nan" | b"NA")
}

/// pandas writes `95.0` if the column has gaps.
fn whole_number(value: &[u8]) -> Option<u32> {
    str::from_utf8(value.strip_suffix(b".0").unwrap_or(value)).ok()?.parse().ok()
}
