//! A Syzygy chess tablebase probe engine on io_uring.

mod table;
mod value;
mod variant;

pub use table::TableName;
pub use value::{Dtz, Metric, Wdl};
pub use variant::{TablePosition, Variant};

/// What only syzring's own commands, tests and benchmarks need. It may change in any release.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::table::{Encoding, Material};
}
