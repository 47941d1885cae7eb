//! `/metrics`, the two logs, and `syzring report`.

use std::{
    fs::{self, File},
    io::{Read, Write},
    path::Path,
};

use flate2::{Compression, write::GzEncoder};
use rustix::{
    fs::{CWD, Mode, OFlags, mkfifoat},
    process::Signal,
};
use serde_json::{Value, json};

use crate::{
    client::json_lines,
    harness::{
        BINARY, CASTLING, PAWN, PROMOTION, QUEEN, Server, command, eventually, finish, folder_with,
        probe_path, serve,
    },
};

#[test]
fn metrics_count_what_happened() {
    let server = Server::with_flags(&["--no-peek"]);
    for fen in [QUEEN, QUEEN, QUEEN, "hello"] {
        server.probe(fen);
    }
    server.post("/standard/batch", format!("{PAWN}\nhello"));
    for (series, value) in [
        (r#"syzring_requests_total{route="probe",status="200"}"#, 3.0),
        (r#"syzring_requests_total{route="probe",status="400"}"#, 1.0),
        (r#"syzring_requests_total{route="batch",status="200"}"#, 1.0),
        (r#"syzring_request_duration_seconds_bucket{route="probe",le="+Inf"}"#, 4.0),
        (r#"syzring_request_reads_bucket{le="0"}"#, 0.0),
        ("syzring_request_rounds_count", 1.0),
        ("syzring_reply_cache_hits_total", 2.0),
        ("syzring_reply_cache_misses_total", 1.0),
        ("syzring_batch_positions_total", 2.0),
        ("syzring_batch_failures_total", 0.0),
        ("syzring_tables", 10.0),
        ("syzring_ready", 1.0),
    ] {
        assert_eq!(server.metric(series), value, "{series}");
    }
}

#[test]
fn logs_hold_no_credential_and_no_forged_line() {
    let folder = folder_with("KQvK");
    let (access_log, odd) = (folder.path().join("log"), folder.path().join("a\nforged"));
    fs::create_dir(&odd).unwrap();
    fs::write(odd.join("KRvK.rtbw"), "short").unwrap();
    let mut command = serve();
    command.arg("--standard").arg(folder.path()).arg("--access-log").arg(&access_log);
    let mut server = Server::start(command.env("RUST_LOG", "trace"));

    let headers = ["Authorization: Bearer hunter2", "Cookie: id=hunter2", "Accept: hunter2, */*"];
    let targets = [
        "/standard?access_token=hunter2&fen=8/8/8/8/8/4k3/8/5K1Q",
        "http://user:hunter2@localhost/standard?fen=8/8/8/8/8/4k3/8/5K1Q%20%1B%0Aforged",
        "/a\"\u{2028}forged",
    ];
    let statuses = targets.map(|it| server.connect().request("GET", it, &headers, b"").status);
    assert_eq!(statuses, [200, 400, 400]);
    server.signal(Signal::TERM);
    assert_eq!(server.exit_code(), Some(0));

    assert!(server.log.contains(r"a\nforged/KRvK.rtbw"), "{}", server.log);
    let mut lines = server.log.split_terminator(['\n', '\r', '\x1b', '\u{2028}']);
    assert!(lines.all(|line| line.starts_with("20")), "{}", server.log);
    let access_log = fs::read_to_string(access_log).unwrap();
    assert_eq!(json_lines(&access_log).len(), targets.len());
    assert!(!(access_log + &server.log).contains("hunter2"));
}

#[test]
fn the_access_log_follows_a_rotation_and_feeds_the_report() {
    let folder = tempfile::tempdir().unwrap();
    let [log, old] = ["log", "log.1"].map(|name| folder.path().join(name));
    let mut server = Server::start(serve().arg("--access-log").arg(&log));
    let path = "/standard?fen=8/8/8/8/8/4k3/8/5K1Q&moves=false";
    let bytes = server.get(path).body.len();
    eventually(|| fs::read(&log).unwrap().ends_with(b"\n"));
    fs::rename(&log, &old).unwrap();
    server.get(path);
    server.signal(Signal::TERM);
    assert_eq!(server.exit_code(), Some(0));

    let [first, second] =
        [&old, &log].map(|file| serde_json::from_slice::<Value>(&fs::read(file).unwrap()).unwrap());
    let fields = ["method", "path", "status", "bytes", "cached"];
    assert_eq!(json!(fields.map(|it| &first[it])), json!(["GET", path, 200, bytes, null]));
    assert!(first["reads"].is_u64() && second["cached"] == true, "{first} {second}");
    assert!(first["time"].as_f64() < second["time"].as_f64());

    let report = finish(command(BINARY).args(["report", "--json"]).args([old, log]), b"");
    let top = &json_lines(&report.stdout)[0]["endgames"]["by_p99"][0];
    assert_eq!((&top["name"], &top["requests"]), (&json!("KQvK"), &json!(2)));
}

#[test]
fn the_access_log_says_why_positions_are_unknown() {
    let folder = folder_with("KPvK");
    let log = folder.path().join("log");
    let before = r#"{"time":1774427992.1,"method":"GET","path":"/standard?fen=8/8/8/8/8/4k3/8/5K1Q_w","status":200,"duration_ms":63.207,"bytes":5127,"reads":41,"rounds":2}"#;
    fs::write(&log, format!("{before}\n")).unwrap();
    let mut server =
        Server::start(serve().arg("--standard").arg(folder.path()).arg("--access-log").arg(&log));
    let mut client = server.connect();
    for fen in [PAWN, CASTLING, CASTLING, PROMOTION] {
        client.request("GET", &probe_path(fen), &[], b"");
    }
    drop(client);
    server.signal(Signal::TERM);
    assert_eq!(server.exit_code(), Some(0));

    let lines = json_lines(&fs::read_to_string(&log).unwrap());
    let why = |line: &Value| json!([line["why_unknown"], line["why_moves_unknown"]]);
    let castling = json!(["castling rights", ["KRvK.rtbw is missing"]]);
    let promotion = json!([null, ["KQvK.rtbw is missing", "KRvK.rtbw is missing"]]);
    let expected = json!([[null, null], castling, castling, promotion]);
    assert_eq!(Value::from_iter(lines[1..].iter().map(why)), expected);
    assert_eq!(lines[3]["cached"], true);

    let report = finish(command(BINARY).args(["report", "--json"]).arg(log), b"");
    assert_eq!(json_lines(&report.stdout)[0]["requests"], 5);
}

fn make_fifo(path: &Path) {
    mkfifoat(CWD, path, Mode::RWXU).unwrap();
}

/// It does not wait for a writer, neither to open nor to read.
fn open_fifo(path: &Path) -> File {
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    rustix::fs::open(path, flags, Mode::empty()).unwrap().into()
}

/// Asks for `path` until the reader gets a line for it. Every line must be whole.
fn assert_logged(server: &Server, path: &str, reader: &mut File) {
    let mut bytes = Vec::new();
    eventually(|| {
        server.get(path);
        let _ = reader.read_to_end(&mut bytes);
        let text = str::from_utf8(&bytes).unwrap();
        text.ends_with('\n') && json_lines(text).iter().any(|line| line["path"] == path)
    });
}

#[test]
fn an_access_log_on_a_fifo_is_written_whenever_it_has_a_reader() {
    const DROPPED: &str = "syzring_access_log_dropped_lines_total";
    let folder = tempfile::tempdir().unwrap();
    let [log, next] = ["log", "next"].map(|name| folder.path().join(name));
    make_fifo(&log);
    let mut server = Server::start(serve().arg("--access-log").arg(&log));
    assert!(server.log.contains("no reader"), "{}", server.log);
    eventually(|| server.metric(DROPPED) > 0.0);

    for path in ["/first", "/second"] {
        let mut reader = open_fifo(&log);
        assert_logged(&server, path, &mut reader);
        server.wait_for("writing the access log");
        let dropped = server.metric(DROPPED);
        drop(reader);
        eventually(|| server.metric(DROPPED) > dropped);
        server.wait_for("cannot write the access log");
    }

    // A rotation may also put a FIFO without a reader in the log's place.
    let mut reader = open_fifo(&log);
    assert_logged(&server, "/third", &mut reader);
    let dropped = server.metric(DROPPED);
    make_fifo(&next);
    fs::rename(&next, &log).unwrap();
    eventually(|| server.metric(DROPPED) > dropped);
    assert_logged(&server, "/fourth", &mut open_fifo(&log));
}

fn nginx_line(target: &str, status: u16, end: &str) -> String {
    format!("::1 - - [25/Mar/2026:08:39:52 +0000] \"GET {target} HTTP/1.1\" {status} 9{end}\n")
}

#[test]
fn the_report_ranks_an_nginx_log_both_ways() {
    let mut log = GzEncoder::new(Vec::new(), Compression::fast());
    for (count, target, status, end) in [
        (99, "/standard?fen=8/8/8/8/8/4k3/8/5K1Q_w", 200, " rt=0.050"),
        (1, "/standard?fen=8/8/8/8/8/4K3/8/5k1q%20b", 200, " rt=0.900"),
        (1, "/atomic/mainline?fen=8/8/8/8/8/4k3/8/5K1R", 504, " rt=2.000"),
        (1, "/no/such/page", 404, " rt=0.000"),
    ] {
        log.write_all(nginx_line(target, status, end).repeat(count).as_bytes()).unwrap();
    }
    log.write_all(b"something else\n").unwrap();
    let log = log.finish().unwrap();

    let report = finish(command(BINARY).args(["report", "--json", "-"]), &log);
    let report = &json_lines(&report.stdout)[0];
    assert_eq!((&report["requests"], &report["ignored_lines"]), (&json!(102), &json!(1)));
    let queen = json!({"name": "KQvK", "requests": 100, "errors": 0, "total_seconds": 5.85,
        "p50_ms": 50.0, "p99_ms": 50.0, "max_ms": 900.0});
    assert_eq!(report["endgames"]["by_total"][0], queen);
    assert_eq!(report["endgames"]["by_p99"][0]["name"], "atomic KRvK");
    assert_eq!(report["routes"]["by_p99"][0]["errors"], 1);

    let table = finish(command(BINARY).args(["report", "--top", "1", "-"]), &log).stdout;
    assert_eq!(["KQvK", "KRvK", "(no route)"].map(|it| table.matches(it).count()), [1, 1, 2]);
}

#[test]
fn the_report_lists_the_slowest_with_what_the_log_tells() {
    let line = |path, ms| json!({"time": 7.5, "path": path, "status": 200, "duration_ms": ms});
    let stuck = json!({"time": "8.5", "path": "/standard?fen=b", "status": 504, "duration_ms": 900.0,
        "queue_ms": 600.0, "disk_ms": 299.5, "device": "9:0", "tables": ["KQvK.rtbz", "KQvK.rtbw"]});
    let lines = [
        line("/standard?fen=a", 1.0),
        line("/standard/batch", 5000.0),
        stuck.clone(),
        line("/standard?fen=\x1bc", 63.207),
    ];
    let log = lines.map(|line| format!("{line}\n")).concat()
        + &nginx_line("/atomic/mainline?token=hunter2&fen=d", 499, " rt=0.500");
    let report = |flags: &[&str]| {
        finish(command(BINARY).args(["report", "-"]).args(flags), log.as_bytes()).stdout
    };

    let slowest = &json_lines(&report(&["--json", "--top=2"]))[0]["slowest"];
    let proxied = json!({"time": "25/Mar/2026:08:39:52 +0000", "path": "/atomic/mainline?fen=d",
        "status": 499, "duration_ms": 500.0});
    assert_eq!(slowest, &json!([stuck, proxied]));
    let expected = "
Slowest ms   queue ms    disk ms     status  request
    900.00     600.00     299.50        504  /standard?fen=b
                                               device 9:0, tables KQvK.rtbz KQvK.rtbw
    500.00          -          -        499  /atomic/mainline?fen=d
     63.21          -          -        200  /standard?fen=\u{fffd}c
";
    assert!(report(&["--top=3"]).ends_with(expected), "{}", report(&["--top=3"]));
    assert!(!report(&["--top=0"]).contains("Slowest"));
}

#[test]
fn the_report_says_what_a_log_lacks() {
    let report = |log: &str| finish(command(BINARY).args(["report", "-"]), log.as_bytes());
    let untimed = report(&nginx_line("/health", 200, ""));
    assert!(untimed.stderr.contains("$request_time") && untimed.stdout.contains("/health"));
    let empty = report("hello\n");
    assert!(empty.code == Some(1) && empty.stderr.contains("no line is a request"), "{empty:?}");
}
