//! The variants, as links, columns and PGN tags name them.

use shakmaty::{
    EnPassantMode, Position, PositionError, Setup,
    variant::{self, VariantPosition},
};
use syzring_engine::Variant;

use super::{
    bytes::{letters, quoted},
    error::BadRecord,
};

pub fn initial_position(variant: Variant) -> VariantPosition {
    VariantPosition::new(match variant {
        Variant::Atomic => variant::Variant::Atomic,
        Variant::Antichess => variant::Variant::Antichess,
        _ => variant::Variant::Chess,
    })
}

/// The position with a `change` that no move makes. `None` if that is illegal.
pub fn altered(
    position: &VariantPosition,
    change: impl FnOnce(&mut Setup),
) -> Option<VariantPosition> {
    let mut setup = position.to_setup(EnPassantMode::Legal);
    change(&mut setup);
    let altered = VariantPosition::from_setup(position.variant(), setup, position.castles().mode());
    altered.or_else(PositionError::ignore_impossible_check).ok()
}

/// The variant of this name, which is an error if it has no tables. `None` if we know of none.
pub fn known(name: &[u8]) -> Option<Result<Variant, BadRecord>> {
    Some(Ok(match &*letters(name) {
        b"standard" | b"chess" | b"normal" | b"fromposition" | b"oddschess" => Variant::Standard,
        b"chess960" | b"fischerandom" | b"fischerrandom" | b"freestyle" => Variant::Standard,
        b"atomic" | b"atomicchess" | b"atom" => Variant::Atomic,
        b"antichess" | b"giveaway" | b"giveawaychess" => Variant::Antichess,
        // Suicide chess scores a stalemate in its own way.
        b"crazyhouse" | b"bughouse" | b"horde" | b"kingofthehill" | b"koth" | b"racingkings"
        | b"threecheck" | b"3check" | b"suicide" | b"losers" => return Some(Err(no_tables(name))),
        _ => return None,
    }))
}

/// The variant in a place that can only mean one. Servers put a speed or a way to set up the board
/// there too.
pub fn named(name: &[u8]) -> Result<Variant, BadRecord> {
    const STANDARD: &str = "standardchess classic classical orthodox regular custom illegal odds \
        960 fischerrandomchess frc dfrc freestylechess nocastle wildcastle wild0 wild1 wild2 wild3 \
        wild4 wild5 wild6 wild7 wild8 wild8a wildfr lightning bullet blitz rapid untimed correspondence";
    known(name).unwrap_or_else(|| {
        let letters = letters(name);
        let is_standard = STANDARD.split(' ').any(|it| *it.as_bytes() == *letters);
        if is_standard { Ok(Variant::Standard) } else { Err(no_tables(name)) }
    })
}

/// A variant other than standard chess, if that is all that a text says, or Lichess's
/// `Rated Atomic game`.
pub fn mentioned(text: &[u8]) -> Option<Result<Variant, BadRecord>> {
    let name = match text.strip_prefix(b"Rated ").or(text.strip_prefix(b"Casual ")) {
        Some(event) => event.split(|&byte| byte == b' ').next()?,
        None => Some(text)
            .filter(|it| (4..24).contains(&it.len()) && !it[it.len() - 1].is_ascii_digit())?,
    };
    known(name).filter(|it| *it != Ok(Variant::Standard))
}

fn no_tables(variant: &[u8]) -> BadRecord {
    BadRecord(format!("there are no tables for the variant {}", quoted(variant.trim_ascii())))
}
