//! The timeouts of one connection, and the orders that its worker gives it.
//!
//! A connection has no timer and reads no clock. It notes what happens in its [`Watch`], and once a
//! second the worker ages all its watches. A connection ages only while none of its requests is
//! being answered, so a slow disk never counts against a client.

use std::{
    cell::{Cell, RefCell},
    rc::Rc,
    task::Waker,
    time::Duration,
};

use crate::{http::Limits, observe::metrics::Closing};

pub const TICK: Duration = Duration::from_secs(1);

/// How long a connection that was told to finish may take to deliver its last bytes.
const LINGER_TICKS: u32 = 3;

/// What the worker wants of a connection, from the mildest to the harshest.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Order {
    #[default]
    Serve,
    /// Answer what has been asked, and then close.
    Finish,
    /// Say that the request's head took too long, and close.
    TimeOut,
    Close,
}

/// The state that a connection's task shares with its worker.
#[derive(Default)]
pub struct Watch {
    order: Cell<Order>,
    task: RefCell<Option<Waker>>,
    has_had_request: Cell<bool>,
    is_http2: Cell<bool>,
    /// Requests whose replies hyper has not yet taken in full.
    unanswered: Cell<u32>,
    idle_ticks: Cell<u32>,
    /// Ticks since the first bytes of an HTTP/1 request head that is still incomplete.
    head_ticks: Cell<Option<u32>>,
}

/// A request whose reply hyper has not yet taken in full.
pub struct Unanswered(Rc<Watch>);

impl Watch {
    pub fn order(&self) -> Order {
        self.order.get()
    }

    /// Registers the connection's task, which is woken whenever there is a new order.
    pub fn attach(&self, task: Waker) {
        self.task.replace(Some(task));
    }

    /// Gives an order, unless the connection already has that one or a harsher one.
    pub fn give(&self, order: Order) {
        if order > self.order.get() {
            self.order.set(order);
            self.idle_ticks.set(0);
            if let Some(task) = &*self.task.borrow() {
                task.wake_by_ref();
            }
        }
    }

    pub fn note_received(&self, bytes: &[u8]) {
        if self.unanswered.get() == 0 && self.head_ticks.get().is_none() && !bytes.is_empty() {
            self.head_ticks.set(Some(0));
        }
    }

    pub fn note_http2(&self) {
        self.is_http2.set(true);
    }

    pub fn is_http2(&self) -> bool {
        self.is_http2.get()
    }

    /// Stops timing the next request's head, since a 408 could now land in the middle of a reply.
    pub fn note_writing(&self) {
        self.head_ticks.set(None);
    }

    pub fn note_request(self: &Rc<Self>) -> Unanswered {
        self.has_had_request.set(true);
        self.head_ticks.set(None);
        self.idle_ticks.set(0);
        self.unanswered.set(self.unanswered.get() + 1);
        Unanswered(Rc::clone(self))
    }

    pub fn has_had_request(&self) -> bool {
        self.has_had_request.get()
    }

    /// How long the connection has been idle. `None` if that may be less than one whole tick, or if
    /// it is already closing.
    pub fn idle_ticks(&self) -> Option<u32> {
        Some(self.idle_ticks.get()).filter(|&ticks| ticks > 1 && self.order() == Order::Serve)
    }

    /// Ages the connection by one tick, and orders it to end if it has passed a limit. Returns the
    /// reason for the metrics, unless the connection was closing already.
    pub fn tick(&self, limits: &Limits) -> Option<Closing> {
        let idle = self.unanswered.get() == 0;
        let idle_ticks = if idle { self.idle_ticks.get() + 1 } else { 0 };
        self.idle_ticks.set(idle_ticks);
        if idle && !self.is_http2() {
            self.head_ticks.set(self.head_ticks.get().map(|ticks| ticks + 1));
        }
        let head_ticks = self.head_ticks.get().unwrap_or(0);

        let (order, why) = if exceeds(head_ticks, limits.send_timeout()) {
            (Order::TimeOut, Some(Closing::Slow))
        } else if self.order() != Order::Serve && idle_ticks > LINGER_TICKS {
            (Order::Close, None)
        } else if self.order() == Order::Serve && exceeds(idle_ticks, limits.idle_timeout) {
            // A request has begun to arrive, and it gets the whole send timeout.
            if head_ticks > 0 { return None } else { (Order::Finish, Some(Closing::Idle)) }
        } else {
            return None;
        };
        self.give(order);
        why
    }
}

/// Whether `limit` has surely passed after this many ticks. The first tick does not count, because
/// it may have come at once.
pub fn exceeds(ticks: u32, limit: Duration) -> bool {
    TICK * ticks.saturating_sub(1) >= limit
}

impl Unanswered {
    pub fn watch(&self) -> &Rc<Watch> {
        &self.0
    }
}

impl Drop for Unanswered {
    fn drop(&mut self) {
        self.0.unanswered.set(self.0.unanswered.get() - 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const LIMITS: Limits =
        Limits { timeout: Duration::from_secs(30), idle_timeout: Duration::from_secs(120) };

    /// How many ticks pass before the next order, while `meanwhile` happens before each.
    fn ticks_until(watch: &Watch, order: Order, meanwhile: impl Fn()) -> Option<u32> {
        let before = watch.order();
        let changed = (1..1000).find(|_| {
            meanwhile();
            watch.tick(&LIMITS);
            watch.order() != before
        });
        changed.filter(|_| watch.order() == order)
    }

    #[test]
    fn only_idle_time_counts_against_a_connection() {
        let watch = Rc::new(Watch::default());
        let request = watch.note_request();
        assert_eq!(ticks_until(&watch, Order::Finish, || ()), None);
        drop(request);
        assert_eq!(ticks_until(&watch, Order::Finish, || ()), Some(121));
        assert_eq!(ticks_until(&watch, Order::Close, || ()), Some(4));
    }

    #[test]
    fn trickling_bytes_buy_no_time() {
        let watch = Watch::default();
        assert_eq!(ticks_until(&watch, Order::TimeOut, || watch.note_received(b"G")), Some(21));

        let watch = Watch::default();
        watch.note_http2();
        assert_eq!(ticks_until(&watch, Order::Finish, || watch.note_received(b"ping")), Some(121));
    }
}
