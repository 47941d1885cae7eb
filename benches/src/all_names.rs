//! `syzring-bench all-names`: a set of tables with the real set's names, which fits in memory.
//!
//! All positions are drawn, except those that the printed ones lead to. There, the side with more
//! pieces wins when it is to move, and otherwise mostly does. So every move from a lost position
//! leads to a won one, as probers assume. The DTZ tables store that side.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fs,
    path::PathBuf,
};

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use shakmaty::{Chess, Position};
use syzring_benches::walks::{DEFAULT_COUNT, Endgames};
use syzring_engine::{Metric, Variant, Wdl};
use syzring_files::popularity::endgames;
use syzring_syzygy::table::{
    Material,
    write::{Durability, SubtableFormat, TableWriter},
};

use crate::{output, position};

/// Of the 7-piece endgames, only one in this many gets positions. Each subtable that is not all
/// draws takes megabytes for its block lengths.
const SEVEN_PIECE_SAMPLE: usize = 100;

const LOST_PERCENT: u64 = 60;
const MAX_DTZ_PLIES: u32 = 60;

#[derive(clap::Args)]
pub struct Args {
    /// A new or empty folder
    folder: PathBuf,
    /// How many positions to print
    #[arg(long, value_name = "N", default_value_t = 2 * DEFAULT_COUNT)]
    count: usize,
    /// Leave out the endgames with more pieces
    #[arg(long, value_name = "N", default_value_t = 7)]
    #[arg(value_parser = clap::value_parser!(u8).range(3..=7))]
    pieces: u8,
}

struct Writers(BTreeMap<Material, [TableWriter; 2]>);

pub fn run(args: &Args) -> Result<()> {
    let folder = &args.folder;
    let is_empty =
        fs::create_dir_all(folder).and_then(|()| Ok(folder.read_dir()?.next().is_none()));
    let is_empty = is_empty.with_context(|| format!("cannot create {}", folder.display()))?;
    ensure!(
        is_empty,
        "{} is not empty, and invented tables must not mix with others",
        folder.display()
    );

    let all = endgames(Variant::Standard, args.pieces.into()).collect_vec();
    let (seven, fewer): (Vec<_>, Vec<_>) = all.iter().partition(|material| material.total() == 7);
    let asked = fewer.into_iter().chain(seven.into_iter().step_by(SEVEN_PIECE_SAMPLE));
    let positions = Endgames::new(asked.collect())?.walks(1).take(args.count).collect_vec();

    let mut writers = Writers(BTreeMap::new());
    positions.iter().try_for_each(|position| writers.invent(position, 1))?;
    for material in all {
        for table in writers.of(material)? {
            table.save(folder, Durability::Scratch)?;
        }
        writers.0.remove(&material);
    }
    output::print_lines(&positions.into_iter().map(position::fen).collect_vec())
}

impl Writers {
    fn of(&mut self, material: Material) -> Result<&mut [TableWriter; 2]> {
        let new = |metric| {
            let format = || SubtableFormat::plain(material);
            TableWriter::new(Variant::Standard, material, metric, Some(Wdl::Draw), format)
        };
        Ok(match self.0.entry(material) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert([new(Metric::Wdl)?, new(Metric::Dtz)?]),
        })
    }

    /// Stores the values of a position, and of those up to `plies` later. A loss takes one more ply,
    /// since its distance comes from its moves.
    fn invent(&mut self, position: &Chess, plies: i32) -> Result<()> {
        let (board, turn) = (position.board(), position.turn());
        let (ours, theirs) = (position.us().count(), position.them().count());
        let mut wdl = Wdl::Draw;
        if ours != theirs {
            let tables = self.of(Material::of(board).normalized())?;
            // Mirror images share a place, and must share their values.
            let index = tables[0].place(board, turn)?.map_or(0, |place| place.index);
            let mut random = fastrand::Rng::with_seed(index);
            if ours > theirs {
                wdl = Wdl::Win;
            } else if plies >= 0 && random.u64(..100) < LOST_PERCENT {
                wdl = Wdl::Loss;
            }
            let dtz_plies = random.u32(2..=MAX_DTZ_PLIES);
            for table in tables.iter_mut().filter(|_| wdl != Wdl::Draw) {
                table.set(board, turn, wdl, dtz_plies)?;
            }
        }
        if plies > 0 || wdl == Wdl::Loss {
            for mv in position.legal_moves() {
                self.invent(&position.clone().play(mv)?, plies - 1)?;
            }
        }
        Ok(())
    }
}
