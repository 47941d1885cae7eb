//! An adjudicator's verdict, which counts the halfmove clock.

use std::fs;

use fastrand::Rng;
use shakmaty_syzygy::AmbiguousWdl;
use syzring_engine::{
    Prober, Variant, Wait,
    shakmaty::{CastlingMode, Chess, EnPassantMode, FromSetup, Position, Setup},
};
use syzring_fixtures::folder_with;

use crate::{
    common::official_tables,
    questions::{chess, random_position},
    tables::material,
};

#[test]
fn the_clock_decides_what_a_win_is_worth() {
    let folder = folder_with("K");
    fs::remove_file(folder.path().join("KQvK.rtbz")).unwrap();
    let prober = Prober::open(folder.path()).unwrap();
    for (fen, expected, why) in [
        ("8/8/8/4k3/8/8/8/KR6 w - - 0 1", "1-0", "a win"),
        ("kr6/8/8/8/4K3/8/8/8 w - - 60 90", "0-1", "a loss in time"),
        ("8/8/8/4k3/8/8/8/KR6 w - - 90 90", "1/2-1/2", "a win that comes too late"),
        ("8/4P3/8/8/8/8/8/K6k w - - 99 90", "1-0", "a pawn move just in time"),
        ("8/4P3/8/8/8/8/8/K6k b - - 99 90", "1/2-1/2", "one ply too late"),
        ("R6k/8/6K1/8/8/8/8/8 b - - 120 90", "1-0", "a mate on the board"),
        ("7k/5Q2/6K1/8/8/8/8/8 b - - 0 1", "1/2-1/2", "stalemate"),
        ("8/8/8/8/8/8/1R6/K1k5 w - - 100 90", "1/2-1/2", "the clock has run out"),
        ("8/8/8/4k3/8/8/8/KQ6 w - - 0 1", "1-0", "no DTZ table is needed"),
        ("8/8/8/4k3/8/8/8/KQ6 w - - 1 1", "*", "the DTZ table is missing"),
        ("8/8/8/4k3/8/8/8/KRR5 w - - 0 1", "*", "the WDL table is missing"),
        ("8/8/8/2k5/8/8/8/R3K3 w Q - 0 1", "*", "castling rights"),
        ("rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w - - 0 1", "*", "too many pieces"),
    ] {
        let outcome = prober.adjudicate(&chess(fen), Wait::Forever).unwrap();
        assert_eq!(outcome.as_str(), expected, "{why}");
        assert_eq!(prober.engine().adjudicate(&chess(fen)).wait().unwrap(), outcome);
    }
}

#[test]
#[ignore = "needs official tables"]
fn verdicts_on_official_tables_agree_with_shakmaty_syzygy() {
    let (prober, mut oracle) =
        (Prober::open(official_tables()).unwrap(), shakmaty_syzygy::Tablebase::<Chess>::new());
    oracle.add_directory(official_tables()).unwrap();
    let (mut random, mut unknown) = (Rng::with_seed(5), 0);
    for endgame in ["KBBvKN", "KNNvKP", "KBNvK", "KRPvKR"].map(material).repeat(50) {
        let position = random_position(Variant::Standard, endgame, &mut random);
        for halfmoves in 0..100 {
            let setup = Setup { halfmoves, ..position.to_setup(EnPassantMode::Legal) };
            let position = Chess::from_setup(setup, CastlingMode::Standard).unwrap();
            let outcome = prober.adjudicate(&position, Wait::Forever).unwrap();
            let winner = match oracle.probe_wdl(&position).unwrap() {
                AmbiguousWdl::Win => Some(Some(position.turn())),
                AmbiguousWdl::Loss => Some(Some(!position.turn())),
                AmbiguousWdl::MaybeWin | AmbiguousWdl::MaybeLoss => None,
                _ => Some(None),
            };
            assert_eq!(outcome.known().map(|it| it.winner()), winner, "{position:?}");
            unknown += usize::from(winner.is_none());
        }
    }
    assert!(unknown > 0, "rounding hid no result");
}
