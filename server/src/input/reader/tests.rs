use std::{sync::mpsc, thread, time::Duration};

use shakmaty::{EnPassantMode, fen::Fen, variant::VariantPosition};
use syzring_engine::Variant;

use super::{
    pgn::{Game, Variations},
    *,
};

/// Stands for its `@` in every text here.
const BOARD: &str = "8/8/8/8/8/4k3/8/5K1Q";

fn split(input: &[u8], options: &Options, part_bytes: usize) -> Result<Vec<Piece>, InputError> {
    let (mut splitter, mut pieces) = (Splitter::new(options.clone()), Vec::new());
    for part in input.chunks(part_bytes) {
        splitter.feed(part)?;
        pieces.extend(splitter.take());
    }
    splitter.finish()?;
    pieces.extend(splitter.take());
    let restored = pieces.iter().flat_map(|piece| piece.encoding.restore(piece.text.clone()));
    assert!(restored.eq(input.iter().copied()), "the records do not add up to the input");
    Ok(pieces)
}

fn contents(pieces: &[Piece]) -> impl Iterator<Item = (Record<'_>, Content<'_>)> {
    pieces.iter().flat_map(|piece| piece.contents(Variant::Standard))
}

fn show(position: &VariantPosition) -> String {
    Fen::from_position(position, EnPassantMode::Legal).to_string().replace(BOARD, "@")
}

/// Lists the records as `line:text`, which must be the same however the input is cut.
fn read_bytes(input: &[u8], options: &Options) -> String {
    let describe = |(record, content): (Record<'_>, Content<'_>)| {
        let text = match content {
            Content::Nothing => return None,
            Content::Header => "header".into(),
            Content::Position(text, variant) => {
                let text = String::from_utf8_lossy(&text).replace(BOARD, "@");
                if variant == Variant::Standard {
                    text
                } else {
                    format!("{} {text}", variant.name())
                }
            }
            Content::Game => {
                let game = Game::read(record.text, Variant::Standard, Variations::Read);
                let faults = game.faults_in_variations.iter().chain(&game.fault);
                let faults = String::from_iter(faults.map(|it| format!(", {}", it.why)));
                format!("{} plies{faults}", game.plies.len())
            }
            Content::Lacking(bad) | Content::Broken(bad) => bad.0,
        };
        Some(format!("{}:{text}", record.line))
    };
    let read = |part_bytes| match split(input, options, part_bytes) {
        Ok(pieces) => Vec::from_iter(contents(&pieces).filter_map(describe)).join(" / "),
        Err(error) => error.to_string(),
    };
    let whole = read(usize::MAX);
    let sizes = if input.len() < 10_000 { &[1, 2, 3, 5, 16, 41][..] } else { &[9_973] };
    sizes.iter().for_each(|&size| assert_eq!(read(size), whole, "parts of {size}"));
    whole
}

fn read_as(format: &str, column: Option<&str>, input: &str) -> String {
    let options =
        Options { format: Format::named(format), column: column.map(Into::into), is_patient: true };
    read_bytes(input.replace('@', BOARD).as_bytes(), &options)
}

fn read(input: &str) -> String {
    read_as("", None, input)
}

fn position(text: &str) -> Result<VariantPosition, BadRecord> {
    line::position(text.replace('@', BOARD).as_bytes(), Variant::Standard)
}

#[test]
fn lines_end_in_any_way_and_keep_their_numbers() {
    assert_eq!(read("a\r\n\r\n# note\nb\r@\n \t\nd"), "1:a / 4:b / 5:@ / 7:d");
    assert_eq!(read("\u{feff}@\n\x1a"), "1:@");
    assert_eq!(read("[FEN \"@\"]\nx\n[FEN \"@\"]"), "1:[FEN \"@\"] / 2:x / 3:[FEN \"@\"]");
    assert_eq!(read("fen @ w\nmove h1d5\nscore 9\ne\nfen @ b\nx"), "1:fen @ w / 5:fen @ b / 6:x");
    assert_eq!(read("@ w\ne\ngo"), "1:@ w / 2:e / 3:go");
    assert_eq!(read(""), "");
}

#[test]
fn utf_16_needs_its_mark_and_must_be_whole() {
    for unit in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes = Vec::from_iter("\u{feff}ab\r\n\u{1fa00}".encode_utf16().flat_map(unit));
        let read = |bytes| read_bytes(bytes, &Options::default());
        assert_eq!(read(&bytes), "1:ab / 2:\u{1fa00}");
        assert_eq!(read(&bytes[2..]), InputError::Binary.to_string());
        assert_eq!(read(&bytes[..bytes.len() - 2]), InputError::InvalidUtf16.to_string());
    }
}

