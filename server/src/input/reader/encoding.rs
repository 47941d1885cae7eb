//! Text is taken byte for byte, so any code page comes back unchanged. Only UTF-16 is converted.

use encoding_rs::{Decoder, UTF_16BE, UTF_16LE};

/// How the input's characters were stored.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Bytes,
    Utf16Le,
    Utf16Be,
}

impl Encoding {
    /// How many bytes [`Encoding::of`] needs.
    pub(super) const TELLING_BYTES: usize = 4;

    /// UTF-16 counts even without a byte order mark, which is how .NET sends it.
    pub(super) fn of(start: &[u8]) -> Encoding {
        match start {
            [0xff, 0xfe, ..] | [1..=255, 0, 1..=255, 0, ..] => Encoding::Utf16Le,
            [0xfe, 0xff, ..] | [0, 1..=255, 0, 1..=255, ..] => Encoding::Utf16Be,
            _ => Encoding::Bytes,
        }
    }

    pub(super) fn decoder(self) -> Option<Decoder> {
        match self {
            Encoding::Bytes => None,
            Encoding::Utf16Le => Some(UTF_16LE.new_decoder_without_bom_handling()),
            Encoding::Utf16Be => Some(UTF_16BE.new_decoder_without_bom_handling()),
        }
    }

    /// Turns whole records back into the input's encoding.
    pub fn restore(self, text: Vec<u8>) -> Vec<u8> {
        let unit = match self {
            Encoding::Bytes => return text,
            Encoding::Utf16Le => u16::to_le_bytes,
            Encoding::Utf16Be => u16::to_be_bytes,
        };
        String::from_utf8_lossy(&text).encode_utf16().flat_map(unit).collect()
    }
}
