//! The order of moves. The tests follow the rules from the most important to the least.
//!
//! In each case the rules that come later favour the opposite order where they can. So a test
//! fails if its rule is dropped, is reversed, or changes places with the next one.

use syzring_engine::{Category, Wdl};

use super::reports::{Fact::*, Line, MANY_MOVES, Root, moves};

const QUIET: [&str; 10] =
    ["e1a1", "e1b1", "e1c1", "e1d1", "e1f1", "e1g1", "e1e2", "e3d2", "e3c1", "e3f2"];
const PUSH: &str = "h2h3";
const OTHER_PUSH: &str = "h2h4";
const TAKES_QUEEN: &str = "e3d4";
const TAKES_PAWN: &str = "e3f4";
const PROMOTES: &str = "b7b8q";

/// Asserts that the moves end up as they are listed, whether they start so or the other way round.
/// Returns their categories.
#[track_caller]
fn assert_order_at(clock: u32, best_first: &[Line]) -> Vec<Category> {
    let position = Root::new(MANY_MOVES, clock);
    let worst_first: Vec<_> = best_first.iter().rev().copied().collect();
    let report = position.rank(&[], &worst_first);
    assert_eq!(moves(&report), best_first.iter().map(|&(uci, _)| uci).collect::<Vec<_>>());
    assert_eq!(position.rank(&[], best_first), report);
    report.moves.iter().map(|child| child.after.category).collect()
}

/// Also asserts that all the moves lead to `category`, which therefore did not decide.
#[track_caller]
fn assert_order(category: Category, best_first: &[Line]) {
    assert_eq!(assert_order_at(0, best_first), vec![category; best_first.len()]);
}

/// Asserts that no rule tells two moves apart, and that they stay in the order they came in.
#[track_caller]
fn assert_tie(one: Line, other: Line) {
    let position = Root::new(MANY_MOVES, 0);
    for lines in [[one, other], [other, one]] {
        assert_eq!(moves(&position.rank(&[], &lines)), lines.map(|(uci, _)| uci));
    }
}

#[test]
fn the_category_comes_first() {
    let categories = assert_order_at(
        0,
        &[
            (QUIET[0], &[Plies(-50)]),
            (QUIET[1], &[]),
            (QUIET[2], &[RoundedPlies(-99)]),
            (QUIET[3], &[Result(Wdl::Loss)]),
            (QUIET[4], &[Plies(-120), Dtm(-130)]),
            (QUIET[5], &[Stalemate]),
            (QUIET[6], &[Plies(120), Dtm(131)]),
            (QUIET[7], &[Result(Wdl::Win)]),
            (QUIET[8], &[RoundedPlies(99)]),
            (QUIET[9], &[Plies(50)]),
        ],
    );
    let names: Vec<_> = categories.iter().map(Category::to_string).collect();
    let expected = "loss unknown syzygy-loss maybe-loss blessed-loss draw cursed-win maybe-win \
                    syzygy-win win";
    assert_eq!(names.join(" "), expected);
}

#[test]
fn a_checkmate_that_comes_too_late_is_ranked_by_its_category() {
    let categories = assert_order_at(100, &[(QUIET[0], &[]), (TAKES_QUEEN, &[Checkmate])]);
    assert_eq!(categories, [Category::Unknown, Category::BlessedLoss]);
}

#[test]
fn checkmate_comes_before_a_win_by_the_variants_rule() {
    assert_order(Category::Loss, &[(QUIET[0], &[Checkmate]), (TAKES_QUEEN, &[VariantLoss])]);
}

#[test]
fn a_move_that_ends_the_game_comes_before_the_quickest_other_win() {
    for end in [Checkmate, VariantLoss] {
        assert_order(Category::Loss, &[(QUIET[0], &[end]), (TAKES_QUEEN, &[Plies(-1), Dtm(-2)])]);
    }
}

#[test]
fn a_move_that_loses_by_the_variants_rule_comes_last() {
    assert_order(Category::Win, &[(TAKES_PAWN, &[Plies(1), Dtw(1)]), (QUIET[0], &[VariantWin])]);
}

