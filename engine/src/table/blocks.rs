//! Index to block, and block to value.
//!
//! Blocks have one size in bytes but hold varying numbers of values. The *block lengths* list
//! those numbers. To spare adding them up from the start, the *sparse index* has an entry for each
//! *span* of indices, which gives the block and the place within it of the span's middle.
//!
//! With spans of 1,024, index 2,600 is 40 past the middle of span 2. If that entry says block 7,
//! place 90, and block 7 holds 100 values, then the value is at place 30 of block 8.

use std::ops::Range;

use super::{
    code::{Bits, Code, Walk},
    source::{BLOCK_LINES, Cursor, LINE_BYTES, Purpose, Source, Stop},
};

const SPARSE_ENTRY_BYTES: u64 = 6;
const LINE_BITS: u32 = 8 * LINE_BYTES as u32;

/// A sound table is within a few thousand blocks of a span's middle. A damaged one must not make
/// a lookup read gigabytes of lengths.
const MAX_BLOCKS_FROM_ENTRY: u64 = 1 << 20;

/// Where a value is stored.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    block_offset: u64,
    /// How many of the block's values come first.
    skip: u32,
}

/// Where the parts of one compressed subtable lie in its file.
#[derive(Debug)]
pub struct Blocks {
    /// The bytes of its [`Code`].
    pub code: Range<u64>,
    block_log2: u8,
    span_log2: u8,
    spans: u64,
    blocks: u64,
    /// How many block lengths there are. This is more than `blocks` if the middle of the last span
    /// lies past the last value.
    lengths: u64,
    sparse_offset: u64,
    lengths_offset: u64,
    data_offset: u64,
}

impl Blocks {
    /// Reads the description of a subtable with this many indices. Where its parts lie depends on
    /// the other subtables too, and is filled in later by the `place_*` methods.
    pub fn read(header: &mut Cursor<'_, impl Source>, indices: u64) -> Result<Blocks, Stop> {
        let block_log2 = header.u8()?;
        header.check((1..=10).contains(&block_log2), "blocks of at most 1,024 bytes")?;
        let span_log2 = header.u8()?;
        header.check(span_log2 < 32, "a span below 2^32")?;
        let padding = u64::from(header.u8()?);
        let blocks = u64::from(header.number(4)?);
        Ok(Blocks {
            code: Code::skip(header)?,
            block_log2,
            span_log2,
            spans: indices.div_ceil(1 << span_log2),
            blocks,
            lengths: blocks + padding,
            sparse_offset: 0,
            lengths_offset: 0,
            data_offset: 0,
        })
    }

    pub fn place_sparse_index(&mut self, file: &mut Cursor<'_, impl Source>) {
        self.sparse_offset = file.skip(self.spans * SPARSE_ENTRY_BYTES);
    }

    pub fn place_lengths(&mut self, file: &mut Cursor<'_, impl Source>) {
        self.lengths_offset = file.skip(self.lengths * 2);
    }

    pub fn place_data(&mut self, file: &mut Cursor<'_, impl Source>) {
        file.align(LINE_BYTES);
        self.data_offset = file.skip(self.blocks << self.block_log2);
    }

    /// Finds the block that holds `index`.
    #[inline]
    pub fn locate(&self, source: &mut impl Source, index: u64) -> Result<Place, Stop> {
        let span = index >> self.span_log2;
        let entry_offset = self.sparse_offset + span * SPARSE_ENTRY_BYTES;
        if span >= self.spans {
            return Err(source.corrupt(entry_offset, "a sparse index that covers the position"));
        }
        let (mut block, place) = self.sparse_entry(source, span)?;
        let mut skip = place + self.past_middle(index);

        let mut lengths = Lengths {
            offset: self.lengths_offset,
            reach: block.saturating_sub(MAX_BLOCKS_FROM_ENTRY)
                ..self.lengths.min(block + MAX_BLOCKS_FROM_ENTRY),
            line_offset: u64::MAX,
            line: [0; _],
        };
        if skip < 0 {
            while skip < 0 {
                block = block.wrapping_sub(1);
                skip += lengths.of(source, block)?;
            }
        } else {
            while let rest @ 0.. = skip - lengths.of(source, block)? {
                (skip, block) = (rest, block + 1);
            }
        }
        if block >= self.blocks {
            return Err(source.corrupt(entry_offset, "a sparse entry that leads to a block"));
        }
        Ok(Place { block_offset: self.data_offset + (block << self.block_log2), skip: skip as u32 })
    }

