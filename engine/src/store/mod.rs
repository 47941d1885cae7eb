//! Gets the bytes of tables, verifies them and caches them. All threads share one [`Store`].
//!
//! Bytes are handled in *segments*: aligned pieces of 8 KiB of one version of one file. A segment
//! that is not in the [`SegmentCache`] takes this path:
//!
//! - If the disk cache has it, that takes the place of its file and device in what follows.
//! - The request has the [`File`] opened by the [`Opener`], if it is local and closed.
//! - It tries to copy the segment from the kernel's page cache, with [`OpenFile::peek`].
//! - Failing that, it tells the scheduler of the file's [`Device`] that it wants the segment.
//! - When its turn has come, the device starts one [`StartedRead`] of it and its wanted neighbours.
//!   That goes to the [`Mailbox`] of the request's thread, whose back end reads them, or to the
//!   threads of a remote file's network.
//! - When it ends, it verifies the bytes, caches them, and delivers them to the [`Inbox`] of each request
//!   that waits for them.
//!
//! If the block cache has room for all tables, it keeps each [`Whole`] instead.
//!
//! [`trust`] says what they are verified against, [`sealer`] makes that for large tables, and
//! [`suspicion`] acts on signs of damage.

mod cache;
#[cfg(test)]
mod cache_model;
#[cfg(test)]
mod cache_tests;
mod cached;
mod codes;
mod current;
mod damage;
mod device;
mod file;
mod identity;
mod ids;
mod inbox;
mod job;
mod mailbox;
mod opener;
mod read;
mod scrub;
mod sealer;
mod statistics;
mod suspicion;
mod tables;
mod trust;
mod watchdog;
mod whole;
mod words;
mod zeroed;

/// The types that the segment cache is built from. `cache_model.rs` compiles the same cache against
/// loom's versions of them, and with smaller blocks.
mod parts {
    pub use std::sync::atomic::{AtomicU32, AtomicU64, fence};

    pub use crate::store::words::store_words;
    pub use syzring_files::sync::Mutex;
    pub use syzring_syzygy::table::{BLOCK_LINES, Marks};
}

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use tokio::sync::watch;

pub use cache::{SegmentCache, Stamp};
pub use codes::{CodeId, LocalCodes, SharedCodes};
pub use damage::{Condemned, DamageLog, Fault};
pub use device::{Device, State as DeviceState};
pub use file::{File, OpenFile, Role};
pub use inbox::{Arrival, FinishedRead, Inbox, SegmentBytes, SharedResult};
pub use mailbox::{Mailbox, Outbox, Reader};
pub use scrub::ScrubTurn;
pub use statistics::{Damage, DeviceStatistics, RemoteStatistics, Statistics};
pub use tables::{Endgames, Header, Table, Tables};
pub use trust::{Basis, Trust};
pub use whole::Whole;

use self::{
    cached::{CACHE_DEVICE, CacheDevice},
    current::CurrentTables,
    identity::Identity,
    ids::FileIds,
    opener::{Opener, is_shortage},
    read::StartedRead,
    whole::WholeRoom,
};
#[cfg(test)]
use crate::schedule::FileId;
use syzring_files::{
    catalog::{
        Catalog, DiskGroup, Listing,
        disks::{Stack, device_number},
    },
    error::SetupError,
    sync::Mutex,
    verify::SealFolder,
};
use syzring_syzygy::{ProbeError, table::SEGMENT_BYTES};

use crate::{
    config::Config,
    io,
    schedule::{Allowance, SegmentKey, Ticket},
};

/// How many 64-bit words a segment has.
pub const SEGMENT_WORDS: usize = SEGMENT_BYTES as usize / 8;

/// To take gigabytes keeps a core busy for seconds, just when the first requests come. A large cache
/// fills so slowly that the faults for the rest are rare.
const MAX_PREFAULT_BYTES: u64 = 512 << 20;

/// One part in this many of the block cache's memory goes to decoded Huffman codes.
const CODES_SHARE: u64 = 8;

