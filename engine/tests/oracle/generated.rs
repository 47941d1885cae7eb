//! The 3-piece tables that a first run solves and writes.

use std::{fs, path::Path};

use shakmaty::{Bitboard, Board, Chess, Color, Role};
use syzring_engine::{Config, Dtz, Speculate};
use syzring_fixtures::generated_tables;
use syzring_syzygy::table::{Material, write::is_generated};

use crate::{
    common::official_tables,
    compare::{compare, some_of},
    positions::{self, fen, legal},
    probers::{Probers, cold, tablebase},
    seeded_rng,
};

#[test]
fn both_probers_read_them_alike() {
    let folder = generated_tables();
    let seen = compare::<Chess>(&mut seeded_rng(), &[&folder], Config::default(), &folder, 1000);
    assert_eq!((seen.known, seen.rounded), (5000, 0));
    assert!(seen.mainline_steps > 0);
}

/// A pawn leads to all the other tables, so each of them is missed by some question.
#[test]
fn the_same_answers_are_missing_with_any_one_table_missing() {
    let (all, mut rng) = (generated_tables(), seeded_rng());
    let pawn = Material::parse("KPvK").unwrap();
    let mut positions: Vec<Chess> = (0..12).map(|_| positions::random(&mut rng, pawn)).collect();
    // The pawn is about to promote. In the second position, a queen would stalemate.
    for board in ["8/6P1/8/8/8/8/8/k3K3", "8/k1P5/2K5/8/8/8/8/8"] {
        positions.push(legal(board.parse().unwrap(), Color::White, None).unwrap());
    }
    for missing in fs::read_dir(&all).unwrap().map(|entry| entry.unwrap().file_name()) {
        let rest = some_of(&all, |name| missing != name);
        let lacking = Probers::run(&[rest.path()], cold(Speculate::Always), async |probers| {
            let mut lacking = 0;
            for position in &positions {
                probers.compare_mainline(position).await;
                lacking += usize::from(probers.compare_moves(position).await.lacks_table);
            }
            lacking
        });
        // Nothing wins with a lone knight or bishop, so no distance is ever read for them.
        let is_needed = !["KNvK.rtbz", "KBvK.rtbz"].iter().any(|name| missing == *name);
        assert_eq!(lacking > 0, is_needed, "{missing:?}");
    }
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

fn compare_every_position(generated: &Path, published: &Path, role: Role) {
    let expected = tablebase::<Chess>(&[published], Config::default()).run_local(async |engine| {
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
        for (position, published) in every_position(role).zip(expected) {
            let found = probers.dtz(&position).await.unwrap();
            let rounded_off =
                !published.precise && found.plies == published.plies + published.plies.signum();
            assert!(
                found.precise && (found.plies == published.plies || rounded_off),
                "{found:?}, but published as {published:?}, in {}",
                fen(&position)
            );
        }
    })
}

#[test]
#[ignore = "needs official tables"]
fn official_tables_agree_with_them_in_every_position() {
    let folder = generated_tables();
    let standard = official_tables();
    for role in [Role::Pawn, Role::Knight, Role::Bishop, Role::Rook, Role::Queen] {
        compare_every_position(&folder, &standard, role);
    }

    for entry in fs::read_dir(&folder).unwrap() {
        let name = entry.unwrap().file_name();
        let marked = |folder: &Path| is_generated(&fs::File::open(folder.join(&name)).unwrap());
        assert!(marked(&folder).unwrap() && !marked(&standard).unwrap(), "{name:?}");
    }
}
