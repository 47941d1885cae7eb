//! What a forked child inherits.

use std::{mem, ops::Deref, process};

/// Holds something that other threads share. A forked child lacks those threads, which may have
/// held locks, so it leaks the value instead of dropping it.
pub struct LeakedByForks<T> {
    value: Option<T>,
    process: u32,
}

impl<T> LeakedByForks<T> {
    pub fn new(value: T) -> LeakedByForks<T> {
        LeakedByForks { value: Some(value), process: process::id() }
    }
}

impl<T> Deref for LeakedByForks<T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        self.value.as_ref().expect("only the destructor takes the value")
    }
}

impl<T> Drop for LeakedByForks<T> {
    fn drop(&mut self) {
        if self.process != process::id() {
            mem::forget(self.value.take());
        }
    }
}
