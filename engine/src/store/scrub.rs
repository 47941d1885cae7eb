//! The scrub's turns on a device. The scrub reads by itself, in large pieces and past all caches.

use std::{sync::Arc, time::Duration};

use super::{Device, Outbox, Store};

/// Leave to make one read of the scrub. Drop it when the read has ended.
#[must_use]
pub struct ScrubTurn(Option<Arc<Device>>);

impl Store {
    /// See [`Tablebase::scrub_turn`](crate::Tablebase::scrub_turn).
    pub fn scrub_turn(&self, device: u64, late: Duration) -> Option<ScrubTurn> {
        let device = self.devices.lock().get(&device).cloned();
        let may_start = device.as_ref().is_none_or(|device| {
            device.update(&mut Outbox::Sending, |state, now| state.scheduler.begin_scrub(late, now))
        });
        may_start.then(|| ScrubTurn(device))
    }
}

impl Drop for ScrubTurn {
    fn drop(&mut self) {
        if let Some(device) = &self.0 {
            device.update(&mut Outbox::Sending, |state, _| state.scheduler.end_scrub());
        }
    }
}
