//! Decides when a position of a batch has waited for too long.
//!
//! Hundreds of batches may share a part of one disk, so a position can stand in line for minutes
//! while all is well. Its timeout therefore starts afresh each time that the line moves, which is
//! when a position that had to wait is answered. Positions that came much later than it do not
//! count, or one whose own read hangs would wait for as long as there are other batches.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

/// All batches of a server share one of these.
pub struct BatchTimeout {
    pub length: Duration,
    origin: Instant,
    /// For each [cohort](BatchTimeout::cohort), when one of its positions was last answered. An entry
    /// is dropped once it is too old to put off a deadline.
    answered: Mutex<BTreeMap<u128, Instant>>,
}

impl BatchTimeout {
    pub fn new(length: Duration) -> BatchTimeout {
        BatchTimeout { length, origin: Instant::now(), answered: Mutex::default() }
    }

    /// Notes that a position which has waited since `since` is answered `now`.
    pub fn note_answer(&self, since: Instant, now: Instant) {
        let mut answered = self.answered.lock();
        answered.retain(|_, last| now - *last < self.length);
        answered.insert(self.cohort(since), now);
    }

    /// When to give up on a position that has waited since `since`, unless the line moves again.
    pub fn deadline(&self, since: Instant) -> Instant {
        let answered = self.answered.lock();
        // The next cohort counts too, since the disks let small positions overtake large ones.
        let ahead = answered.range(..=self.cohort(since) + 1).map(|(_, &last)| last);
        ahead.fold(since, Instant::max) + self.length
    }

    /// Time is cut into stretches as long as the timeout. The positions that begin to wait within
    /// one of them are a cohort.
    fn cohort(&self, since: Instant) -> u128 {
        (since - self.origin).as_nanos() / self.length.as_nanos().max(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_position_waits_while_the_line_ahead_of_it_moves() {
        let timeout = BatchTimeout::new(Duration::from_secs(30));
        let at = |seconds| timeout.origin + Duration::from_secs(seconds);
        assert_eq!(timeout.deadline(at(40)), at(70));
        // When another position began to wait, when it is answered, and the deadline after that.
        for (since, now, deadline) in [(5, 35, 70), (10, 60, 90), (70, 85, 115), (95, 110, 115)] {
            timeout.note_answer(at(since), at(now));
            assert_eq!(timeout.deadline(at(40)), at(deadline));
        }
        timeout.note_answer(at(200), at(201));
        assert_eq!(timeout.answered.lock().len(), 1);
    }
}
