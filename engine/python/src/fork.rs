//! What a forked child inherits.

use std::{mem, ops::Deref, process};

use pyo3::{prelude::*, types::PyList};

use crate::{
    errors::Failure,
    position::{Detail, Rules},
};

/// Has pyo3 look up, at the import, each name and type that it keeps in a static.
///
/// A thread that is first to need one locks it and lets go of the GIL. If another thread forked just
/// then, the child would wait for that lock for ever.
pub fn rehearse(py: Python<'_>) -> PyResult<()> {
    let (rules, board) = (Rules::named("chess")?, py.import("chess")?.getattr("Board")?);
    let (full, empty) = (board.call0()?, board.call1((py.None(),))?);
    rules.position(&full, Detail::Game)?;
    let failures =
        [empty, py.None().into_bound(py)].map(|it| rules.position(&it, Detail::Game).err());
    for failure in failures.into_iter().flatten().chain([Failure::SuicidePawns]) {
        PyErr::from(failure).value(py);
    }
    let _ = PyList::empty(py).try_iter()?.size_hint();
    Ok(())
}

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
