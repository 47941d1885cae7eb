//! Ranks the tables that answers have lacked, which are those to get next.

use std::{
    cmp::Reverse,
    collections::BTreeMap,
    io::{self, Write},
};

use serde::Serialize;
use syzring_engine::TableName;
use syzring_positions::access_log::LoggedRequest;

/// It cannot outgrow the number of tables that exist.
#[derive(Default)]
pub struct MissingTables {
    /// How many requests lacked any table.
    pub requests: u64,
    tables: BTreeMap<TableName, Row>,
}

#[derive(Serialize)]
pub struct Row {
    name: String,
    variant: &'static str,
    requests: u64,
    /// The requests that named no other table.
    alone: u64,
}

impl MissingTables {
    pub fn add(&mut self, entry: &LoggedRequest) {
        self.requests += u64::from(!entry.missing_tables.is_empty());
        for &table in &entry.missing_tables {
            let row = self.tables.entry(table).or_insert_with(|| Row {
                name: table.to_string(),
                variant: table.variant().name(),
                requests: 0,
                alone: 0,
            });
            row.requests += 1;
            row.alone += u64::from(entry.missing_tables.len() == 1);
        }
    }

    /// Of two tables that as many requests lacked, the one with fewer pieces comes first.
    pub fn rank(self, top: usize) -> Vec<Row> {
        let mut rows = Vec::from_iter(self.tables);
        rows.sort_by_key(|(table, row)| (Reverse((row.requests, row.alone)), table.pieces()));
        rows.into_iter().map(|(_, row)| row).take(top).collect()
    }
}

pub fn print(out: &mut impl Write, rows: &[Row]) -> io::Result<()> {
    if !rows.is_empty() {
        writeln!(out, "\n{:<24} {:>10} {:>10}", "Tables to get next", "requests", "alone")?;
    }
    rows.iter()
        .try_for_each(|it| writeln!(out, "{:<24} {:>10} {:>10}", it.name, it.requests, it.alone))
}
