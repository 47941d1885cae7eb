//! The reply bytes that one worker has produced and its clients have not read yet.
//!
//! hyper keeps a reply in memory until the client has room for it, and in HTTP/2 that is up to 256
//! replies on each connection. The backlog limits both their age and their total size. When either
//! limit is passed, it closes the connection whose bytes have waited longest.
//!
//! A burst of requests can fill the backlog before any client has had the chance to read. So while
//! it is full, new requests first wait for a moment, and a connection is closed only if its bytes
//! are still unread after that.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use tokio::{sync::Mutex, time};

use super::watch::{self, Order, TICK, Watch};
use crate::observe::metrics::{Closing, Tally};

const MAX_BYTES: u64 = 64 << 20;

/// How often a request pauses to let a full backlog drain before connections are closed. Pauses are
/// counted, and not elapsed time, because clients can only take their bytes while the worker is
/// free to send them.
const PAUSES: u32 = 100;
const PAUSE: Duration = Duration::from_millis(1);

pub struct Backlog {
    /// By serial number, so the oldest is first.
    entries: RefCell<BTreeMap<u64, Held>>,
    next_serial: Cell<u64>,
    /// Set once the backlog has stayed full through all the pauses. Until the next tick nobody
    /// pauses again, so clients that do not read can delay the others only for part of each second.
    has_paused_in_vain: Cell<bool>,
    /// Held while a request waits for room. The mutex is fair, so requests go on in order of
    /// arrival.
    turn: Mutex<()>,
    ticks: Cell<u32>,
    /// The total size of the entries is kept in `tally.unread_bytes`, so that `/metrics` can show
    /// it.
    tally: Arc<Tally>,
}

struct Held {
    watch: Rc<Watch>,
    bytes: u64,
    since_tick: u32,
}

/// Keeps some bytes counted in the backlog until it is dropped.
pub struct Unread {
    backlog: Rc<Backlog>,
    serial: u64,
}

impl Backlog {
    pub fn new(tally: Arc<Tally>) -> Backlog {
        let (entries, next_serial, has_paused_in_vain, turn, ticks) = Default::default();
        Backlog { entries, next_serial, has_paused_in_vain, turn, ticks, tally }
    }

    pub fn is_full(&self) -> bool {
        self.tally.unread_bytes.get() > MAX_BYTES
    }

    /// Waits until another reply may be made.
    pub async fn make_room(&self) {
        let _turn = self.turn.lock().await;
        for _ in 0..PAUSES {
            if !self.is_full() || self.has_paused_in_vain.get() {
                break;
            }
            time::sleep(PAUSE).await;
        }
        if self.is_full() {
            self.has_paused_in_vain.set(true);
            self.close_oldest_while(Closing::Unread, |_| self.is_full());
        }
    }

    /// Counts memory that is held until this connection's client reads.
    pub fn hold(self: &Rc<Self>, watch: &Rc<Watch>, bytes: usize) -> Unread {
        let bytes = bytes as u64;
        self.tally.unread_bytes.add(bytes);
        let serial = self.next_serial.replace(self.next_serial.get() + 1);
        let entry = Held { watch: Rc::clone(watch), bytes, since_tick: self.ticks.get() };
        self.entries.borrow_mut().insert(serial, entry);
        Unread { backlog: Rc::clone(self), serial }
    }

    /// Ages the entries, and closes the connections that have left a reply unread for `timeout`.
    pub fn tick(&self, timeout: Duration) {
        self.ticks.set(self.ticks.get().wrapping_add(1));
        self.has_paused_in_vain.set(false);
        self.close_oldest_while(Closing::Slow, |entry| self.is_older(entry, timeout));
        // Requests that were already under way can fill the backlog with no new one to make room.
        self.close_oldest_while(Closing::Unread, |entry| {
            self.is_full() && self.is_older(entry, TICK)
        });
    }

    /// Of the connections that `qualify`, the one that has left a reply unread for longest, if that
    /// is at least a whole tick.
    pub fn longest_unread(&self, qualify: impl Fn(&Rc<Watch>) -> bool) -> Option<Rc<Watch>> {
        let entries = self.entries.borrow();
        let old = entries.values().take_while(|entry| self.is_older(entry, TICK));
        old.map(|entry| &entry.watch).find(|it| it.order() == Order::Serve && qualify(it)).cloned()
    }

    fn is_older(&self, entry: &Held, age: Duration) -> bool {
        watch::exceeds(self.ticks.get().wrapping_sub(entry.since_tick), age)
    }

    fn close_oldest_while(&self, why: Closing, applies: impl Fn(&Held) -> bool) {
        let mut entries = self.entries.borrow_mut();
        while let Some(oldest) = entries.first_entry()
            && applies(oldest.get())
        {
            // The memory is freed only when the connection's task next runs, but it is subtracted
            // now. Otherwise the backlog would still look full, and this loop would close every
            // other connection too.
            let Held { watch, bytes, .. } = oldest.remove();
            self.tally.unread_bytes.subtract(bytes);
            if watch.order() != Order::Close {
                watch.give(Order::Close);
                self.tally.count_closing(why);
            }
        }
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        if let Some(entry) = self.backlog.entries.borrow_mut().remove(&self.serial) {
            self.backlog.tally.unread_bytes.subtract(entry.bytes);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_backlog_is_trimmed_even_if_no_request_comes() {
        let backlog = Rc::new(Backlog::new(Arc::default()));
        let watches = [(); 3].map(|()| Rc::new(Watch::default()));
        let _held = watches.each_ref().map(|watch| backlog.hold(watch, MAX_BYTES as usize / 2));
        for expected in [[false; 3], [true, false, false], [true, false, false]] {
            backlog.tick(Duration::MAX);
            assert_eq!(watches.each_ref().map(|watch| watch.order() == Order::Close), expected);
        }
    }
}
