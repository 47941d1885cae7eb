//! The blocks in which a thread has lately found values.
//!
//! The lookups of one request differ by a move or two, so two in three fall into a block that an
//! earlier one has located. Such a lookup needs neither the sparse index nor the block lengths, and
//! can start decoding where an earlier one stopped.

use super::blocks::{Mark, Place};

const SLOTS: usize = 128;

/// Indices that agree but for this many low bits share a slot. A block has about so many values.
const NEIGHBOUR_BITS: u32 = 12;

/// What is known of one block. It never becomes untrue, since a replaced table gets new ids.
#[derive(Clone, Copy, Default)]
#[repr(align(64))]
pub struct Visit {
    subtable: u64,
    first_index: u64,
    block_offset: u64,
    /// How many values it has. This is 0 in an empty slot.
    len: u32,
    /// The symbols at which the last lookups ended, the latest first.
    pub(super) ends: [Mark; 8],
}

pub struct RecentBlocks([Visit; SLOTS]);

impl Default for RecentBlocks {
    fn default() -> RecentBlocks {
        RecentBlocks([Visit::default(); _])
    }
}

impl RecentBlocks {
    /// The slot for an index of the subtable with this id. It may be of another block.
    #[inline]
    pub fn slot(&mut self, subtable: u64, index: u64) -> &mut Visit {
        let hash = (subtable << 40 ^ index >> NEIGHBOUR_BITS).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        &mut self.0[(hash >> (64 - SLOTS.ilog2())) as usize]
    }
}

impl Visit {
    /// The place of an index, if it is in this block.
    #[inline]
    pub fn place(&self, subtable: u64, index: u64) -> Option<Place> {
        let (skip, Visit { block_offset, len, .. }) = (index.wrapping_sub(self.first_index), *self);
        let is_here = self.subtable == subtable && skip < len.into();
        is_here.then_some(Place { block_offset, skip: skip as u32, len })
    }

    #[inline]
    pub fn new(subtable: u64, index: u64, Place { block_offset, skip, len }: Place) -> Visit {
        let first_index = index.wrapping_sub(skip.into());
        Visit { subtable, first_index, block_offset, len, ends: Default::default() }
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
