//! `syzring label`, on files of positions.

use std::{fs, io::Read, path::Path};

use tempfile::TempDir;

use crate::harness::{
    BINARY, CASTLING, FOUR_PIECES, Finished, ONE_DRAW, QUEEN, ROOK, command, finish, folder_with,
};

pub fn run(input: &Path, out: &Path, flags: &[&str]) -> Finished {
    finish(command(BINARY).arg("label").arg(input).arg("--out").arg(out).args(flags), b"")
}

/// Labels a file of this name, and checks that labelling the result changes nothing.
pub fn label_bytes(name: &str, text: &[u8], flags: &[&str]) -> (Vec<u8>, Finished) {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join(name);
    fs::write(&file, text).unwrap();
    let first = run(&file, &file, flags);
    let once = fs::read(&file).unwrap();
    assert_eq!(run(&file, &file, flags).stderr.lines().last(), first.stderr.lines().last());
    let twice = fs::read(&file).unwrap();
    assert!(twice == once, "{}\nbecame\n{}", once.escape_ascii(), twice.escape_ascii());
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    (once, first)
}

/// In the text and in the result, `Q` and `D` between braces stand for a win and a draw.
pub fn label(name: &str, text: &str, flags: &[&str]) -> (String, Finished) {
    let (out, run) =
        label_bytes(name, text.replace("{Q}", QUEEN).replace("{D}", ONE_DRAW).as_bytes(), flags);
    (String::from_utf8(out).unwrap().replace(QUEEN, "{Q}").replace(ONE_DRAW, "{D}"), run)
}

pub const WDL: &[&str] = &["--fields", "wdl"];

#[test]
fn each_format_gets_its_labels_and_keeps_all_else() {
    let (out, run) = label("a.epd", "# a\r\n{Q} id \"b\"\0\r\n\r\n{D}", &[]);
    let win = r#"tb_category "win"; tb_wdl 2; tb_dtz 9; tb_best "Qd5";"#;
    let draw = r#"tb_category "draw"; tb_wdl 0; tb_dtz 0; tb_best "Ke5";"#;
    assert_eq!(out, format!("# a\r\n{{Q}} id \"b\"; {win}\0\r\n\r\n{{D}} {draw}"));
    assert_eq!((run.code, &*run.stderr), (Some(0), "2 positions labelled\n"));

    for (name, text, expected) in [
        ("a.txt", "{Q} | 9\n{D} [0.5]\n", "{Q} | 9 | tb_wdl=2 | tb_error=\n{D} [0.5] tb_wdl 0;\n"),
        ("a.txt", "fen {Q}\nscore 9\ne\n", "fen {Q} tb_wdl 2;\nscore 9\ne\n"),
        ("a.epd", "{Q} ;D1 15 ;D2 66", "{Q} ;D1 15 ;D2 66; tb_wdl 2;"),
        ("a.epd", "{Q} c0 \"a tb_wdl 0; b\";", "{Q} c0 \"a tb_wdl 0; b\"; tb_wdl 2;"),
        ("a.tsv", "{Q}\t99\t\n", "{Q}\t99\t\ttb_wdl=2\ttb_error=\n"),
        (
            "a.CSV",
            "T;\n;\nfen;a\n{Q};\"b\n;\"\n;\n{D}\n{D};c;d\n",
            "T;\n;\nfen;a;tb_wdl;tb_error\n{Q};\"b\n;\";2;\n;\n{D};;0;\n{D};c;0;;d\n",
        ),
        ("a.csv", "tb_wdl,fen,tb_dtz\n7,{Q},8", "tb_wdl,fen,tb_dtz,tb_error\n2,{Q},8,"),
        (
            "a.jsonl",
            "{\"fen\": \"{Q}\", \"a\": 1e400}\n",
            "{\"fen\": \"{Q}\", \"a\": 1e400, \"tb_wdl\": 2}\n",
        ),
        ("a.json", "[{\n\t\"FEN\":\"{Q}\"\n}]", "[{\n\t\"FEN\":\"{Q}\",\n\t\"tb_wdl\":2\n}]"),
        ("a.json", "[\"{D}\"]\n", "[{\"fen\":\"{D}\",\"tb_wdl\":0}]\n"),
        (
            "a",
            "{\"tb_error\":\"old\",\"fen\":\"{D}\"}",
            "{\"tb_error\":null,\"fen\":\"{D}\",\"tb_wdl\":0}",
        ),
    ] {
        let (out, run) = label(name, text, WDL);
        assert_eq!((&*out, run.code), (expected, Some(0)), "{}", run.stderr);
    }
}

