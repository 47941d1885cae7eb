//! The tables that the tests read, each set with questions and their right answers.
//!
//! Solved 3-piece tables fit into a few reads, so most tests use made-up ones for `KRPvKR` and
//! all that it can become. They say "draw" except around the positions that are asked about.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, Read},
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::LazyLock,
    thread,
};

use fastrand::Rng;
use syzring_engine::{
    Backend, Catalog, Config, LocalEngine, Metric, TableName, Tablebase, Variant, Wdl,
    shakmaty::{Position, variant::VariantPosition},
};
use syzring_files::catalog::{Files, inspect::index_ends, reachable};
use syzring_fixtures::copy_tables;
use syzring_syzygy::table::{
    Material, SEGMENT_BYTES, seal,
    write::{DtzMap, Durability, SubtableFormat, TableWriter},
};
use tempfile::TempDir;

use crate::{
    common::{built_once, official_tables, shared},
    questions::{Case, Kind, Question, random_position},
    simulation::with_engine,
};

pub const SLOW_DEVICE: u64 = 0;
pub const FAST_DEVICE: u64 = 1;

pub struct Tables {
    /// Where the tables of each variant are.
    folders: Vec<(Variant, PathBuf)>,
    /// The tables alone.
    pub catalog: Catalog,
    /// Has a folder each of `prefixes`, `checksums` and `copies`.
    pub extras: PathBuf,
    pub cases: Vec<Case>,
}

pub static MADE_UP: LazyLock<Tables> = LazyLock::new(|| {
    let mut random = Rng::with_seed(1);
    let endgames = ["KRPvKR", "KRPvKR", "KRRvKR", "KRPvK", "KRPvKR", "KPvK"].map(material);
    let position = |&endgame| random_position(Variant::Standard, endgame, &mut random);
    let positions: Vec<_> = endgames.iter().cycle().take(42).map(position).collect();
    let folder = built_once("made-up", |folder| write_made_up(folder, &positions));
    Tables::new("made-up-extras", vec![(Variant::Standard, folder)], |_| positions)
});

/// The official tables of standard chess.
pub static OFFICIAL: LazyLock<Tables> = LazyLock::new(|| {
    let folders = vec![(Variant::Standard, official_tables())];
    Tables::new("official-extras", folders, positions_of_every_table)
});

/// The official tables of atomic chess and antichess, from `../shared`.
pub static VARIANTS: LazyLock<Tables> = LazyLock::new(|| {
    let folders = [Variant::Atomic, Variant::Antichess]
        .map(|variant| (variant, shared("tables").join(variant.name())));
    Tables::new("variant-extras", folders.into(), positions_of_every_table)
});

fn positions_of_every_table(catalog: &Catalog) -> Vec<VariantPosition> {
    let mut random = Rng::with_seed(2);
    let mut positions = Vec::new();
    for (name, _) in catalog.tables() {
        // Only some antichess tables of four pieces are there.
        let covered = name.variant() != Variant::Antichess || name.pieces() < 4;
        if name.metric() == Metric::Wdl && covered {
            for _ in 0..if name.pieces() == 5 { 8 } else { 1 } {
                positions.push(random_position(name.variant(), name.material, &mut random));
            }
        }
    }
    random.shuffle(&mut positions);
    positions
}

impl Tables {
    fn new(
        extras: &str,
        folders: Vec<(Variant, PathBuf)>,
        positions: impl FnOnce(&Catalog) -> Vec<VariantPosition>,
    ) -> Tables {
        let mut catalog = Catalog::new();
        for &(variant, ref folder) in &folders {
            catalog.add_folder(variant, folder).unwrap();
        }
        let extras = built_once(extras, |folder| write_extras(&catalog, folder));
        let positions = positions(&catalog);
        let tablebase = Tablebase::new(catalog.clone(), config(|c| c.io = Backend::Pread)).unwrap();
        let answer_all = async |engine: LocalEngine| {
            let mut cases = Vec::new();
            for (position, &kind) in positions.into_iter().zip(Kind::MIX.iter().cycle()) {
                let question = Question { position, kind };
                let answer = question.ask(&mut engine.request()).await;
                let answer = answer.unwrap_or_else(|error| panic!("{question:?}: {error}"));
                cases.push(Case { question, answer });
            }
            cases
        };
        // The calling thread may be inside a runtime.
        let cases =
            thread::scope(|scope| scope.spawn(|| with_engine(&tablebase, answer_all)).join());
        Tables { folders, catalog, extras, cases: cases.unwrap() }
    }

    /// Where the tables of the first variant are.
    pub fn folder(&self) -> &Path {
        &self.folders[0].1
    }

    /// The tables on [`SLOW_DEVICE`], and their prefixes on [`FAST_DEVICE`].
    pub fn with_prefixes(&self) -> Catalog {
        self.with(Extras { prefixes: true, ..Extras::default() })
    }

