//! Notices a device that has work and ends none of it.

use std::{collections::HashSet, time::Duration};

use syzring_engine::DeviceStatistics;

use crate::observe::metrics::device_name;

#[derive(Default)]
pub struct StuckDevices(HashSet<u64>);

impl StuckDevices {
    /// Whether any has been stuck for `patience`. Each change goes to the log.
    pub fn check(&mut self, devices: &[DeviceStatistics], patience: Duration) -> bool {
        for device in devices {
            if device.stalled_for < patience {
                if self.0.remove(&device.device) {
                    tracing::info!("device {} is answering again", device_name(device));
                }
            } else if self.0.insert(device.device) {
                tracing::error!("device {} has not answered for {patience:?}", device_name(device));
            }
        }
        !self.0.is_empty()
    }
}
