//! From flags to an open tablebase. Every command that probes shares these flags.

mod reads;

use syzring_engine::{Config, DiskCache, Tablebase};
use syzring_upkeep::folders::{Lister, TableArgs};

use crate::util::descriptors;

pub use self::reads::ReadArgs;

#[derive(clap::Args)]
pub struct EngineArgs {
    #[command(flatten)]
    pub tables: TableArgs,
    #[command(flatten)]
    pub reads: ReadArgs,
}

impl EngineArgs {
    /// The engine's settings, as far as they need no folder listed or opened.
    pub fn config(&self) -> Config {
        let mut config = self.reads.config();
        config.trust = self.tables.trust;
        config
    }

    /// The same without the reads that pay only in a server: nobody steps through a game here, and
    /// most tables are never asked.
    fn config_for_one_run(&self) -> Config {
        let mut config = self.config();
        (config.look_ahead, config.check_prefixes) = (0, false);
        config
    }
}

/// Opens the tables, and does `work` with them.
pub fn with_tablebase<T>(
    args: &EngineArgs,
    work: impl FnOnce(&Tablebase) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    // The engine sizes its set of open files by the limit that it finds.
    descriptors::raise_limit();
    let (mut config, disk_cache) =
        (args.config_for_one_run(), args.tables.remote.open_disk_cache()?);
    config.disk_cache = disk_cache.clone();
    let catalog = Lister::new(&args.tables, disk_cache.clone()).catalog()?;
    config.block_cache_bytes = args.reads.block_cache_bytes(&catalog, None);
    let outcome = work(&Tablebase::new(catalog, config)?);
    disk_cache.inspect(DiskCache::flush);
    outcome
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    #[test]
    fn only_a_server_reads_what_nobody_has_asked_for() {
        let no_flags = EngineArgs::augment_args(Command::new("")).get_matches_from([""]);
        let args = EngineArgs::from_arg_matches(&no_flags).unwrap();
        let reads = |config: Config| (config.look_ahead > 0, config.check_prefixes);
        assert_eq!(reads(args.config()), (true, true));
        assert_eq!(reads(args.config_for_one_run()), (false, false));
    }
}
