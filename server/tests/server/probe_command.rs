//! `syzring probe`.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::Shutdown,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::Stdio,
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{
    client::json_lines,
    harness::{
        BINARY, CASTLING, FOUR_PIECES, Finished, ONE_DRAW, PAWN, PROMOTION, QUEEN, ROOK, Server,
        command, copy_tables, eventually, finish, folder_with,
    },
};

fn probe(arguments: &[&str], input: &str) -> Finished {
    finish(command(BINARY).arg("probe").args(arguments), input.as_bytes())
}

#[test]
fn one_fen_gives_a_table_with_or_without_quotes() {
    let table = probe(&[QUEEN], "");
    assert_eq!((table.code, &*table.stderr), (Some(0), ""));
    let rows: Vec<Vec<_>> = table.stdout.lines().map(|l| l.split_whitespace().collect()).collect();
    assert_eq!(rows[0].join(" "), "White to move: win, DTZ 9");
    assert_eq!(rows[3], ["Qd5", "h1d5", "win", "8"]);
    assert_eq!(probe(&QUEEN.split(' ').collect::<Vec<_>>(), "").stdout, table.stdout);
    let link = format!("https://example.org/analysis/{}", QUEEN.replace(' ', "_"));
    assert_eq!(probe(&[&link], "").stdout, table.stdout);
    assert!(probe(&["--mainline", QUEEN], "").stdout.ends_with("White wins.\n"));
}

#[test]
fn json_is_the_servers_reply() {
    let server = Server::with_flags(&[]);
    assert_eq!(probe(&["--json", QUEEN], "").stdout.trim_end(), server.probe(QUEEN).text());
    let list = [QUEEN, PAWN].join("\n");
    let printed = probe(&["--metric", "wdl", "--no-moves"], &list).stdout;
    assert_eq!(printed, server.post("/standard/batch?metric=wdl&moves=false", &list).text());
}

#[test]
fn files_arguments_and_standard_input_are_read_in_order() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("suite.epd");
    fs::write(&file, "# Late\r\n8/8/8/8/8/4k3/8/5K1Q w - - hmvc 95;\r\nhello\r\n").unwrap();
    let run = probe(&[file.to_str().unwrap(), "-", ROOK], "8/8/8/8/8/4k3/8/5K1N");
    let lines = json_lines(&run.stdout);
    let categories: Vec<_> = lines.iter().map(|line| line["category"].as_str()).collect();
    assert_eq!(categories, [Some("cursed-win"), None, Some("draw"), Some("win")]);
    assert_eq!(run.code, Some(1));
    assert!(run.stderr.contains("suite.epd:3: invalid FEN"), "{run:?}");
    assert!(run.stderr.contains("1 of 4 positions"), "{run:?}");
}

#[test]
fn a_line_is_answered_before_the_next_has_come() {
    let mut probe = command(BINARY);
    probe.args(["probe", "--csv"]).stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut probe = probe.spawn().unwrap();
    let mut rows = BufReader::new(probe.stdout.take().unwrap()).lines().skip(1);
    for fen in [QUEEN, ROOK, PAWN] {
        writeln!(probe.stdin.as_ref().unwrap(), "{fen}").unwrap();
        assert!(rows.next().unwrap().unwrap().starts_with(fen));
    }
    assert!(probe.wait().unwrap().success());
}

#[test]
fn a_closed_output_ends_the_run_while_the_input_is_still_open() {
    // Unlike a pipe, a socket is closed even if a process that another test starts has inherited it.
    let (ours, theirs) = UnixStream::pair().unwrap();
    ours.shutdown(Shutdown::Read).unwrap();
    let mut probe = command(BINARY);
    probe.arg("probe").stdin(Stdio::piped()).stdout(OwnedFd::from(theirs));
    let mut probe = probe.spawn().unwrap();
    let mut input = probe.stdin.take().unwrap();
    writeln!(input, "{QUEEN}").unwrap();
    eventually(|| probe.try_wait().unwrap().is_some());
    assert!(probe.wait().unwrap().success());
}

