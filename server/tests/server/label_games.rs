//! `syzring label`, on games.

use crate::{
    harness::{BINARY, ONE_DRAW, command, finish, folder_with},
    label_command::{label, label_bytes},
};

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
        "{tb: draw.} 1... Kd5!? $1 $4 {tb: win for White, DTZ 7; Ke5 would have held. Aside.} \
         (1... Ke5 {tb: draw.}) 2. Kf4 {tb: win for White, DTZ 6.} 1-0"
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
    assert!(moves.ends_with("Ke5 {tb: draw; the Result tag says 1-0.} 1-0"), "{moves}");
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
    let skipped = "skipped: 1 game of a variant without tables\nskipped: 1 game that never reached";
    assert!(run.code == Some(0) && run.stderr.contains(skipped), "{}", run.stderr);
}

#[test]
fn a_note_joins_the_comment_that_is_there() {
    for (moves, expected) in [
        (
            "{Hold it.} 1... Ke5{[%clk 0:01:02]}",
            "{tb: draw. Hold it.} 1... Ke5{tb: draw. [%clk 0:01:02]}",
        ),
        ("1... Ke5 ;a\r\n*", "{tb: draw.} 1... Ke5 {tb: draw. ;a}/*"),
        ("1... Ke5 {tb: see KPvK.rtbw.}", "{tb: draw.} 1... Ke5 {tb: draw. tb: see KPvK.rtbw.}"),
        ("1... Ke5 {Not tb: draw.}", "{tb: draw.} 1... Ke5 {tb: draw. Not tb: draw.}"),
        ("1... Ke5 {As in\r\n[Event \"a\"]\r\nb} *", "1... Ke5 {As in/[Event \"a\"]/b} *"),
        ("1... Ke5 {tb: nice.}", "{tb: draw.} 1... Ke5 {tb: draw. tb: nice.}"),
        ("1... Ke5 {tb: draw, I hope.}", "{tb: draw.} 1... Ke5 {tb: draw. tb: draw, I hope.}"),
    ] {
        assert_eq!(review("{D}", "*", moves, &[]).0, expected);
    }
}

#[test]
fn an_earlier_note_is_replaced_however_it_was_saved() {
    for (moves, expected) in [
        ("{ tb: KPvK.rtbw is missing. }", "{tb: draw.}"),
        ("{ tb: win for\r\nWhite, DTZ\r\n3. }", "{tb: draw.}"),
        ("{tb: too many pieces. I saw it.}", "{tb: draw. I saw it.}"),
        ("{tb: cannot read KPvK.rtbw at offset 5: I/O error; again.}", "{tb: draw.}"),
        ("{tb: draw. ;a}2.", "{tb: draw. ;a}2."),
        ("$4 {Early tb: win for White; Kd5 would have held.}", "{tb: draw. Early }"),
        ("{tb: draw.} {Theirs.}", "{tb: draw. Theirs.}"),
        ("{Theirs. tb: win for Black.}", "{tb: draw. Theirs. }"),
        ("$4 {tb: win for White; Kd5 would have held.}", "{tb: draw.}"),
        ("$4 {tb: win for White; Kd5 would have held; marked before.}", "$4 {tb: draw.}"),
        ("$4 {tb: not read further: \"x\" is; odd.}", "$4 {tb: draw.}"),
    ] {
        let (out, _) = review("{D}", "*", &format!("1... Ke5 {moves} *"), &[]);
        assert_eq!(out, format!("{{tb: draw.}} 1... Ke5 {expected} *"));
    }
    let glued = "[FEN \"r7/8/8/8/8/4k3/8/5KQ1 b\"] 1... Kd3 {tb: too many pieces.}Kf2 *";
    for text in [glued, &glued.replace(" {", "{")] {
        assert!(label("a.pgn", text, &[]).0.contains("Kd3 Kf2"));
    }
    let (out, _) = label(
        "a.pgn",
        "[Event \"\"]\n[FEN \"{D}\"] {tb: draw.}\n\n[Event \"\"]\n\n1. e4 {tb: draw.} *",
        &[],
    );
    assert_eq!(out, "[Event \"\"]\n[FEN \"{D}\"]\n\n{tb: draw.}\n\n[Event \"\"]\n\n1. e4 *");
}

#[test]
fn variations_are_reviewed_and_a_game_goes_on_after_a_null_move() {
    let (moves, report) =
        review("{D}", "*", "1... Ke5 (1... Kd5) (1... --) 2. Z0 Kf5", &["--fields", "wdl"]);
    assert_eq!(
        moves.replace('/', " "),
        "{tb: draw.} 1... Ke5 {tb: draw.} (1... Kd5 $4 {tb: win for White; Ke5 would have held.}) \
         (1... -- {tb: win for White.}) 2. Z0 {tb: win for White.} Kf5 {tb: win for White.}"
    );
    assert!(report.contains("0 slips in 0") && report.contains("1 slip in variations"), "{report}");
}

