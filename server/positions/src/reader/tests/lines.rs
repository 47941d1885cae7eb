//! Lines, and the position in one.

use super::*;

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
fn a_typed_line_is_a_record_at_once_even_if_it_has_no_position() {
    let options = Options { format: Some(Format::Lines), is_typed: true, ..Options::default() };
    let mut splitter = Splitter::new(options);
    splitter.feed(b"hello\n").unwrap();
    assert_eq!(splitter.take().unwrap().text, b"hello\n");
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
