//! The helpers of the tests, and the tests of JSON and of what holds for every format.

mod beside;
mod games;
mod lines;
mod tables;

use std::{sync::mpsc, thread, time::Duration};

use shakmaty::{EnPassantMode, fen::Fen, variant::VariantPosition};
use syzring_engine::Variant;

use super::{
    bytes::MAX_RECORD_BYTES,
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
    let options = Options {
        format: Format::named(format),
        column: column.map(Into::into),
        is_patient: true,
        is_typed: false,
    };
    read_bytes(input.replace('@', BOARD).as_bytes(), &options)
}

fn read(input: &str) -> String {
    read_as("", None, input)
}

fn position(text: &str) -> Result<VariantPosition, BadRecord> {
    line::position(text.replace('@', BOARD).as_bytes(), Variant::Standard)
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
