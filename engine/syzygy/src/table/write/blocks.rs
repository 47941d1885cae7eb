//! Turns the values of one subtable into its four parts of the file: the description of the
//! code, the sparse index, the block lengths and the blocks.
//!
//! A subtable that is mostly one value costs little at any size. The symbol for a run of that
//! value gets the code word of all zeros, so a block full of it is a hole in the file, and
//! what remains is two bytes of block length for every 65,536 values.

use super::{
    huffman::{Code, Word},
    image::Image,
    pairs::{Grammar, MAX_SYMBOLS, Rule, Run},
};

/// A block's length, less one, is stored in 16 bits.
const MAX_BLOCK_VALUES: u64 = 1 << 16;

/// About how many blocks lie between two entries of the sparse index.
const BLOCKS_PER_SPAN: u64 = 16;

/// If a symbol repeats this many times in a row, storing it as holes is worth a less efficient
/// code.
const HOLE_RUN_SYMBOLS: u64 = 1 << 12;

/// The parts of one subtable. The file groups each with the same part of the other subtables.
#[derive(Debug, Default)]
pub(super) struct Compressed {
    /// What follows the subtable's flags in the header.
    pub description: Vec<u8>,
    pub sparse_index: Vec<u8>,
    pub block_lengths: Vec<u8>,
    pub blocks: Image,
}

/// Compresses `values` into blocks of `block_bytes`, a power of two, or into larger blocks if
/// holes need that.
pub(super) fn compress(values: &[Run], mut block_bytes: usize) -> Compressed {
    let grammar = Grammar::new(values);
    let filler =
        grammar.text.iter().filter(|run| run.count >= HOLE_RUN_SYMBOLS).max_by_key(|run| run.count);
    let code = Code::new(&weights(&grammar, filler));
    if let Some(filler) = filler {
        let symbols =
            MAX_BLOCK_VALUES / u64::from(grammar.symbols[usize::from(filler.item)].values);
        let full_bytes = (symbols as usize * usize::from(code.max_bits)).div_ceil(8);
        block_bytes = block_bytes.max(full_bytes.next_power_of_two());
    }

    let mut packer = Packer::new(block_bytes);
    for run in &grammar.text {
        let symbol = usize::from(run.item);
        packer.push(code.words[symbol], grammar.symbols[symbol].values.into(), run.count);
    }
    packer.end_block();
    let Packer { blocks, mut lengths, .. } = packer;

    let size: u64 = values.iter().map(|run| run.count).sum();
    let block_count: u64 = lengths.iter().map(|alike| alike.blocks).sum();
    let span = (size / block_count * BLOCKS_PER_SPAN).next_power_of_two();
    // The middle of the last span may lie past the last value. Its entry in the sparse index must
    // still name a block, so add lengths for blocks that do not exist.
    let last_middle = size.next_multiple_of(span) - span / 2;
    let padding = (last_middle + 1).saturating_sub(size).div_ceil(MAX_BLOCK_VALUES);
    lengths.push(Alike { blocks: padding, values: MAX_BLOCK_VALUES });

    let mut description = vec![block_bytes.ilog2() as u8, span.ilog2() as u8, padding as u8];
    description.extend((block_count as u32).to_le_bytes());
    describe_code(&grammar, &code, &mut description);

    let mut block_lengths = Vec::with_capacity(2 * (block_count + padding) as usize);
    for alike in &lengths {
        let length = ((alike.values - 1) as u16).to_le_bytes();
        block_lengths.extend_from_slice(&length.repeat(alike.blocks as usize));
    }
    Compressed {
        description,
        sparse_index: sparse_index(&lengths, size, span),
        block_lengths,
        blocks,
    }
}

/// The weights from which the Huffman code is built: normally, how often each symbol occurs.
///
/// A `filler` is a symbol that must get the code word of all zeros, which goes to the lightest
/// symbol and is among the longest words. So the filler is made slightly lighter than the others,
/// and those all equal, which keeps even the longest word short.
fn weights(grammar: &Grammar, filler: Option<&Run>) -> Vec<u64> {
    let mut weights = vec![0; grammar.symbols.len()];
    for run in &grammar.text {
        weights[usize::from(run.item)] += run.count;
    }
    if grammar.text.len() == 1 {
        // A code needs at least two words. The text is a single repeated pair, so symbol 0, which
        // is a leaf, does not occur in it and can be the second.
        weights[0] = 1;
    }
    if let Some(filler) = filler {
        weights.iter_mut().filter(|weight| **weight > 0).for_each(|weight| *weight = 3);
        weights[usize::from(filler.item)] = 2;
    }
    weights
}

