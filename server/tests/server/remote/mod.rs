//! The server and `probe` with tables on a mirror or in a bucket, and with a disk cache.

mod buckets;
mod logins;
mod proxies;

use std::{fs, path::Path, process::Command};

use rustix::process::Signal;
use syzring_fixtures::mirror::{Mirror, Reply};
use tempfile::TempDir;

use crate::harness::*;

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn probe() -> Command {
    let mut command = command(BINARY);
    command.env("NO_PROXY", "*").arg("probe");
    command
}

fn serve_from(flags: &[&str]) -> Server {
    Server::start(
        serve().envs([("NO_PROXY", "*"), ("RUST_LOG", "trace")]).arg("--cache=0").args(flags),
    )
}

#[test]
fn only_what_needs_a_mirror_gets_503_and_no_password_is_shown() {
    let (mirror, local) = (Mirror::of(&generated_tables()), folder_with("KQvK"));
    let address = mirror.address.replace("//", "//hunter1:hunter2@");
    let mut server = serve_from(&["--standard", &format!("{address}:{}", text(local.path()))]);
    mirror.go_down();
    let refusal = server.probe(ROOK);
    let message = String::from_utf8(refusal.body).unwrap();
    assert_eq!(refusal.status, 503);
    assert!(message.contains("cannot reach KRvK") && !message.contains("127.0.0.1"), "{message}");
    assert_eq!([server.probe(QUEEN).status, server.get("/ready").status], [200, 200]);
    assert_eq!(server.metric(r#"syzring_remote_down{device="remote-1"}"#), 1.0);

    mirror.come_back();
    eventually(|| server.probe(ROOK).status == 200);
    assert_eq!(server.probe(ROOK).body, Server::with_flags(&[]).probe(ROOK).body);
    mirror.change(|asked, reply| {
        if asked.is_read() {
            *reply = Reply::new(200, &[], vec![0; 1 << 20]);
        }
    });
    assert_eq!(server.probe(PAWN).status, 500);

    let metrics = String::from_utf8(server.get("/metrics").body).unwrap();
    server.signal(Signal::TERM);
    assert_eq!(server.exit_code(), Some(0));
    assert!(server.log.contains("ignores Range"), "{}", server.log);
    let doctor =
        finish(command(BINARY).env("NO_PROXY", "*").args(["doctor", "--standard", &address]), b"");
    assert!(doctor.stdout.contains("ignores Range"), "{doctor:?}");
    fs::write(local.path().join("KQvK.rtbw"), [0; 80]).unwrap();
    let both = format!("{address}:{}", text(local.path()));
    let local_fault =
        finish(command(BINARY).env("NO_PROXY", "*").args(["doctor", "--standard", &both]), b"");
    assert!(local_fault.stdout.contains("KQvK.rtbw: damaged"), "{local_fault:?}");
    let verify = finish(command(BINARY).args(["verify", &address]), b"");
    assert!(verify.stderr.contains("only on local tables"), "{verify:?}");
    let shown = format!("{}{metrics}{doctor:?}{verify:?}", server.log);
    assert!(!shown.contains("hunter") && !shown.contains("aHVudGVy"), "{shown}");
}

#[test]
fn the_access_log_names_a_mirror_without_its_password() {
    let (mirror, log) = (Mirror::of(&generated_tables()), tempfile::NamedTempFile::new().unwrap());
    let address = mirror.address.replace("//", "//hunter1:hunter2@");
    let mut server = serve_from(&["--standard", &address, "--access-log", text(log.path())]);
    assert_eq!(server.probe(ROOK).status, 200);
    server.signal(Signal::TERM);
    assert_eq!(server.exit_code(), Some(0));
    let lines = fs::read_to_string(log).unwrap();
    let device = format!(r#""device":"{}""#, mirror.address);
    assert!(lines.contains(&device) && !lines.contains("hunter"), "{lines}");
}

#[test]
fn only_the_monitoring_address_names_hosts_and_paths() {
    let (remote, local) = (folder_with("KRvK"), folder_with("KQvK"));
    let (mirror, local_path) = (Mirror::of(remote.path()), text(local.path()));
    assert_eq!(
        finish(command(BINARY).args(["seal", local_path, "--out", local_path]), b"").code,
        Some(0)
    );
    let table = local.path().join("KQvK.rtbz");
    let mut bytes = fs::read(&table).unwrap();
    bytes[100] ^= 1;
    fs::write(&table, bytes).unwrap();

    let both = format!("{}:{local_path}", mirror.address);
    let flags = ["--standard", &both, "--checksums", local_path];
    let public = serve_from(&flags);
    let mut private = serve_from(&[&flags[..], &["--monitoring-bind=127.0.0.1:0"]].concat());
    let monitoring = private.wait_for("monitoring on http://");
    mirror.go_down();
    for server in [&public, &private] {
        let singles = [QUEEN, ROOK].map(|fen| server.probe(fen));
        assert_eq!(singles.each_ref().map(|reply| reply.status), [500, 503]);
        let batch = server.post("/standard/batch", [QUEEN, ROOK].join("\n"));
        let others = ["/metrics", "/ready", "/health", "/monitor"].map(|path| server.get(path));
        for shown in singles.iter().chain(&others).chain([&batch]).map(|reply| reply.text()) {
            assert!(!shown.contains("127.0.0.1") && !shown.contains(local_path), "{shown}");
        }
    }
    assert!(public.get("/metrics").text().contains(r#"{file="KQvK.rtbz","#));
    let metrics = connect(&monitoring).request("GET", "/metrics", &[], b"");
    assert!(metrics.text().contains(&mirror.address) && metrics.text().contains(text(&table)));
}

#[test]
fn an_address_in_the_wrong_place_is_refused_without_its_password() {
    let (address, folder) = ("http://me:hunter2@127.0.0.1:1/tables", TempDir::new().unwrap());
    for (words, code) in [
        ("--standard . URL", 2),
        ("--disk-cache URL", 2),
        ("download --mirror http://127.0.0.1:1 KRvK --out URL", 2),
        ("seal . --out URL", 2),
        ("prefix . --out URL", 2),
        ("probe URL", 1),
        ("probe URL URL", 1),
        ("report URL", 1),
    ] {
        let words = words.replace("URL", address);
        let run = finish(command(BINARY).current_dir(&folder).args(words.split(' ')), b"");
        assert!(
            run.code == Some(code) && !format!("{run:?}").contains("hunter"),
            "{words}: {run:?}"
        );
    }
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
}

#[test]
fn doctor_says_what_it_cannot_examine_and_what_is_missing() {
    let (mirror, empty) = (Mirror::of(&generated_tables()), TempDir::new().unwrap());
    let flags = ["doctor", "--standard", &mirror.address, "--checksums", text(empty.path())];
    let doctor = finish(command(BINARY).env("NO_PROXY", "*").args(flags), b"");
    assert!(doctor.stdout.contains("10 tables have remote files"), "{doctor:?}");
    assert!(doctor.stdout.contains("FAULT   checksums    missing for"), "{doctor:?}");
}

#[test]
fn a_reload_finds_new_tables_and_a_failed_one_changes_nothing() {
    let folder = folder_with("KQvK");
    let mirror = Mirror::of(folder.path());
    let mut server = serve_from(&["--standard", &mirror.address]);
    assert_eq!(server.probe(ROOK).json()["category"], "unknown");
    copy_tables("KRvK", folder.path());
    server.signal(Signal::HUP);
    server.wait_for("reloaded: serving 4 table files");
    mirror.change(|asked, reply| reply.status = if asked.is_read() { 206 } else { 403 });
    server.signal(Signal::HUP);
    server.wait_for("cannot reload");
    assert_eq!(server.probe(ROOK).json()["category"], "win");
}

#[test]
fn the_disk_cache_outlives_a_kill_and_the_mirror() {
    let (mirror, cache) = (Mirror::of(&generated_tables()), TempDir::new().unwrap());
    let flags = ["--standard", &mirror.address, "--disk-cache", text(cache.path())];
    let mut server = serve_from(&flags);
    let right = server.probe(QUEEN).body;
    let second = finish(probe().args(flags).arg(QUEEN), b"");
    assert_eq!(second.code, Some(1));
    assert!(second.stderr.contains("another process is using it"), "{second:?}");

    let segments =
        |path: &str| fs::metadata(generated_tables().join(path)).unwrap().len().div_ceil(8192);
    let bytes = 8192 * (segments("KQvK.rtbw") + segments("KQvK.rtbz"));
    eventually(|| server.metric("syzring_disk_cache_bytes") == bytes as f64);
    server.signal(Signal::KILL);
    assert_eq!(server.exit_code(), None);
    mirror.go_down();
    let server = serve_from(&flags);
    assert!(server.log.contains("its last listing is used"), "{}", server.log);
    assert_eq!((server.probe(QUEEN).body, server.probe(ROOK).status), (right, 503));
}

#[test]
fn probe_leaves_its_reads_in_the_cache_and_a_full_disk_does_no_harm() {
    let (mirror, cache) = (Mirror::of(&generated_tables()), TempDir::new().unwrap());
    let flags = ["--standard", &mirror.address, "--disk-cache", text(cache.path()), PAWN];
    let right = finish(probe().arg(PAWN), b"").stdout;

    let mut limited = command("sh");
    limited.args([
        "-c",
        "trap '' XFSZ; ulimit -f 20; NO_PROXY='*' exec \"$@\"",
        "sh",
        BINARY,
        "probe",
    ]);
    let full = finish(limited.args(flags), b"");
    assert_eq!(full.stdout, right);
    assert!(full.stderr.contains("cannot write to the disk cache"), "{full:?}");

    assert_eq!(finish(probe().args(flags), b"").stdout, right);
    mirror.go_down();
    let offline = finish(probe().args(flags).arg("--trace"), b"");
    assert_eq!(offline.stdout, right);
    assert!(offline.stderr.contains("  disk cache"), "{offline:?}");
}
