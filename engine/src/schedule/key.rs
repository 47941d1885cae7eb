//! The names of files and of their segments, as queues and caches know them.

use std::ops::Range;

use syzring_syzygy::table::SEGMENT_BYTES;

/// Identifies one version of one file. A table that is replaced gets a new id, so the cached
/// segments of the old file are never mistaken for the new one's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileId(pub u32);

/// Identifies a segment. The high bits are its file's id and the low bits its number within the
/// file, so neighbouring segments have consecutive keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SegmentKey(pub u64);

impl SegmentKey {
    /// This is enough for a file of 8 TiB. No table's header can describe a longer one.
    const SEGMENT_BITS: u32 = 30;

    /// The key of the segment that contains this offset of the file.
    #[inline]
    pub fn new(file: FileId, offset: u64) -> SegmentKey {
        SegmentKey(u64::from(file.0) << SegmentKey::SEGMENT_BITS | (offset / SEGMENT_BYTES))
    }

    #[inline]
    pub fn bits(self) -> u64 {
        self.0
    }

    pub fn file(self) -> FileId {
        FileId((self.0 >> SegmentKey::SEGMENT_BITS) as u32)
    }

    /// The segment's number within its file.
    pub fn segment(self) -> u64 {
        self.0 & ((1 << SegmentKey::SEGMENT_BITS) - 1)
    }

    /// Where the segment starts in its file.
    pub fn offset(self) -> u64 {
        self.segment() * SEGMENT_BYTES
    }

    pub fn plus(self, segments: u64) -> SegmentKey {
        SegmentKey(self.0 + segments)
    }

    pub fn minus(self, segments: u64) -> SegmentKey {
        SegmentKey(self.0 - segments)
    }

    pub fn each(keys: Range<SegmentKey>) -> impl Iterator<Item = SegmentKey> {
        (keys.start.0..keys.end.0).map(SegmentKey)
    }
}
