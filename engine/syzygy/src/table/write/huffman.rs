//! The canonical Huffman code of a subtable, and the numbering of symbols that goes with it.
//!
//! Syzygy gives the *longest* code words the lowest values and the lowest symbol numbers, so the
//! first symbol number of each length describes the whole code. Symbols that occur only inside
//! pairs have no word, and are numbered last.

use std::{cmp::Reverse, collections::BinaryHeap};

/// Decoders refill their bit buffer 32 bits at a time.
const MAX_WORD_BITS: u8 = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Word {
    pub value: u32,
    pub len_bits: u8,
}

#[derive(Debug)]
pub(super) struct Code {
    /// Each symbol's word. It is empty if the symbol has no weight.
    pub words: Vec<Word>,
    /// The symbols in the order in which the file numbers them.
    pub order: Vec<u16>,
    pub min_bits: u8,
    pub max_bits: u8,
}

impl Code {
    /// Builds the code for symbols with these weights, of which at least two must be positive.
    /// The lightest symbol gets the word of all zeros.
    pub fn new(weights: &[u64]) -> Code {
        let lengths = (0..u64::BITS)
            .map(|shift| word_lengths(weights.iter().map(|weight| weight.div_ceil(1 << shift))))
            .find(|lengths| lengths.iter().all(|&len_bits| len_bits <= MAX_WORD_BITS))
            .expect("equal weights give short words");

        let mut order: Vec<u16> = (0..weights.len() as u16).collect();
        order.sort_by_key(|&s| (Reverse(lengths[usize::from(s)]), weights[usize::from(s)]));

        let max_bits = lengths[usize::from(order[0])];
        let mut words = vec![Word::default(); weights.len()];
        let mut next = Word { value: 0, len_bits: max_bits };
        for symbol in order.iter().map(|&s| usize::from(s)).filter(|&s| lengths[s] > 0) {
            next.value >>= next.len_bits - lengths[symbol];
            next.len_bits = lengths[symbol];
            words[symbol] = next;
            next.value += 1;
        }
        Code { words, order, min_bits: next.len_bits, max_bits }
    }

    /// The number of the first symbol of each length, from the shortest length to the longest.
    pub fn first_numbers(&self) -> impl Iterator<Item = u16> {
        (self.min_bits..=self.max_bits).map(|len_bits| {
            self.words.iter().filter(|word| word.len_bits > len_bits).count() as u16
        })
    }
}

/// The depth of each symbol in a Huffman tree, or 0 for a symbol without weight.
fn word_lengths(weights: impl ExactSizeIterator<Item = u64>) -> Vec<u8> {
    let symbols = weights.len();
    let mut parents = vec![None; symbols];
    let mut roots: BinaryHeap<_> =
        weights.zip(0..).filter(|&(weight, _)| weight > 0).map(Reverse).collect();
    while let (Some(Reverse(a)), Some(Reverse(b))) = (roots.pop(), roots.pop()) {
        let node = parents.len();
        parents.push(None);
        parents[a.1] = Some(node);
        parents[b.1] = Some(node);
        roots.push(Reverse((a.0 + b.0, node)));
    }
    let depth = |leaf: usize| std::iter::successors(parents[leaf], |&node| parents[node]).count();
    (0..symbols).map(|leaf| depth(leaf) as u8).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_longest_words_come_first() {
        let code = Code::new(&[9, 0, 2, 1, 4]);
        let words: Vec<_> = code.words.iter().map(|word| (word.value, word.len_bits)).collect();
        assert_eq!(words, [(0b1, 1), (0, 0), (0b001, 3), (0b000, 3), (0b01, 2)]);
        assert_eq!(code.order, [3, 2, 4, 0, 1]);
        assert_eq!(code.first_numbers().collect::<Vec<_>>(), [3, 2, 0]);
    }

    #[test]
    fn skewed_weights_keep_within_32_bits() {
        let code = Code::new(&(0..50).map(|power| 1 << power).collect::<Vec<_>>());
        assert!(code.max_bits <= MAX_WORD_BITS);
        let code_space: u64 = code.words.iter().map(|word| 1 << (32 - word.len_bits)).sum();
        assert_eq!(code_space, 1 << 32, "the code is complete");
    }
}
