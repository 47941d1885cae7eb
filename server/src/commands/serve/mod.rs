//! `syzring` with no command: puts the server together from its flags, and runs it.

pub mod rehearsal;

use std::{
    num::NonZeroUsize,
    sync::{Arc, atomic::Ordering::Relaxed},
    thread,
};

use anyhow::Context;
use syzring_engine::{Config, Tablebase};
use syzring_positions::abridged;
use syzring_upkeep::{
    folders::{Lister, TableArgs},
    place::{self, Remark},
    scrub::{self, ScrubArgs},
};
use tokio::{
    runtime::{self, Runtime},
    signal::unix::{SignalKind, signal},
};

use super::flags::EngineArgs;
use crate::{
    http::{HttpArgs, Shared},
    observe::{log, metrics::Metrics},
    query::sources::SourceArgs,
    serve::{
        capacity::{self, Capacity},
        listener::{self, Address, Listener},
        main_thread::{Server, StopSignals},
        reload::Reloader,
        workers::{MONITORING_CONNECTIONS, Workers},
    },
};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Where to listen: HOST:PORT or unix:PATH. Sockets passed by systemd take its place
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9000")]
    bind: Address,

    /// Serve /health, /ready and /metrics at this address, and no longer at --bind
    ///
    /// If systemd passes a socket with this address, that socket is used.
    #[arg(long, value_name = "ADDRESS")]
    monitoring_bind: Option<Address>,

    /// Worker threads, each with its own ring [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// The most open connections, if the limit on open files allows as many
    ///
    /// Beyond it a new connection takes the place of an idle one, or else gets a 503.
    #[arg(long, value_name = "N", default_value = "20000")]
    max_connections: NonZeroUsize,

    #[command(flatten)]
    http: HttpArgs,

    #[command(flatten)]
    engine: EngineArgs,

    #[command(flatten)]
    pub scrub: ScrubArgs,

    #[command(flatten)]
    sources: SourceArgs,
}

impl Args {
    /// The table flags. Tables are optional if another source of distances is given.
    pub fn tables(&self) -> TableArgs {
        let mut tables = self.engine.tables.clone();
        tables.may_be_none = self.sources.any();
        tables
    }

    fn threads(&self) -> NonZeroUsize {
        self.threads.or_else(|| thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN)
    }

    pub fn config(&self) -> Config {
        let mut config = self.engine.config();
        config.max_open_files = Some(capacity::file_allowance(self.threads().get()));
        config
    }

    /// See [`Capacity::measure`] for when to call it.
    fn capacity(&self) -> anyhow::Result<Capacity> {
        let monitors = if self.monitoring_bind.is_some() { MONITORING_CONNECTIONS + 1 } else { 0 };
        Capacity::measure(self.max_connections.get(), self.threads().get(), monitors)
    }
}

/// About how much memory a busy worker takes for itself.
const WORKER_BYTES: u64 = 4 << 20;

fn main_runtime() -> anyhow::Result<Runtime> {
    runtime::Builder::new_current_thread().enable_all().build().context("cannot start a runtime")
}

pub fn run(args: Args) -> anyhow::Result<()> {
    // First, so that a port in use is reported before any slow work.
    let (listeners, monitoring) = listener::open(&args.bind, args.monitoring_bind.as_ref())?;
    let runtime = main_runtime()?;
    let _entered = runtime.enter();
    // Early, because an uncaught SIGHUP would end a server that is still listing its folders.
    let hang_ups = signal(SignalKind::hangup())?;

    let (tables, threads, mut config) = (args.tables(), args.threads(), args.config());
    let sources = args.sources.open()?;
    config.disk_cache = tables.remote.open_disk_cache()?;
    let mut lister = Lister::new(&tables, config.disk_cache.clone());
    let catalog = lister.catalog()?;
    let files = catalog.file_count();
    // The generated tables are in memory after their first use.
    let is_trial = tables.are_default() && catalog.table_names().all(|table| table.pieces() <= 3);
    let remarks = if is_trial { Vec::new() } else { place::remarks(&catalog) };
    for Remark { message, remedy, is_certain } in remarks {
        match is_certain {
            true => tracing::warn!("{message}. To mend that, {remedy}"),
            false => tracing::info!("{message}. If they do rotate, {remedy}"),
        }
    }
    let own_bytes = args.http.cache_bytes() + threads.get() as u64 * WORKER_BYTES;
    config.block_cache_bytes = args.engine.reads.block_cache_bytes(&catalog, Some(own_bytes));
    // A server will fill its block cache anyway, so it takes the page faults early and not in
    // requests.
    config.prefault = true;
    let tablebase = Tablebase::new(catalog, config)?;
    let unchecked_tables = tablebase.statistics().unchecked_tables;
    if !unchecked_tables.is_empty() && !tables.trust {
        tracing::info!(
            "no checksum file yet, so replies are not cacheable: {}. Local tables are sealed \
             while their disks are idle",
            abridged(&unchecked_tables)
        );
    }
    let scrub = scrub::start(&args.scrub, &tables, &tablebase)?;
    let shared = Shared::new(&args.http, tablebase, sources, Metrics::new(scrub))?;
    let workers = Workers::start(threads, &shared)?;

    let capacity = args.capacity()?;
    shared.max_connections.store(capacity.max_connections(files), Relaxed);
    capacity.log(files);
    shared.tablebase.seal_when_idle();
    let is_first_run = tables.are_default();
    let reloader = Reloader::start(lister, Arc::clone(&shared), capacity)?;
    let stops = StopSignals::catch()?;

    // A detached log may drop lines, so it is detached only after the messages of the start-up.
    let _log = log::detach().context("cannot start a thread")?;
    tracing::info!("workers: {threads}, reading with --io {}", shared.tablebase.backend());
    for Listener { address, .. } in &listeners {
        tracing::info!("listening on {address}");
        if is_first_run && matches!(address, Address::Tcp(_)) {
            tracing::info!("try {address}/standard?fen=8/8/8/8/8/4k3/8/5K1Q_w_-_-_0_1");
        }
    }
    for Listener { address, .. } in &monitoring {
        tracing::info!("monitoring on {address}");
    }
    let server = Server { workers, shared, reloader };
    runtime.block_on(server.run(listeners, monitoring, hang_ups, stops))
}
