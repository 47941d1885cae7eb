//! The flags that shape the routes.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Command, FromArgMatches};
use syzring_files::memory::Memory;
use syzring_upkeep::units;

use super::cors::Origin;

const SEND_TIMEOUT: Duration = Duration::from_secs(20);

const MAX_BATCH_POSITIONS: u32 = 200_000;

const REPLY_BYTES: u64 = 4 << 10;

fn default_replies() -> u32 {
    (Memory::of_process().bytes / 16 / REPLY_BYTES).min(20_000) as u32
}

#[derive(clap::Args)]
#[group(skip)]
pub struct HttpArgs {
    /// Replies to keep, at about 4 KiB each. 0 turns the reply cache off
    ///
    /// The default is 20,000, or fewer where those would take over a sixteenth of the memory.
    #[arg(long, value_name = "N", default_value_t = default_replies())]
    pub cache: u32,

    /// Let pages from this origin, or from any with '*', read the replies. Repeatable
    ///
    /// Leave it off if a proxy adds the header: browsers reject it twice.
    #[arg(long, value_name = "ORIGIN")]
    pub cors: Vec<Origin>,

    #[command(flatten)]
    pub limits: Limits,

    /// The most batches that are answered at once. 0 turns batches off
    ///
    /// Further ones get a 503, as they do once all batches together hold 512 MiB.
    #[arg(long, value_name = "N", default_value_t = 512)]
    pub max_batches: usize,

    /// The most positions in one batch. A longer one gets a 413
    #[arg(long, value_name = "N", default_value_t = MAX_BATCH_POSITIONS)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_BATCH_POSITIONS)))]
    pub max_batch_positions: u32,

    /// Append a line of JSON for each request to this file, or to standard output with -
    ///
    /// A log that cannot keep up loses lines, and never holds up a request.
    #[arg(long, value_name = "FILE")]
    pub access_log: Option<PathBuf>,
}

impl HttpArgs {
    /// About how much memory the reply cache takes when it is full.
    pub fn cache_bytes(&self) -> u64 {
        u64::from(self.cache) * REPLY_BYTES
    }
}

impl Default for HttpArgs {
    fn default() -> HttpArgs {
        let no_flags = HttpArgs::augment_args(Command::new("")).get_matches_from([""]);
        HttpArgs::from_arg_matches(&no_flags).expect("each flag has a default")
    }
}

#[derive(Clone, Copy, clap::Args)]
#[group(skip)]
pub struct Limits {
    /// How long a request may wait before it gets a 504
    ///
    /// A position of a batch fails once the line in which it waits has not moved for this long.
    /// After SIGTERM, requests in flight have this long to finish.
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = units::time)]
    pub timeout: Duration,

    /// How long a client may leave its connection idle, or its reply unread
    ///
    /// Make it longer than the time for which a proxy keeps idle connections.
    #[arg(long, value_name = "TIME", default_value = "120s", value_parser = units::time)]
    pub idle_timeout: Duration,
}

impl Limits {
    /// How long a client may take over a request's head, or pause within its body.
    pub fn send_timeout(&self) -> Duration {
        self.idle_timeout.min(SEND_TIMEOUT)
    }
}
