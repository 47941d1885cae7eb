//! What the requests for each reply are waiting for, which the access log tells.
//!
//! Of several requests for one reply only one asks the engine, and the others wait for it. They all
//! share a timeline, so each learns what held it up, even if it gives up first.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use syzring_engine::Timeline;

use super::cache::Key;

/// Its size follows the number of requests that wait at once, which has a limit.
#[derive(Default)]
pub struct Timelines(Mutex<HashMap<Key, Weak<Timeline>>>);

impl Timelines {
    #[cfg(test)]
    pub fn keys(&self) -> std::collections::HashSet<Key> {
        self.0.lock().keys().cloned().collect()
    }

    /// The timeline of those who wait for this reply, or a new one if nobody does.
    pub fn of(&self, key: Key) -> Arc<Timeline> {
        let mut timelines = self.0.lock();
        if timelines.len() == timelines.capacity() {
            timelines.retain(|_, timeline| timeline.strong_count() > 0);
        }
        let known = timelines.entry(key).or_default();
        known.upgrade().unwrap_or_else(|| {
            let timeline = Arc::default();
            *known = Arc::downgrade(&timeline);
            timeline
        })
    }
}
