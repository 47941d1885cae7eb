//! Rules of the search that random positions seldom reach, each on tables made for it.

use shakmaty::{
    CastlingMode, Chess, Color,
    fen::Fen,
    variant::{Antichess, Atomic},
};
use syzring_engine::{Config, Dtz, Metric, ProbeError, Scope, Wdl};
use syzring_files::catalog::reachable;
use syzring_fixtures::generated_tables;
use syzring_syzygy::table::{
    Material,
    write::{Durability, SubtableFormat, TableWriter},
};
use tempfile::TempDir;

use crate::probers::{Game, Probers, tablebase};

/// A position, with the result and the unsigned distance that its tables store.
type Stored<'a> = (&'a str, Wdl, u32);

fn parse<P: Game>(fen: &str) -> P {
    fen.parse::<Fen>().unwrap().into_position(CastlingMode::Standard).unwrap()
}

/// Writes all the tables that the first position can lead to. They store a draw for any position
/// that is not listed, and distances only for `stored_turn`.
/// Values are kept only for material in which White is the stronger side.
fn write<P: Game>(stored_turn: Color, values: &[Stored]) -> TempDir {
    let folder = tempfile::tempdir().unwrap();
    for material in reachable(P::VARIANT, [Material::of(parse::<P>(values[0].0).board())]) {
        for metric in [Metric::Wdl, Metric::Dtz] {
            let format = || SubtableFormat { stored_turn, ..SubtableFormat::plain(material) };
            let mut table =
                TableWriter::new(P::VARIANT, material, metric, Some(Wdl::Draw), format).unwrap();
            for &(fen, wdl, plies) in values {
                let position: P = parse(fen);
                if Material::of(position.board()) == material {
                    table.set(position.board(), position.turn(), wdl, plies).unwrap();
                }
            }
            table.save(folder.path(), Durability::Scratch).unwrap();
        }
    }
    folder
}

/// Asserts that both probers find the first position won in one ply.
fn assert_won_in_one_ply<P: Game>(stored_turn: Color, values: &[Stored]) {
    let (folder, position) = (write::<P>(stored_turn, values), parse::<P>(values[0].0));
    Probers::run(&[folder.path()], Config::default(), async |probers| {
        assert_eq!(probers.dtz(&position).await, Some(Dtz { plies: 1, precise: true }));
        probers.compare_moves(&position).await;
    });
}

/// The mated side's distance is 1, so adding the move to it would make 2.
#[test]
fn a_mate_by_the_side_that_is_not_stored_takes_one_ply() {
    assert_won_in_one_ply::<Chess>(
        Color::Black,
        &[("7k/8/6K1/8/8/8/8/R7 w", Wdl::Win, 1), ("R6k/8/6K1/8/8/8/8/8 b", Wdl::Loss, 1)],
    );
}

/// After b4 the table stores a draw, but Black must take en passant and loses.
#[test]
fn a_double_step_wins_by_forcing_a_capture_en_passant() {
    assert_won_in_one_ply::<Chess>(
        Color::White,
        &[("7k/5Q2/8/8/p7/P7/1P6/4K3 w", Wdl::Win, 9), ("7k/5Q2/8/8/8/Pp6/8/4K3 w", Wdl::Win, 9)],
    );
}

/// After b4 the table stores a draw, but Black must take the pawn and loses.
#[test]
fn in_antichess_a_pawn_move_wins_by_forcing_a_capture() {
    assert_won_in_one_ply::<Antichess>(
        Color::White,
        &[("8/8/8/p7/8/1P6/8/7N w", Wdl::Win, 9), ("8/8/8/8/1p6/8/8/7N w", Wdl::Win, 9)],
    );
}

#[test]
fn a_capture_can_settle_a_position_with_more_pieces_than_any_table() {
    let folder = write::<Chess>(Color::White, &[("7k/8/8/8/8/1N6/8/K2NNNN1 b", Wdl::Loss, 9)]);
    Probers::<Chess>::run(&[folder.path()], Config::default(), async |probers| {
        assert_eq!(probers.wdl(&parse("7k/8/8/8/8/1p6/8/K1NNNNN1 w")).await, Some(2));
    });
}

/// Taking the pawn blows up the king next to it, while taking the knight blows up only the rook.
#[test]
fn in_atomic_chess_a_capture_can_end_the_game() {
    let fen = "7k/7p/8/8/8/8/8/K3n2R w";
    let folder = write::<Atomic>(Color::White, &[(fen, Wdl::Draw, 0)]);
    Probers::<Atomic>::run(&[folder.path()], Config::default(), async |probers| {
        let best = probers.compare_moves(&parse(fen)).await.moves[0];
        assert_eq!((&*best.san.to_string(), best.after.variant_loss), ("Rxh7#", true));
        assert_eq!(probers.compare_mainline(&parse(fen)).await, 1);
    });
}

#[test]
fn in_antichess_whoever_loses_the_last_piece_has_won() {
    let fen = "8/7p/8/8/8/8/8/7R w";
    let folder = write::<Antichess>(Color::White, &[(fen, Wdl::Draw, 0)]);
    Probers::<Antichess>::run(&[folder.path()], Config::default(), async |probers| {
        let report = probers.compare_moves(&parse(fen)).await;
        assert_eq!(
            (report.position.wdl, report.moves[0].after.variant_win),
            (Some(Wdl::Loss), true)
        );
    });
}

#[test]
fn a_mainline_prefers_a_mate_to_a_zeroing_move() {
    let values = [
        ("7k/8/6K1/8/8/8/1P6/R7 w", Wdl::Win, 1),
        ("R6k/8/6K1/8/8/8/1P6/8 b", Wdl::Loss, 1),
        ("7k/8/6K1/8/8/1P6/8/R7 b", Wdl::Loss, 2),
    ];
    let folder = write::<Chess>(Color::Black, &values);
    Probers::<Chess>::run(&[folder.path()], Config::default(), async |probers| {
        assert_eq!(probers.compare_mainline(&parse(values[0].0)).await, 1);
    });
}

#[test]
fn a_mainline_ends_when_the_clock_reaches_100() {
    Probers::<Chess>::run(&[&generated_tables()], Config::default(), async |probers| {
        assert_eq!(probers.compare_mainline(&parse("8/8/8/8/3k4/8/8/K6R w - - 95 1")).await, 5);
    });
}

#[test]
fn a_win_that_no_move_keeps_is_an_error_that_names_the_endgame() {
    let fen = "7k/8/8/8/8/8/1R6/K7 w";
    let folder = write::<Chess>(Color::Black, &[(fen, Wdl::Win, 9)]);
    let position: Chess = parse(fen);
    let errors =
        tablebase::<Chess>(&[folder.path()], Config::default()).run_local(async |engine| {
            let alone = engine.request().dtz(&position).await.unwrap_err();
            [alone, engine.request().probe(&position, Scope::FULL).await.unwrap_err()]
        });
    for error in errors.unwrap() {
        assert!(matches!(error, ProbeError::Contradiction { .. }), "{error}");
        assert!(error.to_string().contains("the tables of KRvK"), "{error}");
    }
}
