//! What is to be done for each table, given what the folder and the mirror have.

use std::path::{Path, PathBuf};

use syzring_engine::TableName;

use super::{
    args::Args,
    folder::Folder,
    layout::{Layout, MirrorFile},
};
use crate::{
    files,
    jobs::{self, Job},
    names,
    partial::{self, Partial},
};

pub enum Plan {
    /// The folder has a file that may be the published one.
    Verify,
    Fetch(MirrorFile),
    Unavailable(anyhow::Error),
}

pub struct Wanted {
    pub name: TableName,
    /// The file that the folder has for it, in whatever state.
    pub existing: Option<PathBuf>,
    /// Both a rounded and an unrounded table are published under this name, and `--unrounded` was
    /// not given, so the folder may rightly hold either.
    pub is_ambiguous: bool,
    /// Whether a fetch is to take the unrounded table, if there is one.
    pub unrounded: bool,
    /// The command line names its endgame, as for a repair. So it is read even if an unfinished run
    /// has verified it, since it may have rotted since then.
    pub is_named: bool,
    pub plan: Plan,
}

/// Looks in the folder for each table, and on the mirror for the others.
pub fn plan(
    args: &Args,
    folder: &Folder,
    names: &[TableName],
    layout: &Layout,
) -> anyhow::Result<Vec<Job<Wanted>>> {
    layout.check_reachable(names.iter().find(|&&name| folder.usable(name).is_none()))?;
    Ok(jobs::map_with_progress(args.jobs.jobs, names, "files", |&name| {
        let existing = folder.file(name).map(|table| table.path.clone());
        let file = existing.clone().unwrap_or_else(|| folder.path.join(name.to_string()));
        let parent = file.parent().and_then(|it| it.file_name()?.to_str());
        let unrounded = args.unrounded || parent.is_some_and(files::is_unrounded_folder);
        let (bytes, file, plan) = match folder.usable(name) {
            Some(table) => (table.bytes, file, Plan::Verify),
            None => match layout.find(name, unrounded) {
                Ok(it) => (it.bytes, file.with_file_name(it.name()), Plan::Fetch(it)),
                Err(error) => (0, file, Plan::Unavailable(error)),
            },
        };
        let is_ambiguous = names::has_unrounded_twin(name) && !args.unrounded;
        let is_named = args.names(name);
        Job {
            file,
            bytes,
            input: Wanted { name, existing, is_ambiguous, unrounded, is_named, plan },
        }
    }))
}

/// How much of a table of this size has yet to arrive.
pub fn lacking_bytes(table: &Path, bytes: u64) -> u64 {
    bytes.saturating_sub(partial::existing_bytes(&Partial::path_for(table)))
}
