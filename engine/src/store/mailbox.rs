//! Gets each read to the thread of the request that it is for.
//!
//! A place on a device comes free on the thread whose read has ended. If that thread also made the
//! next read, then a busy device's places would gather on whichever threads had them first. Those
//! would verify and copy everybody's bytes, and hold up everybody when they are busy.

use std::{
    cell::RefCell,
    mem,
    rc::{Rc, Weak},
    sync::Arc,
};

use syzring_files::sync::Mutex;
use tokio::sync::Notify;

use super::{Driver, Read};
use crate::io::{Driver as _, ThreadDriver};

/// Where any thread can leave reads for one thread's driver.
#[derive(Clone)]
pub enum Mailbox {
    /// The driver only hands reads to a pool of threads, which any thread can do itself.
    Pool,
    Thread(Arc<Slot>),
}

/// This is not a channel, which may keep a message that was sent just as it closed. A read must be
/// made or dropped, or its place and its segments are lost for good.
pub struct Slot {
    /// This is `None` once the mailbox has closed. The devices' depths bound its length.
    reads: Mutex<Option<Vec<Read>>>,
    changed: Notify,
}

impl Mailbox {
    /// Whether the thread's engine or runtime has gone.
    pub fn is_closed(&self) -> bool {
        matches!(self, Mailbox::Thread(slot) if slot.reads.lock().is_none())
    }

    fn is(&self, other: &Mailbox) -> bool {
        match (self, other) {
            (Mailbox::Thread(one), Mailbox::Thread(other)) => Arc::ptr_eq(one, other),
            (one, other) => matches!((one, other), (Mailbox::Pool, Mailbox::Pool)),
        }
    }

    /// If the mailbox has closed, the read is dropped, and so goes back to its device.
    fn send(&self, read: Read) {
        let Mailbox::Thread(slot) = self else { return ThreadDriver.submit(vec![read]) };
        if let Some(reads) = &mut *slot.reads.lock() {
            reads.push(read);
        }
        slot.changed.notify_one();
    }
}

/// Closes a mailbox when it is dropped, and gives the reads in it back to their devices.
struct Owner(Arc<Slot>);

impl Drop for Owner {
    fn drop(&mut self) {
        let reads = self.0.reads.lock().take();
        drop(reads);
        self.0.changed.notify_one();
    }
}

/// Takes the reads that a device has started, and sends them to their threads.
pub enum Outbox<'a> {
    /// The caller has the driver behind this mailbox at hand. Its reads are added to the list, for
    /// the caller to submit together.
    Keeping(&'a Mailbox, &'a mut Vec<Read>),
    /// The caller has no driver at hand.
    Sending,
}

impl Outbox<'_> {
    pub(super) fn put(&mut self, read: Read, home: &Mailbox) {
        match self {
            Outbox::Keeping(own, reads) if own.is(home) => reads.push(read),
            _ => home.send(read),
        }
    }
}

/// One thread's driver, with its mailbox.
pub struct Reader {
    slot: RefCell<Option<Owner>>,
    pub driver: Rc<Driver>,
}

impl Reader {
    pub fn new(driver: Rc<Driver>) -> Reader {
        Reader { slot: RefCell::default(), driver }
    }

    /// The thread's mailbox. The first call spawns the task that empties it.
    pub fn mailbox(&self) -> Mailbox {
        if self.driver.is_pool() {
            return Mailbox::Pool;
        }
        let mut owner = self.slot.borrow_mut();
        owner.take_if(|Owner(slot)| slot.reads.lock().is_none());
        let Owner(slot) = owner.get_or_insert_with(|| {
            let slot =
                Arc::new(Slot { reads: Mutex::new(Some(Vec::new())), changed: Notify::new() });
            let task = submit_all(Owner(Arc::clone(&slot)), Rc::downgrade(&self.driver));
            tokio::task::spawn_local(task);
            Owner(slot)
        });
        Mailbox::Thread(Arc::clone(slot))
    }
}

async fn submit_all(owner: Owner, driver: Weak<Driver>) {
    loop {
        owner.0.changed.notified().await;
        let reads = owner.0.reads.lock().as_mut().map(mem::take);
        let Some((driver, reads)) = driver.upgrade().zip(reads) else { return };
        driver.submit(reads);
    }
}
