//! Which segment lies in which slot, and which slot is used next. It is all in memory, so a miss
//! costs no read.

use std::{collections::BTreeMap, io::Read, iter, mem};

use syzring_syzygy::table::SEGMENT_BYTES;
use xxhash_rust::xxh3::{xxh3_64_with_seed, xxh3_128};

pub const RECORD_BYTES: u64 = 16;
pub const EPOCH_BYTES: u64 = 4;

/// The search for a slot to reuse holds the lock, so it passes over at most this many.
const MAX_SECOND_CHANCES: usize = 256;

/// Names one segment of one version of one file.
///
/// It is the XXH3-128 of the file's fingerprint and the segment's number, as 16 bytes each. The low
/// half is the entry's tag. The high half seeds its checksum, an XXH3-64 of the segment. So if two
/// keys have the same tag, each takes the other's entry for damaged.
#[derive(Clone, Copy)]
pub struct Key {
    tag: u64,
    seed: u64,
}

impl Key {
    pub fn new(fingerprint: u128, segment: u64) -> Key {
        let hash = xxh3_128([fingerprint, segment.into()].map(u128::to_le_bytes).as_flattened());
        Key { tag: hash as u64, seed: (hash >> 64) as u64 }
    }

    pub(super) fn record(self, bytes: &[u8]) -> Record {
        Record { tag: self.tag, checksum: xxh3_64_with_seed(bytes, self.seed) }
    }
}

/// What the index file says of a slot.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Record {
    tag: u64,
    checksum: u64,
}

impl Record {
    pub fn to_bytes(self) -> [u8; RECORD_BYTES as usize] {
        (u128::from(self.checksum) << 64 | u128::from(self.tag)).to_le_bytes()
    }

    fn read(file: &mut impl Read) -> Option<Record> {
        let mut bytes = [0; _];
        file.read_exact(&mut bytes).ok()?;
        let both = u128::from_le_bytes(bytes);
        Some(Record { tag: both as u64, checksum: (both >> 64) as u64 })
    }
}

/// Where a segment was when it was looked up. Another may take the slot before it is read.
#[derive(Clone, Copy)]
pub struct Entry {
    key: Key,
    slot: usize,
    record: Record,
}

impl Entry {
    /// Where it starts in the file of segments.
    pub fn offset(self) -> u64 {
        self.slot as u64 * SEGMENT_BYTES
    }

    /// Whether these are the bytes that were stored under its key.
    pub fn matches(self, bytes: &[u8]) -> bool {
        self.key.record(bytes) == self.record
    }
}

#[derive(Clone, Copy, Default)]
struct Slot {
    record: Record,
    /// The epoch in which its bytes were read from their file.
    epoch: u32,
    used_lately: bool,
}

/// Slots are filled in order. Once all are, a hand goes round them and frees the first that has not
/// been used since it last came by.
pub struct Index {
    slots: Vec<Slot>,
    /// A hash table with millions of entries would now and then stop all lookups to rehash.
    by_tag: BTreeMap<u64, u32>,
    capacity: usize,
    hand: usize,
    pub hits: u64,
    pub damaged: u64,
}

impl Index {
    /// Takes records until the file ends or fails.
    pub fn read(mut file: impl Read, capacity: usize) -> Index {
        let records = iter::from_fn(|| Record::read(&mut file));
        let slots = Vec::from_iter(records.map(|record| Slot { record, ..Slot::default() }));
        let tags = slots.iter().map(|slot| slot.record.tag).zip(0..);
        let by_tag = tags.filter(|&(tag, _)| tag != 0).collect();
        // If it always began at 0, a series of short runs would keep replacing each other's entries.
        let hand = fastrand::usize(..=slots.len());
        Index { slots, by_tag, capacity, hand, hits: 0, damaged: 0 }
    }

    /// Gives the slots their epochs, and returns the latest. One that is later still is damaged, and
    /// counts as old.
    pub fn read_epochs(&mut self, mut file: impl Read) -> u32 {
        let mut next = || {
            let mut bytes = [0; _];
            file.read_exact(&mut bytes).map_or(0, |()| u32::from_le_bytes(bytes))
        };
        let latest = next();
        self.slots
            .iter_mut()
            .for_each(|slot| slot.epoch = Some(next()).filter(|&it| it <= latest).unwrap_or(0));
        latest
    }

    pub fn entries(&self) -> u64 {
        self.by_tag.len() as u64
    }

    /// The slot that has this key's entry, whatever its bytes.
    pub fn slot_of(&self, key: Key) -> Option<usize> {
        self.by_tag.get(&key.tag).map(|&slot| slot as usize)
    }

