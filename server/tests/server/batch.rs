//! `POST /{variant}/batch`.

use std::{io::Write, net::TcpStream};

use serde_json::json;

use crate::{
    client::json_lines,
    harness::{FOUR_PIECES, ONE_DRAW, PAWN, QUEEN, ROOK, Server, eventually},
};

const FASTEST: &str = "/standard/batch?metric=wdl&moves=false";

#[test]
fn lines_and_arrays_give_the_documents_of_get_in_order() {
    // Reads make some positions finish after those behind them.
    let server = Server::with_flags(&["--no-peek"]);
    let tagged = format!("[FEN \"{QUEEN}\"]");
    let fens = [&tagged, "hello", PAWN, FOUR_PIECES, "4k3/4K3/8/8/8/8/8/8", ROOK].repeat(5);
    let reply = server.post("/standard/batch", fens.join("\r\n\r\n"));
    assert_eq!(reply.header("content-type"), Some("application/x-ndjson"));

    let expected = fens.iter().map(|fen| match server.probe(fen) {
        single if single.status == 200 => single.json(),
        single => json!({"error": single.text().trim_end(), "fen": fen}),
    });
    assert_eq!(json_lines(reply.text()), expected.collect::<Vec<_>>());
    assert_eq!(server.post("/standard/batch", json!(fens).to_string()).body, reply.body);
    let empty = server.post("/standard/batch", "");
    assert_eq!((empty.status, empty.text()), (200, ""));
}

#[test]
fn a_body_may_be_a_table_or_objects() {
    let server = Server::with_flags(&[]);
    let expected = server.post(FASTEST, format!("{QUEEN}\n{ONE_DRAW}")).body;
    for body in [
        format!("Endings;\n;\nId;Position\n1;{QUEEN}\n2;\"{ONE_DRAW}\"\n"),
        json!([{"id": 1, "FEN": QUEEN}, {"fen": ONE_DRAW}]).to_string(),
    ] {
        assert_eq!(server.post(FASTEST, &body).body, expected, "{body}");
    }
    server.post(FASTEST, format!("a,b\n{QUEEN},{ROOK}")).assert_refused(400, "each have a FEN");
    server.post(FASTEST, b"\x1f\x8b\x08\0\0\0").assert_refused(400, "gzip");
}

#[test]
fn the_positions_of_a_game_come_with_the_moves_played() {
    let server = Server::with_flags(&[]);
    let body = format!("1. e4 e5 *\n\n[FEN \"{ONE_DRAW}\"]\n\n1... Kd5 2. Kf4 (2. Kd3) -- *");
    let broken = json_lines(server.post("/standard/batch", body.replace("--", "Kf5")).text());
    let lines = json_lines(server.post("/standard/batch", body).text());
    let mut first = server.probe(ONE_DRAW).json();
    let more =
        json!({"game": 2, "variant": "standard", "fen": ONE_DRAW, "played": "e6d5", "slip": true});
    first.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    assert_eq!(lines[0], first);
    assert_eq!((&lines[1]["played"], &lines[1]["slip"]), (&json!("e3f4"), &json!(false)));
    assert_eq!((&lines[2]["played"], &lines[3]["played"]), (&json!("0000"), &json!(null)));
    assert_eq!(broken[3]["error"], "\"Kf5\" is not a legal move, or is ambiguous");
    assert_eq!((lines.len(), broken.len(), &broken[3]["game"]), (4, 4, &json!(2)));
    assert!(broken.iter().all(|line| line["slip"].is_null()));
}

#[test]
fn a_long_reply_comes_in_large_pieces_and_can_be_compressed() {
    let server = Server::with_flags(&[]);
    let body = format!("{QUEEN}\n").repeat(3000);
    let plain = server.post(FASTEST, &body);
    let lines = json_lines(plain.text());
    assert_eq!(lines.len(), 3000);
    assert!(lines.iter().all(|line| line["wdl"] == 2 && line.get("moves").is_none()));
    assert!((2..300).contains(&plain.chunks), "{} chunks", plain.chunks);

    let gzip = ["Accept-Encoding: gzip"];
    let packed = server.connect().request("POST", FASTEST, &gzip, body.as_bytes());
    assert!(packed.gunzipped() == plain.body);
}

