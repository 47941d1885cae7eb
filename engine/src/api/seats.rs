//! A seat for each thread that uses a prober. All of them go when the prober does.
//!
//! The thread_local crate would do this, but it numbers threads under a static lock, which
//! [a forked child](syzring_files::sync) may find taken.

use std::{
    cell::RefCell,
    sync::{Arc, Weak},
};

use syzring_files::sync::Mutex;

use super::Tablebase;
use crate::request::Seat;

/// A place is taken for as long as there is a weak reference to it.
#[derive(Default)]
pub struct Seats(Mutex<Vec<Arc<Place>>>);

struct Place(Seat);

// SAFETY: a seat may move between threads, and only the one that has taken its place uses it.
unsafe impl Sync for Place where Seat: Send {}

thread_local! {
    /// This thread's place among each prober's seats.
    static TAKEN: RefCell<Vec<(Weak<Seats>, Weak<Place>)>> = const { RefCell::new(Vec::new()) };
}

impl Seats {
    /// Runs `work` with the calling thread's seat. Only its first call takes a lock.
    #[inline]
    pub fn with<T>(self: &Arc<Self>, tablebase: &Tablebase, work: impl FnOnce(&Seat) -> T) -> T {
        let known = TAKEN.try_with(|taken| {
            let taken = taken.borrow();
            let own = taken.iter().find(|(seats, _)| seats.as_ptr() == Arc::as_ptr(self));
            own.map(|(_, place)| place.as_ptr())
        });
        let new;
        let place = match known {
            Ok(Some(place)) => place,
            _ => {
                new = self.take(tablebase);
                new.as_ptr()
            }
        };
        // SAFETY: the place is one of `self`'s, since the weak reference in `TAKEN` keeps any other
        // `Seats` from having that address. `self` never drops a place, and gives this one to no other
        // thread while `new` or `TAKEN` refers to it.
        work(unsafe { &(*place).0 })
    }

    /// Takes the place of a thread that has ended, or else a new one.
    #[cold]
    fn take(self: &Arc<Self>, tablebase: &Tablebase) -> Weak<Place> {
        let mut places = self.0.lock();
        // Unlike a look at the count, `get_mut` also makes the last thread's writes visible.
        let vacant = places.iter_mut().position(|place| Arc::get_mut(place).is_some());
        let index = vacant.unwrap_or_else(|| {
            places.push(Arc::new(Place(tablebase.new_seat())));
            places.len() - 1
        });
        let place = Arc::downgrade(&places[index]);
        // This fails on a thread that is ending, which then has the place for one call.
        let _ = TAKEN.try_with(|taken| {
            let mut taken = taken.borrow_mut();
            taken.retain(|(seats, _)| seats.strong_count() > 0);
            taken.push((Arc::downgrade(self), place.clone()));
        });
        place
    }
}

#[cfg(test)]
mod tests {
    use std::{ptr, thread};

    use syzring_files::catalog::Catalog;

    use super::*;
    use crate::config::Config;

    #[test]
    fn a_seat_is_one_threads_own_until_that_ends() {
        let tablebase = Tablebase::new(Catalog::new(), Config::default()).unwrap();
        let [seats, others] = [(); 2].map(|()| Arc::<Seats>::default());
        let seat_in = |seats: &Arc<Seats>| seats.with(&tablebase, |it| ptr::from_ref(it).addr());
        let own = seat_in(&seats);
        assert_ne!(seat_in(&others), own);
        let [first, second] = [(); 2]
            .map(|()| thread::scope(|scope| scope.spawn(|| seat_in(&seats)).join().unwrap()));
        assert_ne!(first, own);
        assert_eq!((second, seat_in(&seats)), (first, own));

        drop(others);
        seat_in(&Arc::default());
        assert_eq!(TAKEN.with_borrow(Vec::len), 2);
    }
}
