//! `--op1-endpoint`, against a mock whose every reply the test writes.

use std::{
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    thread,
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    client::{Client, Reply, json_lines},
    harness::{
        BINARY, PATIENCE, QUEEN, Server, command, finish, generated_tables, probe_path, serve,
    },
};

const EIGHT_PIECES: &str = "1r2k1n1/4p3/8/8/8/8/4P3/1R2K1N1 w - - 0 1";

struct Mock(TcpListener);

/// One request that the mock has received.
struct Call {
    head: String,
    stream: TcpStream,
}

impl Mock {
    fn new() -> Mock {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        socket2::SockRef::from(&socket).set_read_timeout(Some(PATIENCE)).unwrap();
        Mock(socket)
    }

    fn url(&self) -> String {
        format!("http://{}/probe", self.0.local_addr().unwrap())
    }

    fn server(&self) -> Server {
        let tables = generated_tables();
        Server::with_flags(&["--op1-endpoint", &self.url(), "--standard", tables.to_str().unwrap()])
    }

    fn accept(&self) -> Call {
        Call::read(self.0.accept().unwrap().0)
    }

    /// Asks `server` for `path`, and gives its question to the mock this raw reply.
    fn exchange(&self, server: &Server, path: &str, reply: &str) -> Reply {
        let mut client = send(server, path);
        // The server may hang up on a reply before it ends.
        let _ = self.accept().stream.write_all(reply.as_bytes());
        client.receive()
    }
}

impl Call {
    fn read(stream: TcpStream) -> Call {
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        let lines = BufReader::new(&stream).lines().map(Result::unwrap);
        let head = lines.take_while(|line| !line.is_empty()).map(|line| line + "\n").collect();
        Call { head, stream }
    }

    fn assert_hung_up(mut self) {
        assert_eq!(self.stream.read(&mut [0]).unwrap(), 0);
    }
}

fn send(server: &Server, path: &str) -> Client<TcpStream> {
    let mut client = server.connect();
    let head = format!("GET {path} HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer secret\r\n\r\n");
    client.send(head.as_bytes());
    client
}

fn ok(body: impl ToString) -> String {
    let body = body.to_string();
    format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}", body.len())
}

fn summary(position: &Value) -> Value {
    json!([position["uci"], position["dtc"], position["category"]])
}

#[test]
fn dtc_decides_categories_and_order() {
    let mock = Mock::new();
    let children = json!({"b1b8": -1, "e2e4": -60, "g1f3": -7, "e2e3": 0, "b1b7": 1, "b1b6": 9,
        "b1b5": null, "a1a2": -1});
    let reply = ok(json!({"root": 1, "children": children, "new": true}));
    let reply = mock.exchange(&mock.server(), &probe_path(EIGHT_PIECES), &reply).json();

    // A move of which nothing is known might be a certain win, so those come first.
    assert_eq!(summary(&reply), json!([null, 1, "unknown"]));
    let moves = reply["moves"].as_array().unwrap();
    let known: Vec<_> =
        moves.iter().filter(|it| it["category"] != "unknown").map(summary).collect();
    let expected = json!([
        ["b1b8", -1, "maybe-loss"],
        ["g1f3", -7, "maybe-loss"],
        ["e2e4", -60, "maybe-loss"],
        ["e2e3", 0, "draw"],
        ["b1b6", 9, "maybe-win"],
        ["b1b7", 1, "maybe-win"],
    ]);
    assert_eq!(json!(known), expected);
}

#[test]
fn small_positions_are_asked_about_only_on_request() {
    let mock = Mock::new();
    let server = mock.server();
    // The mock answers none of these, so asking it would end in a failure.
    assert_eq!(server.probe(QUEEN).json()["dtc"], Value::Null);
    for option in ["dtc=never", "metric=wdl"] {
        server.get(&format!("{}&{option}", probe_path(EIGHT_PIECES))).json();
    }
    server.get(&probe_path(EIGHT_PIECES).replace("standard", "atomic")).json();

    let path = probe_path(QUEEN) + "&dtc=always";
    let reply = mock.exchange(&server, &path, &ok(json!({"root": 5, "children": {}}))).json();
    assert_eq!(summary(&reply), json!([null, 5, "win"]));
    assert_eq!(reply["dtz"], 9);
    assert_eq!(server.get(&path).json(), reply, "the second reply comes from the cache");
}

