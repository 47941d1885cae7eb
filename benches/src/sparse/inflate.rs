//! The bytes of one inflated table.
//!
//! The file keeps its source's pieces, flags and DTZ maps. Its code gives every value a word of 16
//! bits that is the value itself, so a block is a few big-endian numbers and then zeros. The last
//! 16 bytes say that there is no checksum, which would take hours to compute.

use std::{io, ops::Range};

use anyhow::{Context, Result};
use syzring_engine::{Metric, TableName};
use syzring_syzygy::table::{checksum::Checksum, flag, unpack::Unpacker};

use super::{invent, packing::Packing};

const SPARSE_ENTRY_BYTES: u64 = 6;
const LENGTH_BYTES: u64 = 2;
const BLOCK_ALIGNMENT_BYTES: u64 = 64;

/// As a symbol's right child, this marks a leaf. So it is also the most symbols in a code.
const LEAF: u32 = 4095;

/// Where a table's values come from.
#[derive(Clone, Copy, PartialEq)]
pub enum Values {
    /// From the source table.
    Stored,
    /// From [`invent::values`]. The source table gives only the header.
    Invented,
}

/// An inflated table.
pub struct SparseFile {
    pub name: TableName,
    pub bytes: u64,
    /// How many bytes precede the first block. They are its prefix file.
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
    pub(super) fn inflate(
        name: TableName,
        source: Unpacker,
        values: Values,
        place: u64,
        prefix_place: u64,
    ) -> Result<SparseFile> {
        let packing = Packing::of(name.metric());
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
            describe_code(name.metric(), &mut header);
            let subtable = Subtable { part: number, indices, spans, blocks, ..Subtable::default() };
            subtables.push(subtable);
        }
        header.extend(source.maps());

        let mut end = header.len() as u64;
        for subtable in &mut subtables {
            subtable.sparse_index = end;
            end += subtable.spans * SPARSE_ENTRY_BYTES;
        }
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
            prefix_bytes,
            place,
            prefix_place,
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
        window.put(self.bytes - Checksum::BYTES as u64, &Checksum::NONE.0);
        for subtable in &self.subtables {
            for span in window.records(subtable.sparse_index, SPARSE_ENTRY_BYTES, subtable.spans) {
                let (block, place) = self.packing.middle(span);
                let entry = &(place << 32 | block).to_le_bytes()[..SPARSE_ENTRY_BYTES as usize];
                window.put(subtable.sparse_index + span * SPARSE_ENTRY_BYTES, entry);
            }
            for block in window.records(subtable.lengths, LENGTH_BYTES, subtable.blocks) {
                let length = self.packing.length(block) as u16 - 1;
                window.put(subtable.lengths + block * LENGTH_BYTES, &length.to_le_bytes());
            }
            self.read_blocks(subtable, &mut window)?;
        }
        Ok(length)
    }

    fn read_blocks(&self, subtable: &Subtable, window: &mut Window) -> io::Result<()> {
        let SparseFile { packing, .. } = self;
        let blocks = window.records(subtable.data, packing.block_bytes, subtable.blocks);
        // The last period has room for more values than there are, and that room stays zeros.
        let [first, end] =
            [blocks.start, blocks.end].map(|b| packing.start(b).min(subtable.indices));
        let mut values = vec![0; (end - first) as usize];
        match self.values {
            _ if values.is_empty() => return Ok(()),
            Values::Stored => self.source.values(subtable.part, first, &mut values)?,
            Values::Invented => invent::values(self.name, subtable.part, first, &mut values),
        }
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

/// Appends a code with a leaf for each value, and with words of one length.
fn describe_code(metric: Metric, header: &mut Vec<u8>) {
    let (word_bits, first_symbol) = (16, 0_u16);
    let symbols = if metric == Metric::Wdl { 5 } else { LEAF };
    header.extend([word_bits, word_bits]);
    header.extend([first_symbol, symbols as u16].map(u16::to_le_bytes).as_flattened());
    for value in 0..symbols {
        header.extend(&(LEAF << 12 | value).to_le_bytes()[..3]);
    }
    header.resize(header.len().next_multiple_of(2), 0);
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

    /// Copies what falls within the window of some bytes that lie at `start` of the file.
    #[inline]
    fn put(&mut self, start: u64, bytes: &[u8]) {
        let end = start + bytes.len() as u64;
        let (from, to) = (start.max(self.offset), end.min(self.end()));
        let within = |origin: u64| (from - origin) as usize..(to - origin) as usize;
        if (from, to) == (start, end) {
            // Nearly every record is whole. Its size is then a constant, and the copy one store.
            self.buffer[(start - self.offset) as usize..][..bytes.len()].copy_from_slice(bytes);
        } else if from < to {
            self.buffer[within(self.offset)].copy_from_slice(&bytes[within(start)]);
        }
    }
}
