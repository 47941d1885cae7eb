//! The log: standard error, filtered by `RUST_LOG`.
//!
//! Each event is one line, whatever text it quotes. Only our own crates are heard, since a
//! library's tracing could show a request's headers.

use std::{
    env,
    io::{self, IsTerminal, Write},
};

use tracing::Level;
use tracing_subscriber::{
    filter::{Targets, filter_fn},
    fmt,
    prelude::*,
};

/// Starts logging. `default` applies to every target that `RUST_LOG` does not mention.
pub fn init(default: Level) {
    let setting = env::var("RUST_LOG").ok().filter(|setting| !setting.is_empty());
    let (mut filter, complaint) = match setting.map(|setting| setting.parse::<Targets>()) {
        Some(Ok(filter)) => (filter, None),
        Some(Err(error)) => (Targets::new(), Some(error)),
        None => (Targets::new(), None),
    };
    if filter.default_level().is_none() {
        filter = filter.with_default(default);
    }

    // Reporting a failed write would panic, on the very stream that failed.
    let lines = fmt::layer()
        .with_writer(|| OneLine(io::stderr()))
        .with_target(false)
        .log_internal_errors(false);
    let ours = filter_fn(|event| event.target().starts_with("syzring"));
    let log = tracing_subscriber::registry().with(filter).with(ours);
    // A person needs no timestamps, and the journal adds its own.
    if io::stderr().is_terminal() || env::var_os("JOURNAL_STREAM").is_some() {
        log.with(lines.without_time()).init();
    } else {
        log.with(lines).init();
    }
    if let Some(error) = complaint {
        tracing::warn!("ignoring RUST_LOG: {error}");
    }
}

/// Takes a whole event in each write, and escapes all that could end its line early.
struct OneLine<W>(W);

impl<W: Write> Write for OneLine<W> {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let mut line = String::with_capacity(event.len());
        for c in String::from_utf8_lossy(event.strip_suffix(b"\n").unwrap_or(event)).chars() {
            if c.is_control() || matches!(c, '\u{2028}' | '\u{2029}') {
                line.extend(c.escape_default());
            } else {
                line.push(c);
            }
        }
        line.push('\n');
        self.0.write_all(line.as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}
