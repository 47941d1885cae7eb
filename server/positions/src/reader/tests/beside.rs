//! What a record says beside its FEN.

use super::*;

#[test]
fn what_stands_beside_a_fen_is_read_if_its_name_is_clear() {
    for (input, expected) in [
        ("fen,Halfmove Clock\n@ w - -,95", "@ w - - 95 1"),
        ("rule50,fen\n95.0,@ b", "@ b - - 95 1"),
        ("fen,hmvc\n@ w - - 95 3,95", "@ w - - 95 3"),
        ("fen,hmvc\n@ w - -,", "@ w - -"),
        ("fen,clock,variant_win\n@ w - - 0 1,95,false", "@ w - - 0 1"),
        ("fen,note,tb_wdl\n@,,2", "@"),
        ("fen,Variant,black\n@ w,Atomic,horde", "atomic @ w"),
        ("fen,variant\n@,From Position", "@"),
        (",fen,puzzle_id\n0,@,7", "@"),
        ("fen,white_player,progress\n@ w,Horde,50", "@ w"),
        (r#"{"fen": "@ w", "opening": {"variant": "Najdorf"}}"#, "@ w"),
        (
            r#"@ w - - c0 "a; variant atomic, b"; c1 "Suicide";"#,
            r#"@ w - - c0 "a; variant atomic, b"; c1 "Suicide";"#,
        ),
        ("@ w - - 0 1 ; not the variant atomic", "@ w - - 0 1 ; not the variant atomic"),
        ("@ w - - id \"a\"; variant \"atomic\";", "atomic @ w - - id \"a\"; variant \"atomic\";"),
        ("fen,white,turn\n@ b,Atomic,Black", "@ b"),
        ("fen;hmvc\n@ w;95,00", "@ w - - 95 1"),
        ("fen,hmvc\n@ w,9.5e+01", "@ w - - 95 1"),
        ("a,fen\n1,@ w - - variant atomic;", "atomic @ w - - variant atomic;"),
        ("[\"@ w - - variant atomic;\"]", "atomic @ w - - variant atomic;"),
        (
            "@ w - - c0 \"the variant Lucena\"; hmvc 5;",
            "@ w - - c0 \"the variant Lucena\"; hmvc 5;",
        ),
        ("a,fen\nb\x08,@ w", "@ w"),
        (r#"{"fen": "@ w", "halfMoveClock": 7}"#, "@ w - - 7 1"),
        (r#"{"variant": "antichess", "lastFen": "@ w"}"#, "antichess @ w"),
        (r#"{"game": {"variant": {"key": "atomic"}}, "fen": "@ w"}"#, "atomic @ w"),
        (r#"{"variant": null, "fen": "@ w"}"#, "@ w"),
        ("@ w - - ;variant atomic;", "atomic @ w - - ;variant atomic;"),
        ("@ w - - c0 \"a variant of it\";", "@ w - - c0 \"a variant of it\";"),
        ("setoption name UCI_Variant value atomic\nposition fen @", "atomic position fen @"),
    ] {
        assert_eq!(read(input).rsplit_once(':').map(|it| it.1), Some(expected), "{input}");
    }
}

#[test]
fn what_might_change_the_answer_from_beside_a_fen_is_refused() {
    for (input, cause) in [
        ("fen,side\n@,b", "side to move"),
        ("board,white_to_move\n@,False", "side to move"),
        ("0,@", "side to move"),
        ("fen,color_id\n@,1", "side to move"),
        ("fen,variant_id\n@ w,7", "no tables"),
        (r#"{"am Zug": "Schwarz", "fen": "@"}"#, "side to move"),
        ("fen,side\nFEN: @,b", "side to move"),
        ("fen,turn\n@ w - - 0 1,black", "another side"),
        ("fen,white_to_move\n@ w,False", "another side"),
        ("fen,hmvc\n@ w,-1", "halfmove clock"),
        ("fen,hmvc,rule50\n@ w,0,95", "halfmove clock"),
        ("fen,plies_since_the_last_capture_or_pawn_move\n@ w,95", "halfmove clock"),
        (r#"{"fen": "@ w", "state": {"halfmove_clock": 95}}"#, "halfmove clock"),
        ("@ w - - | rule50=95", "halfmove clock"),
        (r#"{"fen": "@ w", "game": {"perf": {"key": "atomic"}}}"#, "may be the variant"),
        ("fen,event\n@ w,Rated Atomic game", "may be the variant"),
        ("fen,is_atomic\n@ w,True", "may be the variant"),
        ("@ w - - 0 1 atomic", "may be the variant"),
        ("@ w - - variant duck;", "no tables"),
        ("fen,variant,game_variant\n@ w,atomic,standard", "two variants"),
        ("fen,ep\n@ w,e6", "en passant"),
        ("fen,halfmoves\n@ w - -,95", "halfmove clock"),
        ("fen,halfmove_clock\n@ w - - 0 1,95", "halfmove clock"),
        ("fen,halfmove_clock\n@ w - - bm Qd5;,95", "halfmove clock"),
        ("fen,perf\n@ w,atomic", "may be the variant"),
        ("@ w - - 0 1 | Antichess", "may be the variant"),
        ("fen,variant\n@ w,duck", "no tables for the variant"),
        ("uci\nsetoption name UCI_Variant value horde\nposition fen @", "no tables"),
    ] {
        let read = read(input);
        assert!(read.contains(cause) && !read.contains('@'), "{input}: {read}");
    }
}