#[test]
fn what_follows_a_fen_is_not_taken_for_a_part_of_it() {
    for text in [
        "@ w - -\t99",
        "@ w - -,99",
        "@ w - -;99;1",
        "@ w - - | 99 | 1.0",
        "@ w | 99",
        "@ w - - [0.5] 99",
        "@ w - - 1/2-1/2",
        "@ w - - \"1-0\";",
        "@ w - - c9 \"1-0\";",
        "@ w - - 0 1 99 1.0",
        "@ w tb_wdl 2; tb_error \"a\";",
        "FEN: @ w",
        "\"@ w - - 0 1\",",
        "@ w - - 0 1,mate in 3 moves by X",
        "8/8/8/8/8/3k4/8/5K1Q b - - 0 1 moves d3e3 h1h2 e3d3 h2h1 d3e3",
        "position fen 8/8/8/8/8/3k4/8/5K1Q b - - moves d3e3 h1h2 e3d3 h2h1 d3e3",
        "example.org/analysis/standard/@_w_-_-_0_1?color=black#3",
        "<https://example.org/editor/@%20w>",
        "https://example.org/?@_w",
        "https://example.org/?a=b&fen=8%2F8%2F8%2F8%2F8%2F4k3%2F8%2F5K1Q+w",
    ] {
        let clocks = if text.contains("d3e3") { "5 4" } else { "0 1" };
        assert_eq!(position(text).map(|it| show(&it)), Ok(format!("@ w - - {clocks}")), "{text}");
    }
    for text in ["@ w - - 37", "@\tw\t-\t-\t37", "@ w - - 37 1 | 5", "@ w - -; hmvc 37;"] {
        assert_eq!(show(&position(text).unwrap()), "@ w - - 37 1", "{text}");
    }
}

#[test]
fn a_position_that_is_in_doubt_is_refused() {
    for (text, cause) in [
        ("@ w - - 950 1.0", "fullmove number"),
        ("@ w - - 9x 1", "halfmove clock"),
        ("@,b,-,-", "board"),
        ("position fen @ w moves h1h3 h1h3", "\"h1h3\" is not a legal move"),
        ("example.org/analysis/horde/@", "variant \"horde\""),
        ("example.org/?fen=@&turn=b", "lacks the side to move"),
        ("example.org/?variant=x&fen=@", "variant \"x\""),
    ] {
        let BadRecord(message) = position(text).unwrap_err();
        assert!(message.contains(cause), "{text}: {message}");
    }
}

#[test]
fn a_link_keeps_its_variant() {
    for text in ["example.org/analysis/atomic/@_w", "http://example.org/?fen=@&variant=atomic"] {
        assert!(matches!(position(text), Ok(VariantPosition::Atomic(_))), "{text}");
    }
}

#[test]
fn a_table_finds_its_separator_header_and_column() {
    for format in ["", "csv", "tsv"] {
        for (input, expected) in [
            ("id,FEN\n1,@ w\n2,x\n3\n", "1:header / 2:@ w / 3:x / 4:"),
            ("Title;;\n;;\na;Board;b\n=1;@ w;0,5\n;;\n", "3:header / 4:@ w"),
            ("#\tfen\n1\t@ w\n#2\t@ b\n# note\n#\tfen\n", "1:header / 2:@ w / 3:@ b / 5:header"),
            (
                "Position\n\"@ w - - bm a; c0 \"\"b,c\"\";\"",
                "1:header / 2:@ w - - bm a; c0 \"b,c\";",
            ),
            ("1|@ w\n2|@ b", "1:@ w / 2:@ b"),
            ("before,fen\n@ b,@ w", "1:header / 2:@ w"),
            ("@\tb\t-\t-", "1:@\tb\t-\t-"),
        ] {
            assert_eq!(read_as(format, None, input), expected, "{format}: {input}");
        }
    }
    let two = "a,b\n@ w,@ b";
    assert!(read(two).starts_with("column 1 (\"a\") and column 2 (\"b\") each have a FEN"));
    assert_eq!(read_as("", Some("B"), two), "1:header / 2:@ b");
    assert_eq!(read_as("", Some("2"), two), "1:header / 2:@ b");
    assert_eq!(read_as("", Some("c"), two), "no column is named \"c\"");
    assert_eq!(read_as("csv", None, "a,b\n1,2"), InputError::NoPositions.to_string());
    assert_eq!(read_as("epd", Some("a"), "@"), InputError::NoColumns.to_string());
}

