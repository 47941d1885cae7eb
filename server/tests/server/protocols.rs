//! Pipelining, HTTP/2, the kinds of socket, and the spread of connections.

use std::{
    net::TcpListener,
    os::{
        fd::OwnedFd,
        unix::net::{UnixListener, UnixStream},
    },
    process::Command,
};

use futures_util::future::join_all;
use hyper::{Request, client::conn::http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use tempfile::TempDir;

use crate::{
    client::Client,
    harness::{BINARY, PAWN, QUEEN, ROOK, Server, command, connect, finish, probe_path, serve},
};

#[test]
fn pipelined_requests_are_answered_in_order() {
    let server = Server::with_flags(&["--no-peek"]);
    let fens = [PAWN, QUEEN, "hello", ROOK].repeat(10);
    let request = |fen: &&str| format!("GET {} HTTP/1.1\r\n\r\n", probe_path(fen));
    let mut client = server.connect();
    client.send(fens.iter().map(request).collect::<String>().as_bytes());
    for fen in fens {
        assert_eq!(client.receive().text(), server.probe(fen).text());
    }
}

async fn http2_sender(server: &Server) -> http2::SendRequest<String> {
    let stream = tokio::net::TcpStream::connect(&server.address).await.unwrap();
    let handshake = http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
    let (sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);
    sender
}

#[tokio::test]
async fn http2_multiplexes_on_the_same_port() {
    let server = Server::with_flags(&["--no-peek"]);
    let mut sender = http2_sender(&server).await;

    let fens = [PAWN, QUEEN, ROOK].repeat(20);
    let sent = fens.iter().zip(["GET", "HEAD"].into_iter().cycle()).map(|(fen, method)| {
        let uri = format!("http://localhost{}", probe_path(fen));
        sender.send_request(Request::builder().method(method).uri(uri).body(String::new()).unwrap())
    });
    for (fen, reply) in fens.iter().zip(join_all(sent).await) {
        let (reply, expected) = (reply.unwrap(), server.probe(fen));
        for name in ["etag", "content-length"] {
            assert_eq!(reply.headers()[name], expected.header(name).unwrap());
        }
    }
}

#[tokio::test]
async fn a_head_has_the_same_limit_in_http2() {
    let server = Server::with_flags(&[]);
    let mut sender = http2_sender(&server).await;
    for (bytes, status) in [(60_000, 200), (66_000, 431)] {
        let request = Request::get("http://localhost/health").header("cookie", "x".repeat(bytes));
        let reply = sender.send_request(request.body(String::new()).unwrap()).await;
        assert_eq!(reply.unwrap().status(), status);
    }
}

#[test]
#[ignore = "needs curl and h2load"]
fn curl_and_h2load_get_their_answers() {
    let server = Server::with_flags(&[]);
    let url = format!("http://{}{}", server.address, probe_path(QUEEN));
    let batch = format!("http://{}/standard/batch", server.address);
    let curl = |flags: &[&str]| {
        let common = ["-sS", "--noproxy", "*", "--compressed", "-w", "%{http_version}"];
        finish(Command::new("curl").args(common).args(flags), b"").stdout
    };
    let document = server.probe(QUEEN).text().to_owned();
    assert_eq!(curl(&["--http2-prior-knowledge", &url]), format!("{document}2"));
    assert_eq!(curl(&["--http2-prior-knowledge", "-d", QUEEN, &batch]), format!("{document}\n2"));
    // An offer to upgrade is passed over.
    let (broken, mut upload) = (format!("[1 2, {}", " ".repeat(4 << 20)), Command::new("curl"));
    let upload = upload.args(["-s", "--http2-prior-knowledge", "--data-binary", "@-", &batch]);
    assert!(finish(upload, broken.as_bytes()).stdout.contains("invalid JSON array"));
    assert_eq!(curl(&["--http2", &url]), format!("{document}1.1"));

    for flags in [&["-m100"][..], &["-m16", "--h1"]] {
        let load = finish(Command::new("h2load").args(["-n1000", "-c4", &url]).args(flags), b"");
        assert!(load.stdout.contains("status codes: 1000 2xx"), "{load:?}");
    }
}

#[test]
fn connections_spread_evenly() {
    let mut server = Server::start(serve().env("RUST_LOG", "syzring::serve=debug"));
    let _clients = [(); 10].map(|()| server.connect());
    let takers = [(); 10].map(|()| server.wait_for("DEBUG worker "));
    assert_eq!(takers.iter().filter(|taker| taker.starts_with('0')).count(), 5, "{takers:?}");
}

fn assert_serves_unix(path: &std::path::Path) {
    let mut client = Client::new(UnixStream::connect(path).unwrap());
    assert_eq!(client.request("GET", &probe_path(QUEEN), &[], b"").json()["dtz"], 9);
}

#[test]
fn a_unix_socket_is_taken_over_only_once_abandoned() {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("socket");
    let bind = format!("--bind=unix:{}", path.display());
    for _ in 0..2 {
        let _server = Server::start(command(BINARY).arg(&bind));
        assert!(finish(command(BINARY).arg(&bind), b"").stderr.contains("in use"));
        assert_serves_unix(&path);
    }
}

/// Starts the server as systemd would, with `socket` as descriptor 3.
fn activate(socket: impl Into<OwnedFd>, flags: &[&str]) -> Server {
    let script = r#"LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" --bind 127.0.0.1:0 "$@" 3<&0 </dev/null"#;
    Server::start(command("sh").args(["-c", script, BINARY]).args(flags).stdin(socket.into()))
}

#[test]
fn a_socket_from_systemd_takes_the_place_of_bind() {
    let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = tcp.local_addr().unwrap().to_string();
    let server = activate(tcp, &[]);
    assert_eq!(server.address, address);
    assert_eq!(server.probe(QUEEN).json()["dtz"], 9);

    let folder = TempDir::new().unwrap();
    let path = folder.path().join("socket");
    let _server = activate(UnixListener::bind(&path).unwrap(), &[]);
    assert_serves_unix(&path);
}

#[test]
fn a_socket_from_systemd_is_for_monitoring_only_if_it_has_that_address() {
    for is_for_monitoring in [false, true] {
        let tcp = TcpListener::bind("127.0.0.1:0").unwrap();
        let passed = tcp.local_addr().unwrap().to_string();
        let wanted = if is_for_monitoring { &passed } else { "127.0.0.1:0" };
        let mut server = activate(tcp, &["--monitoring-bind", wanted]);
        let monitoring = server.wait_for("monitoring on http://");
        assert_eq!(&passed, if is_for_monitoring { &monitoring } else { &server.address });
        assert_eq!(connect(&monitoring).request("GET", "/health", &[], b"").status, 200);
        assert_eq!(server.get("/health").status, 404);
    }
}
