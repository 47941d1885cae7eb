//! How many batches may run at once, and the memory that all of them together may hold.
//!
//! A batch counts for what it holds now, which is little until its body has come. And since one
//! HTTP/2 connection can carry hundreds, half of the memory is kept for connections that have no
//! other batch.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::failure::Failure;

/// About ten of the largest batches.
const TOTAL_BYTES: usize = 512 << 20;

/// What a batch holds while it waits for its body: its request and its task.
const WAITING_BYTES: usize = 8 << 10;

/// What it holds besides once it runs: its window, its compressor and unsent pieces.
const RUNNING_BYTES: usize = 1 << 20;

const FULL: Failure = Failure::Unavailable("too many batches are under way");

pub struct Budget(Arc<Totals>);

struct Totals {
    bytes: AtomicUsize,
    running: AtomicUsize,
    max_running: usize,
}

/// Each of a connection's batches holds a clone.
#[derive(Clone, Default)]
pub struct Siblings(Arc<()>);

/// One batch's share, which it gives back when dropped.
pub struct Reservation {
    totals: Arc<Totals>,
    siblings: Siblings,
    bytes: usize,
    is_running: bool,
}

impl Budget {
    pub fn new(max_running: usize) -> Budget {
        let (bytes, running) = Default::default();
        Budget(Arc::new(Totals { bytes, running, max_running }))
    }

    pub fn allows_any(&self) -> bool {
        self.0.max_running > 0
    }

    pub fn reserve(&self, siblings: &Siblings) -> Result<Reservation, Failure> {
        let (totals, siblings) = (Arc::clone(&self.0), siblings.clone());
        let mut reservation = Reservation { totals, siblings, bytes: 0, is_running: false };
        reservation.grow_to(0).map(|()| reservation)
    }

    pub fn reserved_bytes(&self) -> usize {
        self.0.bytes.load(Relaxed)
    }
}

// What is too much is counted all the same, until the refused batch is dropped.
impl Reservation {
    /// Makes room for positions of this size.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Failure> {
        self.add((WAITING_BYTES + bytes).saturating_sub(self.bytes))
    }

    /// Makes room to answer them.
    pub fn start(mut self) -> Result<Reservation, Failure> {
        self.is_running = true;
        if self.totals.running.fetch_add(1, Relaxed) >= self.totals.max_running {
            return Err(FULL);
        }
        self.add(RUNNING_BYTES).map(|()| self)
    }

    /// How many batches are running.
    pub fn batches(&self) -> usize {
        self.totals.running.load(Relaxed)
    }

    fn add(&mut self, bytes: usize) -> Result<(), Failure> {
        // The connection has one reference, and this batch another.
        let is_alone = Arc::strong_count(&self.siblings.0) <= 2;
        let limit = if is_alone { TOTAL_BYTES } else { TOTAL_BYTES / 2 };
        self.bytes += bytes;
        if self.totals.bytes.fetch_add(bytes, Relaxed) + bytes > limit { Err(FULL) } else { Ok(()) }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.totals.bytes.fetch_sub(self.bytes, Relaxed);
        self.totals.running.fetch_sub(self.is_running.into(), Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_refused_or_dropped_is_given_back() {
        let budget = Budget::new(2);
        let reserve = || budget.reserve(&Siblings::default());
        let (mut large, small) = (reserve().unwrap(), reserve().unwrap());
        large.grow_to(TOTAL_BYTES - 2 * WAITING_BYTES).unwrap();
        assert!(reserve().is_err() && small.start().is_err());
        assert!(reserve().is_ok());
        drop(large);
        assert_eq!(budget.reserved_bytes(), 0);

        let (_waiting, running) = (reserve().unwrap(), reserve().unwrap().start().unwrap());
        assert_eq!(running.batches(), 1);
    }
}
