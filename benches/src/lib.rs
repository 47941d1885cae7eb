//! What the `syzring-bench` program shares with the benchmarks that `cargo bench` runs.

pub mod model;
pub mod walks;
