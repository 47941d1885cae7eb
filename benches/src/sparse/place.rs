//! Gives the sparse tables the prefixes that `syzring place` would, when it is told of no traffic.

use std::{collections::HashMap, path::Path};

use anyhow::{Context, Result, bail};
use itertools::Itertools;
use syzring_engine::TableName;
use syzring_positions::file::read_lines;
use syzring_syzygy::table::seal;
use syzring_upkeep::place::{Candidate, Load, share_out};

use super::{SparseFile, Tables, lay_out_prefixes};

/// The sizes that tables are to count as having.
pub type Sizes = HashMap<TableName, u64>;

/// Reads a size in bytes and a file name from each line, as `du -b` prints them.
pub fn read_sizes(path: &Path) -> Result<Sizes> {
    let entry = |line: String| {
        let (bytes, file) = line.split_once(char::is_whitespace)?;
        Some((TableName::from_file_name(file.trim().rsplit('/').next()?)?, bytes.parse().ok()?))
    };
    let sizes: std::io::Result<Sizes> =
        read_lines(path).and_then(|lines| lines.filter_map_ok(entry).collect());
    sizes.with_context(|| format!("cannot read {}", path.display()))
}

/// With `sizes`, the plan is made as if each table, and each part of it in proportion, had those.
pub fn place(tables: &mut Tables, budget_bytes: u64, sizes: Option<&Sizes>) -> Result<()> {
    let names = tables.sparse.iter().map(|it| it.name).chain(tables.small.iter().map(|it| it.name));
    let candidate = |table: &SparseFile, bytes: u64| {
        let ends =
            table.index_ends.map(|end| (end as f64 / table.bytes as f64 * bytes as f64) as u64);
        Candidate::new(table.name, ends, bytes, 0)
    };
    let counted = |table: &SparseFile| match sizes.map(|sizes| sizes.get(&table.name)) {
        None => Ok(candidate(table, table.bytes)),
        Some(Some(&bytes)) if bytes > 0 => Ok(candidate(table, bytes)),
        Some(_) => bail!("--sizes lacks {}; expected lines such as `7824 KPvK.rtbw`", table.name),
    };
    let candidates: Vec<_> = tables.sparse.iter().map(counted).try_collect()?;
    let checksum_bytes = candidates.iter().map(|it| seal::file_bytes(it.sizes[3])).sum();
    let room_bytes = budget_bytes.checked_sub(checksum_bytes);
    let room_bytes = room_bytes.context("--flash has no room even for the checksum files")?;

    let planned = share_out(&candidates, &Load::estimate(names), room_bytes);
    for ((table, counted), bytes) in tables.sparse.iter_mut().zip(candidates).zip(planned) {
        table.prefix_bytes = candidate(table, table.bytes).sizes[counted.extent(bytes) as usize];
    }
    lay_out_prefixes(&mut tables.sparse);
    Ok(())
}
