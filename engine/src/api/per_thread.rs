//! The state of each thread that uses a prober. All of it goes when the prober does.
//!
//! The thread_local crate would do this, but it numbers threads under a static lock, which
//! [a forked child](syzring_files::sync) may find taken.

use std::{
    cell::RefCell,
    sync::{Arc, Weak},
};

use syzring_files::sync::Mutex;

use super::Tablebase;
use crate::request::ThreadState;

/// A slot is taken for as long as there is a weak reference to it.
#[derive(Default)]
pub struct PerThread(Mutex<Vec<Arc<Slot>>>);

struct Slot(ThreadState);

// SAFETY: a state may move between threads, and only the one that has taken its slot uses it.
unsafe impl Sync for Slot where ThreadState: Send {}

thread_local! {
    /// This thread's slot among each prober's slots.
    static TAKEN: RefCell<Vec<(Weak<PerThread>, Weak<Slot>)>> = const { RefCell::new(Vec::new()) };
}

impl PerThread {
    /// Runs `work` with the calling thread's state. Only its first call takes a lock.
    #[inline]
    pub fn with<T>(
        self: &Arc<Self>,
        tablebase: &Tablebase,
        work: impl FnOnce(&ThreadState) -> T,
    ) -> T {
        let known = TAKEN.try_with(|taken| {
            let taken = taken.borrow();
            let own = taken.iter().find(|(slots, _)| slots.as_ptr() == Arc::as_ptr(self));
            own.map(|(_, slot)| slot.as_ptr())
        });
        let new;
        let slot = match known {
            Ok(Some(slot)) => slot,
            _ => {
                new = self.take(tablebase);
                new.as_ptr()
            }
        };
        // SAFETY: the slot is one of `self`'s, since the weak reference in `TAKEN` keeps any other
        // `PerThread` from having that address. `self` never drops a slot, and gives this one to no other
        // thread while `new` or `TAKEN` refers to it.
        work(unsafe { &(*slot).0 })
    }

    /// Takes the slot of a thread that has ended, or else a new one.
    #[cold]
    fn take(self: &Arc<Self>, tablebase: &Tablebase) -> Weak<Slot> {
        let mut slots = self.0.lock();
        // Unlike a look at the count, `get_mut` also makes the last thread's writes visible.
        let vacant = slots.iter_mut().position(|slot| Arc::get_mut(slot).is_some());
        let index = vacant.unwrap_or_else(|| {
            slots.push(Arc::new(Slot(tablebase.new_thread_state())));
            slots.len() - 1
        });
        let slot = Arc::downgrade(&slots[index]);
        // This fails on a thread that is ending, which then has the slot for one call.
        let _ = TAKEN.try_with(|taken| {
            let mut taken = taken.borrow_mut();
            taken.retain(|(slots, _)| slots.strong_count() > 0);
            taken.push((Arc::downgrade(self), slot.clone()));
        });
        slot
    }
}

#[cfg(test)]
mod tests {
    use std::{ptr, thread};

    use syzring_files::catalog::Catalog;

    use super::*;
    use crate::config::Config;

    #[test]
    fn a_state_is_one_threads_own_until_that_ends() {
        let tablebase = Tablebase::new(Catalog::new(), Config::default()).unwrap();
        let [slots, others] = [(); 2].map(|()| Arc::<PerThread>::default());
        let state_in =
            |slots: &Arc<PerThread>| slots.with(&tablebase, |it| ptr::from_ref(it).addr());
        let own = state_in(&slots);
        assert_ne!(state_in(&others), own);
        let [first, second] = [(); 2]
            .map(|()| thread::scope(|scope| scope.spawn(|| state_in(&slots)).join().unwrap()));
        assert_ne!(first, own);
        assert_eq!((second, state_in(&slots)), (first, own));

        drop(others);
        state_in(&Arc::default());
        assert_eq!(TAKEN.with_borrow(Vec::len), 2);
    }
}
