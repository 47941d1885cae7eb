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
    #[pymodule_export]
    use crate::{catalog::Catalog, prober::Prober, question::Question, waiting::Pending};

    /// Python's `logging` would need the GIL, so the engine's rare warnings go to standard error.
    #[pymodule_init]
    fn log_warnings() {
        let log =
            tracing_subscriber::fmt().with_writer(std::io::stderr).without_time().with_ansi(false);
        let _ = log.with_max_level(tracing::Level::WARN).log_internal_errors(false).try_init();
    }
}
