//! Finds the files under a folder, and notes what the file system says about each.

use std::{
    collections::HashSet,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Remote, Version};
use crate::error::CatalogError;

/// A file as it was when it was listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listing {
    /// Where it is. For a remote file, this is its address as it may be shown.
    pub path: Arc<Path>,
    /// Its size, or 0 if it is remote: see [`Listing::size`].
    pub bytes: u64,
    /// The device of its file system.
    pub device: u64,
    /// Tells this file from others that have had the same path. A file in a
    /// `Storage` has no version.
    pub version: Option<Version>,
    pub remote: Option<Remote>,
}

impl Listing {
    pub fn new(path: &Path, metadata: &fs::Metadata) -> Listing {
        let version = Some(Version::listed(metadata));
        let (bytes, device) = (metadata.len(), metadata.dev());
        Listing { path: path.into(), bytes, device, version, remote: None }
    }

    pub fn remote(path: &Path, file: Remote) -> Listing {
        let device = file.host().device;
        Listing { path: path.into(), bytes: 0, device, version: None, remote: Some(file) }
    }

    /// Whether it is on a mirror or in a bucket.
    pub fn is_remote(&self) -> bool {
        self.remote.is_some()
    }

    /// Its size. That of a remote file may be unknown until it has been read.
    pub fn size(&self) -> Option<u64> {
        self.remote.as_ref().map_or(Some(self.bytes), |file| Some(file.version()?.0))
    }

    /// Whether it is small enough for a table to be verified while somebody waits, if it is local.
    /// All tables of 5 pieces are.
    pub fn is_small(&self) -> bool {
        self.size().is_some_and(|bytes| bytes <= 64 << 20)
    }

    /// Its name, if that is text.
    pub fn name(&self) -> Option<&str> {
        self.path.file_name()?.to_str()
    }

    /// Names the file's version in the disk cache, once it is known. A local file may have been
    /// `found` to have another than the one that was listed.
    pub fn fingerprint(&self, found: Option<Version>) -> Option<u128> {
        match &self.remote {
            Some(file) => Some(file.version()?.1),
            None => Some(found.or(self.version)?.fingerprint(self.name()?.as_bytes())),
        }
    }
}

/// What a folder held.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Scan {
    /// How many files were added.
    pub files: usize,
    /// What could not be used, and deserves a warning.
    pub rejected: Vec<CatalogError>,
}

/// Finds the files under `root` whose names `recognise` accepts. A folder's own files come after
/// those of its subfolders, so that they win when later files replace earlier ones.
pub fn walk(
    root: &Path,
    recognise: impl Fn(&str) -> bool,
) -> Result<(Vec<Listing>, Scan), CatalogError> {
    let unreadable = |path: &Path, cause| CatalogError::Unreadable { path: path.into(), cause };
    let (mut found, mut scan) = (Vec::new(), Scan::default());
    let mut folders = vec![root.to_path_buf()];
    let mut visited = HashSet::new();
    while let Some(folder) = folders.pop() {
        let entries = match list(&folder, &mut visited) {
            Ok(entries) => entries,
            Err(cause) if folder == root => return Err(unreadable(root, cause)),
            Err(_) if folder.ends_with("lost+found") => continue,
            Err(cause) => {
                scan.rejected.push(unreadable(&folder, cause));
                continue;
            }
        };
        for path in entries {
            let is_wanted = path.file_name().and_then(|name| name.to_str()).is_some_and(&recognise);
            match fs::metadata(&path) {
                Ok(metadata) if metadata.is_dir() => folders.push(path),
                Ok(metadata) if is_wanted && metadata.is_file() => {
                    found.push(Listing::new(&path, &metadata));
                }
                Err(cause) if is_wanted => scan.rejected.push(unreadable(&path, cause)),
                _ => {}
            }
        }
    }
    found.reverse();
    Ok((found, scan))
}

/// A folder's entries, sorted. This is empty if a symbolic link has led to a folder that was
/// already visited.
fn list(folder: &Path, visited: &mut HashSet<(u64, u64)>) -> io::Result<Vec<PathBuf>> {
    let metadata = fs::metadata(folder)?;
    if !visited.insert((metadata.dev(), metadata.ino())) {
        return Ok(Vec::new());
    }
    let mut paths = fs::read_dir(folder)?.map(|e| Ok(e?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}
