//! One read on its way through a back end, with the buffer that it owns.

use std::{
    any::Any,
    io,
    ops::Range,
    os::fd::{AsRawFd, RawFd},
    path::Path,
    sync::Arc,
};

use super::{Descriptor, RingRead, Threads};

/// `O_DIRECT` needs addresses, offsets and lengths that are multiples of the device's block.
const ALIGNMENT: usize = 4096;

/// How often a read may be interrupted without progress before that counts as a failure.
const MAX_RETRIES: u8 = 16;

/// Aligned memory that stays in place when the value moves.
#[derive(Default)]
pub struct Buffer {
    memory: Vec<u8>,
    start: usize,
}

impl Buffer {
    /// Makes room for at least `len` bytes, and gives all the room.
    pub fn reserve(&mut self, len: usize) -> &mut [u8] {
        let needed = len.next_multiple_of(ALIGNMENT) + ALIGNMENT;
        if self.memory.len() < needed {
            self.memory = vec![0; needed];
            self.start = self.memory.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        }
        &mut self.memory[self.start..]
    }

    pub fn bytes(&self) -> &[u8] {
        &self.memory[self.start..]
    }
}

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

    /// Takes the filled buffer or the error, and adds to `next` the reads that can start now.
    fn finish(self, buffer: Buffer, result: io::Result<()>, next: &mut Vec<Read<Self>>);
}

/// A read that has been admitted. If it is dropped unfinished, another thread takes it over.
pub struct Read<O> {
    owner: O,
    buffer: Buffer,
    filled: usize,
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

    /// Where in the file the bytes still lacking start.
    pub fn offset(&self) -> u64 {
        self.owner.bytes().start + self.filled as u64
    }

    /// Where they go.
    pub fn unfilled(&mut self) -> &mut [u8] {
        let direct = self.owner.descriptor().is_some_and(|open| open.is_direct());
        let len = if direct { self.len().next_multiple_of(ALIGNMENT) } else { self.len() };
        &mut self.buffer.memory[self.buffer.start..][self.filled..len]
    }

    /// Takes the count of bytes read. Adds to `next` what must be read now: the rest of this read
    /// if it came back short, or else those that it makes room for.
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

// SAFETY: the buffer's memory is on the heap and the owner holds the descriptor. Both go to whoever
// abandons the read.
unsafe impl<O: ReadOwner> RingRead for Read<O> {
    fn target(&mut self) -> (RawFd, u64, &mut [u8]) {
        (self.descriptor().file().as_raw_fd(), self.offset(), self.unfilled())
    }

    fn complete(self, result: io::Result<usize>, next: &mut Vec<Self>) {
        Read::complete(self, result, next);
    }

    fn abandon(self) -> Box<dyn Any> {
        Box::new((self.descriptor(), self.buffer))
    }
}
