//! Asks both probers about random positions of all the tables in a folder.

use std::{
    collections::BTreeSet,
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use fastrand::Rng;
use syzring_engine::{Config, Speculate};
use syzring_syzygy::table::Material;
use tempfile::TempDir;

use crate::{
    positions,
    probers::{Game, Probers, cold},
    seeded_rng,
};

/// Of the positions of a table, one in this many also has all its moves compared.
const MOVES_EVERY: usize = 8;

/// And one in this many its mainline.
const MAINLINE_EVERY: usize = 64;

fn files(folder: &Path) -> BTreeSet<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

pub fn materials(folder: &Path) -> BTreeSet<Material> {
    let material = |file: &PathBuf| Material::parse(file.file_stem()?.to_str()?);
    files(folder).iter().map(|file| material(file).unwrap()).collect()
}

/// A folder with those tables of `all` that are `wanted`.
pub fn some_of(all: &Path, mut wanted: impl FnMut(&str) -> bool) -> TempDir {
    let some = tempfile::tempdir().unwrap();
    for file in files(all) {
        let name = file.file_name().unwrap().to_str().unwrap();
        if wanted(name) {
            symlink(&file, some.path().join(name)).unwrap();
        }
    }
    some
}

/// How much a comparison saw, so that a test can tell that it was not empty.
#[derive(Debug, Default)]
pub struct Seen {
    pub known: usize,
    pub unknown: usize,
    pub rounded: usize,
    pub mainline_steps: usize,
}

/// Compares `count` random positions of each table in `subject`, and more around en passant.
pub fn compare<P: Game>(
    rng: &mut Rng,
    folders: &[&Path],
    config: Config,
    subject: &Path,
    count: usize,
) -> Seen {
    let mut positions: Vec<P> = Vec::new();
    for material in materials(subject) {
        positions.extend((0..count).map(|_| positions::random(rng, material)));
        if material.both_have_pawns() {
            let pairs = (0..count).map(|_| positions::around_en_passant::<P>(rng, material));
            positions.extend(pairs.flatten());
        }
    }
    Probers::run(folders, config, async |probers| {
        let mut seen = Seen::default();
        for position in &positions {
            // The largest question goes first, so that it is the one to meet a cold cache.
            if rng.usize(..MAINLINE_EVERY) == 0 {
                seen.mainline_steps += probers.compare_mainline(position).await;
            }
            if rng.usize(..MOVES_EVERY) == 0 {
                probers.compare_moves(position).await;
            }
            let dtz = probers.dtz(position).await;
            probers.wdl(position).await;
            seen.known += usize::from(dtz.is_some());
            seen.unknown += usize::from(dtz.is_none());
            seen.rounded += usize::from(dtz.is_some_and(|dtz| !dtz.precise));
        }
        println!("{}: {seen:?}", P::VARIANT);
        seen
    })
}

/// Compares the official tables in `subject`, with a warm cache and with a cold one.
pub fn compare_every_table<P: Game>(folders: &[&Path], subject: &Path, count: usize) {
    let mut rng = seeded_rng();
    for (config, count) in [(Config::default(), count), (cold(Speculate::Always), count / 5)] {
        let seen = compare::<P>(&mut rng, folders, config, subject, count);
        assert!(seen.known > 10 * seen.unknown && seen.rounded > 0 && seen.mainline_steps > 0);
    }
}

/// Whether an answer exists depends on the order in which a search meets the tables.
pub fn compare_with_tables_missing<P: Game>(all: &Path) {
    let mut rng = seeded_rng();
    for config in [Config::default(), cold(Speculate::Never), cold(Speculate::Always)] {
        let some = some_of(all, |_| rng.usize(..5) > 0);
        let seen = compare::<P>(&mut rng, &[some.path()], config, all, 50);
        assert!(seen.known > 0 && seen.unknown > 0);
    }
}
