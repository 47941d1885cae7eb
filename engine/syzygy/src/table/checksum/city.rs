//! CityHashCrc256 as of CityHash 1.0.3, which no crate offers.

/// Hashes `bytes`, with the processor's CRC instruction if it has one.
pub fn city_crc_256(bytes: &[u8]) -> [u64; 4] {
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
        // If the end does not fill a round, the last round overlaps the one before.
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
    use super::*;

    #[test]
    fn the_portable_crc_agrees_with_the_instruction() {
        for len in 0..600 {
            let bytes: Vec<u8> = (0..len).map(|i| (i % 251) as u8).collect();
            assert_eq!(Lanes::hash(&bytes, portable_crc), city_crc_256(&bytes));
        }
    }
}