#[test]
fn best_has_every_equally_good_move() {
    let best = |fen: &str| {
        let (out, _) = label("a.csv", &format!("fen\n{fen}"), &["--fields", "best"]);
        let mut moves = Vec::from_iter(out.split(',').nth(3).unwrap().split(' ').map(String::from));
        moves.sort();
        moves.join(" ")
    };
    // Two mates, all moves of a dead draw, and the one way to take the rook.
    assert_eq!(best("7k/8/6K1/8/8/8/8/2Q5 w"), "c1c8");
    assert_eq!(best("7k/4Q3/6K1/8/8/8/8/8 w"), "e7d8 e7e8 e7f8 e7g7 e7h7");
    assert_eq!(best("7k/8/8/8/8/8/8/K6B b"), "h8g7 h8g8 h8h7");
    assert_eq!(best("7k/7R/8/8/8/8/8/K7 b"), "h8h7");
}

#[test]
fn a_record_without_an_answer_is_kept_with_the_reason() {
    let text = format!("fen\n{FOUR_PIECES}\n{CASTLING}\n\"=a,=b\"\n\"c\n{QUEEN}\n");
    let (out, run) = label("a.csv", &text, WDL);
    let rows = Vec::from_iter(out.lines());
    assert_eq!(rows[1], format!("{FOUR_PIECES},,KQvKR.rtbw is missing"));
    assert_eq!(rows[2], format!("{CASTLING},,castling rights"));
    assert!(
        rows[3].starts_with("\"=a,=b\",,invalid FEN") && rows[3].ends_with("not '=a=b'"),
        "{out}"
    );
    assert_eq!(rows[4..], ["\"c", "{Q},2,"]);
    assert_eq!(run.code, Some(1));
    // The reason quotes the board, but is no second column of positions.
    assert!(label("a.csv", "1,8/8/8/8/4k3/8/5K1Q w", WDL).0.contains("8 ranks"));
    for message in
        ["a.csv:4: invalid FEN", "a.csv:5: a quote", "1 position labelled, 2 not in", "2 records"]
    {
        assert!(run.stderr.contains(message), "{}", run.stderr);
    }
}

#[test]
fn wdl_alone_reads_no_dtz_table() {
    let folder = folder_with("KQvK");
    fs::write(folder.path().join("KQvK.rtbz"), [0; 16 + 64]).unwrap();
    let tables = ["--standard", folder.path().to_str().unwrap()];
    assert_eq!(label("a.fen", "{Q}", &[&tables, WDL].concat()).0, "{Q} tb_wdl 2;");
    assert!(label("a.fen", "{Q}", &tables).1.stderr.contains("KQvK.rtbz"));
}

#[test]
fn a_later_run_adds_its_fields_to_those_of_an_earlier_one() {
    let (out, _) = label("a.epd", "{Q} tb_wdl 0; tb_dtz 1; id \"a\";", WDL);
    assert_eq!(out, "{Q} tb_dtz 1; id \"a\"; tb_wdl 2;");
}

#[test]
fn the_encoding_comes_back_as_it_was() {
    let latin_1 = [QUEEN.as_bytes(), b" id \"\xe9\";"].concat();
    assert_eq!(label_bytes("a.epd", &latin_1, WDL).0, [&latin_1[..], b" tb_wdl 2;"].concat());
    let wide = |text: String| Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));
    let (out, _) = label_bytes("a.csv", &wide(format!("\u{feff}fen\r\n{QUEEN}\r\n")), WDL);
    assert_eq!(out, wide(format!("\u{feff}fen,tb_wdl,tb_error\r\n{QUEEN},2,\r\n")));
}

