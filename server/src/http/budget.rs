//! How many batches may run at once, and the memory that all of them together may hold.
//!
//! A batch is charged for the memory that it holds now, which is little until its body has come.
//! One HTTP/2 connection can carry hundreds of batches, so half of the memory is kept for
//! connections that have only one.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use super::failure::Failure;

/// About ten of the largest batches.
const TOTAL_BYTES: usize = 512 << 20;

/// What a batch holds while it waits for its body: its request and its task.
const WAITING_BYTES: usize = 8 << 10;

/// What a batch holds in addition once it runs: positions under way, a compressor, unsent pieces.
const RUNNING_BYTES: usize = 1 << 20;

const FULL: Failure = Failure::Unavailable("too many batches are under way");

pub struct Budget(Arc<Totals>);

#[derive(Default)]
struct Totals {
    bytes: AtomicUsize,
    running: AtomicUsize,
    max_running: usize,
}

/// Counts the batches on one connection: each of them holds a clone.
#[derive(Clone, Default)]
pub struct ConnectionBatches(Arc<()>);

/// One batch's share, which it gives back when dropped.
pub struct Reservation {
    totals: Arc<Totals>,
    connection: ConnectionBatches,
    bytes: usize,
    is_running: bool,
}

impl Budget {
    pub fn new(max_running: usize) -> Budget {
        Budget(Arc::new(Totals { max_running, ..Totals::default() }))
    }

    pub fn allows_any(&self) -> bool {
        self.0.max_running > 0
    }

    pub fn reserve(&self, connection: &ConnectionBatches) -> Result<Reservation, Failure> {
        let (totals, connection) = (Arc::clone(&self.0), connection.clone());
        let mut reservation = Reservation { totals, connection, bytes: 0, is_running: false };
        reservation.grow_to(0).map(|()| reservation)
    }

    pub fn reserved_bytes(&self) -> usize {
        self.0.bytes.load(Relaxed)
    }
}

// An amount that is refused is still added to the totals. Dropping the reservation takes it off.
impl Reservation {
    /// Grows the reservation to cover `bytes` of parsed positions.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Failure> {
        self.add((WAITING_BYTES + bytes).saturating_sub(self.bytes))
    }

    /// Counts the batch as running, and reserves the memory that answering takes.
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
        let is_alone = Arc::strong_count(&self.connection.0) <= 2;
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
        let reserve = || budget.reserve(&ConnectionBatches::default());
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
