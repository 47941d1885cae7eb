//! Shares out limited space among prefix files, where it saves the most reads.
//!
//! A table's index has two parts: the sparse indexes, and after them the block lengths. A lookup
//! reads one place in each. If a prefix covers some fraction of a part, it saves that read in the
//! same fraction of lookups. So a byte is worth the table's lookups divided by the size of its
//! part, and the best use of the space is to take parts in the order of that worth.

use syzring_syzygy::table::SEGMENT_BYTES;

/// How much prefix one table could use, and how busy the table is.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// The offsets at which the sparse indexes end, and at which the block lengths end.
    pub ends: [u64; 2],
    /// Its lookups, relative to those of other tables.
    pub weight: f64,
}

impl Demand {
    /// How many of a lookup's two index reads a prefix of this size saves, on average.
    pub fn saved_reads(&self, prefix_bytes: u64) -> f64 {
        let share = |start: u64, end: u64| {
            if prefix_bytes >= end {
                return 1.0;
            }
            prefix_bytes.saturating_sub(start) as f64 / (end - start).max(1) as f64
        };
        share(0, self.ends[0]) + share(self.ends[0], self.ends[1])
    }
}

/// The size of each prefix. Together they take at most `budget_bytes`.
pub fn share_out(demands: &[Demand], budget_bytes: u64) -> Vec<u64> {
    let mut parts = Vec::new();
    for (table, &Demand { ends: [sparse, full], weight }) in demands.iter().enumerate() {
        let lengths = full - sparse;
        if lengths > sparse {
            parts.extend([sparse, lengths].map(|bytes| (weight / bytes as f64, table, bytes)));
        } else {
            // The block lengths are worth more per byte here, but a prefix cannot cover them
            // without the sparse indexes. So the two count as one part.
            parts.push((2.0 * weight / full as f64, table, full));
        }
    }
    parts.sort_by(|a, b| b.0.total_cmp(&a.0));

    let (mut sizes, mut left) = (vec![0; demands.len()], budget_bytes);
    for (_, table, bytes) in parts {
        if bytes > left {
            sizes[table] += left - left % SEGMENT_BYTES;
            break;
        }
        sizes[table] += bytes;
        left -= bytes;
    }
    sizes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(tables: &[([u64; 2], f64)], budget_segments: u64) -> Vec<u64> {
        let demand = |&(ends, weight): &([u64; 2], f64)| Demand {
            ends: ends.map(|segments| segments * SEGMENT_BYTES),
            weight,
        };
        let demands: Vec<_> = tables.iter().map(demand).collect();
        let sizes = share_out(&demands, budget_segments * SEGMENT_BYTES + 100);
        sizes.iter().map(|bytes| bytes / SEGMENT_BYTES).collect()
    }

    #[test]
    fn sparse_indexes_come_before_block_lengths() {
        let tables = [([10, 100], 1.0), ([20, 300], 1.0)];
        assert_eq!(shares(&tables, 0), [0, 0]);
        assert_eq!(shares(&tables, 30), [10, 20]);
        assert_eq!(shares(&tables, 150), [100, 50]);
        assert_eq!(shares(&tables, 1000), [100, 300]);
    }

    #[test]
    fn savings_grow_with_each_part_even_if_both_share_a_segment() {
        let saved = |ends, bytes| Demand { ends, weight: 1.0 }.saved_reads(bytes);
        assert_eq!(
            [0, 50, 100, 200, 300].map(|it| saved([100, 300], it)),
            [0.0, 0.5, 1.0, 1.5, 2.0]
        );
        assert_eq!([0, 100].map(|it| saved([100, 100], it)), [0.0, 2.0]);
    }

    #[test]
    fn a_busy_table_comes_before_a_small_one() {
        assert_eq!(shares(&[([10, 100], 1.0), ([20, 300], 50.0)], 300), [0, 300]);
    }

    #[test]
    fn small_block_lengths_pull_their_sparse_index_forward() {
        assert_eq!(shares(&[([30, 100], 1.0), ([40, 41], 1.0)], 41), [0, 41]);
    }
}
