//! What the requests of one thread share.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    sync::{Arc, Weak},
};

use super::Tally;
use crate::{
    io::Buffer,
    store::{Driver, LocalCodes, Stamp, Store, Tables},
};

/// What a thread's requests use in turn, never across a wait.
#[derive(Default)]
pub struct Scratch {
    pub codes: LocalCodes,
    pub peek_buffer: Buffer,
}

pub struct Worker {
    store: Arc<Store>,
    pub driver: Rc<Driver>,
    pub tally: Arc<Tally>,
    pub scratch: RefCell<Scratch>,
    /// This thread's lease of the current tables, and the reload that it is from.
    tables: RefCell<(u64, Weak<Tables>)>,
    stamp: Cell<u8>,
}

impl Worker {
    pub fn new(store: Arc<Store>, driver: Rc<Driver>, tally: Arc<Tally>) -> Worker {
        let (scratch, tables, stamp) = Default::default();
        Worker { store, driver, tally, scratch, tables, stamp }
    }

    #[inline]
    pub fn store(&self) -> &Store {
        &self.store
    }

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
        Stamp(self.stamp.replace(self.stamp.get().wrapping_add(1)))
    }
}
