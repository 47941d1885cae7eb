//! Tables as sparse as 7-piece ones, and where they lie on the array.
//!
//! No byte of such a table is stored. Each is worked out when it is read, from invented values or
//! from those of a real table. A small table is too small to be slow: all the moves of a position
//! lead to a few blocks. So it is *inflated* into a file with only a few of its values to a block.

mod inflate;
pub mod invent;
mod packing;
pub mod place;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, fs, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use syzring_benches::{production, walks::Endgames};
use syzring_engine::{TableName, Variant};
use syzring_files::catalog::inspect::list_tables;
use syzring_syzygy::table::unpack::Unpacker;

pub use self::inflate::SparseFile;
use self::inflate::Values;

/// What a report says of figures that were taken without any given tables.
pub const INVENTED: &str = "The tables are invented.";

/// The source tables are kept in memory. This is room for all those of up to 5 pieces.
const MAX_SOURCE_BYTES: u64 = 2 << 30;

/// The 7-piece tables fill this much of the reference host's volume.
const VOLUME_USED_PERCENT: u64 = 80;

/// A file system starts each file at a multiple of this.
const FILE_ALIGNMENT_BYTES: u64 = 4096;

#[derive(clap::Args, Default)]
#[command(next_help_heading = "Tables")]
pub struct TablesArgs {
    /// Inflate the standard tables in this folder (may be repeated) [default: invented tables]
    #[arg(long, value_name = "DIR")]
    pub tables: Vec<PathBuf>,
    /// Inflate the tables with at least this many pieces [default: those with the most]
    #[arg(long, value_name = "PIECES", requires = "tables")]
    pub inflate: Option<usize>,
}

/// A set of tables. Each list is in the order of the files' names.
pub struct Tables {
    /// The computed tables, which lie on the array.
    pub sparse: Vec<SparseFile>,
    /// The others, which are served as they are and take no time to read.
    pub small: Vec<SmallFile>,
    /// Where walks start: in the inflated endgames, or in the most common of the invented ones.
    pub endgames: Endgames,
}

pub struct SmallFile {
    pub name: TableName,
    pub bytes: Vec<u8>,
}

impl TablesArgs {
    pub fn are_invented(&self) -> bool {
        self.tables.is_empty()
    }

    /// Reads or invents the tables, and spreads them over a volume of this size.
    pub fn load(&self, volume_bytes: u64) -> Result<Tables> {
        let (mut sources, values) = match self.tables.as_slice() {
            [] => (invent::blank_tables()?, Values::Invented),
            folders => (read_folders(folders)?, Values::Stored),
        };
        sources.sort_by_cached_key(|source| source.name.to_string());
        let most = sources.iter().map(|source| source.name.pieces()).max().unwrap_or(0);
        let usual = if values == Values::Invented { invent::LEAST_PIECES } else { most };
        let least = self.inflate.unwrap_or(usual);
        ensure!(least <= most, "--inflate {least}: no table has more than {most} pieces");
        let (large, small): (Vec<_>, _) =
            sources.into_iter().partition(|source| source.name.pieces() >= least);

        let endgames = match values {
            Values::Stored => large.iter().map(|file| file.name.material).collect(),
            Values::Invented => production::common_endgames().collect(),
        };
        let inflate = |SmallFile { name, bytes }| {
            SparseFile::inflate(name, Unpacker::new(name, bytes)?, values)
        };
        let mut sparse = large.into_iter().map(inflate).collect::<Result<Vec<_>>>()?;
        lay_out(&mut sparse, volume_bytes)?;
        Ok(Tables { sparse, small, endgames: Endgames::new(endgames)? })
    }
}

/// Puts the tables on the volume in their order, and their prefix files on the flash drive.
///
/// Where they leave room, the gaps between them are equal. Where they lack it, they overlap, which
/// does no harm since the model holds no bytes.
fn lay_out(tables: &mut [SparseFile], volume_bytes: u64) -> Result<()> {
    let used_bytes = volume_bytes / 100 * VOLUME_USED_PERCENT;
    let total_bytes: u64 = tables.iter().map(|table| table.bytes).sum();
    let gap_bytes = used_bytes.saturating_sub(total_bytes) / tables.len().max(1) as u64;
    let scale = (used_bytes as f64 / total_bytes as f64).min(1.0);
    let mut end = 0;
    for table in &mut *tables {
        let last_place = volume_bytes.checked_sub(table.bytes).with_context(|| {
            let (needed, held) = (table.bytes.div_ceil(1 << 30), volume_bytes >> 30);
            format!("{} needs {needed} GiB, and the array holds {held} GiB", table.name)
        })?;
        let place = ((end as f64 * scale) as u64).min(last_place);
        table.place = place - place % FILE_ALIGNMENT_BYTES;
        end += table.bytes + gap_bytes;
    }
    lay_out_prefixes(tables);
    Ok(())
}

fn lay_out_prefixes(tables: &mut [SparseFile]) {
    let mut end = 0_u64;
    for table in tables {
        table.prefix_place = end.next_multiple_of(FILE_ALIGNMENT_BYTES);
        end = table.prefix_place + table.prefix_bytes;
    }
}

/// Of two tables with one name, the one in the later folder is taken.
fn read_folders(folders: &[PathBuf]) -> Result<Vec<SmallFile>> {
    let mut listings = BTreeMap::new();
    for folder in folders {
        let (mut tables, errors) = list_tables(folder);
        if let Some(error) = errors.into_iter().next() {
            bail!(error);
        }
        tables.retain(|(name, _)| name.variant() == Variant::Standard);
        ensure!(!tables.is_empty(), "{} holds no standard tables", folder.display());
        listings.extend(tables);
    }
    let total_bytes: u64 = listings.values().map(|listing| listing.bytes).sum();
    ensure!(
        total_bytes <= MAX_SOURCE_BYTES,
        "the tables take {} GiB, and at most {} GiB can be inflated: give those of up to 5 pieces",
        total_bytes.div_ceil(1 << 30),
        MAX_SOURCE_BYTES >> 30
    );
    let read = listings.into_iter().map(|(name, listing)| {
        let unreadable = || format!("cannot read {}", listing.path.display());
        Ok(SmallFile { name, bytes: fs::read(&listing.path).with_context(unreadable)? })
    });
    read.collect()
}
