//! The default back end: one io_uring for each thread, polled by tokio beside the sockets.
//!
//! It relies only on what Linux has promised since 5.15. The ring has no setup flags, so the
//! kernel posts completions without being entered, and it announces each on a registered eventfd.
//!
//! Every read is marked `IOSQE_ASYNC`. Otherwise the kernel first tries it on our thread, and that
//! attempt can wait for a disk after all: ext4 may have to read the block that maps the offset.
//!
//! A read belongs to the ring from its submission to its completion, whatever becomes of the
//! requests that wanted it. So dropping a request cannot free memory that the kernel holds.

use std::{
    cell::RefCell,
    collections::VecDeque,
    io, mem,
    os::fd::{AsRawFd, OwnedFd},
    rc::Rc,
    time::{Duration, Instant},
};

use io_uring::{IoUring, opcode, squeue, types};
use rustix::event::{EventfdFlags, eventfd};
use slab::Slab;
use tokio::{
    io::{Interest, unix::AsyncFd},
    sync::Notify,
    task::JoinHandle,
};

use super::{Driver, RingRead, outcome};
use crate::config::{Config, IoPriority};

/// The pause before trying again when the kernel has refused a submission.
const RETRY_AFTER: Duration = Duration::from_millis(2);

/// How long closing a ring waits for its reads. What those still out may use is leaked.
const CLOSING_PATIENCE: Duration = Duration::from_secs(1);

pub struct RingDriver<R: RingRead> {
    shared: Rc<Shared<R>>,
    reaper: JoinHandle<()>,
}

struct Shared<R: RingRead> {
    ring: RefCell<Ring<R>>,
    /// The eventfd that is readable when the ring has posted completions.
    completions: AsyncFd<OwnedFd>,
    refused: Notify,
}

impl<R: RingRead> RingDriver<R> {
    pub fn new(config: &Config) -> io::Result<RingDriver<R>> {
        let ring = Ring::new(config)?;
        let event = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        ring.uring.submitter().register_eventfd(event.as_raw_fd())?;
        // SAFETY: the `AsyncFd` owns the descriptor, which so stays open for as long as it lives.
        let completions = unsafe { AsyncFd::register_with_interest(event, Interest::READABLE) }?;
        let shared = Rc::new(Shared { ring: ring.into(), completions, refused: Notify::new() });
        Ok(RingDriver { reaper: tokio::task::spawn_local(reap(Rc::clone(&shared))), shared })
    }
}

impl<R: RingRead> Driver<R> for RingDriver<R> {
    fn submit(&self, reads: Vec<R>) {
        self.shared.ring.borrow_mut().backlog.extend(reads);
        self.shared.turn();
    }
}

impl<R: RingRead> Drop for RingDriver<R> {
    fn drop(&mut self) {
        self.reaper.abort();
    }
}

impl<R: RingRead> Shared<R> {
    fn turn(&self) {
        if !self.ring.borrow_mut().turn() {
            self.refused.notify_one();
        }
    }
}

/// Turns the ring whenever it has completions, and soon after it has refused a submission.
async fn reap<R: RingRead>(shared: Rc<Shared<R>>) {
    loop {
        let retry = async {
            shared.refused.notified().await;
            tokio::time::sleep(RETRY_AFTER).await;
        };
        tokio::select! {
            ready = shared.completions.readable() => {
                let Ok(mut ready) = ready else { return };
                // The event is reset before the ring is looked at, so no completion goes unseen.
                ready.clear_ready();
                let _ = rustix::io::read(ready.get_inner(), &mut [0; 8]);
            }
            () = retry => {}
        }
        shared.turn();
    }
}

/// Lets `reads` block in the kernel at once, on this thread's rings.
///
/// Each buffered read occupies one of the kernel's io-wq workers. By default there are four for
/// each CPU, which would silently cap the disks.
pub fn allow_workers(uring: &IoUring, reads: u32) {
    if let Err(error) = uring.submitter().register_iowq_max_workers(&mut [reads, 0]) {
        tracing::warn!(%error, "cannot raise the kernel's limit on concurrent ring reads");
    }
}

struct Ring<R: RingRead> {
    uring: IoUring,
    depth: usize,
    priority: u16,
    /// What the kernel has, or is about to, keyed by `user_data`.
    in_kernel: Slab<R>,
    /// Reads beyond the ring's depth. The devices' limits bound it.
    backlog: VecDeque<R>,
}

impl<R: RingRead> Ring<R> {
    fn new(config: &Config) -> io::Result<Ring<R>> {
        let uring = IoUring::new(config.ring_depth)?;
        allow_workers(&uring, config.ring_depth);
        Ok(Ring {
            uring,
            depth: config.ring_depth as usize,
            priority: config.io_priority.map_or(0, IoPriority::bits),
            in_kernel: Slab::new(),
            backlog: VecDeque::new(),
        })
    }

    /// Submits the backlog in one system call, completes what has finished, and repeats while that
    /// makes progress. Says whether the kernel has taken all that was submitted.
    fn turn(&mut self) -> bool {
        loop {
            while self.in_kernel.len() < self.depth
                && let Some(read) = self.backlog.pop_front()
            {
                self.push(read);
            }
            if !self.uring.submission().is_empty()
                && let Err(error) = self.uring.submit()
            {
                tracing::debug!(%error, "the ring refused a submission");
            }
            if self.complete_finished() == 0 {
                return self.uring.submission().is_empty();
            }
        }
    }

    fn push(&mut self, read: R) {
        let key = self.in_kernel.insert(read);
        let (fd, offset, buffer) = self.in_kernel[key].target();
        let entry = opcode::Read::new(types::Fd(fd), buffer.as_mut_ptr(), buffer.len() as u32)
            .offset(offset)
            .ioprio(self.priority)
            .build()
            .flags(squeue::Flags::ASYNC)
            .user_data(key as u64);
        // SAFETY: the entry refers to the buffer and the descriptor of a read in the slab, which
        // stay put when the slab grows. Only this entry's completion takes the read out of the
        // slab, and `drop` leaks what the kernel may use of those still in it.
        let pushed = unsafe { self.uring.submission().push(&entry) };
        pushed.expect("the submission queue has room for every read in the slab");
    }

    fn complete_finished(&mut self) -> usize {
        let (mut next, before) = (Vec::new(), self.in_kernel.len());
        for completion in self.uring.completion() {
            let read = self.in_kernel.remove(completion.user_data() as usize);
            read.complete(outcome(completion.result()), &mut next);
        }
        self.backlog.extend(next);
        before - self.in_kernel.len()
    }
}

impl<R: RingRead> Drop for Ring<R> {
    fn drop(&mut self) {
        let deadline = Instant::now() + CLOSING_PATIENCE;
        while !self.in_kernel.is_empty()
            && let Some(left) = deadline.checked_duration_since(Instant::now())
        {
            let timeout = types::Timespec::from(left);
            let args = types::SubmitArgs::new().timespec(&timeout);
            let waited = self.uring.submitter().submit_with_args(1, &args);
            self.complete_finished();
            if waited.is_err_and(|error| error.kind() != io::ErrorKind::Interrupted) {
                break;
            }
        }
        self.in_kernel.drain().map(R::abandon).for_each(mem::forget);
    }
}
