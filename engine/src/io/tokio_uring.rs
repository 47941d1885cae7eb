//! The back end on the ring of the thread's tokio-uring runtime, with a task for each read.
//!
//! It builds its own entries, because tokio-uring's file reads lack `IOSQE_ASYNC` and so can hold
//! up the thread, as [the ring](super::ring) explains.

use std::{any::Any, cell::RefCell, io, mem};

use io_uring_06::{cqueue, opcode, squeue, types};
use tokio_uring::{OneshotOutputTransform, UnsubmittedOneshot};

use super::{Driver, RingRead, outcome, ring};
use crate::config::Config;

thread_local! {
    /// What the kernel may still use of the reads whose tasks were dropped. A runtime that ends
    /// waits for its reads, but tokio-uring 0.5 frees what it holds for them before it waits.
    static ABANDONED: RefCell<Vec<Box<dyn Any>>> = const { RefCell::new(Vec::new()) };
}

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
        // tokio-uring hides its ring, but all rings of a thread share one pool of kernel workers.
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

/// Completes a read, and gives those that follow from it.
async fn perform<R: RingRead>(mut read: R) -> Vec<R> {
    let (fd, offset, buffer) = read.target();
    let entry = opcode::Read::new(types::Fd(fd), buffer.as_mut_ptr(), buffer.len() as u32)
        .offset(offset)
        .build()
        .flags(squeue::Flags::ASYNC);
    // This is as unsafe as pushing to a ring. It is sound because `InKernel` keeps the buffer and
    // the descriptor until the completion, or else for longer than the runtime lives.
    let mut in_kernel = InKernel(Some(read));
    let result = UnsubmittedOneshot::new((), BytesRead, entry).submit().await;
    let mut next = Vec::new();
    if let Some(read) = in_kernel.0.take() {
        read.complete(result, &mut next);
    }
    next
}

struct InKernel<R: RingRead>(Option<R>);

impl<R: RingRead> Drop for InKernel<R> {
    fn drop(&mut self) {
        let mut kept = self.0.take().map(R::abandon);
        let _ = ABANDONED.try_with(|abandoned| abandoned.borrow_mut().extend(kept.take()));
        // It is still here only if the thread is ending and its list has gone.
        mem::forget(kept);
    }
}

struct BytesRead;

impl OneshotOutputTransform for BytesRead {
    type Output = io::Result<usize>;
    type StoredData = ();

    fn transform_oneshot_output(self, (): (), completion: cqueue::Entry) -> io::Result<usize> {
        outcome(completion.result())
    }
}
