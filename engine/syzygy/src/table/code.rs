//! A subtable's compression, and the tables that undo it quickly.
//!
//! The generator repeatedly replaced the commonest pair of neighbouring symbols with a new
//! symbol, so each symbol is a binary tree that stands for a *run* of up to 256 values. It then
//! gave the symbols a canonical Huffman code, in which longer codes are smaller numbers.
//!
//! To find the n-th value of a block, subtract runs from n until one is too long, then descend
//! that symbol's tree.

use std::ops::Range;

use super::{
    source::{Cursor, Purpose, Source, Stop},
    warm,
};

/// Symbols have 12 bits, and the last one is reserved to mark a leaf.
const SYMBOLS: usize = 4096;
const LEAF: u32 = SYMBOLS as u32 - 1;
const MAX_RUN: u32 = 256;
const MAX_CODE_BITS: u8 = 32;

/// How many bits the decoder looks up at once. The codes of one length are consecutive numbers, so
/// these few bits tell the length even of a longer code. The exceptions are the few prefixes in
/// which codes of two lengths meet.
const PREFIX_BITS: u32 = 10;

/// A line of a block, and the start of the next one for a code that reaches into it.
pub type Bits = [u8; 72];

/// A node of a symbol's tree. From the lowest bit up: the left child (12 bits), the right child (12
/// bits), and the left child's run less one (8 bits). In a leaf the right child is [`LEAF`], and
/// the left is the value.
#[derive(Clone, Copy)]
struct Pair(u32);

impl Pair {
    #[inline]
    fn left(self) -> usize {
        self.0 as usize % SYMBOLS
    }

    #[inline]
    fn right(self) -> usize {
        (self.0 >> 12) as usize % SYMBOLS
    }

    #[inline]
    fn left_run(self) -> u32 {
        (self.0 >> 24) + 1
    }

    #[inline]
    fn value(self) -> Option<u16> {
        (self.right() == LEAF as usize).then_some(self.left() as u16)
    }
}

/// What the next [`PREFIX_BITS`] bits of a block say about the codes that start there.
///
/// Where one value fills most of a table, its code is only a bit or two long. A prefix may then
/// hold several whole codes, and one step passes over them all.
#[derive(Clone, Copy, Default)]
#[repr(C, align(4))]
struct Step {
    /// The total length of the first code and of the whole codes after it. This is 0 if the prefix
    /// is too short to tell the length of the first.
    bits: u8,
    /// How many bits of a word come after the first code.
    shift: u8,
    /// How many values the codes after the first stand for, plus the one that [`Code::runs`] leaves out.
    more_values: u16,
}

impl Step {
    fn single(bits: u8) -> Step {
        Step { bits, shift: 64 - bits, more_values: 1 }
    }
}

/// Where [`Code::walk`] stopped.
pub struct Walk {
    /// The symbol that holds the wanted value, or `None` if that comes after the range.
    pub symbol: Option<usize>,
    /// Where that symbol starts, or else a symbol after the range.
    pub bit: u32,
}

/// One subtable's Huffman code and symbol trees.
pub struct Code {
    steps: [Step; 1 << PREFIX_BITS],
    /// For each [shift](Step::shift), what to add to a code to get its symbol. Any byte is an index.
    symbol_offsets: [u16; 256],
    /// For each length, the smallest code, shifted to the top of the word.
    floors: [u64; MAX_CODE_BITS as usize + 1],
    min_bits: u8,
    /// Each symbol's run, less one.
    runs: [u8; SYMBOLS],
    pairs: Box<[Pair]>,
}

impl Code {
    /// The most bytes that a code takes in a header.
    pub const MAX_STORED_BYTES: u64 = 4 + 2 * MAX_CODE_BITS as u64 + 3 * SYMBOLS as u64;

    /// Passes over a stored code and says where it is.
    pub fn skip(header: &mut Cursor<'_, impl Source>) -> Result<Range<u64>, Stop> {
        let start = header.offset;
        let lengths = read_lengths(header)?;
        header.skip(2 * lengths.len() as u64);
        let symbols = read_symbol_count(header)?;
        header.skip((3 * symbols as u64).next_multiple_of(2));
        Ok(start..header.offset)
    }

    /// Reads the code that [`Code::skip`] found.
    pub fn read(source: &mut impl Source, bytes: Range<u64>) -> Result<Code, Stop> {
        source.prefetch(bytes.clone(), Purpose::Header);
        let mut header = Cursor::new(source, bytes);
        let lengths = read_lengths(&mut header)?;
        let mut code = Code {
            steps: [Step::default(); _],
            symbol_offsets: [0; _],
            floors: [0; _],
            min_bits: lengths.start as u8,
            runs: [0; _],
            pairs: Box::default(),
        };
        code.read_huffman(&mut header, lengths)?;
        code.read_pairs(&mut header)?;
        code.fill_steps();
        Ok(code)
    }