    pub fn with(&self, extras: Extras) -> Catalog {
        let mut catalog = Catalog::new();
        for &(variant, ref folder) in &self.folders {
            if extras.copies {
                catalog.add_folder(variant, self.extras.join("copies")).unwrap();
            }
            catalog.add_folder(variant, folder).unwrap();
        }
        if extras.prefixes {
            catalog.add_prefix_folder(self.extras.join("prefixes")).unwrap();
        }
        if extras.checksums {
            catalog.add_checksum_folder(self.extras.join("checksums")).unwrap();
        }
        catalog.assign_devices(device_of);
        catalog
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Case> {
        self.cases.iter().filter(move |case| case.question.kind == kind)
    }
}

/// What a catalog has beside the tables.
#[derive(Clone, Copy, Debug, Default)]
pub struct Extras {
    pub prefixes: bool,
    pub checksums: bool,
    pub copies: bool,
}

/// The default settings, with changes. Nothing is remembered from one test to the next.
pub fn config(change: impl FnOnce(&mut Config)) -> Config {
    let mut config = Config::default();
    config.seal_folder = None;
    change(&mut config);
    config
}

pub fn material(name: &str) -> Material {
    Material::parse(name).unwrap()
}

pub fn catalog_of(folder: &Path) -> Catalog {
    let mut catalog = Catalog::new();
    catalog.add_folder(Variant::Standard, folder).unwrap();
    catalog
}

/// Loads a catalog as if for the first time, so that nothing of it is cached or being read.
pub fn forget_all(tablebase: &Tablebase, catalog: &Catalog) {
    tablebase.reload(Catalog::new());
    tablebase.reload(catalog.clone());
}

/// A copy of a folder's files, for a test to damage.
pub fn copy_of(folder: &Path) -> TempDir {
    let copy = TempDir::new().unwrap();
    for file in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), copy.path().join(file.file_name())).unwrap();
    }
    copy
}

/// Whether a file is of those that belong on [`FAST_DEVICE`].
pub fn is_fast(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "prefix" || extension == "crc")
}

pub fn device_of(path: &Path) -> u64 {
    if is_fast(path) { FAST_DEVICE } else { SLOW_DEVICE }
}

fn write_extras(catalog: &Catalog, folder: &Path) {
    let [prefixes, checksums, copies] = ["prefixes", "checksums", "copies"].map(|name| {
        fs::create_dir(folder.join(name)).unwrap();
        folder.join(name)
    });
    for (name, Files { table, .. }) in catalog.tables() {
        let (file, file_name) = (File::open(&table.path).unwrap(), table.path.file_name().unwrap());
        let len = index_ends(name, &file).unwrap()[1].next_multiple_of(SEGMENT_BYTES);
        let prefix = File::create(prefixes.join(format!("{}.prefix", file_name.display())));
        io::copy(&mut file.take(len), &mut prefix.unwrap()).unwrap();
        seal_into(&checksums, &table.path);
        symlink(&table.path, copies.join(file_name)).unwrap();
    }
}

/// Writes a table's checksum file.
pub fn seal_into(folder: &Path, table: &Path) {
    let (name, bytes) = (table.file_name().unwrap().to_str().unwrap(), fs::read(table).unwrap());
    let subject = seal::Subject {
        name: TableName::from_file_name(name).unwrap(),
        bytes: bytes.len() as u64,
        trailer: *bytes.last_chunk().unwrap(),
    };
    let crcs: Vec<_> = bytes.chunks(SEGMENT_BYTES as usize).map(seal::crc).collect();
    fs::write(folder.join(format!("{name}{}", seal::SUFFIX)), seal::write_file(&subject, &crcs))
        .unwrap();
}

fn write_made_up(folder: &Path, positions: &[VariantPosition]) {
    copy_tables("K", folder);
    let writers = |endgame: Material| {
        let plain = SubtableFormat::plain(endgame);
        let format = || SubtableFormat { block_bytes: 256, map: DtzMap::Narrow, ..plain.clone() };
        let writer = |metric| {
            TableWriter::new(Variant::Standard, endgame, metric, Some(Wdl::Draw), format).unwrap()
        };
        (endgame, [Metric::Wdl, Metric::Dtz].map(writer))
    };
    let endgames = reachable(Variant::Standard, [material("KRPvKR")]);
    let writers = endgames.into_iter().filter(|endgame| endgame.total() > 3).map(writers).collect();
    let mut planter = Planter { writers, random: Rng::with_seed(3) };
    for position in positions {
        planter.plant(position, 2);
    }
    for writer in planter.writers.values().flatten() {
        writer.save(folder, Durability::Scratch).unwrap();
    }
}

struct Planter {
    writers: BTreeMap<Material, [TableWriter; 2]>,
    random: Rng,
}

impl Planter {
    /// Lets White win here, and after some of the next `plies`. All of a loser's moves lose, as in
    /// a real table: the engine infers that, and answers would otherwise depend on timing.
    fn plant(&mut self, position: &VariantPosition, plies: u32) {
        let endgame = Material::of(position.board());
        let writers = self.writers.get_mut(&endgame).filter(|_| !endgame.is_symmetric());
        let Some(writers) = writers else { return };
        let (wdl, dtz_plies) = match position.turn().is_white() {
            true => (Wdl::Win, self.random.u32(2..40)),
            false if self.random.u8(..8) == 0 => (Wdl::BlessedLoss, self.random.u32(102..140)),
            false => (Wdl::Loss, self.random.u32(2..40)),
        };
        for writer in writers {
            writer.set(position.board(), position.turn(), wdl, dtz_plies).unwrap();
        }
        for mv in position.legal_moves() {
            if wdl < Wdl::Draw || (plies > 0 && self.random.u8(..4) == 0) {
                self.plant(&position.clone().play(mv).unwrap(), plies.saturating_sub(1));
            }
        }
    }
}
