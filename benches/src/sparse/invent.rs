//! The tables for a machine that has none: fifteen 5-piece endgames with invented values.
//!
//! What a request reads depends on the rules of chess, on the index and on which positions are
//! decisive. It hardly depends on whether the values are true. So each value is made up from its
//! index, in a way that keeps the two laws which probers rely on:
//!
//! - Every move from a lost position leads to a won one. Only the side with two pieces ever loses.
//!   It has no pawn to promote, and where it can lose, its opponent always wins when to move.
//! - A win has a distance. The DTZ tables store the side with three pieces.
//!
//! The endgames that a capture leads to are all drawn.

use anyhow::Result;
use shakmaty::{Color, Role};
use syzring_engine::{Metric, TableName, Variant, Wdl};
use syzring_files::catalog::reachable;
use syzring_syzygy::table::{
    Material,
    write::{SubtableFormat, TableWriter},
};

use super::SmallFile;

/// These and what their pawns can promote to are the 5-piece endgames.
const ENDGAMES: [&str; 3] = ["KQPvKQ", "KRPvKR", "KBPvKN"];

/// In an endgame that can be won, the defender to move has lost this share of the positions. That
/// gives a request about as many lookups as published tables do.
const LOST_PERCENT: u64 = 60;

const MAX_DTZ_PLIES: u64 = 60;

/// Tables of nothing but draws, for every endgame that is needed.
pub fn blank_tables() -> Result<Vec<SmallFile>> {
    let mut tables = Vec::new();
    for material in reachable(Variant::Standard, ENDGAMES.into_iter().filter_map(Material::parse)) {
        for metric in [Metric::Wdl, Metric::Dtz] {
            let format = || format(material);
            let table = TableWriter::new(Variant::Standard, material, metric, None, format)?;
            let name = TableName::new(Variant::Standard, material, metric);
            tables.push(SmallFile { name, bytes: table.to_bytes()? });
        }
    }
    Ok(tables)
}

/// The order of the index's digits decides which moves lead to nearby blocks. With the leading
/// pieces as a high digit, a request reads about as much as it does from published tables.
fn format(material: Material) -> SubtableFormat {
    let leading_digit = material.kinds().count().saturating_sub(3) as u8;
    SubtableFormat { order: [leading_digit, 0], ..SubtableFormat::plain(material) }
}

/// Fills `values` with those that a subtable of a 5-piece table stores from `first` on.
pub fn values(name: TableName, subtable: usize, first: u64, values: &mut [u16]) {
    let stored = |wdl: Wdl| (i32::from(wdl) + 2) as u16;
    // A WDL table has a subtable for White to move and then one for Black, for each pawn file.
    let defender_to_move = subtable % 2 == 1;
    let can_be_won = can_be_won(name.material);
    for (value, index) in values.iter_mut().zip(first..) {
        let chance = |outcomes: u64| fastrand::Rng::with_seed(index).u64(..outcomes);
        *value = match name.metric() {
            Metric::Dtz => chance(MAX_DTZ_PLIES) as u16,
            Metric::Wdl if !can_be_won => stored(Wdl::Draw),
            Metric::Wdl if !defender_to_move => stored(Wdl::Win),
            Metric::Wdl if chance(100) < LOST_PERCENT => stored(Wdl::Loss),
            Metric::Wdl => stored(Wdl::Draw),
        };
    }
}

/// As in real chess, a minor piece more does not win, and a pawn or a rook more may.
fn can_be_won(material: Material) -> bool {
    let minors = |color: Color| {
        material.count(Role::Knight.of(color)) + material.count(Role::Bishop.of(color))
    };
    minors(Color::White) == minors(Color::Black)
}
