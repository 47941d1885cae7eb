//! What all workers share.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use parking_lot::{Mutex, RwLock};
use syzring_engine::Tablebase;
use syzring_files::memory::Memory;

use super::{
    args::{HttpArgs, Limits},
    batch_timeout::BatchTimeout,
    budget::Budget,
    cache::ReplyCache,
    cors::Cors,
    endgames::EndgameLists,
    failure::Failure,
    timelines::Timelines,
};
use crate::{
    observe::{
        access_log::AccessLog,
        metrics::{Gauges, Metrics},
    },
    query::sources::Sources,
};

pub struct Shared {
    pub tablebase: Tablebase,
    pub cache: ReplyCache,
    pub cors: Option<Cors>,
    pub sources: Sources,
    pub limits: Limits,
    pub batches: Budget,
    pub batch_timeout: BatchTimeout,
    pub max_batch_positions: usize,
    pub max_connections: AtomicUsize,
    pub is_stopping: AtomicBool,
    pub disk_is_stuck: AtomicBool,
    pub endgames: RwLock<EndgameLists>,
    /// The number of the reload that the cache and the lists go by.
    followed_reload: Mutex<Option<u64>>,
    pub metrics: Metrics,
    pub access_log: Option<AccessLog>,
    pub timelines: Timelines,
}

impl Shared {
    pub fn new(
        args: &HttpArgs,
        tablebase: Tablebase,
        sources: Sources,
        metrics: Metrics,
    ) -> anyhow::Result<Arc<Shared>> {
        let shared = Shared {
            tablebase,
            cache: ReplyCache::new(args.cache as usize),
            cors: Cors::new(args.cors.clone()),
            sources,
            limits: args.limits,
            batches: Budget::new(args.max_batches, Memory::of_process().bytes),
            batch_timeout: BatchTimeout::new(args.limits.timeout),
            max_batch_positions: args.max_batch_positions as usize,
            max_connections: 0.into(),
            is_stopping: false.into(),
            disk_is_stuck: false.into(),
            endgames: RwLock::default(),
            followed_reload: Mutex::default(),
            metrics,
            access_log: args.access_log.as_deref().map(AccessLog::open).transpose()?,
            timelines: Timelines::default(),
        };
        shared.follow_reloads();
        Ok(Arc::new(shared))
    }

    /// If the tablebase has been reloaded, forgets the replies that were made from its old tables.
    ///
    /// A request claims its entry in the reply cache before it takes the tables, so an entry that is
    /// claimed after this is always filled from the new ones.
    pub fn follow_reloads(&self) {
        let (mut followed, reloads) = (self.followed_reload.lock(), self.tablebase.reloads());
        if followed.replace(reloads) != Some(reloads) {
            self.cache.clear();
            let tables = self.tablebase.table_names();
            let lists = EndgameLists::of(&tables);
            *self.endgames.write() = lists;
            self.metrics.tables.set(tables.len() as u64);
            self.metrics.reloads.set(reloads);
        }
    }

    /// Fails if the server should get no traffic. Overload does not count: reporting it would only
    /// move the load to the other nodes, and an overloaded server still answers from its caches.
    pub fn check_ready(&self) -> Result<(), Failure> {
        if self.is_stopping.load(Relaxed) {
            Err(Failure::Unavailable("the server is stopping"))
        } else if self.disk_is_stuck.load(Relaxed) {
            Err(Failure::Unavailable("a disk has stopped answering"))
        } else {
            Ok(())
        }
    }

    /// The text of `/metrics`. It names paths and hosts only if it `is_private`.
    pub fn render_metrics(&self, is_private: bool) -> String {
        let gauges = Gauges {
            is_ready: self.check_ready().is_ok(),
            cached_replies: self.cache.len(),
            batch_bytes: self.batches.reserved_bytes(),
            max_connections: self.max_connections.load(Relaxed),
            lost_access_log_lines: self.access_log.as_ref().map(AccessLog::dropped_lines),
        };
        self.metrics.render(&self.tablebase, gauges, is_private)
    }
}
