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
    connection::{self, ConnectionServer},
    relay::Relay,
    watch::{Order, Watch},
};
use crate::{
    http::{App, Audience},
    observe::metrics::Closing,
};

/// How long connections stay open after the signal to stop, for requests that are on their way.
const STOP_GRACE: Duration = Duration::from_millis(100);
/// How much longer a connection stays open if it has had no request yet. Clients retry a request
/// that fails on a reused connection, but not one that fails on a new connection.
const FIRST_REQUEST_GRACE: Duration = Duration::from_millis(900);

pub enum Message {
    /// A new connection. The worker holds `load` until it ends, which is how the main thread counts
    /// connections. A `surplus` one is beyond the limit, and is served only if an idle one can be
    /// closed for it.
    Connection { socket: Socket, audience: Audience, load: Arc<()>, surplus: bool },
    /// A request from another program's server. Until it is answered, `load` counts it as a
    /// connection and `inbox` keeps the worker running.
    Request { relay: Box<Relay>, load: Arc<()>, inbox: mpsc::Sender<Message> },
    /// A second has passed. The main thread sends this so that workers need no timer of their own.
    Tick,
    /// Finish the requests under way.
    Stop,
    /// Close the remaining connections, flush the access log, and then answer.
    End(oneshot::Sender<()>),
}

pub struct Worker {
    number: usize,
    server: ConnectionServer,
    watches: Watches,
    /// Connections to the monitoring address. They are served to the end of a stop.
    monitors: Watches,
}

type Watches = RefCell<Slab<Rc<Watch>>>;

/// A connection's entry in its worker's list. Dropping it removes the entry, even after a panic.
struct Registration {
    worker: Rc<Worker>,
    audience: Audience,
    key: usize,
    _load: Arc<()>,
}

impl Worker {
    pub async fn run(number: usize, app: App, mut inbox: mpsc::Receiver<Message>) {
        let (watches, monitors) = Default::default();
        let worker =
            Rc::new(Worker { number, server: ConnectionServer::new(app), watches, monitors });
        let app = &worker.server.app;
        while let Some(message) = inbox.recv().await {
            match message {
                Message::Connection { socket, audience, surplus: true, .. }
                    if !worker.evict(audience) =>
                {
                    worker.refuse(&socket);
                }
                Message::Connection { socket, audience, load, .. } => {
                    worker.spawn_connection(socket, audience, load);
                }
                Message::Request { relay, load, inbox } => {
                    let answer = relay.answer(Rc::clone(app));
                    task::spawn_local(async move {
                        let _held = (load, inbox);
                        answer.await;
                    });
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
        self.server.app.tally.count_closing(Closing::Refused);
        let status = StatusCode::SERVICE_UNAVAILABLE;
        connection::send_refusal(socket, status, "too many connections are open");
    }

    fn spawn_connection(self: &Rc<Self>, socket: Socket, audience: Audience, load: Arc<()>) {
        tracing::debug!("worker {} takes a connection", self.number);
        let watch = Rc::new(Watch::default());
        let key = self.watches_of(audience).borrow_mut().insert(Rc::clone(&watch));
        let registration = Registration { worker: Rc::clone(self), audience, key, _load: load };
        self.count_connections();
        task::spawn_local(async move {
            if let Err(error) = registration.worker.server.serve(socket, audience, &watch).await {
                tracing::debug!("a connection ended early: {error}");
            }
            drop(registration);
        });
    }

    /// Closes the audience's connection that has been idle longest, or else the one that has left
    /// a reply unread for longest, if there is any.
    fn evict(&self, audience: Audience) -> bool {
        let watches = self.watches_of(audience).borrow();
        let idle = watches.iter().filter_map(|(_, watch)| Some((watch.idle_ticks()?, watch)));
        let idlest = idle.max_by_key(|&(ticks, _)| ticks).map(|(_, watch)| Rc::clone(watch));
        let is_ours = |watch: &Rc<Watch>| watches.iter().any(|(_, it)| Rc::ptr_eq(it, watch));
        let Some(watch) = idlest.or_else(|| self.server.backlog.longest_unread(is_ours)) else {
            return false;
        };
        watch.give(Order::Close);
        self.server.app.tally.count_closing(Closing::Evicted);
        true
    }

    fn tick(&self) {
        let ConnectionServer { app, backlog, .. } = &self.server;
        let limits = &app.shared.limits;
        backlog.tick(limits.idle_timeout);
        let (watches, monitors) = (self.watches.borrow(), self.monitors.borrow());
        let closings = watches.iter().chain(&*monitors).filter_map(|(_, it)| it.tick(limits));
        closings.for_each(|why| app.tally.count_closing(why));
        app.flush_logs();
    }

    async fn stop(self: Rc<Self>) {
        time::sleep(STOP_GRACE).await;
        self.order(Order::Finish, Watch::has_had_request);
        time::sleep(FIRST_REQUEST_GRACE).await;
        self.order(Order::Finish, |_| true);
    }

    fn order(&self, order: Order, applies: fn(&Watch) -> bool) {
        let watches = self.watches.borrow();
        watches.iter().filter(|(_, watch)| applies(watch)).for_each(|(_, watch)| watch.give(order));
    }

    fn count_connections(&self) {
        self.server.app.tally.connections.set(self.watches.borrow().len() as u64);
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.worker.watches_of(self.audience).borrow_mut().remove(self.key);
        self.worker.count_connections();
    }
}