#[test]
fn a_batch_that_is_too_large_or_malformed_is_refused_whole() {
    let server = Server::with_flags(&[]);
    server.post(FASTEST, "x\n".repeat(200_001)).assert_refused(413, "200000 positions");
    server.post(FASTEST, vec![b'x'; 40 << 20]).assert_refused(413, "32 MiB");
    server.post(FASTEST, format!("[\"{QUEEN}\", ")).assert_refused(400, "JSON array");
    server.post("/standard/batch?metric=x", QUEEN).assert_refused(400, "metric");
    let packed = server.connect().request("POST", FASTEST, &["Content-Encoding: gzip"], b"x");
    packed.assert_refused(415, "compressed");
    let plain = ["Content-Encoding: identity"];
    assert_eq!(server.connect().request("POST", FASTEST, &plain, ROOK.as_bytes()).json()["wdl"], 2);

    let mut client = server.connect();
    client.send(b"POST /standard/batch HTTP/1.1\r\nExpect: 100-continue\r\n");
    client.send(b"Content-Length: 99999999\r\n\r\n");
    client.receive().assert_refused(413, "32 MiB");
}

#[test]
fn a_body_of_unknown_length_is_measured_as_it_comes() {
    let server = Server::with_flags(&[]);
    let post = |bytes: usize| {
        let comment = format!("{ROOK}\n#{}", " ".repeat(bytes - ROOK.len() - 2));
        let head = format!("POST {FASTEST} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n");
        let mut client = server.connect();
        client.send(format!("{head}{bytes:x}\r\n{comment}\r\n0\r\n\r\n").as_bytes());
        client.receive()
    };
    assert_eq!(post(32 << 20).json()["wdl"], 2);
    post((32 << 20) + 1).assert_refused(413, "32 MiB");
}

#[test]
fn a_batch_is_charged_for_its_positions_as_they_come() {
    const POSITIONS: usize = 4096;
    let server = Server::with_flags(&[]);
    let charged = || server.metric("syzring_batch_memory_bytes") as usize;
    let (mut client, body) = (server.connect(), format!("{QUEEN}\n").repeat(POSITIONS));
    client.begin_batch(body.len() + 1);
    let waiting = charged();
    assert_eq!(waiting, 8 << 10);

    // Besides its text, a position costs at least a pointer and a length.
    client.send(body.as_bytes());
    eventually(|| charged() >= waiting + body.len() + 16 * POSITIONS);
    assert!(charged() < 1 << 20);

    client.send(b"\n");
    assert_eq!(client.receive_head().status, 200);
    assert!((1 << 20..2 << 20).contains(&charged()));
    drop(client);
    eventually(|| charged() == 0);
}

#[test]
fn a_refused_batch_is_not_read_for_ever() {
    let server = Server::with_flags(&[]);
    let (mut socket, mebibyte) = (TcpStream::connect(&server.address).unwrap(), vec![0; 1 << 20]);
    write!(socket, "POST {FASTEST} HTTP/1.1\r\nContent-Length: {}\r\n\r\n", 1 << 30).unwrap();
    let taken_mib = (0..1024).take_while(|_| socket.write_all(&mebibyte).is_ok()).count();
    assert!((255..400).contains(&taken_mib), "{taken_mib} MiB");
}

#[test]
fn a_long_game_is_read_like_a_short_one() {
    let server = Server::with_flags(&[]);
    let [short, long] = [1, 100_000].map(|bytes| {
        let game = |note: &str| format!("[FEN \"{QUEEN}\"]\n\n1. Qd5 {{{note}}} Kf4 *\n\n");
        server.post("/standard/batch", [game("x"), game(&"x".repeat(bytes)), game("x")].concat())
    });
    assert_eq!(json_lines(short.text()).len(), 9);
    assert_eq!(short.text(), long.text());
}
