//! The `pread` and `mmap` back ends, which read on each device's pool of threads.

use super::{Driver, Read, ReadOwner};

/// Hands each read to the pool of its file's device.
pub struct ThreadDriver;

impl<O: ReadOwner> Driver<Read<O>> for ThreadDriver {
    fn submit(&self, mut reads: Vec<Read<O>>) {
        // A read that gets no thread fails at once, which lets further reads start.
        while !reads.is_empty() {
            for read in std::mem::take(&mut reads) {
                let threads = read.threads().clone();
                if let Err((read, error)) = threads.run_with(read, read_blocking) {
                    read.complete(Err(error), &mut reads);
                }
            }
        }
    }

    fn is_pool(&self) -> bool {
        true
    }
}

/// Carries out a read on this thread. If completing it yields further reads, the thread keeps one
/// of them for itself, which saves waking another thread.
fn read_blocking<O: ReadOwner>(first: Read<O>) {
    let mut current = Some(first);
    while let Some(mut read) = current {
        let result = read.descriptor().read_at(read.offset(), read.unfilled());
        let mut next = Vec::new();
        read.complete(result, &mut next);
        current = next.pop();
        ThreadDriver.submit(next);
    }
}
