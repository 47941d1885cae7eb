//! Where a mirror keeps each table, and how large it is there.
//!
//! A few known folders are tried first, so a mirror needs no index pages. Their order is fixed, so
//! that which of two copies is taken does not depend on what other jobs have found. The first table
//! that is in none of them has the pages read.

use std::{collections::HashMap, mem, sync::OnceLock};

use anyhow::{Context, anyhow, bail};
use parking_lot::Mutex;
use syzring_engine::{Metric, TableName};
use syzring_remote::{Mirror, MirrorError};
use syzring_syzygy::table::is_table_size;

use crate::files::is_unrounded_folder;
use crate::names;

/// How many tables are asked for before a mirror [seems to lack](Layout::seems_to_lack) them all.
const SAMPLE: usize = 16;

/// A table's file on the mirror.
#[derive(Clone)]
pub struct MirrorFile {
    pub path: String,
    pub bytes: u64,
}

impl MirrorFile {
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(&self.path)
    }
}

/// The mirror has answered, but has no table at the address. Another address may do better.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
pub struct Absent {
    why: String,
    /// A passing fault would look the same.
    is_doubtful: bool,
}

/// Each table's path, by its name and by whether it lies in a folder of unrounded tables.
type Index = HashMap<(TableName, bool), String>;

pub struct Layout {
    pub mirror: Mirror,
    /// What the index pages list. It is empty if there are none, and an error if they are out of reach.
    index: OnceLock<Result<Index, MirrorError>>,
    /// What has been found, by the arguments of [`Layout::find`].
    found: Mutex<HashMap<(TableName, bool), MirrorFile>>,
    /// The doubtful absences from before anything was found, by the same arguments.
    doubts: Mutex<Vec<((TableName, bool), anyhow::Error)>>,
}

impl Layout {
    pub fn new(mirror: Mirror) -> Layout {
        Layout { mirror, index: OnceLock::new(), found: Mutex::default(), doubts: Mutex::default() }
    }

    /// Fails soon if the mirror is `needed` for a table, and nothing answers at all.
    pub fn check_reachable(&self, needed: Option<&TableName>) -> anyhow::Result<()> {
        let Some(&name) = needed.filter(|_| self.found.lock().is_empty()) else { return Ok(()) };
        let path = format!("{}{name}", known_folders(name, false)[0]);
        self.mirror.check_reachable(&path).context("cannot reach the mirror")
    }

    /// Finds a table. With `unrounded` it finds only its twin, if it has one.
    ///
    /// The error is an [`Absent`] if the mirror has answered, and has the table nowhere.
    pub fn find(&self, name: TableName, unrounded: bool) -> anyhow::Result<MirrorFile> {
        let key = (name, unrounded && names::has_unrounded_twin(name));
        if let Some(source) = self.found.lock().get(&key) {
            return Ok(source.clone());
        }
        let miss = match self.search(key.0, key.1) {
            Ok(source) => return Ok(self.found.lock().entry(key).or_insert(source).clone()),
            Err(miss) if is_doubtful(&miss) => miss,
            // Until it has given something, its address may simply be wrong.
            Err(miss)
                if miss.is::<Absent>()
                    && self.found.lock().is_empty()
                    && self.doubts.lock().is_empty() =>
            {
                miss
            }
            Err(error) => return Err(error),
        };
        // A mirror that still gives what it gave before is not refusing everything.
        let witness = self.found.lock().values().next().map(|source| source.path.clone());
        match witness.map(|path| self.at(&path)) {
            Some(Ok(_)) => {}
            Some(Err(error)) => bail!("the mirror now refuses a table that it has: {error:#}"),
            None => self.doubts.lock().push((key, anyhow!("{miss:#}"))),
        }
        Err(miss)
    }

    /// Whether a mirror that has no index, and has given nothing so far, lacks a sample of these tables
    /// too. That spares a mistyped address thousands of requests.
    pub fn seems_to_lack(&self, tables: &[TableName]) -> bool {
        let lacks = |&table| self.find(table, false).is_err_and(|miss| miss.is::<Absent>());
        let has_found = !self.found.lock().is_empty();
        !has_found
            && tables.len() > SAMPLE
            && tables.iter().step_by(tables.len().div_ceil(SAMPLE)).all(lacks)
            && matches!(self.index.get(), Some(Ok(index)) if index.is_empty())
    }

