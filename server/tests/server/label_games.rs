//! `syzring label`, on games.

use crate::label_command::label;

/// Labels a game from this position, and returns its moves and what was reported.
fn review(fen: &str, result: &str, moves: &str, flags: &[&str]) -> (String, String) {
    let tags = format!("[Event \"?\"]\r\n[Result \"{result}\"]\r\n[FEN \"{fen}\"]\r\n\r\n");
    let (out, run) = label("a.pgn", &format!("{tags}{moves}"), flags);
    (out.strip_prefix(&tags).unwrap().replace("\r\n", "/"), run.stderr)
}

#[test]
fn a_slip_is_marked_with_the_moves_that_would_have_held() {
    let (moves, report) = review("{D}", "1-0", "1... Kd5!? $1 {Aside.} (1... Ke5) 2. Kf4 1-0", &[]);
    assert_eq!(
        moves,
        "{tb: draw.} 1... Kd5!? $1 $4 {tb: win for White, DTZ 7; Ke5 would have held.} {Aside.} \
         (1... Ke5) 2. Kf4 {tb: win for White, DTZ 6.}/1-0"
    );
    assert!(
        report.ends_with("1 game: 1 slip in 1 of them, 0 Result tags that the tables contradict\n")
    );
    let (moves, _) = review("{D}", "*", "1... Kd5??", &["--fields", "wdl"]);
    assert_eq!(moves, "{tb: draw.} 1... Kd5?? {tb: win for White; Ke5 would have held.}");
}

#[test]
fn the_clock_counts() {
    let slow =
        |clock| review(&format!("8/8/8/8/8/4k3/8/5K1Q w - - {clock} 60"), "*", "60. Qh4", &[]).0;
    assert!(!slow(80).contains("$4"));
    assert!(slow(90).ends_with("Qh4 $4 {tb: cursed-win for White, DTZ 12; Qd5 would have held.}"));
    assert!(!slow(95).contains("$4"));
}

#[test]
fn a_result_that_the_last_position_cannot_have_is_flagged() {
    let (moves, report) = review("{D}", "1-0", "1... Ke5 1-0", &[]);
    assert!(moves.ends_with("Ke5 {tb: draw; the Result tag says 1-0.}/1-0"), "{moves}");
    assert!(
        report
            .contains("a.pgn:1: game 1: the Result tag says 1-0, but the last position is a draw")
    );
    assert!(report.contains("1 Result tag that"), "{report}");
    for result in ["1/2-1/2", "*"] {
        assert!(review("{D}", result, "1... Ke5", &[]).1.contains("0 Result tags"));
    }
}

#[test]
fn the_rules_can_end_a_game_whatever_the_tables_say() {
    let (moves, report) = review("7k/4Q3/6K1/8/8/8/8/8 w - - 100 80", "1-0", "80. Qd8#", &[]);
    assert!(
        moves.ends_with("{tb: win for White by checkmate.}") && report.contains("0 Result tags")
    );
    let twice = "1. Qh2 Kd3 2. Qh1 Ke3 3. Qh2 Kd3 4. Qh1 Ke3";
    assert!(review("{Q}", "1/2-1/2", twice, &[]).1.contains("0 Result tags"));
    assert!(review("{Q}", "1/2-1/2", &twice[..21], &[]).1.contains("1 Result tag"));
}

#[test]
fn a_game_beyond_the_tables_gets_the_reason_and_is_no_failure() {
    let text = "[FEN \"r7/8/8/8/8/4k3/8/5KQ1 b\"]\n%a\n1... Kd3\n[Variant \"Horde\"]\n%b\n1. e4";
    let (out, run) = label("a.pgn", text, &[]);
    assert!(out.contains("Kd3 {tb: KQvKR.rtbw is missing.}\n"), "{out}");
    assert!(out.contains("\n%b\n{tb: not read further: there are no tables"), "{out}");
    assert_eq!(run.code, Some(0));
}

#[test]
fn a_comment_that_somebody_has_added_to_is_kept() {
    let (moves, _) = review("{D}", "*", "{tb: stale.} 1... Ke5 {tb: draw. I saw it.}", &[]);
    assert_eq!(moves, "{tb: draw.} 1... Ke5 {tb: draw.} {tb: draw. I saw it.}");
}

#[test]
fn a_bad_game_is_kept_with_the_reason_and_the_next_is_reviewed() {
    let text = "[FEN \"x\"]\n\n1. e4 *\n\n[Event \"\"]\n\n1. e4\ne4 *\n\n[FEN \"{D}\"]\n";
    let (out, run) = label("a.pgn", text, &[]);
    let lines = Vec::from_iter(out.lines());
    assert!(
        lines[2].starts_with("{tb: not read further: invalid FEN")
            && lines[2].ends_with(".} 1. e4 *")
    );
    assert_eq!(
        lines[6],
        "1. e4 {tb: not read further: \"e4\" is not a legal move, or is ambiguous.}"
    );
    assert_eq!(lines[9], "[FEN \"{D}\"] {tb: draw.}");
    assert!(run.stderr.contains("a.pgn:8: game 2: \"e4\""), "{}", run.stderr);
    assert_eq!(run.code, Some(1));
}
