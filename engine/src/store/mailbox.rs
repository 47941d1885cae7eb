//! Gets each read to the thread of the request that it is for.
//!
//! A place on a device comes free on the thread whose read has ended. If that thread also made the
//! next read, then a busy device's places would gather on whichever threads had them first. Those
//! would verify and copy everybody's bytes, and hold up everybody when they are busy.

use std::{
    cell::RefCell,
    rc::{Rc, Weak},
};

use tokio::sync::mpsc::{self, UnboundedReceiver, UnboundedSender};

use super::{Driver, Read};
use crate::io::{Driver as _, ThreadDriver};

/// Where any thread can leave reads for one thread's driver.
#[derive(Clone)]
pub enum Mailbox {
    /// The driver only hands reads to a pool of threads, which any thread can do itself.
    Pool,
    /// The channel is bounded by the devices' limits on reads in flight.
    Thread(UnboundedSender<Read>),
}

impl Mailbox {
    /// Whether the thread's runtime has gone.
    pub fn is_closed(&self) -> bool {
        matches!(self, Mailbox::Thread(sender) if sender.is_closed())
    }

    fn is(&self, other: &Mailbox) -> bool {
        match (self, other) {
            (Mailbox::Thread(one), Mailbox::Thread(other)) => one.same_channel(other),
            (one, other) => matches!((one, other), (Mailbox::Pool, Mailbox::Pool)),
        }
    }

    /// If the mailbox has closed, the read is dropped, and so goes back to its device.
    fn send(&self, read: Read) {
        match self {
            Mailbox::Pool => ThreadDriver.submit(vec![read]),
            Mailbox::Thread(sender) => drop(sender.send(read)),
        }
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
    pub driver: Rc<Driver>,
    mailbox: RefCell<Option<Mailbox>>,
}

impl Reader {
    pub fn new(driver: Rc<Driver>) -> Reader {
        Reader { mailbox: RefCell::new(driver.is_pool().then_some(Mailbox::Pool)), driver }
    }

    /// The thread's mailbox. The first call spawns the task that empties it.
    pub fn mailbox(&self) -> Mailbox {
        let mut mailbox = self.mailbox.borrow_mut();
        mailbox.take_if(|mailbox| mailbox.is_closed());
        let open = || {
            let (sender, receiver) = mpsc::unbounded_channel();
            tokio::task::spawn_local(submit_all(receiver, Rc::downgrade(&self.driver)));
            Mailbox::Thread(sender)
        };
        mailbox.get_or_insert_with(open).clone()
    }
}

async fn submit_all(mut receiver: UnboundedReceiver<Read>, driver: Weak<Driver>) {
    loop {
        let mut reads = Vec::new();
        let received = receiver.recv_many(&mut reads, usize::MAX).await;
        let Some(driver) = driver.upgrade().filter(|_| received > 0) else { return };
        driver.submit(reads);
    }
}
