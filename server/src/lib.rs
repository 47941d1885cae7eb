//! A Syzygy chess tablebase server on io_uring, and its command line.
//!
//! This is a library only so that its parsers can be fuzzed and shared with the benchmarks. To
//! probe tables from Rust, use `syzring-engine`.
//!
//! Each module imports only those that stand above it here:
//!
//! | Module | Its job |
//! |---|---|
//! | `util` | small tools that know nothing of chess: sizes, times, permissions, disks |
//! | `query` | from a position to the document that answers it, without HTTP |
//! | `input` | files and bodies of positions: reading them, and answering them in order |
//! | `observe` | the log, the access log and the metrics |
//! | `http` | from a request to a reply, without sockets |
//! | `serve` | listeners, workers, connections and signals |
//! | `commands` | one file or folder for each command, with its flags |
//! | `cli` | which command runs, and how it ends |

mod cli;
mod commands;
mod http;
mod input;
mod observe;
mod query;
mod serve;
mod util;

pub use cli::run;
pub use syzring_engine::fen;

/// What only syzring's own benchmarks need. It may change in any release.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    use syzring_engine::{Report, Scope};

    use crate::query::{
        document::{Format, encode},
        question::{Answer, DtcMode, Question},
    };
    pub use crate::{
        commands::flags::ReadArgs,
        input::file::read_lines,
        observe::access_log::Entry,
        util::{
            descriptors::raise_limit as raise_descriptor_limit,
            disks::{BlockDevice, DiskStat, Stack},
            latencies::Latencies,
            units,
        },
    };

    /// The body of the reply to a probe of a position and all its moves.
    pub fn report_json(report: Report) -> Vec<u8> {
        encode(&Answer::Probe(report, Scope::FULL), Format::Json)
    }

    /// How many such probes all running batches make at once.
    pub fn batch_window() -> usize {
        crate::input::batch::window(Question::Probe { scope: Scope::FULL, dtc: DtcMode::Never })
    }
}
