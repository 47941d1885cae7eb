//! The variants, as links and PGN tags name them.

use shakmaty::variant::VariantPosition;
use syzring_engine::Variant;

use super::{BadRecord, quoted};

pub fn initial_position(variant: Variant) -> VariantPosition {
    VariantPosition::new(match variant {
        Variant::Atomic => shakmaty::variant::Variant::Atomic,
        Variant::Antichess => shakmaty::variant::Variant::Antichess,
        _ => shakmaty::variant::Variant::Chess,
    })
}

/// The variant that a link or a PGN tag names. `None` if the name is of no variant that we know.
pub fn named(name: &[u8]) -> Option<Result<Variant, BadRecord>> {
    let letters = name.iter().filter(|it| it.is_ascii_alphanumeric()).map(u8::to_ascii_lowercase);
    Some(Ok(match Vec::from_iter(letters).as_slice() {
        b"standard" | b"chess" | b"normal" | b"fromposition" | b"oddschess" => Variant::Standard,
        b"chess960" | b"fischerandom" | b"fischerrandom" | b"freestyle" => Variant::Standard,
        b"atomic" => Variant::Atomic,
        b"antichess" | b"giveaway" => Variant::Antichess,
        b"crazyhouse" | b"horde" | b"kingofthehill" | b"racingkings" | b"threecheck" => {
            return Some(Err(no_tables(name)));
        }
        _ => return None,
    }))
}

pub fn no_tables(variant: &[u8]) -> BadRecord {
    BadRecord(format!("there are no tables for the variant {}", quoted(variant)))
}