#[test]
fn a_line_above_the_positions_is_not_always_a_header() {
    assert_eq!(read("#@ b - - bm a; hmvc 3;\n@ w - - bm b; hmvc 99;"), "2:@ w - - bm b; hmvc 99;");
    assert_eq!(read("oops; x\n@ w - - bm a;"), "1:oops; x / 2:@ w - - bm a;");
    assert_eq!(read("1. Queen endings\n@"), "1:1. Queen endings / 2:@");
    assert_eq!(read("My games\n\n[Event \"\"]\n[FEN \"@\"]"), "3:1 plies");
    assert_eq!(
        read_as("csv", None, "epd\n@ w - - bm a; hmvc 9;"),
        "1:header / 2:@ w - - bm a; hmvc 9;"
    );
    assert_eq!(read_as("csv", None, "My endings\n1,@ w,x"), "1: / 2:@ w");
    assert_eq!(read_as("csv", None, ",0\n0,@ w"), "1:header / 2:@ w");
}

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

#[test]
fn a_row_may_begin_with_a_hash() {
    for format in ["", "csv"] {
        let read = |input| read_as(format, None, input);
        assert_eq!(read("# a\n#+5,@ w\n0,@ b"), "2:@ w / 3:@ b");
        assert_eq!(read("#+5,@ w\n#-3,@ b"), "1:@ w / 2:@ b");
        assert_eq!(read("eval,board\n#+5,@ w"), "1:header / 2:@ w");
        assert_eq!(read("# as in,@ w\n#@ b"), "");
    }
}

#[test]
fn a_table_whose_labels_would_land_in_the_wrong_place_is_refused() {
    for input in
        ["\"fen\",\"a\"\n\"1\",\"@ w\",5", "board,a\n1,@ w,5", "a,fen\n1,5,@ w", "a,fen\n1,@ b,@ w"]
    {
        assert_eq!(read_as("csv", None, input), InputError::UnnamedColumn.to_string(), "{input}");
    }
    for cell in [
        r#""a \"b, c\" d""#,
        "\"a \\\"b\\\"\nc\"",
        r#""a "b, c" d""#,
        r#" "a, b""#,
        "'a, b'",
        r"a\, b",
        r#""a \", b""#,
        r#""["a","b"]""#,
    ] {
        let read = read(&format!("fen,note\n@ w,{cell}\n@ b,"));
        assert!(read.starts_with("1:header / 2:it is unclear") && read.ends_with(":@ b"), "{read}");
        assert_eq!(read.matches(" / ").count(), 2, "{read}");
    }
    for cell in [r#""a \"b\" c""#, r#""C:\a\""#, r#""a, ""b""",c"#, "5\""] {
        assert_eq!(read(&format!("fen,note\n@ w,{cell}\n@ b,")), "1:header / 2:@ w / 3:@ b");
    }
}

#[test]
fn a_header_is_read_whole_however_wide_or_tall() {
    assert_eq!(read("a,\"b\nc\",fen\n1,2,@ w"), "1:header / 3:@ w");
    assert_eq!(read("a,b,board\n1,\"c\nd\",@ w"), "1:header / 2:@ w");
    assert_eq!(read("a,board\n\"1\n[Site \"\"x\"\"]\",@ w"), "1:header / 2:@ w");
    assert_eq!(read_as("csv", None, "0,1,tb_wdl\n@ w,3,2"), "1:header / 2:@ w");
    let (names, cells) = ("feature,".repeat(20_000), ",".repeat(20_000));
    assert_eq!(read(&format!("{names}fen\n{cells}@ w")), "1:header / 2:@ w");
    // A server looks at less before it decides.
    let input = format!("fen,{names}hmvc\n{BOARD} w,{cells}9");
    assert_eq!(read_bytes(input.as_bytes(), &Options::default()), "1:header / 2:@ w - - 9 1");
    assert_eq!(read("fen,\"a\n@ w,1"), InputError::BrokenHeader.to_string());
}

#[test]
fn a_cell_may_have_lines_but_a_stray_quote_costs_only_its_row() {
    assert_eq!(read("a,fen\n\"b\r\n\"\"c\",@ w\n5\",@ b"), "1:header / 2:@ w / 4:@ b");
    let expected = "1:header / 2:a quote is not closed / 3:@ w / 4:@ b";
    assert_eq!(read("a,fen\n\"b,@\nc,@ w\nd,@ b"), expected);
    assert_eq!(read("a,fen\n\"b,@\nc,@ w\n\"d\ne\",@ b"), expected);
}