#[test]
fn the_question_is_a_plain_fen_on_a_connection_that_is_kept() {
    let mock = Mock::new();
    let server = mock.server();
    let reply = ok(json!({"root": 0, "children": {}})).replace("Connection: close\r\n", "");
    let mut client = send(&server, "/standard?fen=1r2k1n1/4p3/8/8/8/8/4P3/1R2K1N1_w_K_e6");
    let mut call = mock.accept();
    let line = "GET /probe?fen=1r2k1n1%2F4p3%2F8%2F8%2F8%2F8%2F4P3%2F1R2K1N1+w+-+-+0+1 HTTP/1.1\n";
    assert!(call.head.starts_with(line) && !call.head.contains("secret"), "{}", call.head);
    call.stream.write_all(reply.as_bytes()).unwrap();
    client.receive().json();

    let path = probe_path(&EIGHT_PIECES.replace('w', "b"));
    client.send(format!("GET {path} HTTP/1.1\r\nHost: a\r\n\r\n").as_bytes());
    Call::read(call.stream).stream.write_all(reply.as_bytes()).unwrap();
    assert_eq!(client.receive().json()["dtc"], 0);
}

#[test]
fn an_endpoint_keeps_its_query_and_its_credentials_go_in_a_header() {
    let mock = Mock::new();
    let url = mock.url().replace("//", "//me:p%40ss@") + "?key=1";
    let server = Server::with_flags(&["--op1-endpoint", &url]);
    let _client = send(&server, &probe_path(EIGHT_PIECES));
    let Call { head, .. } = mock.accept();
    assert!(head.starts_with("GET /probe?key=1&fen=1r2k1n1"), "{head}");
    assert!(head.contains("authorization: Basic bWU6cEBzcw==\n"), "{head}");
}

#[test]
fn the_credentials_may_come_from_the_environment() {
    let mock = Mock::new();
    let login = mock.url().replace("//", "//me:p@ss@");
    let server =
        Server::start(serve().env("SYZRING_LOGINS", login).args(["--op1-endpoint", &mock.url()]));
    let _client = send(&server, &probe_path(EIGHT_PIECES));
    let Call { head, .. } = mock.accept();
    assert!(head.contains("authorization: Basic bWU6cEBzcw==\n"), "{head}");
}

#[test]
fn a_bad_reply_is_a_500_that_is_not_remembered() {
    let mock = Mock::new();
    let (server, path) = (mock.server(), probe_path(EIGHT_PIECES));
    for (reply, cause) in [
        ("HTTP/1.1 503 Busy\r\nConnection: close\r\n\r\n".to_owned(), "status 503"),
        ("HTTP/1.1 302 Found\r\nLocation: /\r\nConnection: close\r\n\r\n".to_owned(), "status 302"),
        (String::new(), "did not reply"),
        ("220 mail ready\r\n".to_owned(), "did not reply"),
        ("HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{".to_owned(), "broke off"),
        (ok(" ".repeat(70_000)), "more than 64 KiB"),
        (ok("<html>"), "malformed"),
        (ok("{}"), "malformed"),
        (ok(json!({"root": "1", "children": {}})), "malformed"),
        (ok(json!({"root": 1, "children": {"e2e4": 1e30}})), "malformed"),
    ] {
        mock.exchange(&server, &path, &reply).assert_refused(500, cause);
    }
    let extreme = ok(json!({"root": i32::MIN, "children": {"e2e4": i32::MIN, "e2e3": i32::MAX}}));
    assert_eq!(mock.exchange(&server, &path, &extreme).json()["dtc"], i32::MIN);
}

#[test]
fn a_server_that_is_down_fails_only_what_needs_it() {
    // Bound, so that no other test takes the port, but not listening.
    let closed = socket2::Socket::new(socket2::Domain::IPV4, socket2::Type::STREAM, None).unwrap();
    closed.bind(&"127.0.0.1:0".parse::<std::net::SocketAddr>().unwrap().into()).unwrap();
    let url = format!("http://{}/", closed.local_addr().unwrap().as_socket().unwrap());
    let mut server = Server::with_flags(&["--op1-endpoint", &url]);

    server.probe(EIGHT_PIECES).assert_refused(500, "the Op1 server cannot be reached\n");
    server.wait_for("Connection refused");
    let lines = json_lines(server.post("/standard/batch", [EIGHT_PIECES, QUEEN].join("\n")).text());
    assert_eq!(lines[0]["error"], "no dtc: the Op1 server cannot be reached");
    // With a source and no folder, the data folder is left alone.
    assert_eq!(lines[1]["category"], "unknown");
}