    /// Moves a key's entry into an epoch, and says whether it did. If a record is given, the entry
    /// must have it.
    pub fn revive(&mut self, key: Key, record: Option<Record>, epoch: u32) -> bool {
        let slot = self.slot_of(key).map(|slot| &mut self.slots[slot]);
        let slot = slot.filter(|slot| record.is_none_or(|record| slot.record == record));
        slot.map(|slot| slot.epoch = epoch).is_some()
    }

    /// The entry for a key, unless it is from before this epoch.
    pub fn find(&mut self, key: Key, since_epoch: u32) -> Option<Entry> {
        let slot = self.slot_of(key).filter(|&slot| self.slots[slot].epoch >= since_epoch)?;
        let Slot { record, used_lately, .. } = &mut self.slots[slot];
        *used_lately = true;
        self.hits += 1;
        Some(Entry { key, slot, record: *record })
    }

    /// Forgets an entry as damaged, unless its slot has merely been given to another.
    pub fn discard(&mut self, entry: Entry) {
        if self.slots[entry.slot].record == entry.record {
            self.empty(entry.slot);
            self.damaged += 1;
        }
    }

    /// A slot that no lookup leads to any more, or if `may_grow` one past the last. There is none
    /// if the cache is empty and may not grow.
    pub fn free_slot(&mut self, may_grow: bool) -> Option<usize> {
        if may_grow && self.slots.len() < self.capacity {
            return Some(self.slots.len());
        }
        for _ in 0..MAX_SECOND_CHANCES {
            self.hand = (self.hand + 1).checked_rem(self.slots.len())?;
            if !mem::take(&mut self.slots[self.hand].used_lately) {
                break;
            }
        }
        self.empty(self.hand);
        Some(self.hand)
    }

    /// Notes that a free slot has been written.
    pub fn fill(&mut self, slot: usize, record: Record, epoch: u32) {
        self.slots.resize(self.slots.len().max(slot + 1), Default::default());
        self.slots[slot] = Slot { record, epoch, used_lately: false };
        self.by_tag.insert(record.tag, slot as u32);
    }

    pub fn empty(&mut self, slot: usize) {
        let Record { tag, .. } = mem::take(&mut self.slots[slot]).record;
        // A discarded entry stays in the index file, so after a restart two slots can have one tag.
        if self.by_tag.get(&tag) == Some(&(slot as u32)) {
            self.by_tag.remove(&tag);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn put(index: &mut Index, segment: u64) {
        let slot = index.free_slot(true).unwrap();
        index.fill(slot, Key::new(1, segment).record(&[segment as u8]), 0);
    }

    #[test]
    fn format_1_stays_as_it_is() {
        let expected = 0x913a_e6b5_1c76_6e3a_ee3f_b524_9c76_7bd2_u128.to_le_bytes();
        assert_eq!(Key::new(1, 2).record(b"segment").to_bytes(), expected);
        let entry =
            Index::read(&[[0; 16], expected].concat()[..], 2).find(Key::new(1, 2), 0).unwrap();
        assert!(entry.offset() == 8192 && entry.matches(b"segment"));
    }

    #[test]
    fn what_is_used_outlasts_a_scan() {
        let mut index = Index::read(&[][..], 8);
        assert_eq!(index.free_slot(false), None);
        for segment in 0..100 {
            put(&mut index, segment);
            assert!(index.find(Key::new(1, 0), 0).is_some_and(|entry| entry.matches(&[0])));
        }
        assert_eq!(index.entries(), 8);
        assert!(
            index.slot_of(Key::new(1, 99)).is_some() && index.slot_of(Key::new(1, 50)).is_none()
        );
    }

    #[test]
    fn an_entry_that_was_replaced_is_not_damaged() {
        let mut index = Index::read(&[][..], 1);
        put(&mut index, 0);
        let old = index.find(Key::new(1, 0), 0).unwrap();
        put(&mut index, 1);
        assert!(!old.matches(&[1]));
        index.discard(old);
        assert_eq!((index.entries(), index.damaged), (1, 0));
        let new = index.find(Key::new(1, 1), 0).unwrap();
        index.discard(new);
        assert_eq!((index.entries(), index.damaged), (0, 1));
    }

    #[test]
    fn a_key_with_the_same_tag_does_not_match() {
        let mut index = Index::read(&[][..], 1);
        put(&mut index, 7);
        let twin = Key { seed: 0, ..Key::new(1, 7) };
        assert!(!index.find(twin, 0).unwrap().matches(&[7]));
    }
}
