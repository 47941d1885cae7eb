//! The checksum in the last 16 bytes of every table file, as `tbcheck` computes it.
//!
//! The bytes before it are cut into chunks of 16 MiB, each chunk is hashed by itself with
//! CityHashCrc256, and the list of those digests is hashed with CityHashCrc128, both as of
//! CityHash 1.0.3. So chunks can be hashed in any order, and a list of digests is all that an
//! interrupted job needs to go on. The checksum finds damage. It does not resist forgery.

mod city;

use std::{array, fmt, str::FromStr};

use self::city::city_crc_256;

/// The unit of hashing. Only a file's last chunk is shorter.
pub const CHUNK_BYTES: usize = 1 << 24;

/// The checksum of a table, in the file's byte order. Shown and parsed as 32 hexadecimal digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checksum(pub [u8; Checksum::BYTES]);

impl Checksum {
    /// How many bytes at the end of a table hold the checksum, and are not covered by it.
    pub const BYTES: usize = 16;

    /// Combines the digests of all the chunks of a file, in file order.
    pub fn of_chunks(digests: &[ChunkDigest]) -> Checksum {
        let list: Vec<u8> = digests.iter().flat_map(|digest| digest.0).collect();
        // CityHashCrc128 leaves short inputs to the plain CityHash128.
        let halves = if list.len() <= 900 {
            let hash = cityhash_rs::cityhash_103_128(&list);
            [(hash >> 64) as u64, hash as u64]
        } else {
            let [_, _, low, high] = city_crc_256(&list);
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

/// The text is not a checksum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a table checksum is 32 hexadecimal digits")]
pub struct ParseChecksumError;

impl FromStr for Checksum {
    type Err = ParseChecksumError;

    fn from_str(text: &str) -> Result<Checksum, ParseChecksumError> {
        match u128::from_str_radix(text, 16) {
            Ok(number) if text.len() == 32 && !text.starts_with('+') => {
                Ok(Checksum(number.to_be_bytes()))
            }
            _ => Err(ParseChecksumError),
        }
    }
}

/// The hash of one chunk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ChunkDigest(pub [u8; 32]);

impl ChunkDigest {
    /// Hashes [`CHUNK_BYTES`] bytes, or the fewer that are left before the checksum.
    pub fn of(chunk: &[u8]) -> ChunkDigest {
        ChunkDigest(little_endian(&city_crc_256(chunk)))
    }
}

/// Computes a [`Checksum`] from pieces of any size. Holds at most one chunk in memory.
#[derive(Debug, Default)]
pub struct Hasher {
    digests: Vec<ChunkDigest>,
    /// A chunk's length seeds its hash, so hashing cannot start until the chunk is whole.
    partial: Vec<u8>,
}

impl Hasher {
    /// Goes on from saved [`digests`](Hasher::digests), at [`offset`](Hasher::offset).
    pub fn resume(digests: Vec<ChunkDigest>) -> Hasher {
        Hasher { digests, partial: Vec::new() }
    }

    /// The digests of the chunks completed so far.
    pub fn digests(&self) -> &[ChunkDigest] {
        &self.digests
    }

    /// The file offset of the next byte to feed.
    pub fn offset(&self) -> u64 {
        self.digests.len() as u64 * CHUNK_BYTES as u64 + self.partial.len() as u64
    }

    /// Feeds the next bytes of the file. The stored checksum must be left out.
    pub fn update(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (piece, rest) = bytes.split_at(bytes.len().min(CHUNK_BYTES - self.partial.len()));
            if piece.len() == CHUNK_BYTES {
                self.digests.push(ChunkDigest::of(piece));
            } else {
                self.partial.extend_from_slice(piece);
                if self.partial.len() == CHUNK_BYTES {
                    self.digests.push(ChunkDigest::of(&self.partial));
                    self.partial.clear();
                }
            }
            bytes = rest;
        }
    }

    /// The checksum of everything fed.
    pub fn finish(mut self) -> Checksum {
        if !self.partial.is_empty() {
            self.digests.push(ChunkDigest::of(&self.partial));
        }
        Checksum::of_chunks(&self.digests)
    }
}

fn little_endian<const N: usize>(words: &[u64]) -> [u8; N] {
    array::from_fn(|i| words[i / 8].to_le_bytes()[i % 8])
}

#[cfg(test)]
mod tests {
    use std::{
        env, fs,
        path::{Path, PathBuf},
    };

    use super::*;

    fn checksum(bytes: &[u8]) -> Checksum {
        let mut hasher = Hasher::default();
        hasher.update(bytes);
        hasher.finish()
    }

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
            assert_eq!(checksum(&pattern(len_bytes)).to_string(), expected);
        }
        // Files of 28 and 29 chunks lie on either side of the switch between the final hashes.
        let zeros = ChunkDigest::of(&vec![0; CHUNK_BYTES]);
        for (chunks, expected) in
            [(28, "a05c389314abe6d4fb06571379145f63"), (29, "2a1f0c5584759585d227e6cf9086ba56")]
        {
            assert_eq!(Checksum::of_chunks(&vec![zeros; chunks]).to_string(), expected);
        }
    }

    #[test]
    fn resumes_at_a_chunk_boundary() {
        let bytes = pattern(CHUNK_BYTES + 4096);
        let mut interrupted = Hasher::default();
        bytes[..CHUNK_BYTES + 100].chunks(1_000_003).for_each(|piece| interrupted.update(piece));

        let mut resumed = Hasher::resume(interrupted.digests().to_vec());
        assert_eq!(resumed.offset(), CHUNK_BYTES as u64);
        resumed.update(&bytes[CHUNK_BYTES..]);
        assert_eq!(resumed.finish(), checksum(&bytes));
    }

    #[test]
    fn parses_what_it_shows() {
        let text = "00eccbff19c677158e928b1b641248b7";
        assert_eq!(text.parse::<Checksum>().unwrap().to_string(), text);
        for bad in ["", &text[1..], &text.replacen('0', "+", 1), &text.replace('f', "g")] {
            assert_eq!(bad.parse::<Checksum>(), Err(ParseChecksumError));
        }
    }

    #[test]
    #[ignore = "needs official tables"]
    fn official_tables_match_their_trailers() {
        let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/tables/standard");
        let folder = env::var_os("SYZRING_TABLES").map_or_else(beside, PathBuf::from);
        let mut checked = 0;
        for file in fs::read_dir(folder).unwrap() {
            let path = file.unwrap().path();
            if path.extension().is_some_and(|it| it == "rtbw" || it == "rtbz") {
                let bytes = fs::read(&path).unwrap();
                let (body, trailer) = bytes.split_last_chunk().unwrap();
                assert_eq!(checksum(body), Checksum(*trailer), "{}", path.display());
                checked += 1;
            }
        }
        assert!(checked > 0);
    }
}
