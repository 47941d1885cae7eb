//! What all workers share, and the flags that shape it.

use std::{path::PathBuf, sync::Arc, time::Duration};

use parking_lot::RwLock;
use syzring_upkeep::units;
use tokio::sync::Notify;

use super::{
    budget::Budget,
    cache::ReplyCache,
    cors::{Cors, Origin},
    endgames::EndgameLists,
    state::State,
};
use crate::{
    input::patience::Patience,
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
    cache: u32,

    /// Let pages from this origin, or from any with '*', read the replies. Repeatable
    ///
    /// Leave it off if a proxy adds the header: browsers reject it twice.
    #[arg(long, value_name = "ORIGIN")]
    cors: Vec<Origin>,

    #[command(flatten)]
    limits: Limits,

    /// The most batches that are answered at once. 0 turns batches off
    ///
    /// Further ones get a 503, as they do once all batches together hold 512 MiB.
    #[arg(long, value_name = "N", default_value_t = 512)]
    max_batches: usize,

    /// The most positions in one batch. A longer one gets a 413
    #[arg(long, value_name = "N", default_value_t = MAX_BATCH_POSITIONS)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=i64::from(MAX_BATCH_POSITIONS)))]
    max_batch_positions: u32,

    /// Append a line of JSON for each request to this file, or to standard output with -
    ///
    /// A log that cannot keep up loses lines, and never holds up a request.
    #[arg(long, value_name = "FILE")]
    pub access_log: Option<PathBuf>,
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
    pub batch_patience: Arc<Patience>,
    pub max_batch_positions: usize,
    pub state: State,
    pub endgames: RwLock<EndgameLists>,
    /// Tells the first worker that there are new tables, whose prefixes it is to check.
    pub new_tables: Notify,
    pub metrics: Metrics,
    pub access_log: Option<AccessLog>,
}

impl Shared {
    pub fn new(args: &HttpArgs, sources: Sources, metrics: Metrics) -> anyhow::Result<Shared> {
        Ok(Shared {
            cache: ReplyCache::new(args.cache as usize),
            cors: Cors::new(args.cors.clone()),
            sources,
            limits: args.limits,
            batches: Budget::new(args.max_batches),
            batch_patience: Arc::new(Patience::new(args.limits.timeout)),
            max_batch_positions: args.max_batch_positions as usize,
            state: State::default(),
            endgames: RwLock::default(),
            new_tables: Notify::new(),
            metrics,
            access_log: args.access_log.as_deref().map(AccessLog::open).transpose()?,
        })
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
