//! The category of a position, from its values, its clock and its best move.

use syzring_engine::{
    Category::{self, *},
    Wdl,
};

use super::reports::{
    Fact::{self, *},
    Line, MANY_MOVES, Root,
};

const QUIET: [&str; 3] = ["e1a1", "e1b1", "e1c1"];
const PUSH: &str = "h2h3";

/// The category that the root's own values give.
fn of_root(board: &str, clock: u32, facts: &[Fact]) -> Category {
    Root::new(board, clock).rank(facts, &[]).position.category
}

/// The category after a move from a position with this clock.
fn after(board: &str, clock: u32, line: Line) -> Category {
    Root::new(board, clock).rank(&[], &[line]).moves[0].after.category
}

/// The root's category, followed by those of its moves.
fn with_moves(clock: u32, root: &[Fact], lines: &[Line]) -> Vec<Category> {
    let report = Root::new(MANY_MOVES, clock).rank(root, lines);
    let of_moves = report.moves.iter().map(|child| child.after.category);
    [report.position.category].into_iter().chain(of_moves).collect()
}

#[test]
fn the_end_of_the_game_outweighs_any_distance() {
    for (facts, expected) in [
        ([Stalemate, Plies(5)], Draw),
        ([InsufficientMaterial, Plies(5)], Draw),
        ([Checkmate, Plies(-120)], Loss),
        ([VariantLoss, InsufficientMaterial], Loss),
        ([VariantWin, Plies(0)], Win),
    ] {
        assert_eq!(of_root(MANY_MOVES, 0, &facts), expected, "{facts:?}");
    }
}

#[test]
fn a_distance_of_zero_is_a_draw() {
    assert_eq!(of_root(MANY_MOVES, 0, &[Plies(0)]), Draw);
    assert_eq!(of_root(MANY_MOVES, 0, &[Dtc(0)]), Draw);
}

#[test]
fn a_win_must_zero_the_clock_by_the_hundredth_ply() {
    for (clock, distance, plies, winner, loser) in [
        (0, Plies as fn(i32) -> Fact, 100, Win, Loss),
        (0, Plies, 101, CursedWin, BlessedLoss),
        (40, Plies, 60, Win, Loss),
        (40, Plies, 61, CursedWin, BlessedLoss),
        // A rounded distance may be one ply short, but no table rounds a cursed win into a win.
        (0, RoundedPlies, 100, Win, Loss),
        (1, RoundedPlies, 99, SyzygyWin, SyzygyLoss),
        (40, RoundedPlies, 59, Win, Loss),
        (40, RoundedPlies, 61, CursedWin, BlessedLoss),
    ] {
        let found = [plies, -plies].map(|plies| of_root(MANY_MOVES, clock, &[distance(plies)]));
        assert_eq!(found, [winner, loser], "{:?} at {clock}", distance(plies));
    }
}

#[test]
fn a_quiet_move_advances_the_clock_and_a_zeroing_move_resets_it() {
    assert_eq!(after(MANY_MOVES, 40, (QUIET[0], &[Plies(-59)])), Loss);
    assert_eq!(after(MANY_MOVES, 40, (QUIET[0], &[Plies(-60)])), BlessedLoss);
    assert_eq!(after(MANY_MOVES, 99, (PUSH, &[Plies(-100)])), Loss);
}

#[test]
fn nothing_wins_once_a_draw_could_have_been_claimed() {
    for line in [(QUIET[0], &[Checkmate][..]), (QUIET[0], &[VariantLoss]), (PUSH, &[Plies(-2)])] {
        let found = [99, 100].map(|clock| after(MANY_MOVES, clock, line));
        assert_eq!(found, [Loss, BlessedLoss], "{line:?}");
    }
    assert_eq!([100, 101].map(|clock| of_root(MANY_MOVES, clock, &[VariantWin])), [Win, CursedWin]);
}

/// A pawn move zeroes the clock without being a conversion, so DTC tells that a win is too slow
/// only where no pawn can make one.
#[test]
fn dtc_shows_a_cursed_win_only_where_all_pawns_are_blocked_or_about_to_promote() {
    for (board, when_late) in [
        ("2n4k/8/8/8/8/8/8/K3R3", [CursedWin, BlessedLoss]),
        ("2n4k/8/8/3p4/3P4/8/8/K3R3", [CursedWin, BlessedLoss]),
        ("2n4k/P7/8/8/8/8/6p1/K3R3", [CursedWin, BlessedLoss]),
        ("2n4k/8/8/3p4/3P4/8/6P1/K3R3", [MaybeWin, MaybeLoss]),
        ("2n4k/p7/8/3p4/3P4/8/8/K3R3", [MaybeWin, MaybeLoss]),
        ("7k/8/8/3n4/3P4/8/8/K3R3", [MaybeWin, MaybeLoss]),
    ] {
        let at = |clock| [30, -30].map(|moves| of_root(board, clock, &[Dtc(moves)]));
        assert_eq!((at(40), at(41)), ([MaybeWin, MaybeLoss], when_late), "{board}");
    }
}

