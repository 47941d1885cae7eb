//! How a host is treated. A probe has somebody waiting and gives up soon, while a download keeps at
//! it.

use std::{num::NonZeroUsize, time::Duration};

use syzring_files::disk_cache::DiskCache;

pub const MAX_CONNECTIONS: u32 = 4096;

/// How a [`Network`](crate::Network) treats each host. Start from [`NetworkConfig::default`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NetworkConfig {
    /// The most requests under way at once, each on a connection of its own.
    pub connections: u32,
    /// The most requests a second. After an idle second, that many may go at once.
    pub requests_per_second: u32,
    /// How long a read may take with all its tries. A try ends after a third of this in silence.
    pub timeout: Duration,
    /// Goes through the proxy that the environment names, if it names one.
    pub use_proxy: bool,
    /// Keeps each folder's listing here, to fall back on if its host is down at the next start. Give
    /// the same cache to `Config::disk_cache`.
    pub disk_cache: Option<DiskCache>,
}

impl Default for NetworkConfig {
    fn default() -> NetworkConfig {
        let timeout = Duration::from_secs(10);
        NetworkConfig {
            connections: 32,
            requests_per_second: 1000,
            timeout,
            use_proxy: true,
            disk_cache: None,
        }
    }
}

pub struct HostRules {
    pub connections: u32,
    pub requests_per_second: u32,
    pub use_proxy: bool,
    /// A try ends after this long without a byte.
    pub silence: Duration,
    /// How long a request may take with all its tries.
    pub timeout: Option<Duration>,
    pub retries: u32,
    /// The pause before the second try. It doubles with each further one.
    pub first_pause: Duration,
    pub logs_retries: bool,
    /// A longer `Retry-After` counts as this.
    pub longest_retry_after: Duration,
    /// The host counts as down once this many files have used up their tries, with no success in
    /// between.
    pub files_until_down: usize,
}

impl HostRules {
    pub fn for_probes(config: &NetworkConfig) -> HostRules {
        HostRules {
            connections: config.connections,
            requests_per_second: config.requests_per_second,
            use_proxy: config.use_proxy,
            silence: config.timeout / 3,
            timeout: Some(config.timeout),
            retries: 5,
            first_pause: Duration::from_millis(50),
            logs_retries: false,
            // One mistaken header must not shut a server out for days.
            longest_retry_after: Duration::from_secs(3600),
            files_until_down: 1,
        }
    }

    pub fn for_downloads(connections: NonZeroUsize, retries: u32) -> HostRules {
        HostRules {
            connections: connections.get().min(MAX_CONNECTIONS as usize) as u32,
            silence: Duration::from_secs(30),
            timeout: None,
            retries,
            first_pause: Duration::from_millis(250),
            logs_retries: true,
            // Ten years are as good as for ever, and do not overflow the clock.
            longest_retry_after: Duration::from_secs(3650 * 86_400),
            files_until_down: 8,
            ..HostRules::for_probes(&NetworkConfig::default())
        }
    }
}
