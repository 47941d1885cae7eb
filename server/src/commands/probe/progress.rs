//! What a list of positions says on standard error: its failures, and on a terminal its progress.
//!
//! Failing to write any of it is no reason to stop.

use std::{
    io::{self, Write},
    time::Instant,
};

use super::input::Source;
use crate::{commands::progress::StatusLine, input::batch::Outcome};

/// Further failures appear only in the output.
const MAX_SHOWN_FAILURES: u64 = 20;

pub struct Progress {
    start: Instant,
    line: StatusLine,
    positions: u64,
    failures: u64,
    source_name: String,
    source_bytes: Option<u64>,
    answered_bytes: u64,
}

impl Progress {
    pub fn new() -> Progress {
        Progress {
            start: Instant::now(),
            line: StatusLine::beside_output(),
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
        if let Err(error) = &outcome.result {
            self.failures += 1;
            if self.failures <= MAX_SHOWN_FAILURES {
                self.line.clear();
                let (name, line) = (&self.source_name, outcome.entry.number);
                let _ = writeln!(io::stderr(), "{name}:{line}: {}", error.for_operator());
            }
        }
        self.line.update(|| {
            let rate = self.positions as f64 / self.start.elapsed().as_secs_f64();
            let mut text = format!("{} positions, {rate:.0} a second", self.positions);
            if let Some(total) = self.source_bytes {
                text +=
                    &format!(", {}% of this file", (100 * self.answered_bytes / total).min(100));
            }
            text
        });
    }

    /// How many positions there have been, and how many of them failed.
    pub fn totals(&self) -> (u64, u64) {
        (self.positions, self.failures)
    }
}
