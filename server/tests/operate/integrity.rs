//! `verify`, `seal`, `--checksums` and `--scrub`.

use std::{
    fs,
    path::Path,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use crate::{
    harness::{PATIENCE, QUEEN, ROOK, Server, copy_tables, folder_with, serve},
    support::*,
};

fn server(folder: impl AsRef<Path>, flags: &str) -> Server {
    Server::start(serve().current_dir(folder).args(flags.split(' ')))
}

#[test]
fn verify_names_each_kind_of_damage() {
    let folder = folder_with("K");
    let at = |name| folder.path().join(name);
    assert_eq!(with_status(&run_json(&folder, "verify .", 0), "intact").len(), 10);

    flip_bit(at("KPvK.rtbz"), 3000);
    fs::write(at("KPvK.rtbw"), &fs::read(at("KPvK.rtbw")).unwrap()[..1000]).unwrap();
    fs::copy(at("KQvK.rtbw"), at("KRvK.rtbw")).unwrap();
    // The server would pass over this copy, but may fall back on it.
    copy_tables("KQvK.rtbz", &at("old"));
    flip_bit(at("old/KQvK.rtbz"), 0);

    let report = run(&folder, "verify .", 1).stdout;
    for line in [
        "./KPvK.rtbz: FAILED: damaged",
        "./KPvK.rtbw: FAILED: truncated",
        "./KRvK.rtbw: FAILED: not a usable KRvK.rtbw",
        "./old/KQvK.rtbz: FAILED: damaged",
        "4 failed, 7 intact",
    ] {
        assert!(report.contains(line), "{line}\n{report}");
    }
    run(&folder, "verify KQvK.rtbz", 0);
}

#[test]
fn verify_refuses_what_has_no_tables() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("notes"), "mine").unwrap();
    for (path, cause) in [(".", "has no tables"), ("absent", "cannot read"), ("notes", "neither")] {
        assert!(run(&folder, &format!("verify {path}"), 1).stderr.contains(cause), "{path}");
    }
    copy_tables("KRvK", folder.path());
    assert!(run(&folder, "verify . --state notes", 1).stderr.contains("not a state file"));
    assert_eq!(fs::read(folder.path().join("notes")).unwrap(), b"mine");
}

#[test]
fn a_sha256_list_tells_intact_from_published() {
    let folder = folder_with("KRvK");
    let list =
        Command::new("sha256sum").args(["KRvK.rtbw", "KRvK.rtbz"]).current_dir(&folder).output();
    fs::write(folder.path().join("list"), list.unwrap().stdout).unwrap();
    run(&folder, "verify . --sha256 list", 0);

    fs::write(folder.path().join("KRvK.rtbz"), another_version("KRvK.rtbz")).unwrap();
    copy_tables("KQvK.rtbw", folder.path());
    run(&folder, "verify .", 0);
    let report = run(&folder, "seal . --sha256 list --out crc", 1).stdout;
    assert!(report.contains("not the file in the list"), "{report}");
    assert!(report.contains("list lacks KQvK.rtbw"), "{report}");
    assert_eq!(names_in(folder.path().join("crc")), ["KRvK.rtbw.crc"]);
}

#[test]
fn verify_goes_on_where_it_was_killed() {
    let folder = TempDir::new().unwrap();
    long_table(folder.path(), 64);
    let state = folder.path().join("state");
    kill_when(command(&folder, "verify . --state state"), || has_checkpoint(&state));

    // Only a run that starts over reads this byte again.
    flip_bit(folder.path().join("KRvK.rtbw"), 1 << 20);
    run(&folder, "verify . --state state", 0);
    assert!(!state.exists());
    run(&folder, "verify . --state state", 1);
}

