//! Tables that are large enough to have parts worth placing apart.

use shakmaty::{Board, CastlingMode, Chess, FromSetup, Position, Setup, Square};
use syzring_engine::{Metric, Variant, Wdl};
use syzring_syzygy::table::{
    Material,
    write::{Durability, SubtableFormat, TableWriter},
};
use tempfile::TempDir;

/// Made-up WDL tables, whose indexes span dozens of segments.
pub fn six_piece_tables(endgames: &[&str]) -> TempDir {
    let folder = TempDir::new().unwrap();
    for endgame in endgames {
        let material = Material::parse(endgame).unwrap();
        let format = || SubtableFormat::plain(material);
        let table =
            TableWriter::new(Variant::Standard, material, Metric::Wdl, Some(Wdl::Win), format);
        let mut table = table.unwrap();
        // A subtable of one value would have no index.
        for position in positions(endgame).take(20) {
            table.set(position.board(), position.turn(), Wdl::Draw, 0).unwrap();
        }
        table.save(folder.path(), Durability::Scratch).unwrap();
    }
    folder
}

pub fn positions(endgame: &str) -> impl Iterator<Item = Chess> {
    let (material, mut random) = (Material::parse(endgame).unwrap(), fastrand::Rng::with_seed(7));
    let setups = std::iter::repeat_with(move || {
        let mut squares = Square::ALL;
        random.shuffle(&mut squares);
        let board: Board = squares.into_iter().zip(material.pieces()).collect();
        Setup { board, turn: shakmaty::Color::from_white(random.bool()), ..Setup::empty() }
    });
    setups.filter_map(|setup| Chess::from_setup(setup, CastlingMode::Standard).ok())
}
