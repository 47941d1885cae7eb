//! Writes a whole set of tables with random values around some positions, and draws elsewhere.
//!
//! The values keep one law of chess: no move achieves more than its position is worth. So every
//! move from a lost position leads to a won one, which the engine relies on to skip lookups when
//! it has all the tables. Nothing else about the values is true.

use std::collections::{BTreeMap, HashMap};

use fastrand::Rng;
use shakmaty::{Color, Role};
use syzring_engine::{Metric, Wdl};
use syzring_files::catalog::reachable;
use syzring_syzygy::table::{
    Material,
    write::{Address, Durability, SubtableFormat, TableWriter},
};
use tempfile::TempDir;

use crate::probers::Game;

pub const RESULTS: [Wdl; 5] = [Wdl::Loss, Wdl::BlessedLoss, Wdl::Draw, Wdl::CursedWin, Wdl::Win];

struct Endgame {
    wdl: TableWriter,
    dtz: TableWriter,
    /// The results that have been set so far.
    results: HashMap<Address, Wdl>,
}

pub struct InventedTables {
    endgames: BTreeMap<Material, Endgame>,
    rng: Rng,
}

impl InventedTables {
    /// Starts the tables of `material` and of all that it can become. Each DTZ subtable stores a
    /// random side to move, in plies or in whole moves.
    pub fn new<P: Game>(rng: &mut Rng, material: Material) -> InventedTables {
        let mut endgames = BTreeMap::new();
        for material in reachable(P::VARIANT, [material]) {
            let [wdl, dtz] = [Metric::Wdl, Metric::Dtz].map(|metric| {
                let format = || SubtableFormat {
                    stored_turn: Color::from_white(rng.bool()),
                    win_plies: rng.bool(),
                    loss_plies: rng.bool(),
                    ..SubtableFormat::plain(material)
                };
                TableWriter::new(P::VARIANT, material, metric, Some(Wdl::Draw), format).unwrap()
            });
            endgames.insert(material, Endgame { wdl, dtz, results: HashMap::new() });
        }
        InventedTables { endgames, rng: rng.fork() }
    }

    /// Stores `wdl` for a position, and invents values for all that a report of it looks up.
    pub fn invent_around(&mut self, position: &impl Game, wdl: Wdl) {
        // A report has every move, and a move's distance may come from the moves after it.
        self.invent(position, wdl, 2);
    }

    /// Follows every move for `plies`, then pawn moves for one ply more, and captures to the end.
    fn invent(&mut self, position: &impl Game, wdl: Wdl, plies: i32) {
        self.store(position, wdl, plies >= 0);
        for mv in position.legal_moves() {
            let wanted = plies > 0 || (plies == 0 && mv.role() == Role::Pawn) || mv.is_capture();
            if !wanted {
                continue;
            }
            // A table knows nothing of en passant, and may understate what another capture
            // achieves. The search then raises the position's value, so the law still holds.
            let may_be_better = mv.is_en_passant() || (mv.is_capture() && self.rng.u8(..4) == 0);
            let least = if may_be_better { Wdl::Loss } else { -wdl };
            let allowed: Vec<_> = RESULTS.into_iter().filter(|&reply| reply >= least).collect();
            // A pawn move that keeps a win would make the DTZ table needless, so few do.
            let keeps_result = !mv.is_zeroing() && self.rng.bool();
            let reply = if keeps_result { -wdl } else { self.rng.choice(allowed).unwrap() };
            // Nobody searches for a distance through a zeroing move, unless it is the root's.
            let plies_left = if mv.is_zeroing() && plies < 2 { -1 } else { plies - 1 };
            self.invent(&position.clone().play(mv).unwrap(), reply, plies_left);
        }
    }

    fn store(&mut self, position: &impl Game, wdl: Wdl, with_distance: bool) {
        let (board, turn) = (position.board(), position.turn());
        // Bare kings have no table, and neither has a variant's game that is over.
        let Some(endgame) = self.endgames.get_mut(&Material::of(board).normalized()) else {
            return;
        };
        // A position that is reached twice keeps the better result, which breaks no law.
        let place = endgame.wdl.place(board, turn).unwrap().expect("both sides are stored");
        let wdl =
            *endgame.results.entry(place).and_modify(|old| *old = wdl.max(*old)).or_insert(wdl);
        endgame.wdl.set(board, turn, wdl, 0).unwrap();
        if with_distance {
            // There are few distances, so that moves often tie.
            let is_cursed = matches!(wdl, Wdl::CursedWin | Wdl::BlessedLoss);
            let plies = self.rng.u32(1..12) + if is_cursed { 100 } else { 0 };
            endgame.dtz.set(board, turn, wdl, plies).unwrap();
        }
    }

    pub fn save(self) -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        for endgame in self.endgames.values() {
            endgame.wdl.save(folder.path(), Durability::Scratch).unwrap();
            endgame.dtz.save(folder.path(), Durability::Scratch).unwrap();
        }
        folder
    }
}
