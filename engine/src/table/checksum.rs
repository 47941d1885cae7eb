//! The checksum in the last 16 bytes of every table file, as `tbcheck` computes it.
//!
//! The bytes before it are cut into chunks of 16 MiB, each chunk is hashed by itself with
//! CityHashCrc256, and the list of those digests is hashed with CityHashCrc128, both as of
//! CityHash 1.0.3. So chunks can be hashed in any order, and a list of digests is all that an
//! interrupted job needs to go on. The checksum finds damage. It does not resist forgery.

use std::{array, fmt, str::FromStr};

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

/// CityHashCrc256, which no crate offers, with the processor's CRC instruction if it has one.
fn city_crc_256(bytes: &[u8]) -> [u64; 4] {
    #[cfg(target_arch = "x86_64")]
    if std::arch::is_x86_feature_detected!("sse4.2") {
        #[target_feature(enable = "sse4.2")]
        fn accelerated(bytes: &[u8]) -> [u64; 4] {
            Lanes::hash(bytes, |crc, word| std::arch::x86_64::_mm_crc32_u64(crc, word))
        }
        // SAFETY: The processor has SSE 4.2, as just detected.
        return unsafe { accelerated(bytes) };
    }
    #[cfg(target_arch = "aarch64")]
    if std::arch::is_aarch64_feature_detected!("crc") {
        #[target_feature(enable = "crc")]
        fn accelerated(bytes: &[u8]) -> [u64; 4] {
            Lanes::hash(bytes, |crc, word| std::arch::aarch64::__crc32cd(crc as u32, word).into())
        }
        // SAFETY: The processor has the CRC extension, as just detected.
        return unsafe { accelerated(bytes) };
    }
    Lanes::hash(bytes, portable_crc)
}

/// One step of CRC-32C as the instruction takes it, without the customary inversions.
fn portable_crc(crc: u64, word: u64) -> u64 {
    (!crc32c::crc32c_append(!(crc as u32), &word.to_le_bytes())).into()
}

const MULTIPLIER: u64 = 0xc3a5_c85c_97cb_3127;

/// A round takes one word for each of five lanes.
const ROUND_BYTES: usize = 40;

/// Three light and three heavy rounds in turn. Shorter inputs are padded to this.
const STRIDE_BYTES: usize = 6 * ROUND_BYTES;

/// The state of CityHashCrc256: a ring of six words, of which the first five take input and
/// feed a CRC each.
struct Lanes {
    ring: [u64; 6],
    crcs: [u64; 5],
}

impl Lanes {
    /// Inlined so that `crc` is compiled with the caller's target features.
    #[inline(always)]
    fn hash(bytes: &[u8], crc: impl Fn(u64, u64) -> u64 + Copy) -> [u64; 4] {
        let mut padded = [0; STRIDE_BYTES];
        let (bytes, seed) = if bytes.len() < STRIDE_BYTES {
            padded[..bytes.len()].copy_from_slice(bytes);
            (&padded[..], u64::from(!(bytes.len() as u32)))
        } else {
            (bytes, 0)
        };

        let (words, _) = bytes.as_chunks();
        let word_plus = |i: usize, term: u64| u64::from_le_bytes(words[i]).wrapping_add(term);
        let salt = [
            mix(word_plus(12, MULTIPLIER), bytes.len() as u64),
            word_plus(15, 0).wrapping_mul(MULTIPLIER).wrapping_add(bytes.len() as u64),
        ];
        let mut lanes = Lanes {
            ring: [
                word_plus(7, MULTIPLIER),
                word_plus(12, MULTIPLIER),
                salt[0],
                salt[1],
                word_plus(23, seed),
                sum(salt),
            ],
            crcs: [seed, 0, 0, 0, 0],
        };

        let (strides, rest) = bytes.split_at(bytes.len() - bytes.len() % STRIDE_BYTES);
        for [light, heavy] in strides.as_chunks().0.as_chunks().0 {
            lanes.round::<false>(light, crc);
            lanes.round::<true>(heavy, crc);
        }
        let (rounds, ragged) = rest.as_chunks();
        // A ragged end is taken together with the bytes before it.
        let overlap = bytes.last_chunk().filter(|_| !ragged.is_empty());
        for input in rounds.iter().chain(overlap) {
            lanes.round::<true>(input, crc);
        }
        lanes.finish(salt)
    }

