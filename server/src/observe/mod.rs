//! What the server tells its operator: the log, the access log and the metrics.

pub mod access_log;
pub mod log;
pub mod metrics;
