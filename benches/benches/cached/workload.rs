//! The tables and positions that every prober gets.

use std::{
    env, fs,
    path::{Path, PathBuf},
    slice,
};

use shakmaty::{CastlingMode, Chess, fen::Fen};
use syzring_benches::walks::{DEFAULT_COUNT, Endgames};
use syzring_engine::{Catalog, Config, Prober, Tablebase, Variant};

pub struct Workload {
    pub positions: Vec<Chess>,
    pub prober: Prober,
    pub shakmaty: shakmaty_syzygy::Tablebase<Chess>,
}

impl Workload {
    pub fn from_environment() -> Workload {
        let named = env::var_os("SYZRING_TABLES").map(PathBuf::from);
        let folder = named.unwrap_or_else(syzring_fixtures::generated_tables);
        let positions = match env::var_os("SYZRING_FENS") {
            Some(file) => read_positions(file.as_ref()),
            None => {
                let endgames = Endgames::in_folders(slice::from_ref(&folder));
                endgames
                    .expect("SYZRING_TABLES names tables")
                    .walks(1)
                    .take(DEFAULT_COUNT)
                    .collect()
            }
        };

        let mut catalog = Catalog::new();
        catalog.add_folder(Variant::Standard, &folder).expect("SYZRING_TABLES names tables");
        let tablebase = Tablebase::new(catalog, Config::default()).expect("a tablebase");
        let prober = tablebase.spawn(1).expect("a thread").prober();
        // SAFETY: nothing changes the tables during a benchmark.
        let mut shakmaty = unsafe { shakmaty_syzygy::Tablebase::with_mmap_filesystem() };
        shakmaty.add_directory(&folder).expect("SYZRING_TABLES names tables");
        #[cfg(feature = "fathom")]
        crate::fathom::init(&folder);
        Workload { positions, prober, shakmaty }
    }
}

fn read_positions(file: &Path) -> Vec<Chess> {
    let parse = |line: &str| {
        let fen: Fen = line.parse().expect("one FEN a line");
        fen.into_position(CastlingMode::Standard).expect("legal positions")
    };
    fs::read_to_string(file).expect("SYZRING_FENS names a file").lines().map(parse).collect()
}