#[test]
fn the_pawns_that_count_for_a_move_are_those_after_it() {
    let board = "2n4k/8/8/3p4/8/3P4/8/K3R3";
    assert_eq!(after(board, 0, ("d3d4", &[Dtc(-51)])), BlessedLoss);
    assert_eq!(after(board, 0, ("e1e2", &[Dtc(-51)])), MaybeLoss);
}

#[test]
fn dtz_counts_before_dtc_and_that_before_the_result() {
    assert_eq!(of_root(MANY_MOVES, 0, &[Plies(120), Dtc(5), Result(Wdl::Win)]), CursedWin);
    assert_eq!(of_root(MANY_MOVES, 0, &[Dtc(5), Result(Wdl::Win)]), MaybeWin);
    assert_eq!(of_root(MANY_MOVES, 0, &[Dtm(5)]), Unknown);
}

#[test]
fn a_result_is_certain_only_with_the_clock_at_zero() {
    for (wdl, expected) in [
        (Wdl::Loss, [Loss, MaybeLoss, BlessedLoss]),
        (Wdl::BlessedLoss, [BlessedLoss; 3]),
        (Wdl::Draw, [Draw; 3]),
        (Wdl::CursedWin, [CursedWin; 3]),
        (Wdl::Win, [Win, MaybeWin, CursedWin]),
    ] {
        assert_eq!([0, 1, 101].map(|clock| of_root(MANY_MOVES, clock, &[Result(wdl)])), expected);
    }
}

#[test]
fn a_certain_root_settles_what_rounding_hides_in_its_best_moves() {
    let winning: [Line; 3] = [
        (QUIET[0], &[RoundedPlies(-89)]),
        (QUIET[1], &[RoundedPlies(-89)]),
        (QUIET[2], &[RoundedPlies(89)]),
    ];
    assert_eq!(with_moves(10, &[Plies(90)], &winning), [Win, Loss, Loss, SyzygyWin]);
    let cursed = [CursedWin, BlessedLoss, BlessedLoss, SyzygyWin];
    assert_eq!(with_moves(10, &[Plies(91)], &winning), cursed);
    let unsure = [SyzygyWin, SyzygyLoss, SyzygyLoss, SyzygyWin];
    assert_eq!(with_moves(10, &[RoundedPlies(90)], &winning), unsure);

    let losing = &winning[2..];
    assert_eq!(with_moves(10, &[Plies(-90)], losing), [Loss, Win]);
    assert_eq!(with_moves(10, &[Plies(-91)], losing), [BlessedLoss, CursedWin]);
    assert_eq!(with_moves(10, &[RoundedPlies(-90)], losing), [SyzygyLoss, SyzygyWin]);
}

#[test]
fn a_root_that_wins_by_another_move_settles_nothing() {
    let lines: [Line; 2] = [(QUIET[0], &[Plies(-5)]), (QUIET[1], &[RoundedPlies(-89)])];
    assert_eq!(with_moves(10, &[Plies(6)], &lines), [Win, Loss, SyzygyLoss]);
}

#[test]
fn a_root_takes_the_opposite_of_its_first_move() {
    for (fact, expected) in [
        (Plies(-5), Win),
        (Dtc(-5), MaybeWin),
        (Plies(-120), CursedWin),
        (Plies(0), Draw),
        (Plies(120), BlessedLoss),
        (Dtc(5), MaybeLoss),
        (Plies(5), Loss),
    ] {
        assert_eq!(with_moves(0, &[], &[(QUIET[0], &[fact])])[0], expected, "{fact:?}");
    }
    assert_eq!(with_moves(0, &[Plies(120)], &[(QUIET[0], &[Plies(-5)])]), [Win, Loss]);
}

#[test]
fn only_a_certain_root_outweighs_an_uncertain_first_move() {
    for first in [&[][..], &[Dtc(-5)], &[Dtc(5)]] {
        for (plies, own) in [(-5, Loss), (-120, BlessedLoss), (0, Draw), (120, CursedWin), (5, Win)]
        {
            assert_eq!(with_moves(0, &[Plies(plies)], &[(QUIET[0], first)])[0], own, "{first:?}");
        }
    }
    assert_eq!(with_moves(0, &[Dtc(5)], &[(QUIET[0], &[])]), [Unknown, Unknown]);
}
