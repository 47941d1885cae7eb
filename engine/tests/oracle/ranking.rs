//! Categories and the order of moves where distances or whole tables are missing. The oracle here
//! is the report from all the tables.

use std::path::Path;

use fastrand::Rng;
use shakmaty::{
    CastlingMode, Chess, EnPassantMode, Setup,
    fen::Fen,
    variant::{Antichess, Atomic},
};
use syzring_engine::{
    Category::{self, *},
    Config, Metric, Report, Scope, Wdl,
};
use syzring_fixtures::generated_tables;

use crate::{
    common::{official_tables, shared},
    compare::{materials, some_of},
    positions::{self, fen},
    probers::{Game, tablebase},
    seeded_rng,
};

const WDL: Scope = Scope { moves: true, metric: Metric::Wdl };

fn reports<P: Game>(folder: &Path, positions: &[P], scope: Scope) -> Vec<Report> {
    let probe = async |engine: syzring_engine::LocalEngine| {
        let mut reports = Vec::new();
        for position in positions {
            reports.push(engine.request().probe(position, scope).await.unwrap());
        }
        reports
    };
    tablebase::<P>(&[folder], Config::default()).run_local(probe).unwrap()
}

fn chess(fen: &str) -> Chess {
    fen.parse::<Fen>().unwrap().into_position(CastlingMode::Standard).unwrap()
}

fn report(folder: &Path, fen: &str, scope: Scope) -> Report {
    reports(folder, &[chess(fen)], scope).remove(0)
}

/// The root's category and its first move's.
fn head(report: &Report) -> (Category, Category) {
    (report.position.category, report.moves[0].after.category)
}

#[test]
fn wdl_values_and_the_clock_give_a_category() {
    let all = generated_tables();
    let wdl_only = some_of(&all, |name| name.ends_with('w'));
    for (folder, scope) in [(all.as_path(), WDL), (wdl_only.path(), Scope::FULL)] {
        let only_draw = report(folder, "8/8/4k3/8/8/4K3/4P3/8 b", scope);
        assert_eq!(only_draw.moves[0].san.to_string(), "Ke5");
        for (fen, alone, with_moves) in [
            ("8/8/4k3/8/8/4K3/4P3/8 b - - 0 1", Draw, (Draw, Draw)),
            ("8/8/8/8/8/4k3/8/5K1Q w - - 0 1", Win, (Win, MaybeLoss)),
            ("8/8/8/8/8/4k3/8/5K1Q b - - 0 1", Loss, (Loss, MaybeWin)),
            ("8/8/8/8/8/4k3/8/5K1Q w - - 1 1", MaybeWin, (MaybeWin, MaybeLoss)),
            ("8/8/8/8/8/4k3/8/5K1Q b - - 99 1", MaybeLoss, (MaybeLoss, MaybeWin)),
            ("8/8/8/8/8/4k3/8/5K1Q w - - 100 1", MaybeWin, (CursedWin, BlessedLoss)),
            ("8/8/8/8/8/4k3/8/5K1Q b - - 101 1", BlessedLoss, (BlessedLoss, CursedWin)),
        ] {
            let root = report(folder, fen, Scope { moves: false, ..scope }).position.category;
            assert_eq!((root, head(&report(folder, fen, scope))), (alone, with_moves), "{fen}");
        }
        // A pawn move zeroes the clock, which makes the win certain.
        assert_eq!(head(&report(folder, "8/8/8/8/8/8/P6k/K7 w - - 60 1", scope)), (Win, Loss));
    }
}

#[test]
fn only_a_certain_root_outweighs_an_unknown_move() {
    let all = generated_tables();
    let pawn_only = some_of(&all, |name| name.starts_with("KPvK"));
    for (fen, expected) in [
        ("8/4P3/5k2/8/8/8/8/K7 w - - 0 1", Win),
        ("8/4P3/5k2/8/8/8/8/K7 w - - 1 1", Unknown),
        ("8/4Pk2/8/8/8/8/8/K7 w - - 1 1", Draw),
    ] {
        assert_eq!(head(&report(pawn_only.path(), fen, Scope::FULL)), (expected, Unknown), "{fen}");
    }
}

#[test]
fn other_distances_rank_moves_that_have_only_a_result() {
    let fen = "8/8/8/8/8/4k3/8/5K1Q w - - 0 1";
    let mut report = report(&generated_tables(), fen, WDL);
    let [by_dtc, by_dtm] = [5, 9].map(|place| report.moves[place].mv);
    (report.moves[5].after.dtc, report.moves[9].after.dtm) = (Some(-4), Some(-8));
    report.rank(&chess(fen));
    assert_eq!((report.moves[0].mv, report.moves[1].mv), (by_dtm, by_dtc));
    assert_eq!(head(&report), (Win, MaybeLoss));

    let ranked = report.clone();
    report.rank(&chess(fen));
    assert_eq!(report, ranked);
}

