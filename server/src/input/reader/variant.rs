//! The variants, as links, columns and PGN tags name them.

use shakmaty::{
    EnPassantMode, Position, PositionError, Setup,
    variant::{self, VariantPosition},
};
use syzring_engine::Variant;

use super::{BadRecord, letters, quoted};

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
    Some(Ok(match &*letters(name)? {
        b"standard"
        | b"standardchess"
        | b"chess"
        | b"normal"
        | b"classical"
        | b"classic"
        | b"orthodox"
        | b"regular"
        | b"fromposition"
        | b"custom"
        | b"illegal"
        | b"odds"
        | b"oddschess"
        | b"chess960"
        | b"960"
        | b"fischerandom"
        | b"fischerrandom"
        | b"fischerrandomchess"
        | b"frc"
        | b"dfrc"
        | b"freestyle"
        | b"freestylechess"
        | b"nocastle"
        | b"wildcastle" => Variant::Standard,
        // The Internet chess servers' other ways to set up the board, and their speeds.
        b"wild0" | b"wild1" | b"wild2" | b"wild3" | b"wild4" | b"wild5" | b"wild6" | b"wild7"
        | b"wild8" | b"wild8a" | b"wildfr" | b"lightning" | b"bullet" | b"blitz" | b"rapid"
        | b"untimed" | b"correspondence" => Variant::Standard,
        b"atomic" | b"atomicchess" | b"atom" => Variant::Atomic,
        b"antichess" | b"giveaway" | b"giveawaychess" => Variant::Antichess,
        // Suicide chess scores a stalemate in its own way.
        b"crazyhouse" | b"bughouse" | b"horde" | b"kingofthehill" | b"koth" | b"racingkings"
        | b"threecheck" | b"3check" | b"suicide" | b"losers" => return Some(Err(no_tables(name))),
        _ => return None,
    }))
}

/// The variant in a place that can only mean one.
pub fn named(name: &[u8]) -> Result<Variant, BadRecord> {
    known(name).unwrap_or_else(|| Err(no_tables(name)))
}

fn no_tables(variant: &[u8]) -> BadRecord {
    BadRecord(format!("there are no tables for the variant {}", quoted(variant.trim_ascii())))
}
