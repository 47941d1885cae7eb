//! What only `../shared` has: tables of 6 pieces and of the variants, and a suite of positions.

use std::fs;

use shakmaty::{
    CastlingMode, Chess,
    fen::Epd,
    variant::{Antichess, Atomic},
};
use syzring_engine::Config;

use crate::{
    common::shared,
    compare::{compare, compare_every_table, compare_with_tables_missing},
    probers::Probers,
    seeded_rng,
};

#[test]
#[ignore = "needs ../shared"]
fn six_piece_tables_agree() {
    let (standard, six) = (shared("tables/standard"), shared("tables/six"));
    compare_every_table::<Chess>(&[&standard, &six], &six, 10_000);
}

#[test]
#[ignore = "needs ../shared"]
fn atomic_tables_agree() {
    let folder = shared("tables/atomic");
    compare_every_table::<Atomic>(&[&folder], &folder, 600);
}

#[test]
#[ignore = "needs ../shared"]
fn antichess_tables_agree() {
    let folder = shared("tables/antichess");
    compare_every_table::<Antichess>(&[&folder], &folder, 300);
}

#[test]
#[ignore = "needs ../shared"]
fn the_unrounded_table_agrees() {
    let (standard, unrounded) = (shared("tables/standard"), shared("tables/unrounded"));
    let folders = [standard.as_path(), &unrounded];
    let seen = compare::<Chess>(&mut seeded_rng(), &folders, Config::default(), &unrounded, 2000);
    assert_eq!((seen.known, seen.rounded), (2000, 0));
}

#[test]
#[ignore = "needs ../shared"]
fn the_same_answers_are_missing_with_variant_tables_missing() {
    compare_with_tables_missing::<Atomic>(&shared("tables/atomic"));
    compare_with_tables_missing::<Antichess>(&shared("tables/antichess"));
}

#[test]
#[ignore = "needs ../shared"]
fn the_suite_agrees_wherever_the_tables_exist() {
    let suite = fs::read_to_string(shared("suites/chess.csv")).unwrap();
    let tables = shared("tables/standard");
    let answered = Probers::<Chess>::run(&[&tables], Config::default(), async |probers| {
        let mut answered = 0;
        for line in suite.lines().skip(1) {
            let [epd, wdl, dtz] = line.split(',').collect::<Vec<_>>()[..] else { panic!("{line}") };
            let position = epd.parse::<Epd>().unwrap().into_position(CastlingMode::Chess960);
            let position = position.unwrap();
            probers.compare_moves(&position).await;
            probers.compare_mainline(&position).await;
            if let Some(found) = probers.dtz(&position).await {
                assert_eq!(found.plies, dtz.parse::<i32>().unwrap(), "{line}");
                assert_eq!(probers.wdl(&position).await, Some(wdl.parse().unwrap()), "{line}");
                answered += 1;
            }
        }
        answered
    });
    // 200 have a table of their own, and a winning capture settles two more.
    assert_eq!(answered, 202);
}
