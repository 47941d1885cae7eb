//! The cache of decoded Huffman codes.
//!
//! A decoded code takes up to 25 KiB, and the 7-piece tables have over ten thousand of them, so they
//! may not all stay in memory. All threads share one bounded cache. In front of it each thread holds
//! on to the codes that it used last, so that most lookups take no lock. Those are no copies, but
//! they outlast their eviction.

use std::{sync::Arc, thread};

use quick_cache::{Weighter, sync::Cache};
use rustc_hash::FxHashSet;
use syzring_syzygy::table::{Code, Stop};

use super::{Header, Tables};

/// Identifies the code of one subtable. Ids are given out as the tables' headers are parsed.
pub type CodeId = u64;

/// With a thread on each core, all together hold on to this many codes at most: 50 MiB.
const ALL_LOCAL_SLOTS: usize = 2048;

/// A cache of this size has room for the codes of all standard tables, so to hold on to them is free.
const ALL_CODES_BYTES: u64 = 300 << 20;

/// So few lookups touch only a small part of a code.
const FEW_LOOKUPS: usize = 3;

/// The codes that all threads share.
pub struct SharedCodes {
    cache: Cache<CodeId, Arc<Code>, BySize>,
    /// How many slots each thread gets, a power of two.
    local_slots: usize,
}

#[derive(Clone)]
struct BySize;

impl Weighter<CodeId, Arc<Code>> for BySize {
    fn weight(&self, _: &CodeId, code: &Arc<Code>) -> u64 {
        code.size_bytes() as u64
    }
}

impl SharedCodes {
    pub fn new(bytes: u64) -> SharedCodes {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let all_slots = if bytes < ALL_CODES_BYTES { ALL_LOCAL_SLOTS } else { 1 << 20 };
        SharedCodes {
            cache: Cache::with_weighter(bytes as usize / (24 << 10), bytes, BySize),
            local_slots: (all_slots / cores.next_power_of_two()).clamp(16, 256),
        }
    }

    /// Drops the codes of all tables but these. Nobody would ask for them again, and they would stay
    /// until the cache is full.
    pub(super) fn keep_only(&self, tables: &Tables) {
        let ids = |it: &Header| it.first_code..it.first_code + it.layout.subtables() as u64;
        let headers = tables.all().filter_map(|table| table.header.get());
        let kept = FxHashSet::from_iter(headers.flat_map(ids));
        self.cache.retain(|id, _| kept.contains(id));
    }

    #[cold]
    #[inline(never)]
    fn get(
        &self,
        id: CodeId,
        read: impl FnOnce() -> Result<Code, Stop>,
    ) -> Result<Arc<Code>, Stop> {
        if let Some(code) = self.cache.get(&id) {
            return Ok(code);
        }
        let code = Arc::new(read()?);
        self.cache.insert(id, Arc::clone(&code));
        Ok(code)
    }
}

/// One thread's own codes. Each id maps to one slot, and displaces whatever was there.
pub struct LocalCodes {
    slots: Box<[Option<Held>]>,
    /// Counts the thread's attempts.
    attempt: u64,
    /// How many lookups the current one has made.
    lookups: usize,
}

#[derive(Clone)]
struct Held {
    id: CodeId,
    code: Arc<Code>,
    warmed_in: u64,
}

impl LocalCodes {
    pub fn new(shared: &SharedCodes) -> LocalCodes {
        LocalCodes { slots: vec![None; shared.local_slots].into(), attempt: 0, lookups: 0 }
    }

    #[inline]
    pub fn begin_attempt(&mut self) {
        (self.attempt, self.lookups) = (self.attempt + 1, 0);
    }

    /// Whether the next lookup is one of the attempt's first few.
    #[inline]
    pub fn is_early(&self) -> bool {
        self.lookups < FEW_LOOKUPS
    }

    /// Returns a code from this thread's slots, or else from the shared cache, or else by calling
    /// `read`. It is wanted for this many `lookups`.
    ///
    /// The processor is told to fetch the code once in each attempt, but not for an attempt's first
    /// few lookups, which are often its last.
    #[inline]
    pub fn get(
        &mut self,
        id: CodeId,
        lookups: usize,
        shared: &SharedCodes,
        read: impl FnOnce() -> Result<Code, Stop>,
    ) -> Result<&Code, Stop> {
        let slot = &mut self.slots[id as usize & (self.slots.len() - 1)];
        slot.take_if(|held| held.id != id);
        let held = match slot {
            Some(held) => held,
            None => slot.insert(Held { id, code: shared.get(id, read)?, warmed_in: 0 }),
        };
        self.lookups += lookups;
        if self.lookups > FEW_LOOKUPS && held.warmed_in != self.attempt {
            held.warmed_in = self.attempt;
            held.code.warm_walk();
            held.code.warm_trees();
        }
        Ok(&held.code)
    }
}
