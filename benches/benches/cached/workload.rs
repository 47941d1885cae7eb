//! The tables and positions that every prober gets.

use std::{env, fs, path::PathBuf};

use shakmaty::{CastlingMode, Chess, Color, Role, Setup, Square, fen::Fen};
use syzring_engine::{Catalog, Config, Tablebase, Variant, internals::generate};
use tempfile::TempDir;

pub struct Workload {
    pub positions: Vec<Chess>,
    pub tablebase: Tablebase,
    pub shakmaty: shakmaty_syzygy::Tablebase<Chess>,
    _generated: TempDir,
}

impl Workload {
    pub fn from_environment() -> Workload {
        let generated = TempDir::new().expect("a temporary folder");
        let folder = env::var_os("SYZRING_TABLES").map(PathBuf::from).unwrap_or_else(|| {
            generate::three_piece_tables(generated.path()).expect("room for tables");
            generated.path().into()
        });
        let positions = env::var_os("SYZRING_FENS").map_or_else(random_positions, |file| {
            let parse = |line: &str| {
                let fen: Fen = line.parse().expect("one FEN a line");
                fen.into_position(CastlingMode::Standard).expect("legal positions")
            };
            fs::read_to_string(file)
                .expect("SYZRING_FENS names a file")
                .lines()
                .map(parse)
                .collect()
        });

        let mut catalog = Catalog::new();
        catalog.add_folder(Variant::Standard, &folder).expect("SYZRING_TABLES names tables");
        let tablebase = Tablebase::new(catalog, Config::default()).expect("a tablebase");
        // SAFETY: nothing changes the tables during a benchmark.
        let mut shakmaty = unsafe { shakmaty_syzygy::Tablebase::with_mmap_filesystem() };
        shakmaty.add_directory(&folder).expect("SYZRING_TABLES names tables");
        #[cfg(feature = "fathom")]
        crate::fathom::init(&folder);
        Workload { positions, tablebase, shakmaty, _generated: generated }
    }
}

fn random_positions() -> Vec<Chess> {
    let mut random = fastrand::Rng::with_seed(1);
    let attempt = || {
        let mut setup = Setup { turn: Color::from_white(random.bool()), ..Setup::empty() };
        let third = [Role::Pawn, Role::Rook, Role::Queen][random.usize(..3)].of(Color::White);
        for piece in [third, Color::White.king(), Color::Black.king()] {
            setup.board.set_piece_at(Square::new(random.u32(..64)), piece);
        }
        (setup.board.occupied().count() == 3)
            .then(|| setup.position(CastlingMode::Standard).ok())?
    };
    std::iter::repeat_with(attempt).flatten().take(20_000).collect()
}
