//! Questions about table files themselves, for the operator's commands. These reads block.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt};

use crate::{
    Catalog, Metric, Purpose, TableName, Variant,
    catalog::Files,
    table::{Layout, Marks, Material, Source, Stop},
};

/// The name of an endgame's table.
pub fn table_name(variant: Variant, material: Material, metric: Metric) -> TableName {
    TableName::new(variant, material, metric)
}

/// Each table with its files.
pub fn catalog_files(catalog: &Catalog) -> impl Iterator<Item = (TableName, Files)> {
    catalog.tables()
}

/// How many bytes of a table precede its first block. This much makes a full prefix file.
///
/// # Errors
///
/// If the header cannot be read, or is not that of the table `name`.
pub fn index_bytes(name: TableName, file: &File) -> io::Result<u64> {
    let mut source = PlainFile { file, error: None };
    let layout = Layout::read(&mut source, name, file.metadata()?.len());
    layout.map(|layout| layout.index_bytes()).map_err(|_| source.error.expect("a stop has a cause"))
}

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

    fn expect(&mut self, _: Range<u64>, _: Purpose) {}

    fn corrupt(&mut self, offset: u64, expected: &'static str) -> Stop {
        let message = format!("damaged at offset {offset}: expected {expected}");
        self.fail(io::Error::new(io::ErrorKind::InvalidData, message))
    }

    fn marks(&mut self, _: u64) -> Marks {
        Marks::default()
    }

    fn keep_marks(&mut self, _: u64, _: &[u32]) {}
}