#[test]
fn stalemate_comes_before_insufficient_material_and_that_before_other_draws() {
    assert_order(
        Category::Draw,
        &[
            (QUIET[0], &[Stalemate]),
            (PUSH, &[InsufficientMaterial]),
            (TAKES_QUEEN, &[Plies(0), Dtm(-2)]),
        ],
    );
}

#[test]
fn the_quickest_mate_comes_first_and_an_unknown_distance_last() {
    for distance in [Dtm, Dtw] {
        assert_order(
            Category::Loss,
            &[
                (QUIET[0], &[distance(-10), Plies(-9)]),
                (PUSH, &[distance(-12), Plies(-5)]),
                (TAKES_QUEEN, &[Plies(-1)]),
            ],
        );
    }
}

#[test]
fn a_loser_prefers_an_unknown_distance_and_then_the_slowest_mate() {
    for distance in [Dtm, Dtw] {
        assert_order(
            Category::Win,
            &[
                (TAKES_PAWN, &[Plies(1)]),
                (PUSH, &[distance(13), Plies(5)]),
                (QUIET[0], &[distance(11), Plies(9)]),
            ],
        );
    }
}

#[test]
fn dtw_counts_only_without_dtm() {
    assert_order(
        Category::Loss,
        &[
            (QUIET[0], &[Plies(-1), Dtm(-2), Dtw(-8)]),
            (QUIET[1], &[Plies(-1), Dtw(-4)]),
            (QUIET[2], &[Plies(-1), Dtm(-6), Dtw(-2)]),
        ],
    );
}

#[test]
fn a_distance_of_zero_counts_as_none() {
    for distance in [Dtm, Dtw, Dtc] {
        assert_tie((QUIET[0], &[Plies(0), distance(0)]), (QUIET[1], &[Plies(0)]));
    }
}

#[test]
fn conversions_come_first_unless_they_lose() {
    for conversion in [TAKES_PAWN, PROMOTES] {
        assert_order(
            Category::Loss,
            &[(conversion, &[Plies(-9), Dtc(-9)]), (PUSH, &[Plies(-1), Dtc(-1)])],
        );
        assert_order(Category::Draw, &[(conversion, &[Plies(0)]), (PUSH, &[Result(Wdl::Draw)])]);
        for (category, plies) in [(Category::CursedWin, 101), (Category::Win, 1)] {
            assert_order(
                category,
                &[(PUSH, &[Plies(plies), Dtc(1)]), (conversion, &[Plies(plies + 8), Dtc(9)])],
            );
        }
    }
}

#[test]
fn dtc_orders_moves_as_dtm_does() {
    assert_order(
        Category::Loss,
        &[
            (QUIET[0], &[Dtc(-6), Plies(-9)]),
            (QUIET[1], &[Dtc(-7), Plies(-5)]),
            (PUSH, &[Plies(-1)]),
        ],
    );
    assert_order(
        Category::Win,
        &[(PUSH, &[Plies(1)]), (QUIET[0], &[Dtc(7), Plies(5)]), (QUIET[1], &[Dtc(6), Plies(9)])],
    );
}

#[test]
fn zeroing_moves_come_first_unless_they_lose() {
    assert_order(Category::Loss, &[(PUSH, &[Plies(-9)]), (QUIET[0], &[Plies(-1)])]);
    assert_order(Category::Unknown, &[(PUSH, &[]), (QUIET[0], &[])]);
    assert_order(Category::Draw, &[(PUSH, &[Plies(0)]), (QUIET[0], &[Result(Wdl::Draw)])]);
    assert_order(Category::CursedWin, &[(QUIET[0], &[Plies(101)]), (PUSH, &[Plies(109)])]);
    assert_order(Category::Win, &[(QUIET[0], &[Plies(1)]), (PUSH, &[Plies(9)])]);
}

