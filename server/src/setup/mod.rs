//! From flags to an open tablebase. Every command that probes shares these flags.

mod reads;
mod tables;

use std::io;

use syzring_engine::{Catalog, Config, Tablebase};

use self::reads::ReadArgs;
pub use self::tables::{TableArgs, abridged, data_folder, folders};

#[derive(clap::Args)]
pub struct EngineArgs {
    #[command(flatten)]
    pub tables: TableArgs,
    #[command(flatten)]
    pub reads: ReadArgs,
}

pub fn open(args: &EngineArgs) -> anyhow::Result<Tablebase> {
    open_with(args.tables.catalog()?, args.reads.config())
}

/// For a long run, in which the block cache will fill and latency counts.
pub fn open_to_serve(catalog: Catalog, reads: &ReadArgs) -> anyhow::Result<Tablebase> {
    let mut config = reads.config();
    config.prefault = true;
    open_with(catalog, config)
}

fn open_with(catalog: Catalog, config: Config) -> anyhow::Result<Tablebase> {
    // The engine sizes its set of open files by the limit that it finds.
    if let Err(error) = raise_descriptor_limit() {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
    Ok(Tablebase::new(catalog, config)?)
}

/// The usual soft limit of 1,024 protects programs that use `select`. A full set has 3,000 files.
fn raise_descriptor_limit() -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: each call touches only `limit`, which outlives it.
    let failed = unsafe {
        libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) != 0 || {
            limit.rlim_cur = limit.rlim_max;
            libc::setrlimit(libc::RLIMIT_NOFILE, &limit) != 0
        }
    };
    if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}
