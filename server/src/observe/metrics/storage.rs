//! The metrics of storage: the engine, its devices, their member disks and the scrub.

use std::collections::{BTreeMap, BTreeSet};

use syzring_engine::{DeviceStatistics, DiskCacheStatistics, RemoteStatistics, Tablebase};
use syzring_files::catalog::disks::{DiskStat, Stack};
use syzring_upkeep::scrub::ScrubStatus;

use super::text::Text;

/// The name, the help and the value of a metric that has a sample for each `T`.
type Column<T> = (&'static str, &'static str, fn(&T) -> f64);

const DEVICE_METRICS: [Column<DeviceStatistics>; 12] = [
    ("syzring_device_reads_total", "Reads that have ended.", |it| it.reads as f64),
    ("syzring_device_failed_reads_total", "Reads that failed.", |it| it.failed_reads as f64),
    ("syzring_device_read_bytes_total", "The size of all reads.", |it| it.bytes as f64),
    ("syzring_device_queue_seconds_total", "Time that reads waited in our queue.", |it| {
        it.time_queued.as_secs_f64()
    }),
    ("syzring_device_kernel_seconds_total", "Time from submission to completion.", |it| {
        it.time_in_flight.as_secs_f64()
    }),
    ("syzring_device_speculative_segments_total", "Segments asked for on speculation.", |it| {
        it.speculative_segments as f64
    }),
    ("syzring_device_wasted_segments_total", "Speculative data segments left unused.", |it| {
        it.wasted_segments as f64
    }),
    ("syzring_device_reads_in_flight", "Reads that the kernel has now.", |it| it.in_flight as f64),
    ("syzring_device_queued_segments", "Segments in our queue now.", |it| it.queued as f64),
    ("syzring_device_depth", "The most reads that it keeps in flight.", |it| it.depth as f64),
    ("syzring_device_expected_wait_seconds", "How long a new request would wait.", |it| {
        it.expected_wait.as_secs_f64()
    }),
    ("syzring_device_refusals_total", "Requests refused as too many.", |it| it.refusals as f64),
];

const REMOTE_METRICS: [Column<RemoteStatistics>; 4] = [
    ("syzring_remote_requests_total", "Requests to a mirror or bucket.", |it| it.requests as f64),
    ("syzring_remote_retries_total", "Tries after a failure.", |it| it.retries as f64),
    ("syzring_remote_hedges_total", "Second requests for stragglers.", |it| it.hedges as f64),
    ("syzring_remote_down", "1 while the host seems out of reach.", |it| it.is_down.into()),
];

const DISK_CACHE_METRICS: [Column<DiskCacheStatistics>; 4] = [
    ("syzring_disk_cache_bytes", "Table bytes in the disk cache.", |it| it.bytes as f64),
    ("syzring_disk_cache_hits_total", "Segments that were found in it.", |it| it.hits as f64),
    ("syzring_disk_cache_damaged_total", "Entries dropped as bad.", |it| it.damaged as f64),
    ("syzring_disk_cache_unwritten_total", "Segments that it could not keep.", |it| {
        it.unwritten as f64
    }),
];

const DISK_METRICS: [Column<DiskStat>; 4] = [
    ("syzring_disk_reads_total", "A member disk's reads, by any process.", |it| it.reads as f64),
    ("syzring_disk_read_bytes_total", "The size of its reads.", |it| it.read_bytes as f64),
    ("syzring_disk_read_seconds_total", "The time that its reads took.", |it| {
        it.read_time.as_secs_f64()
    }),
    ("syzring_disk_busy_seconds_total", "Time in which it had work.", |it| {
        it.busy_time.as_secs_f64()
    }),
];

