//! The engine's view of sysfs, which the metrics, `doctor` and the benchmarks share.

pub use syzring_engine::internals::disks::{BlockDevice, DiskStat, Stack, device_number};
