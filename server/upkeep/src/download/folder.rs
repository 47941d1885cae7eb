//! What the output folder holds before a download.

use std::{
    collections::{HashMap, HashSet},
    fs::{self, File},
    path::PathBuf,
};

use syzring_engine::TableName;
use syzring_syzygy::table::{is_table_size, write::is_generated};

use crate::{
    files::{self, Table},
    partial::{self, Partial},
};

pub struct Folder {
    pub path: PathBuf,
    /// The size of all tables in it and its subfolders, and of its unfinished downloads.
    pub used_bytes: u64,
    served: HashMap<TableName, Table>,
}

impl Folder {
    /// A folder that does not exist is empty.
    pub fn list(path: PathBuf) -> Folder {
        let (tables, _) = files::in_folder(&path);
        let entries = fs::read_dir(&path).into_iter().flatten().flatten();
        let unfinished = entries.filter_map(|entry| {
            TableName::from_file_name(entry.file_name().to_str()?.strip_suffix(".part")?)?;
            Some(entry.path())
        });
        // A repair is written beside its table, which may be in a subfolder.
        let repairs = tables.iter().map(|table| Partial::path_for(&table.path));
        let unfinished: HashSet<_> = unfinished.chain(repairs).collect();
        let unfinished = unfinished.iter().map(|path| partial::existing_bytes(path));
        let sizes = tables.iter().map(|table| table.bytes).chain(unfinished);
        let used_bytes = sizes.fold(0, u64::saturating_add);
        let served = files::served(tables).into_iter().map(|table| (table.name, table)).collect();
        Folder { path, used_bytes, served }
    }

    /// The file that a server would use for a table.
    pub fn file(&self, name: TableName) -> Option<&Table> {
        self.served.get(&name)
    }

    /// Likewise, unless it is truncated.
    pub fn whole(&self, name: TableName) -> Option<&Table> {
        self.file(name).filter(|table| is_table_size(table.bytes))
    }

    /// Likewise, but only if it may be the published one: it is not generated either.
    pub fn usable(&self, name: TableName) -> Option<&Table> {
        self.whole(name).filter(|table| {
            !matches!(File::open(&table.path).and_then(|file| is_generated(&file)), Ok(true))
        })
    }
}
