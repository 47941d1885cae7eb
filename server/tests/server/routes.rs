//! What each route answers, and what it refuses.

use serde_json::{Value, json};

use crate::harness::{
    CASTLING, FOUR_PIECES, ONE_DRAW, PROMOTION, QUEEN, Server, folder_with, probe_path, serve,
};

#[test]
fn a_probe_lists_the_moves_best_first() {
    let reply = Server::with_flags(&[]).probe(QUEEN);
    assert_eq!(reply.header("content-type"), Some("application/json"));
    assert_eq!(reply.header("content-length"), Some(&*reply.body.len().to_string()));
    let document = reply.json();
    assert_eq!((&document["category"], &document["dtz"]), (&json!("win"), &json!(9)));
    assert_eq!(document.get("wdl"), None);
    assert_eq!(document["moves"].as_array().unwrap().len(), 18);
    let best = json!({
        "uci": "h1d5", "san": "Qd5", "zeroing": false, "conversion": false,
        "checkmate": false, "stalemate": false, "variant_win": false, "variant_loss": false,
        "insufficient_material": false, "dtz": -8, "precise_dtz": -8,
        "dtm": null, "dtw": null, "dtc": null, "category": "loss",
    });
    assert_eq!(document["moves"][0], best);
}

#[test]
fn a_mainline_ends_in_mate_or_is_not_found() {
    let server = Server::with_flags(&[]);
    let mainline = |fen| server.get(&probe_path(fen).replace('?', "/mainline?"));
    let line = mainline(QUEEN).json();
    assert_eq!((&line["winner"], &line["dtz"]), (&json!("w"), &json!(9)));
    assert!(line["mainline"][8]["san"].as_str().unwrap().ends_with('#'));
    mainline(FOUR_PIECES).assert_refused(404, "KQvKR.rtbw");
    mainline("4k3/8/8/8/8/8/8/4K2R w K").assert_refused(404, "castling");
    mainline("rnbqkbnr/8/8/8/8/8/8/RNBQKBNR w").assert_refused(404, "too many pieces");
}

#[test]
fn each_variant_has_its_own_rules() {
    let server = Server::with_flags(&[]);
    let no_black_king = "?fen=8/8/8/8/8/8/8/5K1Q_b";
    server.get(&format!("/standard{no_black_king}")).assert_refused(400, "missing king");
    assert_eq!(server.get(&format!("/atomic{no_black_king}")).json()["variant_loss"], true);
    assert_eq!(server.get(&format!("/antichess{no_black_king}")).json()["variant_win"], true);
}

#[test]
fn moves_and_distances_can_be_left_out() {
    let server = Server::with_flags(&[]);
    let alone = server.get(&format!("{}&moves=false", probe_path(QUEEN))).json();
    assert_eq!((alone.get("moves"), &alone["dtz"]), (None, &json!(9)));

    let wdl = server.get(&format!("{}&metric=wdl", probe_path(QUEEN))).json();
    assert_eq!((&wdl["wdl"], &wdl["dtz"]), (&json!(2), &Value::Null));
    let values: Vec<_> = wdl["moves"].as_array().unwrap().iter().map(|it| &it["wdl"]).collect();
    assert_eq!((values[0], values[17]), (&json!(-2), &json!(0)));

    let unknown = server.get(&format!("{}&metric=wdl", probe_path(FOUR_PIECES))).json();
    assert_eq!(unknown.get("wdl"), Some(&Value::Null));
}

#[test]
fn wdl_values_alone_rank_the_moves_in_every_format() {
    let wdl_tables = folder_with(".rtbw");
    let without_dtz = Server::start(serve().arg("--standard").arg(wdl_tables.path()));
    for (server, metric) in [(Server::with_flags(&[]), "wdl"), (without_dtz, "dtz")] {
        for (fen, category, first) in [(ONE_DRAW, "draw", "draw"), (QUEEN, "win", "maybe-loss")] {
            let path = format!("{}&metric={metric}", probe_path(fen));
            let document = server.get(&path).json();
            assert_eq!(document["category"], category);
            assert_eq!(document["moves"][0]["category"], first);
            assert_eq!(server.get(&format!("{path}&moves=false")).json()["category"], category);

            let batch = server.post(&format!("/standard/batch?metric={metric}"), fen);
            assert_eq!(batch.json(), document);
            let cbor = server.connect().request("GET", &path, &["Accept: application/cbor"], b"");
            assert_eq!(cbor4ii::serde::from_slice::<Value>(&cbor.body).unwrap(), document);
        }
    }
}

