//! The flags for tables across a network, and for the disk cache.

use std::{path::PathBuf, time::Duration};

use anyhow::Context;
use bytesize::ByteSize;
use syzring_engine::{DiskCache, NetworkConfig};

use super::{location::local_folder, unquoted::Unquoted};
use crate::units;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Remote tables and the disk cache")]
pub struct RemoteArgs {
    /// The most connections to one mirror or bucket
    ///
    /// A probe's reads go out together. With fewer, large probes take more round trips.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=4096))]
    #[arg(default_value_t = NetworkConfig::default().connections)]
    remote_connections: u32,

    /// The most requests a second to one mirror or bucket
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    #[arg(default_value_t = NetworkConfig::default().requests_per_second)]
    remote_rate: u32,

    /// How long a remote read may take with all its tries
    ///
    /// One try ends after a third of this in silence.
    #[arg(long, value_name = "TIME", value_parser = units::time, default_value = "10s")]
    remote_timeout: Duration,

    /// A folder on flash that keeps what is read from tables, remote or local, across restarts
    ///
    /// Only one process can use it at a time.
    #[arg(long, value_name = "DIR", value_parser = Unquoted(local_folder))]
    pub disk_cache: Option<PathBuf>,

    /// The most that the disk cache may take [default: 4GiB, or as much as it has]
    ///
    /// Its index takes memory too: under 1% of what it holds.
    #[arg(long, value_name = "SIZE", value_parser = cache_size, requires = "disk_cache")]
    disk_cache_size: Option<ByteSize>,
}

fn cache_size(text: &str) -> Result<ByteSize, &'static str> {
    Some(units::size(text)?)
        .filter(|&size| size >= ByteSize::mib(1))
        .ok_or("expected at least 1MiB")
}

impl RemoteArgs {
    pub fn open_disk_cache(&self) -> anyhow::Result<Option<DiskCache>> {
        let open = |folder: &PathBuf| {
            let cache = DiskCache::open(folder, self.disk_cache_size.map(|size| size.0));
            cache.with_context(|| folder.display().to_string())
        };
        self.disk_cache.as_ref().map(open).transpose()
    }

    pub(super) fn network_config(&self, disk_cache: Option<DiskCache>) -> NetworkConfig {
        let mut config = NetworkConfig::default();
        config.connections = self.remote_connections;
        config.requests_per_second = self.remote_rate;
        config.timeout = self.remote_timeout;
        config.disk_cache = disk_cache;
        config
    }
}