#[test]
fn files_may_be_compressed() {
    let folder = TempDir::new().unwrap();
    let [plain, gzip, zstd, last] =
        ["a.csv", "b.csv.gz", "c.csv.zst", "d.csv"].map(|it| folder.path().join(it));
    fs::write(&plain, format!("board\n{QUEEN}\n")).unwrap();
    run(&plain, &gzip, WDL);
    let mut text = String::new();
    flate2::read::GzDecoder::new(fs::File::open(&gzip).unwrap()).read_to_string(&mut text).unwrap();
    assert_eq!(text, format!("board,tb_wdl,tb_error\n{QUEEN},2,\n"));

    // Dumps are several frames, of which the first may be one to skip.
    run(&gzip, &zstd, WDL);
    let frame = fs::read(&zstd).unwrap();
    fs::write(&zstd, [b"\x50\x2a\x4d\x18\0\0\0\0", &frame[..], &frame].concat()).unwrap();
    run(&zstd, &last, WDL);
    assert_eq!(fs::read_to_string(&last).unwrap(), text.repeat(2));
}

#[test]
fn records_keep_their_order_across_threads_and_windows() {
    let mut random = fastrand::Rng::with_seed(1);
    let kinds = [(QUEEN, 2), (ONE_DRAW, 0), (ROOK, 2), ("8/8/8/8/8/4k3/8/5K1R b", -2)];
    let (mut text, mut expected) = ("n,fen\n".to_owned(), "n,fen,tb_wdl,tb_error\n".to_owned());
    for number in 0..3000 {
        let (fen, wdl) = kinds[random.usize(..kinds.len())];
        // Blank lines count towards a window's size, and are quicker than positions.
        let blank = "\n".repeat(99);
        text += &format!("{number},{fen}\n{blank}");
        expected += &format!("{number},{fen},{wdl},\n{blank}");
    }
    let flags = [WDL, &["--threads", "3", "--no-peek", "--block-cache", "0"]].concat();
    assert!(label_bytes("a.csv", text.as_bytes(), &flags).0 == expected.as_bytes());
}

/// `label_bytes` checks the second run.
#[test]
fn labelling_odd_records_twice_changes_nothing() {
    let mut random = fastrand::Rng::with_seed(2);
    let parts =
        [" ", " ", "\t", ";", ",", "|", "\"", "bm", "7", "1-0", "[", "\0", "hmvc", "\u{e9}", ":"];
    let starts = [QUEEN, "8/8/8/8/8/4k3/8/5K1Q w - -", "8/8/8/8/8/4k3/8/5K1Q w", FOUR_PIECES, "x"];
    for (name, first) in [("a.epd", ""), ("a.tsv", "{Q}\t1\n"), ("a.csv", "fen;a\n")] {
        let mut text = first.to_owned();
        for _ in 0..1500 {
            text += starts[random.usize(..starts.len())];
            (0..random.usize(..6)).for_each(|_| text += parts[random.usize(..parts.len())]);
            text += "\n";
        }
        if name != "a.epd" {
            text = text.replace('"', "'");
        }
        let (out, _) = label(name, &text, WDL);
        assert!(out.lines().all(|line| line.contains("tb_") || name == "a.csv"));
        assert_eq!(out.lines().count(), text.lines().count());
    }
}

#[test]
fn labels_stay_under_their_names_in_the_widest_table() {
    let (names, cells) = (",a_long_name".repeat(8000), ",0".repeat(8000));
    let (out, _) = label("a.csv", &format!("fen{names}\n{{Q}}{cells}\n"), WDL);
    assert!(out == format!("fen{names},tb_wdl,tb_error\n{{Q}}{cells},2,\n"));
}

