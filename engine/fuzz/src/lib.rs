//! What the fuzz targets share: an engine over files in memory, and positions to ask it about.

use std::{
    env, io,
    path::{Path, PathBuf},
};

use fastrand::Rng;
use shakmaty::{CastlingMode, Color, FromSetup, Setup, Square};
use syzring_engine::{Catalog, Config, LocalEngine, Storage, Tablebase, Variant};
use syzring_syzygy::table::{Material, generate::three_piece_tables};
use tokio::{runtime::Runtime, task::LocalSet};

/// A file of `len` bytes that repeats its `content`, so that a short input can be a long table.
pub struct File {
    pub name: String,
    pub content: Vec<u8>,
    pub len: u64,
}

struct Files(Vec<File>);

impl Storage for Files {
    async fn read_at(&self, path: &Path, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let file = self.0.iter().find(|file| Path::new(&file.name) == path).unwrap();
        assert!(offset + buffer.len() as u64 <= file.len, "a read past the end of the file");
        let start = offset as usize % file.content.len();
        let (first, rest) = buffer.split_at_mut(buffer.len().min(file.content.len() - start));
        first.copy_from_slice(&file.content[start..][..first.len()]);
        for chunk in rest.chunks_mut(file.content.len()) {
            chunk.copy_from_slice(&file.content[..chunk.len()]);
        }
        Ok(buffer.len())
    }
}

/// Runs `work` on a new engine that has only these files.
pub fn with_files<T>(files: Vec<File>, work: impl AsyncFnOnce(LocalEngine) -> T) -> T {
    let mut catalog = Catalog::new();
    for file in &files {
        catalog.add_stored(&file.name, file.len).unwrap();
    }
    let mut config = Config::default();
    // The smallest cache that holds anything.
    config.block_cache_bytes = 140 << 10;
    with_engine(&Tablebase::with_storage(catalog, config, Files(files)).unwrap(), work)
}

/// Like [`Tablebase::run_local`], but reuses one runtime instead of making one for each input.
pub fn with_engine<T>(tablebase: &Tablebase, work: impl AsyncFnOnce(LocalEngine) -> T) -> T {
    thread_local! {
        static RUNTIME: Runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    }
    let run = async { work(tablebase.local().unwrap()).await };
    RUNTIME.with(|runtime| LocalSet::new().block_on(runtime, run))
}

/// Up to eight legal positions with this material. They are the same on every call.
pub fn positions<P: FromSetup>(material: Material) -> impl Iterator<Item = P> {
    let mut random = Rng::with_seed(1);
    let attempt = move |_| {
        let pieces = if random.bool() { material } else { material.swapped() }.pieces();
        let board = pieces.map(|piece| (Square::new(random.u32(8..56)), piece)).collect();
        let setup = Setup { board, turn: Color::from_white(random.bool()), ..Setup::empty() };
        let is_whole = setup.board.occupied().count() == material.total();
        P::from_setup(setup, CastlingMode::Standard).ok().filter(|_| is_whole)
    };
    (0..40).filter_map(attempt).take(8)
}

/// A folder of standard tables: the one that `SYZRING_TABLES` names, or else the official ones
/// beside the repository, or else 3-piece tables that are generated on the spot.
pub fn standard_tables() -> PathBuf {
    let named = env::var_os("SYZRING_TABLES").map(PathBuf::from);
    named.or_else(|| shared_tables(Variant::Standard)).unwrap_or_else(|| {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/tables");
        three_piece_tables(&folder).unwrap();
        folder
    })
}

/// The folder of a variant's official tables beside the repository, if there is one.
pub fn shared_tables(variant: Variant) -> Option<PathBuf> {
    let tables = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/tables");
    Some(tables.join(variant.name())).filter(|folder| folder.is_dir())
}

/// The endgame `wanted` if [`standard_tables`] has it, or else the largest that can be generated.
pub fn available_endgame(wanted: &str) -> Material {
    let is_there = standard_tables().join(format!("{wanted}.rtbw")).exists();
    Material::parse(if is_there { wanted } else { "KPvK" }).unwrap()
}
