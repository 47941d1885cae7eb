//! Notices a device that has reads in flight and ends none of them.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use syzring_engine::DeviceStatistics;

use crate::metrics::device_name;

#[derive(Default)]
pub struct StuckDevices(HashMap<u64, Progress>);

struct Progress {
    reads: u64,
    /// Since when it has been seen busy with this count.
    since: Option<Instant>,
    stuck: bool,
}

impl StuckDevices {
    /// Whether any has been stuck for `patience`. Each change goes to the log.
    pub fn check(&mut self, devices: &[DeviceStatistics], patience: Duration) -> bool {
        let now = Instant::now();
        for device in devices {
            let unseen = Progress { reads: 0, since: None, stuck: false };
            let before = self.0.entry(device.device).or_insert(unseen);
            let since = before.since.filter(|_| before.reads == device.reads).unwrap_or(now);
            let since = (device.in_flight > 0).then_some(since);
            let stuck = since.is_some_and(|since| now - since >= patience);
            if stuck && !before.stuck {
                tracing::error!("device {} has ended no read in {patience:?}", device_name(device));
            } else if before.stuck && !stuck {
                tracing::info!("device {} is answering again", device_name(device));
            }
            *before = Progress { reads: device.reads, since, stuck };
        }
        self.0.values().any(|device| device.stuck)
    }
}
