//! The engine of one thread.

use std::{fmt, rc::Rc, sync::Arc};

use tokio::task::JoinSet;

use super::Tablebase;
use crate::request::{Request, Worker, check_after_each_load};

/// Probes on the thread that made it, with that thread's own ring.
///
/// Get one from [`Tablebase::local`] or [`Tablebase::run_local`]. Clones are cheap and share the
/// ring. A cached question is answered in its first poll. In return, the thread has duties:
///
/// - Keep it running, and do not block it. Another thread's request may share one of its reads, and
///   it hands those over only when the engine and its runtime are dropped.
/// - A loop of cached questions never yields by itself, so call `tokio::task::yield_now` now and then.
#[derive(Clone)]
pub struct LocalEngine {
    worker: Rc<Worker>,
    /// Behind an `Rc`, so that cloning an engine touches no count that other threads share.
    shared: Rc<Shared>,
}

struct Shared {
    tablebase: Tablebase,
    /// These end with the engine.
    _tasks: JoinSet<()>,
}

impl LocalEngine {
    pub(super) fn new(tablebase: Tablebase, worker: Worker) -> LocalEngine {
        let (worker, mut tasks) = (Rc::new(worker), JoinSet::new());
        if worker.store().config.check_prefixes {
            let store = Arc::clone(&worker.thread.store);
            tasks.spawn_local(check_after_each_load(store, Rc::downgrade(&worker)));
        }
        LocalEngine { worker, shared: Rc::new(Shared { tablebase, _tasks: tasks }) }
    }

    /// Begins a request. This allocates nothing.
    #[inline]
    pub fn request(&self) -> Request {
        Request::new(Rc::clone(&self.worker))
    }

    pub(super) fn worker(&self) -> &Rc<Worker> {
        &self.worker
    }

    /// The tables and caches that this engine shares with other threads.
    pub fn tablebase(&self) -> &Tablebase {
        &self.shared.tablebase
    }
}

impl fmt::Debug for LocalEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalEngine").finish_non_exhaustive()
    }
}
