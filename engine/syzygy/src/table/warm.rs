//! Asking the processor for memory ahead of its use.

/// Has the processor start to fetch these items into its cache, and goes on without waiting.
#[inline]
pub fn warm<T>(items: &[T]) {
    for line in
        (0..size_of_val(items).div_ceil(64)).map(|line| items.as_ptr().wrapping_byte_add(64 * line))
    {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 processor has this instruction, and it changes nothing.
        unsafe {
            use std::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
            _mm_prefetch::<_MM_HINT_T0>(line.cast());
        }
        let _ = line;
    }
}
