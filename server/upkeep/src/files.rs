//! Finds the table files that a command is to work on.

use std::{
    collections::{BTreeMap, HashSet},
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail, ensure};
use syzring_engine::{CatalogError, TableName};
use syzring_files::catalog::inspect::list_tables;
use syzring_syzygy::table::is_table_size;

use super::jobs::Job;
use crate::folders::{Location, locations};

#[derive(Clone)]
pub struct Table {
    pub name: TableName,
    pub path: PathBuf,
    pub bytes: u64,
    /// The device of its file system.
    pub device: u64,
}

impl Table {
    /// This differs from `name` for antichess, which has two extensions.
    pub fn file_name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }

    /// The file in `folder` that goes with this table.
    pub fn companion(&self, folder: &Path, suffix: &str) -> PathBuf {
        folder.join([self.file_name(), suffix].concat())
    }

    /// The job of writing or reading `file` for this table.
    pub fn job(&self, file: PathBuf) -> Job<&Table> {
        Job { file, bytes: self.bytes, input: self }
    }
}

/// Every table file at or under `paths`, in the server's order: of two with one name, it serves the
/// later. A folder that cannot be listed is an error, so that its tables do not seem to be done.
pub fn find(paths: &[PathBuf]) -> anyhow::Result<Vec<Table>> {
    let mut tables = Vec::new();
    for location in locations(paths) {
        let Location::Local(path) = location else {
            bail!("this command works only on local tables")
        };
        let metadata = fs::metadata(&path);
        let metadata = metadata.with_context(|| format!("cannot read {}", path.display()))?;
        if metadata.is_dir() {
            let (found, problems) = in_folder(&path);
            if let Some(problem) = problems.into_iter().next() {
                return Err(problem.into());
            }
            ensure!(!found.is_empty(), "{} has no tables (such as KRvK.rtbw)", path.display());
            tables.extend(found);
        } else {
            let name = path.file_name().and_then(|name| TableName::from_file_name(name.to_str()?));
            let name = name.filter(|_| metadata.is_file()).with_context(|| {
                format!("{} is neither a folder nor a table such as KRvK.rtbw", path.display())
            })?;
            tables.push(Table { name, path, bytes: metadata.len(), device: metadata.dev() });
        }
    }
    // A path that was found twice keeps its last position, since the later table wins.
    let mut seen = HashSet::new();
    tables.reverse();
    tables.retain(|table| seen.insert(table.path.clone()));
    tables.reverse();
    Ok(tables)
}

/// The tables under a folder, and what could not be listed.
pub fn in_folder(folder: &Path) -> (Vec<Table>, Vec<CatalogError>) {
    let (found, problems) = list_tables(folder);
    let tables = found.into_iter().map(|(name, listing)| Table {
        name,
        path: listing.path.to_path_buf(),
        bytes: listing.bytes,
        device: listing.device,
    });
    (tables.collect(), problems)
}

/// One table for each file name: the one that the server would use.
pub fn served(tables: Vec<Table>) -> Vec<Table> {
    let (whole, truncated): (Vec<_>, Vec<_>) =
        tables.into_iter().partition(|table| is_table_size(table.bytes));
    let named = truncated.into_iter().chain(whole).map(|it| (it.file_name().to_owned(), it));
    named.collect::<BTreeMap<_, _>>().into_values().collect()
}

/// Whether mirrors keep DTZ tables without rounding under this name, as in `6-dtz-nr`.
pub fn is_unrounded_folder(name: &str) -> bool {
    name.to_ascii_lowercase().ends_with("dtz-nr")
}
