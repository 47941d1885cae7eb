//! A lock that survives a `fork`.
//!
//! A forked child has only the thread that forked, and whatever the others held stays held. The child
//! can abandon its parent's engine and start another, but it cannot replace a static. So nothing in
//! the engine waits for a static: not for a `Once` or a `LazyLock`, nor for the table in which all of
//! parking_lot's locks queue their threads.

use std::sync::{self, MutexGuard, PoisonError, TryLockError};

/// The standard mutex, whose threads queue in the kernel, without its poisoning.
#[derive(Debug, Default)]
pub struct Mutex<T>(sync::Mutex<T>);

impl<T> Mutex<T> {
    pub fn new(value: T) -> Mutex<T> {
        Mutex(sync::Mutex::new(value))
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        match self.0.try_lock() {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}
