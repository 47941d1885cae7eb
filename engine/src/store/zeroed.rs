//! A large array that starts as zeros and costs memory only where it is used.

use std::{io, marker::PhantomData, ops::Deref};

use memmap2::{Advice, MmapOptions, MmapRaw};

/// A type that can be an item of a [`Zeroed`] array.
///
/// # Safety
///
/// All-zero bytes must be a valid value of the type. It must not need dropping, and its alignment
/// must not exceed a page.
pub unsafe trait Zeroable: Sync {}

/// An array in an anonymous memory map, whose pages the kernel provides when they are first
/// touched.
pub struct Zeroed<T> {
    map: MmapRaw,
    len: usize,
    items: PhantomData<T>,
}

impl<T: Zeroable> Zeroed<T> {
    pub fn new(len: usize) -> io::Result<Zeroed<T>> {
        let bytes = len.checked_mul(size_of::<T>()).ok_or(io::ErrorKind::OutOfMemory)?;
        let map = MmapOptions::new().len(bytes.max(1)).map_anon()?;
        Ok(Zeroed { map: map.into(), len, items: PhantomData })
    }
}

impl<T> Zeroed<T> {
    /// Asks for huge pages from now on. Lookups land all over the array, and with small pages most
    /// would miss the TLB.
    pub fn use_huge_pages(&self) {
        let _ = self.map.advise(Advice::HugePage);
    }

    /// The same for the pages that it has already. This blocks while they are copied.
    pub fn move_to_huge_pages(&self) {
        /// It came with Linux 6.1. Before that, the kernel gets round to it by itself.
        const MADV_COLLAPSE: libc::c_int = 25;
        self.use_huge_pages();
        // SAFETY: the range is our own map, and its contents stay as they are.
        unsafe { libc::madvise(self.map.as_mut_ptr().cast(), self.map.len(), MADV_COLLAPSE) };
    }

    /// Has the kernel provide the memory of the first `len` items now. If the kernel refuses, the
    /// rest is provided on first use as usual.
    pub fn prefault(&self, len: usize) {
        // Work in small steps, because no other thread of the process can map memory while one is
        // under way.
        const STEP_BYTES: usize = 2 << 20;
        self.use_huge_pages();
        let bytes = len.min(self.len) * size_of::<T>();
        let _ = (0..bytes).step_by(STEP_BYTES).try_for_each(|start| {
            self.map.advise_range(Advice::PopulateWrite, start, STEP_BYTES.min(bytes - start))
        });
    }
}

impl<T: Zeroable> Deref for Zeroed<T> {
    type Target = [T];

    #[inline]
    fn deref(&self) -> &[T] {
        // SAFETY: the map is private, writable, page-aligned, long enough and lives as long as
        // `self`. It started as zeros, which is a valid `T`, and is reached only through this slice.
        unsafe { std::slice::from_raw_parts(self.map.as_mut_ptr().cast(), self.len) }
    }
}
