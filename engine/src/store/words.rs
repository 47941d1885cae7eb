//! Copying bytes into memory that other threads may be reading.

use std::sync::atomic::AtomicU64;

/// Stores the whole little-endian words of `bytes`, as far as `words` has room, in relaxed order.
///
/// A loop of stores would first fetch each line that it overwrites, which a string copy does not.
#[cfg(target_arch = "x86_64")]
pub fn store_words(words: &[AtomicU64], bytes: &[u8]) {
    let count = words.len().min(bytes.len() / 8);
    // SAFETY: both slices have `count` words, and atomics may be written through a shared reference.
    // The instruction stores each word whole, as a relaxed store does. The processor may reorder
    // those stores among themselves, but not with any before or after the instruction.
    unsafe {
        std::arch::asm!(
            "rep movsq",
            inout("rdi") words.as_ptr() => _,
            inout("rsi") bytes.as_ptr() => _,
            inout("rcx") count => _,
            options(nostack, preserves_flags),
        );
    }
}

#[cfg(not(target_arch = "x86_64"))]
pub fn store_words(words: &[AtomicU64], bytes: &[u8]) {
    for (word, bytes) in words.iter().zip(bytes.as_chunks().0) {
        word.store(u64::from_le_bytes(*bytes), std::sync::atomic::Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stops_at_the_last_whole_word_of_either_side() {
        let stored = |room: usize, bytes: &[u8]| {
            let words = [7, 7, 7].map(AtomicU64::new);
            store_words(&words[..room], bytes);
            words.map(AtomicU64::into_inner)
        };
        let bytes = [1u64, 2, 3].map(u64::to_le_bytes).concat();
        assert_eq!([stored(3, &bytes[..15]), stored(2, &bytes)], [[1, 7, 7], [1, 2, 7]]);
    }
}
