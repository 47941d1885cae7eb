//! One read on its way through a back end, with the buffer that it owns.

use std::{
    any::Any,
    io,
    ops::Range,
    os::fd::{AsRawFd, RawFd},
    path::Path,
    sync::Arc,
};

use syzring_files::buffer::{ALIGNMENT, Buffer};

use super::{Descriptor, RingRead, Threads};

/// How often a read may be interrupted without progress before that counts as a failure.
const MAX_RETRIES: u8 = 16;

/// Whoever wants a [`Read`] done. It says what to read, and is handed the result.
///
/// It must give the same answers for as long as it exists.
pub trait ReadOwner: Sized + Send + 'static {
    /// The part of the file to read.
    fn bytes(&self) -> Range<u64>;

    /// The path under which the file was listed.
    fn path(&self) -> &Arc<Path>;

    /// The open file. There is none if a [`Storage`](super::Storage) does the reading.
    fn descriptor(&self) -> Option<&Arc<Descriptor>>;

    /// The threads on which a read of this file may block.
    fn threads(&self) -> &Threads;

    /// Whether the device has just shown that it takes reads without a wait.
    fn is_device_ready(&self) -> bool;

    /// Takes the filled buffer or the error, and adds to `next` the reads that can start now.
    fn finish(self, buffer: Buffer, result: io::Result<()>, next: &mut Vec<Read<Self>>);
}

/// A read that a back end is to carry out. It may take several system calls, if some of them come
/// back short or are interrupted.
///
/// If it is dropped unfinished, so is its owner, which can then have the bytes read by another
/// thread.
pub struct Read<O> {
    owner: O,
    buffer: Buffer,
    /// How many bytes have been read so far.
    filled: usize,
    /// How often in a row the read has been interrupted without making progress.
    retries: u8,
}

impl<O: ReadOwner> Read<O> {
    pub fn new(owner: O, buffer: Buffer) -> Self {
        let mut read = Read { owner, buffer, filled: 0, retries: 0 };
        read.buffer.reserve(read.len());
        read
    }

    fn len(&self) -> usize {
        let bytes = self.owner.bytes();
        (bytes.end - bytes.start) as usize
    }

    pub fn path(&self) -> Arc<Path> {
        Arc::clone(self.owner.path())
    }

    pub fn threads(&self) -> &Threads {
        self.owner.threads()
    }

    pub fn descriptor(&self) -> Arc<Descriptor> {
        self.owner.descriptor().cloned().expect("only a Storage reads without descriptors")
    }

    /// The offset in the file of the first byte that has not been read yet.
    pub fn offset(&self) -> u64 {
        self.owner.bytes().start + self.filled as u64
    }

    /// The part of the buffer that is still to be filled. For `O_DIRECT` its end is rounded up to
    /// the alignment, and so may lie past the end of the file.
    pub fn unfilled(&mut self) -> &mut [u8] {
        let direct = self.owner.descriptor().is_some_and(|open| open.is_direct());
        let len = if direct { self.len().next_multiple_of(ALIGNMENT) } else { self.len() };
        &mut self.buffer.bytes_mut()[self.filled..len]
    }

    /// Takes the result of one system call, and adds to `next` the reads that should start now.
    ///
    /// If the call came back short or was interrupted, that is this same read again. Otherwise the
    /// read is over, and its owner says which reads take its place.
    pub fn complete(mut self, result: io::Result<usize>, next: &mut Vec<Self>) {
        use io::ErrorKind::{Interrupted, UnexpectedEof, WouldBlock};
        let outcome = match result {
            Ok(0) => Err(io::Error::new(UnexpectedEof, "the file has become shorter")),
            Ok(bytes) if bytes >= self.len() - self.filled => Ok(()),
            Ok(bytes) => {
                (self.filled, self.retries) = (self.filled + bytes, 0);
                return next.push(self);
            }
            Err(e)
                if matches!(e.kind(), Interrupted | WouldBlock) && self.retries < MAX_RETRIES =>
            {
                self.retries += 1;
                return next.push(self);
            }
            Err(error) => Err(error),
        };
        self.owner.finish(self.buffer, outcome, next);
    }
}

// SAFETY: the buffer's memory is on the heap and the owner keeps the descriptor open, so moving the
// read disturbs neither. `abandon` passes both on to its caller.
unsafe impl<O: ReadOwner> RingRead for Read<O> {
    fn target(&mut self) -> (RawFd, u64, &mut [u8]) {
        let descriptor = self.owner.descriptor().expect("a ring reads only open files");
        (descriptor.file().as_raw_fd(), self.offset(), self.unfilled())
    }

    fn starts_at_once(&self) -> bool {
        let is_first_try = (self.filled, self.retries) == (0, 0);
        let is_mapped = self.owner.descriptor().is_some_and(|open| open.has_its_extents());
        is_first_try && is_mapped && self.owner.is_device_ready()
    }

    fn complete(self, result: io::Result<usize>, next: &mut Vec<Self>) {
        Read::complete(self, result, next);
    }

    fn abandon(self) -> Box<dyn Any> {
        Box::new((self.descriptor(), self.buffer))
    }
}