fn describe_code(grammar: &Grammar, code: &Code, out: &mut Vec<u8>) {
    out.extend([code.max_bits, code.min_bits]);
    out.extend(code.first_numbers().flat_map(u16::to_le_bytes));
    out.extend((code.order.len() as u16).to_le_bytes());

    let mut numbers = vec![0; code.order.len()];
    for (&symbol, number) in code.order.iter().zip(0u32..) {
        numbers[usize::from(symbol)] = number;
    }
    for &symbol in &code.order {
        let (left, right) = match grammar.symbols[usize::from(symbol)].rule {
            Rule::Value(value) => (value.into(), MAX_SYMBOLS as u32),
            Rule::Pair(left, right) => (numbers[usize::from(left)], numbers[usize::from(right)]),
        };
        out.extend(&(left | right << 12).to_le_bytes()[..3]);
    }
}

/// For the index in the middle of each span: its block, and its place among that block's values.
fn sparse_index(lengths: &[Alike], size: u64, span: u64) -> Vec<u8> {
    let mut entries = Vec::with_capacity(6 * size.div_ceil(span) as usize);
    let mut middle = span / 2;
    let (mut first_block, mut first_index) = (0, 0);
    for alike in lengths {
        let end_index = first_index + alike.blocks * alike.values;
        while middle < end_index && middle - span / 2 < size {
            let past = middle - first_index;
            entries.extend_from_slice(&((first_block + past / alike.values) as u32).to_le_bytes());
            entries.extend_from_slice(&((past % alike.values) as u16).to_le_bytes());
            middle += span;
        }
        (first_block, first_index) = (first_block + alike.blocks, end_index);
    }
    entries
}

/// Consecutive blocks that each hold the same number of values.
struct Alike {
    blocks: u64,
    values: u64,
}

/// Fills blocks with code words, the most significant bit first. No word straddles two blocks.
struct Packer {
    blocks: Image,
    lengths: Vec<Alike>,
    open: Vec<u8>,
    open_bits: u64,
    open_values: u64,
}

impl Packer {
    fn new(block_bytes: usize) -> Packer {
        let open = vec![0; block_bytes];
        Packer { blocks: Image::default(), lengths: Vec::new(), open, open_bits: 0, open_values: 0 }
    }

    /// Adds `count` times a symbol that expands to `values` values.
    fn push(&mut self, word: Word, values: u64, mut count: u64) {
        let block_bytes = self.open.len() as u64;
        let word_bits = u64::from(word.len_bits);
        while count > 0 {
            let room = ((8 * block_bytes - self.open_bits) / word_bits)
                .min((MAX_BLOCK_VALUES - self.open_values) / values);
            if room == 0 {
                self.end_block();
            } else if self.open_values == 0 && word.value == 0 && count >= room {
                self.blocks.push_zeros(count / room * block_bytes);
                self.lengths.push(Alike { blocks: count / room, values: room * values });
                count %= room;
            } else {
                let fitting = room.min(count);
                (0..fitting).for_each(|_| self.push_word(word));
                self.open_values += fitting * values;
                count -= fitting;
            }
        }
    }

    fn push_word(&mut self, word: Word) {
        for shift in (0..word.len_bits).rev() {
            let bit = (word.value >> shift & 1) as u8;
            self.open[(self.open_bits / 8) as usize] |= bit << (7 - self.open_bits % 8);
            self.open_bits += 1;
        }
    }

    fn end_block(&mut self) {
        if self.open_values > 0 {
            self.blocks.push(&self.open);
            self.lengths.push(Alike { blocks: 1, values: self.open_values });
            self.open.fill(0);
            (self.open_bits, self.open_values) = (0, 0);
        }
    }
}
