//! A Syzygy chess tablebase probe engine on io_uring.
//!
//! All the lookups of one question advance together, so their reads reach the disks together.
//! A lookup whose bytes are cached makes no system call.
//!
//! ```no_run
//! use syzring_engine::{Catalog, Config, Scope, Tablebase, Variant};
//! use syzring_engine::shakmaty::{CastlingMode, Chess, fen::Fen};
//!
//! let mut catalog = Catalog::new();
//! catalog.add_folder(Variant::Standard, "/srv/syzygy")?;
//! let engine = Tablebase::new(catalog, Config::default())?.spawn(2)?;
//!
//! let fen: Fen = "8/8/8/8/8/4k3/8/5K1Q w - - 0 1".parse()?;
//! let position: Chess = fen.into_position(CastlingMode::Standard)?;
//! let report = engine.probe(&position, Scope::FULL).wait()?; // or `.await`
//! println!("{} is best: {}", report.moves[0].san, report.position.category);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! There are three ways in:
//!
//! - [`Tablebase::spawn`] gives an [`Engine`], a handle to threads of its own.
//! - [`Tablebase::local`] gives a [`LocalEngine`] on your thread, under tokio or tokio-uring.
//! - [`Tablebase::with_storage`] makes either of them read from your [`Storage`].

mod catalog;
mod config;
mod error;
#[cfg(feature = "internals")]
mod generate;
mod handle;
#[cfg(feature = "internals")]
mod inspect;
mod io;
mod local;
mod probe;
mod ranking;
mod report;
mod request;
mod seal;
mod statistics;
mod store;
mod table;
mod tablebase;
mod value;
mod variant;
#[cfg(feature = "internals")]
mod write;

pub use catalog::{Catalog, Gap, Scan};
pub use config::{Backend, Config, IoPriority, Speculate};
pub use error::{CatalogError, ParseSettingError, ProbeError, SetupError};
pub use handle::{Call, Engine};
pub use io::Storage;
pub use local::LocalEngine;
pub use ranking::Category;
pub use report::{Evaluation, Mainline, MoveReport, Report, Scope, Step, Uncovered};
pub use request::Request;
pub use shakmaty;
pub use statistics::{Cost, Damage, DeviceStatistics, ReadTrace, Statistics};
pub use table::{Purpose, TableName};
pub use tablebase::Tablebase;
pub use value::{Dtz, Metric, Wdl};
pub use variant::{TablePosition, Variant};

/// What only syzring's own commands, tests and benchmarks need. It may change in any release.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    pub use crate::table::checksum;

    /// Real 3-piece tables, solved on the spot.
    pub mod generate {
        pub use crate::generate::{lacks_any, three_piece_tables};
    }

    /// The format of checksum files.
    pub mod seal {
        pub use crate::{seal::*, store::SEGMENT_BYTES};
    }

    /// The table writer.
    pub mod write {
        pub use crate::write::*;
    }

    pub use crate::{
        catalog::{Files, Listing, reachable},
        inspect::*,
        io::{check_backend, hides_its_cache},
        table::{Encoding, Material, is_table_size},
        tablebase::check_settings,
    };
}
