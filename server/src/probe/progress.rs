//! What a list of positions says on standard error: its failures, and on a terminal its progress.
//!
//! Failing to write any of it is no reason to stop.

use std::{
    io::{self, IsTerminal, Write},
    time::{Duration, Instant},
};

use super::input::Source;
use crate::batch::Outcome;

const REDRAW_EVERY: Duration = Duration::from_millis(200);
const CLEAR_LINE: &str = "\r\x1b[K";

/// Further failures appear only in the output.
const MAX_SHOWN_FAILURES: u64 = 20;

pub struct Progress {
    start: Instant,
    /// `None` if there is no terminal to draw on, or if the answers themselves scroll past on it.
    drawn_at: Option<Instant>,
    positions: u64,
    failures: u64,
    source_name: String,
    source_bytes: Option<u64>,
    answered_bytes: u64,
}

impl Progress {
    pub fn new() -> Progress {
        let start = Instant::now();
        Progress {
            start,
            drawn_at: (io::stderr().is_terminal() && !io::stdout().is_terminal()).then_some(start),
            positions: 0,
            failures: 0,
            source_name: String::new(),
            source_bytes: None,
            answered_bytes: 0,
        }
    }

    pub fn begin(&mut self, source: &Source) {
        self.source_name = source.to_string();
        self.source_bytes = source.len_bytes();
        self.answered_bytes = 0;
    }

    pub fn count(&mut self, outcome: &Outcome) {
        self.positions += 1;
        self.answered_bytes += outcome.entry.text.len() as u64 + 1;
        if let Err(failure) = &outcome.result {
            self.failures += 1;
            if self.failures <= MAX_SHOWN_FAILURES {
                self.clear();
                let (name, line) = (&self.source_name, outcome.entry.number);
                let _ = writeln!(io::stderr(), "{name}:{line}: {}", failure.for_operator());
            }
        }
        if self.drawn_at.is_some_and(|drawn_at| drawn_at.elapsed() >= REDRAW_EVERY) {
            self.draw();
        }
    }

    /// How many positions there have been, and how many of them failed.
    pub fn totals(&self) -> (u64, u64) {
        (self.positions, self.failures)
    }

    fn draw(&mut self) {
        self.drawn_at = Some(Instant::now());
        let rate = self.positions as f64 / self.start.elapsed().as_secs_f64();
        let mut line = format!("{CLEAR_LINE}{} positions, {rate:.0} a second", self.positions);
        if let Some(total) = self.source_bytes {
            line += &format!(", {}% of this file", (100 * self.answered_bytes / total).min(100));
        }
        let _ = io::stderr().write_all(line.as_bytes());
    }

    fn clear(&self) {
        if self.drawn_at.is_some() {
            let _ = io::stderr().write_all(CLEAR_LINE.as_bytes());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