#[test]
fn no_slip_is_marked_in_a_line_that_cannot_be_read_to_its_end() {
    let (moves, report) = review("{D}", "*", "1... Kd5 (1... Kf5 2. Ka1) 2. Kf4", &[]);
    assert!(moves.contains("Kd5 $4") && !moves.contains("Kf5 $4"), "{moves}");
    assert!(moves.contains("in a variation, \"Ka1\"") && report.contains("skipped: 1 variation"));
    assert!(!review("{D}", "*", "1... Kd5 2. Ka1", &[]).0.contains("$4"));
    let stored = "1... Kd5 $4 {tb: win for White, DTZ 7; Ke5 would have held.} 2. Ka1";
    assert!(review("{D}", "*", stored, &[]).0.contains("Kd5 $4 {"));
    // In French, it is the king that moves, and so nothing is known of the position after it.
    let french = "[FEN \"8/8/8/4k3/R7/6K1/8/8 w\"]\n\n1. Rf4 Rd5 *";
    let (out, run) = label("a.pgn", french, &[]);
    assert!(
        out.contains("1. Rf4 {tb: not read further") && run.stderr.contains("0 slips"),
        "{out}"
    );
    let (out, _) = label("a.pgn", &french.replace("Rf4 Rd5", "-- (1. Rf4 Rd5)"), &[]);
    assert!(out.contains("(1. Rf4 {tb: not read further"), "{out}");
    let probed = finish(command(BINARY).arg("probe"), french.replace("Rd5", "Kxf4").as_bytes());
    assert_eq!(probed.stdout.matches("\"slip\":null").count(), 2, "{}", probed.stdout);
}

#[test]
fn a_slip_on_the_clock_is_none_if_the_clock_is_ignored() {
    let fen = "8/8/8/8/8/4k3/8/5K1Q w - - 90 60";
    let (marked, _) = review(fen, "1-0", "60. Qh4", &[]);
    assert!(marked.contains("$4") && marked.contains("the Result tag"));
    let (moves, _) = review(fen, "1-0", &marked.replace('/', "\r\n"), &["--ignore-clock"]);
    assert_eq!(moves, "{tb: win for White, DTZ 9.} 60. Qh4 {tb: win for White, DTZ 12.}");
}

#[test]
fn a_note_that_the_position_rules_out_is_not_kept_for_lack_of_a_table() {
    let other = folder_with("KRvK");
    let flags = ["--standard", other.path().to_str().unwrap()];
    let (note, _) = review("{Q}", "*", "*", &["--fields", "category,dtz,best"]);
    assert_eq!(note, "{tb: win for White, DTZ 9; best is Qd5.} *");
    for (fen, expected) in [
        ("8/8/8/8/8/4k3/8/5K1Q w - - 91 60", &*note),
        ("8/8/8/8/8/4k3/8/5K1Q w - - 92 60", "{tb: KQvK.rtbw is missing.} *"),
        ("8/8/8/8/8/4k3/8/Q4K2 w - - 0 1", "{tb: KQvK.rtbw is missing.} *"),
    ] {
        assert_eq!(review(fen, "*", &note, &flags).0, expected);
    }
}

#[test]
fn taking_the_notes_out_gives_the_games_back() {
    let mut random = fastrand::Rng::with_seed(4);
    let mut any = |all: &[&'static str]| all[random.usize(..all.len())];
    let mut text = String::new();
    for _ in 0..300 {
        let ending = any(&["\n", "\r\n"]);
        let mut game = format!("[Event \"\"]\n[FEN \"{ONE_DRAW}\"]");
        game += any(&["\n", " \n", "\n\n", "\n\n%a\n", "\n\n{b} ", "\n\n;c\n"]);
        let words =
            any(&["", "1...Kd5 ( Ke5 ) ( 1...Kf5 ( -- ) Kd4 ) 2. Kf4 Kd4 e3+ Kd5 e4+ Kd6 *"]);
        for word in words.split_whitespace() {
            game += word;
            if word.len() > 2 {
                game += any(&["", "", "!?", "??", " $4", "$1 +-"]);
            }
            game += any(&[
                " ",
                " ",
                " ",
                "\n",
                "{}",
                " { } ",
                " {é. tb: x.}\n",
                "{a}{b}",
                " ;a\n",
                ";}\n",
            ]);
        }
        text += &(game + "\n").replace('\n', ending);
    }
    let (out, run) = label_bytes("a.pgn", text.as_bytes(), &[]);
    assert!(run.code == Some(0) && run.stderr.contains("slips in variations"), "{}", run.stderr);
    let out = String::from_utf8(out).unwrap();
    // With more pieces than any table has, the same moves get no note.
    let crowded = |text: &str| text.replace("8/8/4k3/8/8/4K3/4P3/8", "8/p6p/p3k2p/P6P/8/4K3/4P3/8");
    let (bare, _) = label_bytes("a.pgn", crowded(&out).as_bytes(), &[]);
    let (bare, text) = (String::from_utf8(bare).unwrap(), crowded(&text));
    bare.split("[Event").zip(text.split("[Event")).for_each(|(bare, game)| assert_eq!(bare, game));
    assert_eq!(bare.len(), text.len());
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
    assert_eq!(lines[9..], ["[FEN \"{D}\"]", "", "{tb: draw.}"]);
    assert!(run.stderr.contains("skipped: 2 games that could not be read"), "{}", run.stderr);
    assert!(run.stderr.contains("a.pgn:8: game 2: \"e4\""), "{}", run.stderr);
    assert_eq!(run.code, Some(1));
}
