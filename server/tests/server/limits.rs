//! Each limit on a client: what is just within it works, and what is beyond it is refused.

use std::{fs, mem};

use crate::{
    client::json_lines,
    harness::{
        BINARY, PAWN, QUEEN, ROOK, Server, command, eventually, folder_with, official_tables,
        probe_path,
    },
};

#[test]
fn urls_and_headers_have_a_size() {
    let server = Server::with_flags(&[]);
    let padded = |bytes| format!("{}&x={}", probe_path(QUEEN), "x".repeat(bytes));
    assert_eq!(server.get(&padded(16_000)).status, 200);
    server.get(&padded(17_000)).assert_refused(414, "16 KiB");

    let cookie = format!("Cookie: {}", "x".repeat(60_000));
    assert_eq!(server.probe_with(QUEEN, &[&cookie]).status, 200);
    let mut client = server.connect();
    client.send(format!("GET /health HTTP/1.1\r\n{cookie}{}", "x".repeat(6000)).as_bytes());
    assert_eq!(client.receive().status, 431);
    assert_eq!(server.probe_with(QUEEN, &["A: b"; 98]).status, 200);
    assert_eq!(server.probe_with(QUEEN, &["A: b"; 99]).status, 431);
}

#[test]
fn the_limit_on_a_head_is_exact_however_the_head_arrives() {
    let server = Server::with_flags(&[]);
    let head = |bytes: usize, filler: &str| {
        let (start, end) = ("GET /health HTTP/1.1\r\nCookie: ", "x\r\n\r\n");
        [start, &filler.repeat(bytes - start.len() - end.len()), end].concat()
    };
    for (bytes, status) in [(65_536, 200), (65_537, 431), (80_000, 431)] {
        for (filler, requests_before) in [("x", 0), (" ", 0), ("x", 1), ("x", 3)] {
            let mut client = server.connect();
            client
                .send((head(3000, "x").repeat(requests_before) + &head(bytes, filler)).as_bytes());
            (0..requests_before).for_each(|_| assert_eq!(client.receive().status, 200));
            assert_eq!(client.receive().status, status, "{bytes} after {requests_before}");
        }
    }
}