    /// Written out lane by lane, because loops here are several times slower in a debug build.
    #[inline(always)]
    fn round<const HEAVY: bool>(
        &mut self,
        input: &[u8; ROUND_BYTES],
        crc: impl Fn(u64, u64) -> u64,
    ) {
        let (words, _) = input.as_chunks();
        let old = self.ring;
        let mut lane = |i: usize, rotation: u32| {
            let carried = if HEAVY {
                old[i + 1].rotate_right(rotation).wrapping_mul(MULTIPLIER)
            } else {
                old[i + 1].rotate_right(rotation - 1)
            };
            self.ring[i] = carried.wrapping_add(u64::from_le_bytes(words[i]));
            self.crcs[i] = crc(self.crcs[i], self.ring[i]);
        };
        lane(0, 41);
        lane(1, 27);
        lane(2, 41);
        lane(3, 33);
        lane(4, 25);
        self.ring[5] = old[0];
    }

    fn finish(self, salt: [u64; 2]) -> [u64; 4] {
        let Lanes { ring, crcs } = self;
        let crcs_1_2 = crcs[1] << 32 | crcs[2];
        let crcs_3_4 = crcs[3] << 32 | crcs[4];

        // Eleven words fold into six, then three, which are chained into the four of the hash.
        let six = [
            mix(ring[0], crcs_3_4),
            sum([ring[1], crcs_1_2]),
            sum([mix(ring[2], crcs[0]), crcs[3]]),
            mix(ring[3], sum([ring[4], salt[0]])),
            sum([ring[4], crcs_3_4]),
            sum([mix(crcs_1_2, ring[5]), crcs[3]]),
        ];
        let three = [
            sum([mix(six[0], six[3]), six[4]]),
            sum([mix(six[1], six[2]), six[0]]),
            sum([mix(six[4], six[5]), six[2]]),
        ];
        let stir = |word: u64| fold(word.wrapping_mul(MULTIPLIER)).wrapping_mul(MULTIPLIER);
        let link_1 = sum([stir(sum([six[0], three[2]])), six[1]]);
        let link_2 = sum([stir(link_1), six[2]]);
        let link_3 = stir(sum([link_2, three[0]]));

        let mut total = 0;
        [sum([sum(three), crcs_1_2]), sum([link_1, salt[1]]), link_2, link_3].map(|term| {
            total = sum([total, term]);
            total
        })
    }
}

fn sum<const N: usize>(terms: [u64; N]) -> u64 {
    terms.into_iter().fold(0, u64::wrapping_add)
}

fn fold(word: u64) -> u64 {
    word ^ word >> 47
}

/// CityHash's reduction of two words to one.
fn mix(low: u64, high: u64) -> u64 {
    let scale = |word: u64| word.wrapping_mul(0x9ddf_ea08_eb38_2d69);
    scale(fold(scale(high ^ fold(scale(low ^ high)))))
}

#[cfg(test)]
mod tests {
    use std::{fs, path::Path};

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
    fn the_portable_crc_agrees_with_the_instruction() {
        for bytes in (0..600).map(pattern) {
            assert_eq!(Lanes::hash(&bytes, portable_crc), city_crc_256(&bytes));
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
    #[ignore = "needs ../shared"]
    fn official_tables_match_their_trailers() {
        let tables = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared/tables");
        let mut checked = 0;
        for folder in fs::read_dir(tables).unwrap() {
            for file in fs::read_dir(folder.unwrap().path()).unwrap() {
                let path = file.unwrap().path();
                let bytes = fs::read(&path).unwrap();
                let (body, trailer) = bytes.split_last_chunk().unwrap();
                assert_eq!(checksum(body), Checksum(*trailer), "{}", path.display());
                checked += 1;
            }
        }
        assert!(checked > 0);
    }
}
