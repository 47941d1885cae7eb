//! `--scrub`: a thread in the server that verifies every table file, round and round.
//!
//! This file has the flags, and starts the thread. The work is in `scrubber`.

mod listing;
mod pace;
mod scrubber;

use std::{collections::BTreeSet, env, path::PathBuf, sync::Arc, thread};

use anyhow::Context;
use bytesize::ByteSize;
use parking_lot::Mutex;
use syzring_engine::Tablebase;
use syzring_positions::permission::may_make_and_fill;

pub use self::scrubber::ScrubStatus;
use self::scrubber::{SavedState, Scrubber};
use crate::{folders::TableArgs, state, units};

#[derive(clap::Args)]
#[command(next_help_heading = "Scrubbing")]
pub struct ScrubArgs {
    /// Verify all tables in the background, round and round, and log any damage
    #[arg(long)]
    pub scrub: bool,

    /// How much the scrub reads in a second, even under load. The default covers 17 TiB in 26 days
    #[arg(long, value_name = "SIZE", default_value = "8MiB", value_parser = rate, requires = "scrub")]
    scrub_rate: ByteSize,

    /// Where the scrub keeps its place
    ///
    /// [default: scrub.json in $STATE_DIRECTORY, or else in ~/.local/state/syzring]
    #[arg(long, value_name = "FILE", requires = "scrub")]
    scrub_state: Option<PathBuf>,
}

fn rate(text: &str) -> Result<ByteSize, &'static str> {
    let rate = units::rate(text).ok().map(|it| ByteSize(it.get()));
    rate.filter(|&it| it >= ByteSize::kib(1)).ok_or("expected at least 1KiB, such as 8MiB")
}

impl ScrubArgs {
    fn state_file(&self) -> anyhow::Result<PathBuf> {
        let absolute = |name| env::split_paths(&env::var_os(name)?).find(|it| it.is_absolute());
        let folder = || {
            let home = || Some(env::home_dir()?.join(".local/state"));
            let own = || Some(absolute("XDG_STATE_HOME").or_else(home)?.join("syzring"));
            absolute("STATE_DIRECTORY").or_else(own)
        };
        let file = self.scrub_state.clone().or_else(|| Some(folder()?.join("scrub.json")));
        file.context("there is no home folder for the scrub's state; use --scrub-state FILE")
    }

    /// The tables that failed when the scrub last came to them. It is an error if the state file is
    /// unusable, which would keep the server from starting.
    pub(crate) fn damaged(&self) -> anyhow::Result<BTreeSet<String>> {
        let file = self.state_file()?;
        let writable = may_make_and_fill(file.parent().unwrap_or(&file));
        writable.with_context(|| format!("cannot write {}", file.display()))?;
        Ok(state::load::<SavedState>(&file)?.unwrap_or_default().damaged)
    }
}

/// Starts the scrub if the flags ask for it, and returns its status. It never ends.
pub fn start(
    args: &ScrubArgs,
    tables: &TableArgs,
    tablebase: &Tablebase,
) -> anyhow::Result<Option<Arc<Mutex<ScrubStatus>>>> {
    if !args.scrub {
        return Ok(None);
    }
    let scrubber = Scrubber::new(args.state_file()?, tables, tablebase, args.scrub_rate.0)?;
    let status = Arc::clone(&scrubber.status);
    tracing::info!("scrubbing at {}/s", args.scrub_rate);
    let thread = thread::Builder::new().name("scrub".into()).spawn(|| scrubber.run());
    thread.context("cannot start the scrub")?;
    Ok(Some(status))
}
