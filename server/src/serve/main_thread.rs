//! The main thread of a running server. It accepts connections, sends the workers their ticks, and
//! handles signals.

use std::{
    convert::Infallible,
    io, mem,
    os::fd::AsFd,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::Context;
use futures_util::future::{pending, try_join_all};
use rustix::net::{SocketFlags, accept_with};
use socket2::Socket;
use tokio::{
    io::{Interest, unix::AsyncFd},
    select,
    signal::unix::{Signal, SignalKind, signal},
    time::{self, MissedTickBehavior},
};

use super::{
    listener::{BACKLOG, Listener},
    reload::Reloader,
    watch::TICK,
    worker::Message,
    workers::{SURPLUS_CONNECTIONS, Workers},
};
use crate::http::{Audience, Shared};

/// How long to stop accepting when the process is out of descriptors or memory.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// How long each step of a shutdown may take: sending the last 504s, ending the workers, and
/// writing out the access log.
const LAST_STEP: Duration = Duration::from_secs(2);

/// SIGTERM and SIGINT.
pub struct StopSignals([Signal; 2]);

impl StopSignals {
    pub fn catch() -> io::Result<StopSignals> {
        Ok(StopSignals([signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

pub struct Server {
    pub workers: Workers,
    pub shared: Arc<Shared>,
    pub reloader: Reloader,
}

impl Server {
    /// Serves until a signal says to stop, and then finishes the requests under way. A second
    /// signal cuts that short. The monitoring address stays open to the end, so that `/ready` can
    /// report that the server is stopping.
    pub async fn run(
        &self,
        listeners: Vec<Listener>,
        monitoring: Vec<Listener>,
        hang_ups: Signal,
        mut stops: StopSignals,
    ) -> anyhow::Result<()> {
        let serve = async {
            select! {
                failed = self.accept_all(&listeners) => match failed? {},
                () = stops.next() => {}
            }
            select! {
                drained = self.drain(listeners) => drained,
                () = stops.next() => Ok(()),
            }
        };
        select! {
            served = serve => served?,
            failed = self.accept_all(&monitoring) => match failed? {},
            never = self.send_ticks() => match never {},
            never = self.reload_on(hang_ups) => match never {},
        }

        match self.workers.connections() {
            0 => tracing::info!("stopped"),
            open => tracing::warn!("stopped, and cut off the connections still open: {open}"),
        }
        // The workers are not joined: a stuck disk would keep them for ever.
        let _ = time::timeout(LAST_STEP, self.workers.end()).await;
        if let Some(log) = &self.shared.access_log {
            log.finish(LAST_STEP);
        }
        Ok(())
    }

    async fn accept_all(&self, listeners: &[Listener]) -> anyhow::Result<Infallible> {
        try_join_all(listeners.iter().map(|listener| self.accept(listener))).await?;
        pending().await
    }

    /// Hands out the listener's connections, and returns only with an error.
    async fn accept(&self, listener: &Listener) -> anyhow::Result<Infallible> {
        let Listener { socket, address, audience } = listener;
        let fd = socket.as_fd();
        // SAFETY: the descriptor is borrowed, so it stays open for as long as the `AsyncFd` lives.
        let ready = unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) };
        let ready = ready.map_err(io::Error::from).context("cannot wait for connections")?;
        let mut failing = false;
        loop {
            match ready.async_io(Interest::READABLE, |_| accept(socket)).await {
                Ok(connection) => {
                    failing = false;
                    self.admit(connection, *audience).await?;
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    if !mem::replace(&mut failing, true) {
                        tracing::warn!("cannot accept connections on {address}: {error}");
                    }
                    time::sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn admit(&self, connection: Socket, audience: Audience) -> anyhow::Result<()> {
        if audience == Audience::Monitors {
            return self.workers.assign_monitor(connection).await;
        }
        let (open, capacity) =
            (self.workers.connections(), self.shared.max_connections.load(Relaxed));
        self.workers.assign(connection, audience, capacity).await?;
        if open >= capacity + SURPLUS_CONNECTIONS {
            // A worker answers a surplus connection by closing either it or an idle one. Wait for
            // that before accepting more, or the descriptors could run out.
            self.workers.until_connections_at_most(open).await;
        }
        Ok(())
    }

    /// Closes the listeners, and waits until the open connections have ended or timed out.
    async fn drain(&self, listeners: Vec<Listener>) -> anyhow::Result<()> {
        self.shared.is_stopping.store(true, Relaxed);
        // These clients have connected already, and closing the listener would reset them.
        for Listener { socket, audience, .. } in listeners {
            for connection in (0..BACKLOG).map_while(|_| accept(&socket).ok()) {
                self.admit(connection, audience).await?;
            }
        }
        tracing::info!("stopping once the requests in flight are answered");
        self.workers.tell(|| Message::Stop).await;
        let timeout = self.shared.limits.timeout + LAST_STEP;
        let _ = time::timeout(timeout, self.workers.until_connections_at_most(0)).await;
        Ok(())
    }

    async fn reload_on(&self, mut hang_ups: Signal) -> Infallible {
        loop {
            hang_ups.recv().await;
            self.reloader.request();
        }
    }

    /// At every [`TICK`], has the workers age their connections.
    async fn send_ticks(&self) -> Infallible {
        let mut ticks = time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            ticks.tick().await;
            self.workers.tell(|| Message::Tick).await;
        }
    }
}

fn accept(listener: &Socket) -> io::Result<Socket> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    Ok(accept_with(listener, flags)?.into())
}