#[test]
#[ignore = "needs official tables"]
fn official_a_win_stands_without_the_tables_for_a_later_promotion() {
    let wanted = |name: &str| name.len() <= "KRPvK.rtbw".len() || name.starts_with("KRPvKR.");
    let folder = some_of(&official_tables(), wanted);
    let report = report(folder.path(), "8/5k2/5r1P/6K1/6R1/8/8/8 w - - 11 83", Scope::FULL);
    assert_eq!((head(&report), &*report.moves[0].san.to_string()), ((Win, Loss), "h7"));
}

/// Whether what is said with less at hand leaves room for the `truth`.
fn allows(said: Category, truth: Category) -> bool {
    match said {
        Unknown => true,
        MaybeWin | SyzygyWin => matches!(truth, Win | SyzygyWin | CursedWin),
        MaybeLoss | SyzygyLoss => allows(-said, -truth),
        certain => certain == truth,
    }
}

fn assert_no_contradiction(position: &impl Game, said: &Report, truth: &Report) {
    let (ours, theirs, fen) = (said.position.category, truth.position.category, fen(position));
    assert!(allows(ours, theirs), "{ours}, but {theirs} in {fen}");
    for child in &said.moves {
        let same = truth.moves.iter().find(|other| other.mv == child.mv).unwrap();
        let (ours, theirs) = (child.after.category, same.after.category);
        assert!(allows(ours, theirs), "{ours}, but {theirs} after {} in {fen}", child.san);
        assert!(ours != Unknown || child.after.wdl.is_none(), "{} in {fen}", child.san);
    }
    let mut again = said.clone();
    again.rank(position);
    assert_eq!(&again, said, "{fen}");
}

fn assert_first_move_keeps_the_result(position: &impl Game, report: &Report) {
    let fen = fen(position);
    assert_ne!(report.position.category, Unknown, "{fen}");
    let Some(first) = report.moves.first() else { return };
    let winner = |wdl: Option<Wdl>| i32::from(wdl.unwrap()).signum();
    assert_eq!(winner(first.after.wdl), -winner(report.position.wdl), "{fen}");
    // Once the clock has run out, a win is no better than a cursed one.
    if position.halfmoves() < 100 {
        let best = report.moves.iter().map(|child| child.after.wdl).min();
        assert_eq!(Some(first.after.wdl), best, "{fen}");
    }
}

fn with_any_clock<P: Game>(rng: &mut Rng, position: P) -> P {
    let clocks = [0, rng.u32(1..100), rng.u32(98..103)];
    let halfmoves = rng.choice(clocks).unwrap();
    let setup = Setup { halfmoves, ..position.to_setup(EnPassantMode::Legal) };
    P::from_setup(setup, CastlingMode::Standard).or_else(|e| e.ignore_impossible_check()).unwrap()
}

/// Compares `count` random positions of each table.
fn compare_with_less_at_hand<P: Game>(all: &Path, count: usize) {
    let mut rng = seeded_rng();
    let mut positions: Vec<P> = Vec::new();
    for material in materials(all).into_iter().flat_map(|material| vec![material; count]) {
        let position = positions::random(&mut rng, material);
        positions.push(with_any_clock(&mut rng, position));
    }
    let truths = reports(all, &positions, Scope::FULL);
    let (positions, truths): (Vec<_>, Vec<_>) =
        positions.into_iter().zip(truths).filter(|(_, truth)| !truth.lacks_table).unzip();
    assert!(positions.len() > count);

    let wdl_only = some_of(all, |name| name.ends_with('w'));
    let some_dtz = some_of(all, |name| name.ends_with('w') || rng.bool());
    let some = some_of(all, |name| name.starts_with("KPv") || rng.usize(..4) > 0);
    for (folder, scope, has_every_result) in [
        (all, WDL, true),
        (all, Scope { moves: false, ..WDL }, true),
        (wdl_only.path(), Scope::FULL, true),
        (some_dtz.path(), Scope::FULL, false),
        (some.path(), Scope::FULL, false),
        (some.path(), WDL, false),
    ] {
        let said = reports(folder, &positions, scope);
        for ((position, said), truth) in positions.iter().zip(&said).zip(&truths) {
            assert_no_contradiction(position, said, truth);
            if has_every_result {
                assert_first_move_keeps_the_result(position, said);
            }
        }
    }
}

#[test]
fn less_at_hand_never_contradicts_the_generated_tables() {
    compare_with_less_at_hand::<Chess>(&generated_tables(), 400);
}

#[test]
#[ignore = "needs official tables"]
fn official_tables_are_never_contradicted_with_less_at_hand() {
    compare_with_less_at_hand::<Chess>(&official_tables(), 150);
}

#[test]
#[ignore = "needs ../shared"]
fn shared_variant_tables_are_never_contradicted_with_less_at_hand() {
    compare_with_less_at_hand::<Atomic>(&shared("tables/atomic"), 60);
    compare_with_less_at_hand::<Antichess>(&shared("tables/antichess"), 20);
}
