//! The default back end: one io_uring for each thread, which tokio polls along with the sockets.
//!
//! It needs only what Linux has promised since 5.15. The kernel posts completions without our having
//! to call `io_uring_enter`, and announces each of them on an eventfd, which is what tokio watches.
//!
//! A read is marked `IOSQE_ASYNC`, which sends it straight to one of the kernel's worker threads.
//! Without that flag the kernel starts the read on our thread, and even that can wait for a disk:
//! ext4 may have to fetch the block that maps the file's offsets to the disk, and the disk's queue may
//! be full. But that other thread costs more than a read from flash. So the flag is left out where the
//! map is in memory and the disk [has just shown room](RingRead::starts_at_once).
//!
//! The ring owns a read, and so its buffer, from submission to completion, whatever becomes of the
//! requests that wanted it. Dropping a request therefore cannot free memory that the kernel is
//! writing to.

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

/// How long a ring that is being dropped waits for its reads. If some are still in flight after
/// that, their buffers and descriptors are leaked, since the kernel may yet use them.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(1);

pub struct RingDriver<R: RingRead> {
    shared: Rc<Shared<R>>,
    /// The task that runs [`watch_completions`].
    watcher: JoinHandle<()>,
}

/// What the driver shares with its watcher task.
struct Shared<R: RingRead> {
    ring: RefCell<Ring<R>>,
    /// The eventfd that is readable when the ring has posted completions.
    completions: AsyncFd<OwnedFd>,
    /// Tells the watcher that the kernel refused a submission, which must be tried again.
    refused: Notify,
}

impl<R: RingRead> RingDriver<R> {
    pub fn new(config: &Config) -> io::Result<RingDriver<R>> {
        let ring = Ring::new(config)?;
        let event = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        ring.uring.submitter().register_eventfd(event.as_raw_fd())?;
        // SAFETY: the `AsyncFd` owns the descriptor, so it stays open for as long as it is
        // registered.
        let completions = unsafe { AsyncFd::register_with_interest(event, Interest::READABLE) }?;
        let shared = Rc::new(Shared { ring: ring.into(), completions, refused: Notify::new() });
        Ok(RingDriver {
            watcher: tokio::task::spawn_local(watch_completions(Rc::clone(&shared))),
            shared,
        })
    }
}

impl<R: RingRead> Driver<R> for RingDriver<R> {
    fn submit(&self, reads: Vec<R>) {
        self.shared.ring.borrow_mut().backlog.extend(reads);
        self.shared.advance();
    }
}

impl<R: RingRead> Drop for RingDriver<R> {
    fn drop(&mut self) {
        self.watcher.abort();
    }
}

impl<R: RingRead> Shared<R> {
    fn advance(&self) {
        if !self.ring.borrow_mut().advance() {
            self.refused.notify_one();
        }
    }
}

/// Advances the ring whenever it has completions, and shortly after the kernel has refused a
/// submission.
async fn watch_completions<R: RingRead>(shared: Rc<Shared<R>>) {
    loop {
        let retry = async {
            shared.refused.notified().await;
            tokio::time::sleep(RETRY_AFTER).await;
        };
        tokio::select! {
            ready = shared.completions.readable() => {
                let Ok(mut ready) = ready else { return };
                // Do this before looking at the ring, so that no completion is missed. The eventfd need
                // not be read, since epoll reports each write to it as an edge.
                ready.clear_ready();
            }
            () = retry => {}
        }
        shared.advance();
    }
}

/// Allows this thread's rings to have up to `reads` reads blocked in the kernel at once.
///
/// Each read through the page cache occupies one of the kernel's io-wq worker threads until it
/// ends. By default the kernel allows four of those for each CPU, which would silently limit how
/// many reads reach the disks together.
pub fn allow_workers(uring: &IoUring, reads: u32) {
    if let Err(error) = uring.submitter().register_iowq_max_workers(&mut [reads, 0]) {
        tracing::warn!(%error, "cannot raise the kernel's limit on concurrent ring reads");
    }
}

struct Ring<R: RingRead> {
    uring: IoUring,
    depth: usize,
    priority: u16,
    /// The reads that are in the submission queue or in flight. A read's key is its `user_data`.
    in_kernel: Slab<R>,
    /// The reads that wait for room in the ring. Their number is bounded, because each device
    /// limits how many reads it lets start.
    backlog: VecDeque<R>,
}

impl<R: RingRead> Ring<R> {
    fn new(config: &Config) -> io::Result<Ring<R>> {
        // From Linux 5.19 on, a completion need not interrupt a thread that is busy.
        let patient = IoUring::builder().setup_coop_taskrun().build(config.ring_depth);
        let uring = patient.or_else(|_| IoUring::new(config.ring_depth))?;
        allow_workers(&uring, config.ring_depth);
        Ok(Ring {
            uring,
            depth: config.ring_depth as usize,
            priority: config.io_priority.map_or(0, IoPriority::bits),
            in_kernel: Slab::new(),
            backlog: VecDeque::new(),
        })
    }

    /// Submits as much of the backlog as fits in one system call, and completes the reads that have
    /// ended. Completing reads makes room and yields new ones, so this repeats until none has
    /// ended.
    ///
    /// Returns false if the kernel left some entries in the submission queue.
    fn advance(&mut self) -> bool {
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
        let flags =
            if read.starts_at_once() { squeue::Flags::empty() } else { squeue::Flags::ASYNC };
        let key = self.in_kernel.insert(read);
        let (fd, offset, buffer) = self.in_kernel[key].target();
        let entry = opcode::Read::new(types::Fd(fd), buffer.as_mut_ptr(), buffer.len() as u32)
            .offset(offset)
            .ioprio(self.priority)
            .build()
            .flags(flags)
            .user_data(key as u64);
        // SAFETY: the entry refers to the buffer and the descriptor of a read in the slab, which
        // stay put when the slab grows. Only this entry's completion takes the read out of the
        // slab, and `drop` leaks what the kernel may use of those still in it.
        let pushed = unsafe { self.uring.submission().push(&entry) };
        pushed.expect("the submission queue has room for every read in the slab");
    }

    /// Completes the reads that have ended, adds the reads that follow from them to the backlog,
    /// and returns how many had ended.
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
        let deadline = Instant::now() + CLOSE_TIMEOUT;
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
