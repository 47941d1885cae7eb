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
    connection::{self, Host},
    watch::{Order, Watch},
};
use crate::{
    http::{App, Audience},
    observe::metrics::Closing,
};

/// After the signal to stop, a request that was already on its way is still taken for this long,
const GRACE: Duration = Duration::from_millis(100);
/// and for this much longer if it is the first on its connection, which no client would repeat.
const FIRST_REQUEST_GRACE: Duration = Duration::from_millis(900);

pub enum Message {
    /// The reference counts as load until the connection ends. A `surplus` connection is served
    /// only if an idle one can make way.
    Connection { socket: Socket, audience: Audience, load: Arc<()>, surplus: bool },
    /// The main thread keeps the time, so that a busy worker sets no timer.
    Tick,
    /// Finish the requests under way.
    Stop,
    /// Drop what is left, and answer once the access log has it.
    End(oneshot::Sender<()>),
}

pub struct Worker {
    number: usize,
    host: Host,
    watches: Watches,
    /// Connections to the monitoring address. They are served to the end of a stop.
    monitors: Watches,
}

type Watches = RefCell<Slab<Rc<Watch>>>;

/// A connection's place among the worker's, which is given up even if its task panics.
struct Seat {
    worker: Rc<Worker>,
    audience: Audience,
    place: usize,
    _load: Arc<()>,
}

impl Worker {
    pub async fn run(number: usize, app: App, mut inbox: mpsc::Receiver<Message>) {
        let (watches, monitors) = Default::default();
        let worker = Rc::new(Worker { number, host: Host::new(app), watches, monitors });
        let app = &worker.host.app;
        while let Some(message) = inbox.recv().await {
            match message {
                Message::Connection { socket, audience, surplus: true, .. }
                    if !worker.evict(audience) =>
                {
                    worker.refuse(&socket);
                }
                Message::Connection { socket, audience, load, .. } => {
                    worker.take(socket, audience, load);
                }
                Message::Tick => worker.tick(),
                Message::Stop => drop(task::spawn_local(Rc::clone(&worker).stop())),
                Message::End(done) => {
                    worker.order(Order::Close, |_| true);
                    while !worker.watches.borrow().is_empty() {
                        task::yield_now().await;
                    }
                    app.flush_logs();
                    let _ = done.send(());
                }
            }
        }
    }

    fn watches_of(&self, audience: Audience) -> &Watches {
        if audience == Audience::Monitors { &self.monitors } else { &self.watches }
    }

    fn refuse(&self, socket: &Socket) {
        self.host.app.tally.count_closing(Closing::Refused);
        let status = StatusCode::SERVICE_UNAVAILABLE;
        connection::turn_away(socket, status, "too many connections are open");
    }

    fn take(self: &Rc<Self>, socket: Socket, audience: Audience, load: Arc<()>) {
        tracing::debug!("worker {} takes a connection", self.number);
        let watch = Rc::new(Watch::default());
        let place = self.watches_of(audience).borrow_mut().insert(Rc::clone(&watch));
        let seat = Seat { worker: Rc::clone(self), audience, place, _load: load };
        self.count_connections();
        task::spawn_local(async move {
            if let Err(error) = seat.worker.host.serve(socket, audience, &watch).await {
                tracing::debug!("a connection ended early: {error}");
            }
            drop(seat);
        });
    }

    /// Closes the audience's connection that has been idle longest, if any is.
    fn evict(&self, audience: Audience) -> bool {
        let watches = self.watches_of(audience).borrow();
        let idle = watches.iter().filter_map(|(_, watch)| Some((watch.idle_ticks()?, watch)));
        let Some((_, watch)) = idle.max_by_key(|&(ticks, _)| ticks) else { return false };
        watch.give(Order::Close);
        self.host.app.tally.count_closing(Closing::Evicted);
        true
    }

    fn tick(&self) {
        let Host { app, backlog, .. } = &self.host;
        backlog.tick(app.limits().idle_timeout);
        let (watches, monitors) = (self.watches.borrow(), self.monitors.borrow());
        let closings = watches.iter().chain(&*monitors).filter_map(|(_, it)| it.tick(app.limits()));
        closings.for_each(|why| app.tally.count_closing(why));
        app.flush_logs();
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
        self.host.app.tally.connections.set(self.watches.borrow().len() as u64);
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.worker.watches_of(self.audience).borrow_mut().remove(self.place);
        self.worker.count_connections();
    }
}
