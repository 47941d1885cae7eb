//! Memory for direct reads.

/// `O_DIRECT` needs addresses, offsets and lengths that are multiples of the device's block size.
pub const ALIGNMENT: usize = 4096;

/// Memory that is aligned for `O_DIRECT`. It is on the heap, so it stays in place when this value
/// moves.
#[derive(Default)]
pub struct Buffer {
    memory: Vec<u8>,
    /// Where the aligned part of `memory` begins.
    start: usize,
}

impl Buffer {
    /// Makes room for at least `len` bytes, and returns all the room there is. If the buffer has to
    /// grow, its contents are lost.
    pub fn reserve(&mut self, len: usize) -> &mut [u8] {
        let needed = len.next_multiple_of(ALIGNMENT) + ALIGNMENT;
        if self.memory.len() < needed {
            self.memory = vec![0; needed];
            self.start = self.memory.as_ptr().addr().wrapping_neg() % ALIGNMENT;
        }
        &mut self.memory[self.start..]
    }

    /// All the room there is.
    pub fn bytes(&self) -> &[u8] {
        &self.memory[self.start..]
    }

    pub fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..]
    }
}
