//! The document that lists the endgames of one variant that have a table.

use std::collections::BTreeMap;

use serde::Serialize;
use syzring_engine::{Metric, TableName, Variant};

use super::{Format, serialize};

#[derive(Serialize)]
struct List {
    endgames: Vec<Endgame>,
}

#[derive(Serialize)]
struct Endgame {
    name: String,
    pieces: usize,
    wdl: bool,
    dtz: bool,
}

/// Lists the endgames by their number of pieces, and then by name.
pub fn encode(tables: &[TableName], variant: Variant, format: Format) -> Vec<u8> {
    let mut endgames = BTreeMap::new();
    for table in tables.iter().filter(|table| table.variant() == variant) {
        let name: String = table.to_string().chars().take_while(|&it| it != '.').collect();
        let pieces = table.pieces();
        let endgame = endgames.entry((pieces, name.clone()));
        let endgame = endgame.or_insert(Endgame { name, pieces, wdl: false, dtz: false });
        match table.metric() {
            Metric::Wdl => endgame.wdl = true,
            Metric::Dtz => endgame.dtz = true,
        }
    }
    let mut out = Vec::new();
    serialize(&List { endgames: endgames.into_values().collect() }, format, &mut out);
    out
}