/// In quadratic time each of these would take many minutes.
#[test]
fn odd_records_take_linear_time() {
    let (done, has_ended) = mpsc::channel();
    thread::spawn(move || {
        let many = |text: &str| text.repeat(150_000);
        for input in [
            format!("fen\n{}", many("a\",\",\n")),
            format!("{BOARD} {}", many(" tb_")),
            format!("1. e4 {}a1{}", many("x"), many("+")),
            format!("1. e4 {} x{}", many("  "), many(" $1")),
            format!("1. e4 {}", many("(")),
            format!("fen,a\n{}{}", many("xxxx"), many(",1")),
            format!("1. e4 {}", many("[\\\"] x")),
        ] {
            let pieces = split(input.as_bytes(), &Options::default(), 1 << 16).unwrap();
            for (record, content) in contents(&pieces) {
                match content {
                    Content::Position(text, variant) => drop(line::position(&text, variant)),
                    Content::Game => {
                        drop(Game::read(record.text, Variant::Standard, Variations::Read))
                    }
                    _ => {}
                }
            }
        }
        done.send(())
    });
    assert_eq!(has_ended.recv_timeout(Duration::from_secs(120)), Ok(()));
}

#[test]
fn every_json_value_is_a_record() {
    assert_eq!(read(" [\n\"a\\/b\" , 12, \"\"]\n"), "2:a/b / 2:12 / 2:");
    assert_eq!(read(r#"["\",]\\", [1, {"]": 2}],]"#), r#"1:",]\ / 1:[1, {"]": 2}]"#);
    assert_eq!(read("// note\n```json\n[null]\n```\n"), "3:null");
    assert_eq!(read("{\n\"Fen\": \"a\"\n}\n{\"b\": \"@ w\", \"c\": NaN}"), "1:a / 4:@ w");
    assert_eq!(
        read("{\"fen\": \"a\"}\n{\"fen\": \"b\n{\"c\": 1}\n\"d\""),
        "1:a / 2:invalid JSON: EOF while parsing a string / 3:the object has no key \"fen\" / 4:d"
    );
    assert_eq!(read("{\"fen\": \"a\"\n}"), "1:a");
    for nested in [r#"{"fen": {"0": "@"}}"#, r#"{"data": [["@"]]}"#] {
        assert_eq!(read(nested), InputError::Nested.to_string());
    }
    let two = r#"[{"a": "@ w", "b": "@ b"}]"#;
    assert!(read(two).starts_with("the key \"a\" and the key \"b\" each have a FEN"));
    assert_eq!(read_as("json", Some("b"), two), "1:@ b");
    for (input, place) in
        [("[\"a\", \"b", "element 2"), ("[\"a\" \"b\"]", "element 1"), ("[1] x", "after")]
    {
        assert!(read(input).contains(place), "{input}");
    }
}

#[test]
fn a_record_that_is_too_long_is_reported_once_and_the_next_survives() {
    let long = "\u{e9}".repeat(MAX_RECORD_BYTES + 5);
    for (input, expected) in [
        (format!("@\nx{long}\n@"), "1:@ / 2:! / 3:@"),
        (format!("@\n#{long}\n@"), "1:@ / 3:@"),
        (format!("fen\n\"{long}\n@"), "1:header / 2:! / 3:@"),
        (format!("[\"{long}\", \"@\"]"), "1:! / 1:@"),
        (format!("[Event \"\"]\n{{{long}}}\n[Event \"\"]\n[FEN \"@\"]"), "1:! / 3:1 plies"),
    ] {
        assert_eq!(read(&input).replace("the record is longer than 1 MiB", "!"), expected);
    }
}

#[test]
fn packed_and_binary_files_are_refused_whole() {
    let tar = [&b"a.epd"[..], &[0; 252], b"ustar\0", &[0; 249], BOARD.as_bytes(), b"\n"].concat();
    let around = |start: &[u8]| [start, BOARD.as_bytes(), b" w - - 0 1\n"].concat();
    for (input, cause) in [
        (&tar[..], "tar"),
        (b"PK\x03\x04\n", "ZIP"),
        (b"q\xe8#]\x01\n\x02", "binary"),
        (&around(b"PAR1\x15\x04"), "Python package"),
        (&around(b"ARROW1\0\0"), "Python package"),
        (&around(b"\x80\x04\x95\n\0\0]\x94"), "binary"),
        (&around(b"SQLite format 3\0\x10\0\x01"), "binary"),
        (&around(b"\x89HDF\r\n\x1a\n\0\0\x08\x08\nfen\n"), "binary"),
    ] {
        for format in ["", "epd", "csv", "json", "pgn"] {
            let options = Options { format: Format::named(format), ..Options::default() };
            assert!(read_bytes(input, &options).contains(cause), "{format}: {cause}");
        }
    }
}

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
