//! The server: the main thread accepts connections, and each worker serves those it is handed.

mod connection;
mod listener;
#[cfg(test)]
mod tests;
mod workers;

use std::{io, num::NonZeroUsize, sync::Arc, thread, time::Duration};

use anyhow::Context;
use futures_util::future::try_join_all;
use tokio::io::{Interest, unix::AsyncFd};

use self::{
    listener::{Address, Listener},
    workers::Workers,
};
use crate::{
    http::{Origin, ReplyCache, Shared},
    operate::scrub::{Scrub, ScrubArgs},
    setup::{self, EngineArgs},
    sources::SourceArgs,
};

/// How long to stop accepting when the process is out of descriptors or memory.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// Where to listen: HOST:PORT or unix:PATH. Sockets passed by systemd take its place
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:9000")]
    bind: Address,

    /// Worker threads, each with its own ring [default: one for each core]
    #[arg(long, value_name = "N")]
    threads: Option<NonZeroUsize>,

    /// Replies to keep, at about 4 KiB each. 0 turns the reply cache off
    #[arg(long, value_name = "N", default_value_t = 20_000)]
    cache: u32,

    /// Let pages from this origin, or from any with '*', read the replies. Repeatable
    ///
    /// Leave it off if a proxy adds the header: browsers reject it twice.
    #[arg(long, value_name = "ORIGIN")]
    cors: Vec<Origin>,

    #[command(flatten)]
    pub engine: EngineArgs,

    #[command(flatten)]
    pub scrub: ScrubArgs,

    #[command(flatten)]
    sources: SourceArgs,
}

pub fn run(mut args: Args) -> anyhow::Result<()> {
    // First, so that a port in use is reported before any slow work.
    let listeners = listener::open(&args.bind)?;
    args.engine.tables.may_be_none = args.sources.any();
    let sources = args.sources.open()?;
    let tablebase = setup::open_to_serve(&args.engine)?;
    let _scrub = Scrub::start(&args.scrub, &args.engine.tables, &tablebase)?;
    let shared = Arc::new(Shared::new(ReplyCache::new(args.cache as usize), args.cors, sources));
    let threads = args.threads.or_else(|| thread::available_parallelism().ok());
    let threads = threads.unwrap_or(NonZeroUsize::MIN);
    let workers = Workers::start(threads, &tablebase, &shared)?;

    tracing::info!("workers: {threads}, reading with --io {}", tablebase.backend());
    for Listener { address, .. } in &listeners {
        tracing::info!("listening on {address}");
        if args.engine.tables.are_default() && matches!(address, Address::Tcp(_)) {
            tracing::info!("try {address}/standard?fen=8/8/8/8/8/4k3/8/5K1Q_w_-_-_0_1");
        }
    }

    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let accepting = listeners.into_iter().map(|listener| accept(listener, &workers));
    runtime.context("cannot start a runtime")?.block_on(try_join_all(accepting))?;
    Ok(())
}

/// Hands out the listener's connections, and returns only with an error.
async fn accept(listener: Listener, workers: &Workers) -> anyhow::Result<()> {
    // SAFETY: a `Socket` owns its descriptor, and closes it only when the `AsyncFd` drops it.
    let socket = unsafe { AsyncFd::register_with_interest(listener.socket, Interest::READABLE) }?;
    let flags = libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    loop {
        match socket.async_io(Interest::READABLE, |socket| socket.accept4(flags)).await {
            Ok((connection, _)) => workers.assign(connection).await?,
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                tracing::warn!("cannot accept a connection on {}: {error}", listener.address);
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
}
