//! Whole searches on [invented](crate::invented) tables, for what the official tables at hand do
//! not reach: pawns on both sides among 5 to 7 pieces, and 6 pieces in the variants.
//!
//! Each position is asked for its result, its distance and all its moves. That is done first with
//! a table missing, where the engine may skip no lookup, and then with all tables, where it does.

use std::{collections::HashSet, path::Path};

use fastrand::Rng;
use shakmaty::{
    Board, Chess, Color, Position, Square,
    variant::{Antichess, Atomic},
};
use syzring_engine::{Config, Dtz, Metric, Scope, Speculate, TableName, Wdl};
use syzring_syzygy::table::Material;
use tempfile::TempDir;

use crate::{
    compare::some_of,
    invented::{InventedTables, RESULTS},
    positions::{self, legal},
    probers::{Game, Probers, cold},
    seeded_rng,
};

/// What the searches came to, so that a test can tell that they were not all trivial.
#[derive(Debug, Default)]
struct Seen {
    /// The results of the positions and of their moves.
    results: HashSet<Wdl>,
    distances: HashSet<Dtz>,
    /// How many positions have another result than they would without en passant.
    changed_by_en_passant: usize,
    missing_tables: usize,
}

/// Random values can leave a win without a move that keeps it. The probers need not agree there.
fn has_move_that_keeps_a_win<P: Game>(probers: &Probers<P>, position: &P) -> bool {
    let wdl = probers.oracle_wdl(position).unwrap();
    wdl <= 0 || children(position).any(|child| probers.oracle_wdl(&child) == Some(-wdl))
}

fn children<P: Game>(position: &P) -> impl Iterator<Item = P> {
    position.legal_moves().into_iter().map(|mv| position.clone().play(mv).unwrap())
}

fn compare<P: Game>(folder: &Path, config: Config, positions: &[P]) -> Seen {
    Probers::run(&[folder], config, async |probers| {
        let mut seen = Seen::default();
        for position in positions {
            let report = probers.compare_moves(position).await;
            for it in report.moves.iter().map(|child| &child.after).chain([&report.position]) {
                seen.results.extend(it.wdl);
                seen.distances.extend(it.dtz);
                seen.missing_tables += usize::from(it.uncovered.is_some());
            }
            probers.dtz(position).await;
            let wdl = probers.wdl(position).await;
            if position.legal_ep_square().is_some()
                && let Some(without) = legal(position.board().clone(), position.turn(), None)
            {
                seen.changed_by_en_passant += usize::from(probers.wdl(&without).await != wdl);
            }
        }
        seen
    })
}

/// Invents tables around these positions, each with the result that it is to have in its table.
/// Also returns those of the positions on which the probers must agree.
fn invent_tables<P: Game>(rng: &mut Rng, roots: &[(P, Wdl)]) -> (TempDir, Vec<P>) {
    let material = Material::of(roots[0].0.board());
    let mut tables = InventedTables::new::<P>(rng, material);
    roots.iter().for_each(|(position, wdl)| tables.invent_around(position, *wdl));
    let all = tables.save();

    let mut positions: Vec<P> = roots.iter().map(|(position, _)| position.clone()).collect();
    Probers::run(&[all.path()], Config::default(), async |probers| {
        let is_sound = |position: &P| has_move_that_keeps_a_win(&probers, position);
        positions.retain(|root| is_sound(root) && children(root).all(|child| is_sound(&child)));
    });
    assert!(3 * positions.len() >= roots.len(), "{} of {}", positions.len(), roots.len());
    (all, positions)
}

/// Every endgame can become one of 3 pieces, so without their distances none has all its tables.
fn made_incomplete(all: &TempDir) -> TempDir {
    some_of(all.path(), |name| {
        let table = TableName::from_file_name(name).unwrap();
        table.pieces() > 3 || table.metric() == Metric::Wdl
    })
}

fn compare_on_invented_tables<P: Game>(rng: &mut Rng, roots: Vec<(P, Wdl)>) -> Seen {
    let material = Material::of(roots[0].0.board()).normalized();
    let (all, positions) = invent_tables(rng, &roots);
    let seen = compare(made_incomplete(&all).path(), cold(Speculate::Always), &positions);
    println!("{material}: {} of {} positions, {seen:?}", positions.len(), roots.len());
    compare(all.path(), cold(Speculate::Never), &positions);
    compare(all.path(), Config::default(), &positions);

    // Which answers are missing depends on the order in which a search meets the tables.
    let own_table = format!("{material}.");
    let some = some_of(all.path(), |name| name.starts_with(&own_table) || rng.usize(..3) > 0);
    let missing_tables = compare(some.path(), cold(Speculate::Always), &positions).missing_tables;
    Seen { missing_tables, ..seen }
}

