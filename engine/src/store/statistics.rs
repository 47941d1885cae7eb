//! Totals over all requests, and the state of each device.

use std::{path::Path, sync::Arc, time::Duration};

use syzring_files::disk_cache::DiskCacheStatistics;
use syzring_syzygy::table::TableName;

/// Totals since a [`Tablebase`](crate::Tablebase) was made.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Statistics {
    /// Requests that have ended.
    pub requests: u64,
    /// Their [lookups](crate::Cost::lookups).
    pub lookups: u64,
    /// Their [peeks](crate::Cost::peeks).
    pub peeks: u64,
    /// How many bytes of tables the block cache holds now.
    pub cached_bytes: u64,
    /// Segments of tables that were [read ahead](crate::Config::look_ahead).
    pub look_ahead_segments: u64,
    /// How many of those a request has then found in the block cache.
    pub look_ahead_used: u64,
    /// Tables whose reads [nothing checks](crate::Config::trust).
    pub unchecked_tables: Vec<TableName>,
    /// Their size, as far as it is known.
    pub unchecked_bytes: u64,
    /// Tables that have failed their embedded checksum, and give only errors.
    pub damaged_tables: Vec<TableName>,
    /// Segments that failed their checksum, counted each time.
    pub checksum_failures: u64,
    /// The segments that failed, the latest first. Only a few dozen are remembered.
    pub damage: Vec<Damage>,
    /// One for each device that holds tables, prefixes or checksums, and one for the disk cache.
    pub devices: Vec<DeviceStatistics>,
    /// More about those devices that are mirrors or buckets.
    pub remotes: Vec<RemoteStatistics>,
    /// About the [disk cache](crate::Config::disk_cache), if there is one.
    pub disk_cache: Option<DiskCacheStatistics>,
}

/// The requests that went to one mirror or bucket.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct RemoteStatistics {
    /// Its [number](DeviceStatistics::device) as a device.
    pub device: u64,
    /// All requests, including those for listings. A redirect does not count as another.
    pub requests: u64,
    /// How often a request was sent again because it had failed.
    pub retries: u64,
    /// How often a request was sent a second time because it took unusually long.
    pub hedges: u64,
    /// Whether the host as a whole seems out of reach. Errors for a file or two do not count.
    pub is_down: bool,
}

/// A segment that failed its checksum.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Damage {
    /// The table, prefix or checksum file.
    pub path: Arc<Path>,
    /// Where the segment starts.
    pub offset: u64,
    /// How often it has failed.
    pub failures: u64,
}

/// The reads that went through the back end to one device.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct DeviceStatistics {
    /// The device's number, as in `st_dev`. File systems that share a disk are one device, which
    /// has the number of the first. See [`Tablebase::device_name`](crate::Tablebase::device_name).
    pub device: u64,
    /// Reads that have ended.
    pub reads: u64,
    /// How many of those reads failed.
    pub failed_reads: u64,
    /// The total size of those reads.
    pub bytes: u64,
    /// The time from each read's submission to its end, added up.
    pub time_in_flight: Duration,
    /// The time that reads waited for their turn before submission, added up.
    pub time_queued: Duration,
    /// Segments that were read before they were known to be needed.
    pub speculative_segments: u64,
    /// How many of the speculative segments held data blocks that their question never used.
    pub wasted_segments: u64,
    /// Requests that it refused, with [`ProbeError::Overloaded`](crate::ProbeError::Overloaded).
    pub refusals: u64,
    /// The most reads that it keeps in flight.
    pub depth: u64,
    /// How long a request that came now would be expected to wait. This is zero until the device
    /// has been busy enough to show its rate.
    pub expected_wait: Duration,
    /// Reads in flight now.
    pub in_flight: u64,
    /// Requests that wait for it now, including those of batches.
    pub waiting_requests: u64,
    /// Segments that now wait for their read to start.
    pub queued: u64,
    /// How long the device has had reads in flight without ending any, or how long a file has been
    /// waiting to be opened, whichever is longer. It is zero for a remote host, whose reads time out
    /// by themselves.
    pub stalled_for: Duration,
}
