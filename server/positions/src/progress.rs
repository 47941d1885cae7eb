//! The progress that long-running commands show on standard error.

use std::{
    fmt,
    io::{self, IsTerminal, Write},
    thread,
    time::Duration,
};

use indicatif::{ProgressBar, ProgressFinish, ProgressState, ProgressStyle};

/// How often the progress is written as an ordinary line where there is no terminal.
const LOG_INTERVAL: Duration = Duration::from_secs(60);

/// Puts the state of some work into words.
pub trait Describe: Fn(&ProgressState) -> String + Clone + Send + Sync + 'static {}

impl<F: Fn(&ProgressState) -> String + Clone + Send + Sync + 'static> Describe for F {}

/// A line that is redrawn in place on a terminal, and is not shown elsewhere.
pub fn on_terminal(describe: impl Describe) -> ProgressBar {
    let line = move |state: &ProgressState, out: &mut dyn fmt::Write| {
        let _ = out.write_str(&describe(state));
    };
    let style = ProgressStyle::with_template("{msg}{line}").expect("the template is valid");
    ProgressBar::no_length()
        .with_style(style.with_key("line", line))
        .with_finish(ProgressFinish::AndClear)
}

/// Like [`on_terminal`], but without a terminal the line is written once a minute.
pub fn anywhere(describe: impl Describe) -> ProgressBar {
    let bar = on_terminal(describe.clone());
    if !io::stderr().is_terminal() {
        let weak = bar.downgrade();
        // Progress that cannot be shown is no reason to stop the work.
        let _ = thread::Builder::new().spawn(move || {
            thread::sleep(LOG_INTERVAL);
            while let Some(bar) = weak.upgrade() {
                let message = bar.message();
                bar.update(|state| drop(writeln!(io::stderr(), "{message}{}", describe(state))));
                drop(bar);
                thread::sleep(LOG_INTERVAL);
            }
        });
    }
    bar
}
