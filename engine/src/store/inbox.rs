//! How the results of reads reach the request that waits for them, from any thread.

use std::{
    io, mem,
    ops::Range,
    sync::Arc,
    task::{Poll, Waker},
    time::Instant,
};

use parking_lot::Mutex;

use super::{Device, Fault, Stamp};
use crate::{
    io::Descriptor,
    schedule::{FileId, SegmentKey, Ticket, Waiter},
};

/// An I/O result that several requests can share.
pub type Shared<T> = Result<Arc<T>, Arc<io::Error>>;

/// A segment's bytes, or why there are none.
pub type Received = Result<Arc<[u8]>, Fault>;

/// A read that has ended.
pub struct Finished {
    pub bytes: Range<u64>,
    pub submitted: Instant,
    pub completed: Instant,
    /// Those of its segments that somebody waited for.
    pub segments: Vec<(SegmentKey, Received)>,
}

pub enum Arrival {
    Opened(FileId, Shared<Descriptor>),
    Read(Arc<Finished>),
    /// The thread that would have started this device's next reads has gone.
    Stalled(Arc<Device>),
}

pub struct Inbox {
    pub ticket: Ticket,
    pub stamp: Stamp,
    state: Mutex<(Vec<Arrival>, Option<Waker>)>,
}

impl Waiter for Arc<Inbox> {
    fn ticket(&self) -> Ticket {
        self.ticket
    }
}

impl Inbox {
    pub fn new(ticket: Ticket, stamp: Stamp) -> Inbox {
        Inbox { ticket, stamp, state: Mutex::default() }
    }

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

    /// All that has arrived, as soon as there is something.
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
