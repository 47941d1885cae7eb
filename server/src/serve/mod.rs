//! The server: the main thread accepts connections, and each worker serves those it is handed.

mod backlog;
mod capacity;
mod connection;
mod life;
mod listener;
mod reload;
mod reply;
mod stuck;
#[cfg(test)]
mod tests;
mod watch;
mod worker;
mod workers;

use std::{num::NonZeroUsize, sync::Arc, thread};

use anyhow::{Context, bail};
use tokio::signal::unix::{SignalKind, signal};

use self::{
    capacity::Capacity,
    life::{Server, StopSignals},
    listener::{Address, Listener},
    reload::{Census, Reloader},
    workers::{MONITORING_CONNECTIONS, Workers},
};
use crate::{
    http::{HttpArgs, Shared},
    logging,
    operate::scrub::{Scrub, ScrubArgs},
    setup::{self, EngineArgs},
    sources::SourceArgs,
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
    pub engine: EngineArgs,

    #[command(flatten)]
    pub scrub: ScrubArgs,

    #[command(flatten)]
    sources: SourceArgs,
}

impl Args {
    /// Refuses flags that do not go together. It opens nothing and changes nothing.
    pub fn check(&self) -> anyhow::Result<()> {
        if let Some(address) = self.monitoring_bind.as_ref().filter(|it| it.overlaps(&self.bind)) {
            bail!("--monitoring-bind {address} overlaps --bind {}; change either", self.bind);
        }
        Ok(())
    }
}

pub fn run(mut args: Args) -> anyhow::Result<()> {
    args.check()?;
    // First, so that a port in use is reported before any slow work.
    let (listeners, monitoring) = listener::open(&args.bind, args.monitoring_bind.as_ref())?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.context("cannot start a runtime")?;
    let _entered = runtime.enter();
    // Early, because an uncaught SIGHUP would end a server that is still listing its folders.
    let hang_ups = signal(SignalKind::hangup())?;

    args.engine.tables.may_be_none = args.sources.any();
    let sources = args.sources.open()?;
    let EngineArgs { tables, reads } = args.engine;
    let catalog = tables.catalog()?;
    let census = Census::of(&catalog);
    let tablebase = setup::open_to_serve(catalog, &reads)?;
    let scrub = Scrub::start(&args.scrub, &tables, &tablebase)?;
    let shared = Arc::new(Shared::new(args.http, sources, scrub)?);
    let threads = args.threads.or_else(|| thread::available_parallelism().ok());
    let threads = threads.unwrap_or(NonZeroUsize::MIN);
    let workers = Workers::start(threads, &tablebase, &shared)?;

    let monitors = if monitoring.is_empty() { 0 } else { MONITORING_CONNECTIONS + 1 };
    let capacity = Capacity::measure(args.max_connections.get(), monitors);
    census.publish(&shared, capacity);
    let is_first_run = tables.are_default();
    let reloader = Reloader::start(tables, tablebase.clone(), Arc::clone(&shared), capacity)?;
    let stops = StopSignals::catch()?;

    // Only now, so that all that the start has to say is kept.
    let _log = logging::detach().context("cannot start a thread")?;
    tracing::info!("workers: {threads}, reading with --io {}", tablebase.backend());
    for Listener { address, .. } in &listeners {
        tracing::info!("listening on {address}");
        if is_first_run && matches!(address, Address::Tcp(_)) {
            tracing::info!("try {address}/standard?fen=8/8/8/8/8/4k3/8/5K1Q_w_-_-_0_1");
        }
    }
    for Listener { address, .. } in &monitoring {
        tracing::info!("monitoring on {address}");
    }
    let server = Server { workers, tablebase, shared, reloader };
    runtime.block_on(server.run(listeners, monitoring, hang_ups, stops))
}
