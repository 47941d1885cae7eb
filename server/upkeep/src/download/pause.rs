//! The pause that a mirror has asked for. It holds for every job.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::ensure;
use parking_lot::Mutex;

/// If the mirror asks for a longer pause than this, the command fails, rather than seem to hang.
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 3600);

/// The time before which nothing may be asked.
pub struct Pause(Mutex<Instant>);

impl Pause {
    pub fn new() -> Pause {
        Pause(Instant::now().into())
    }

    /// Makes the pause last at least this much longer.
    pub fn extend(&self, time: Duration) {
        let mut end = self.0.lock();
        // Ten years are as good as for ever, and do not overflow the clock.
        *end = (*end).max(Instant::now() + time.min(3650 * LONGEST_WAIT));
    }

    pub fn left(&self) -> Duration {
        self.0.lock().saturating_duration_since(Instant::now())
    }

    /// Returns once the pause is over. Another job may extend it meanwhile.
    pub fn wait(&self) -> anyhow::Result<()> {
        loop {
            let left = self.left();
            if left.is_zero() {
                return Ok(());
            }
            ensure!(left <= LONGEST_WAIT, "the mirror has asked for a pause of more than a day");
            thread::sleep(left);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_refusal_does_not_shorten_the_pause() {
        let pause = Pause::new();
        pause.extend(Duration::MAX);
        pause.extend(Duration::ZERO);
        assert!(pause.wait().is_err());
    }
}
