//! Standard error, when there is too much to say or nobody listens.

use rustix::process::Signal;

use crate::harness::{Server, eventually, serve};

#[test]
fn a_log_that_nobody_reads_holds_up_neither_requests_nor_the_exit() {
    let mut server = Server::start_with_room_for(0, serve().env("RUST_LOG", "debug"));
    let mut client = server.connect();
    // Their lines are several times what a pipe and the server's queue hold.
    for _ in 0..5000 {
        assert_eq!(client.request("GET", "/no/route", &[], b"").status, 404);
    }
    assert!(server.metric("syzring_log_dropped_lines_total") > 0.0);
    server.signal(Signal::TERM);
    eventually(|| server.has_ended());
    assert_eq!(server.exit_code(), Some(0));
}

#[test]
fn lines_that_are_no_warnings_are_rationed_too() {
    const RELOADS: usize = 100;
    let mut server = Server::with_flags(&[]);
    for done in 1..=RELOADS {
        server.signal(Signal::HUP);
        eventually(|| server.metric("syzring_reloads_total") == done as f64);
    }
    server.signal(Signal::TERM);
    assert_eq!(server.exit_code(), Some(0));
    assert!(server.log.matches("reloaded").count() < RELOADS);
    assert!(server.log.contains("lines left out") && server.log.contains("stopped"));
}
