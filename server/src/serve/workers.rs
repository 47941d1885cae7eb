//! The worker threads. Each has its own runtime, engine and connections, and a request never
//! leaves the worker that read it.
//!
//! A new connection goes to the worker that has the fewest. `SO_REUSEPORT` would choose by hash,
//! which spreads the few long connections of a proxy badly, and does not work for Unix sockets.

use std::{
    cell::Cell,
    num::NonZeroUsize,
    sync::{self, Arc},
    thread,
    time::Duration,
};

use anyhow::{Context, anyhow};
use socket2::Socket;
use syzring_engine::{LocalEngine, Tablebase};
use tokio::{
    sync::{mpsc, oneshot},
    time,
};

use super::worker::{Message, Worker};
use crate::http::{App, Audience, Shared};

/// Messages that may wait for one worker. Then new connections wait in the kernel.
const INBOX_MESSAGES: usize = 256;

/// How many connections beyond the capacity may be open while they are refused or make room.
pub const SURPLUS_CONNECTIONS: usize = 8;

/// The most connections to the monitoring address. They take nothing from the others' capacity.
pub const MONITORING_CONNECTIONS: usize = 16;

/// How often to look whether connections have ended, while that is waited for.
const RECOUNT: Duration = Duration::from_millis(1);

pub struct Workers {
    handles: Vec<Handle>,
    /// Where the search for the least busy starts, so that idle workers take turns.
    next: Cell<usize>,
    /// Whose turn it is at the monitoring address.
    next_monitor: Cell<usize>,
    /// Each connection to the monitoring address holds a clone.
    monitors: Arc<()>,
}

struct Handle {
    inbox: mpsc::Sender<Message>,
    /// Each open connection holds a clone.
    load: Arc<()>,
}

impl Workers {
    /// Returns once every worker has its engine.
    pub fn start(
        count: NonZeroUsize,
        tablebase: &Tablebase,
        shared: &Arc<Shared>,
    ) -> anyhow::Result<Workers> {
        let start = |number| Handle::start(number, tablebase.clone(), Arc::clone(shared));
        let handles = (0..count.get()).map(start).collect::<Result<_, _>>();
        let handles = handles.context("cannot start a worker")?;
        let (next, next_monitor, monitors) = Default::default();
        Ok(Workers { handles, next, next_monitor, monitors })
    }

    /// Without those to the monitoring address.
    pub fn connections(&self) -> usize {
        self.handles.iter().map(Handle::connections).sum()
    }

    pub async fn until_connections_at_most(&self, count: usize) {
        while self.connections() > count {
            time::sleep(RECOUNT).await;
        }
    }

    /// Hands over a connection, of which there should be at most `capacity`.
    pub async fn assign(
        &self,
        socket: Socket,
        audience: Audience,
        capacity: usize,
    ) -> anyhow::Result<()> {
        let surplus = self.connections() >= capacity;
        let in_turn = self.handles.iter().enumerate().cycle().skip(self.next.get());
        // The workers take strict turns at making room, since any of them may have the idle ones.
        let (place, handle) = in_turn
            .take(if surplus { 1 } else { self.handles.len() })
            .min_by_key(|(_, handle)| handle.connections())
            .expect("there is at least one worker");
        self.next.set(place + 1);
        let load = Arc::clone(&handle.load);
        self.hand_to(place, Message::Connection { socket, audience, load, surplus }).await
    }

    /// Hands a connection to the monitoring address to each worker in turn, so that `/health`
    /// speaks for those that serve the public.
    pub async fn assign_monitor(&self, socket: Socket) -> anyhow::Result<()> {
        // A surplus one holds a descriptor until it is refused, or an idle one has made way.
        while Arc::strong_count(&self.monitors) - 1 > MONITORING_CONNECTIONS {
            time::sleep(RECOUNT).await;
        }
        let surplus = Arc::strong_count(&self.monitors) - 1 == MONITORING_CONNECTIONS;
        let (audience, load) = (Audience::Monitors, Arc::clone(&self.monitors));
        let place = self.next_monitor.replace((self.next_monitor.get() + 1) % self.handles.len());
        self.hand_to(place, Message::Connection { socket, audience, load, surplus }).await
    }

    async fn hand_to(&self, place: usize, connection: Message) -> anyhow::Result<()> {
        let sent = self.handles[place].inbox.send(connection).await;
        sent.map_err(|_| anyhow!("worker {place} has stopped"))
    }

    /// A worker that has stopped is reported when it is next given a connection.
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
    fn start(number: usize, tablebase: Tablebase, shared: Arc<Shared>) -> anyhow::Result<Handle> {
        let (inbox, messages) = mpsc::channel(INBOX_MESSAGES);
        let (report, started) = sync::mpsc::sync_channel(1);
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
