//! The state of the server as a whole, which the workers report in `/ready` and `/metrics`.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use super::failure::Failure;

#[derive(Default)]
pub struct State {
    stopping: AtomicBool,
    disk_is_stuck: AtomicBool,
    connection_capacity: AtomicUsize,
}

impl State {
    /// Fails if the server should get no traffic. Overload does not count: reporting it would only
    /// move the load to the other nodes, and an overloaded server still answers from its caches.
    pub fn check_ready(&self) -> Result<(), Failure> {
        if self.stopping.load(Relaxed) {
            Err(Failure::Unavailable("the server is stopping"))
        } else if self.disk_is_stuck.load(Relaxed) {
            Err(Failure::Unavailable("a disk has stopped answering"))
        } else {
            Ok(())
        }
    }

    pub fn set_stopping(&self) {
        self.stopping.store(true, Relaxed);
    }

    pub fn set_disk_is_stuck(&self, stuck: bool) {
        self.disk_is_stuck.store(stuck, Relaxed);
    }

    pub fn connection_capacity(&self) -> usize {
        self.connection_capacity.load(Relaxed)
    }

    pub fn set_connection_capacity(&self, capacity: usize) {
        self.connection_capacity.store(capacity, Relaxed);
    }
}
