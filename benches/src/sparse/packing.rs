//! How many values each block of an inflated table holds.
//!
//! In a real table that number varies from block to block, and some stretches compress better than
//! others. So no reader can tell a value's block without the block lengths. Here the lengths are
//! drawn once, for a *period* of blocks that then repeats. That puts any block a division away.

use std::{iter, sync::LazyLock};

use fastrand::Rng;
use syzring_engine::Metric;

const PERIOD_BLOCKS: u64 = 4096;

/// The blocks between two entries of the sparse index, on average.
const BLOCKS_PER_SPAN: u64 = 32;

/// This many neighbouring blocks compress about equally well.
const STRETCH_BLOCKS: usize = 24;

/// One way to divide a subtable's indices among blocks.
pub struct Packing {
    pub block_bytes: u64,
    /// How many indices lie between two entries of the sparse index.
    pub span: u64,
    period_values: u64,
    /// The first index of each block of the period, and of the next period.
    starts: Vec<u64>,
    /// For the middle of each span of the period: its block, and its place in that block.
    middles: Vec<(u64, u64)>,
}

impl Packing {
    pub fn of(metric: Metric) -> &'static Packing {
        static WDL: LazyLock<Packing> = LazyLock::new(|| Packing::new(64, 2));
        static DTZ: LazyLock<Packing> = LazyLock::new(|| Packing::new(1024, 16));
        match metric {
            Metric::Wdl => &WDL,
            Metric::Dtz => &DTZ,
        }
    }

    fn new(block_bytes: u64, mean_values: u64) -> Packing {
        let mut random = Rng::with_seed(block_bytes);
        let mut sums = vec![0];
        let mut stretch = 0;
        for block in 0..PERIOD_BLOCKS as usize {
            if block % STRETCH_BLOCKS == 0 {
                stretch = random.u64(1..=8);
            }
            sums.push(sums[block] + stretch * random.u64(1..=8));
        }
        // Every block has one value, and the other values are shared out by those weights.
        let (spare, total) = (PERIOD_BLOCKS * (mean_values - 1), sums[PERIOD_BLOCKS as usize]);
        let starts: Vec<u64> =
            iter::zip(0.., sums).map(|(block, sum)| block + spare * sum / total).collect();

        let (span, period_values) = (BLOCKS_PER_SPAN * mean_values, PERIOD_BLOCKS * mean_values);
        let middles = (span / 2..period_values).step_by(span as usize).map(|middle| {
            let block = starts.partition_point(|&start| start <= middle) - 1;
            (block as u64, middle - starts[block])
        });
        Packing { block_bytes, span, period_values, middles: middles.collect(), starts }
    }

    /// How many blocks a subtable of this size has: whole periods.
    pub fn blocks(&self, indices: u64) -> u64 {
        indices.div_ceil(self.period_values) * PERIOD_BLOCKS
    }

    /// The index of a block's first value.
    pub fn start(&self, block: u64) -> u64 {
        block / PERIOD_BLOCKS * self.period_values + self.starts[(block % PERIOD_BLOCKS) as usize]
    }

    /// How many values a block holds.
    pub fn length(&self, block: u64) -> u64 {
        let within = (block % PERIOD_BLOCKS) as usize;
        self.starts[within + 1] - self.starts[within]
    }

    /// The block that holds the middle of a span, and its place among that block's values.
    pub fn middle(&self, span: u64) -> (u64, u64) {
        const PERIOD_SPANS: u64 = PERIOD_BLOCKS / BLOCKS_PER_SPAN;
        let (block, place) = self.middles[(span % PERIOD_SPANS) as usize];
        (span / PERIOD_SPANS * PERIOD_BLOCKS + block, place)
    }
}