#[test]
fn a_record_in_doubt_is_left_unchanged_and_counted() {
    let doubtful = "8/8/4k3/8/8/4K3/4P3/8,False";
    let (out, run) = label("a.csv", &format!("fen,white\n{doubtful}\n{{Q}},True"), WDL);
    assert_eq!(out, format!("fen,white,tb_wdl,tb_error\n{doubtful}\n{{Q}},True,2,"));
    for message in ["a.csv:2: the board lacks the side to move", "skipped: 1 record"] {
        assert!(run.code == Some(1) && run.stderr.contains(message), "{}", run.stderr);
    }
}

#[test]
fn a_run_with_fewer_tables_keeps_the_labels_that_it_cannot_give() {
    let (other, wdl_only) = (folder_with("KRvK"), folder_with("KQvK"));
    fs::remove_file(wdl_only.path().join("KQvK.rtbz")).unwrap();
    let fen = "8/8/8/8/8/4k3/8/5K1Q w - - 90 60";
    for (name, text) in [
        ("a.epd", format!("{fen} id \"a\";\n")),
        ("a.csv", format!("fen,a\n{fen},1\n")),
        ("a.csv", format!("1,{fen}\n")),
        ("a.jsonl", format!("{{\"fen\": \"{fen}\"}}\n")),
        ("a.pgn", format!("[Result \"1-0\"]\n[FEN \"{fen}\"]\n\n60. Qh4 {{a}} (60. Qd5) Kd3 *\n")),
    ] {
        let (full, _) = label(name, &text, &[]);
        for fewer in [&other, &wdl_only] {
            let (again, run) = label(name, &full, &["--standard", fewer.path().to_str().unwrap()]);
            assert_eq!(again, full);
            assert!(run.stderr.contains("left with an earlier label"), "{}", run.stderr);
        }
    }
    // `label` checks that a second run with these same tables changes nothing.
    let flags = ["--standard", wdl_only.path().to_str().unwrap()];
    for (name, text) in [("a.csv", "1,7k/8/6K1/8/8/8/8/2Q5 w"), ("a.pgn", "[FEN \"{Q}\"] 1. Qd5 *")]
    {
        assert!(label(name, text, &flags).0.contains("KQvK.rtbz is missing"));
    }
    let pawn = folder_with("KPvK");
    fs::remove_file(pawn.path().join("KPvK.rtbz")).unwrap();
    let promotion = "8/4P3/8/8/8/8/k7/4K3 w - - 0 1";
    for (name, text) in [
        ("a.csv", format!("fen\n{promotion}")),
        ("a.pgn", format!("[FEN \"{promotion}\"] 1. e8=N")),
    ] {
        let (full, _) = label(name, &text, &[]);
        assert_eq!(label(name, &full, &["--standard", pawn.path().to_str().unwrap()]).0, full);
    }
    let (slip, _) = label("a.pgn", &format!("[FEN \"{fen}\"] 60. Qh4 *"), &[]);
    let (out, _) = label("a.pgn", &slip, &[flags[0], flags[1], "--ignore-clock"]);
    assert!(slip.contains("$4") && !out.contains("$4") && !out.contains("cursed"), "{out}");
    // What is left of the tables shows that these labels were for another position.
    let flags = ["--standard", wdl_only.path().to_str().unwrap(), "--fields", "wdl,dtz"];
    let (out, _) = label("a.csv", "fen,tb_wdl,tb_dtz\n{Q},-2,-8", &flags);
    assert_eq!(out, "fen,tb_wdl,tb_dtz,tb_error\n{Q},2,,KQvK.rtbz is missing");
}