#[test]
fn a_file_may_grow_while_it_is_read() {
    let mut log = tempfile::NamedTempFile::new().unwrap();
    // The run cannot get to its end while nobody takes its output.
    log.write_all(format!("{QUEEN}\n").repeat(10_000).as_bytes()).unwrap();
    let mut probe = command(BINARY);
    probe.args(["probe", "--no-moves"]).arg(log.path()).stdout(Stdio::piped());
    let mut probe = probe.spawn().unwrap();
    probe.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    writeln!(log, "{ROOK}").unwrap();
    let run = probe.wait_with_output().unwrap();
    assert_eq!((run.status.code(), run.stdout.lines().count()), (Some(0), 10_001));
}

#[test]
fn rows_keep_their_order_across_threads_and_pieces() {
    let mut random = fastrand::Rng::with_seed(1);
    let kinds = [(QUEEN, "win"), (ONE_DRAW, "draw"), (ROOK, "win"), ("hello", "")];
    let cases = Vec::from_iter((0..6000).map(|_| kinds[random.usize(..kinds.len())]));
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("many.fen");
    fs::write(&file, String::from_iter(cases.iter().map(|(fen, _)| format!("{fen}\n")))).unwrap();
    let run = probe(&[file.to_str().unwrap(), "--csv", "--no-moves", "--no-peek"], "");
    let rows = run.stdout.lines().skip(1).map(|row| Vec::from_iter(row.split(',')));
    assert!(rows.map(|cells| (cells[0], cells[1])).eq(cases));
    assert_eq!(run.stderr.matches("many.fen:").count(), 20);
}

#[test]
fn csv_has_a_row_for_each_position() {
    let run = probe(&["--csv"], &format!("{QUEEN}\na,b"));
    let rows: Vec<&str> = run.stdout.lines().collect();
    let header = "fen,category,wdl,dtz,precise_dtz,dtm,dtw,dtc,best_uci,best_san,error,why_unknown";
    assert_eq!(rows[0], header);
    assert_eq!(rows[1], format!("{QUEEN},win,2,9,9,,,,h1d5,Qd5,,"));
    assert!(rows[2].starts_with("\"a,b\",,,,,,,,,,\"invalid FEN"), "{}", rows[2]);
    assert!(rows[2].ends_with("\"\"a,b\"\"\","), "{}", rows[2]);
}

#[test]
fn csv_gives_a_best_move_that_keeps_the_result_or_says_why_there_is_none() {
    let folder = folder_with("KPvK");
    let row = |flags: &[&str], fen: &str| {
        let run = probe(
            &[&["--csv", "--standard", folder.path().to_str().unwrap()], flags].concat(),
            fen,
        );
        assert_eq!(run.code, Some(0));
        run.stdout.lines().nth(1).unwrap().strip_prefix(fen).unwrap().to_owned()
    };
    assert_eq!(row(&["--metric", "wdl"], ONE_DRAW), ",draw,0,0,0,,,,e6e5,Ke5,,");
    assert_eq!(row(&[], CASTLING), ",unknown,,,,,,,,,,castling rights");
    assert_eq!(row(&["--no-moves"], FOUR_PIECES), ",unknown,,,,,,,,,,KQvKR.rtbw is missing");
    // The moves that win are unknown, and those that are known only draw.
    assert_eq!(row(&[], PROMOTION), ",win,2,,,,,,,,,");
    let later = PROMOTION.replace("0 1", "5 9");
    assert_eq!(row(&["--metric", "wdl"], &later), ",unknown,2,,,,,,,,,KQvK.rtbw is missing");
    // Unknown promotions come first, but another move is known to keep the draw.
    assert!(row(&[], "8/4Pk2/8/8/8/8/8/K7 w").starts_with(",draw,0,0,0,,,,e7e8b,"));

    copy_tables("KRvK.rtbw", folder.path());
    assert_eq!(row(&[], PROMOTION), ",win,2,,,,,,e7e8r,e8=R,,");
}

