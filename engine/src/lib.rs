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
//! if let Some(best) = report.moves.first() {
//!     println!("{} is best: {}", best.san, report.position.category);
//! }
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
//! The engine has no global state. Its warnings go to `tracing`, among them the one that says that
//! io_uring is unusable and `pread` has taken over.
//!
//! | Feature | Default | Adds |
//! |---|---|---|
//! | `serde` | off | `Serialize` for [`Report`] and [`Mainline`], which gives the server's documents |
//! | `remote` | off | `Network`, for tables on a web mirror or in an S3 bucket. A [`DiskCache`] keeps what was read from those, or from slow local disks, and needs no feature. |
//! | `tokio-uring` | on | [`Backend::TokioUring`] |

mod api;
mod config;
mod io;
mod request;
mod schedule;
mod store;

pub use api::{Bulk, Call, Engine, LocalEngine, Prober, Tablebase, Wait};
pub use config::{Backend, Config, IoPriority, Speculate};
pub use io::Storage;
pub use request::{Cost, Delay, ReadTrace, Request, Timeline};
pub use schedule::{Order, ParseSettingError};
pub use shakmaty;
pub use store::{Damage, DeviceStatistics, RemoteStatistics, ScrubTurn, Statistics};
#[cfg(feature = "remote")]
pub use syzring_files::catalog::RemoteFolder;
pub use syzring_files::{
    catalog::{Catalog, Gap, Scan},
    disk_cache::{DiskCache, DiskCacheStatistics},
    error::{CatalogError, SetupError},
};
#[cfg(feature = "remote")]
pub use syzring_remote::{Network, NetworkConfig};
pub use syzring_syzygy::{
    ProbeError, fen,
    probe::{Category, Evaluation, Mainline, MoveReport, Report, Scope, Step, Uncovered},
    table::{Dtz, Metric, Probeable, Purpose, TableName, TablePosition, Variant, Wdl},
};