    /// Fails if a table may have seemed [`Absent`] only through a passing fault. If nothing has been
    /// found yet, the mirror can show that it works by having the `likely` table.
    pub fn confirm_absences(&self, likely: Option<TableName>) -> anyhow::Result<()> {
        let doubts = mem::take(&mut *self.doubts.lock());
        for ((name, unrounded), miss) in doubts {
            let has_found = !self.found.lock().is_empty();
            if !has_found && likely.is_none_or(|it| self.find(it, false).is_err()) {
                return Err(miss.context("the mirror gives no table at all"));
            }
            match self.find(name, unrounded) {
                Ok(_) => return Err(miss.context("the mirror failed for a while; try again")),
                Err(error) if error.is::<Absent>() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn search(&self, name: TableName, unrounded: bool) -> anyhow::Result<MirrorFile> {
        let miss = match self.in_known_folders(name, unrounded) {
            Err(miss) if miss.is::<Absent>() => miss,
            outcome => return outcome,
        };
        match self.listed(name, unrounded) {
            Ok(Some(path)) => self.at(path),
            Ok(None) => {
                Err(miss.context("it is in no usual folder of the mirror, and on no index page"))
            }
            Err(error) => {
                let why =
                    format!("it is in no usual folder, and the index is out of reach: {error}");
                Err(Absent { why, is_doubtful: true }.into())
            }
        }
    }

    /// If the table is in none of them, the error is a doubtful one, or else that of the likeliest.
    fn in_known_folders(&self, name: TableName, unrounded: bool) -> anyhow::Result<MirrorFile> {
        let mut folders = known_folders(name, unrounded);
        folders.extend((unrounded && self.is_unrounded()).then(String::new));
        let mut misses = Vec::new();
        for folder in folders {
            for file_name in names::file_names(name) {
                match self.at(&format!("{folder}{file_name}")) {
                    Err(miss) if miss.is::<Absent>() => misses.push(miss),
                    outcome => return outcome,
                }
            }
        }
        Err(misses.swap_remove(misses.iter().position(is_doubtful).unwrap_or(0)))
    }

    /// The table's path on the index pages.
    fn listed(&self, name: TableName, unrounded: bool) -> Result<Option<&String>, &MirrorError> {
        match self.index.get_or_init(|| read_index(&self.mirror)) {
            Ok(index) => {
                let in_root = || index.get(&(name, false)).filter(|_| self.is_unrounded());
                Ok(index.get(&(name, unrounded)).or_else(in_root))
            }
            Err(error) if self.found.lock().is_empty() => Err(error),
            // A mirror that has tables in the usual folders is taken to have no others.
            Err(_) => Ok(None),
        }
    }

    /// Whether the mirror's own folder is one of unrounded tables.
    fn is_unrounded(&self) -> bool {
        is_unrounded_folder(self.mirror.address().url().path().trim_end_matches('/'))
    }

    fn at(&self, path: &str) -> anyhow::Result<MirrorFile> {
        let problem = match self.mirror.size(path) {
            Ok(Some(bytes)) if is_table_size(bytes) => {
                return Ok(MirrorFile { path: path.to_owned(), bytes });
            }
            Ok(Some(bytes)) => {
                format!("no table has {bytes} bytes; it may be a page, or compressed")
            }
            Ok(None) => "the mirror does not give the size".to_owned(),
            Err(error) => match error.status() {
                // A bucket that may not be listed answers 403 for what it lacks, but so may a rate
                // limiter.
                Some(status @ (403 | 404 | 410)) => {
                    bail!(Absent { why: error.to_string(), is_doubtful: status == 403 })
                }
                _ => bail!(error),
            },
        };
        let why = format!("{}: {problem}", self.mirror.address().join(path));
        bail!(Absent { why, is_doubtful: false })
    }
}

fn read_index(mirror: &Mirror) -> Result<Index, MirrorError> {
    let paths = match mirror.list() {
        Err(error) if !error.is_transient() => {
            tracing::info!("the mirror has no index: {error}");
            Vec::new()
        }
        listed => listed.inspect_err(|error| {
            tracing::warn!(
                "the index is out of reach, so only the usual folders are tried: {error}"
            );
        })?,
    };
    let with_key = |path: String| {
        let mut steps = path.rsplit('/');
        let name = TableName::from_file_name(steps.next()?)?;
        let is_unrounded = steps.any(is_unrounded_folder);
        Some(((name, is_unrounded), path))
    };
    Ok(paths.into_iter().filter_map(with_key).collect())
}

fn is_doubtful(miss: &anyhow::Error) -> bool {
    miss.downcast_ref::<Absent>().is_some_and(|absent| absent.is_doubtful)
}

/// The folders in which mirrors are known to keep a table, that of the default mirror first.
fn known_folders(name: TableName, unrounded: bool) -> Vec<String> {
    let metric = if name.metric() == Metric::Wdl { "wdl" } else { "dtz" };
    let (flat, material) = (String::new(), name.material);
    match name.pieces() {
        ..=5 if unrounded => vec!["3-4-5-dtz-nr/".into()],
        6 if unrounded => vec!["6-dtz-nr/".into()],
        ..=5 => vec![format!("3-4-5-{metric}/"), "3-4-5/".into(), flat],
        6 => vec![format!("6-{metric}/"), format!("6-{}/", metric.to_uppercase()), flat],
        pieces => {
            let white = material.pieces().filter(|piece| piece.color.is_white()).count();
            let pawns = if material.has_pawns() { "pawnful" } else { "pawnless" };
            vec![format!("{pieces}/{white}v{}_{pawns}/", pieces - white), flat]
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_usual_folders_are_known() {
        for (file_name, unrounded, folders) in [
            ("KRPvKR.rtbw", false, &["3-4-5-wdl/", "3-4-5/", ""][..]),
            ("KRPvKRP.rtbz", false, &["6-dtz/", "6-DTZ/", ""]),
            ("KRPvKRP.rtbz", true, &["6-dtz-nr/"]),
            ("KRRNvKRP.rtbz", false, &["7/4v3_pawnful/", ""]),
            ("KRBNNvKQ.rtbw", false, &["7/5v2_pawnless/", ""]),
            ("KPPPPPvK.rtbw", false, &["7/6v1_pawnful/", ""]),
        ] {
            let name = TableName::from_file_name(file_name).unwrap();
            assert_eq!(known_folders(name, unrounded), folders);
        }
    }
}
