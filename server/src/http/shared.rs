//! What all workers share, and the flags that shape it.

use std::{path::PathBuf, time::Duration};

use clap::{Args, Command, FromArgMatches};
use parking_lot::{Mutex, RwLock};
use syzring_engine::Tablebase;
use syzring_upkeep::units;

use super::{
    batch_timeout::BatchTimeout,
    budget::Budget,
    cache::ReplyCache,
    cors::{Cors, Origin},
    endgames::EndgameLists,
    state::State,
};
use crate::{
    observe::{
        access_log::AccessLog,
        metrics::{Gauges, Metrics},
    },
    query::sources::Sources,
};

const SEND_TIMEOUT: Duration = Duration::from_secs(20);

const MAX_BATCH_POSITIONS: u32 = 200_000;

#[derive(clap::Args)]
#[group(skip)]
pub struct HttpArgs {
    /// Replies to keep, at about 4 KiB each. 0 turns the reply cache off
    #[arg(long, value_name = "N", default_value_t = 20_000)]
    pub cache: u32,

    /// Let pages from this origin, or from any with '*', read the replies. Repeatable
    ///
    /// Leave it off if a proxy adds the header: browsers reject it twice.
    #[arg(long, value_name = "ORIGIN")]
    cors: Vec<Origin>,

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

pub struct Shared {
    pub cache: ReplyCache,
    pub cors: Option<Cors>,
    pub sources: Sources,
    pub limits: Limits,
    pub batches: Budget,
    pub batch_timeout: BatchTimeout,
    pub max_batch_positions: usize,
    pub state: State,
    pub endgames: RwLock<EndgameLists>,
    /// The number of the reload that the cache and the lists go by.
    followed_reload: Mutex<Option<u64>>,
    pub metrics: Metrics,
    pub access_log: Option<AccessLog>,
}

impl Shared {
    pub fn new(
        args: &HttpArgs,
        tablebase: &Tablebase,
        sources: Sources,
        metrics: Metrics,
    ) -> anyhow::Result<Shared> {
        let shared = Shared {
            cache: ReplyCache::new(args.cache as usize),
            cors: Cors::new(args.cors.clone()),
            sources,
            limits: args.limits,
            batches: Budget::new(args.max_batches),
            batch_timeout: BatchTimeout::new(args.limits.timeout),
            max_batch_positions: args.max_batch_positions as usize,
            state: State::default(),
            endgames: RwLock::new(EndgameLists::of(&[])),
            followed_reload: Mutex::default(),
            metrics,
            access_log: args.access_log.as_deref().map(AccessLog::open).transpose()?,
        };
        shared.follow_reloads(tablebase);
        Ok(shared)
    }

    /// If the tablebase has been reloaded, forgets the replies that were made from its old tables.
    ///
    /// A request claims its entry in the reply cache before it takes the tables, so an entry that is
    /// claimed after this is always filled from the new ones.
    pub fn follow_reloads(&self, tablebase: &Tablebase) {
        let (mut followed, reloads) = (self.followed_reload.lock(), tablebase.reloads());
        if followed.replace(reloads) != Some(reloads) {
            self.cache.clear();
            let tables = tablebase.table_names();
            let lists = EndgameLists::of(&tables);
            *self.endgames.write() = lists;
            self.metrics.tables.set(tables.len() as u64);
            self.metrics.reloads.set(reloads);
        }
    }

    pub fn gauges(&self) -> Gauges {
        Gauges {
            is_ready: self.state.check_ready().is_ok(),
            cached_replies: self.cache.len(),
            batch_bytes: self.batches.reserved_bytes(),
            max_connections: self.state.connection_capacity(),
            lost_access_log_lines: self.access_log.as_ref().map(AccessLog::dropped_lines),
        }
    }
}
