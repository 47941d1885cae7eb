//! From flags to an open tablebase. Every command that probes shares these flags.

mod reads;
mod tables;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use syzring_engine::Tablebase;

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
    // The engine sizes its set of open files by the limit that it finds.
    raise_descriptor_limit();
    Ok(Tablebase::new(args.tables.catalog()?, args.reads.config())?)
}

/// Raises the limit on open files as far as is allowed, and gives what it is then.
///
/// The usual soft limit of 1,024 protects programs that use `select`. A full set has 3,000 files.
pub fn raise_descriptor_limit() -> usize {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    let limit = if raised.is_ok() { maximum } else { current };
    limit.and_then(|limit| limit.try_into().ok()).unwrap_or(usize::MAX)
}
