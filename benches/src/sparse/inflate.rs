//! The bytes of one computed table.
//!
//! The file keeps its source's pieces, flags and DTZ maps, and has a code and blocks of its own. The
//! last 16 bytes say that there is no checksum, which would take hours to compute.

use std::{io, ops::Range};

use anyhow::{Context, Result};
use syzring_engine::{Metric, TableName};
use syzring_syzygy::table::{checksum::Checksum, flag, unpack::Unpacker};

use super::{invent, packing::Packing};

const SPARSE_ENTRY_BYTES: u64 = 6;
const LENGTH_BYTES: u64 = 2;
const BLOCK_ALIGNMENT_BYTES: u64 = 64;

/// As a symbol's right child, this marks a leaf. So it is also the most symbols in a code.
pub const LEAF: u32 = 4095;

/// Where a table's values come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    /// From the source table. The code gives every value a word of 16 bits that is the value itself,
    /// so a block is a few big-endian numbers and then zeros.
    Stored,
    /// From [`invent`]. The source table gives only the header.
    Invented,
}

/// A table whose bytes are computed when they are read.
pub struct SparseFile {
    pub name: TableName,
    pub bytes: u64,
    /// Where its sparse indexes end, and its block lengths.
    pub index_ends: [u64; 2],
    /// The size of its prefix file. Unless it is placed, that has all before the first block.
    pub prefix_bytes: u64,
    /// The offset of the table on the array's volume. It lies there in one piece.
    pub place: u64,
    /// The offset of the prefix file on the flash drive.
    pub prefix_place: u64,
    source: Unpacker,
    values: Values,
    packing: &'static Packing,
    header: Vec<u8>,
    subtables: Vec<Subtable>,
}

/// A subtable that has blocks, and the offsets of its three parts.
#[derive(Default)]
struct Subtable {
    /// Its number among the source's subtables.
    part: usize,
    indices: u64,
    spans: u64,
    blocks: u64,
    sparse_index: u64,
    lengths: u64,
    data: u64,
}

impl SparseFile {
    pub(super) fn inflate(name: TableName, source: Unpacker, values: Values) -> Result<SparseFile> {
        let (packing, code) = match values {
            Values::Stored => (Packing::inflated(name.metric()), plain_code(name.metric())),
            Values::Invented => (Packing::published(name), invent::code(name.metric())),
        };
        let code = describe(code);
        let mut header = source.preamble().to_vec();
        let mut subtables = Vec::new();
        for (number, part) in source.parts().iter().enumerate() {
            if let Some(single) = part.single.filter(|_| values == Values::Stored) {
                header.extend([part.flags, single]);
                continue;
            }
            let indices = part.indices;
            let (spans, blocks) = (indices.div_ceil(packing.span), packing.blocks(indices));
            let count = u32::try_from(blocks).ok();
            let count = count.with_context(|| format!("{name} is too large to inflate"))?;
            header.push(part.flags & !flag::SINGLE_VALUE);
            header.extend([packing.block_bytes.ilog2() as u8, packing.span.ilog2() as u8, 0]);
            header.extend(count.to_le_bytes());
            header.extend(&code);
            let subtable = Subtable { part: number, indices, spans, blocks, ..Subtable::default() };
            subtables.push(subtable);
        }
        header.extend(source.maps());

        let mut end = header.len() as u64;
        for subtable in &mut subtables {
            subtable.sparse_index = end;
            end += subtable.spans * SPARSE_ENTRY_BYTES;
        }
        let sparse_end = end;
        for subtable in &mut subtables {
            subtable.lengths = end;
            end += subtable.blocks * LENGTH_BYTES;
        }
        let prefix_bytes = end.next_multiple_of(BLOCK_ALIGNMENT_BYTES);
        end = prefix_bytes;
        for subtable in &mut subtables {
            subtable.data = end;
            end += subtable.blocks * packing.block_bytes;
        }
        let bytes = end + Checksum::BYTES as u64;
        Ok(SparseFile {
            name,
            bytes,
            index_ends: [sparse_end, prefix_bytes],
            prefix_bytes,
            place: 0,
            prefix_place: 0,
            source,
            values,
            packing,
            header,
            subtables,
        })
    }

