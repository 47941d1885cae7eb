//! What the requests of one thread share.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::{Arc, Weak},
};

use super::{ThreadTotals, ahead::LookAheads};
use crate::{
    io::Buffer,
    store::{Driver, LocalCodes, Reader, Stamp, Store, Tables},
};

/// Working memory that a thread's requests take turns with. A request borrows it for one attempt,
/// and never across a wait.
#[derive(Default)]
pub struct Scratch {
    pub codes: LocalCodes,
    pub peek_buffer: Buffer,
}

/// One thread's part of the engine.
pub struct Worker {
    store: Arc<Store>,
    pub reader: Reader,
    pub look_aheads: LookAheads,
    pub totals: Arc<ThreadTotals>,
    pub scratch: RefCell<Scratch>,
    /// The generation of this thread's lease of the tables, and the lease itself.
    tables: RefCell<(u64, Weak<Tables>)>,
    /// The stamp for the next request.
    stamp: Cell<u8>,
}

impl Worker {
    pub fn new(store: Arc<Store>, driver: Rc<Driver>, totals: Arc<ThreadTotals>) -> Worker {
        let (look_aheads, scratch, tables, stamp) = Default::default();
        Worker { store, reader: Reader::new(driver), look_aheads, totals, scratch, tables, stamp }
    }

    #[inline]
    pub fn store(&self) -> &Store {
        &self.store
    }

    /// The current tables. This takes no lock, unless they have been reloaded since the last call.
    #[inline]
    pub fn tables(&self) -> Arc<Tables> {
        let (generation, lease) = &mut *self.tables.borrow_mut();
        lease.upgrade().filter(|_| *generation == self.store.tables.generation()).unwrap_or_else(
            || {
                let (current, tables) = self.store.tables.lease();
                (*generation, *lease) = (current, Arc::downgrade(&tables));
                tables
            },
        )
    }

    #[inline]
    pub fn next_stamp(&self) -> Stamp {
        let next = self.stamp.get() + 1;
        Stamp(self.stamp.replace(if Stamp(next) == Stamp::LOOK_AHEAD { 0 } else { next }))
    }
}
