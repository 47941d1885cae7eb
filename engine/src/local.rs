//! The engine of one thread.

use std::{
    cell::{Cell, RefCell},
    fmt,
    rc::Rc,
    sync::{Arc, Weak},
};

use crate::{
    Request, Tablebase,
    io::{Buffer, Driver},
    statistics::Tally,
    store::{LocalCodes, Stamp, Store, Tables},
};

/// Probes on the thread that made it, with that thread's own ring.
///
/// Get one from [`Tablebase::local`] or [`Tablebase::run_local`]. Clones are cheap and share the
/// ring. Its thread may start reads for other threads' requests, so do not block it.
#[derive(Clone)]
pub struct LocalEngine(Rc<Worker>);

impl LocalEngine {
    pub(crate) fn new(tablebase: Tablebase, driver: Rc<dyn Driver>) -> LocalEngine {
        LocalEngine(Rc::new(Worker {
            tally: tablebase.new_tally(),
            tablebase,
            driver,
            tables: RefCell::default(),
            stamp: Cell::new(0),
            scratch: RefCell::default(),
        }))
    }

    /// Begins a request. This allocates nothing.
    #[inline]
    pub fn request(&self) -> Request {
        Request::new(Rc::clone(&self.0))
    }

    /// The tables and caches that this engine shares with other threads.
    pub fn tablebase(&self) -> &Tablebase {
        &self.0.tablebase
    }
}

impl fmt::Debug for LocalEngine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalEngine").finish_non_exhaustive()
    }
}

/// What a thread's requests use in turn, never across a wait.
#[derive(Default)]
pub(crate) struct Scratch {
    pub codes: LocalCodes,
    pub peek_buffer: Buffer,
}

pub(crate) struct Worker {
    tablebase: Tablebase,
    pub driver: Rc<dyn Driver>,
    pub tally: Arc<Tally>,
    pub scratch: RefCell<Scratch>,
    /// This thread's [lease](Tablebase::lease_tables), and the reload that it is from.
    tables: RefCell<(u64, Weak<Tables>)>,
    stamp: Cell<u8>,
}

impl Worker {
    #[inline]
    pub fn store(&self) -> &Store {
        self.tablebase.store()
    }

    #[inline]
    pub fn tables(&self) -> Arc<Tables> {
        let (generation, lease) = &mut *self.tables.borrow_mut();
        lease.upgrade().filter(|_| *generation == self.tablebase.generation()).unwrap_or_else(
            || {
                let (current, tables) = self.tablebase.lease_tables();
                (*generation, *lease) = (current, Arc::downgrade(&tables));
                tables
            },
        )
    }

    #[inline]
    pub fn next_stamp(&self) -> Stamp {
        Stamp(self.stamp.replace(self.stamp.get().wrapping_add(1)))
    }
}
