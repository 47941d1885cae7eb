//! How the results of reads reach the request that waits for them, from any thread.

use std::{
    io, mem,
    ops::Range,
    sync::Arc,
    task::{Poll, Waker},
    time::Instant,
};

use syzring_files::sync::Mutex;

use super::{Fault, Mailbox, Stamp};
use crate::{
    io::Descriptor,
    schedule::{Class, FileId, SegmentKey, Ticket, Waiter},
};

/// The result of an I/O operation, in a form that can be cloned for each request that waited for
/// it.
pub type SharedResult<T> = Result<Arc<T>, Arc<io::Error>>;

pub type SegmentBytes = Result<Arc<[u8]>, Fault>;

/// A read that has ended.
pub struct FinishedRead {
    /// The device that has made it.
    pub device: u64,
    /// The part of the file that was read.
    pub bytes: Range<u64>,
    pub submitted: Instant,
    pub completed: Instant,
    /// Those of the read's segments that some request was waiting for. One that has no outcome must
    /// be asked for again, and will then be found elsewhere or be known not to exist.
    pub segments: Vec<(SegmentKey, Option<SegmentBytes>)>,
}

/// A message to a waiting request.
pub enum Arrival {
    /// A file that the request asked for has been opened, or could not be.
    Opened(FileId, SharedResult<Descriptor>),
    /// A read has ended that covers a segment which the request asked for.
    Read(Arc<FinishedRead>),
}

/// Where one waiting request receives its messages. Devices also know the request by it.
pub struct Inbox {
    pub ticket: Ticket,
    pub stamp: Stamp,
    /// The class of the reads that it needs for certain.
    pub class: Class,
    /// Where its reads are sent to be made.
    pub home: Mailbox,
    pub arrived: Instant,
    deadline: Option<Instant>,
    /// The messages that have not been collected, and the waker of the request's task.
    state: Mutex<(Vec<Arrival>, Option<Waker>)>,
}

impl Waiter for Arc<Inbox> {
    fn ticket(&self) -> Ticket {
        self.ticket
    }

    fn arrived(&self) -> Instant {
        self.arrived
    }

    fn has_expired(&self, now: Instant) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now) || self.home.is_closed()
    }
}

impl Inbox {
    pub fn new(
        ticket: Ticket,
        stamp: Stamp,
        class: Class,
        home: Mailbox,
        arrived: Instant,
        deadline: Option<Instant>,
    ) -> Inbox {
        Inbox { ticket, stamp, class, home, arrived, deadline, state: Mutex::default() }
    }

    /// Adds a message, and wakes the request.
    pub fn deliver(&self, arrival: Arrival) {
        let waker = {
            let (arrivals, waker) = &mut *self.state.lock();
            arrivals.push(arrival);
            waker.take()
        };
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    /// Waits until there is at least one message, and takes all that there are.
    pub async fn arrivals(&self) -> Vec<Arrival> {
        std::future::poll_fn(|context| {
            let (arrivals, waker) = &mut *self.state.lock();
            if arrivals.is_empty() {
                *waker = Some(context.waker().clone());
                return Poll::Pending;
            }
            Poll::Ready(mem::take(arrivals))
        })
        .await
    }
}
