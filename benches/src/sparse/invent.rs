//! The tables for a machine that has none: every endgame, at about its published size, with invented
//! values.
//!
//! What a request reads depends on the rules of chess, on the index and on which positions are
//! decisive. It hardly depends on whether the values are true. So each block has one made-up value,
//! chosen in a way that keeps the two laws which probers rely on:
//!
//! - Every move from a lost position leads to a won one. Only the side with fewer pieces ever loses,
//!   which no promotion changes. Where it can lose, its opponent always wins when to move.
//! - A win has a distance. The DTZ tables store the side with more pieces.

use anyhow::Result;
use fastrand::Rng;
use itertools::Itertools;
use shakmaty::{Color, Piece, Role};
use syzring_engine::{Metric, TableName, Variant};
use syzring_files::popularity::endgames;
use syzring_syzygy::table::{
    Material,
    write::{SubtableFormat, TableWriter},
};

use super::{SmallFile, inflate::LEAF};

/// Tables with fewer pieces would soon be cached. They stay blank.
pub const LEAST_PIECES: usize = 5;

/// Where the defender can lose, it has lost this share of the positions in which it is to move. That
/// gives a request about as many lookups as published tables do.
const LOST_PERCENT: u8 = 60;

/// A symbol stands for at most 2⁸ values.
const RUN_DOUBLINGS: u32 = 8;

/// Tables of nothing but draws, for every endgame.
pub fn blank_tables() -> Result<Vec<SmallFile>> {
    let (mut tables, mut random) = (Vec::new(), Rng::with_seed(1));
    for material in endgames(Variant::Standard, Material::MAX_PIECES) {
        for metric in [Metric::Wdl, Metric::Dtz] {
            let format = || format(material, &mut random);
            let table = TableWriter::new(Variant::Standard, material, metric, None, format)?;
            let name = TableName::new(Variant::Standard, material, metric);
            tables.push(SmallFile { name, bytes: table.to_bytes()? });
        }
    }
    Ok(tables)
}

/// The order of the index's digits decides which moves lead to nearby blocks. In published tables it
/// differs from one subtable to the next, and pawns are mostly among the high digits.
fn format(material: Material, random: &mut Rng) -> SubtableFormat {
    let (mut pawns, mut kinds): (Vec<_>, Vec<_>) =
        material.kinds().partition(|kind| kind.role == Role::Pawn);
    pawns.sort_by_key(|kind| kind.color.is_black());
    random.shuffle(&mut kinds);
    // Without pawns, two or three unique pieces come first, and make one digit together.
    let mut digits = pawns.len() + kinds.len();
    if pawns.is_empty() {
        kinds.sort_by_key(|&kind| material.count(kind) > 1);
        digits -= kinds.iter().take(3).filter(|&&kind| material.count(kind) == 1).count() - 1;
    }
    let lowest = if pawns.is_empty() { 0 } else { digits / 2 };
    let mut order = Vec::from_iter(lowest as u8..digits as u8);
    random.shuffle(&mut order);
    let each = |kind: Piece| std::iter::repeat_n(kind, material.count(kind));
    SubtableFormat {
        pieces: pawns.into_iter().chain(kinds).flat_map(each).collect_vec(),
        order: [order[0], order[order.len() - 1]],
        ..SubtableFormat::plain(material)
    }
}

/// The length of a code word. It tells one of 3 results, or one of 16 distances.
fn word_bits(metric: Metric) -> u8 {
    if metric == Metric::Wdl { 2 } else { 4 }
}

/// The length of each word of the code, and the two children of each symbol.
///
/// A word stands for the longest possible run of one value: a loss, a draw, a win or a distance. Each
/// later row of symbols has half the run of the row before, and the last row has the leaves.
pub fn code(metric: Metric) -> (u8, Vec<[u32; 2]>) {
    let values = 1 << word_bits(metric);
    let runs = (0..RUN_DOUBLINGS * values).map(|symbol| [symbol + values; 2]);
    let stored = |word: u32| if metric == Metric::Wdl { (2 * word).min(4) } else { 3 * word + 1 };
    (word_bits(metric), runs.chain((0..values).map(|word| [stored(word), LEAF])).collect())
}

/// Gives the byte that fills each block of a subtable.
pub fn filling(name: TableName, subtable: usize) -> impl Fn(u64) -> u8 {
    // A WDL table has a subtable for White to move and then one for Black, for each pawn file.
    let (can_be_won, is_white) =
        (can_be_won(name.material, subtable / 2), subtable.is_multiple_of(2));
    let each_word = u8::MAX / ((1 << word_bits(name.metric())) - 1);
    let (loss, draw, win) = (0, 1, 2);
    move |block| {
        let chance = |outcomes| Rng::with_seed(block).u8(..outcomes);
        let word = match name.metric() {
            Metric::Dtz => chance(16),
            Metric::Wdl if can_be_won && is_white => win,
            Metric::Wdl if can_be_won && chance(100) < LOST_PERCENT => loss,
            Metric::Wdl => draw,
        };
        word * each_word
    }
}

/// It takes a piece more to win, and a rook's pawn spoils the win. That draws about half of the
/// common endgames' positions, by a rule that no move of the defender changes.
fn can_be_won(material: Material, pawn_file: usize) -> bool {
    let has_rooks_pawn = material.count(Color::White.pawn()) > 0 && pawn_file == 0;
    2 * defenders(material) < material.total() && !has_rooks_pawn
}

/// How many pieces the weaker side has, with its king.
pub fn defenders(material: Material) -> usize {
    Role::ALL.into_iter().map(|role| material.count(role.of(Color::Black))).sum()
}
