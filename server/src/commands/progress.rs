//! How long commands show their progress on standard error.
//!
//! Failing to write any of it is no reason to stop.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use crate::util::size::Size;

const CLEAR_LINE: &str = "\r\x1b[K";

/// A line that says how far a command has come. On a terminal it is redrawn in place.
pub struct StatusLine {
    style: Style,
    shown_at: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Style {
    Redrawn,
    Logged,
    Hidden,
}

impl StatusLine {
    /// Without a terminal, it is written as an ordinary line once a minute.
    pub fn new() -> StatusLine {
        let style = if io::stderr().is_terminal() { Style::Redrawn } else { Style::Logged };
        StatusLine { style, shown_at: Instant::now() }
    }

    /// For a command whose output is its progress: shown only on a terminal that is not showing
    /// that output.
    pub fn beside_output() -> StatusLine {
        let visible = io::stderr().is_terminal() && !io::stdout().is_terminal();
        let style = if visible { Style::Redrawn } else { Style::Hidden };
        StatusLine { style, shown_at: Instant::now() }
    }

    /// Shows a new text, if the last one has stood long enough.
    pub fn update(&mut self, text: impl FnOnce() -> String) {
        // The cursor goes back, so that a log line covers the text instead of following it.
        let (interval, before, after) = match self.style {
            Style::Redrawn => (Duration::from_millis(200), CLEAR_LINE, "\r"),
            Style::Logged => (Duration::from_secs(60), "", "\n"),
            Style::Hidden => return,
        };
        if self.shown_at.elapsed() >= interval {
            self.shown_at = Instant::now();
            let _ = io::stderr().write_all([before, &text(), after].concat().as_bytes());
        }
    }

    /// Makes way for other output.
    pub fn clear(&self) {
        if self.style == Style::Redrawn {
            let _ = io::stderr().write_all(CLEAR_LINE.as_bytes());
        }
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        self.clear();
    }
}

/// Progress through a known number of bytes.
pub struct Meter {
    start: Instant,
    total_bytes: u64,
    done_bytes: u64,
    /// Leaves out what was skipped, and includes what was done twice.
    moved_bytes: u64,
}

impl Meter {
    pub fn new(total_bytes: u64) -> Meter {
        Meter { start: Instant::now(), total_bytes, done_bytes: 0, moved_bytes: 0 }
    }

    /// Counts bytes that have just been dealt with.
    pub fn advance(&mut self, bytes: u64) {
        self.done_bytes += bytes;
        self.moved_bytes += bytes;
    }

    /// Takes one file from `from` bytes done to `to`, with no effect on the rate.
    pub fn jump(&mut self, from: u64, to: u64) {
        self.done_bytes = self.done_bytes + to - from;
    }

    /// As in `1.5 TiB of 17.0 TiB, 410.2 MiB/s, 11 h 0 min left`.
    pub fn describe(&self) -> String {
        self.describe_after(self.start.elapsed())
    }

    fn describe_after(&self, elapsed: Duration) -> String {
        let rate = (self.moved_bytes as f64 / elapsed.as_secs_f64()) as u64;
        let [done, total, speed] =
            [self.done_bytes, self.total_bytes, rate].map(|bytes| Size(bytes).rounded());
        let left = match self.total_bytes.saturating_sub(self.done_bytes).checked_div(rate) {
            None => String::new(),
            Some(seconds @ ..120) => format!(", {seconds} s left"),
            Some(seconds @ ..7200) => format!(", {} min left", seconds / 60),
            Some(seconds) => format!(", {} h {} min left", seconds / 3600, seconds / 60 % 60),
        };
        format!("{done} of {total}, {speed}/s{left}")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipped_bytes_are_done_but_not_fast() {
        let mut meter = Meter::new(20 << 30);
        meter.jump(0, 10 << 30);
        assert_eq!(meter.describe_after(Duration::from_secs(1)), "10.0 GiB of 20.0 GiB, 0 B/s");
        meter.advance(10 << 20);
        let line = meter.describe_after(Duration::from_secs(10));
        assert_eq!(line, "10.0 GiB of 20.0 GiB, 1.0 MiB/s, 2 h 50 min left");
    }
}
