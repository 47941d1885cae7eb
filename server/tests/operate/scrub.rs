//! `--scrub`.

use std::fs;

use serde_json::Value;
use tempfile::TempDir;

use crate::{
    harness::{Server, copy_tables, eventually, folder_with},
    support::*,
};

const SCRUB: &str = "--scrub --scrub-state state";

/// Waits until a round has begun and ended, and returns the number of damaged tables.
fn damaged_after_a_round(server: &Server) -> f64 {
    let rounds = || server.metric("syzring_scrub_rounds_total");
    let before = rounds();
    eventually(|| rounds() >= before + 2.0);
    server.metric("syzring_scrub_damaged_tables")
}

#[test]
fn the_scrub_finds_damage_remembers_it_and_sees_it_mended() {
    const FLAGS: &str = "--standard . --scrub --scrub-state state/scrub.json";
    let folder = folder_with("KRvK");
    let mut first = server(&folder, FLAGS);
    flip_bit(folder.path().join("KRvK.rtbz"), 1500);
    await_log(&mut first, "the scrub found a fault: damaged");
    assert!(first.log.contains("/KRvK.rtbz"), "{}", first.log);
    drop(first);
    assert!(run(&folder, &format!("doctor {FLAGS}"), 1).stdout.contains("failed its last check"));

    let mut second = server(&folder, FLAGS);
    flip_bit(folder.path().join("KRvK.rtbz"), 1500);
    await_log(&mut second, "intact again");
    assert!(second.log.contains("damaged before the restart"), "{}", second.log);
}

#[test]
fn the_scrub_goes_on_after_a_restart_unless_the_table_was_repaired() {
    for repaired in [false, true] {
        let folder = TempDir::new().unwrap();
        let at = |name| folder.path().join(name);
        long_table(&at("t"), 64);
        if repaired {
            flip_bit(at("t/KRvK.rtbw"), 1 << 20);
        }
        let first = server(&folder, &format!("--standard t {SCRUB} --scrub-rate 16MiB"));
        eventually(|| has_checkpoint(&at("state")));
        drop(first);
        if repaired {
            long_table(&at("good"), 64);
            rename_over(at("good/KRvK.rtbw"), at("t/KRvK.rtbw"));
        }

        let mut second = server(&folder, &format!("--standard t {SCRUB} --scrub-rate 100GiB/s"));
        await_log(&mut second, "ended round");
        assert_eq!(second.log.contains("the scrub goes on at offset"), !repaired, "{}", second.log);
        assert!(second.log.contains("round 1; damaged tables: 0"), "{}", second.log);
    }
}

#[test]
fn a_repair_during_a_round_is_no_fault_and_is_noticed_in_that_round() {
    let folder = TempDir::new().unwrap();
    let at = |name| folder.path().join(name);
    for tables in ["t", "good"] {
        copy_tables("KQvK.rtbz", &at(tables));
        long_table(&at(tables), 6);
    }
    flip_bit(at("t/KQvK.rtbz"), 1500);
    flip_bit(at("t/KRvK.rtbw"), 1 << 20);
    let mut server = server(&folder, &format!("--standard t {SCRUB} --scrub-rate 16MiB"));

    // The scrub has passed the first table, and is within the second.
    eventually(|| has_checkpoint(&at("state")));
    rename_over(at("good/KQvK.rtbz"), at("t/KQvK.rtbz"));
    rename_over(at("good/KRvK.rtbw"), at("t/KRvK.rtbw"));
    await_log(&mut server, "ended round");
    assert!(server.log.contains("round 1; damaged tables: 0"), "{}", server.log);
    assert_eq!(server.log.matches("found a fault").count(), 1, "{}", server.log);
}

#[test]
fn a_repaired_table_does_not_wait_for_its_turn() {
    let folder = TempDir::new().unwrap();
    let at = |name| folder.path().join(name);
    copy_tables("KRvK.rtbz", &at("t/z"));
    copy_tables("KRvK.rtbz", &at("good"));
    flip_bit(at("t/z/KRvK.rtbz"), 1500);
    let mut first = server(&folder, &format!("--standard t {SCRUB}"));
    await_log(&mut first, "ended round");
    drop(first);

    // The round now starts with a small table, and then has one that takes hours.
    rename_over(at("good/KRvK.rtbz"), at("t/z/KRvK.rtbz"));
    copy_tables("KQvK.rtbz", &at("t"));
    long_table(&at("t"), 64);
    let mut state: Value = serde_json::from_slice(&fs::read(at("state")).unwrap()).unwrap();
    state["state"]["path"] = "".into();
    fs::write(at("state"), state.to_string()).unwrap();
    let mut second = server(&folder, &format!("--standard t {SCRUB} --scrub-rate 64KiB"));
    await_log(&mut second, "intact again");
}

#[test]
fn damage_stays_on_record_while_its_disk_is_away() {
    // The disk is one of two folders, or is mounted within the only one.
    for folders in ["t/a:t/b", "t"] {
        let folder = TempDir::new().unwrap();
        let at = |name| folder.path().join(name);
        copy_tables("KQvK", &at("t/a"));
        copy_tables("KRvK", &at("t/b/dtz"));
        flip_bit(at("t/b/dtz/KRvK.rtbz"), 1500);
        let mut server = server(&folder, &format!("--standard {folders} {SCRUB}"));
        await_log(&mut server, "the scrub found a fault");

        fs::rename(at("t/b/dtz"), at("away")).unwrap();
        assert_eq!(damaged_after_a_round(&server), 1.0, "{folders}");
        assert!(fs::read_to_string(at("state")).unwrap().contains("dtz/KRvK.rtbz"));

        fs::remove_file(at("away/KRvK.rtbz")).unwrap();
        fs::rename(at("away"), at("t/b/dtz")).unwrap();
        assert_eq!(damaged_after_a_round(&server), 0.0, "{folders}");
    }
}
