//! One worker's connections, and what it does when the main thread says so.

use std::{cell::RefCell, rc::Rc, sync::Arc, time::Duration};

use hyper::StatusCode;
use slab::Slab;
use socket2::Socket;
use tokio::{
    sync::{mpsc, oneshot},
    task, time,
};

use super::{
    connection::{self, Protocols},
    watch::{Order, Watch},
};
use crate::{http::App, metrics::Closing};

/// After the signal to stop, a request that was already on its way is still taken for this long,
const GRACE: Duration = Duration::from_millis(100);
/// and for this much longer if it is the first on its connection, which no client would repeat.
const FIRST_REQUEST_GRACE: Duration = Duration::from_millis(900);

pub enum Message {
    /// The reference counts as load until the connection ends. A `surplus` connection is served
    /// only if an idle one can make way.
    Connection {
        socket: Socket,
        load: Arc<()>,
        surplus: bool,
    },
    /// The main thread keeps the time, so that a busy worker sets no timer.
    Tick,
    Reloaded,
    /// Finish the requests under way.
    Stop,
    /// Drop what is left, and answer once the access log has it.
    End(oneshot::Sender<()>),
}

pub struct Worker {
    number: usize,
    app: Rc<App>,
    protocols: Protocols,
    watches: RefCell<Slab<Rc<Watch>>>,
}

/// A connection's place among the worker's, which is given up even if its task panics.
struct Seat {
    worker: Rc<Worker>,
    place: usize,
    _load: Arc<()>,
}

impl Worker {
    pub async fn run(number: usize, app: App, mut inbox: mpsc::Receiver<Message>) {
        let (app, protocols) = (Rc::new(app), connection::protocols());
        let worker = Rc::new(Worker { number, app, protocols, watches: RefCell::default() });
        while let Some(message) = inbox.recv().await {
            match message {
                Message::Connection { socket, surplus, .. } if surplus && !worker.evict() => {
                    worker.app.tally.count_closing(Closing::Refused);
                    let status = StatusCode::SERVICE_UNAVAILABLE;
                    connection::turn_away(&socket, status, "too many connections are open");
                }
                Message::Connection { socket, load, .. } => worker.take(socket, load),
                Message::Tick => worker.tick(),
                Message::Reloaded => worker.app.release_old_tables(),
                Message::Stop => drop(task::spawn_local(Rc::clone(&worker).stop())),
                Message::End(done) => {
                    worker.order(Order::Close, |_| true);
                    while !worker.watches.borrow().is_empty() {
                        task::yield_now().await;
                    }
                    worker.app.flush_logs();
                    let _ = done.send(());
                }
            }
        }
    }

    fn take(self: &Rc<Self>, socket: Socket, load: Arc<()>) {
        tracing::debug!("worker {} takes a connection", self.number);
        let watch = Rc::new(Watch::default());
        let place = self.watches.borrow_mut().insert(Rc::clone(&watch));
        let seat = Seat { worker: Rc::clone(self), place, _load: load };
        self.count_connections();
        task::spawn_local(async move {
            let Worker { protocols, app, .. } = &*seat.worker;
            if let Err(error) = connection::serve(socket, protocols, Rc::clone(app), watch).await {
                tracing::debug!("a connection ended early: {error}");
            }
            drop(seat);
        });
    }

    /// Closes the connection that has been idle longest, if any is.
    fn evict(&self) -> bool {
        let watches = self.watches.borrow();
        let idle = watches.iter().filter_map(|(_, watch)| Some((watch.idle_ticks()?, watch)));
        let Some((_, watch)) = idle.max_by_key(|&(ticks, _)| ticks) else { return false };
        watch.give(Order::Close);
        self.app.tally.count_closing(Closing::Evicted);
        true
    }

    fn tick(&self) {
        let watches = self.watches.borrow();
        let closings = watches.iter().filter_map(|(_, watch)| watch.tick(self.app.limits()));
        closings.for_each(|why| self.app.tally.count_closing(why));
        self.app.flush_logs();
    }

    async fn stop(self: Rc<Self>) {
        time::sleep(GRACE).await;
        self.order(Order::Finish, Watch::has_had_request);
        time::sleep(FIRST_REQUEST_GRACE).await;
        self.order(Order::Finish, |_| true);
    }

    fn order(&self, order: Order, applies: fn(&Watch) -> bool) {
        let watches = self.watches.borrow();
        watches.iter().filter(|(_, watch)| applies(watch)).for_each(|(_, watch)| watch.give(order));
    }

    fn count_connections(&self) {
        self.app.tally.connections.set(self.watches.borrow().len() as u64);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.worker.watches.borrow_mut().remove(self.place);
        self.worker.count_connections();
    }
}
