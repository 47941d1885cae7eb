//! CityHashCrc256 as of CityHash 1.0.3, which no crate offers.

/// A hash that is fed in pieces.
pub struct City {
    len: usize,
    /// The state and the salt, which the first stride sets up.
    begun: Option<(Lanes, [u64; 2])>,
    /// The end of the last stride, and then what has come of the next.
    held: Vec<u8>,
}

impl City {
    /// For an input of `len` bytes in all.
    pub fn new(len: usize) -> City {
        City { len, begun: None, held: vec![0; ROUND_BYTES] }
    }

    pub fn hash(bytes: &[u8]) -> [u64; 4] {
        let mut city = City::new(bytes.len());
        city.update(bytes);
        city.finish()
    }

    pub fn update(&mut self, bytes: &[u8]) {
        let lacking = ROUND_BYTES + STRIDE_BYTES - self.held.len();
        let Some((first, rest)) = bytes.split_at_checked(lacking) else {
            return self.held.extend(bytes);
        };
        let stride = [&self.held[ROUND_BYTES..], first].concat();
        let (strides, rest) = rest.split_at(rest.len() - rest.len() % STRIDE_BYTES);
        let (lanes, _) = self.begun.get_or_insert_with(|| Lanes::begin(&stride, self.len));
        lanes.absorb(&stride, &[]);
        lanes.absorb(strides, &[]);
        let last = if strides.is_empty() { &stride } else { strides };
        self.held = [&last[last.len() - ROUND_BYTES..], rest].concat();
    }

    pub fn finish(mut self) -> [u64; 4] {
        self.update(&[0; STRIDE_BYTES][self.len.min(STRIDE_BYTES)..]);
        let (mut lanes, salt) = self.begun.expect("as many bytes as were announced");
        let (rounds, ragged) = self.held[ROUND_BYTES..].as_chunks();
        // If the end does not fill a round, the last round overlaps the one before.
        let overlap = self.held.last_chunk().filter(|_| !ragged.is_empty());
        lanes.absorb(&[], &Vec::from_iter(rounds.iter().chain(overlap).copied()));
        lanes.finish(salt)
    }
}

/// One step of CRC-32C as the instruction takes it, without the customary inversions.
fn portable_crc(crc: u64, word: u64) -> u64 {
    (!crc32c::crc32c_append(!(crc as u32), &word.to_le_bytes())).into()
}

const MULTIPLIER: u64 = 0xc3a5_c85c_97cb_3127;

/// A round takes one word for each of five lanes.
const ROUND_BYTES: usize = 40;
type Round = [u8; ROUND_BYTES];

/// Three light and three heavy rounds in turn. Shorter inputs are padded to this.
const STRIDE_BYTES: usize = 6 * ROUND_BYTES;

/// The state of CityHashCrc256: a ring of six words, of which the first five take input and
/// feed a CRC each.
struct Lanes {
    ring: [u64; 6],
    crcs: [u64; 5],
}

impl Lanes {
    /// The state and the salt for an input of `len` bytes that begins with this stride.
    fn begin(bytes: &[u8], len: usize) -> (Lanes, [u64; 2]) {
        let seed = if len < STRIDE_BYTES { u64::from(!(len as u32)) } else { 0 };
        let len = len.max(STRIDE_BYTES) as u64;
        let (words, _) = bytes.as_chunks();
        let word_plus = |i: usize, term: u64| u64::from_le_bytes(words[i]).wrapping_add(term);
        let salt = [
            mix(word_plus(12, MULTIPLIER), len),
            word_plus(15, 0).wrapping_mul(MULTIPLIER).wrapping_add(len),
        ];
        let lanes = Lanes {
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
        (lanes, salt)
    }

    /// Takes whole strides and then heavy rounds, with the processor's CRC instruction if it has one.
    fn absorb(&mut self, strides: &[u8], rounds: &[Round]) {
        #[cfg(target_arch = "x86_64")]
        if std::arch::is_x86_feature_detected!("sse4.2") {
            #[target_feature(enable = "sse4.2")]
            fn accelerated(lanes: &mut Lanes, strides: &[u8], rounds: &[Round]) {
                lanes.run(strides, rounds, |crc, word| std::arch::x86_64::_mm_crc32_u64(crc, word));
            }
            // SAFETY: The processor has SSE 4.2, as just detected.
            return unsafe { accelerated(self, strides, rounds) };
        }
        #[cfg(target_arch = "aarch64")]
        if std::arch::is_aarch64_feature_detected!("crc") {
            #[target_feature(enable = "crc")]
            fn accelerated(lanes: &mut Lanes, strides: &[u8], rounds: &[Round]) {
                let crc = |crc, word| std::arch::aarch64::__crc32cd(crc as u32, word).into();
                lanes.run(strides, rounds, crc);
            }
            // SAFETY: The processor has the CRC extension, as just detected.
            return unsafe { accelerated(self, strides, rounds) };
        }
        self.run(strides, rounds, portable_crc);
    }

    /// Inlined so that `crc` is compiled with the caller's target features.
    #[inline(always)]
    fn run(&mut self, strides: &[u8], rounds: &[Round], crc: impl Fn(u64, u64) -> u64 + Copy) {
        for [light, heavy] in strides.as_chunks().0.as_chunks().0 {
            self.round::<false>(light, crc);
            self.round::<true>(heavy, crc);
        }
        for input in rounds {
            self.round::<true>(input, crc);
        }
    }

    /// Written out lane by lane, because loops here are several times slower in a debug build.
    #[inline(always)]
    fn round<const HEAVY: bool>(&mut self, input: &Round, crc: impl Fn(u64, u64) -> u64) {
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
        let bytes: Vec<u8> = (0..2 * STRIDE_BYTES).map(|i| (i % 251) as u8).collect();
        let [(mut portable, salt), (mut usual, _)] = [(); 2].map(|()| Lanes::begin(&bytes, 999));
        portable.run(&bytes, &[[7; _]], portable_crc);
        usual.absorb(&bytes, &[[7; _]]);
        assert_eq!(portable.finish(salt), usual.finish(salt));
    }

    #[test]
    fn the_size_of_the_pieces_makes_no_difference() {
        for (len, piece) in (0..800).flat_map(|len| [1, 39, 240, 300].map(|piece| (len, piece))) {
            let bytes: Vec<u8> = (0..len).map(|i| (i % 251) as u8).collect();
            let mut city = City::new(len);
            bytes.chunks(piece).for_each(|piece| city.update(piece));
            assert_eq!(city.finish(), City::hash(&bytes), "{len} bytes in pieces of {piece}");
        }
    }
}
