//! The 3-piece tables that a first run solves and writes.

use std::{fs, path::Path};

use shakmaty::{Bitboard, Board, Chess, Color, Role};
use syzring_engine::{
    Config, Dtz,
    internals::{generate::three_piece_tables, write::is_generated},
};
use tempfile::TempDir;

use crate::{
    official::compare,
    positions::{fen, legal},
    probers::{Probers, tablebase},
    seeded_rng, shared,
};

pub fn generate() -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    assert_eq!(three_piece_tables(folder.path()).unwrap(), 10);
    folder
}

#[test]
fn both_probers_read_them_alike() {
    let folder = generate();
    let seen = compare::<Chess>(
        &mut seeded_rng(),
        &[folder.path()],
        Config::default(),
        folder.path(),
        1000,
    );
    assert_eq!((seen.known, seen.rounded), (5000, 0));
    assert!(seen.mainline_steps > 0);
}

/// Every legal position with this white man, or else a mirror image that has the same index.
fn every_position(role: Role) -> impl Iterator<Item = Chess> {
    // The files a to d with a pawn, and the triangle a1-d1-d4 without.
    let kings = Bitboard(if role == Role::Pawn { 0x0f0f_0f0f_0f0f_0f0f } else { 0x080c_0e0f });
    let pieces = [Color::White.king(), role.of(Color::White), Color::Black.king()];
    kings
        .into_iter()
        .flat_map(|king| Bitboard::FULL.into_iter().map(move |man| (king, man)))
        .flat_map(|(king, man)| Bitboard::FULL.into_iter().map(move |other| [king, man, other]))
        .map(move |squares| squares.into_iter().zip(pieces).collect::<Board>())
        .filter(|board| board.occupied().count() == 3)
        .flat_map(|board| Color::ALL.map(|turn| legal(board.clone(), turn, None)))
        .flatten()
}

/// Returns how many of the published distances are one ply short.
fn compare_every_position(generated: &Path, published: &[&Path], role: Role) -> usize {
    let expected = tablebase::<Chess>(published, Config::default()).run_local(async |engine| {
        let mut distances: Vec<Dtz> = Vec::new();
        for position in every_position(role) {
            distances.push(engine.request().dtz(&position).await.unwrap());
        }
        distances
    });
    let expected = expected.unwrap();
    assert!(expected.len() > 50_000);

    // A distance implies the result, so this compares both tables.
    Probers::run(&[generated], Config::default(), async |probers| {
        let mut short = 0;
        for (position, published) in every_position(role).zip(expected) {
            let found = probers.dtz(&position).await.unwrap();
            let rounded_off =
                !published.precise && found.plies == published.plies + published.plies.signum();
            assert!(
                found.precise && (found.plies == published.plies || rounded_off),
                "{found:?}, but published as {published:?}, in {}",
                fen(&position)
            );
            short += usize::from(rounded_off);
        }
        short
    })
}

#[test]
#[ignore = "needs ../shared"]
fn they_agree_with_the_published_tables_in_every_position() {
    let folder = generate();
    let (standard, unrounded) = (shared("tables/standard"), shared("tables/unrounded"));
    for role in [Role::Pawn, Role::Knight, Role::Bishop, Role::Rook, Role::Queen] {
        compare_every_position(folder.path(), &[&standard], role);
    }
    assert_eq!(compare_every_position(folder.path(), &[&standard, &unrounded], Role::Rook), 0);

    for entry in fs::read_dir(folder.path()).unwrap() {
        let name = entry.unwrap().file_name();
        let marked = |folder: &Path| is_generated(&fs::File::open(folder.join(&name)).unwrap());
        assert!(marked(folder.path()).unwrap() && !marked(&standard).unwrap(), "{name:?}");
    }
}