/// Compares `count` random positions, and twice as many around en passant where there can be such.
fn compare_endgame<P: Game>(name: &str, count: usize) -> Seen {
    let (mut rng, material) = (seeded_rng(), Material::parse(name).unwrap());
    let mut positions: Vec<P> = (0..count).map(|_| positions::random(&mut rng, material)).collect();
    if material.both_have_pawns() {
        // The two of a pair would overwrite each other's values, so each pair gives only one.
        let one_of_pair =
            |n: usize| positions::around_en_passant::<P>(&mut rng, material)[n % 2].clone();
        positions.extend((0..2 * count).map(one_of_pair));
    }
    let roots = positions.into_iter().zip(RESULTS.into_iter().cycle()).collect();
    let seen = compare_on_invented_tables(&mut rng, roots);
    assert!(seen.results.len() == RESULTS.len() && seen.distances.len() > 20, "{seen:?}");
    seen
}

#[test]
fn five_pieces_with_pawns_on_both_sides() {
    for name in ["KPPvKP", "KRPvKP"] {
        let seen = compare_endgame::<Chess>(name, 60);
        assert!(seen.changed_by_en_passant > 0 && seen.missing_tables > 0, "{seen:?}");
    }
}

#[test]
fn six_pieces_with_pawns_on_both_sides() {
    assert!(compare_endgame::<Chess>("KNPvKPP", 25).changed_by_en_passant > 0);
}

#[test]
fn seven_pieces_with_pawns_on_both_sides() {
    assert!(compare_endgame::<Chess>("KPPPvKPP", 15).changed_by_en_passant > 0);
}

#[test]
fn seven_pieces_without_pawns() {
    compare_endgame::<Chess>("KRNNvKBB", 20);
}

/// Among so many moves, some lead to an invented win that no move keeps, so this asks for no distance.
#[test]
fn more_moves_than_are_looked_up_together() {
    let (mut rng, material) = (seeded_rng(), Material::parse("KQQQQvK").unwrap());
    let mut tables = InventedTables::new::<Chess>(&mut rng, material);
    let mut random = std::iter::repeat_with(|| positions::random::<Chess>(&mut rng, material));
    let root = random.find(|position| position.legal_moves().len() > 70).unwrap();
    tables.invent_around(&root, Wdl::Win);
    Probers::<Chess>::run(&[tables.save().path()], Config::default(), async |probers| {
        for _cold_and_cached in 0..2 {
            let scope = Scope { metric: Metric::Wdl, ..Scope::FULL };
            for it in probers.engine.request().probe(&root, scope).await.unwrap().moves {
                let expected = probers.oracle_wdl(&root.clone().play(it.mv).unwrap());
                assert_eq!(it.after.wdl.map(i32::from), expected, "{}", it.san);
            }
        }
    });
}

#[test]
fn atomic_chess_with_six_pieces() {
    assert!(compare_endgame::<Atomic>("KNPvKPP", 25).changed_by_en_passant > 0);
}

/// From 6 pieces on, a search also tries the moves that force the opponent to capture.
#[test]
fn antichess_with_six_pieces() {
    compare_endgame::<Antichess>("KKNvKNN", 250);
}

/// Black's only move is to take en passant. The table knows nothing of that move and stores a
/// stalemate, so here a capture counts even if it is worse than the table's value.
#[test]
fn a_forced_capture_en_passant_may_lose() {
    let with_white_king = |square| {
        let mut board: Board = "7k/5Q2/8/8/pP6/P7/8/8".parse().unwrap();
        board.set_piece_at(square, Color::White.king());
        let position: Chess = legal(board, Color::Black, Some(Square::B3))?;
        (position.board().occupied().count() == 6).then_some((position, Wdl::Draw))
    };
    let roots = Square::ALL.into_iter().filter_map(with_white_king).collect();
    let seen = compare_on_invented_tables(&mut seeded_rng(), roots);
    assert!(seen.changed_by_en_passant > 10, "{seen:?}");
}

/// The shortcuts change no answer, so only the number of lookups shows that they are taken. A
/// change here is a change in speed: make it on purpose.
#[test]
fn the_shortcuts_save_as_many_lookups_as_pinned() {
    let (mut rng, material) = (Rng::with_seed(1), Material::parse("KRPvKP").unwrap());
    let positions: Vec<Chess> = (0..40).map(|_| positions::random(&mut rng, material)).collect();
    let roots: Vec<_> = positions.into_iter().zip(RESULTS.into_iter().cycle()).collect();
    let (all, positions) = invent_tables(&mut rng, &roots);
    let lookups = |folder: &TempDir| {
        Probers::<Chess>::run(&[folder.path()], Config::default(), async |probers| {
            let mut lookups = 0;
            for position in &positions {
                // A lookup that has to wait counts again, so the bytes are fetched first.
                probers.compare_moves(position).await;
                let mut request = probers.engine.request();
                request.probe(position, Scope::FULL).await.unwrap();
                lookups += request.cost().lookups;
            }
            lookups
        })
    };
    assert_eq!((lookups(&all), lookups(&made_incomplete(&all))), (2891, 3620));
}
