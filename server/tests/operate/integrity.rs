//! `verify`, `seal` and `--checksums`.

use std::{
    fs,
    os::unix::fs::symlink,
    process::{Command, Stdio},
    thread,
    time::Duration,
};

use rustix::fs::{CWD, Mode, mkfifoat};
use tempfile::TempDir;

use crate::{
    harness::{QUEEN, ROOK, copy_tables, eventually, folder_with},
    support::*,
};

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
fn a_fifo_or_a_device_is_no_state_file() {
    let folder = folder_with("KRvK");
    // A device that reads as empty would be replaced by the first save. Here only the link would.
    symlink("/dev/null", folder.path().join("device")).unwrap();
    mkfifoat(CWD, folder.path().join("fifo"), Mode::RWXU).unwrap();
    for state in ["device", "fifo"] {
        for start in ["verify . --state", "--standard . --bind 127.0.0.1:0 --scrub --scrub-state"] {
            let finished = run(&folder, &format!("{start} {state}"), 1);
            assert!(finished.stderr.contains("not a regular file"), "{finished:#?}");
        }
    }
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

    // Only a run that goes on is misled by a wrong digest of what has been read.
    let mut misleading = fs::read_to_string(&state).unwrap();
    let digest = misleading.find("\"digests\":\"").unwrap() + 11;
    misleading.replace_range(digest..digest + 16, &"0".repeat(16));
    fs::write(folder.path().join("misleading"), misleading).unwrap();
    let report = run_json(&folder, "verify . --state misleading", 1);
    assert_eq!(with_status(&report, "failed"), ["KRvK.rtbw"]);
    run(&folder, "verify . --state state", 0);
    assert!(!state.exists());
}

#[test]
fn a_table_that_was_repaired_during_an_interruption_is_read_from_its_start() {
    for (arguments, state) in
        [("verify t --state state", "state"), ("seal t --out .", "KRvK.rtbw.crc.state")]
    {
        let folder = TempDir::new().unwrap();
        let at = |name| folder.path().join(name);
        long_table(&at("t"), 64);
        long_table(&at("good"), 64);
        flip_bit(at("t/KRvK.rtbw"), 1 << 20);
        kill_when(command(&folder, arguments), || has_checkpoint(&at(state)));
        rename_over(at("good/KRvK.rtbw"), at("t/KRvK.rtbw"));
        run(&folder, arguments, 0);
    }
}

#[test]
fn verify_skips_no_table_that_was_replaced_or_has_a_list_to_match() {
    let folder = folder_with("KQvK");
    let at = |name| folder.path().join(name);
    long_table(folder.path(), 64);
    let arguments = "verify KQvK.rtbw KQvK.rtbz KRvK.rtbw --jobs 1 --state state";
    kill_when(command(&folder, arguments), || has_checkpoint(&at("state")));
    fs::copy(at("state"), at("state2")).unwrap();

    fs::write(at("list"), listed("KQvK.rtbw", b"another")).unwrap();
    let report = run_json(&folder, "verify KQvK.rtbw --state state2 --sha256 list", 1);
    assert_eq!(with_status(&report, "failed"), ["KQvK.rtbw"]);

    fs::copy(at("KQvK.rtbz"), at("copy")).unwrap();
    flip_bit(at("copy"), 1500);
    rename_over(at("copy"), at("KQvK.rtbz"));
    let report = run_json(&folder, "verify KQvK.rtbz --state state", 1);
    assert_eq!(with_status(&report, "failed"), ["KQvK.rtbz"]);
}

