//! The disk cache as a device, so that its reads never queue behind those of what it caches.

use std::{io, sync::Arc};

use syzring_files::disk_cache::{Contents, DiskCache};

use super::{Device, Store};
use crate::io::{Descriptor, OpenOptions};

/// The number of the disk cache's device, which no `st_dev` has.
pub const CACHE_DEVICE: u64 = u64::MAX;

pub struct CacheDevice {
    pub cache: Arc<Contents>,
    pub device: Arc<Device>,
    /// The file of segments.
    pub descriptor: Arc<Descriptor>,
}

impl CacheDevice {
    pub fn new(cache: &DiskCache, store: &Store) -> io::Result<CacheDevice> {
        let cache = Arc::clone(Contents::of(cache));
        let device = Arc::new(Device::of_disk_cache(CACHE_DEVICE, store));
        let options = OpenOptions::new(&store.config).for_disk_cache();
        let descriptor = Descriptor::open(&cache.segments_path(), &options, device.closer.clone())?;
        Ok(CacheDevice { cache, device, descriptor: Arc::new(descriptor) })
    }
}
