//! Block to value.
//!
//! A block can be decoded only from the start of a symbol, and is up to 1,024 bytes long. So a
//! lookup starts at the nearest symbol that an earlier one has passed.

use super::{
    blocks::{Blocks, Place},
    code::{Bits, Code, Walk},
    source::{BLOCK_LINES, LINE_BYTES, Marks, Purpose, Source, Stop},
};

const LINE_BITS: u32 = 8 * LINE_BYTES as u32;

impl Blocks {
    /// Decodes the value at `place`. `last` is where the last lookup in its block ended.
    #[inline]
    pub fn value(
        &self,
        source: &mut impl Source,
        code: &Code,
        place: Place,
        last: &mut Mark,
    ) -> Result<u16, Stop> {
        let Place { block_offset, skip: wanted, .. } = place;
        let start = if last.values() <= wanted { *last } else { Mark::default() };
        let found = if 1 << self.block_log2 <= LINE_BYTES {
            let within = block_offset % LINE_BYTES;
            let line = read_line::<8>(source, block_offset - within)?;
            let (first_bit, mut skip) = (8 * within as u32, wanted - start.values());
            let bits = first_bit + start.bit()..first_bit + (8 << self.block_log2);
            let Walk { symbol, bit } = code.walk(&line, bits, &mut skip);
            symbol.map(|symbol| (symbol, bit - first_bit, skip))
        } else {
            self.walk_lines(source, code, place, start).inspect_err(|&stop| {
                if stop == Stop::Pending {
                    self.prefetch(source, place);
                }
            })?
        };
        let value = found.filter(|&(_, bit, _)| bit < 8 << self.block_log2).and_then(
            |(symbol, bit, skip)| {
                *last = Mark::new(wanted - skip, bit);
                code.value(symbol, skip)
            },
        );
        value.ok_or_else(|| {
            source.corrupt(block_offset, "a block with as many values as its length")
        })
    }

    /// Walks through a block that is several lines long, to the symbol that holds a value. Returns
    /// that, its bit within the block, and how many of its values come first.
    ///
    /// Each time a walk enters a new line, it leaves a [`Mark`] with the block's bytes. This one
    /// starts at the last of those before the wanted value, or at `start` if that is later. Once a
    /// block has all its marks, no lookup walks more than one line.
    #[inline]
    fn walk_lines(
        &self,
        source: &mut impl Source,
        code: &Code,
        Place { block_offset, skip: wanted, len }: Place,
        start: Mark,
    ) -> Result<Option<(usize, u32, u32)>, Stop> {
        let lines = (1 << self.block_log2) / LINE_BYTES as usize;
        let (mut at, mut marks) = (start, Marks::default());
        // Within half of an average line, to walk is quicker than to look for a mark.
        if (wanted - at.values()) * 2 * lines as u32 > len {
            marks = source.marks(block_offset);
            let own = (0..BLOCK_LINES).map(|line| Mark(if line < lines { marks[line] } else { 0 }));
            at = at.max(Mark::last_before(wanted, own));
        }
        let first = (at.bit() / LINE_BITS) as usize;

        let mut line = first;
        let found = loop {
            let line_offset = block_offset + line as u64 * LINE_BYTES;
            let last = line + 1 == lines;
            let bits = if last {
                read_line::<8>(source, line_offset)?
            } else {
                read_line::<9>(source, line_offset)?
            };
            let mut skip = wanted - at.values();
            let Walk { symbol, bit } = code.walk(&bits, at.bit() % LINE_BITS..LINE_BITS, &mut skip);
            let bit = line as u32 * LINE_BITS + bit;
            if symbol.is_some() || last {
                break symbol.map(|symbol| (symbol, bit, skip));
            }
            (line, at) = (line + 1, Mark::new(wanted - skip, bit));
            marks[line] = at.0;
        };
        if line > first {
            source.keep_marks(block_offset, &marks[..=line]);
        }
        Ok(found)
    }
}

/// The start of a symbol. Decoding a Huffman code cannot start just anywhere, but it can there.
///
/// It holds how many of the block's values precede the symbol, and below that the symbol's bit
/// within the block. So 0, which is also the mark that is not known yet, is the block's start.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark(u32);

impl Mark {
    const BITS: u32 = (BLOCK_LINES as u32 * LINE_BITS).ilog2();

    #[inline]
    fn new(values: u32, bit: u32) -> Mark {
        Mark(values << Mark::BITS | bit)
    }

    /// The last of these marks that does not lie beyond the `wanted` value.
    #[inline]
    fn last_before(wanted: u32, marks: impl Iterator<Item = Mark>) -> Mark {
        let beyond = Mark::new(wanted + 1, 0).0 as i32;
        // No mark has its top bit set, and every processor can compare signed numbers as vectors.
        let usable = marks.map(|Mark(mark)| if (mark as i32) < beyond { mark as i32 } else { 0 });
        Mark(usable.fold(0, i32::max) as u32)
    }

    #[inline]
    fn values(self) -> u32 {
        self.0 >> Mark::BITS
    }

    #[inline]
    fn bit(self) -> u32 {
        self.0 % (1 << Mark::BITS)
    }
}

#[inline(always)]
fn read_line<const WORDS: usize>(source: &mut impl Source, offset: u64) -> Result<Bits, Stop> {
    let mut bits = [0; _];
    let words: [u64; WORDS] = source.words(offset, Purpose::Block)?;
    for (bytes, word) in bits.as_chunks_mut().0.iter_mut().zip(words) {
        *bytes = word.to_le_bytes();
    }
    Ok(bits)
}
