//! What the requests of one thread share.

use std::{
    rc::Rc,
    time::{Duration, Instant},
};

use super::{ThreadState, ahead::LookAheads};
use crate::store::{Driver, Reader, Store};

/// One thread's part of the engine.
pub struct Worker {
    pub thread: ThreadState,
    pub reader: Reader,
    pub look_aheads: LookAheads,
}

impl Worker {
    pub fn new(thread: ThreadState, driver: Rc<Driver>) -> Worker {
        Worker { thread, reader: Reader::new(driver), look_aheads: LookAheads::default() }
    }

    #[inline]
    pub fn store(&self) -> &Store {
        &self.thread.store
    }
}

/// Makes a task share its thread, although its questions may never have to wait.
pub struct Turn {
    ends: Instant,
}

impl Turn {
    const LENGTH: Duration = Duration::from_micros(500);

    pub fn begin() -> Turn {
        Turn { ends: Instant::now() + Turn::LENGTH }
    }

    /// Lets the thread's other tasks run, if the turn is over.
    pub async fn share(&mut self) {
        if self.ends <= Instant::now() {
            // This comes first, since the caller may drop the question at the yield.
            *self = Turn::begin();
            tokio::task::yield_now().await;
        }
    }
}
