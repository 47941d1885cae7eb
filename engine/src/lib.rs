//! A Syzygy chess tablebase probe engine on io_uring.

#[cfg(feature = "internals")]
mod generate;
mod table;
mod value;
mod variant;
#[cfg(feature = "internals")]
mod write;

pub use table::TableName;
pub use value::{Dtz, Metric, Wdl};
pub use variant::{TablePosition, Variant};

/// What only syzring's own commands, tests and benchmarks need. It may change in any release.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::table::checksum;

    /// Real 3-piece tables, solved on the spot.
    pub mod generate {
        pub use crate::generate::three_piece_tables;
    }

    /// The table writer.
    pub mod write {
        pub use crate::write::*;
    }

    pub use crate::table::{Encoding, Material};
}
