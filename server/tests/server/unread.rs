//! Clients that ask and do not read, or that begin a batch and do not send it.

use std::{
    io::{Read, Write},
    net::TcpStream,
    thread,
};

use rustix::process::Signal;

use crate::{
    harness::{QUEEN, Server, eventually, probe_path},
    http2::Http2,
};

/// With 218 moves, it has the longest reply of any position.
const MOST_MOVES: &str = "/standard?fen=R6R/3Q4/1Q4Q1/4Q3/2Q4Q/Q4Q2/pp1Q4/kBNN1KB1_w";

const BATCH: &str = "/standard/batch";

const STREAMS: usize = 256;
const TOTAL_BYTES: usize = 64 << 20;

/// Leaves as many replies unread as one connection can.
fn hoarder(server: &Server) -> Http2 {
    let mut client = Http2::connect(server);
    for _ in 0..STREAMS {
        client.ask("GET", MOST_MOVES);
    }
    assert!(client.heads(STREAMS));
    client
}

#[test]
fn unread_replies_have_a_total_and_the_oldest_make_way() {
    let server = Server::on_one_worker(&["--idle-timeout=1h"]);
    let reply = server.get(MOST_MOVES).body;
    let fitting = TOTAL_BYTES / (STREAMS * reply.len());

    let (mut reader, mut hoarders) = (Http2::connect(&server), Vec::new());
    for _ in 0..fitting + 3 {
        hoarders.push(hoarder(&server));
        let stream = reader.ask("GET", MOST_MOVES);
        assert!(reader.body(stream) == reply);
    }
    let open: Vec<_> = hoarders.iter_mut().map(Http2::is_open).collect();
    let closed = open.partition_point(|open| !open);
    assert!(open.is_sorted() && (3..=4).contains(&closed), "{open:?}");
    assert_eq!(server.closed("unread"), closed as f64);

    let counted = || server.metric("syzring_unread_reply_bytes") as usize;
    assert!((TOTAL_BYTES / 2..=TOTAL_BYTES).contains(&counted()));
    drop(hoarders);
    eventually(|| counted() == 0);
}

#[test]
fn a_burst_beyond_the_total_costs_prompt_readers_nothing() {
    let server = Server::on_one_worker(&[]);
    let reply_bytes = server.get(MOST_MOVES).body.len();
    let mut clients = [(); 16].map(|()| Http2::connect(&server));
    assert!(clients.len() * STREAMS * reply_bytes > 2 * TOTAL_BYTES);
    // The server finds all the requests at once.
    server.signal(Signal::STOP);
    for client in &mut clients {
        client.open_windows();
        for _ in 0..STREAMS {
            client.ask("GET", MOST_MOVES);
        }
    }
    server.signal(Signal::CONT);
    thread::scope(|scope| {
        for mut client in clients {
            scope.spawn(move || {
                let bytes: usize = (0..STREAMS).map(|_| client.next_body().len()).sum();
                assert_eq!(bytes, STREAMS * reply_bytes);
            });
        }
    });
}

#[test]
fn other_requests_do_not_excuse_an_unread_reply() {
    let server = Server::with_flags(&["--idle-timeout", "2"]);
    let mut client = Http2::connect(&server);
    client.ask("GET", &probe_path(QUEEN));
    eventually(|| {
        client.ask("HEAD", "/health");
        !client.is_open()
    });
    assert_eq!(server.closed("slow"), 1.0);
}

#[test]
fn batches_that_have_sent_nothing_take_next_to_nothing() {
    let server = Server::with_flags(&[]);
    let _clients = [(); 2].map(|()| {
        let mut client = Http2::connect(&server);
        for _ in 0..STREAMS {
            client.ask("POST", BATCH);
        }
        assert!(client.is_open());
        client
    });
    assert_eq!(server.post(BATCH, QUEEN).json()["dtz"], 9);
    eventually(|| server.metric("syzring_batch_memory_bytes") as usize == 2 * STREAMS * (8 << 10));
}

#[test]
fn a_batch_whose_reply_is_not_read_makes_way() {
    let server = Server::with_flags(&["--max-batches=2", "--idle-timeout=1h"]);
    let mut closed_window = Http2::connect(&server);
    let stream = closed_window.ask("POST", BATCH);
    closed_window.send_body(stream, "no position");
    assert!(closed_window.heads(1));
    let unread_batch = || {
        let mut client = server.connect();
        eventually(|| {
            client = server.connect();
            client.ask("POST", BATCH, &[], format!("{QUEEN}\n").repeat(20_000).as_bytes());
            client.receive_head().status == 200
        });
        client
    };
    let _unread = [(); 2].map(|()| unread_batch());
    eventually(|| server.post(BATCH, QUEEN).status == 200);
    eventually(|| server.closed("evicted") == 2.0);
    assert!(!closed_window.is_open());
}

#[test]
fn a_batch_whose_body_stops_makes_way() {
    let server = Server::with_flags(&[]);
    // Each of them holds about 20 MiB.
    let (start, mut senders) = ("x\n".repeat(190_000), Vec::new());
    eventually(|| {
        let mut client = server.connect();
        client.send(
            format!("POST {BATCH} HTTP/1.1\r\nContent-Length: 999999\r\n\r\n{start}").as_bytes(),
        );
        senders.push(client);
        server.closed("evicted") > 0.0
    });
}

#[test]
fn a_connection_with_an_unread_reply_makes_way() {
    let server = Server::on_one_worker(&["--max-connections=1", "--idle-timeout=1h"]);
    let mut hoarder = hoarder(&server);
    eventually(|| {
        let (mut newcomer, mut reply) =
            (TcpStream::connect(&server.address).unwrap(), String::new());
        let _ = newcomer.write_all(b"GET /health HTTP/1.0\r\n\r\n");
        newcomer.read_to_string(&mut reply).is_ok() && reply.ends_with("ok\n")
    });
    assert!(!hoarder.is_open());
}
