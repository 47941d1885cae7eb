//! Makes a task share its thread, although its questions may never have to wait.

use std::time::{Duration, Instant};

const LENGTH: Duration = Duration::from_micros(500);

pub struct TimeSlice {
    ends: Instant,
}

impl TimeSlice {
    pub fn begin() -> TimeSlice {
        TimeSlice { ends: Instant::now() + LENGTH }
    }

    /// If the slice is over, lets the thread's other tasks run and begins another.
    pub async fn yield_if_over(&mut self) {
        if self.ends <= Instant::now() {
            // This comes first, since the caller may drop the question at the yield.
            *self = TimeSlice::begin();
            tokio::task::yield_now().await;
        }
    }
}
