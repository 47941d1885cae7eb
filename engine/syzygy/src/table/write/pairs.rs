//! Pair compression: adjacent symbols that often occur together become one new symbol.
//!
//! It works on runs, so its cost depends on how often the value changes and not on the size of
//! the subtable. The grammar keeps within every limit that known decoders have.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

/// Symbols are numbered in 12 bits, and the highest number marks a leaf.
pub(super) const MAX_SYMBOLS: usize = 0xfff;

/// Decoders keep a symbol's length, less one, in a byte.
const MAX_SYMBOL_VALUES: u32 = 256;

/// shakmaty-syzygy bounds its recursion over the grammar.
const MAX_SYMBOL_HEIGHT: u8 = 16;

/// A rarer pair saves less than the three bytes that define it.
const MIN_PAIR_COUNT: u64 = 8;

/// A stored value or a symbol, repeated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run {
    pub item: u16,
    pub count: u64,
}

/// Appends to `runs`, keeping them non-empty and their neighbours distinct.
pub(super) fn push_run(runs: &mut Vec<Run>, item: u16, count: u64) {
    match runs.last_mut() {
        Some(last) if last.item == item => last.count += count,
        _ if count > 0 => runs.push(Run { item, count }),
        _ => {}
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Rule {
    Value(u16),
    Pair(u16, u16),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Symbol {
    pub rule: Rule,
    /// How many values it expands to.
    pub values: u32,
    height: u8,
}

/// A sequence of values, as a shorter sequence of symbols.
#[derive(Debug)]
pub(super) struct Grammar {
    pub symbols: Vec<Symbol>,
    pub text: Vec<Run>,
}

impl Grammar {
    /// Compresses runs of values, which must be below [`MAX_SYMBOLS`].
    pub fn new(values: &[Run]) -> Grammar {
        let mut leaves: Vec<u16> = values.iter().map(|run| run.item).collect();
        leaves.sort_unstable();
        leaves.dedup();
        let leaf_of = |value| leaves.partition_point(|&leaf| leaf < value) as u16;
        let leaf = |&value| Symbol { rule: Rule::Value(value), values: 1, height: 0 };
        let mut grammar = Grammar {
            symbols: leaves.iter().map(leaf).collect(),
            text: values.iter().map(|&run| Run { item: leaf_of(run.item), ..run }).collect(),
        };
        while let Some(merges) = grammar.add_frequent_pairs() {
            grammar.rewrite(&merges);
        }
        grammar
    }

    /// Defines symbols for the most frequent pairs. No two of them share a symbol, so they cannot
    /// overlap and one pass replaces them all. The result is indexed by a pair's left symbol.
    fn add_frequent_pairs(&mut self) -> Option<Vec<Option<Merge>>> {
        let mut counts = FxHashMap::<(u16, u16), u64>::default();
        for run in self.text.iter().filter(|run| run.count > 1) {
            *counts.entry((run.item, run.item)).or_default() += run.count / 2;
        }
        for runs in self.text.windows(2) {
            *counts.entry((runs[0].item, runs[1].item)).or_default() += 1;
        }
        let mut candidates: Vec<_> = counts
            .into_iter()
            .filter(|&(_, count)| count >= MIN_PAIR_COUNT)
            .filter_map(|(pair, count)| Some((count, pair, self.join(pair)?)))
            .collect();
        candidates.sort_unstable_by_key(|&(count, pair, _)| (Reverse(count), pair));
        let best_count = candidates.first().filter(|_| self.symbols.len() < MAX_SYMBOLS)?.0;

        let mut merges = vec![None; self.symbols.len()];
        let mut taken = vec![false; self.symbols.len()];
        for (count, (left, right), symbol) in candidates {
            if count < best_count / 4 || self.symbols.len() == MAX_SYMBOLS {
                break;
            }
            if !taken[usize::from(left)] && !taken[usize::from(right)] {
                taken[usize::from(left)] = true;
                taken[usize::from(right)] = true;
                merges[usize::from(left)] = Some(Merge { right, into: self.symbols.len() as u16 });
                self.symbols.push(symbol);
            }
        }
        Some(merges)
    }

    fn join(&self, pair: (u16, u16)) -> Option<Symbol> {
        let (left, right) = (self.symbols[usize::from(pair.0)], self.symbols[usize::from(pair.1)]);
        let values = left.values + right.values;
        let height = left.height.max(right.height) + 1;
        (values <= MAX_SYMBOL_VALUES && height <= MAX_SYMBOL_HEIGHT).then_some(Symbol {
            rule: Rule::Pair(pair.0, pair.1),
            values,
            height,
        })
    }

    fn rewrite(&mut self, merges: &[Option<Merge>]) {
        let mut text = Vec::with_capacity(self.text.len());
        // How many symbols of the current run went into a pair with the run before it.
        let mut given = 0;
        for (i, run) in self.text.iter().enumerate() {
            let count = run.count - std::mem::take(&mut given);
            let next = self.text.get(i + 1).map(|next| next.item);
            match merges[usize::from(run.item)] {
                Some(merge) if merge.right == run.item => {
                    push_run(&mut text, merge.into, count / 2);
                    push_run(&mut text, run.item, count % 2);
                }
                Some(merge) if Some(merge.right) == next => {
                    push_run(&mut text, run.item, count - 1);
                    push_run(&mut text, merge.into, 1);
                    given = 1;
                }
                _ => push_run(&mut text, run.item, count),
            }
        }
        self.text = text;
    }
}

#[derive(Clone, Copy)]
struct Merge {
    right: u16,
    into: u16,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expand(grammar: &Grammar, symbol: u16, values: &mut Vec<Run>) {
        match grammar.symbols[usize::from(symbol)].rule {
            Rule::Value(value) => push_run(values, value, 1),
            Rule::Pair(left, right) => {
                expand(grammar, left, values);
                expand(grammar, right, values);
            }
        }
    }

    #[test]
    fn the_shorter_text_expands_to_the_values() {
        let mut rng = fastrand::Rng::with_seed(1);
        let mut values = Vec::new();
        for _ in 0..20_000 {
            push_run(&mut values, rng.u16(10..14), rng.u64(1..4).pow(rng.u32(0..5)));
        }
        let grammar = Grammar::new(&values);
        assert!(grammar.text.len() < values.len());

        let mut expanded = Vec::new();
        for run in &grammar.text {
            (0..run.count).for_each(|_| expand(&grammar, run.item, &mut expanded));
        }
        assert_eq!(expanded, values);
    }

    #[test]
    fn a_huge_run_becomes_the_longest_symbol() {
        let grammar = Grammar::new(&[Run { item: 2, count: 1 << 40 }]);
        let [run] = grammar.text[..] else { panic!("{:?}", grammar.text) };
        assert_eq!((grammar.symbols[usize::from(run.item)].values, run.count), (256, 1 << 32));
    }
}
