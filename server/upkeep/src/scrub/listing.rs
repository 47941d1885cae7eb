//! The tables of one round, and what the absence of a table means.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use crate::files::{self, Table};

pub struct Listing {
    /// By path.
    pub tables: BTreeMap<String, Table>,
    pub empty_folders: Vec<PathBuf>,
    folders: Vec<PathBuf>,
}

impl Listing {
    pub fn of(folders: &[PathBuf]) -> Listing {
        let (mut tables, mut empty_folders) = (BTreeMap::new(), Vec::new());
        for folder in folders {
            // What cannot be listed is not served either, and the server has warned of it.
            let (found, _) = files::in_folder(folder);
            empty_folders.extend(found.is_empty().then(|| folder.clone()));
            tables.extend(found.into_iter().map(|table| (table.path.display().to_string(), table)));
        }
        Listing { tables, empty_folders, folders: folders.to_vec() }
    }

    /// Whether a table is gone for good, and not merely out of reach.
    ///
    /// A disk that is not mounted leaves an empty folder or a dangling link. So a table counts as
    /// removed only if the nearest folder that remains on its path holds other tables.
    pub fn shows_removal_of(&self, table: &Path) -> bool {
        if self.tables.contains_key(&table.display().to_string()) {
            return false;
        }
        // The table's folder is no longer among those that the server is given.
        if !self.folders.iter().any(|folder| table.starts_with(folder)) {
            return true;
        }
        let is_missing = |path: &Path| {
            path.symlink_metadata().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
        };
        let remains = |path: &&Path| self.folders.iter().any(|it| it == path) || !is_missing(path);
        let nearest = table.ancestors().find(remains).unwrap_or(table);
        self.tables.values().any(|other| other.path.starts_with(nearest))
    }
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn a_table_is_removed_only_where_others_remain() {
        let root = tempfile::tempdir().unwrap();
        let at = |path| root.path().join(path);
        fs::create_dir_all(at("a/unmounted")).unwrap();
        fs::write(at("a/KQvK.rtbw"), "").unwrap();
        symlink("nowhere", at("a/KPvK.rtbw")).unwrap();
        symlink("nowhere", at("a/link")).unwrap();
        let listing = Listing::of(&[at("a"), at("missing")]);
        for (table, removed) in [
            ("a/KRvK.rtbw", true),
            ("a/deleted/KRvK.rtbw", true),
            ("not-served/KRvK.rtbw", true),
            ("a/KQvK.rtbw", false),
            ("a/KPvK.rtbw", false),
            ("a/link/KRvK.rtbw", false),
            ("a/unmounted/dtz/KRvK.rtbw", false),
            ("missing/KRvK.rtbw", false),
        ] {
            assert_eq!(listing.shows_removal_of(&at(table)), removed, "{table}");
        }
    }
}
