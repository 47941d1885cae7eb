//! Notices a device that has reads to do and completes none of them.

use std::{collections::HashSet, time::Duration};

use syzring_engine::DeviceStatistics;

use crate::observe::metrics::device_name;

#[derive(Default)]
pub struct StuckDevices(HashSet<u64>);

impl StuckDevices {
    /// Whether any device has been stalled for `timeout`. Logs when one gets stuck or recovers.
    pub fn check(&mut self, devices: &[DeviceStatistics], timeout: Duration) -> bool {
        for device in devices {
            if device.stalled_for < timeout {
                if self.0.remove(&device.device) {
                    tracing::info!("device {} is answering again", device_name(device));
                }
            } else if self.0.insert(device.device) {
                tracing::error!("device {} has not answered for {timeout:?}", device_name(device));
            }
        }
        !self.0.is_empty()
    }
}