/// A read of some segments, which the store has admitted and a back end is to carry out.
pub type Read = io::Read<StartedRead>;

/// One thread's way to the back end that carries out the store's reads.
pub type Driver = dyn io::Driver<Read>;

/// The time on the runtime's clock, which is the system's unless a simulation has taken it over.
pub fn now() -> Instant {
    tokio::time::Instant::now().into_std()
}

/// The caches, open files and device queues of one tablebase.
pub struct Store {
    pub config: Config,
    pub cache: Arc<SegmentCache>,
    whole_room: Arc<WholeRoom>,
    pub codes: SharedCodes,
    pub damage: Arc<DamageLog>,
    /// This is `None` if the tables come from a [`Storage`](crate::Storage), which needs no files
    /// opened.
    pub opener: Option<Arc<Opener>>,
    disk_cache: Option<Arc<CacheDevice>>,
    pub tables: CurrentTables,
    /// Held by whoever makes the next set of tables from the current one.
    loading: Mutex<()>,
    /// Changes whenever a catalog has been loaded.
    pub loads: watch::Sender<()>,
    /// Held by the one engine that checks prefix files.
    pub prefix_checker: tokio::sync::Mutex<()>,
    seal_folder: Option<SealFolder>,
    seals_when_idle: AtomicBool,
    /// Whether the log has said that the seal folder cannot be written.
    has_told_of_folder: AtomicBool,
    /// The first reason not to rely on the unchecked answers so far.
    misled: Mutex<Option<ProbeError>>,
    allowance: Mutex<Allowance>,
    /// The device of each file system, by its `st_dev`. Several may have the same one. Remote hosts
    /// and the disk cache are here too, under numbers of their own.
    devices: Mutex<BTreeMap<u64, Arc<Device>>>,
    file_ids: Arc<FileIds>,
    next_code: AtomicU64,
    next_ticket: AtomicU64,
}

impl Store {
    /// Makes a store without tables. `opens_files` is false if a [`Storage`](crate::Storage) will
    /// do the reading.
    pub fn new(config: Config, opens_files: bool) -> Result<Store, SetupError> {
        let code_bytes = config.block_cache_bytes / CODES_SHARE;
        let cache = SegmentCache::new(config.block_cache_bytes - code_bytes)
            .map(Arc::new)
            .map_err(SetupError::trying("reserve memory for the block cache"))?;
        let opener = opens_files.then(|| Arc::new(Opener::new(&config)));
        let mut store = Store {
            seal_folder: config.seal_folder.clone().map(SealFolder),
            config,
            whole_room: Arc::new(WholeRoom::new(&cache)),
            cache,
            codes: SharedCodes::new(code_bytes),
            damage: Arc::default(),
            opener,
            disk_cache: None,
            tables: CurrentTables::default(),
            loading: Mutex::default(),
            loads: watch::Sender::default(),
            prefix_checker: Default::default(),
            seals_when_idle: AtomicBool::new(false),
            has_told_of_folder: AtomicBool::new(false),
            misled: Mutex::default(),
            allowance: Mutex::default(),
            devices: Mutex::default(),
            file_ids: Arc::default(),
            next_code: AtomicU64::new(0),
            next_ticket: AtomicU64::new(1),
        };
        if let Some(cache) = store.config.disk_cache.as_ref().filter(|_| opens_files) {
            let cache = CacheDevice::new(cache, &store);
            let cache = cache.map_err(SetupError::trying("open the disk cache"))?;
            store.devices.get_mut().insert(CACHE_DEVICE, Arc::clone(&cache.device));
            store.disk_cache = Some(Arc::new(cache));
        }
        Ok(store)
    }

