//! Text is taken byte for byte, so any code page comes back unchanged. Only UTF-16 is converted.

use encoding_rs::{Decoder, UTF_8, UTF_16LE};

/// The kind of UTF-16 that the input's byte order mark names, if it names one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Encoding(Option<&'static encoding_rs::Encoding>);

impl Encoding {
    /// How many bytes [`Encoding::of`] needs.
    pub(super) const TELLING_BYTES: usize = 2;

    pub(super) fn of(start: &[u8]) -> Encoding {
        Encoding(encoding_rs::Encoding::for_bom(start).map(|it| it.0).filter(|&it| it != UTF_8))
    }

    /// It leaves the mark in the text, so that it is written back with the rest.
    pub(super) fn decoder(self) -> Option<Decoder> {
        self.0.map(encoding_rs::Encoding::new_decoder_without_bom_handling)
    }

    /// Turns whole records back into the input's encoding.
    pub fn restore(self, text: Vec<u8>) -> Vec<u8> {
        let Some(utf_16) = self.0 else { return text };
        let unit = if utf_16 == UTF_16LE { u16::to_le_bytes } else { u16::to_be_bytes };
        String::from_utf8_lossy(&text).encode_utf16().flat_map(unit).collect()
    }
}
