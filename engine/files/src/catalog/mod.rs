//! Which table files exist, where they are, and in which version. Listing them opens none.

mod disk_group;
pub mod disks;
mod gaps;
pub mod inspect;
mod medium;
mod remote;
mod remote_folder;
mod scan;
mod speed;
mod version;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    ffi::OsString,
    fs,
    path::Path,
    sync::Arc,
};

pub use disk_group::DiskGroup;
pub use gaps::{Gap, reachable};
pub use medium::Medium;
pub use remote::{HostStatus, MAX_REMOTE_READ_BYTES, ReadDone, Remote, RemoteFile, UNREACHABLE};
pub use remote_folder::{RemoteFolder, precedence};
pub use scan::{Listing, Scan};
pub use speed::SLOW_READ;
pub use version::Version;

use syzring_syzygy::table::{Material, Metric, TableName, Variant, is_table_size, seal};

use self::scan::walk;
use crate::error::CatalogError;

/// The files that a `Tablebase` will read.
///
/// Of two tables with one name, the one added later is used.
#[derive(Clone, Debug, Default)]
pub struct Catalog {
    /// The files that were found for each table. The last one is used, and the others are its
    /// copies.
    tables: BTreeMap<TableName, Vec<Listing>>,
    prefixes: Companions,
    /// The checksum files that were added as such.
    checksums: Companions,
    /// Those that were come across among other files, by their table's file name.
    seals: HashMap<OsString, Vec<Seal>>,
}

/// A checksum file that nobody has named, and that may be of another version of its table.
#[derive(Clone, Debug)]
struct Seal {
    listing: Listing,
    /// The table that lies beside it, if one does.
    beside: Option<Arc<Path>>,
}

/// Files that go with a table, by the table's file name.
type Companions = HashMap<OsString, Listing>;

/// The kinds of such files.
#[derive(Clone, Copy)]
enum Companion {
    Prefix,
    Checksums,
}

impl Companion {
    /// If `name` is that of a file of this kind, returns its table's file name.
    fn table_of(self, name: &str) -> Option<OsString> {
        let table = name.strip_suffix(match self {
            Companion::Prefix => ".prefix",
            Companion::Checksums => seal::SUFFIX,
        })?;
        TableName::from_file_name(table).map(|_| table.into())
    }
}

/// Whether a file is named like a table, or like a companion of one.
pub fn is_catalog_file(name: &str) -> bool {
    let is_of_kind = |kind: Companion| kind.table_of(name).is_some();
    TableName::from_file_name(name).is_some()
        || [Companion::Prefix, Companion::Checksums].into_iter().any(is_of_kind)
}

/// The files of one table.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Files {
    /// The table itself.
    pub table: Listing,
    /// Files of the same name and size in folders added earlier, the latest first.
    pub copies: Vec<Listing>,
    /// Its first bytes.
    pub prefix: Option<Listing>,
    /// The checksum file that it must match.
    pub checksums: Option<Listing>,
    /// Other checksum files of a local table. One is used if it turns out to be of this version.
    pub seals: Vec<Listing>,
}

impl Files {
    /// All of them, the table first.
    pub fn all(&self) -> impl Iterator<Item = &Listing> {
        [&self.table].into_iter().chain(&self.copies).chain(&self.prefix).chain(&self.checksums)
    }
}

impl Catalog {
    /// An empty catalog.
    pub fn new() -> Catalog {
        Catalog::default()
    }

    /// Adds a variant's tables from a folder and its subfolders, following symbolic links,
    /// with any checksum files there. Other files are ignored. The folder's own files win over those of its subfolders.
    ///
    /// A truncated table is reported in the [`Scan`]. Unless there is a whole one of that name, the
    /// questions that need it fail.
    ///
    /// # Errors
    ///
    /// If the folder cannot be read, or has no tables of the variant.
    pub fn add_folder(
        &mut self,
        variant: Variant,
        folder: impl AsRef<Path>,
    ) -> Result<Scan, CatalogError> {
        let folder = folder.as_ref();
        let found = walk_with_seals(folder, |name| table_in(Some(variant), name).is_some())?;
        self.add_tables(Some(variant), folder, found)
    }

    /// Like [`Catalog::add_folder`], for the tables of every variant.
    ///
    /// # Errors
    ///
    /// If the folder cannot be read, or has no tables at all.
    pub fn add_all_variants(&mut self, folder: impl AsRef<Path>) -> Result<Scan, CatalogError> {
        let folder = folder.as_ref();
        self.add_tables(
            None,
            folder,
            walk_with_seals(folder, |name| table_in(None, name).is_some())?,
        )
    }