#[test]
fn idle_and_slow_clients_are_let_go() {
    let server = Server::with_flags(&["--idle-timeout", "2"]);
    let [mut silent, mut idle, mut head, mut body, mut http2] = [(); 5].map(|()| server.connect());
    head.send(b"GET /health HTTP/1.1\r\nHost");
    body.send(b"POST /standard/batch HTTP/1.1\r\nContent-Length: 1000\r\n\r\n8/8");
    http2.send(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0");
    assert_eq!(idle.request("GET", "/health", &[], b"").status, 200);

    head.receive().assert_refused(408, "headers");
    body.receive().assert_refused(408, "body");
    for client in [&mut silent, &mut idle, &mut head, &mut body] {
        assert!(client.rest().is_empty());
    }
    let frames = http2.rest();
    let streams_256 = [0, 3, 0, 0, 1, 0];
    assert!(frames.windows(6).any(|setting| setting == streams_256), "{frames:?}");
    assert!(!frames.windows(4).any(|text| text == b"HTTP"));
    assert_eq!((server.closed("idle"), server.closed("slow")), (3.0, 1.0));
}

#[test]
fn a_batch_that_is_not_read_is_cut_off_and_frees_its_memory() {
    let server = Server::with_flags(&["--idle-timeout", "2"]);
    let (mut client, body) = (server.connect(), format!("{QUEEN}\n").repeat(20_000));
    client.ask("POST", "/standard/batch", &[], body.as_bytes());
    assert_eq!(client.receive_head().status, 200);
    eventually(|| server.metric("syzring_batch_memory_bytes") == 0.0);
    assert!(!client.rest().ends_with(b"\r\n0\r\n\r\n"));
    assert_eq!(server.closed("slow"), 1.0);
    assert_eq!(server.metric(r#"syzring_requests_total{route="batch",status="499"}"#), 1.0);
}

#[test]
fn a_busy_connection_keeps_its_place() {
    let server = Server::with_flags(&["--max-connections", "1"]);
    let mut busy = server.connect();
    busy.begin_batch(1);
    for _ in 0..20 {
        let refusal = server.connect().receive();
        refusal.assert_refused(503, "too many connections");
        assert_eq!(refusal.header("retry-after"), Some("1"));
    }
    busy.send(b"\n");
    assert_eq!(busy.receive().status, 200);
}

#[test]
fn idle_connections_make_way_under_a_low_descriptor_limit() {
    let script = r#"ulimit -n 100 && exec "$0" --bind 127.0.0.1:0 --threads 2"#;
    let server = Server::start(command("sh").args(["-c", script, BINARY]));
    assert!(server.log.contains("100 open files leave room for"), "{}", server.log);
    let _idle = [(); 150].map(|()| server.connect());

    let health = b"GET /health HTTP/1.1\r\n\r\n";
    let mut client = server.connect();
    eventually(|| {
        client = server.connect();
        client.send(health);
        client.receive().status == 200
    });
    for fen in [QUEEN, ROOK, PAWN] {
        assert_eq!(client.request("GET", &probe_path(fen), &[], b"").status, 200);
    }
    let metrics = client.request("GET", "/metrics", &[], b"");
    assert!(metrics.metric(r#"syzring_connections_closed_total{reason="evicted"}"#) > 0.0);
}

#[test]
fn a_lone_client_is_served_under_a_low_descriptor_limit() {
    let folder = folder_with("K");
    // Enough files to take all that files may have.
    for pieces in ["QQ", "QR", "QB", "QN", "RR", "RB", "RN", "BB", "BN", "NN"] {
        for name in [format!("K{pieces}vK"), format!("K{pieces}vKN")] {
            for ending in ["rtbw", "rtbz"] {
                fs::write(folder.path().join(&name).with_extension(ending), [0; 80]).unwrap();
            }
        }
    }
    for limit in [40, 60, 80] {
        let script = format!(r#"ulimit -n {limit} && exec "$0" --threads 2 --cache 0 "$@""#);
        let flags = ["--bind", "127.0.0.1:0", "--block-cache", "0", "--standard"];
        let server = Server::start(
            command("sh").args(["-c", &script, BINARY]).args(flags).arg(folder.path()),
        );
        // Each request comes while the connection of the one before is still open.
        let mut last = server.connect();
        for fen in [QUEEN, ROOK, PAWN].repeat(10) {
            let mut client = server.connect();
            let reply = client.request("GET", &probe_path(fen), &[], b"");
            assert_eq!(reply.status, 200, "{}{}", reply.text(), server.log);
            mem::replace(&mut last, client).hang_up();
        }
    }
}

#[test]
#[ignore = "needs official tables"]
fn official_tables_may_outnumber_the_descriptors() {
    // Every endgame of 4 pieces, which alone have 60 files, and some of 5.
    let pieces = || "QRBNPqrbnp".chars();
    let four = pieces().flat_map(|first| pieces().map(move |second| format!("1{first}{second}")));
    let five = ["RPr", "NPq", "NNp", "BBn"].map(String::from);
    let fens: Vec<_> = four.chain(five).map(|row| format!("k7/8/8/8/5{row}/8/8/2K5 w")).collect();

    let [scarce, plenty] = [48, 1024].map(|limit| {
        let script =
            format!(r#"ulimit -n {limit} && exec "$0" --bind 127.0.0.1:0 --threads 2 "$@""#);
        let mut command = command("sh");
        command.args(["-c", &script, BINARY, "--standard"]).arg(official_tables());
        json_lines(Server::start(&mut command).post("/standard/batch", fens.join("\n")).text())
    });
    assert_eq!(scarce.len(), fens.len());
    assert_eq!(scarce.iter().find(|line| !line["dtz"].is_i64()), None);
    assert!(scarce == plenty);
}
