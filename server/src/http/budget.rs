//! The memory that all batches together may hold.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use crate::failure::Failure;

/// About ten of the largest batches.
const TOTAL_BYTES: usize = 512 << 20;

/// What any batch holds besides its positions: its window, its compressor and unsent pieces.
const OVERHEAD_BYTES: usize = 1 << 20;

#[derive(Default)]
pub struct Budget(Arc<AtomicUsize>);

/// One batch's share, which it gives back when dropped.
pub struct Reservation {
    reserved: Arc<AtomicUsize>,
    bytes: usize,
}

impl Budget {
    pub fn reserve(&self) -> Result<Reservation, Failure> {
        let mut reservation = Reservation { reserved: Arc::clone(&self.0), bytes: 0 };
        reservation.grow_to(0).map(|()| reservation)
    }

    pub fn reserved_bytes(&self) -> usize {
        self.0.load(Relaxed)
    }
}

impl Reservation {
    /// Makes room for positions of this size.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Failure> {
        let more = (OVERHEAD_BYTES + bytes).saturating_sub(self.bytes);
        // Counted even if it is too much, until the refused batch lets go of it all.
        self.bytes += more;
        if self.reserved.fetch_add(more, Relaxed) + more > TOTAL_BYTES {
            return Err(Failure::Unavailable("too many batches are under way"));
        }
        Ok(())
    }

    /// How many batches there are, with this one.
    pub fn batches(&self) -> usize {
        (Arc::strong_count(&self.reserved) - 1).max(1)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.reserved.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_refused_or_dropped_is_given_back() {
        let budget = Budget::default();
        let (mut large, mut small) = (budget.reserve().unwrap(), budget.reserve().unwrap());
        large.grow_to(TOTAL_BYTES - 2 * OVERHEAD_BYTES).unwrap();
        assert!(budget.reserve().is_err() && small.grow_to(1).is_err());
        assert_eq!(large.batches(), 2);
        drop(small);
        assert!(budget.reserve().is_ok());
        drop(large);
        assert_eq!(budget.reserved_bytes(), 0);
    }
}