    /// The block that holds the middle of a span, and the place within it.
    #[inline]
    fn sparse_entry(&self, source: &mut impl Source, span: u64) -> Result<(u64, i64), Stop> {
        // Read the two aligned words that end with the entry's last byte, rather than those that
        // start with its first. Bytes after the entry might lie beyond the end of a prefix file.
        let offset = self.sparse_offset + span * SPARSE_ENTRY_BYTES;
        let start = ((offset + SPARSE_ENTRY_BYTES - 1) & !7) - 8;
        let [low, high] = source.words(start, Purpose::SparseIndex)?;
        let entry = (u128::from(high) << 64 | u128::from(low)) >> (8 * (offset - start));
        Ok(((entry as u32).into(), ((entry >> 32) as u16).into()))
    }

    /// How far an index lies past the middle of its span. It is negative before the middle.
    #[inline]
    fn past_middle(&self, index: u64) -> i64 {
        (index & ((1 << self.span_log2) - 1)) as i64 - (1 << self.span_log2 >> 1)
    }

    /// Asks for the block that probably holds `index`, without waiting for the block lengths.
    ///
    /// The sparse index gives the blocks of the two middles between which the index lies, and this
    /// takes those between them to hold equally many values.
    #[cold]
    pub fn prefetch_likely(&self, source: &mut impl Source, index: u64) -> Result<(), Stop> {
        let (span, past) = (index >> self.span_log2, self.past_middle(index));
        let is_first = span == 0 || (past >= 0 && span + 1 < self.spans);
        let first_span = if is_first { span } else { span - 1 };
        let (near, place) = self.sparse_entry(source, span)?;
        let (first, first_place) = self.sparse_entry(source, first_span)?;
        let (second, second_place) =
            self.sparse_entry(source, (first_span + 1).min(self.spans - 1))?;
        let blocks_per_value = second.saturating_sub(first) as f64
            / ((1 << self.span_log2) + first_place - second_place).max(1) as f64;
        let block = (near as f64 + (place + past) as f64 * blocks_per_value) as u64;
        if block < self.blocks {
            let block_offset = self.data_offset + (block << self.block_log2);
            self.prefetch(source, Place { block_offset, skip: 0 });
        }
        Ok(())
    }

    /// Where a block lies in the file.
    #[inline]
    pub fn extent(&self, place: Place) -> Range<u64> {
        place.block_offset..place.block_offset + (1 << self.block_log2)
    }

    /// Where the length of a place's block lies in the file, and how many of its values come first.
    #[cfg(feature = "internals")]
    pub fn length_and_skip(&self, place: Place) -> (u64, u32) {
        let block = (place.block_offset - self.data_offset) >> self.block_log2;
        (self.lengths_offset + 2 * block, place.skip)
    }

    /// Asks for a block without decoding it.
    #[inline]
    pub fn prefetch(&self, source: &mut impl Source, place: Place) {
        source.prefetch(self.extent(place), Purpose::Block);
    }

    /// Decodes the value at `place`.
    #[inline]
    pub fn value(&self, source: &mut impl Source, code: &Code, place: Place) -> Result<u16, Stop> {
        let Place { block_offset, mut skip } = place;
        let walk = if 1 << self.block_log2 <= LINE_BYTES {
            let within = block_offset % LINE_BYTES;
            let line = read_line::<8>(source, block_offset - within)?;
            let start = 8 * within as u32;
            code.walk(&line, start..start + (8 << self.block_log2), &mut skip)
        } else {
            self.walk_lines(source, code, block_offset, &mut skip).inspect_err(|&stop| {
                if stop == Stop::Pending {
                    self.prefetch(source, place);
                }
            })?
        };
        match walk {
            Walk::Found(symbol) => code.value(symbol, skip),
            Walk::Passed(_) => None,
        }
        .ok_or_else(|| source.corrupt(block_offset, "a block with as many values as its length"))
    }

