//! The worker threads. Each has its own runtime, engine and connections, and a request never
//! leaves the worker that read it.
//!
//! A new connection goes to the worker that has the fewest. `SO_REUSEPORT` would choose by hash,
//! which spreads the few long connections of a proxy badly, and does not work for Unix sockets.

use std::{
    num::NonZeroUsize,
    sync::{
        self, Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
    time::Duration,
};

use anyhow::{Context, anyhow};
use socket2::Socket;
use syzring_engine::LocalEngine;
use tokio::{
    sync::{mpsc, oneshot},
    time,
};

use super::{
    health,
    relay::Relay,
    worker::{Message, Worker},
};
use crate::http::{App, Audience, Shared};

/// How many messages may wait for one worker. Beyond that, new connections wait in the kernel.
const INBOX_MESSAGES: usize = 256;

/// How many connections beyond the capacity may be open at once, each waiting for a worker to
/// refuse it or to close an idle one in its place.
pub const SURPLUS_CONNECTIONS: usize = 8;

/// The most connections to the monitoring address. They take nothing from the others' capacity.
pub const MONITORING_CONNECTIONS: usize = 16;

/// How often the connections are counted while the main thread waits for some to end.
const RECOUNT_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Default)]
pub struct Workers {
    handles: Vec<Handle>,
    /// Where the search for the least busy starts, so that idle workers take turns.
    next: AtomicUsize,
    /// The worker that gets the next connection to the monitoring address.
    next_monitor: AtomicUsize,
    /// Each connection to the monitoring address holds a clone, so the reference count counts them.
    monitors: Arc<()>,
}

struct Handle {
    inbox: mpsc::Sender<Message>,
    /// Each of the worker's connections holds a clone, so the reference count counts them.
    load: Arc<()>,
}

impl Workers {
    /// Returns once every worker has its engine. The tables' [`health`] is watched for as long as
    /// they run.
    pub fn start(count: NonZeroUsize, shared: &Arc<Shared>) -> anyhow::Result<Workers> {
        health::watch(shared).context("cannot start a thread")?;
        let start = |number| Handle::start(number, Arc::clone(shared));
        let handles = (0..count.get()).map(start).collect::<Result<_, _>>();
        Ok(Workers { handles: handles.context("cannot start a worker")?, ..Workers::default() })
    }

    /// How many connections are open, apart from those to the monitoring address.
    pub fn connections(&self) -> usize {
        self.handles.iter().map(Handle::connections).sum()
    }

    pub async fn until_connections_at_most(&self, count: usize) {
        while self.connections() > count {
            time::sleep(RECOUNT_INTERVAL).await;
        }
    }

    /// Hands a connection to the least busy worker. It is surplus if `capacity` are open already.
    pub async fn assign(
        &self,
        socket: Socket,
        audience: Audience,
        capacity: usize,
    ) -> anyhow::Result<()> {
        let surplus = self.connections() >= capacity;
        // Surplus connections go to each worker in turn, since any of them may have an idle one to
        // close.
        let (index, handle) = self.least_busy(if surplus { 1 } else { self.handles.len() });
        let load = Arc::clone(&handle.load);
        self.hand_to(index, Message::Connection { socket, audience, load, surplus }).await
    }

    /// Hands another program's request to the least busy worker.
    pub async fn relay(&self, relay: Relay) {
        let (_, Handle { inbox, load }) = self.least_busy(self.handles.len());
        let (relay, load) = (Box::new(relay), Arc::clone(load));
        // If the worker has stopped, the relay is dropped, which answers it with a 503.
        let _ = inbox.send(Message::Request { relay, load, inbox: inbox.clone() }).await;
    }

    /// The least busy of the next `count` workers, and its number.
    fn least_busy(&self, count: usize) -> (usize, &Handle) {
        let in_turn = self.handles.iter().enumerate().cycle().skip(self.next.load(Relaxed));
        let chosen = in_turn.take(count).min_by_key(|(_, handle)| handle.connections());
        let (index, handle) = chosen.expect("there is at least one worker");
        self.next.store(index + 1, Relaxed);
        (index, handle)
    }

    /// Hands over a connection to the monitoring address. The workers take these in turn, so that
    /// `/health` tests the same threads that serve the public.
    pub async fn assign_monitor(&self, socket: Socket) -> anyhow::Result<()> {
        // Only one surplus connection is allowed, since each holds a descriptor. Wait until a
        // worker has refused it, or has closed an idle one for it.
        while Arc::strong_count(&self.monitors) - 1 > MONITORING_CONNECTIONS {
            time::sleep(RECOUNT_INTERVAL).await;
        }
        let surplus = Arc::strong_count(&self.monitors) - 1 == MONITORING_CONNECTIONS;
        let (audience, load) = (Audience::Monitors, Arc::clone(&self.monitors));
        let index = self.next_monitor.fetch_add(1, Relaxed) % self.handles.len();
        self.hand_to(index, Message::Connection { socket, audience, load, surplus }).await
    }

    async fn hand_to(&self, index: usize, connection: Message) -> anyhow::Result<()> {
        let sent = self.handles[index].inbox.send(connection).await;
        sent.map_err(|_| anyhow!("worker {index} has stopped"))
    }

    /// Sends a message to every worker. One that has stopped is passed over here, and is reported
    /// when it is next given a connection.
    pub async fn tell(&self, message: fn() -> Message) {
        for handle in &self.handles {
            let _ = handle.inbox.send(message()).await;
        }
    }

    /// Drops all connections, and waits until the workers have flushed their logs.
    pub async fn end(&self) {
        for handle in &self.handles {
            let (done, ended) = oneshot::channel();
            let _ = handle.inbox.send(Message::End(done)).await;
            let _ = ended.await;
        }
    }
}

impl Handle {
    fn start(number: usize, shared: Arc<Shared>) -> anyhow::Result<Handle> {
        let (inbox, messages) = mpsc::channel(INBOX_MESSAGES);
        let (report, started) = sync::mpsc::sync_channel(1);
        let tablebase = shared.tablebase.clone();
        thread::Builder::new().name(format!("worker-{number}")).spawn(move || {
            let work = async |engine: LocalEngine| {
                let _ = report.send(Ok(()));
                Worker::run(number, App::new(shared, engine), messages).await;
            };
            if let Err(error) = tablebase.run_local(work) {
                let _ = report.send(Err(error));
            }
        })?;
        started.recv()??;
        Ok(Handle { inbox, load: Arc::new(()) })
    }

    fn connections(&self) -> usize {
        Arc::strong_count(&self.load) - 1
    }
}