#[test]
fn the_table_says_why_each_position_is_unknown() {
    let folder = folder_with("KPvK");
    let table = probe(&["--standard", folder.path().to_str().unwrap(), CASTLING], "").stdout;
    assert!(table.starts_with("White to move: unknown, castling rights\n"), "{table}");
    let rows: Vec<_> = table.lines().skip(3).take_while(|row| !row.is_empty()).collect();
    assert!(rows.len() == 15 && rows.iter().all(|row| row.ends_with("KRvK.rtbw is missing")));

    let folder = folder_with(".rtbw");
    let table = probe(&["--standard", folder.path().to_str().unwrap(), QUEEN], "").stdout;
    assert!(table.starts_with("White to move: win\n"), "{table}");
    assert!(table.ends_with("left out: KQvK.rtbz is missing.\n"), "{table}");
}

#[test]
fn no_cell_of_the_csv_is_a_formula() {
    let starts = ["=", "+", "-", "@", "\u{ff1d}", "\u{ff0b}", "\u{ff0d}", "\u{ff20}"];
    let epd = format!("{QUEEN} \"a;");
    // Many spreadsheets also split a row at semicolons and tabs.
    let leads =
        ["", " ", "\t", "\r", "\n", "\0", "\u{feff}", "a;", "a; ", "a;\"", "a\t", "a\n", &epd];
    let lines = leads.map(|lead| starts.map(|start| format!("{lead}{start}1+1"))).concat();
    let csv = probe(&["--csv"], &serde_json::to_string(&lines).unwrap()).stdout;
    assert_eq!(csv.lines().count(), 1 + lines.len());
    for cell in csv.split(['\n', '\r', ';', '\t', ',']) {
        let cell = cell.trim_start_matches([' ', '"', '\0', '\u{feff}']);
        assert!(!starts.iter().any(|start| cell.starts_with(start)), "{cell:?}");
    }
    assert!(csv.contains("\n'=1+1,"), "{csv}");
}

#[test]
fn csv_repeats_a_sound_fen_exactly_and_escapes_control_characters() {
    let tabbed = QUEEN.replace(' ', "\t");
    let csv = probe(&["--csv"], &format!("{tabbed}\n\x1b[2J\0")).stdout;
    let cells: Vec<_> = csv.lines().skip(1).filter_map(|row| row.split(',').next()).collect();
    assert_eq!(cells, [&tabbed, r"\u{1b}[2J\u{0}"]);
}

#[test]
fn a_trace_lists_the_reads() {
    let folder = TempDir::new().unwrap();
    let file = folder.path().join("trace.json");
    // A win needs both tables. For a draw, the DTZ read would be speculative and might not finish.
    let run = probe(&[ROOK, "--trace", "--trace-file", file.to_str().unwrap()], "");
    let rows = run.stderr.lines().filter(|line| line.contains("KRvK.rtb")).count();

    let trace: Value = serde_json::from_slice(&fs::read(file).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap().iter();
    let reads: Vec<_> = events.filter(|event| event["args"]["table"].is_string()).collect();
    assert!(reads.len() >= 2 && reads.len() == rows, "{run:?}");
    assert_eq!(reads[0]["args"]["purpose"], "header");
    assert!(reads.iter().all(|read| read["ph"] == "X" && read["dur"].as_f64() > Some(0.0)));
}

#[test]
fn bad_arguments_are_told_the_cause() {
    for (arguments, cause) in [
        (&["8/8/8/8/8/4k3/5K1Q w"][..], "board"),
        (&["4k3/4K3/8/8/8/8/8/8"], "illegal position"),
        (&["absent.epd"], "No such file"),
        (&["."], "Is a directory"),
        (&["--trace", "-"], "one FEN"),
        (&["--standard", "a;b", QUEEN], "not a semicolon"),
        (&["--variant", "horde", QUEEN], "unknown variant"),
    ] {
        let run = probe(arguments, "");
        assert!(matches!(run.code, Some(1 | 2)) && run.stderr.contains(cause), "{run:?}");
    }
}
