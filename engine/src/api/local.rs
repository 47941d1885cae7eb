//! The engine of one thread.

use std::{fmt, rc::Rc};

use super::Tablebase;
use crate::request::{Request, Seat, Worker};

/// Probes on the thread that made it, with that thread's own ring.
///
/// Get one from [`Tablebase::local`] or [`Tablebase::run_local`]. Clones are cheap and share the
/// ring. Other threads' requests may wait for the reads that it makes, so do not block it.
#[derive(Clone)]
pub struct LocalEngine {
    worker: Rc<Worker>,
    /// Behind an `Rc`, so that cloning an engine touches no count that other threads share.
    tablebase: Rc<Tablebase>,
}

impl LocalEngine {
    pub(super) fn new(tablebase: Tablebase, worker: Worker) -> LocalEngine {
        LocalEngine { worker: Rc::new(worker), tablebase: Rc::new(tablebase) }
    }

    /// Begins a request. This allocates nothing.
    #[inline]
    pub fn request(&self) -> Request {
        Request::new(Rc::clone(&self.worker))
    }

    pub(super) fn seat(&self) -> &Seat {
        &self.worker.seat
    }

    /// The tables and caches that this engine shares with other threads.
    pub fn tablebase(&self) -> &Tablebase {
        &self.tablebase
    }
}

impl fmt::Debug for LocalEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalEngine").finish_non_exhaustive()
    }
}