    /// Makes the catalog's tables the ones that new questions use.
    pub fn load(self: &Arc<Self>, catalog: &Catalog) {
        let alone = self.loading.lock();
        self.whole_room.close_unless_fit_for(catalog);
        self.add_devices(catalog.tables().flat_map(|(_, it)| Vec::from_iter(it.all().cloned())));
        self.switch_to(Tables::new(catalog, &self.tables.get(), self));
        drop(alone);
        self.loads.send_replace(());
        if self.seals_when_idle.load(Relaxed) {
            self.seal_when_idle();
        }
    }

    /// The caller must hold [`Store::loading`].
    fn switch_to(&self, tables: Tables) {
        self.tables.replace(tables.clone());
        self.codes.keep_only(&tables);
    }

    /// Gives each host and file system of these files a device. One that already has a device
    /// keeps it, and shares it with newcomers on the same disks.
    fn add_devices(&self, files: impl IntoIterator<Item = Listing>) {
        let mut file_systems = Vec::from_iter(self.devices.lock().keys().copied());
        let mut local = Vec::new();
        for listing @ Listing { device, .. } in files {
            match &listing.remote {
                None => {
                    file_systems.push(device);
                    local.push(listing);
                }
                Some(file) => {
                    let new = || Arc::new(Device::of_host(file.host(), self));
                    self.devices.lock().entry(device).or_insert_with(new);
                }
            }
        }
        // The numbers of a storage's devices are made up, and mean nothing to sysfs.
        let beneath =
            |it| if self.opener.is_some() { Stack::beneath(it) } else { Stack::default() };
        for group in DiskGroup::all(file_systems, beneath) {
            let mut devices = self.devices.lock();
            let device = devices.get(&group.file_systems[0]).cloned();
            let device = device.unwrap_or_else(|| {
                let own = local.iter().filter(|it| group.file_systems.contains(&it.device));
                let sample = own.max_by_key(|it| it.bytes).cloned();
                Arc::new(Device::of_disks(group.clone(), sample, self))
            });
            for file_system in group.file_systems {
                devices.entry(file_system).or_insert_with(|| Arc::clone(&device));
            }
        }
    }

    /// Each device, once.
    fn devices(&self) -> Vec<Arc<Device>> {
        let devices = self.devices.lock();
        let named = devices.iter().filter(|&(&file_system, device)| device.number == file_system);
        named.map(|(_, device)| Arc::clone(device)).collect()
    }

    /// See [`Tablebase::device_name`](crate::Tablebase::device_name).
    pub fn device_name(&self, number: u64) -> String {
        match self.devices.lock().get(&number).and_then(|device| device.host.as_ref()) {
            Some(host) => host.name.clone(),
            None if number == CACHE_DEVICE => "disk-cache".to_owned(),
            None => device_number(number),
        }
    }

    /// The `st_dev` of each file system on the device with this number.
    pub fn file_systems(&self, number: u64) -> Vec<u64> {
        let devices = self.devices.lock();
        devices.iter().filter(|(_, device)| device.number == number).map(|(&it, _)| it).collect()
    }

    /// Gives a file a new id, and attaches it to its device.
    fn file(&self, listing: &Listing, role: Role, trust: Option<Arc<Trust>>) -> Arc<File> {
        // A checksum file that a table turns out to have may lie on yet another file system.
        if !self.devices.lock().contains_key(&listing.device) {
            self.add_devices([listing.clone()]);
        }
        let device = Arc::clone(&self.devices.lock()[&listing.device]);
        // Local prefix and checksum files are on fast disks already.
        let is_slow = role == Role::Table || listing.is_remote();
        let disk_cache = self.disk_cache.clone().filter(|_| is_slow);
        // What a host has sent unchecked is used until the tables are next replaced.
        let is_unchecked =
            listing.is_remote() && trust.as_ref().is_some_and(|it| it.is_unchecked());
        let epoch = disk_cache.as_ref().filter(|_| is_unchecked).map_or(0, |it| {
            match self.tables.generation() {
                0 => it.cache.first_epoch(),
                _ => it.cache.new_epoch(),
            }
        });
        let is_only_source = trust
            .as_ref()
            .is_some_and(|it| it.listed.prefix.is_none() && it.listed.table.path == listing.path);
        // The pages of a checksum file check themselves, so it may be written anew at any time.
        let version = trust.as_ref().and_then(|trust| trust.version(listing).or(listing.version));
        Arc::new(File {
            id: self.file_ids.take(&self.cache),
            listing: listing.clone(),
            device,
            role,
            identity: version.map(Identity::new),
            disk_cache,
            trust,
            epoch,
            slot: Default::default(),
            whole_room: is_only_source.then(|| Arc::clone(&self.whole_room)),
            whole: Default::default(),
            ids: Arc::clone(&self.file_ids),
        })
    }