pub fn write_engine(text: &mut Text, tablebase: &Tablebase, is_private: bool) {
    let engine = tablebase.statistics();
    text.single("syzring_lookups_total", "Values taken from tables.", engine.lookups);
    let help = "Segments that the block cache lacked and the kernel's page cache had.";
    text.single("syzring_page_cache_hits_total", help, engine.peeks);
    let help = "Table bytes in the block cache.";
    text.single("syzring_block_cache_bytes", help, engine.cached_bytes);
    let help = "Segments that were read ahead, for positions not yet asked for.";
    text.single("syzring_look_ahead_segments_total", help, engine.look_ahead_segments);
    let help = "Segments that were read ahead and then used by a request.";
    text.single("syzring_look_ahead_used_segments_total", help, engine.look_ahead_used);

    let help = "Tables whose reads nothing checks.";
    text.single("syzring_unchecked_tables", help, engine.unchecked_tables.len());
    text.single("syzring_unchecked_bytes", "The size of those tables.", engine.unchecked_bytes);
    let help = "Tables that have failed their embedded checksum, and give only errors.";
    text.single("syzring_damaged_tables", help, engine.damaged_tables.len());
    let help = "Segments that failed their checksum, counted each time.";
    text.single("syzring_checksum_failures_total", help, engine.checksum_failures);
    let help = "How often each of the latest damaged segments has failed.";
    let mut family = text.family("syzring_damaged_segment_failures", help);
    // Without their folders, a table and its prefix have the same name.
    let mut places = BTreeMap::new();
    for place in &engine.damage {
        let file = if is_private { Some(place.path.as_os_str()) } else { place.path.file_name() };
        *places.entry((file.unwrap_or_default(), place.offset)).or_insert(0) += place.failures;
    }
    for ((file, offset), failures) in places {
        family.sample(&[("file", &file.display()), ("offset", &offset)], failures);
    }

    // The first host that was named has the highest number.
    let hosts = BTreeSet::from_iter(engine.remotes.iter().map(|host| host.device));
    let device_name = |device| match hosts.iter().rev().position(|&host| host == device) {
        Some(index) if !is_private => format!("remote-{}", index + 1),
        _ => tablebase.device_name(device),
    };
    for (name, help, value) in DEVICE_METRICS {
        let mut family = text.family(name, help);
        for device in &engine.devices {
            family.sample(&[("device", &device_name(device.device))], value(device));
        }
    }
    for (name, help, value) in REMOTE_METRICS {
        let mut family = text.family(name, help);
        for host in &engine.remotes {
            family.sample(&[("device", &device_name(host.device))], value(host));
        }
    }
    for (name, help, value) in DISK_CACHE_METRICS {
        let mut family = text.family(name, help);
        engine.disk_cache.iter().for_each(|cache| family.sample(&[], value(cache)));
    }
    write_disks(text, tablebase, &engine.devices);
}

fn write_disks(text: &mut Text, tablebase: &Tablebase, devices: &[DeviceStatistics]) {
    let mut family = text.family("syzring_disk_info", "Which disks lie beneath each device.");
    let mut disks = BTreeSet::new();
    for device in devices {
        let stacks = tablebase.file_systems(device.device).into_iter().map(Stack::beneath);
        for disk in BTreeSet::from_iter(stacks.flat_map(|stack| stack.disks)) {
            family.sample(
                &[("device", &tablebase.device_name(device.device)), ("disk", &disk.name)],
                1,
            );
            disks.insert(disk);
        }
    }
    let stats = disks.iter().filter_map(|it| Some((&it.name, it.stat()?)));
    let stats: Vec<_> = stats.collect();
    for (name, help, value) in DISK_METRICS {
        let mut family = text.family(name, help);
        stats.iter().for_each(|(disk, stat)| family.sample(&[("disk", disk)], value(stat)));
    }
}

pub fn write_scrub(text: &mut Text, status: ScrubStatus) {
    let ScrubStatus { read_bytes, round_done_bytes, round_total_bytes, rounds, .. } = status;
    text.single("syzring_scrub_read_bytes_total", "Bytes that the scrub has read.", read_bytes);
    text.single("syzring_scrub_done_bytes", "How far this round has come.", round_done_bytes);
    text.single("syzring_scrub_round_bytes", "The size of this round.", round_total_bytes);
    text.single("syzring_scrub_rounds_total", "Rounds completed, across restarts.", rounds);
    let help = "Tables that failed when the scrub last read them.";
    text.single("syzring_scrub_damaged_tables", help, status.damaged_tables);
    let help = "When the last round ended.";
    let mut family = text.family("syzring_scrub_last_round_timestamp_seconds", help);
    status.last_round_unix_seconds.into_iter().for_each(|time| family.sample(&[], time));
}
