//! The log: standard error, filtered by `RUST_LOG`.
//!
//! Each event is one line, whatever text it quotes. Only events from our own crates are logged,
//! since a library's tracing could show a request's headers.
//!
//! A command writes straight to standard error, and loses nothing. A server must never block on it,
//! and its clients or a failing disk can make it repeat a line without end. So after [`detach`] a
//! separate thread writes the lines, and any beyond a limit are counted and dropped.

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

/// How long the exit may wait for the queued lines to be written.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);

static QUEUE: OnceLock<Queue> = OnceLock::new();

/// Starts logging. `default` applies to every target that `RUST_LOG` does not mention.
pub fn init(default: Level) {
    let setting = env::var("RUST_LOG").ok().filter(|setting| !setting.is_empty());
    let (mut filter, parse_error) = match setting.map(|setting| setting.parse::<Targets>()) {
        Some(Ok(filter)) => (filter, None),
        Some(Err(error)) => (Targets::new(), Some(error)),
        None => (Targets::new(), None),
    };
    if filter.default_level().is_none() {
        filter = filter.with_default(default);
    }

    // The layer would report a failed write on standard error too, and panic when that fails.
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
    if let Some(error) = parse_error {
        tracing::warn!("ignoring RUST_LOG: {error}");
    }
}

/// Moves the writing to a thread of its own, and starts to limit the lines of each call site.
pub fn detach() -> io::Result<Detached> {
    let (lines, waiting) = mpsc::sync_channel::<String>(QUEUE_LINES);
    let queue =
        QUEUE.get_or_init(|| Queue { lines, counts: Mutex::default(), idle: Condvar::new() });
    thread::Builder::new().name("log".into()).spawn(move || {
        loop {
            let start = Instant::now();
            while let Some(left) = MINUTE.checked_sub(start.elapsed())
                && let Ok(line) = waiting.recv_timeout(left)
            {
                let _ = io::stderr().write_all(line.as_bytes());
                queue.counts.lock().unwritten -= 1;
                queue.idle.notify_all();
            }
            queue.end_minute();
        }
    })?;
    Ok(Detached(queue))
}

/// How many lines were dropped, for being over the limit or because standard error was too slow.
pub fn dropped_lines() -> u64 {
    QUEUE.get().map_or(0, |queue| queue.counts.lock().dropped)
}

/// Dropping it gives the lines that still wait a little time to be written.
pub struct Detached(&'static Queue);

impl Drop for Detached {
    fn drop(&mut self) {
        let Detached(queue) = self;
        queue.end_minute();
        queue.idle.wait_while_for(&mut queue.counts.lock(), |it| it.unwritten > 0, EXIT_TIMEOUT);
    }
}

struct Queue {
    lines: SyncSender<String>,
    counts: Mutex<Counts>,
    idle: Condvar,
}

#[derive(Default)]
struct Counts {
    /// What each place in the code has logged in this minute.
    logged: HashMap<Identifier, u32>,
    unwritten: usize,
    dropped: u64,
    /// How many of the dropped lines a warning in the log has already mentioned.
    reported: u64,
}

impl Queue {
    fn push(&self, line: String, limited_site: Option<&Identifier>) {
        let mut counts = self.counts.lock();
        let is_allowed = limited_site.is_none_or(|call_site| {
            let logged = counts.logged.entry(call_site.clone()).or_default();
            *logged = logged.saturating_add(1);
            *logged <= LINES_PER_MINUTE
        });
        if is_allowed && self.lines.try_send(line).is_ok() {
            counts.unwritten += 1;
        } else {
            counts.dropped += 1;
        }
    }

    /// Gives every call site a new allowance, and logs how many lines have been dropped.
    fn end_minute(&self) {
        let unreported = {
            let Counts { logged, dropped, reported, .. } = &mut *self.counts.lock();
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
        OneLine { limited_site: None }
    }

    /// `debug` and `trace` lines have no limit per minute: whoever turns them on wants them all.
    fn make_writer_for(&self, event: &Metadata<'_>) -> OneLine {
        OneLine { limited_site: (*event.level() <= Level::INFO).then(|| event.callsite()) }
    }
}

/// Writes each event as one line, by escaping any character that could start another.
struct OneLine {
    /// The call site whose allowance this line counts against, if any.
    limited_site: Option<Identifier>,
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
            Some(queue) => queue.push(line, self.limited_site.as_ref()),
            None => io::stderr().write_all(line.as_bytes())?,
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
