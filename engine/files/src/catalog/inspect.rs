//! Questions about table files themselves, for the operator's commands. These reads block.

use std::{fs::File, io, os::unix::fs::FileExt, path::Path};

use syzring_syzygy::table::{Layout, Purpose, Source, Stop, TableName};

use super::{Listing, walk};
use crate::error::CatalogError;

/// Every table file under a folder, in the order in which a catalog adds them, and what could not
/// be listed.
pub fn list_tables(folder: &Path) -> (Vec<(TableName, Listing)>, Vec<CatalogError>) {
    let named = |listing: Listing| Some((TableName::from_file_name(listing.name()?)?, listing));
    match walk(folder, |name| TableName::from_file_name(name).is_some()) {
        Ok((found, scan)) => (found.into_iter().filter_map(named).collect(), scan.rejected),
        Err(error) => (Vec::new(), vec![error]),
    }
}

/// The offsets at which a table's sparse indexes end, and at which its block lengths end. A lookup
/// reads from those two parts, one after the other, before it reads its block. A full prefix file reaches
/// to the second offset.
///
/// # Errors
///
/// If the header cannot be read, or is not that of the table `name`.
pub fn index_ends(name: TableName, file: &File) -> io::Result<[u64; 2]> {
    let mut source = PlainFile { file, error: None };
    let layout = Layout::read(&mut source, name, file.metadata()?.len());
    let layout = layout.map_err(|_| source.error.expect("a stop has a cause"))?;
    Ok([layout.lengths_offset(), layout.index_bytes()])
}

/// A [`Source`] that reads straight from a file, and so is never pending.
struct PlainFile<'a> {
    file: &'a File,
    error: Option<io::Error>,
}

impl PlainFile<'_> {
    fn fail(&mut self, error: io::Error) -> Stop {
        self.error = Some(error);
        Stop::Failed
    }
}

impl Source for PlainFile<'_> {
    fn words<const N: usize>(&mut self, offset: u64, _: Purpose) -> Result<[u64; N], Stop> {
        let mut bytes = [[0; 8]; N];
        self.file.read_exact_at(bytes.as_flattened_mut(), offset).map_err(|e| self.fail(e))?;
        Ok(bytes.map(u64::from_le_bytes))
    }

    fn corrupt(&mut self, offset: u64, expected: &'static str) -> Stop {
        let message = format!("damaged at offset {offset}: expected {expected}");
        self.fail(io::Error::new(io::ErrorKind::InvalidData, message))
    }
}