#[test]
fn a_server_that_keeps_failing_does_not_flood_the_log() {
    const FAILURES: usize = 1000;
    let mock = Mock::new();
    let (mut server, path) = (mock.server(), probe_path(EIGHT_PIECES));
    let reply = ok(json!({"root": "x".repeat(5000), "children": {}}));
    for _ in 0..FAILURES {
        mock.exchange(&server, &path, &reply).assert_refused(500, "malformed");
    }
    server.signal(Signal::TERM);
    assert_eq!(server.exit_code(), Some(0));
    let (lines, bytes) = (server.log.lines().count(), server.log.len());
    assert!(lines < FAILURES / 2 && bytes < 100 * FAILURES, "{lines} lines, {bytes} bytes");
    assert!(server.log.contains("invalid type") && server.log.contains("lines left out"));
}

#[test]
fn a_slow_server_holds_nobody_else_up_and_is_given_ten_seconds() {
    let mock = Mock::new();
    let server = mock.server();
    let mut client = send(&server, &probe_path(EIGHT_PIECES));
    let mut call = mock.accept();
    call.stream.write_all(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{").unwrap();
    for _ in 0..4 {
        assert_eq!(server.probe(QUEEN).json()["dtz"], 9);
    }
    assert_eq!(server.metric(r#"syzring_requests_total{route="probe",status="500"}"#), 0.0);
    client.receive().assert_refused(500, "did not reply within 10 s");
    call.assert_hung_up();
}

#[test]
fn a_client_that_leaves_ends_the_question() {
    let mock = Mock::new();
    let mut server = mock.server();
    let client = send(&server, &probe_path(EIGHT_PIECES));
    let call = mock.accept();
    drop(client);
    call.assert_hung_up();
    // Had the deadline ended it, that would be the next failure in the log.
    mock.exchange(&server, &probe_path(EIGHT_PIECES), &ok("{}"));
    assert_eq!(server.wait_for("no dtc: "), "the Op1 server sent a malformed reply");
}

#[test]
fn the_probe_command_asks_too() {
    let mock = Mock::new();
    let mut probe = command(BINARY);
    probe.args(["probe", "--no-moves", "--op1-endpoint", &mock.url(), EIGHT_PIECES]);
    let reply = ok(json!({"root": 8, "children": {"g1f3": -7}}));
    thread::spawn(move || mock.accept().stream.write_all(reply.as_bytes()));
    let output = finish(&mut probe, b"").stdout;
    assert!(output.starts_with("White to move: maybe-win, DTC 8\n"), "{output}");
}

#[test]
fn a_bad_endpoint_is_refused_without_its_password() {
    let finished = finish(command(BINARY).args(["probe", "--op1-endpoint", "ftp://a:pw@b"]), b"");
    assert_eq!(finished.code, Some(1));
    assert!(finished.stderr.contains("must be a URL") && !finished.stderr.contains("pw"));
}

#[test]
fn probe_asks_the_endpoint_and_the_tables_about_a_list() {
    let mock = Mock::new();
    let (url, list) = (mock.url(), format!("{EIGHT_PIECES}\n{QUEEN}\n").repeat(20));
    let reply = ok(json!({"root": 3, "children": {}}));
    let answer = move || (0..20).try_for_each(|_| mock.accept().stream.write_all(reply.as_bytes()));
    let mock = thread::spawn(answer);
    let mut probe = command(BINARY);
    probe
        .args(["probe", "--no-moves", "--op1-endpoint", &url, "--standard"])
        .arg(generated_tables());
    let run = finish(&mut probe, list.as_bytes());
    let found =
        json_lines(&run.stdout).into_iter().map(|it| [it["dtc"].as_i64(), it["dtz"].as_i64()]);
    assert_eq!(Vec::from_iter(found), [[Some(3), None], [None, Some(9)]].repeat(20), "{run:?}");
    mock.join().unwrap().unwrap();
}