    /// Has the processor fetch the tables of a walk. Each step depends on the last, so it would
    /// otherwise wait for those lines one after another.
    #[inline]
    pub fn warm_walk(&self) {
        warm(&self.steps);
        warm(&self.runs);
    }

    /// The same for the trees, which are larger, and of which one lookup needs only a few lines.
    #[inline]
    pub fn warm_trees(&self) {
        warm(&self.pairs);
    }

    /// How much memory it takes.
    pub fn size_bytes(&self) -> usize {
        size_of::<Code>() + size_of_val(&*self.pairs)
    }

    /// The header gives the first symbol of each length. Symbols count up from the longest codes,
    /// so two neighbouring entries tell how many codes the longer length has.
    fn read_huffman(
        &mut self,
        header: &mut Cursor<'_, impl Source>,
        lengths: Range<usize>,
    ) -> Result<(), Stop> {
        let mut first_symbols = [0; MAX_CODE_BITS as usize + 1];
        for bits in lengths.clone() {
            first_symbols[bits] = header.number(2)?;
        }
        let mut first_code = 0;
        for bits in lengths.clone().rev() {
            if bits + 1 < lengths.end {
                let longer = first_symbols[bits].checked_sub(first_symbols[bits + 1]);
                let longer = longer.ok_or_else(|| header.corrupt("symbols in order of length"))?;
                first_code = (first_code + longer) / 2;
            }
            header.check(u64::from(first_code) >> bits == 0, "a prefix code")?;
            self.floors[bits] = u64::from(first_code) << (64 - bits);
            self.symbol_offsets[64 - bits] = first_symbols[bits].wrapping_sub(first_code) as u16;
        }
        Ok(())
    }

    fn read_pairs(&mut self, header: &mut Cursor<'_, impl Source>) -> Result<(), Stop> {
        let mut bytes = vec![0; 3 * read_symbol_count(header)?];
        header.fill(&mut bytes)?;
        let pair = |&[a, b, c]: &[u8; 3]| Pair(u32::from_le_bytes([a, b, c, 0]));
        self.pairs = bytes.as_chunks().0.iter().map(pair).collect();
        let mut measured = [false; SYMBOLS];
        let sound =
            (0..self.pairs.len()).all(|s| self.measure(s, &mut measured, MAX_RUN).is_some());
        header.check(sound, "symbols that stand for at most 256 values")
    }

    /// Works out a symbol's run, and returns `None` if the symbol is invalid.
    ///
    /// No tree is deeper than its run is long. So the recursion is limited by `depth`, which also
    /// catches a damaged table whose symbols form a cycle.
    fn measure(&mut self, symbol: usize, measured: &mut [bool], depth: u32) -> Option<u32> {
        let pair = *self.pairs.get(symbol)?;
        if !measured[symbol] && pair.value().is_none() {
            let left = self.measure(pair.left(), measured, depth.checked_sub(1)?)?;
            let right = self.measure(pair.right(), measured, depth - 1)?;
            self.runs[symbol] = u8::try_from(left + right - 1).ok()?;
            // A run of one repeated value needs no descent, and the longest runs are like that.
            let (first, second) = (self.pairs[pair.left()], self.pairs[pair.right()]);
            let uniform = first.value().is_some() && first.value() == second.value();
            self.pairs[symbol] = if uniform { first } else { Pair(pair.0 | (left - 1) << 24) };
            measured[symbol] = true;
        }
        Some(u32::from(self.runs[symbol]) + 1)
    }

    /// The length of the code at the top of `window`. The search always ends, because the smallest
    /// of the longest codes is 0.
    fn search_bits(&self, window: u64) -> u8 {
        let floors = &self.floors[self.min_bits.into()..];
        self.min_bits + floors.iter().take_while(|&&floor| window < floor).count() as u8
    }

    /// The symbol whose code is at the top of `window`, and its run less one.
    #[inline]
    fn symbol(&self, window: u64, shift: u8) -> (usize, u8) {
        let offset = self.symbol_offsets[usize::from(shift)];
        let symbol = (window.wrapping_shr(shift.into()) as usize).wrapping_add(offset.into());
        (symbol % (1 << u16::BITS), self.runs[symbol % SYMBOLS])
    }

