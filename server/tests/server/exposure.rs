//! The flags that keep batches and monitoring from the public.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use rustix::process::Signal;
use tempfile::TempDir;

use crate::{
    client::{Client, json_lines},
    harness::{BINARY, QUEEN, Server, command, connect, eventually, probe_path},
};

const BATCH: &str = "/standard/batch";

/// The server, and its monitoring address.
fn monitored(flags: &[&str]) -> (Server, String) {
    let mut server = Server::with_flags(&[flags, &["--monitoring-bind", "127.0.0.1:0"]].concat());
    let address = server.wait_for("monitoring on http://");
    (server, address)
}

fn status(client: &mut Client<TcpStream>, path: &str) -> u16 {
    client.request("GET", path, &[], b"").status
}

#[test]
fn batches_can_be_turned_off() {
    let server = Server::with_flags(&["--max-batches", "0"]);
    server.post(BATCH, vec![b'x'; 20 << 20]).assert_refused(404, "turned off");
    server.get(BATCH).assert_refused(404, "turned off");
    assert_eq!(server.probe(QUEEN).json()["dtz"], 9);
}

#[test]
fn batches_can_be_capped_in_size_and_only_running_ones_count() {
    let server = Server::with_flags(&["--max-batches", "1", "--max-batch-positions", "20000"]);
    assert_eq!(json_lines(server.post(BATCH, "x\n".repeat(20_000)).text()).len(), 20_000);
    server.post(BATCH, "x\n".repeat(20_001)).assert_refused(413, "20000 positions");

    let mut unsent = server.connect();
    unsent.begin_batch(1);
    assert_eq!(server.post(BATCH, QUEEN).json()["dtz"], 9);
}

#[test]
fn monitoring_moves_but_for_the_route_that_lila_tablebase_has() {
    let (server, address) = monitored(&[]);
    let (mut public, mut private) = (server.connect(), connect(&address));
    for (path, expected) in [
        ("/health", [404, 200]),
        ("/ready", [404, 200]),
        ("/metrics", [404, 200]),
        ("/monitor", [200, 200]),
        ("/", [200, 404]),
        (&probe_path(QUEEN), [200, 404]),
        (BATCH, [405, 404]),
        ("/metric", [400, 404]),
    ] {
        assert_eq!([status(&mut public, path), status(&mut private, path)], expected, "{path}");
    }
}

#[test]
fn flags_that_cannot_work_are_refused_before_anything_is_opened() {
    let folder = TempDir::new().unwrap();
    let socket = format!("unix:{}/socket", folder.path().display());
    for (flags, cause) in [
        (["--monitoring-bind", &socket], "overlaps --bind"),
        (["--max-batch-positions", "0"], "1..=200000"),
        (["--max-batch-positions", "200001"], "1..=200000"),
    ] {
        let output = command(BINARY).args(["--bind", &socket]).args(flags).output().unwrap();
        let complaint = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && complaint.contains(cause), "{complaint}");
        assert_eq!(folder.path().read_dir().unwrap().count(), 0);
    }
}

#[test]
fn monitoring_answers_while_the_public_address_is_full_and_while_the_server_stops() {
    let (mut server, address) = monitored(&["--max-connections", "1", "--timeout", "1h"]);
    let mut scraper = connect(&address);
    assert_eq!(status(&mut scraper, "/ready"), 200);
    let mut busy = server.connect();
    busy.begin_batch(QUEEN.len());
    server.connect().receive().assert_refused(503, "too many connections");
    let metrics = connect(&address).request("GET", "/metrics", &[], b"");
    assert!(metrics.text().contains("\nsyzring_connections 1\n"), "{}", metrics.text());

    server.signal(Signal::TERM);
    server.wait_for("stopping");
    assert_eq!(status(&mut scraper, "/ready"), 503);
    assert_eq!(status(&mut connect(&address), "/health"), 200);
    busy.send(QUEEN.as_bytes());
    assert_eq!(busy.receive().json()["dtz"], 9);
    assert_eq!(server.exit_code(), Some(0));
    assert!(!server.log.contains("cut off"), "{}", server.log);
}

#[test]
fn a_full_monitoring_address_makes_room_among_its_own_connections() {
    let (server, address) = monitored(&["--max-connections", "1"]);
    let mut public = server.connect();
    assert_eq!(status(&mut public, "/monitor"), 200);
    let mut scrapers = [(); 16].map(|()| connect(&address));
    scrapers.iter_mut().for_each(|scraper| assert_eq!(status(scraper, "/health"), 200));
    eventually(|| {
        let (mut newcomer, mut reply) = (TcpStream::connect(&address).unwrap(), String::new());
        let _ = newcomer.write_all(b"GET /health HTTP/1.0\r\n\r\n");
        newcomer.read_to_string(&mut reply).is_ok() && reply.ends_with("ok\n")
    });
    assert_eq!(status(&mut public, "/monitor"), 200);
}
