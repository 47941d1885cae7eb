//! The blocks in which a thread has lately found values.
//!
//! The lookups of one request differ by a move or two, so many of them fall into a block that an
//! earlier one has located. Such a lookup needs neither the sparse index nor the block lengths, and
//! can start decoding where an earlier one stopped.

use arrayvec::ArrayVec;

use super::{
    blocks::{Blocks, Place},
    decode::Mark,
    source::{Source, Stop},
};

const SLOTS: usize = 256;

/// At most this many blocks are located together.
const MAX_TOGETHER: usize = 32;

/// What is known of one block. It never becomes untrue, since a replaced table gets new ids.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Visit {
    subtable: u64,
    first_index: u64,
    block_offset: u64,
    /// How many values it has. This is 0 in an empty slot.
    len: u32,
    /// The symbol at which the last lookup ended.
    last: Mark,
}

pub struct RecentBlocks([Visit; SLOTS]);

impl Default for RecentBlocks {
    fn default() -> RecentBlocks {
        RecentBlocks([Visit::default(); _])
    }
}

impl RecentBlocks {
    /// Finds the block that holds an index of the subtable with this id.
    #[inline]
    pub fn locate(
        &mut self,
        source: &mut impl Source,
        subtable: u64,
        blocks: &Blocks,
        index: u64,
    ) -> Result<(Place, &mut Mark), Stop> {
        let visit = &mut self.0[RecentBlocks::slot_number(subtable, blocks, index)];
        if let Some(place) = visit.place(subtable, index) {
            return Ok((place, &mut visit.last));
        }
        let place = blocks.locate(source, index)?;
        *visit = Visit::new(subtable, index, place);
        Ok((place, &mut visit.last))
    }

    /// Indices share a slot if they are likely to share a block.
    #[inline]
    fn slot_number(subtable: u64, blocks: &Blocks, index: u64) -> usize {
        let hash =
            (subtable << 40 ^ blocks.neighbourhood(index)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (hash >> (64 - SLOTS.ilog2())) as usize
    }

    /// Locates the blocks of these sorted indices as far as `source` allows, and warms them.
    ///
    /// Each link of a lookup's chain is likely to miss the processor's cache, and cannot start before
    /// the one before it has ended. Taking each link for all indices at once lets those waits overlap.
    #[inline]
    pub fn locate_all(
        &mut self,
        source: &mut impl Source,
        subtable: u64,
        blocks: &Blocks,
        indices: impl Iterator<Item = u64>,
    ) {
        let mut unknown = ArrayVec::<_, MAX_TOGETHER>::new();
        let mut last_slot = None;
        for index in indices {
            let slot = RecentBlocks::slot_number(subtable, blocks, index);
            if last_slot.replace(slot) != Some(slot)
                && self.0[slot].place(subtable, index).is_none()
            {
                let _ = unknown.try_push((slot, index, None));
            }
        }
        for (_, index, landing) in &mut unknown {
            *landing = blocks.land(source, *index).ok();
        }
        for landing in unknown.iter().filter_map(|(.., landing)| *landing) {
            source.warm(blocks.lengths_near(landing), false);
        }
        for &(slot, index, landing) in &unknown {
            if let Some(Ok(place)) = landing.map(|landing| blocks.follow(source, landing)) {
                blocks.warm(source, place);
                self.0[slot] = Visit::new(subtable, index, place);
            }
        }
    }
}

impl Visit {
    /// The place of an index, if it is in this block.
    #[inline]
    fn place(&self, subtable: u64, index: u64) -> Option<Place> {
        let (skip, Visit { block_offset, len, .. }) = (index.wrapping_sub(self.first_index), *self);
        let is_here = self.subtable == subtable && skip < len.into();
        is_here.then_some(Place { block_offset, skip: skip as u32, len })
    }

    #[inline]
    fn new(subtable: u64, index: u64, Place { block_offset, skip, len }: Place) -> Visit {
        let first_index = index.wrapping_sub(skip.into());
        Visit { subtable, first_index, block_offset, len, last: Mark::default() }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_visit_answers_for_its_own_block_alone() {
        let visit = Visit::new(7, 1030, Place { block_offset: 64, skip: 30, len: 100 });
        let skip = |subtable, index| visit.place(subtable, index).map(|place| place.skip);
        let around = [999, 1000, 1099, 1100].map(|index| skip(7, index));
        assert_eq!((around, skip(8, 1030)), ([None, Some(0), Some(99), None], None));
        assert!(Visit::default().place(0, 0).is_none());
    }
}