#[test]
fn seal_goes_on_where_it_was_killed() {
    let folder = TempDir::new().unwrap();
    let at = |name| folder.path().join(name);
    long_table(folder.path(), 64);
    run(&folder, "seal . --out whole", 0);
    kill_when(command(&folder, "seal . --out crc"), || at("crc/KRvK.rtbw.crc.state").exists());
    assert!(!at("crc/KRvK.rtbw.crc").exists());

    // Only a run that goes on keeps this mark.
    flip_bit(at("crc/KRvK.rtbw.crc.part"), 100);
    run(&folder, "seal . --out crc", 0);
    flip_bit(at("crc/KRvK.rtbw.crc"), 100);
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
fn seal_holds_sealed_tables_against_a_list_too() {
    let folder = folder_with("KRvK");
    let at = |name: &str| folder.path().join(name);
    copy_tables("KQvK.rtbw", folder.path());
    let line = |name| listed(name, &fs::read(at(name)).unwrap());
    fs::write(at("list"), ["KRvK.rtbw", "KRvK.rtbz", "KQvK.rtbw"].map(line).concat()).unwrap();
    flip_bit(at("KRvK.rtbz"), 1500);
    fs::write(at("KQvK.rtbw"), another_version("KQvK.rtbw")).unwrap();
    run(&folder, "seal . --out crc --trust", 0);

    let report = run_json(&folder, "seal . --out crc --sha256 list", 1);
    assert_eq!(with_status(&report, "failed"), ["KQvK.rtbw.crc", "KRvK.rtbz.crc"]);
    assert_eq!(with_status(&report, "up to date"), ["KRvK.rtbw.crc"]);
    assert_eq!(names_in(at("crc")).len(), 3);
}

#[test]
fn seal_reads_no_table_twice_for_one_list_across_an_interruption() {
    let folder = folder_with("KRvK");
    let at = |name: &str| folder.path().join(name);
    let line = |name| listed(name, &fs::read(at(name)).unwrap());
    fs::write(at("list"), ["KRvK.rtbw", "KRvK.rtbz"].map(line).concat()).unwrap();
    let arguments = "seal . --out . --sha256 list --jobs 1";

    // A FIFO in place of a checksum file holds the run there. The ledger is saved once a second.
    let fifos = ["KRvK.rtbw.crc", "KRvK.rtbz.crc"].map(at);
    fifos.iter().for_each(|fifo| mkfifoat(CWD, fifo, Mode::RWXU).unwrap());
    let mut child = command(&folder, arguments).stdout(Stdio::null()).spawn().unwrap();
    eventually(|| at(".syzring-seal").exists());
    thread::sleep(Duration::from_secs(2));
    fs::write(&fifos[0], "").unwrap();
    eventually(|| fs::read_to_string(at(".syzring-seal")).unwrap().contains("KRvK.rtbw"));
    child.kill().unwrap();
    child.wait().unwrap();
    fs::remove_file(&fifos[1]).unwrap();

    // From here on, a run that reads the first table cannot write its checksums.
    fs::create_dir(at("KRvK.rtbw.crc.part")).unwrap();
    run(&folder, arguments, 0);
    run(&folder, "seal . --out .", 0);
    run(&folder, arguments, 1);
}

#[test]
fn checksums_of_damage_do_not_outlive_its_repair() {
    for flags in ["", "--trust", "--sha256 list"] {
        let folder = folder_with("KRvK.rtbz");
        let at = |name| folder.path().join(name);
        fs::write(at("list"), listed("KRvK.rtbz", &fs::read(at("KRvK.rtbz")).unwrap())).unwrap();
        run(&folder, "seal . --out right", 0);
        fs::copy(at("KRvK.rtbz"), at("good")).unwrap();
        flip_bit(at("KRvK.rtbz"), 1500);
        run(&folder, "seal . --out crc --trust", 0);

        rename_over(at("good"), at("KRvK.rtbz"));
        let report = run_json(&folder, &format!("seal . --out crc {flags}"), 0);
        assert_eq!(with_status(&report, "sealed"), ["KRvK.rtbz.crc"], "{flags}");
        let right = fs::read(at("right/KRvK.rtbz.crc")).unwrap();
        assert_eq!(fs::read(at("crc/KRvK.rtbz.crc")).unwrap(), right);

        // Not even trust gives up checksums that expose a bad copy.
        flip_bit(at("KRvK.rtbz"), 1500);
        run(&folder, &format!("seal . --out crc {flags}"), 1);
        assert_eq!(fs::read(at("crc/KRvK.rtbz.crc")).unwrap(), right);
    }
}

#[test]
fn a_server_refuses_damage_since_the_seal() {
    let folder = folder_with("K");
    run(&folder, "seal KRvK.rtbw KRvK.rtbz KQvK.rtbw KQvK.rtbz --out crc", 0);
    flip_bit(folder.path().join("KRvK.rtbz"), 1500);
    let server = server(&folder, "--standard . --checksums crc");
    assert_eq!((server.probe(QUEEN).status, server.probe(ROOK).status), (200, 500));
}
