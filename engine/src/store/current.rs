//! The set of tables that new questions use, and how a reload replaces it.
//!
//! A question holds on to its set until it is answered. If all threads counted their references
//! in one place, they would contend for that counter on every question. So each thread gets a
//! *lease*: the same set behind a reference count of its own.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
};

use syzring_files::sync::Mutex;

use super::Tables;

#[derive(Default)]
pub struct CurrentTables {
    state: Mutex<State>,
    /// Counts the replacements, so that a thread can check its lease without taking the lock.
    generation: AtomicU64,
}

#[derive(Default)]
struct State {
    tables: Tables,
    /// One for each thread that has asked a question since the last replacement.
    leases: Vec<Arc<Tables>>,
}

impl CurrentTables {
    pub fn get(&self) -> Tables {
        self.state.lock().tables.clone()
    }

    pub(super) fn replace(&self, tables: Tables) {
        let mut state = self.state.lock();
        let replaced = mem::replace(&mut *state, State { tables, leases: Vec::new() });
        self.generation.fetch_add(1, Ordering::Release);
        // Other threads may be waiting for the lock, so release it before freeing the old tables.
        drop((state, replaced));
    }

    /// A lease is out of date if this has changed since it was given.
    #[inline]
    pub fn generation(&self) -> u64 {
        self.generation.load(Ordering::Acquire)
    }

    /// Gives the calling thread a lease, and says which generation it belongs to.
    ///
    /// Between questions the thread should keep only a weak reference. Then an idle thread does
    /// not hold the files of a replaced set open.
    #[cold]
    pub fn lease(&self) -> (u64, Arc<Tables>) {
        let State { tables, leases } = &mut *self.state.lock();
        leases.retain(|lease| Arc::weak_count(lease) > 0 || Arc::strong_count(lease) > 1);
        let lease = Arc::new(tables.clone());
        leases.push(Arc::clone(&lease));
        (self.generation(), lease)
    }
}
