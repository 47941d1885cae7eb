//! Where a table's bytes are: in the cache, in a prefix file, in the table's own file, or on their
//! way from a device. All threads share this.

mod cache;
#[cfg(test)]
mod cache_model;
#[cfg(test)]
mod cache_tests;
mod codes;
mod current;
mod damage;
mod device;
mod file;
mod identity;
mod ids;
mod inbox;
mod opener;
mod statistics;
mod tables;
mod watchdog;
mod zeroed;

/// What the cache is built of. Its model puts loom's counterparts and smaller blocks in their place.
mod parts {
    pub use std::sync::atomic::{AtomicU32, AtomicU64, fence};

    pub use parking_lot::Mutex;

    pub use crate::table::{BLOCK_LINES, Marks};
}

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

pub use cache::{SegmentCache, Stamp};
pub use codes::{CodeId, LocalCodes, SharedCodes};
pub use damage::{DamageLog, Fault};
pub use device::{Device, Fate, Want};
pub use file::{File, OpenFile, Role};
pub use inbox::{Arrival, Finished, Inbox, Received, Shared};
pub use opener::is_shortage;
use parking_lot::Mutex;
pub use statistics::{Damage, DeviceStatistics, Statistics};
pub use tables::{Endgames, Opened, Table, Tables};

use self::{
    current::CurrentTables, device::Claim, identity::Identity, ids::FileIds, opener::Opener,
};
#[cfg(test)]
use crate::schedule::FileId;
use crate::{
    catalog::{Catalog, Listing},
    config::Config,
    error::SetupError,
    io,
    schedule::{SegmentKey, Ticket},
    table::SEGMENT_BYTES,
};

pub const SEGMENT_WORDS: usize = SEGMENT_BYTES as usize / 8;

/// The part of the block cache that goes to decoded Huffman codes.
const CODES_SHARE: u64 = 8;

/// A read of some segments, which the store has admitted and a back end is to carry out.
pub type Read = io::Read<Claim>;

/// One thread's way to the back end that carries out the store's reads.
pub type Driver = dyn io::Driver<Read>;

pub struct Store {
    pub config: Config,
    pub cache: Arc<SegmentCache>,
    pub codes: SharedCodes,
    pub damage: Arc<DamageLog>,
    /// `None` under a [`Storage`](crate::Storage).
    pub opener: Option<Arc<Opener>>,
    pub tables: CurrentTables,
    devices: Mutex<BTreeMap<u64, Arc<Device>>>,
    file_ids: Arc<FileIds>,
    next_code: AtomicU64,
    next_ticket: AtomicU64,
}

impl Store {
    pub fn new(config: Config, opens_files: bool) -> Result<Store, SetupError> {
        let code_bytes = config.block_cache_bytes / CODES_SHARE;
        let cache = SegmentCache::new(config.block_cache_bytes - code_bytes)
            .map_err(SetupError::trying("reserve memory for the block cache"))?;
        let opener = opens_files.then(|| {
            let limit = config.max_open_files.unwrap_or_else(|| io::descriptor_limit() / 2);
            Arc::new(Opener::new(io::OpenOptions::new(&config), limit))
        });
        Ok(Store {
            config,
            cache: Arc::new(cache),
            codes: SharedCodes::new(code_bytes),
            damage: Arc::default(),
            opener,
            tables: CurrentTables::default(),
            devices: Mutex::default(),
            file_ids: Arc::default(),
            next_code: AtomicU64::new(0),
            next_ticket: AtomicU64::new(1),
        })
    }

    /// Makes the catalog's tables the ones that new questions use.
    pub fn load(&self, catalog: &Catalog) {
        self.tables.replace(Tables::new(catalog, &self.tables.get(), self));
    }

    fn file(&self, listing: &Listing, role: Role, checksums: Option<Arc<File>>) -> Arc<File> {
        let new = || Arc::new(Device::new(listing.device, self));
        let device = Arc::clone(self.devices.lock().entry(listing.device).or_insert_with(new));
        Arc::new(File {
            id: self.file_ids.take(&self.cache),
            listing: listing.clone(),
            device,
            role,
            identity: listing.version.filter(|_| checksums.is_none()).map(Identity::new),
            checksums,
            slot: Default::default(),
            ids: Arc::clone(&self.file_ids),
        })
    }

    /// The first of `count` ids that no other code has.
    pub fn code_ids(&self, count: usize) -> CodeId {
        self.next_code.fetch_add(count as u64, Relaxed)
    }

    pub fn ticket(&self) -> Ticket {
        Ticket(self.next_ticket.fetch_add(1, Relaxed))
    }

    pub fn add_to(&self, statistics: &mut Statistics) {
        statistics.cached_bytes = self.cache.filled_bytes();
        statistics.devices = self.devices.lock().values().map(|it| it.statistics()).collect();
        self.damage.add_to(statistics);
    }
}