    /// Walks through a block that is several lines long.
    ///
    /// Decoding a Huffman code cannot start just anywhere. So each time a walk enters a new line,
    /// it leaves a [`Mark`] at which later walks can start. This one starts at the last mark before
    /// the wanted value. Once a block has all its marks, no lookup walks more than one line.
    #[inline]
    fn walk_lines(
        &self,
        source: &mut impl Source,
        code: &Code,
        offset: u64,
        skip: &mut u32,
    ) -> Result<Walk, Stop> {
        let lines = (1 << self.block_log2) / LINE_BYTES as usize;
        let wanted = *skip;
        let mut marks = source.marks(offset);
        marks[0] = Mark::new(0, 0).0;
        let usable = |line: usize| (line < lines) & (Mark(marks[line]).values() <= wanted);
        let usable = (0..BLOCK_LINES).fold(0, |bits, line| bits | u32::from(usable(line)) << line);
        let first = usable.ilog2() as usize;
        *skip -= Mark(marks[first]).values();

        let mut line = first;
        let walk = loop {
            let line_offset = offset + line as u64 * LINE_BYTES;
            let last = line + 1 == lines;
            let bits = if last {
                read_line::<8>(source, line_offset)?
            } else {
                read_line::<9>(source, line_offset)?
            };
            match code.walk(&bits, Mark(marks[line]).bit()..LINE_BITS, skip) {
                Walk::Passed(bit) if !last => {
                    line += 1;
                    marks[line] = Mark::new(wanted - *skip, bit - LINE_BITS).0;
                }
                walk => break walk,
            }
        };
        if line > first {
            source.keep_marks(offset, &marks[..=line]);
        }
        Ok(walk)
    }
}

/// A place where decoding can start: the first symbol that begins in a line.
///
/// It holds how many of the block's values precede that symbol, and the symbol's bit within the
/// line. The number is stored inverted. An unknown mark, which is 0, then seems to lie beyond every
/// value and is never chosen.
#[derive(Clone, Copy)]
struct Mark(u32);

impl Mark {
    #[inline]
    fn new(values: u32, bit: u32) -> Mark {
        Mark(!(values << 8 | bit))
    }

    #[inline]
    fn values(self) -> u32 {
        !self.0 >> 8
    }

    #[inline]
    fn bit(self) -> u32 {
        !self.0 & 0xff
    }
}

#[inline]
fn read_line<const WORDS: usize>(source: &mut impl Source, offset: u64) -> Result<Bits, Stop> {
    let mut bits = [0; _];
    let words: [u64; WORDS] = source.words(offset, Purpose::Block)?;
    for (bytes, word) in bits.as_chunks_mut().0.iter_mut().zip(words) {
        *bytes = word.to_le_bytes();
    }
    Ok(bits)
}

/// The block lengths, read a line at a time.
struct Lengths {
    offset: u64,
    /// The blocks whose lengths this lookup may ask for, if the table is sound.
    reach: Range<u64>,
    line_offset: u64,
    line: [u64; 8],
}

impl Lengths {
    /// How many values a block holds.
    #[inline]
    fn of(&mut self, source: &mut impl Source, block: u64) -> Result<i64, Stop> {
        if !self.reach.contains(&block) {
            return Err(source.corrupt(self.offset, "block lengths that match the sparse index"));
        }
        let offset = self.offset + 2 * block;
        let (line_offset, within) = (offset & !(LINE_BYTES - 1), offset % LINE_BYTES);
        if line_offset != self.line_offset {
            self.line = source.words(line_offset, Purpose::BlockLengths)?;
            self.line_offset = line_offset;
        }
        Ok(i64::from((self.line[within as usize / 8] >> (within % 8 * 8)) as u16) + 1)
    }
}
