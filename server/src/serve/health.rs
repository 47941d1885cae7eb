//! Notices a table that has been found damaged, and a device that completes none of its reads.

use std::{
    collections::HashSet,
    io,
    sync::{Arc, atomic::Ordering::Relaxed},
    thread,
    time::Duration,
};

use syzring_engine::TableName;

use crate::http::Shared;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Starts the thread that keeps checking. It ends once nobody else holds `shared`.
pub fn watch(shared: &Arc<Shared>) -> io::Result<()> {
    let (watched, mut health) = (Arc::downgrade(shared), Health::default());
    thread::Builder::new().name("health".into()).spawn(move || {
        while let Some(shared) = watched.upgrade() {
            health.check(&shared);
            drop(shared);
            thread::sleep(CHECK_INTERVAL);
        }
    })?;
    Ok(())
}

#[derive(Default)]
struct Health {
    damaged_tables: Vec<TableName>,
    stuck_devices: HashSet<u64>,
}

impl Health {
    /// Logs when a device gets stuck or recovers.
    fn check(&mut self, shared: &Shared) {
        let (statistics, timeout) = (shared.tablebase.statistics(), shared.limits.timeout);
        // A checksum file that was made on trust has vouched for the replies from such a table.
        if statistics.damaged_tables.iter().any(|table| !self.damaged_tables.contains(table)) {
            shared.cache.clear();
        }
        self.damaged_tables = statistics.damaged_tables;

        for device in statistics.devices {
            let name = || shared.tablebase.device_name(device.device);
            if device.stalled_for < timeout {
                if self.stuck_devices.remove(&device.device) {
                    tracing::info!("device {} is answering again", name());
                }
            } else if self.stuck_devices.insert(device.device) {
                tracing::error!("device {} has not answered for {timeout:?}", name());
            }
        }
        shared.disk_is_stuck.store(!self.stuck_devices.is_empty(), Relaxed);
    }
}
