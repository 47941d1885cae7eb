//! What one worker has made ready to send, and its clients have not yet taken.
//!
//! hyper keeps a reply until the client has room for it, and in HTTP/2 that is up to 256 replies
//! on each connection. The backlog bounds both their age and their total. Either way it closes the
//! connection whose bytes have waited longest.
//!
//! A burst can fill the backlog before any client has had the chance to read. So new requests first
//! wait for a moment, and only the bytes that outlast that moment count as unread.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    rc::Rc,
    sync::Arc,
    time::Duration,
};

use tokio::{sync::Mutex, time};

use super::watch::{self, Order, Watch};
use crate::observe::metrics::{Closing, Tally};

const MAX_BYTES: u64 = 64 << 20;

/// How many times a full backlog is left to drain by itself, and for how long each time. Counting
/// pauses, and not time, means that a busy worker cannot use up its clients' chance.
const PAUSES: u32 = 100;
const PAUSE: Duration = Duration::from_millis(1);

pub struct Backlog {
    /// By serial number, so the oldest is first.
    entries: RefCell<BTreeMap<u64, Entry>>,
    next_serial: Cell<u64>,
    /// The entries before this one have outlasted all the pauses.
    overdue_before: Cell<u64>,
    /// Requests that wait for room take it in the order in which they came.
    turn: Mutex<()>,
    ticks: Cell<u32>,
    /// It has the total, where the metrics can see it.
    tally: Arc<Tally>,
}

struct Entry {
    watch: Rc<Watch>,
    bytes: u64,
    since_tick: u32,
}

/// A place in the backlog, which is given up when dropped.
pub struct Unread {
    backlog: Rc<Backlog>,
    serial: u64,
}

impl Backlog {
    pub fn new(tally: Arc<Tally>) -> Backlog {
        let (entries, next_serial, overdue_before, turn, ticks) = Default::default();
        Backlog { entries, next_serial, overdue_before, turn, ticks, tally }
    }

    pub fn is_full(&self) -> bool {
        self.tally.unread_bytes.get() > MAX_BYTES
    }

    /// Waits until another reply may be made.
    pub async fn make_room(&self) {
        let _turn = self.turn.lock().await;
        loop {
            let mark = self.next_serial.get();
            for _ in 0..PAUSES {
                let overdue_before = self.overdue_before.get();
                let must_go = |serial, _: &Entry| serial < overdue_before && self.is_full();
                self.close_oldest_while(Closing::Unread, must_go);
                if !self.is_full() {
                    return;
                }
                time::sleep(PAUSE).await;
            }
            self.overdue_before.set(mark);
        }
    }

    /// Counts memory that is held until this connection's client reads.
    pub fn hold(self: &Rc<Self>, watch: &Rc<Watch>, bytes: usize) -> Unread {
        let bytes = bytes as u64;
        self.tally.unread_bytes.add(bytes);
        let serial = self.next_serial.replace(self.next_serial.get() + 1);
        let entry = Entry { watch: Rc::clone(watch), bytes, since_tick: self.ticks.get() };
        self.entries.borrow_mut().insert(serial, entry);
        Unread { backlog: Rc::clone(self), serial }
    }

    pub fn tick(&self, patience: Duration) {
        let now = self.ticks.get().wrapping_add(1);
        self.ticks.set(now);
        let is_stale =
            |_, entry: &Entry| watch::exceeds(now.wrapping_sub(entry.since_tick), patience);
        self.close_oldest_while(Closing::Slow, is_stale);
    }

    fn close_oldest_while(&self, why: Closing, applies: impl Fn(u64, &Entry) -> bool) {
        let mut entries = self.entries.borrow_mut();
        while let Some(oldest) = entries.first_entry()
            && applies(*oldest.key(), oldest.get())
        {
            // The memory is freed only when the connection's task next runs. If it counted until
            // then, every other connection would be closed too.
            let Entry { watch, bytes, .. } = oldest.remove();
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