#[test]
fn seal_goes_on_where_it_was_killed() {
    let folder = TempDir::new().unwrap();
    let at = |name| folder.path().join(name);
    long_table(folder.path(), 64);
    run(&folder, "seal . --out whole", 0);
    kill_when(command(&folder, "seal . --out crc"), || at("crc/KRvK.rtbw.crc.state").exists());
    assert!(!at("crc/KRvK.rtbw.crc").exists());

    flip_bit(at("KRvK.rtbw"), 1 << 20);
    run(&folder, "seal . --out crc", 0);
    assert_eq!(names_in(at("crc")), ["KRvK.rtbw.crc"]);
    assert!(
        fs::read(at("crc/KRvK.rtbw.crc")).unwrap() == fs::read(at("whole/KRvK.rtbw.crc")).unwrap()
    );
}

#[test]
fn seal_redoes_only_what_is_stale_or_damaged_and_seals_no_damage() {
    let folder = folder_with("K");
    let at = |name| folder.path().join(name);
    flip_bit(at("KPvK.rtbz"), 3000);
    assert_eq!(with_status(&run_json(&folder, "seal . --out crc", 1), "failed"), ["KPvK.rtbz.crc"]);
    assert_eq!(names_in(at("crc")).len(), 9);

    fs::write(at("KRvK.rtbz"), another_version("KRvK.rtbz")).unwrap();
    flip_bit(at("crc/KQvK.rtbw.crc"), 65);
    let sealed = with_status(&run_json(&folder, "seal . --out crc --trust", 0), "sealed");
    assert_eq!(sealed, ["KPvK.rtbz.crc", "KQvK.rtbw.crc", "KRvK.rtbz.crc"]);
}

#[test]
fn a_server_refuses_damage_since_the_seal_and_warns_of_the_unsealed() {
    let folder = folder_with("K");
    run(&folder, "seal KRvK.rtbw KRvK.rtbz KQvK.rtbw KQvK.rtbz --out crc", 0);
    flip_bit(folder.path().join("KRvK.rtbz"), 1500);
    let server = server(&folder, "--standard . --checksums crc");
    assert!(
        server.log.contains("no checksum file") && server.log.contains("KPvK.rtbw"),
        "{}",
        server.log
    );
    assert_eq!((server.probe(QUEEN).status, server.probe(ROOK).status), (200, 500));
}

#[test]
fn the_scrub_finds_damage_remembers_it_and_sees_it_mended() {
    const FLAGS: &str = "--standard . --scrub --scrub-state state/scrub.json";
    let folder = folder_with("KRvK");
    let mut first = server(&folder, FLAGS);
    flip_bit(folder.path().join("KRvK.rtbz"), 1500);
    if !first.log.contains("the scrub found a fault") {
        assert!(first.wait_for("the scrub found a fault: damaged").contains("KRvK.rtbz"));
    }
    drop(first);
    assert!(run(&folder, &format!("doctor {FLAGS}"), 1).stdout.contains("failed its last check"));

    let mut second = server(&folder, FLAGS);
    flip_bit(folder.path().join("KRvK.rtbz"), 1500);
    if !second.log.contains("intact again") {
        second.wait_for("intact again");
    }
    assert!(second.log.contains("damaged before the restart"), "{}", second.log);
}

#[test]
fn the_scrub_goes_on_after_a_restart() {
    let folder = TempDir::new().unwrap();
    long_table(folder.path(), 64);
    let flags = "--standard . --scrub --scrub-state state --scrub-rate";
    let (first, start) = (server(&folder, &format!("{flags} 16MiB")), Instant::now());
    while !has_checkpoint(&folder.path().join("state")) {
        assert!(start.elapsed() < PATIENCE);
        thread::sleep(Duration::from_millis(20));
    }
    drop(first);

    let mut second = server(&folder, &format!("{flags} 100GiB/s"));
    if !second.log.contains("ended round") {
        second.wait_for("ended round");
    }
    assert!(second.log.contains("the scrub goes on at offset"), "{}", second.log);
    assert!(second.log.contains("round 1; damaged tables: 0"), "{}", second.log);
}