    /// Reads as much as the file has from `offset`, and says how much that was. Fails only if the
    /// source table is damaged.
    pub fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.saturating_sub(offset).min(buffer.len() as u64) as usize;
        if length == 0 {
            return Ok(0);
        }
        let buffer = &mut buffer[..length];
        buffer.fill(0);
        let mut window = Window { offset, buffer };
        window.put(0, &self.header);
        if window.end() <= self.header.len() as u64 {
            // shakmaty-syzygy reads the header again for every symbol.
            return Ok(length);
        }
        window.put(self.bytes - Checksum::BYTES as u64, &Checksum::NONE.0);
        for subtable in &self.subtables {
            for span in window.records(subtable.sparse_index, SPARSE_ENTRY_BYTES, subtable.spans) {
                let (block, place) = self.packing.middle(span);
                let entry = &(place << 32 | block).to_le_bytes()[..SPARSE_ENTRY_BYTES as usize];
                window.put(subtable.sparse_index + span * SPARSE_ENTRY_BYTES, entry);
            }
            let period_bytes = self.packing.lengths.len() as u64;
            let periods = subtable.blocks * LENGTH_BYTES / period_bytes;
            for period in window.records(subtable.lengths, period_bytes, periods) {
                window.put(subtable.lengths + period * period_bytes, &self.packing.lengths);
            }
            let blocks = window.records(subtable.data, self.packing.block_bytes, subtable.blocks);
            match self.values {
                _ if blocks.is_empty() => {}
                Values::Stored => self.copy_blocks(subtable, blocks, &mut window)?,
                Values::Invented => self.invent_blocks(subtable, blocks, &mut window),
            }
        }
        Ok(length)
    }

    fn invent_blocks(&self, subtable: &Subtable, blocks: Range<u64>, window: &mut Window) {
        let filling = invent::filling(self.name, subtable.part);
        for block in blocks {
            let start = subtable.data + block * self.packing.block_bytes;
            let (_, within) = window.part(start, self.packing.block_bytes);
            within.fill(filling(block));
        }
    }

    fn copy_blocks(
        &self,
        subtable: &Subtable,
        blocks: Range<u64>,
        window: &mut Window,
    ) -> io::Result<()> {
        let SparseFile { packing, .. } = self;
        // The last period has room for more values than there are, and that room stays zeros.
        let [first, end] =
            [blocks.start, blocks.end].map(|b| packing.start(b).min(subtable.indices));
        let mut values = vec![0; (end - first) as usize];
        self.source.values(subtable.part, first, &mut values)?;
        let mut values = values.into_iter();
        for block in blocks {
            let start = subtable.data + block * packing.block_bytes;
            for (place, value) in (0..packing.length(block)).zip(&mut values) {
                window.put(start + 2 * place, &value.to_be_bytes());
            }
        }
        Ok(())
    }
}

/// A code with a leaf for each value: the length of its words, and the children of its symbols.
fn plain_code(metric: Metric) -> (u8, Vec<[u32; 2]>) {
    let symbols = if metric == Metric::Wdl { 5 } else { LEAF };
    (16, (0..symbols).map(|value| [value, LEAF]).collect())
}

/// How a header describes a code whose words have one length.
fn describe((word_bits, symbols): (u8, Vec<[u32; 2]>)) -> Vec<u8> {
    let (mut bytes, first_symbol) = (vec![word_bits, word_bits], 0);
    bytes.extend([first_symbol, symbols.len() as u16].map(u16::to_le_bytes).as_flattened());
    for [left, right] in symbols {
        bytes.extend(&(right << 12 | left).to_le_bytes()[..3]);
    }
    bytes.resize(bytes.len().next_multiple_of(2), 0);
    bytes
}

/// The part of a file that a read covers.
struct Window<'a> {
    offset: u64,
    buffer: &'a mut [u8],
}

impl Window<'_> {
    fn end(&self) -> u64 {
        self.offset + self.buffer.len() as u64
    }

    /// Which records overlap the window, of `count` that have one size and begin at `start`.
    fn records(&self, start: u64, record_bytes: u64, count: u64) -> Range<u64> {
        let first = self.offset.saturating_sub(start) / record_bytes;
        first.min(count)..self.end().saturating_sub(start).div_ceil(record_bytes).min(count)
    }

    /// What falls within the window of `length` bytes at `start` of the file, and how many of those
    /// bytes come before it.
    #[inline]
    fn part(&mut self, start: u64, length: u64) -> (usize, &mut [u8]) {
        let from = start.clamp(self.offset, self.end());
        let to = (start + length).clamp(self.offset, self.end());
        let within = (from - self.offset) as usize..(to - self.offset) as usize;
        ((from.max(start) - start).min(length) as usize, &mut self.buffer[within])
    }

    /// Copies what falls within the window of some bytes that lie at `start` of the file.
    #[inline]
    fn put(&mut self, start: u64, bytes: &[u8]) {
        if start >= self.offset && start + bytes.len() as u64 <= self.end() {
            // Nearly every record is whole. Its size is then a constant, and the copy one store.
            self.buffer[(start - self.offset) as usize..][..bytes.len()].copy_from_slice(bytes);
        } else {
            let (before, within) = self.part(start, bytes.len() as u64);
            within.copy_from_slice(&bytes[before..][..within.len()]);
        }
    }
}
