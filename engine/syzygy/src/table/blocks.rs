//! Index to block.
//!
//! Blocks have one size in bytes but hold varying numbers of values. The *block lengths* list
//! those numbers. To spare adding them up from the start, the *sparse index* has an entry for each
//! *span* of indices, which gives the block and the place within it of the span's middle.
//!
//! With spans of 1,024, index 2,600 is 40 past the middle of span 2. If that entry says block 7,
//! place 90, and block 7 holds 100 values, then the value is at place 30 of block 8.

use std::ops::Range;

use super::{
    code::Code,
    source::{Cursor, LINE_BYTES, Purpose, Source, Stop},
};

const SPARSE_ENTRY_BYTES: u64 = 6;

/// A sound table is within a few thousand blocks of a span's middle. A damaged one must not make
/// a lookup read gigabytes of lengths.
const MAX_BLOCKS_FROM_ENTRY: u64 = 1 << 20;

/// Where a value is stored.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub(super) block_offset: u64,
    /// How many of the block's values come first, and how many it has.
    pub(super) skip: u32,
    pub(super) len: u32,
}

/// Where the sparse index leads for one index: to a block near the right one.
#[derive(Clone, Copy)]
pub struct Landing {
    entry_offset: u64,
    block: u64,
    /// How many values lie between that block's first and the wanted one. It may be negative.
    skip: i64,
}

/// Where the parts of one compressed subtable lie in its file.
#[derive(Debug)]
pub struct Blocks {
    /// The bytes of its [`Code`].
    pub code: Range<u64>,
    pub(super) block_log2: u8,
    span_log2: u8,
    /// On average.
    values_per_block: i64,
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
            values_per_block: (indices / blocks.max(1)).max(1) as i64,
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

    /// A number that two indices are likely to share if they lie in one block.
    #[inline]
    pub(super) fn neighbourhood(&self, index: u64) -> u64 {
        index >> self.values_per_block.ilog2()
    }

    /// Finds the block that holds `index`.
    #[inline]
    pub fn locate(&self, source: &mut impl Source, index: u64) -> Result<Place, Stop> {
        let landing = self.land(source, index)?;
        source.warm(self.lines_near(landing), false);
        self.follow(source, landing)
    }

    /// Where an index's entry lies in the sparse index.
    #[inline]
    pub fn entry_of(&self, index: u64) -> Range<u64> {
        let offset = self.sparse_offset + (index >> self.span_log2) * SPARSE_ENTRY_BYTES;
        offset..offset + SPARSE_ENTRY_BYTES
    }

    /// Reads an index's entry in the sparse index.
    #[inline]
    pub fn land(&self, source: &mut impl Source, index: u64) -> Result<Landing, Stop> {
        let (span, entry_offset) = (index >> self.span_log2, self.entry_of(index).start);
        if span >= self.spans {
            return Err(source.corrupt(entry_offset, "a sparse index that covers the position"));
        }
        let (block, place) = self.sparse_entry(source, span)?;
        Ok(Landing { entry_offset, block, skip: place + self.past_middle(index) })
    }

    /// The lines around the start of the block that would be the right one if all blocks held equally
    /// many values. Even if that lies outside them, it is mostly in the same page, whose address is the
    /// slowest thing to find.
    #[inline]
    fn lines_near(&self, Landing { block, skip, .. }: Landing) -> Range<u64> {
        let block = block.saturating_add_signed(skip / self.values_per_block);
        let offset = self.data_offset + (block << self.block_log2);
        let reach = if 1 << self.block_log2 <= LINE_BYTES { 2 * LINE_BYTES } else { 0 };
        offset.saturating_sub(reach)..offset + reach + 1
    }

    /// The block lengths that will probably be needed from a landing on.
    #[inline]
    pub fn lengths_near(&self, Landing { block, skip, .. }: Landing) -> Range<u64> {
        let (start, guess) = (2 * block as i64, 2 * (skip / self.values_per_block).clamp(-32, 32));
        let offset = |at: i64| self.lengths_offset.saturating_add_signed(at);
        offset(start + guess.min(0))..offset(start + guess.max(0) + 2)
    }

    /// Counts through the block lengths, from a landing's block to the right one.
    #[inline]
    pub fn follow(&self, source: &mut impl Source, landing: Landing) -> Result<Place, Stop> {
        let Landing { entry_offset, mut block, mut skip } = landing;
        let reach = block.saturating_sub(MAX_BLOCKS_FROM_ENTRY)
            ..self.lengths.min(block + MAX_BLOCKS_FROM_ENTRY);
        let len = if skip < 0 {
            'found: loop {
                let (line, last) = self.lengths_around(source, block.wrapping_sub(1), &reach)?;
                for len in line[..=last].iter().rev().map(|&len| i64::from(len) + 1) {
                    (skip, block) = (skip + len, block.wrapping_sub(1));
                    if skip >= 0 {
                        break 'found len;
                    }
                }
            }
        } else {
            'found: loop {
                let (line, first) = self.lengths_around(source, block, &reach)?;
                for len in line[first..].iter().map(|&len| i64::from(len) + 1) {
                    if skip < len {
                        break 'found len;
                    }
                    (skip, block) = (skip - len, block + 1);
                }
            }
        };
        if block >= self.blocks {
            return Err(source.corrupt(entry_offset, "a sparse entry that leads to a block"));
        }
        let block_offset = self.data_offset + (block << self.block_log2);
        Ok(Place { block_offset, skip: skip as u32, len: len as u32 })
    }

    /// The line of the file that has a block's length, less one, and which of its numbers that is.
    /// In a sound table, a lookup needs only the lengths within its `reach`.
    #[inline(always)]
    fn lengths_around(
        &self,
        source: &mut impl Source,
        block: u64,
        reach: &Range<u64>,
    ) -> Result<([u16; 32], usize), Stop> {
        if !reach.contains(&block) {
            let expected = "block lengths that match the sparse index";
            return Err(source.corrupt(self.lengths_offset, expected));
        }
        let offset = self.lengths_offset + 2 * block;
        let words: [u64; 8] = source.words(offset & !(LINE_BYTES - 1), Purpose::BlockLengths)?;
        let bytes = words.map(u64::to_le_bytes);
        let line =
            std::array::from_fn(|at| u16::from_le_bytes(bytes.as_flattened().as_chunks().0[at]));
        Ok((line, (offset % LINE_BYTES / 2) as usize))
    }

    /// The block that holds the middle of a span, and the place within it.
    #[inline(always)]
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
            self.prefetch(source, Place { block_offset, skip: 0, len: 0 });
        }
        Ok(())
    }

    /// Has the processor fetch a block, with its marks if it has several lines.
    #[inline]
    pub fn warm(&self, source: &mut impl Source, place: Place) {
        source.warm(self.extent(place), 1 << self.block_log2 > LINE_BYTES);
    }

    /// Where a block lies in the file.
    #[inline]
    pub fn extent(&self, place: Place) -> Range<u64> {
        place.block_offset..place.block_offset + (1 << self.block_log2)
    }

    /// Where the length of a place's block lies in the file, and how many of its values come first.
    pub fn length_and_skip(&self, place: Place) -> (u64, u32) {
        let block = (place.block_offset - self.data_offset) >> self.block_log2;
        (self.lengths_offset + 2 * block, place.skip)
    }

    /// Asks for a block without decoding it.
    #[inline]
    pub fn prefetch(&self, source: &mut impl Source, place: Place) {
        source.prefetch(self.extent(place), Purpose::Block);
    }
}