#[test]
fn a_winner_hurries_to_zero_the_clock_and_a_loser_delays() {
    assert_order(Category::Loss, &[(TAKES_PAWN, &[Plies(-2)]), (TAKES_QUEEN, &[Plies(-3)])]);
    assert_order(Category::Win, &[(TAKES_PAWN, &[Plies(3)]), (TAKES_QUEEN, &[Plies(2)])]);
}

#[test]
fn a_move_without_dtz_comes_before_those_with_it() {
    for (category, wdl, plies) in [(Category::Loss, Wdl::Loss, -1), (Category::Win, Wdl::Win, 99)] {
        assert_order(category, &[(TAKES_PAWN, &[Result(wdl)]), (TAKES_QUEEN, &[Plies(plies)])]);
    }
}

#[test]
fn the_larger_capture_comes_first_and_then_the_larger_promotion() {
    let best_first =
        [TAKES_QUEEN, "b7a8n", "b7c8q", "b7c8n", TAKES_PAWN, "b7b8q", "b7b8r", "b7b8b", "b7b8n"];
    for (category, plies) in [(Category::Loss, -5), (Category::Draw, 0), (Category::Win, 5)] {
        let facts = [Plies(plies)];
        assert_order(category, &best_first.map(|uci| (uci, &facts[..])));
    }
}

/// Once the clock has run out, a win and a cursed win fall into one category.
#[test]
fn the_better_result_breaks_the_last_tie() {
    for (category, better, worse) in [
        (Category::BlessedLoss, Wdl::Loss, Wdl::BlessedLoss),
        (Category::CursedWin, Wdl::CursedWin, Wdl::Win),
    ] {
        let by_result: [Line; 2] = [(PUSH, &[Result(better)]), (OTHER_PUSH, &[Result(worse)])];
        assert_eq!(assert_order_at(100, &by_result), [category; 2]);
        let by_promotion: [Line; 2] = [("b7b8q", &[Result(worse)]), ("b7b8r", &[Result(better)])];
        assert_eq!(assert_order_at(100, &by_promotion), [category; 2]);
    }
}

#[test]
fn moves_that_tie_keep_their_order() {
    assert_tie((QUIET[0], &[Plies(-7)]), (QUIET[9], &[RoundedPlies(-7)]));
    assert_tie((PUSH, &[]), (OTHER_PUSH, &[]));
}

/// Only a zeroing move is sure to win in time, and only after one is a loss certain.
#[test]
fn results_alone_put_first_a_move_that_keeps_the_result() {
    let categories = assert_order_at(
        30,
        &[
            (TAKES_PAWN, &[Result(Wdl::Loss)]),
            (PUSH, &[Result(Wdl::Loss)]),
            (QUIET[0], &[Result(Wdl::Loss)]),
            (TAKES_QUEEN, &[Result(Wdl::BlessedLoss)]),
            (PROMOTES, &[Result(Wdl::Draw)]),
            ("b7b8r", &[Result(Wdl::CursedWin)]),
            (QUIET[1], &[Result(Wdl::Win)]),
            (OTHER_PUSH, &[Result(Wdl::Win)]),
        ],
    );
    use Category::*;
    assert_eq!(categories, [Loss, Loss, MaybeLoss, BlessedLoss, Draw, CursedWin, MaybeWin, Win]);
}

/// The rules share one number, in which a long distance must not spill into the rule before it.
#[test]
fn the_longest_distances_stay_within_their_rules() {
    const FAR: i32 = i32::MAX;
    assert_order(
        Category::BlessedLoss,
        &[
            (QUIET[0], &[Plies(-FAR), Dtc(-FAR), Dtm(-FAR + 1)]),
            (TAKES_PAWN, &[Plies(-FAR), Dtc(-FAR), Dtm(-FAR)]),
            (PUSH, &[Plies(-FAR), Dtc(-FAR), Dtm(-FAR)]),
            (QUIET[1], &[Plies(-101), Dtc(-FAR), Dtm(-FAR)]),
        ],
    );
}
