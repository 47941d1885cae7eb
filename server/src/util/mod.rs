//! Small tools that know nothing of chess or of the server.

pub mod descriptors;
pub mod http_client;
pub mod latencies;
pub mod memory;