    /// Whether the block cache has room for all tables.
    pub fn keeps_tables_whole(&self) -> bool {
        self.whole_room.is_open()
    }

    /// Has the kernel provide, in advance, the memory that the tables would fill. This blocks.
    pub fn prefault(&self) {
        let (tables, mut left_bytes) = (self.tables.get(), MAX_PREFAULT_BYTES);
        let files = || tables.all().map(|table| &table.file);
        if !self.keeps_tables_whole() {
            let bytes = files().map(|file| file.end()).fold(0, u64::saturating_add);
            return self.cache.prefault(bytes.min(left_bytes));
        }
        for file in files() {
            if let Some(left) = left_bytes.checked_sub(file.end()) {
                file.make_whole().into_iter().for_each(Whole::prefault);
                left_bytes = left;
            }
        }
    }

    /// Writes into the seal folder. If that fails it is only logged, and only once.
    fn in_seal_folder<T>(
        &self,
        write: impl FnOnce(&SealFolder) -> std::io::Result<T>,
    ) -> Option<T> {
        let folder = self.seal_folder.as_ref()?;
        let tell = |error: &std::io::Error| {
            let is_in_use = error.kind() == std::io::ErrorKind::ResourceBusy;
            if !is_in_use && !self.has_told_of_folder.swap(true, Relaxed) {
                let folder = folder.0.display();
                tracing::info!(
                    "cannot write to {folder}, so the next start verifies again: {error}"
                );
            }
        };
        write(folder).inspect_err(tell).ok()
    }

    /// See [`Allowance::allows`].
    pub fn allows_look_ahead(&self, slow_reads: u32) -> bool {
        self.allowance.lock().allows(slow_reads, self.cache.read_ahead())
    }

    /// Starts the reads that were waiting only for time to pass.
    pub fn start_waiting_reads(&self) {
        self.devices().iter().for_each(|device| device.update(&mut Outbox::Sending, |_, _| ()));
    }

    /// Reserves `count` consecutive ids for Huffman codes, and returns the first.
    pub fn code_ids(&self, count: usize) -> CodeId {
        self.next_code.fetch_add(count as u64, Relaxed)
    }

    /// A place in line behind all that were given out before.
    pub fn ticket(&self) -> Ticket {
        Ticket(self.next_ticket.fetch_add(1, Relaxed))
    }

    /// Fills in the parts of `statistics` that concern the cache, the devices and damage.
    pub fn add_to(&self, statistics: &mut Statistics) {
        statistics.cached_bytes = self.cache.filled_bytes();
        (statistics.look_ahead_segments, statistics.look_ahead_used) = self.cache.read_ahead();
        let devices = self.devices();
        statistics.devices = devices.iter().map(|it| it.statistics()).collect();
        statistics.remotes = devices.iter().filter_map(|it| it.remote_statistics()).collect();
        statistics.disk_cache = self.disk_cache.as_ref().map(|it| it.cache.statistics());
        self.damage.add_to(statistics);
        for Table { trust, .. } in self.tables.get().all().map(Arc::as_ref) {
            statistics.damaged_tables.extend(trust.is_damaged().then_some(trust.name));
            if trust.lacks_seal(self) {
                statistics.unchecked_tables.push(trust.name);
                statistics.unchecked_bytes += trust.listed.table.size().unwrap_or(0);
            }
        }
    }
}
