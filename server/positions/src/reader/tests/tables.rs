//! CSV and TSV.

use super::*;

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
