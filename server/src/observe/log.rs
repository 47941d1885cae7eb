//! The log: standard error, filtered by `RUST_LOG`.
//!
//! Each event is one line, whatever text it quotes. Only our own crates are heard, since a
//! library's tracing could show a request's headers.
//!
//! A command waits for standard error, and loses nothing. A server must not wait, and its clients
//! or a failing disk can make it repeat itself without end. So once it serves, a thread writes its
//! lines, and those that are too many are counted and dropped.

use std::{
    collections::HashMap,
    env,
    io::{self, IsTerminal, Write},
    mem,
    sync::{
        OnceLock,
        mpsc::{self, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use tracing::{Level, Metadata, callsite::Identifier};
use tracing_subscriber::{
    filter::{Targets, filter_fn},
    fmt::{self, MakeWriter},
    prelude::*,
};

/// How many lines one place in the code may log in a minute.
const LINES_PER_MINUTE: u32 = 30;
const MINUTE: Duration = Duration::from_secs(60);

/// Lines that may wait for standard error.
const QUEUE_LINES: usize = 1024;

/// How long the last of them may hold up the exit.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

static QUEUE: OnceLock<Queue> = OnceLock::new();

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
    let lines = fmt::layer().with_writer(Lines).with_target(false).log_internal_errors(false);
    // Another crate in the same build can turn colours on, and they would come out escaped.
    let lines = lines.with_ansi(false);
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

/// From now on no thread waits for standard error, and repeated lines are rationed.
pub fn detach() -> io::Result<Detached> {
    let (lines, waiting) = mpsc::sync_channel::<String>(QUEUE_LINES);
    let queue =
        QUEUE.get_or_init(|| Queue { lines, ledger: Mutex::default(), idle: Condvar::new() });
    thread::Builder::new().name("log".into()).spawn(move || {
        loop {
            let start = Instant::now();
            while let Some(left) = MINUTE.checked_sub(start.elapsed())
                && let Ok(line) = waiting.recv_timeout(left)
            {
                let _ = io::stderr().write_all(line.as_bytes());
                queue.ledger.lock().unwritten -= 1;
                queue.idle.notify_all();
            }
            queue.end_minute();
        }
    })?;
    Ok(Detached(queue))
}

/// Lines that were rationed, or for which standard error was too slow.
pub fn dropped_lines() -> u64 {
    QUEUE.get().map_or(0, |queue| queue.ledger.lock().dropped)
}

/// Dropping it gives the lines that still wait a little time to be written.
pub struct Detached(&'static Queue);

impl Drop for Detached {
    fn drop(&mut self) {
        let Detached(queue) = self;
        queue.end_minute();
        queue.idle.wait_while_for(&mut queue.ledger.lock(), |it| it.unwritten > 0, EXIT_PATIENCE);
    }
}

struct Queue {
    lines: SyncSender<String>,
    ledger: Mutex<Ledger>,
    idle: Condvar,
}

#[derive(Default)]
struct Ledger {
    /// What each place in the code has logged in this minute.
    logged: HashMap<Identifier, u32>,
    unwritten: usize,
    dropped: u64,
    /// How many of the dropped lines the log has owned up to.
    reported: u64,
}

impl Queue {
    fn push(&self, line: String, rationed: Option<&Identifier>) {
        let mut ledger = self.ledger.lock();
        let is_allowed = rationed.is_none_or(|place| {
            let logged = ledger.logged.entry(place.clone()).or_default();
            *logged = logged.saturating_add(1);
            *logged <= LINES_PER_MINUTE
        });
        if is_allowed && self.lines.try_send(line).is_ok() {
            ledger.unwritten += 1;
        } else {
            ledger.dropped += 1;
        }
    }

    fn end_minute(&self) {
        let unreported = {
            let Ledger { logged, dropped, reported, .. } = &mut *self.ledger.lock();
            logged.clear();
            *dropped - mem::replace(reported, *dropped)
        };
        if unreported > 0 {
            tracing::warn!("lines left out of this log: {unreported}");
        }
    }
}

struct Lines;

impl MakeWriter<'_> for Lines {
    type Writer = OneLine;

    fn make_writer(&self) -> OneLine {
        OneLine { rationed: None }
    }

    /// Whoever asks for `debug` wants to see everything.
    fn make_writer_for(&self, event: &Metadata<'_>) -> OneLine {
        OneLine { rationed: (*event.level() <= Level::INFO).then(|| event.callsite()) }
    }
}

/// Takes a whole event in each write, and escapes all that could end its line early.
struct OneLine {
    rationed: Option<Identifier>,
}

impl Write for OneLine {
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
        match QUEUE.get() {
            Some(queue) => queue.push(line, self.rationed.as_ref()),
            None => io::stderr().write_all(line.as_bytes())?,
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
