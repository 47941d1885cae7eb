//! Finds the files under a folder, and notes what the file system says about each.

use std::{
    collections::HashSet,
    fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::Version;
use crate::error::CatalogError;

/// A file as it was when it was listed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Listing {
    /// Where it is.
    pub path: Arc<Path>,
    /// Its size.
    pub bytes: u64,
    /// The device of its file system.
    pub device: u64,
    /// Tells this file from others that have had the same path. A file in a
    /// [`Storage`](crate::Storage) has no version.
    pub(crate) version: Option<Version>,
}

impl Listing {
    fn new(path: &Path, metadata: &fs::Metadata) -> Listing {
        let version = Some(Version::listed(metadata));
        Listing { path: path.into(), bytes: metadata.len(), device: metadata.dev(), version }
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
pub fn walk<T>(
    root: &Path,
    recognise: impl Fn(&str) -> Option<T>,
) -> Result<(Vec<(T, Listing)>, Scan), CatalogError> {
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
            let name = path.file_name().and_then(|name| recognise(name.to_str()?));
            match (fs::metadata(&path), name) {
                (Ok(metadata), _) if metadata.is_dir() => folders.push(path),
                (Ok(metadata), Some(name)) if metadata.is_file() => {
                    found.push((name, Listing::new(&path, &metadata)));
                }
                (Err(cause), Some(_)) => scan.rejected.push(unreadable(&path, cause)),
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