#[test]
fn a_header_says_why_positions_are_unknown() {
    let pawn_tables = folder_with("KPvK");
    let server = Server::start(serve().arg("--standard").arg(pawn_tables.path()));
    let promotions = r#""KQvK.rtbw is missing", "KRvK.rtbw is missing";moves="e7e8r""#;
    for (fen, why) in [
        (ONE_DRAW, None),
        ("rnbqkbnr/8/8/8/8/8/8/1NBQKBN1 w", Some(r#""too many pieces""#)),
        // The search takes the rook before it looks for the position's own table.
        ("8/8/8/8/8/3k4/6r1/5KQ1 w", Some(r#""KQvK.rtbw is missing""#)),
        (CASTLING, Some(r#""castling rights", "KRvK.rtbw is missing";moves=""#)),
        (PROMOTION, Some(promotions)),
    ] {
        let fresh = server.probe(fen);
        let header = fresh.header("why-unknown");
        assert_eq!(header.zip(why).map(|(header, why)| &header[..why.len()]), why, "{fen}");
        assert_eq!(header.is_some(), fresh.text().contains("unknown"), "{fen}");

        let condition = format!("If-None-Match: {}", fresh.header("etag").unwrap());
        for headers in [&[][..], &["Accept: application/cbor"], &[&condition]] {
            assert_eq!(server.probe_with(fen, headers).header("why-unknown"), header, "{fen}");
        }
    }
}

#[test]
fn cbor_holds_the_same_document() {
    let server = Server::with_flags(&[]);
    for path in [probe_path(QUEEN), probe_path(QUEEN).replace('?', "/mainline?")] {
        let reply = server.connect().request("GET", &path, &["Accept: application/cbor"], b"");
        assert_eq!(reply.header("content-type"), Some("application/cbor"));
        let document: Value = cbor4ii::serde::from_slice(&reply.body).unwrap();
        assert_eq!(document, server.get(&path).json());
    }
    server.probe_with(QUEEN, &["Accept: text/html"]).assert_refused(406, "application/json");
}

#[test]
fn head_has_the_length_and_no_body() {
    let server = Server::with_flags(&[]);
    let mut client = server.connect();
    let head = client.request("HEAD", &probe_path(QUEEN), &[], b"");
    // A body after the first reply would spoil the second.
    let get = client.request("GET", &probe_path(QUEEN), &[], b"");
    assert_eq!((head.status, get.status), (200, 200));
    assert_eq!(head.header("content-length"), Some(&*get.body.len().to_string()));
}

#[test]
fn bad_requests_are_told_the_cause() {
    let server = Server::with_flags(&[]);
    let queen = probe_path(QUEEN);
    for (path, status, cause) in [
        ("/standard", 400, "fen is missing"),
        ("/standard?fen=", 400, "empty"),
        ("/standard?fen=hello", 400, "board"),
        ("/standard?fen=%ff%00%", 400, "board"),
        ("/standard/mainline?fen=8/8/8/8/8/4k3/8/5K1Q_x", 400, "side to move"),
        ("/standard?fen=4k3/4K3/8/8/8/8/8/8", 400, "illegal position"),
        ("/horde?fen=8/8/8/8/8/4k3/8/5K1Q", 400, "unknown variant"),
        (&format!("{queen}&fen=x"), 400, "twice"),
        (&format!("{queen}&dtc=sometimes"), 400, "dtc must be"),
        (&format!("{queen}&moves=some"), 400, "moves must be"),
        (&format!("{queen}&metric=dtm"), 400, "metric must be"),
        ("/standard/sideline", 404, "nothing at this path"),
        ("/standard/batch", 405, "POST"),
    ] {
        server.get(path).assert_refused(status, cause);
    }
    let posted = server.post(&queen, "");
    assert_eq!((posted.status, posted.header("allow")), (405, Some("GET, HEAD")));
    assert_eq!(server.get(&format!("{queen}&source=analysis&dtc=never")).status, 200);
}

#[test]
fn server_timing_counts_reads_and_rounds() {
    let server = Server::with_flags(&["--no-peek"]);
    let cold = server.probe(QUEEN);
    let metrics: Vec<&str> = cold.header("server-timing").unwrap().split(", ").collect();
    assert_eq!(metrics.len(), 3);
    for (metric, name) in metrics.iter().zip(["reads;desc=", "rounds;desc=", "total;dur="]) {
        assert!(metric.strip_prefix(name).unwrap().parse::<f64>().unwrap() > 0.0, "{metric}");
    }
    let cached = server.probe(QUEEN);
    let timing = cached.header("server-timing").unwrap();
    assert!(timing.starts_with("reads;desc=0, rounds;desc=0") && timing.ends_with("hit"));
}

#[test]
fn cors_is_sent_only_to_the_origins_named() {
    const ALLOW: &str = "access-control-allow-origin";
    let from_a = ["Origin: https://a.example"];
    let off = Server::with_flags(&[]);
    assert_eq!(off.probe_with(QUEEN, &from_a).header(ALLOW), None);
    assert_eq!(off.connect().request("OPTIONS", "/standard", &from_a, b"").status, 405);

    let any = Server::with_flags(&["--cors", "*"]);
    assert_eq!(any.probe_with("bad", &from_a).headers(ALLOW), ["*"]);
    let exposed = any.probe_with(CASTLING, &from_a);
    assert!(exposed.header("access-control-expose-headers").unwrap().contains("Why-Unknown"));
    let preflight = any.connect().request("OPTIONS", "/standard/batch", &from_a, b"");
    assert_eq!((preflight.status, preflight.header(ALLOW)), (204, Some("*")));
    assert_eq!(preflight.header("access-control-allow-methods"), Some("POST"));

    let two = Server::with_flags(&["--cors", "https://b.example", "--cors", "https://a.example/"]);
    assert_eq!(two.probe_with(QUEEN, &from_a).headers(ALLOW), ["https://a.example"]);
    let stranger = two.probe_with(QUEEN, &["Origin: https://c.example"]);
    assert_eq!(stranger.header(ALLOW), None);
    assert!(stranger.headers("vary").contains(&"Origin"));
}
