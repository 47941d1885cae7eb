//! A server that has only some tables: what it says that it has, and what it records as lacking.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    client::json_lines,
    harness::{
        BINARY, CASTLING, PAWN, PROMOTION, QUEEN, ROOK, Server, command, copy_tables, finish,
        folder_with, probe_path, serve,
    },
};

#[test]
fn the_list_of_endgames_follows_a_reload() {
    let folder = folder_with("KRvK.rtbw");
    let mut server = Server::start(serve().arg("--standard").arg(folder.path()));
    let list = |server: &Server, variant: &str| -> Value {
        serde_json::from_slice(&server.get(&format!("/{variant}/endgames")).body).unwrap()
    };
    let rook = json!({"name": "KRvK", "pieces": 3, "wdl": true, "dtz": false});
    assert_eq!(list(&server, "standard"), json!({"endgames": [rook]}));
    assert_eq!(list(&server, "atomic"), json!({"endgames": []}));
    assert_eq!(server.get("/chess/endgames").status, 400);

    let first = server.get("/standard/endgames");
    assert_eq!(first.header("cache-control"), Some("no-cache"));
    let known = format!("If-None-Match: {}", first.header("etag").unwrap());
    let ask = |server: &Server, header: &str| {
        server.connect().request("GET", "/standard/endgames", &[header], b"")
    };
    assert_eq!(ask(&server, &known).status, 304);
    let cbor = ask(&server, "Accept: application/cbor").body;
    assert_eq!(cbor4ii::serde::from_slice::<Value>(&cbor).unwrap(), list(&server, "standard"));

    copy_tables("KQvK", folder.path());
    server.signal(Signal::HUP);
    server.wait_for("reloaded");
    assert_eq!(ask(&server, &known).status, 200);
    let queen = json!({"name": "KQvK", "pieces": 3, "wdl": true, "dtz": true});
    assert_eq!(list(&server, "standard"), json!({"endgames": [queen, rook]}));
}

#[test]
fn answers_that_lack_a_table_are_counted_and_their_tables_ranked() {
    const START: &str = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w - - 0 1";
    let folder = folder_with("KPvK");
    copy_tables("KQvK.rtbw", folder.path());
    let log = folder.path().join("log");
    let mut server =
        Server::start(serve().arg("--standard").arg(folder.path()).arg("--access-log").arg(&log));
    // Too many pieces are not the lack of a table, and a repeated request comes from the cache.
    for fen in [PAWN, START, QUEEN, QUEEN, ROOK, ROOK, CASTLING] {
        server.probe(fen);
    }
    server.get(&format!("{}&metric=wdl", probe_path(QUEEN)));
    assert_eq!(server.get(&probe_path(ROOK).replace('?', "/mainline?")).status, 404);
    server.post("/standard/batch", [PAWN, QUEEN, PROMOTION, ROOK, "hello"].join("\n"));
    for (route, counts) in [("probe", [3.0, 2.0]), ("mainline", [1.0, 0.0]), ("batch", [2.0, 1.0])]
    {
        let series = ["wdl", "dtz"].map(|metric| {
            format!(r#"syzring_answers_lacking_table_total{{route="{route}",metric="{metric}"}}"#)
        });
        assert_eq!(series.map(|series| server.metric(&series)), counts, "{route}");
    }
    server.signal(Signal::TERM);
    assert_eq!(server.exit_code(), Some(0));

    let older = r#"{"path":"/standard","status":200,"why_unknown":"KRvK.rtbw is missing","why_moves_unknown":["KRvK.rtbw is missing","KBvK.rtbw is missing","castling rights"]}"#;
    let lines = fs::read_to_string(log).unwrap() + older;
    let report =
        |flag| finish(command(BINARY).args(["report", flag, "-"]), lines.as_bytes()).stdout;
    let document = &json_lines(&report("--json"))[0];
    let row = |name, requests, alone| json!({"name": name, "variant": "standard", "requests": requests, "alone": alone});
    let rows = [row("KRvK.rtbw", 5, 4), row("KQvK.rtbz", 2, 2), row("KBvK.rtbw", 1, 0)];
    assert_eq!(document["missing_tables"], json!(rows));
    assert_eq!(document["requests_lacking_table"], 7);
    let text = report("--top=1");
    assert!(text.contains("KRvK.rtbw") && !text.contains("KQvK.rtbz"), "{text}");
}
