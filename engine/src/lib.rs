//! A Syzygy chess tablebase probe engine on io_uring.
//!
//! All the lookups of one question advance together, so their reads reach the disks together.
//! A lookup whose bytes are cached makes no system call.
//!
//! ```no_run
//! use syzring_engine::{Prober, Scope, Wait, fen, shakmaty::Chess};
//!
//! let prober = Prober::open("/srv/syzygy")?;
//! let position: Chess = fen::position("8/8/8/8/8/4k3/8/5K1Q w - - 0 1")?;
//!
//! let report = prober.probe(&position, Scope::FULL, Wait::Forever)?;
//! println!("{} is best: {}", report.moves[0].san, report.position.category);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! These are the ways in:
//!
//! - A [`Prober`] takes plain calls from any thread, and need not [wait](Wait) for a disk.
//! - [`Tablebase::spawn`] gives an [`Engine`], a handle to threads of its own. Await its answers on
//!   any runtime, for one position or [for many](Engine::wdl_all).
//! - [`Tablebase::local`] gives a [`LocalEngine`] on your thread, under tokio or tokio-uring.
//! - [`Tablebase::with_storage`] makes any of them read from your [`Storage`].
//!
//! Tables are checked without being asked, so a damaged one gives errors and not values:
//! see [`Config::trust`].
//!
//! With the feature `remote`, a `Network` lists and reads tables on a web mirror or in an S3 bucket.
//! A [`DiskCache`] keeps what was read from those, or from slow local disks.

// Each module imports only from those before it in this order, which `tests/layout.rs` checks:
// table, fen, error, probe, disk_cache, catalog, remote, schedule, config, io, verify, store, request, api.
mod api;
mod catalog;
mod config;
mod disk_cache;
mod error;
pub mod fen;
mod io;
mod probe;
#[cfg(feature = "remote")]
mod remote;
mod request;
mod schedule;
mod store;
mod sync;
mod table;
mod verify;

pub use api::{Bulk, Call, Engine, LocalEngine, Prober, Tablebase, Wait};
pub use catalog::{Catalog, Gap, Scan};
pub use config::{Backend, Config, IoPriority, Speculate};
pub use disk_cache::{DiskCache, DiskCacheStatistics};
pub use error::{CatalogError, ParseSettingError, ProbeError, SetupError};
pub use io::Storage;
pub use probe::{Category, Evaluation, Mainline, MoveReport, Report, Scope, Step, Uncovered};
#[cfg(feature = "remote")]
pub use remote::{Network, NetworkConfig, RemoteFolder};
pub use request::{Cost, ReadTrace, Request};
pub use schedule::Order;
pub use shakmaty;
pub use store::{Damage, DeviceStatistics, RemoteStatistics, Statistics};
pub use table::{Dtz, Metric, Probeable, Purpose, TableName, TablePosition, Variant, Wdl};

/// What only syzring's own commands need. It may change in any release.
///
/// The server takes only its view of the disks from here, and answers through the public interface.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    // For `doctor`: what the system allows.
    pub use crate::{
        api::check_settings,
        io::{check_backend, hides_its_cache},
    };
    // What `download` shares with remote tables.
    #[cfg(feature = "remote")]
    pub use crate::remote::internals as remote;
    // For the scrub.
    pub use crate::store::ScrubTurn;
    // Which table files there are, and where their parts end.
    pub use crate::catalog::{
        Files, Listing,
        inspect::{catalog_files, index_ends, list_tables},
    };
    // Endgames, and the names of their tables.
    pub use crate::{
        catalog::{
            inspect::{table_material, table_name},
            reachable,
        },
        table::Material,
    };
    // Whether a table is whole.
    pub use crate::{
        io::Buffer,
        store::put_in_doubt,
        table::{checksum, is_table_size},
        verify::{Pass, open_uncached, read_aligned},
    };

    /// The disks beneath a file system, and the devices that the engine makes of them.
    pub mod disks {
        pub use crate::{
            catalog::disks::{BlockDevice, DiskStat, Stack, device_number},
            store::DiskGroup,
        };
    }

    /// Real 3-piece tables, solved on the spot.
    pub mod generate {
        pub use crate::table::{
            generate::{lacks_any, three_piece_tables},
            write::is_generated,
        };
    }

    /// The format of checksum files.
    pub mod seal {
        pub use crate::table::{
            SEGMENT_BYTES,
            seal::{
                SEGMENTS_PER_PAGE, SUFFIX, Subject, check_page, crc, file_bytes, path_beside,
                subject_of, write_file, write_page,
            },
        };
    }

    /// For tests and benchmarks alone: the table writer, its inverse, and a position's index.
    pub mod testing {
        pub use crate::table::{
            Encoding, flag,
            unpack::{Part, Unpacker},
            write::{DtzMap, Durability, Place, SubtableFormat, TableWriter, WriteError},
        };
    }
}
