//! From flags to an open tablebase. Every command that probes shares these flags.

mod reads;
mod tables;

use syzring_engine::Tablebase;

pub use self::{
    reads::ReadArgs,
    tables::{TableArgs, abridged, data_folder, folders},
};
use crate::util::descriptors;

#[derive(clap::Args)]
pub struct EngineArgs {
    #[command(flatten)]
    pub tables: TableArgs,
    #[command(flatten)]
    pub reads: ReadArgs,
}

pub fn open(args: &EngineArgs) -> anyhow::Result<Tablebase> {
    // The engine sizes its set of open files by the limit that it finds.
    descriptors::raise_limit();
    Ok(Tablebase::new(args.tables.catalog()?, args.reads.config())?)
}
