//! PGN.

use super::*;

#[test]
fn a_game_is_read_as_people_write_it() {
    for moves in [
        "1. Qd5 Kf4 2. Kf2 1-0",
        "1.Qd5!? $14 {a\n\n[b] (} (x (y) z) 1\u{2026}Kf4+- = ;Kd3\r2.\u{a0}Kf2{c}*",
        "1. Qh1-d5 e3f4 2.Kf1f2",
        "1. Qd5 He wins (1858) C42 +M5 Kf4 2. Kf2 * }",
        "\n\n1. Qd5\n\n%Kd3\nKf4 2. Kf2",
    ] {
        for gap in ["\n\n", " "] {
            assert_eq!(
                read(&format!("[White \"a \"b\" c]\"]\n[FEN \"@\"]{gap}{moves}")),
                "1:4 plies"
            );
        }
    }
    assert_eq!(read("[FEN \"4k3/8/8/8/8/8/8/1K5R w H\"]\n1. o-o Kd7"), "1:3 plies");
    for promotion in ["e8Q+", "e7-e8=Q", "e7e8q"] {
        assert_eq!(read(&format!("[FEN \"8/4P1k1/8/8/8/8/8/4K3\"]\n1. {promotion}")), "1:2 plies");
    }
    assert_eq!(
        read("1. e4 *\n1. d4\nd5 *\n[FEN \"@\"]\n[FEN \"@\"]"),
        "1:0 plies / 2:0 plies / 4:1 plies / 5:1 plies"
    );
}

#[test]
fn no_odd_tag_hides_the_fen() {
    for tags in [
        r#"[Event "a \"] b"] [FEN "@"]"#,
        "[Event \"a \\\"] e4 \\\"b\\\"\"]\n[FEN \"@\"]",
        r#"[Site "C:\games\"] [FEN "@"]"#,
        "[FEN \"@\"]\n[Site \"C:\\games\\\"]",
        "[Event \"]\"]\n[FEN \"@\"]",
        "[FEN \"@\"]\n[Event \"a long\nname\"]\n[Round \"1\"]",
        "[Event \"\"]\n[FEN \u{201c}@\u{201d}]",
        "[Event \"\"]\n[FEN @]",
        "[FEN \"@\"]\n\n[Event \"\"]\n{a}\n[SetUp \"1\"]",
        "[Variant \"wild/2\"]\n[FEN \"@\"]",
        "[Variant \"Classical\"]\n[FEN \"@\"]",
    ] {
        assert_eq!(read(&format!("{tags} 1. Qd5 *")), "1:2 plies", "{tags}");
    }
    assert_eq!(read(&"[White \"\"]\n[FEN \"@\"]\n\n".repeat(2)), "1:1 plies / 4:1 plies");
    let diagrams = "[White \"\"]\n[FEN \"@\"]\n\n[Variant \"Horde\"]\n[FEN \"@\"]";
    assert!(read(diagrams).starts_with("1:1 plies / 4:0 plies"));
    assert_eq!(read("[Event \"\"]\n\n[FEN \"@\"]\n\n[White \"\"]\n\n1. Qd5$1Kf4 ½-½"), "1:3 plies");
}

#[test]
fn variations_and_null_moves_are_played() {
    let lines = |moves: &str, variations| {
        let game = Game::read(
            format!("[FEN \"{BOARD}\"] {moves}").as_bytes(),
            Variant::Standard,
            variations,
        );
        let ply = |ply: &pgn::Ply| {
            let (before, mv) = ply.from?;
            Some(format!("{before}:{mv}{}", if ply.is_sound { "" } else { "?" }))
        };
        (
            Vec::from_iter(game.plies.iter().filter_map(ply)).join(" "),
            show(&game.plies.last().unwrap().position),
        )
    };
    let moves = "1. Qd5 (1. Qh4 Kd3 (1... Kd2) 2. Kf2) (1. Qh2 Kh8 (Kd3) Kf2) (1... Kg1) Kf4";
    let all = "0:h1d5 0:h1h4 2:e3d3 2:e3d2 3:f1f2 0:h1h2? 1:e3f4";
    assert_eq!(lines(moves, Variations::Read).0, all);
    assert_eq!(lines(moves, Variations::Skip).0, "0:h1d5 1:e3f4");
    for null in ["--", "Z0", "0000"] {
        let (moves, last) =
            lines(&format!("1.{null} Kd3 2. {null} Ke3 3. {null}"), Variations::Skip);
        assert_eq!((&moves[..13], &*last), ("0:0000 1:e3d3", "@ b - - 5 3"));
    }
}

#[test]
fn a_bad_game_ends_at_its_fault_and_the_next_survives() {
    for (rest, expected) in [
        ("1. Qd5 Kd4", "2 plies, \"Kd4\" is not a legal move, or is ambiguous"),
        ("1. Dd5 Kf4", "1 plies, \"Dd5\" is not a move in standard notation"),
        ("1. Qd5 {a", "2 plies, a comment is not closed"),
        ("1. Qd5 (1. Qh4 Kd3", "4 plies, a variation is not closed"),
        ("1. Qd5 1-0 Kf4", "2 plies, \"Kf4\" comes after the result"),
        ("1. Qd9 Kf4", "1 plies, \"Qd9\" is not a move in standard notation"),
        ("1. Qd5 fg", "2 plies, \"fg\" is not a move in standard notation"),
        ("1. 8145", "1 plies, \"8145\" is not a move in standard notation"),
        ("1. Qd5 a}", "2 plies, a comment is closed that was not opened"),
        ("[Rules \"horde\"]", "0 plies, there are no tables for the variant \"horde\""),
        ("1. QD5 Kf4", "1 plies, \"QD5\" is not a move in standard notation"),
        ("1. Q-Q5 Kf4", "1 plies, \"Q-Q5\" is not a move in standard notation"),
        ("1. Qd5 [1. Qh4] Kf4", "2 plies, \"[1. Qh4]\" is not a move in standard notation"),
        ("1. Qe4+ --", "2 plies, \"--\" leaves a king in check"),
        ("1... Kg1", "1 plies, \"Kg1\" is numbered as a move of the side that is not to move"),
        ("1. Qd5 [FEN \"\"]", "2 plies, \"[FEN \\\"\\\"]\" stands among the moves"),
        ("[fen \"x\"]", "0 plies, a second tag says \"x\""),
        ("[Variant \"Horde\"]", "0 plies, there are no tables for the variant \"Horde\""),
    ] {
        let tags = "[Event \"\"]\n[FEN \"@\"]";
        assert_eq!(read(&format!("{tags}\n{rest}\n{tags}")), format!("1:{expected} / 4:1 plies"));
    }
}
