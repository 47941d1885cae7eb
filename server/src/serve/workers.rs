//! The worker threads. Each has its own runtime, engine and connections, and a request never
//! leaves the worker that read it.
//!
//! A new connection goes to the worker that has the fewest. `SO_REUSEPORT` would choose by hash,
//! which spreads the few long connections of a proxy badly, and does not work for Unix sockets.

use std::{
    cell::Cell,
    num::NonZeroUsize,
    rc::Rc,
    sync::{self, Arc},
    thread,
};

use anyhow::{Context, anyhow};
use socket2::Socket;
use syzring_engine::{LocalEngine, Tablebase};
use tokio::{sync::mpsc, task};

use super::connection;
use crate::http::{App, Shared};

/// Connections that may wait for one worker to pick them up. Then they wait in the kernel.
const INBOX_CONNECTIONS: usize = 256;

pub struct Workers {
    workers: Vec<Worker>,
    /// Where the search for the least busy starts, so that idle workers take turns.
    next: Cell<usize>,
}

struct Worker {
    inbox: mpsc::Sender<(Socket, Arc<()>)>,
    /// Each open connection holds a clone, so the reference count is the worker's load.
    load: Arc<()>,
}

impl Workers {
    /// Returns once every worker has its engine.
    pub fn start(
        count: NonZeroUsize,
        tablebase: &Tablebase,
        shared: &Arc<Shared>,
    ) -> anyhow::Result<Workers> {
        let start = |number| Worker::start(number, tablebase.clone(), Arc::clone(shared));
        let workers = (0..count.get()).map(start).collect::<Result<_, _>>();
        Ok(Workers { workers: workers.context("cannot start a worker")?, next: Cell::new(0) })
    }

    pub async fn assign(&self, socket: Socket) -> anyhow::Result<()> {
        let in_turn = self.workers.iter().enumerate().cycle().skip(self.next.get());
        let (place, worker) = in_turn
            .take(self.workers.len())
            .min_by_key(|(_, worker)| Arc::strong_count(&worker.load))
            .expect("there is at least one worker");
        self.next.set(place + 1);
        let sent = worker.inbox.send((socket, Arc::clone(&worker.load))).await;
        sent.map_err(|_| anyhow!("worker {place} has stopped"))
    }
}

impl Worker {
    fn start(number: usize, tablebase: Tablebase, shared: Arc<Shared>) -> anyhow::Result<Worker> {
        let (inbox, mut connections) = mpsc::channel(INBOX_CONNECTIONS);
        let (report, started) = sync::mpsc::sync_channel(1);
        thread::Builder::new().name(format!("worker-{number}")).spawn(move || {
            let work = async |engine: LocalEngine| {
                let _ = report.send(Ok(()));
                let app = Rc::new(App::new(shared, engine));
                while let Some((socket, load)) = connections.recv().await {
                    tracing::debug!("worker {number} takes a connection");
                    let app = Rc::clone(&app);
                    task::spawn_local(async move {
                        connection::serve(socket, app).await;
                        drop(load);
                    });
                }
            };
            if let Err(error) = tablebase.run_local(work) {
                let _ = report.send(Err(error));
            }
        })?;
        started.recv()??;
        Ok(Worker { inbox, load: Arc::new(()) })
    }
}
