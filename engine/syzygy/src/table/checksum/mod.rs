//! The checksum in the last 16 bytes of every table file, as `tbcheck` computes it.
//!
//! The bytes before it are cut into chunks of 16 MiB, each chunk is hashed by itself with
//! CityHashCrc256, and the list of those digests is hashed with CityHashCrc128, both as of
//! CityHash 1.0.3. So chunks can be hashed in any order, and a list of digests is all that an
//! interrupted job needs to go on. The checksum finds damage. It does not resist forgery.

mod city;

use std::{array, fmt};

pub use self::city::City;

/// The unit of hashing. Only a file's last chunk is shorter.
pub const CHUNK_BYTES: usize = 1 << 24;

/// The checksum of a table, in the file's byte order. It is shown as 32 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checksum(pub [u8; Checksum::BYTES]);

impl Checksum {
    /// How many bytes at the end of a table hold the checksum, and are not covered by it.
    pub const BYTES: usize = 16;

    /// What a table ends with if it is computed as it is read, and is too large ever to be hashed.
    /// No damage spells this out, so such a table is taken on trust.
    pub const NONE: Checksum = Checksum(*b"has no checksum.");

    /// The checksum of a file that is all in memory. The stored checksum must be left out.
    pub fn of(bytes: &[u8]) -> Checksum {
        Checksum::of_chunks(&Vec::from_iter(bytes.chunks(CHUNK_BYTES).map(ChunkDigest::of)))
    }

    /// Combines the digests of all the chunks of a file, in file order.
    pub fn of_chunks(digests: &[ChunkDigest]) -> Checksum {
        let list: Vec<u8> = digests.iter().flat_map(|digest| digest.0).collect();
        // CityHashCrc128 leaves short inputs to the plain CityHash128.
        let halves = if list.len() <= 900 {
            let hash = cityhash_rs::cityhash_103_128(&list);
            [(hash >> 64) as u64, hash as u64]
        } else {
            let [_, _, low, high] = City::hash(&list);
            [low, high]
        };
        Checksum(little_endian(&halves))
    }
}

impl fmt::Display for Checksum {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

/// The hash of one chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChunkDigest(pub [u8; 32]);

impl ChunkDigest {
    /// Hashes [`CHUNK_BYTES`] bytes, or the fewer that are left before the checksum.
    pub fn of(chunk: &[u8]) -> ChunkDigest {
        ChunkDigest(little_endian(&City::hash(chunk)))
    }

    /// The same for a chunk that has been hashed in pieces.
    pub fn of_pieces(hash: City) -> ChunkDigest {
        ChunkDigest(little_endian(&hash.finish()))
    }
}

fn little_endian<const N: usize>(words: &[u64]) -> [u8; N] {
    array::from_fn(|i| words[i / 8].to_le_bytes()[i % 8])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pattern(len_bytes: usize) -> Vec<u8> {
        (0..len_bytes).map(|i| (i % 251) as u8).collect()
    }

    /// The expected values come from the CityHash code that `tbcheck` is built with.
    #[test]
    fn agrees_with_tbcheck() {
        for (len_bytes, expected) in [
            (64, "266cbd6ebb02799720648342e2f1710c"),
            (960, "843489141e1930cf0fb706b932cec5be"),
            (1024, "9812082fb70bd22f97c12af8a4fcf144"),
        ] {
            assert_eq!(Checksum::of(&pattern(len_bytes)).to_string(), expected);
        }
        // Files of 28 and 29 chunks lie on either side of the switch between the final hashes.
        let zeros = ChunkDigest::of(&vec![0; CHUNK_BYTES]);
        for (chunks, expected) in
            [(28, "a05c389314abe6d4fb06571379145f63"), (29, "2a1f0c5584759585d227e6cf9086ba56")]
        {
            assert_eq!(Checksum::of_chunks(&vec![zeros; chunks]).to_string(), expected);
        }
    }
}