    /// Adds those of a folder's files that are tables of the variant, or of any if it is `None`.
    fn add_tables(
        &mut self,
        variant: Option<Variant>,
        folder: &Path,
        (found, mut scan): (Vec<Listing>, Scan),
    ) -> Result<Scan, CatalogError> {
        self.add_seals(&found);
        let named = |listing: Listing| Some((table_in(variant, listing.name()?)?, listing));
        let found = Vec::from_iter(found.into_iter().filter_map(named));
        if found.is_empty() {
            let variant = variant.unwrap_or(Variant::Standard);
            let material = Material::parse("KRvK").unwrap_or_default();
            let example = TableName::new(variant, material, Metric::Wdl);
            let no_tables = CatalogError::NoTables { path: folder.into(), variant, example };
            return Err(scan.rejected.pop().unwrap_or(no_tables));
        }
        for (name, listing) in found {
            match self.insert(name, listing) {
                Ok(()) => scan.files += 1,
                Err(error) => scan.rejected.push(error),
            }
        }
        Ok(scan)
    }

    /// Notes the checksum files among a folder's files.
    fn add_seals(&mut self, found: &[Listing]) {
        let paths: HashSet<_> = found.iter().map(|listing| &listing.path).collect();
        for listing in found {
            if let Some(table) = listing.name().and_then(|it| Companion::Checksums.table_of(it)) {
                let beside = Arc::from(listing.path.with_extension(""));
                let beside = paths.contains(&beside).then_some(beside);
                let seals = self.seals.entry(table).or_default();
                seals.retain(|seal| seal.listing.path != listing.path);
                seals.push(Seal { listing: listing.clone(), beside });
            }
        }
    }

    /// Adds the prefix files in a folder and its subfolders, with any checksum files there. This
    /// takes all that `syzring place` has put on flash.
    ///
    /// `KRvK.rtbw.prefix` holds the first bytes of `KRvK.rtbw`, any number of them. On a fast
    /// device, a prefix up to the first block leaves a lookup one read of the slow device, and one
    /// that is the whole table leaves none.
    ///
    /// # Errors
    ///
    /// If the folder cannot be read.
    pub fn add_prefix_folder(&mut self, folder: impl AsRef<Path>) -> Result<Scan, CatalogError> {
        self.add_companion_folder(Companion::Prefix, folder.as_ref())
    }

    /// Adds the checksum files that `syzring seal` wrote into a folder and its subfolders.
    ///
    /// A table must match its file here, so one of another version gives errors. Checksum files in
    /// the other folders are found without this, and passed over if they are of another version.
    ///
    /// # Errors
    ///
    /// If the folder cannot be read.
    pub fn add_checksum_folder(&mut self, folder: impl AsRef<Path>) -> Result<Scan, CatalogError> {
        self.add_companion_folder(Companion::Checksums, folder.as_ref())
    }

    fn add_companion_folder(
        &mut self,
        kind: Companion,
        folder: &Path,
    ) -> Result<Scan, CatalogError> {
        Ok(self
            .add_companions(kind, walk_with_seals(folder, |name| kind.table_of(name).is_some())?))
    }

    /// Adds those of a folder's files that are of this kind.
    fn add_companions(&mut self, kind: Companion, (found, scan): (Vec<Listing>, Scan)) -> Scan {
        if let Companion::Prefix = kind {
            self.add_seals(&found);
        }
        let named = |listing: Listing| Some((kind.table_of(listing.name()?)?, listing));
        let found = Vec::from_iter(found.into_iter().filter_map(named));
        let files = found.len();
        match kind {
            Companion::Prefix => self.prefixes.extend(found),
            Companion::Checksums => self.checksums.extend(found),
        }
        Scan { files, ..scan }
    }

    /// Adds a table, prefix or checksum file that a `Storage` will read. Only the
    /// last part of `path` means something to the engine: it is the file's name. A reload takes
    /// a file of the same path and size for unchanged, so give a replacement another path.
    ///
    /// # Errors
    ///
    /// If the name is none of those, or the size is not a table's.
    pub fn add_stored(&mut self, path: impl AsRef<Path>, bytes: u64) -> Result<(), CatalogError> {
        let path = path.as_ref();
        let listing = Listing { path: path.into(), bytes, device: 0, version: None, remote: None };
        // Prefix and checksum files are expected to be faster to read than tables. A device of
        // their own keeps them from queueing behind the tables' reads.
        let is_table = listing.name().and_then(TableName::from_file_name).is_some();
        self.add_listing(Listing { device: u64::from(!is_table), ..listing })
    }

    /// Adds one local table of any variant, or one prefix or checksum file, as its name says. A
    /// checksum file that lies beside its table counts as [found](Catalog::add_checksum_folder), and
    /// comes with the table too.
    ///
    /// # Errors
    ///
    /// If the name is none of those, the file cannot be inspected, or the size is not a table's.
    pub fn add_file(&mut self, path: impl AsRef<Path>) -> Result<(), CatalogError> {
        let path = path.as_ref();
        let unreadable = |cause| CatalogError::Unreadable { path: path.into(), cause };
        let metadata = fs::metadata(path).map_err(unreadable)?;
        if !metadata.is_file() {
            return Err(CatalogError::NotATable { path: path.into() });
        }
        let listing = Listing::new(path, &metadata);
        let is_seal = listing.name().is_some_and(|it| Companion::Checksums.table_of(it).is_some());
        let other = if is_seal { path.with_extension("") } else { seal::path_beside(path) };
        if let Ok(metadata) = fs::metadata(&other) {
            self.add_seals(&[listing.clone(), Listing::new(&other, &metadata)]);
            if is_seal {
                return Ok(());
            }
        }
        self.add_listing(listing)
    }

