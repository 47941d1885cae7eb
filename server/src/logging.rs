//! The log: standard error, filtered by `RUST_LOG`.

use std::{
    env,
    io::{self, IsTerminal},
};

use tracing::Level;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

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
    let lines = fmt::layer().with_writer(io::stderr).with_target(false).log_internal_errors(false);
    let log = tracing_subscriber::registry().with(filter);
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
