//! `syzring doctor`: examines what a server with the same flags would find. It changes nothing.

mod array;
mod companions;
mod findings;
mod folders;
mod gaps;
mod process;
mod storage;
mod tables;

use syzring_engine::Config;

pub use self::findings::Findings;
use crate::{folders::TableArgs, scrub::ScrubArgs};

/// Examines the tables, their disks and what the system allows a process that may have
/// `max_descriptors`. The `config` is left as a server would run with it.
pub fn examine(
    folders: &TableArgs,
    scrub: &ScrubArgs,
    config: &mut Config,
    max_descriptors: usize,
) -> anyhow::Result<Findings> {
    let mut findings = Findings::default();
    let files = tables::examine(folders, config.clone(), &mut findings)?;
    storage::examine_disk_cache(folders, &mut findings);
    tables::examine_scrub(scrub, &mut findings);
    storage::examine(&files, config, &mut findings);
    process::examine(config, &files, max_descriptors, &mut findings);
    Ok(findings)
}
