//! Small tools that know nothing of chess or of the server.

pub mod descriptors;
pub mod latencies;
