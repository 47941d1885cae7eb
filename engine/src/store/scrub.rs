//! The turns of the scrub and of the sealer, which read by themselves, in large pieces and past all
//! caches.

use std::{sync::Arc, time::Duration};

use super::{Device, Outbox};

/// Leave for a scrub to make one read. Drop it when the read has ended.
#[must_use]
pub struct ScrubTurn {
    device: Option<Arc<Device>>,
    /// For how long the device has had no request.
    pub(super) unneeded_for: Duration,
}

impl Device {
    /// A turn for a read that is `late` by its own schedule, if it may start.
    pub(super) fn scrub_turn(self: &Arc<Self>, late: Duration) -> Option<ScrubTurn> {
        let unneeded_for = self.update(&mut Outbox::Sending, |state, now| {
            state.scheduler.begin_scrub(late, now).then(|| state.scheduler.unneeded_for(now))
        })?;
        Some(ScrubTurn { device: Some(Arc::clone(self)), unneeded_for })
    }
}

impl super::Store {
    /// See [`Tablebase::scrub_turn`](crate::Tablebase::scrub_turn).
    pub fn scrub_turn(&self, device: u64, late: Duration) -> Option<ScrubTurn> {
        let device = self.devices.lock().get(&device).cloned();
        device.map_or(Some(ScrubTurn { device: None, unneeded_for: Duration::MAX }), |it| {
            it.scrub_turn(late)
        })
    }
}

impl Drop for ScrubTurn {
    fn drop(&mut self) {
        if let Some(device) = &self.device {
            device.update(&mut Outbox::Sending, |state, _| state.scheduler.end_scrub());
        }
    }
}
