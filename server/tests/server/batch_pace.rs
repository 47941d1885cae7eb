//! When a batch goes on and when it waits: beside other requests, behind a slow client, and before
//! a slow source.
//!
//! No test here measures a duration. The timeouts themselves are tested on a paused clock, in
//! `http/batch`.

use std::{
    fs,
    io::{BufRead, BufReader, ErrorKind, Write},
    mem,
    net::{TcpListener, TcpStream},
    thread,
    time::Duration,
};

use rustix::process::{Pid, Resource, Rlimit, Signal, getrlimit, prlimit};

use crate::{
    client::{Client, json_lines},
    harness::{PATIENCE, PAWN, QUEEN, ROOK, Server, eventually, probe_path},
    http2::Http2,
};

const BATCH: &str = "/standard/batch";
const ANSWERED: &str = "syzring_batch_positions_total";

/// The server asks its Op1 endpoint about this position, and waits for the reply.
const EIGHT_PIECES: &str = "1r2k1n1/4p3/8/8/8/8/4P3/1R2K1N1 w - - 0 1";

/// An Op1 endpoint that keeps each position waiting until the test answers it.
struct Op1(TcpListener);

impl Op1 {
    /// Also starts a server that asks this source, and that has no tables to wait for.
    fn with_server(flags: &[&str]) -> (Op1, Server) {
        let socket = TcpListener::bind("127.0.0.1:0").unwrap();
        socket2::SockRef::from(&socket).set_read_timeout(Some(PATIENCE)).unwrap();
        let endpoint = format!("--op1-endpoint=http://{}/", socket.local_addr().unwrap());
        (Op1(socket), Server::on_one_worker(&[flags, &[&endpoint]].concat()))
    }

    /// Waits for the server's next question.
    fn question(&self) -> TcpStream {
        let stream = self.0.accept().unwrap().0;
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        stream
    }

    fn has_question(&self) -> bool {
        self.0.set_nonblocking(true).unwrap();
        let waits = self.0.accept().is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        self.0.set_nonblocking(false).unwrap();
        !waits
    }
}

/// Says that the DTC is 5, unless the server has given up the question.
fn answer(mut question: TcpStream) {
    let reply = "HTTP/1.1 200 OK\r\nConnection: close\r\n\r\n{\"root\": 5, \"children\": {}}";
    let _ = question.write_all(reply.as_bytes());
}

/// Sends a batch, and reads only the head of its reply.
fn start_batch(server: &Server, path: &str, fens: &[&str]) -> Client<TcpStream> {
    let mut client = server.connect();
    client.ask("POST", path, &[], fens.join("\n").as_bytes());
    assert_eq!(client.receive_head().status, 200);
    client
}

#[test]
fn a_running_batch_holds_nobody_up() {
    const PATH: &str = "/standard/batch?moves=false";
    const POSITIONS: usize = 600;
    const COUNTS: usize = 100;
    let (server, body) = (Server::on_one_worker(&[]), [PAWN; POSITIONS].join("\n"));
    // From here on nothing waits for a disk, and the worker has all the connections.
    let (mut batch, mut others) = (server.connect(), [(); COUNTS].map(|()| server.connect()));
    assert_eq!(batch.request("POST", PATH, &[], PAWN.as_bytes()).status, 200);
    for other in &mut others {
        assert_eq!(other.request("GET", "/health", &[], b"").status, 200);
    }

    // The worker finds all these requests waiting, and each reply fits into its socket. So it does
    // not matter how quick the clients are.
    server.signal(Signal::STOP);
    batch.ask("POST", PATH, &[], body.as_bytes());
    others.iter_mut().for_each(|other| other.ask("GET", "/metrics", &[], b""));
    server.signal(Signal::CONT);
    let counts = others.map(|mut other| other.receive().metric(ANSWERED) as usize - 1);

    // Between two pieces a batch may have to wait for its client. Within one, another request gets
    // the worker only if the batch gives it up.
    assert_eq!(batch.receive_head().status, 200);
    let mut ends = vec![0];
    while let Some(piece) = batch.receive_chunk() {
        ends.push(ends[ends.len() - 1] + json_lines(str::from_utf8(&piece).unwrap()).len());
    }
    assert_eq!(ends.last(), Some(&POSITIONS));
    assert!(counts.iter().any(|count| !ends.contains(count)), "{counts:?} {ends:?}");
}

#[test]
fn a_single_request_overtakes_the_mainlines_that_came_before_it() {
    const MAINLINES: usize = 50;
    let log = tempfile::NamedTempFile::new().unwrap();
    let flags = ["--cache=0", "--access-log", log.path().to_str().unwrap()];
    let mut server = Server::on_one_worker(&flags);
    let (probe, mainline) = (probe_path(ROOK), probe_path(ROOK).replace('?', "/mainline?"));
    let mut clients = [(); MAINLINES + 1].map(|()| server.connect());
    // From here on nothing waits for a disk, and the worker has all the connections.
    for client in &mut clients {
        assert_eq!(client.request("GET", &mainline, &[], b"").status, 200);
    }
    server.signal(Signal::STOP);
    for (index, client) in clients.iter_mut().enumerate() {
        client.ask("GET", if index < MAINLINES { &mainline } else { &probe }, &[], b"");
    }
    server.signal(Signal::CONT);
    clients.into_iter().for_each(|mut client| assert_eq!(client.receive().status, 200));
    server.signal(Signal::TERM);
    assert_eq!(server.exit_code(), Some(0));

    // A worker logs its requests in the order in which they end.
    let lines = json_lines(&fs::read_to_string(&log).unwrap());
    let overtaken = lines.iter().rev().position(|line| line["path"] == probe).unwrap();
    assert!(overtaken > MAINLINES / 2, "{overtaken}");
}