    fn add_listing(&mut self, listing: Listing) -> Result<(), CatalogError> {
        let name = listing.name().unwrap_or_default();
        if let Some(table) = Companion::Prefix.table_of(name) {
            self.prefixes.insert(table, listing);
        } else if let Some(table) = Companion::Checksums.table_of(name) {
            self.checksums.insert(table, listing);
        } else if let Some(name) = TableName::from_file_name(name) {
            self.insert(name, listing)?;
        } else {
            return Err(CatalogError::NotATable { path: listing.path.to_path_buf() });
        }
        Ok(())
    }

    /// Gives each file the number of a device, each of which gets a queue of its own. This is for a
    /// `Storage` that stands for several disks, as in a simulation.
    pub fn assign_devices(&mut self, device_of: impl Fn(&Path) -> u64) {
        let companions = self.prefixes.values_mut().chain(self.checksums.values_mut());
        for listing in self.tables.values_mut().flatten().chain(companions) {
            listing.device = device_of(&listing.path);
        }
    }

    /// Adds a table's file, and keeps as its copies the earlier ones that may have the same size.
    ///
    /// A truncated file is an error, and never displaces another. It is kept if it is the only one,
    /// so that questions report the table as damaged rather than as missing.
    fn insert(&mut self, name: TableName, listing: Listing) -> Result<(), CatalogError> {
        let known = self.tables.entry(name).or_default();
        let (path, size) = (listing.path.to_path_buf(), listing.size());
        let truncated = size.filter(|&bytes| !is_table_size(bytes));
        if truncated.is_none() || known.is_empty() {
            let may_match = |it: &Listing| it.size().zip(size).is_none_or(|(a, b)| a == b);
            known.retain(|earlier| may_match(earlier) && earlier.path != listing.path);
            known.push(listing);
        }
        truncated.map_or(Ok(()), |bytes| Err(CatalogError::Truncated { path, bytes }))
    }

    /// Each table with its files, for syzring's own tools. The type `Files` may change in any release.
    pub fn tables(&self) -> impl Iterator<Item = (TableName, Files)> {
        self.tables.iter().filter_map(|(&name, listings)| {
            let (table, copies) = listings.split_last()?;
            let of = |companions: &Companions| companions.get(table.path.file_name()?).cloned();
            let (prefix, mut checksums) = (of(&self.prefixes), of(&self.checksums));
            let found = self.seals.get(table.path.file_name()?).into_iter().flatten().rev();
            let mut seals = Vec::new();
            if table.is_remote() {
                // Nothing shows beforehand whether a file fits, so take none that is another table's.
                let own = found.clone().find(|seal| seal.beside.as_ref() == Some(&table.path));
                let chosen = own.or_else(|| found.clone().find(|seal| seal.beside.is_none()));
                checksums = checksums.or(chosen.map(|seal| seal.listing.clone()));
            } else {
                // A local table does not depend on a host unless the user says so.
                seals.extend(found.map(|it| it.listing.clone()).filter(|it| !it.is_remote()));
            }
            let copies = copies.iter().rev().cloned().collect();
            Some((name, Files { table: table.clone(), copies, prefix, checksums, seals }))
        })
    }

    /// The name of each table.
    pub fn table_names(&self) -> impl Iterator<Item = TableName> + '_ {
        self.tables.keys().copied()
    }

    /// How many tables there are.
    pub fn table_count(&self) -> usize {
        self.tables.len()
    }

    /// How many files an engine may open: tables, their copies, prefixes and checksum files.
    pub fn file_count(&self) -> usize {
        // A large table comes to have a checksum file, if it has none yet.
        let will_be_sealed = |files: &Files| {
            files.checksums.is_none() && !files.table.is_remote() && !files.table.is_small()
        };
        self.tables().map(|(_, it)| it.all().count() + usize::from(will_be_sealed(&it))).sum()
    }
}

/// Finds the files that `recognise` accepts, and all checksum files.
fn walk_with_seals(
    root: &Path,
    recognise: impl Fn(&str) -> bool,
) -> Result<(Vec<Listing>, Scan), CatalogError> {
    walk(root, |name| recognise(name) || Companion::Checksums.table_of(name).is_some())
}

fn table_in(variant: Option<Variant>, file_name: &str) -> Option<TableName> {
    TableName::from_file_name(file_name).filter(|name| variant.is_none_or(|it| it == name.variant))
}