    fn fill_steps(&mut self) {
        const REST: u64 = u64::MAX >> PREFIX_BITS;
        let window = |prefix: usize| (prefix as u64) << (64 - PREFIX_BITS);
        // Going down through the prefixes, the codes only get longer.
        let (mut lengths, mut bits) = ([0; 1 << PREFIX_BITS], self.min_bits);
        for (prefix, length) in lengths.iter_mut().enumerate().rev() {
            while window(prefix) | REST < self.floors[usize::from(bits)] {
                bits += 1;
            }
            *length = if window(prefix) < self.floors[usize::from(bits)] { 0 } else { bits };
        }
        for (prefix, &bits) in lengths.iter().enumerate().filter(|(_, bits)| **bits > 0) {
            let mut step = Step::single(bits);
            while let next @ 1.. = lengths[(prefix << step.bits) % lengths.len()]
                && u32::from(step.bits + next) <= PREFIX_BITS
            {
                let (_, run) = self.symbol(window(prefix) << step.bits, 64 - next);
                step.more_values += u16::from(run) + 1;
                step.bits += next;
            }
            self.steps[prefix] = step;
        }
    }

    /// The step for a `window`, whose first bits are also those of `prefix`.
    #[inline]
    fn step(&self, prefix: u64, window: u64) -> Step {
        let step = self.steps[(prefix >> (64 - PREFIX_BITS)) as usize];
        if step.bits == 0 { self.single_step(window) } else { step }
    }

    #[cold]
    fn single_step(&self, window: u64) -> Step {
        Step::single(self.search_bits(window))
    }

    /// Decodes symbols from the start of a `range` of the line's bits, and subtracts the run of each
    /// from `skip`. It stops at the first symbol whose run is longer than what is left, or at the
    /// first step after the range's end.
    #[inline]
    pub fn walk(&self, line: &Bits, range: Range<u32>, skip: &mut u32) -> Walk {
        let (mut bit, mut left) = (range.start, *skip);
        let window_at = |bit: u32| {
            let bytes = line[bit as usize / 8 % 64..].first_chunk().expect("8 bytes of slack");
            u64::from_be_bytes(*bytes) << (bit % 8)
        };
        // The next step is chosen from what is left of the last window, while its own is loaded.
        let mut rest = window_at(bit);
        let symbol = loop {
            if bit >= range.end {
                break None;
            }
            let window = window_at(bit);
            let mut step = self.step(rest, window);
            let (symbol, run) = self.symbol(window, step.shift);
            match left.checked_sub(u32::from(run) + u32::from(step.more_values)) {
                Some(fewer) => left = fewer,
                None if left <= run.into() => break Some(symbol),
                None => (left, step.bits) = (left - u32::from(run) - 1, 64 - step.shift),
            }
            bit += u32::from(step.bits);
            rest = window.wrapping_shl(step.bits.into());
        };
        *skip = left;
        Walk { symbol, bit }
    }

    /// Fills `values` from a whole block, leaving out its first `skip`. `None` if it has too few.
    pub fn unpack(&self, block: &[u8], mut skip: u32, mut values: &mut [u16]) -> Option<()> {
        let mut at = 0;
        while !values.is_empty() {
            let rest = block.get(at / 8..)?;
            let padded = || std::array::from_fn(|byte| rest.get(byte).copied().unwrap_or(0));
            let bytes = rest.first_chunk().copied().unwrap_or_else(padded);
            let window = u64::from_be_bytes(bytes) << (at % 8);
            let Step { shift, .. } = self.step(window, window);
            let (symbol, run) = self.symbol(window, shift);
            let (run, bits) = (u32::from(run) + 1, 64 - shift);
            for place in (skip..run).take(values.len()) {
                *values.split_off_first_mut()? = self.value(symbol, place)?;
            }
            skip = skip.saturating_sub(run);
            at += usize::from(bits);
        }
        Some(())
    }

    /// The value `skip` places into a symbol's run. `None` if there is no such symbol.
    #[inline]
    pub fn value(&self, symbol: usize, mut skip: u32) -> Option<u16> {
        let mut pair = *self.pairs.get(symbol)?;
        loop {
            if let Some(value) = pair.value() {
                return Some(value);
            }
            let left = (pair.left(), skip);
            let right = (pair.right(), skip.wrapping_sub(pair.left_run()));
            let child;
            (child, skip) = std::hint::select_unpredictable(skip < pair.left_run(), left, right);
            pair = *self.pairs.get(child)?;
        }
    }
}

fn read_lengths(header: &mut Cursor<'_, impl Source>) -> Result<Range<usize>, Stop> {
    let (max, min) = (header.u8()?, header.u8()?);
    header.check(0 < min && min <= max && max <= MAX_CODE_BITS, "codes of 1 to 32 bits")?;
    Ok(min.into()..usize::from(max) + 1)
}

fn read_symbol_count(header: &mut Cursor<'_, impl Source>) -> Result<usize, Stop> {
    let symbols = header.number(2)?;
    header.check(symbols <= LEAF, "at most 4,095 symbols")?;
    Ok(symbols as usize)
}