#[test]
fn a_batch_beyond_the_most_that_may_run_is_refused() {
    let (source, server) = Op1::with_server(&["--max-batches=1"]);
    let _running = (start_batch(&server, BATCH, &[EIGHT_PIECES]), source.question());
    server.post(BATCH, QUEEN).assert_refused(503, "too many batches");
}

#[test]
fn a_batch_whose_reply_is_not_read_pauses_and_holds_nobody_up() {
    const POSITIONS: usize = 400;
    let server = Server::on_one_worker(&[]);
    let mut client = Http2::connect(&server);
    let stream = client.ask("POST", BATCH);
    client.send_body(stream, &[QUEEN; POSITIONS].join("\n"));
    assert!(client.heads(1));

    // A batch that is running advances between any two requests to its worker.
    let mut answered = 0.0;
    eventually(|| {
        let before = mem::replace(&mut answered, server.metric(ANSWERED));
        before > 0.0 && before == answered
    });
    assert!(answered < POSITIONS as f64 / 4.0, "{answered} lines are waiting in memory");
    assert_eq!(server.probe(ROOK).json()["category"], "win");

    let expected = format!("{}\n", server.probe(QUEEN).text()).repeat(POSITIONS);
    assert!(client.body(stream) == expected.as_bytes());
}

#[test]
fn finished_lines_go_out_while_a_later_position_waits() {
    let (source, server) = Op1::with_server(&[]);
    let mut batch = start_batch(&server, BATCH, &["hello", EIGHT_PIECES]);
    let mut next_lines = || json_lines(str::from_utf8(&batch.receive_chunk().unwrap()).unwrap());
    assert_eq!(next_lines().last().unwrap()["fen"], "hello");
    answer(source.question());
    assert_eq!(next_lines()[0]["dtc"], 5);
}

#[test]
fn batches_share_one_window_of_positions() {
    for (path, window) in [(BATCH, 8), ("/standard/batch?moves=false", 64)] {
        let (source, server) = Op1::with_server(&[]);
        // A batch keeps what it has begun, and a newcomer takes only its share.
        let _held = [window, window / 2].map(|share| {
            let batch = start_batch(&server, path, &[EIGHT_PIECES; 100]);
            let questions: Vec<_> = (0..share).map(|_| source.question()).collect();
            // The worker answers this after it has sent all the questions that it means to.
            assert_eq!(server.metric(ANSWERED), 0.0);
            assert!(!source.has_question(), "{path} has more than {share} under way");
            (batch, questions)
        });
    }
}

#[test]
fn a_position_that_waits_too_long_fails_alone() {
    let (_source, server) = Op1::with_server(&["--timeout=50ms"]);
    let lines = json_lines(server.post(BATCH, [QUEEN, EIGHT_PIECES, ROOK].join("\n")).text());
    let single = server.probe(EIGHT_PIECES);
    assert_eq!((single.status, &lines[1]["error"]), (504, &single.text().trim_end().into()));
    assert_eq!([&lines[0], &lines[2]], [&server.probe(QUEEN).json(), &server.probe(ROOK).json()]);
    assert_eq!(server.metric("syzring_batch_failures_total"), 1.0);
}

#[test]
fn a_position_that_is_refused_for_overload_asks_again() {
    let mut server = Server::on_one_worker(&["--timeout=1h"]);
    let mut client = server.connect();
    client.begin_batch(QUEEN.len());

    // A table that cannot be opened for lack of descriptors counts as overload.
    let process = Pid::from_raw(server.process_id() as i32);
    let none = Rlimit { current: Some(0), ..getrlimit(Resource::Nofile) };
    let usual = prlimit(process, Resource::Nofile, none).unwrap();
    client.send(QUEEN.as_bytes());
    server.wait_for("cannot open");

    prlimit(process, Resource::Nofile, usual).unwrap();
    assert_eq!(client.receive().json()["dtz"], 9);
}

#[test]
fn a_connection_is_not_idle_while_a_batch_is_uploaded() {
    const STEPS: usize = 80;
    let server = Server::with_flags(&["--idle-timeout=2s"]);
    let (mut client, step) = (server.connect(), [b'\n'; 16 << 10]);
    client.begin_batch(STEPS * step.len());
    for _ in 0..STEPS {
        thread::sleep(Duration::from_millis(50));
        client.send(&step);
    }
    assert_eq!(client.receive().status, 200);
}
