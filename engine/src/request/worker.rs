//! What the requests of one thread share.

use std::{cell::RefCell, collections::VecDeque, rc::Rc, time::Duration};

use tokio::{
    task::{self, AbortHandle},
    time::timeout,
};

use super::ThreadState;
use crate::store::{Driver, Reader, Store};

/// How many look-aheads one thread has under way. A new one ends the oldest.
const MAX_UNDER_WAY: usize = 16;

/// By this time the person has moved on, or is in no hurry.
const STALE_AFTER: Duration = Duration::from_secs(5);

/// One thread's part of the engine.
pub struct Worker {
    pub thread: ThreadState,
    pub reader: Reader,
    /// The oldest is first.
    look_aheads: RefCell<VecDeque<AbortHandle>>,
}

impl Worker {
    pub fn new(thread: ThreadState, driver: Rc<Driver>) -> Worker {
        Worker { thread, reader: Reader::new(driver), look_aheads: RefCell::default() }
    }

    #[inline]
    pub fn store(&self) -> &Store {
        &self.thread.store
    }

    pub fn spawn_look_ahead(&self, look_ahead: impl Future<Output = ()> + 'static) {
        let mut under_way = self.look_aheads.borrow_mut();
        under_way.retain(|task| !task.is_finished());
        if under_way.len() == MAX_UNDER_WAY {
            under_way.pop_front().iter().for_each(AbortHandle::abort);
        }
        under_way.push_back(task::spawn_local(timeout(STALE_AFTER, look_ahead)).abort_handle());
    }
}
