//! The default back end: one io_uring for each thread, polled by tokio beside the sockets.
//!
//! A read belongs to the ring from its submission to its completion, whatever becomes of the
//! requests that wanted it. So dropping a request cannot free memory that the kernel holds.

use std::{
    cell::RefCell,
    collections::VecDeque,
    io,
    os::fd::{AsRawFd, RawFd},
    rc::Rc,
    time::{Duration, Instant},
};

use io_uring::{IoUring, opcode, squeue, types};
use slab::Slab;
use tokio::{
    io::{Interest, unix::AsyncFd},
    sync::Notify,
    task::JoinHandle,
};

use super::{Driver, Read};
use crate::{Config, IoPriority};

/// The pause before trying again when the kernel has left work undone.
const RETRY_AFTER: Duration = Duration::from_millis(2);

/// How long closing a ring waits for its reads. The buffers of those still out are leaked.
const CLOSING_PATIENCE: Duration = Duration::from_secs(1);

pub struct RingDriver {
    shared: Rc<Shared>,
    reaper: JoinHandle<()>,
}

struct Shared {
    // Declared first, so that the descriptor leaves epoll before the ring closes it.
    readiness: AsyncFd<RawFd>,
    ring: RefCell<Ring>,
    unsettled: Notify,
}

impl RingDriver {
    pub fn new(config: &Config) -> io::Result<RingDriver> {
        let ring = Ring::new(config)?;
        let fd = ring.uring.as_raw_fd();
        // SAFETY: `Shared` keeps the ring, and so its descriptor, until after `readiness` has gone.
        let readiness = unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }?;
        let shared = Rc::new(Shared { readiness, ring: ring.into(), unsettled: Notify::new() });
        Ok(RingDriver { reaper: tokio::task::spawn_local(reap(Rc::clone(&shared))), shared })
    }
}

impl Driver for RingDriver {
    fn submit(&self, reads: Vec<Read>) {
        let mut ring = self.shared.ring.borrow_mut();
        ring.backlog.extend(reads);
        if !ring.turn() {
            self.shared.unsettled.notify_one();
        }
    }
}

impl Drop for RingDriver {
    fn drop(&mut self) {
        self.reaper.abort();
    }
}

/// Turns the ring whenever it has completions, or was left with work that nothing announces.
async fn reap(shared: Rc<Shared>) {
    loop {
        let retry = async {
            shared.unsettled.notified().await;
            tokio::time::sleep(RETRY_AFTER).await;
        };
        tokio::select! {
            ready = shared.readiness.readable() => match ready {
                Ok(mut ready) => ready.clear_ready(),
                Err(_runtime_ending) => return,
            },
            () = retry => {}
        }
        if !shared.ring.borrow_mut().turn() {
            shared.unsettled.notify_one();
        }
    }
}

/// Lets `reads` block in the kernel at once, on this thread's rings.
///
/// A read that cannot be done without waiting goes to an io-wq worker; on Linux 6.1 every read
/// of a RAID does. By default there are four for each CPU, which would silently cap the disks.
pub fn allow_workers(uring: &IoUring, reads: u32) {
    if let Err(error) = uring.submitter().register_iowq_max_workers(&mut [reads, 0]) {
        tracing::warn!(%error, "cannot raise the kernel's limit on concurrent ring reads");
    }
}

struct Ring {
    uring: IoUring,
    depth: usize,
    priority: u16,
    flags: squeue::Flags,
    /// What the kernel has, or is about to, keyed by `user_data`.
    in_kernel: Slab<Read>,
    /// Reads beyond the ring's depth. The devices' limits bound it.
    backlog: VecDeque<Read>,
}

impl Ring {
    fn new(config: &Config) -> io::Result<Ring> {
        // From 6.1 on, completions can wait for us instead of interrupting the thread.
        let deferred = IoUring::builder()
            .setup_single_issuer()
            .setup_defer_taskrun()
            .setup_taskrun_flag()
            .build(config.ring_depth);
        let uring = deferred.or_else(|_| IoUring::new(config.ring_depth))?;
        allow_workers(&uring, config.ring_depth);
        Ok(Ring {
            uring,
            depth: config.ring_depth as usize,
            priority: config.io_priority.map_or(0, IoPriority::bits),
            // A buffered read's inline attempt can wait for the disk after all, to find the file's
            // extents or for room in the device's queue. After a failed peek it is also pointless.
            flags: if config.direct { squeue::Flags::empty() } else { squeue::Flags::ASYNC },
            in_kernel: Slab::new(),
            backlog: VecDeque::new(),
        })
    }

    /// Submits the backlog in one system call, completes what has finished, and repeats while that
    /// makes progress. Says whether the ring's descriptor will announce whatever happens next.
    fn turn(&mut self) -> bool {
        loop {
            while self.in_kernel.len() < self.depth
                && let Some(read) = self.backlog.pop_front()
            {
                self.push(read);
            }
            if self.has_kernel_work()
                && let Err(error) = self.uring.submit()
            {
                tracing::debug!(%error, "the ring refused a submission");
            }
            if self.complete_finished() == 0 {
                return !self.has_kernel_work();
            }
        }
    }

    /// The kernel's flag for deferred completions is a hint: a race can leave it set with nothing
    /// to do, and entering the ring does not clear it then.
    fn has_kernel_work(&mut self) -> bool {
        let submissions = self.uring.submission();
        !submissions.is_empty() || (submissions.taskrun() && !self.in_kernel.is_empty())
    }

    fn push(&mut self, read: Read) {
        let key = self.in_kernel.insert(read);
        let read = &mut self.in_kernel[key];
        let (fd, offset) = (types::Fd(read.descriptor().file().as_raw_fd()), read.offset());
        let buffer = read.unfilled();
        let entry = opcode::Read::new(fd, buffer.as_mut_ptr(), buffer.len() as u32)
            .offset(offset)
            .ioprio(self.priority)
            .build()
            .flags(self.flags)
            .user_data(key as u64);
        // SAFETY: the entry refers to the buffer and the descriptor that the slab's `Read` owns.
        // The buffer is on the heap, so it stays put when the slab grows. Only this entry's
        // completion takes the read out of the slab, and `drop` leaks the buffers still in it.
        let pushed = unsafe { self.uring.submission().push(&entry) };
        pushed.expect("the submission queue has room for every read in the slab");
    }

    fn complete_finished(&mut self) -> usize {
        let (mut next, before) = (Vec::new(), self.in_kernel.len());
        for completion in self.uring.completion() {
            let code = completion.result();
            let result = usize::try_from(code).map_err(|_| io::Error::from_raw_os_error(-code));
            self.in_kernel.remove(completion.user_data() as usize).complete(result, &mut next);
        }
        self.backlog.extend(next);
        before - self.in_kernel.len()
    }
}

impl Drop for Ring {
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
        self.in_kernel.drain().for_each(Read::abandon);
    }
}
