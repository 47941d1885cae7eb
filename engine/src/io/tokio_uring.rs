//! The back end that uses the ring of the thread's tokio-uring runtime, with a task for each read.
//!
//! It builds its own submission entries, because tokio-uring's file reads are not marked
//! `IOSQE_ASYNC` and so can block the thread. [`super::ring`] explains why.

use std::{any::Any, cell::RefCell, io, mem};

use io_uring_06::{cqueue, opcode, squeue, types};
use tokio_uring::{OneshotOutputTransform, UnsubmittedOneshot};

use super::{Driver, RingRead, outcome, ring};
use crate::config::Config;

thread_local! {
    /// The buffers and descriptors of reads whose tasks were dropped while the read was in flight.
    ///
    /// A runtime that shuts down does wait for its reads. But tokio-uring 0.5 frees the data that
    /// it holds for them before it waits, so we keep ours here until the runtime has gone.
    static ABANDONED: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

/// Runs `work` in a new tokio-uring runtime. Once that has shut down, frees what its abandoned
/// reads left behind.
pub fn block_on<T>(config: &Config, work: impl Future<Output = T>) -> io::Result<T> {
    let of_other_runtimes = ABANDONED.with_borrow(Vec::len);
    let runtime = tokio_uring::Runtime::new(tokio_uring::builder().entries(config.ring_depth))?;
    let output = runtime.block_on(work);
    drop(runtime);
    ABANDONED.with_borrow_mut(|abandoned| abandoned.truncate(of_other_runtimes));
    Ok(output)
}

pub struct TokioUringDriver(());

impl TokioUringDriver {
    pub fn new(config: &Config) -> TokioUringDriver {
        // tokio-uring does not expose its ring. But all rings of a thread share one pool of kernel
        // workers, so a temporary ring can raise the limit for it.
        if let Ok(scratch) = io_uring::IoUring::new(1) {
            ring::allow_workers(&scratch, config.ring_depth);
        }
        TokioUringDriver(())
    }
}

impl<R: RingRead> Driver<R> for TokioUringDriver {
    fn submit(&self, reads: Vec<R>) {
        for read in reads {
            tokio::task::spawn_local(async { TokioUringDriver(()).submit(perform(read).await) });
        }
    }
}

/// Carries out and completes a read, and returns the reads that should start next.
async fn perform<R: RingRead>(mut read: R) -> Vec<R> {
    let (fd, offset, buffer) = read.target();
    let entry = opcode::Read::new(types::Fd(fd), buffer.as_mut_ptr(), buffer.len() as u32)
        .offset(offset)
        .build()
        .flags(squeue::Flags::ASYNC);
    // Although tokio-uring does not mark it `unsafe`, submitting a raw entry lends our buffer and
    // descriptor to the kernel. That is sound because `InKernel` keeps both until the read
    // completes or, if this task is dropped first, until the runtime has gone.
    let mut in_kernel = InKernel(Some(read));
    let result = UnsubmittedOneshot::new((), BytesRead, entry).submit().await;
    let mut next = Vec::new();
    if let Some(read) = in_kernel.0.take() {
        read.complete(result, &mut next);
    }
    next
}

/// Holds a read while it is in flight. If it is dropped meanwhile, it moves what the kernel may
/// still use to `ABANDONED`.
struct InKernel<R: RingRead>(Option<R>);

impl<R: RingRead> Drop for InKernel<R> {
    fn drop(&mut self) {
        let mut kept = self.0.take().map(R::abandon);
        let _ = ABANDONED.try_with(|abandoned| abandoned.borrow_mut().extend(kept.take()));
        // If the thread is ending and its list has already been destroyed, all we can do is leak.
        mem::forget(kept);
    }
}

/// Tells tokio-uring how to turn a completion into a result.
struct BytesRead;

impl OneshotOutputTransform for BytesRead {
    type Output = io::Result<usize>;
    type StoredData = ();

    fn transform_oneshot_output(self, (): (), completion: cqueue::Entry) -> io::Result<usize> {
        outcome(completion.result())
    }
}
