//! The listing of a remote folder, and how its files get into a catalog.

use std::{cmp::Ordering, io, path::Path, sync::Arc};

use syzring_syzygy::table::Variant;

use super::{Catalog, Companion, Listing, Scan};
use crate::error::CatalogError;

/// What a remote folder and its subfolders held when `Network::list` looked.
#[derive(Debug)]
pub struct RemoteFolder {
    /// As it may be shown.
    address: String,
    /// With their paths within the folder. Of two with one name, the later is to be used.
    files: Vec<(String, Listing)>,
    /// The subfolders that could not be listed, by their addresses.
    refused: Vec<(String, Arc<io::Error>)>,
}

impl RemoteFolder {
    /// For `Network::list`: a listing of these files, each with its path within the folder.
    pub fn new(
        address: String,
        mut files: Vec<(String, Listing)>,
        refused: Vec<(String, Arc<io::Error>)>,
    ) -> RemoteFolder {
        files.sort_by(|(one, _), (other, _)| precedence(one, other));
        RemoteFolder { address, files, refused }
    }

    /// The folder's address, without any user name or password.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The path within the folder of each table, prefix and checksum file. Of two with one name, a
    /// catalog uses the later.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        self.files.iter().map(|(path, _)| path.as_str())
    }

    /// Keeps only the files whose names pass a test, such as those of WDL tables.
    pub fn retain(&mut self, mut keep: impl FnMut(&str) -> bool) {
        self.files.retain(|(_, listing)| listing.name().is_some_and(&mut keep));
    }

    /// Reads the start of one file, if there is any, to see that the host serves ranges. This blocks.
    pub fn try_reading(&self) -> Option<Result<(), CatalogError>> {
        let (_, Listing { path, remote, .. }) = self.files.first()?;
        let (done, outcome) = std::sync::mpsc::channel();
        remote.clone()?.0.read(0..16, Box::new(move |read| drop(done.send(read.map(drop)))));
        let unreadable = |cause| CatalogError::Unreadable { path: path.to_path_buf(), cause };
        Some(outcome.recv().ok()?.map_err(unreadable))
    }

    fn found(&self) -> (Vec<Listing>, Scan) {
        let refusal = |(path, cause): &(String, Arc<io::Error>)| CatalogError::Unreadable {
            path: path.into(),
            cause: io::Error::new(cause.kind(), Arc::clone(cause)),
        };
        let scan = Scan { files: 0, rejected: self.refused.iter().map(refusal).collect() };
        (self.files.iter().map(|(_, listing)| listing.clone()).collect(), scan)
    }
}

/// The order of a local folder: subfolders by name, and then the folder's own files.
pub fn precedence(one: &str, other: &str) -> Ordering {
    fn steps(path: &str) -> impl Iterator<Item = (bool, &str)> {
        path.split_inclusive('/').map(|step| (!step.ends_with('/'), step.trim_end_matches('/')))
    }
    steps(one).cmp(steps(other))
}

impl Catalog {
    /// Like [`Catalog::add_folder`], for a remote folder.
    ///
    /// # Errors
    ///
    /// If it has no tables of the variant.
    pub fn add_remote_folder(
        &mut self,
        variant: Variant,
        folder: &RemoteFolder,
    ) -> Result<Scan, CatalogError> {
        self.add_tables(Some(variant), Path::new(&folder.address), folder.found())
    }

    /// Like [`Catalog::add_prefix_folder`], for a remote folder.
    pub fn add_remote_prefix_folder(&mut self, folder: &RemoteFolder) -> Scan {
        self.add_companions(Companion::Prefix, folder.found())
    }

    /// Like [`Catalog::add_checksum_folder`], for a remote folder.
    pub fn add_remote_checksum_folder(&mut self, folder: &RemoteFolder) -> Scan {
        self.add_companions(Companion::Checksums, folder.found())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_subfolders_and_the_folder_itself_win() {
        let expected = ["6-dtz/a/K", "6-dtz/K", "6-dtz-nr/K", "z/K", "K"];
        let mut paths = expected;
        paths.sort();
        paths.sort_by(|one, other| precedence(one, other));
        assert_eq!(paths, expected);
    }
}
