//! Notices a device that has reads to do and completes none of them.

use std::{collections::HashSet, time::Duration};

use syzring_engine::{DeviceStatistics, Tablebase};

#[derive(Default)]
pub struct StuckDevices(HashSet<u64>);

impl StuckDevices {
    /// Whether any device has been stalled for `timeout`. Logs when one gets stuck or recovers.
    pub fn check(
        &mut self,
        tablebase: &Tablebase,
        devices: Vec<DeviceStatistics>,
        timeout: Duration,
    ) -> bool {
        for device in devices {
            let name = || tablebase.device_name(device.device);
            if device.stalled_for < timeout {
                if self.0.remove(&device.device) {
                    tracing::info!("device {} is answering again", name());
                }
            } else if self.0.insert(device.device) {
                tracing::error!("device {} has not answered for {timeout:?}", name());
            }
        }
        !self.0.is_empty()
    }
}
