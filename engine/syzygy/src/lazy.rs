//! A lazy value that survives a `fork`. A child would wait for ever for a `LazyLock` that another
//! thread of its parent was filling.

use std::ops::Deref;

use once_cell::race::OnceBox;

/// A static that is computed at its first use. Threads that come together each compute it, and one
/// result is kept.
pub struct Lazy<T> {
    value: OnceBox<T>,
    compute: fn() -> T,
}

impl<T> Lazy<T> {
    pub const fn new(compute: fn() -> T) -> Lazy<T> {
        Lazy { value: OnceBox::new(), compute }
    }
}

impl<T> Deref for Lazy<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value.get_or_init(|| Box::new((self.compute)()))
    }
}
