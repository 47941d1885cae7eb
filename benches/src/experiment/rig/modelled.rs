//! What the model's two rigs share: its flags for a cell, and its counters.

use std::{collections::BTreeMap, ffi::OsString};

use anyhow::Result;
use serde_json::Value;
use syzring_benches::model::Settings;

use super::{Counters, KIB, READS};
use crate::experiment::{
    Args,
    factor::{Change, SCHEDULER},
    plan::Cell,
};

/// Enough for a p99 after the warm-up.
pub const DEFAULT_REQUESTS: usize = 2000;

/// The files of sysfs that the model has a flag for, with the same unit.
const DISK_FLAGS: [(&str, &str); 6] = [
    (SCHEDULER, "--scheduler"),
    ("device/queue_depth", "--queue-depth"),
    ("queue/nr_requests", "--nr-requests"),
    ("queue/iosched/fifo_batch", "--fifo-batch"),
    ("queue/iosched/read_expire", "--read-expire"),
    ("queue/iosched/prio_aging_expire", "--prio-aging-expire"),
];

fn disk_flag(setting: &str) -> Option<&'static str> {
    DISK_FLAGS.into_iter().find(|(file, _)| *file == setting).map(|(_, flag)| flag)
}

pub fn obstacle(change: &Change) -> Option<String> {
    match change {
        Change::Disk(setting, _) if disk_flag(setting).is_none() => {
            Some(format!("the model has only {}", DISK_FLAGS.map(|(file, _)| file).join(", ")))
        }
        Change::Environment(..) | Change::PeerUrl(_) => Some("it needs a --reset command".into()),
        _ => None,
    }
}

/// The flags that describe a cell's array and tables.
pub fn flags(args: &Args, cell: &Cell) -> Vec<OsString> {
    let tables = args.standard.iter().flat_map(|folder| ["--tables".into(), folder.into()]);
    let array = cell.changes.iter().filter_map(|change| match change {
        Change::Model(flag) => Some(flag.into()),
        Change::Disk(setting, value) => Some(format!("{}={value}", disk_flag(setting)?).into()),
        _ => None,
    });
    tables.chain(array).collect()
}

pub fn record(settings: &Settings) -> Result<BTreeMap<String, Value>> {
    Ok(BTreeMap::from([("model".to_owned(), serde_json::to_value(settings)?)]))
}

/// The totals of the array's drives, under the names that real disks have where they have one.
pub fn counters(commands: u64, bytes: u64, strokes: f64) -> Counters {
    let totals = [(READS, commands as f64), (KIB, bytes as f64 / 1024.0), ("Strokes", strokes)];
    totals.into_iter().map(|(name, total)| (name.to_owned(), total)).collect()
}
