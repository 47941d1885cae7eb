//! A Syzygy chess tablebase server on io_uring, and its command line.
//!
//! [`Routes`] mounts the server's routes in your own axum or hyper program. To probe tables from
//! Rust, use `syzring-engine`. What this page does not show is for syzring's benchmarks, and may
//! change in any release.
//!
//! Each module imports only those that stand above it here:
//!
//! | Module | Its job |
//! |---|---|
//! | `util` | small tools that know nothing of chess: percentiles, limits |
//! | `query` | from a position to the document that answers it, without HTTP |
//! | `observe` | the log, the access log and the metrics |
//! | `http` | from a request to a reply, without sockets |
//! | `serve` | listeners, workers, connections, signals, and the routes as a service |
//! | `settings` | the settings file, which adds to the command line |
//! | `commands` | one file or folder for each command, with its flags |
//! | `cli` | which command runs, and how it ends |

mod cli;
mod commands;
mod http;
mod observe;
mod query;
mod serve;
mod settings;
mod util;

pub use cli::run;
#[doc(hidden)]
pub use commands::flags::ReadArgs;
#[doc(hidden)]
pub use http::without_unknown_parameters;
use query::question::{DtcMode, Question};
pub use serve::{
    mounted::{Routes, RoutesConfig},
    relay::ReplyBody,
};
use syzring_engine::Scope;
#[doc(hidden)]
pub use util::{descriptors::raise_limit as raise_descriptor_limit, latencies::Latencies};

/// How many probes of a position and all its moves the running batches make at once.
#[doc(hidden)]
pub fn batch_window() -> usize {
    query::list::window(Question::Probe { scope: Scope::FULL, dtc: DtcMode::Never })
}
