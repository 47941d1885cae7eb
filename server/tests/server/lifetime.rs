//! Signals, and tables that change while they are served.

use std::{fs, net::TcpStream, path::Path};

use rustix::process::Signal;

use crate::{
    client::Client,
    harness::{QUEEN, ROOK, Server, copy_tables, folder_with, generated_tables, probe_path, serve},
};

fn serving(folder: &Path, flags: &[&str]) -> Server {
    Server::start(serve().arg("--standard").arg(folder).args(flags))
}

/// A request that the server has taken up, and that lacks only its body: [`QUEEN`].
fn request_in_flight(server: &Server) -> Client<TcpStream> {
    let mut client = server.connect();
    client.begin_batch(QUEEN.len());
    client
}

#[test]
fn sigterm_finishes_what_is_in_flight_and_closes_the_rest() {
    let mut server = Server::with_flags(&[]);
    let (mut idle, mut unused) = (server.connect(), server.connect());
    assert_eq!(idle.request("GET", "/ready", &[], b"").text(), "ok\n");
    let mut busy = request_in_flight(&server);

    server.signal(Signal::TERM);
    assert!(idle.rest().is_empty() && unused.rest().is_empty());
    assert!(TcpStream::connect(&server.address).is_err());
    busy.send(QUEEN.as_bytes());
    assert_eq!(busy.receive().json()["dtz"], 9);
    assert_eq!(server.exit_code(), Some(0));
    assert!(!server.log.contains("cut off"), "{}", server.log);
}

#[test]
fn the_timeout_or_a_second_signal_ends_the_wait() {
    for (timeout, second_signal) in [("1ms", None), ("1h", Some(Signal::INT))] {
        let mut server = Server::with_flags(&["--timeout", timeout]);
        let mut busy = request_in_flight(&server);
        server.signal(Signal::TERM);
        server.wait_for("stopping");
        second_signal.into_iter().for_each(|signal| server.signal(signal));
        assert_eq!(server.exit_code(), Some(0));
        assert!(server.log.contains("cut off") && busy.rest().is_empty(), "{}", server.log);
    }
}

#[test]
fn sighup_takes_up_new_tables_and_drops_no_request() {
    let folder = folder_with("KQvK");
    let mut server = serving(folder.path(), &[]);
    assert_eq!(server.probe(ROOK).json()["category"], "unknown");
    copy_tables("KRvK", folder.path());

    // Each reload meets a stream of requests, all on one connection.
    let mut client = server.connect();
    for _ in 0..10 {
        // With a clock of its own, no request is answered from the reply cache.
        for clock in 0..50 {
            client.ask("GET", &probe_path(&QUEEN.replace("0 1", &format!("{clock} 1"))), &[], b"");
        }
        server.signal(Signal::HUP);
        (0..50).for_each(|_| assert_eq!(client.receive().json()["dtz"], 9));
        server.wait_for("reloaded: serving 4 table files");
    }
    assert_eq!(server.probe(ROOK).json()["category"], "win");
}

#[test]
fn a_failed_reload_keeps_the_tables() {
    let parent = tempfile::tempdir().unwrap();
    let [here, away] = ["here", "away"].map(|name| parent.path().join(name));
    copy_tables("KQvK", &here);
    let mut server = serving(&here, &[]);
    fs::rename(&here, &away).unwrap();
    server.signal(Signal::HUP);
    server.wait_for("cannot reload");
    fs::rename(&away, &here).unwrap();
    assert_eq!(server.probe(QUEEN).json()["dtz"], 9);
    assert_eq!(server.metric("syzring_last_reload_failed"), 1.0);
}

#[test]
fn a_table_that_changes_fails_only_its_own_requests_until_a_reload() {
    let truncate = |path: &Path| fs::write(path, b"").unwrap();
    let remove = |path: &Path| fs::remove_file(path).unwrap();
    let replace = |path: &Path| fs::rename(path.with_file_name("KPvK.rtbw"), path).unwrap();
    for io in ["ring", "tokio-uring", "pread"] {
        let folder = folder_with("vK.");
        let mut server = serving(folder.path(), &["--io", io]);
        for change in [truncate as fn(&Path), replace, remove] {
            change(&folder.path().join("KRvK.rtbw"));
            server.probe(ROOK).assert_refused(500, "KRvK.rtbw");
            assert_eq!(server.probe(QUEEN).json()["dtz"], 9);
        }
        copy_tables("KRvK", folder.path());
        server.signal(Signal::HUP);
        server.wait_for("reloaded");
        assert_eq!(server.probe(ROOK).json()["category"], "win");
    }
}

#[test]
fn a_table_truncated_while_open_gives_errors() {
    for io in ["ring", "tokio-uring", "pread"] {
        let folder = folder_with("vK.");
        let server = serving(folder.path(), &["--io", io, "--block-cache", "0", "--cache", "0"]);
        assert_eq!(server.probe(ROOK).json()["category"], "win");
        fs::write(folder.path().join("KRvK.rtbz"), b"").unwrap();
        // Each worker may still hold one segment.
        assert_eq!(server.probe(QUEEN).json()["dtz"], 9);
        assert_eq!(server.probe(QUEEN).json()["dtz"], 9);
        server.probe(ROOK).assert_refused(500, "KRvK.rtbz");
    }
}

#[test]
fn prefixes_are_checked_before_any_request_and_a_stale_one_is_never_used() {
    let prefixes = tempfile::tempdir().unwrap();
    let write_prefix = |table: &str, from: &str| {
        let new = prefixes.path().join("new");
        fs::copy(generated_tables().join(from), &new).unwrap();
        fs::File::options().write(true).open(&new).unwrap().set_len(1024).unwrap();
        fs::rename(new, prefixes.path().join(format!("{table}.prefix"))).unwrap();
    };
    let answers = |server: &Server| [QUEEN, ROOK].map(|fen| server.probe(fen).json());
    let expected = answers(&Server::with_flags(&[]));

    write_prefix("KQvK.rtbz", "KRvK.rtbz");
    write_prefix("KRvK.rtbz", "KRvK.rtbz");
    let mut command = serve();
    // Tables this small would otherwise be sealed, and need no such check.
    command.args(["--trust", "--no-peek", "--hot-prefix"]).arg(prefixes.path());
    let mut server = Server::start(command.env("RUST_LOG", "debug"));
    let ignored = |server: &mut Server| {
        if !server.log.contains("the prefixes are checked") {
            server.wait_for("the prefixes are checked");
        }
        let log = std::mem::take(&mut server.log);
        ["KQvK", "KRvK"].map(|name| log.contains(&format!("{name}.rtbz.prefix until a reload")))
    };
    assert_eq!(ignored(&mut server), [true, false]);
    assert_eq!(answers(&server), expected);

    write_prefix("KQvK.rtbz", "KQvK.rtbz");
    write_prefix("KRvK.rtbz", "KQvK.rtbz");
    server.signal(Signal::HUP);
    assert_eq!(ignored(&mut server), [false, true]);
    assert_eq!(answers(&server), expected);
}