#[test]
fn a_label_that_the_position_rules_out_is_not_kept_for_lack_of_a_table() {
    let other = folder_with("KRvK");
    let flags = ["--standard", other.path().to_str().unwrap()];
    for (name, text) in [("a.csv", "fen\n{Q}"), ("a.epd", "{Q}"), ("a.jsonl", "{\"fen\":\"{Q}\"}")]
    {
        let (full, _) = label(name, text, &[]);
        for (edited, keeps_distance) in
            [("8/8/8/8/8/4k3/8/Q4K2 w - - 0 1", false), ("8/8/8/8/8/4k3/8/5K1Q w - - 98 60", true)]
        {
            let (out, _) = label(name, &full.replace("{Q}", edited), &flags);
            assert!(!out.contains("win") && out.contains("KQvK.rtbw is missing"), "{out}");
            assert_eq!(out.replace(edited, "").contains('9'), keeps_distance, "{out}");
        }
    }
}

#[test]
fn without_distances_only_a_move_that_makes_progress_is_best() {
    let folder = folder_with("KQvK");
    fs::remove_file(folder.path().join("KQvK.rtbz")).unwrap();
    let flags = ["--standard", folder.path().to_str().unwrap(), "--fields", "best"];
    let (out, _) = label("a.csv", "fen\n{Q}\n7k/8/6K1/8/8/8/8/2Q5 w", &flags);
    assert!(out.contains("{Q},,KQvK.rtbz") && out.contains("w,c1c8,"), "{out}");
}

#[test]
fn the_clock_can_be_ignored() {
    let late = "fen\n8/8/8/8/8/4k3/8/5K1Q w - - 95 60";
    assert!(label("a.csv", late, &[]).0.ends_with("60,cursed-win,2,9,h1d5,"));
    assert!(label("a.csv", late, &["--ignore-clock"]).0.ends_with("60,win,2,9,h1d5,"));
}

#[test]
fn probe_and_label_agree_on_whether_an_input_is_empty() {
    for (text, code) in [("", 1), ("# a\n", 1), ("fen\n", 1), ("[]", 1), ("1. e4 e5 *", 0)] {
        for arguments in [&["probe", "-"][..], &["label", "-", "--out", "-"]] {
            let run = finish(command(BINARY).args(arguments), text.as_bytes());
            assert_eq!(run.code, Some(code), "{arguments:?} {text}: {}", run.stderr);
        }
    }
}

#[test]
fn taking_the_labels_out_gives_the_input_back() {
    let mut random = fastrand::Rng::with_seed(3);
    let cells = ["", "a", " é ", "\"b,\"\"c\"\"\"", "\"d\r\ne\"", "\"C:\\\"", "=1", "#2", "7"];
    let members = ["", ", \"a\": 1e400", ",\"b\":[{\"c\":\"}\\\"\"}]", " , \"é\": NaN "];
    // Every position is a win, so these are all the forms that a label has.
    for (name, header, labels) in [
        ("a.csv", "\u{feff}a,fen,b\n", &[",tb_wdl,tb_error", ",2,"][..]),
        ("b.csv", "", &[",tb_wdl=2,tb_error="]),
        ("a.epd", "", &[" tb_wdl 2;"]),
        ("a.jsonl", "", &[",\"tb_wdl\":2", ", \"tb_wdl\": 2"]),
    ] {
        let mut text = header.to_owned();
        for _ in 0..500 {
            let mut any = |all: &[&'static str]| all[random.usize(..all.len())];
            let fen = any(&[QUEEN, ROOK]);
            text += &match name {
                "a.epd" => {
                    format!("{fen}{}", any(&["", " id \"é;\";", " [0.5]", " bm a1; ", "\t"]))
                }
                "a.jsonl" => format!("{{\"fen\":\"{fen}\"{}}}", any(&members)),
                _ => format!("{},{fen},{}", any(&cells), any(&cells)),
            };
            text += any(&["\n", "\r\n", "\r", "\n\n", "\n# a\n"]);
        }
        let (out, run) = label_bytes(name, text.as_bytes(), WDL);
        assert_eq!(run.stderr, "500 positions labelled\n");
        let out = String::from_utf8(out).unwrap();
        assert_eq!(labels.iter().fold(out, |out, label| out.replace(label, "")), text);
    }
}
