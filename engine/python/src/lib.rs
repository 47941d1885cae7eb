//! The native half of the Python package. `python/syzring` builds the public interface on it.
//!
//! The engine's threads never take the GIL, so a busy interpreter cannot hold up a read.

mod catalog;
mod columns;
mod errors;
mod fork;
mod position;
mod prober;
mod question;
mod waiting;

#[pyo3::pymodule]
mod _native {
    use std::{fs::File, os::fd::FromRawFd};

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{catalog::Catalog, prober::Prober, question::Question, waiting::Pending};

    #[pymodule_init]
    fn prepare(module: &Bound<'_, PyModule>) -> PyResult<()> {
        log_warnings();
        crate::fork::rehearse(module.py())
    }

    /// Python's `logging` would need the GIL, so the engine's rare warnings go to standard error.
    /// They bypass `io::stderr`, whose lock a forked child could find taken.
    fn log_warnings() {
        // SAFETY: the file is leaked, so it never closes the descriptor.
        let stderr: &File = Box::leak(Box::new(unsafe { File::from_raw_fd(2) }));
        let log =
            tracing_subscriber::fmt().with_writer(move || stderr).without_time().with_ansi(false);
        let _ = log.with_max_level(tracing::Level::WARN).log_internal_errors(false).try_init();
    }
}
