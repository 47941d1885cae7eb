//! Notices a table that has been found damaged, and a device that completes none of its reads.

use std::collections::HashSet;

use syzring_engine::{TableName, Tablebase};

use crate::http::Shared;

#[derive(Default)]
pub struct Health {
    damaged_tables: Vec<TableName>,
    stuck_devices: HashSet<u64>,
}

impl Health {
    /// Call it every second. It logs when a device gets stuck or recovers.
    pub fn check(&mut self, tablebase: &Tablebase, shared: &Shared) {
        let (statistics, timeout) = (tablebase.statistics(), shared.limits.timeout);
        // A checksum file that was made on trust has vouched for the replies from such a table.
        if statistics.damaged_tables.iter().any(|table| !self.damaged_tables.contains(table)) {
            shared.cache.clear();
        }
        self.damaged_tables = statistics.damaged_tables;

        for device in statistics.devices {
            let name = || tablebase.device_name(device.device);
            if device.stalled_for < timeout {
                if self.stuck_devices.remove(&device.device) {
                    tracing::info!("device {} is answering again", name());
                }
            } else if self.stuck_devices.insert(device.device) {
                tracing::error!("device {} has not answered for {timeout:?}", name());
            }
        }
        shared.state.set_disk_is_stuck(!self.stuck_devices.is_empty());
    }
}
