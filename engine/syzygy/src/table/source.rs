//! How the decoder gets its bytes without doing I/O.

use std::{fmt, ops::Range};

/// The decoder reads a file in aligned lines of this size, to which blocks are also aligned.
pub const LINE_BYTES: u64 = 64;

/// The unit of reading, caching and checksums. Segments are aligned within their file.
pub const SEGMENT_BYTES: u64 = 8192;

/// The most lines in a block.
pub const BLOCK_LINES: usize = 16;

/// Why a lookup has no value. Whoever returns this keeps the details, such as which file failed.
/// That leaves results small enough to be passed in registers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// Bytes have been asked for. Try again when they are there.
    Pending,
    /// The tables do not cover the position.
    Missing,
    /// A table is damaged or cannot be read.
    Failed,
}

/// Which link of a lookup's chain a read serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Purpose {
    /// The table's layout, its Huffman codes or its DTZ maps.
    Header,
    /// The entry that names a block near the wanted one.
    SparseIndex,
    /// The counts of values that lead from there to the wanted block.
    BlockLengths,
    /// The compressed values.
    Block,
    /// The checksum of another read.
    Checksums,
}

impl fmt::Display for Purpose {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Purpose::Header => "header",
            Purpose::SparseIndex => "sparse index",
            Purpose::BlockLengths => "block lengths",
            Purpose::Block => "block",
            Purpose::Checksums => "checksums",
        })
    }
}

/// For each line of a block, a place where decoding can start. Only the decoder knows what the
/// numbers mean, except that 0 is "not known yet".
pub type Marks = [u32; BLOCK_LINES];

/// The bytes of one table file, as far as they are at hand. No method waits for a disk.
pub trait Source {
    /// The little-endian words at `offset`, which is a multiple of 8. If they are not at hand, this
    /// asks for them and returns [`Stop::Pending`].
    fn words<const N: usize>(&mut self, offset: u64, purpose: Purpose) -> Result<[u64; N], Stop>;

    /// Says that these bytes will be needed, so that they can be read together.
    fn prefetch(&mut self, _bytes: Range<u64>, _purpose: Purpose) {}

    /// Says that these bytes are about to be used. If they are at hand, the processor can start to
    /// fetch them, and their `marks` if asked.
    fn warm(&mut self, _bytes: Range<u64>, _marks: bool) {}

    /// Records that the bytes at `offset` break the format.
    fn corrupt(&mut self, offset: u64, expected: &'static str) -> Stop;

    /// The marks that were kept for the block at `offset`. If the block has fewer than
    /// [`BLOCK_LINES`] lines, the surplus marks belong to later blocks.
    fn marks(&mut self, _offset: u64) -> Marks {
        Marks::default()
    }

    /// Offers marks for the block at `offset`. They may be forgotten at any time. A 0 leaves
    /// the mark that was kept before.
    fn keep_marks(&mut self, _offset: u64, _marks: &[u32]) {}
}

/// Reads the small fields of a header one after another.
pub struct Cursor<'a, S> {
    source: &'a mut S,
    /// The next byte.
    pub offset: u64,
    end: u64,
    /// The line that was read last, and its offset.
    line: Option<(u64, [u64; 8])>,
}

impl<'a, S: Source> Cursor<'a, S> {
    pub fn new(source: &'a mut S, bytes: Range<u64>) -> Self {
        Cursor { source, offset: bytes.start, end: bytes.end, line: None }
    }

    pub fn u8(&mut self) -> Result<u8, Stop> {
        if self.offset >= self.end {
            return Err(self.source.corrupt(self.offset, "a longer file"));
        }
        let (start, within) = (self.offset & !(LINE_BYTES - 1), self.offset % LINE_BYTES);
        let words = match &self.line {
            Some((held, words)) if *held == start => words,
            _ => &self.line.insert((start, self.source.words(start, Purpose::Header)?)).1,
        };
        self.offset += 1;
        Ok((words[within as usize / 8] >> (within % 8 * 8)) as u8)
    }

    /// Reads many bytes, a line at a time.
    pub fn fill(&mut self, mut bytes: &mut [u8]) -> Result<(), Stop> {
        while !bytes.is_empty() {
            let within = (self.offset % LINE_BYTES) as usize;
            let len = bytes.len().min(LINE_BYTES as usize - within);
            // Reading the last byte checks it against the end, and fetches its line.
            self.offset += len as u64 - 1;
            self.u8()?;
            let line = self.line.unwrap_or_default().1.map(u64::to_le_bytes);
            let (here, rest) = bytes.split_at_mut(len);
            here.copy_from_slice(&line.as_flattened()[within..][..len]);
            bytes = rest;
        }
        Ok(())
    }

    /// A little-endian number of up to four bytes.
    pub fn number(&mut self, bytes: u32) -> Result<u32, Stop> {
        (0..bytes).try_fold(0, |number, at| Ok(number | u32::from(self.u8()?) << (8 * at)))
    }

    /// Skips to the next multiple of `bytes`.
    pub fn align(&mut self, bytes: u64) {
        self.offset = self.offset.next_multiple_of(bytes);
    }

    /// Passes over `bytes` and says where they start.
    pub fn skip(&mut self, bytes: u64) -> u64 {
        self.offset += bytes;
        self.offset - bytes
    }

    /// Reports the byte that was just read as corrupt.
    pub fn corrupt(&mut self, expected: &'static str) -> Stop {
        self.source.corrupt(self.offset.saturating_sub(1), expected)
    }

    /// Reports the byte that was just read as corrupt, unless `sound` holds.
    pub fn check(&mut self, sound: bool, expected: &'static str) -> Result<(), Stop> {
        if sound { Ok(()) } else { Err(self.corrupt(expected)) }
    }
}
