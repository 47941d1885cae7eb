//! The games that have Syzygy tables, and how their files and rules differ.

use std::fmt;

use super::Metric;

/// A game with its own set of tables.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Variant {
    /// Standard chess, up to 7 pieces.
    Standard,
    /// Atomic chess, up to 6 pieces.
    Atomic,
    /// Antichess, up to 6 pieces.
    Antichess,
}

/// A kind of table file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Format {
    /// The file name's extension, without the dot.
    pub extension: &'static str,
    /// The file's first four bytes.
    pub magic: [u8; 4],
}

impl Variant {
    /// Every variant.
    pub const ALL: &[Variant] = &[Variant::Standard, Variant::Atomic, Variant::Antichess];

    /// The variant's name in lower case.
    pub const fn name(self) -> &'static str {
        match self {
            Variant::Standard => "standard",
            Variant::Atomic => "atomic",
            Variant::Antichess => "antichess",
        }
    }

    /// The most pieces that one of its tables holds.
    pub const fn max_pieces(self) -> usize {
        match self {
            Variant::Standard => 7,
            Variant::Atomic | Variant::Antichess => 6,
        }
    }

    /// The kinds of file that can hold a table, the usual one first.
    ///
    /// Without pawns, antichess has the same tables as suicide chess and may use its files.
    pub(super) fn formats(self, metric: Metric, has_pawns: bool) -> &'static [Format] {
        const fn format(extension: &'static str, magic: u32) -> Format {
            Format { extension, magic: magic.to_le_bytes() }
        }
        let formats: &[Format] = match (self, metric) {
            (Variant::Standard, Metric::Wdl) => const { &[format("rtbw", 0x5d23_e871)] },
            (Variant::Standard, Metric::Dtz) => const { &[format("rtbz", 0xa50c_66d7)] },
            (Variant::Atomic, Metric::Wdl) => const { &[format("atbw", 0x49a4_8d55)] },
            (Variant::Atomic, Metric::Dtz) => const { &[format("atbz", 0xeb5e_a991)] },
            (Variant::Antichess, Metric::Wdl) => {
                const { &[format("gtbw", 0x21bc_55bc), format("stbw", 0x1593_f67b)] }
            }
            (Variant::Antichess, Metric::Dtz) => {
                const { &[format("gtbz", 0x501b_f5d6), format("stbz", 0x23e7_cfe4)] }
            }
        };
        if has_pawns { &formats[..1] } else { formats }
    }
}

impl TryFrom<shakmaty::variant::Variant> for Variant {
    /// The variant itself, which has no tables.
    type Error = shakmaty::variant::Variant;

    #[inline]
    fn try_from(variant: Self::Error) -> Result<Variant, Self::Error> {
        match variant {
            Self::Error::Chess => Ok(Variant::Standard),
            Self::Error::Atomic => Ok(Variant::Atomic),
            Self::Error::Antichess => Ok(Variant::Antichess),
            other => Err(other),
        }
    }
}

impl fmt::Display for Variant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
