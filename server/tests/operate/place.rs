//! `syzring place`, and the server that takes its result.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, SystemTime},
};

use serde_json::Value;
use syzring_engine::TableName;
use syzring_files::catalog::inspect::index_ends;
use syzring_syzygy::table::checksum::CHUNK_BYTES;
use tempfile::TempDir;

use crate::{
    harness::{PAWN, PROMOTION, QUEEN, eventually, folder_with},
    made_up::six_piece_tables,
    support::*,
};

const PLACE: &str = "place . --flash fast";

/// Two tables of one size, with a budget that has room for one of them and the other's index.
fn rivals() -> (TempDir, u64) {
    let folder = six_piece_tables(&["KQRvKBN", "KQNvKRB"]);
    let bytes = folder.path().join("KQRvKBN.rtbw").metadata().unwrap().len();
    (folder, bytes + bytes / 2)
}

/// Names the files, and tells each from its successor.
fn files_in(folder: &Path) -> Vec<(String, u64, u64)> {
    let identity = |name: String| {
        let file = folder.join(&name).metadata().unwrap();
        (name, file.ino(), file.len())
    };
    names_in(folder).into_iter().map(identity).collect()
}

fn plan(report: &Value, field: &str) -> f64 {
    report["plan"][field].as_f64().unwrap()
}

#[test]
fn what_is_wholly_on_flash_is_never_read_from_its_table() {
    let folder = folder_with("K");
    let at = |name: &str| folder.path().join(name);
    let answers = |flags| {
        let server = server(&folder, flags);
        [QUEEN, PAWN, PROMOTION].map(|fen| server.probe(fen).json())
    };
    let (right, tables) = (answers("--standard ."), names_in(&folder));
    let report = run_json(&folder, &format!("{PLACE} --budget 1G"), 0);
    assert!(with_status(&report, "written").len() == 10 && plan(&report, "no_hard_disk") > 0.999);
    for table in tables {
        let mut bytes = fs::read(at(&table)).unwrap();
        assert!(fs::read(at(&format!("fast/{table}.prefix"))).unwrap() == bytes);
        let embedded_checksum = bytes.len() - 16;
        bytes[..embedded_checksum].fill(0);
        fs::write(at(&table), bytes).unwrap();
    }
    assert_eq!(answers("--standard . --flash fast"), right);
    let probed = run(&folder, "probe --standard . --flash fast 8/8/8/8/8/4k3/8/5K1Q w", 0);
    assert!(probed.stdout.contains("win, DTZ"), "{probed:#?}");
}

#[test]
fn a_dry_run_foretells_the_plan_and_the_budget_counts_the_checksum_files() {
    let (folder, budget) = rivals();
    let fast = folder.path().join("fast");
    fs::write(folder.path().join("traffic"), "KQRvKBN 3\nKQNvKRB 1").unwrap();
    let place = |budget, flags| {
        run_json(&folder, &format!("{PLACE} --traffic traffic --budget {budget} {flags}"), 0)
    };
    let foretold = place(budget, "--dry-run");
    assert!(!fast.exists());
    assert_eq!(with_status(&foretold, "whole"), ["KQRvKBN.rtbw.prefix"]);
    assert_eq!(with_status(&foretold, "index"), ["KQNvKRB.rtbw.prefix"]);
    let shares = ["no_hard_disk", "one_read", "more_reads"].map(|it| plan(&foretold, it));
    assert_eq!(shares, [0.75, 0.25, 0.0]);

    assert_eq!(place(budget, "")["plan"], foretold["plan"]);
    let bytes: u64 = sizes_in(&fast).iter().sum();
    assert_eq!((names_in(&fast).len(), bytes as f64), (4, plan(&foretold, "planned_bytes")));
    place(bytes - 1, "--trust");
    assert!(sizes_in(&fast).iter().sum::<u64>() < bytes);
    assert!(
        run(&folder, &format!("{PLACE} --budget 100"), 1)
            .stderr
            .contains("and the budget is 100 B")
    );
}

#[test]
fn a_newer_log_moves_only_what_has_changed_and_a_live_server_follows() {
    let (folder, budget) = rivals();
    let fast = folder.path().join("fast");
    let place = |requests: [usize; 2]| {
        let line = |fen| format!("::1 - - [] \"GET /standard?fen={fen}_b HTTP/1.1\" 200 9\n");
        let [first, second] = ["1k6/8/2bn4/8/8/8/8/KQ5R", "1k6/8/2br4/8/8/8/8/KQ5N"].map(line);
        fs::write(
            folder.path().join("log"),
            first.repeat(requests[0]) + &second.repeat(requests[1]),
        )
        .unwrap();
        run_json(&folder, &format!("{PLACE} --budget {budget} --traffic log"), 0)
    };
    place([9, 1]);
    let before = files_in(&fast);
    // It follows subfolders too.
    let server = server(&folder, "--standard . --flash . --cache 0");
    let prefixes = ["KQNvKRB", "KQRvKBN"]
        .map(|it| fast.canonicalize().unwrap().join(format!("{it}.rtbw.prefix")));
    // The link of a removed file ends in "(deleted)".
    let reads_the_present_files = || {
        for fen in ["7k/8/3bn3/8/8/8/8/KQR5 w", "7k/8/3br3/8/8/8/8/KQN5 w"] {
            assert_eq!(server.probe(fen).status, 200);
        }
        open_files(&server, ".prefix") == prefixes
    };
    eventually(reads_the_present_files);

    let report = place([10, 11]);
    assert_eq!((with_status(&report, "up to date").len(), files_in(&fast)), (2, before.clone()));
    let report = place([1, 9]);
    assert_eq!(with_status(&report, "cut"), ["KQRvKBN.rtbw.prefix"]);
    assert_eq!(with_status(&report, "written"), ["KQNvKRB.rtbw.prefix"]);
    assert_eq!(plan(&report, "seal_bytes"), 0.0);
    eventually(reads_the_present_files);
}

#[test]
fn a_damaged_table_is_not_copied_and_a_damaged_copy_is_written_again() {
    let (folder, _) = rivals();
    let at = |name| folder.path().join(name);
    let place = |code| run_json(&folder, &format!("{PLACE} --budget 1G"), code);
    flip_bit(at("KQRvKBN.rtbw"), 900_000);
    assert_eq!(with_status(&place(1), "failed"), ["KQRvKBN.rtbw.prefix"]);
    assert_eq!(names_in(at("fast")), ["KQNvKRB.rtbw.crc", "KQNvKRB.rtbw.prefix"]);

    flip_bit(at("KQRvKBN.rtbw"), 900_000);
    flip_bit(at("fast/KQNvKRB.rtbw.prefix"), 900_000);
    assert_eq!(with_status(&place(0), "written").len(), 2);
    assert!(
        fs::read(at("fast/KQNvKRB.rtbw.prefix")).unwrap() == fs::read(at("KQNvKRB.rtbw")).unwrap()
    );
}

/// Damages a sealed table as a disk does, so that no date shows it.
fn rot(folder: &Path, checksums: &str, offset: u64) {
    flip_bit(folder.join("KQRvKBN.rtbw"), offset);
    let later = SystemTime::now() + Duration::from_secs(3600);
    fs::File::open(folder.join(checksums)).unwrap().set_modified(later).unwrap();
}

#[test]
fn a_checksum_file_that_is_at_hand_spares_the_pass_and_ends_the_copy_where_rot_begins() {
    let folder = six_piece_tables(&["KQRvKBN"]);
    run(&folder, "seal . --out .", 0);
    rot(folder.path(), "KQRvKBN.rtbw.crc", 900_000);
    let report = run_json(&folder, &format!("{PLACE} --budget 1G"), 1);
    let error = report["files"][0]["error"].as_str().unwrap();
    assert!(plan(&report, "seal_bytes") == 0.0 && error.contains("offset 892928"), "{report}");
    assert_eq!(sizes_in(&folder.path().join("fast"))[1..], [892_928]);
    run(&folder, "place . --flash trusted --budget 1G --trust", 1);
    assert_eq!(sizes_in(&folder.path().join("trusted")), [892_928]);
}

#[test]
fn the_only_good_copy_of_a_page_outlives_every_change_of_its_prefix() {
    let folder = six_piece_tables(&["KQRvKBN"]);
    let at = |name| folder.path().join(name);
    let (right, prefix) = (fs::read(at("KQRvKBN.rtbw")).unwrap(), at("fast/KQRvKBN.rtbw.prefix"));
    let place = |budget, status| {
        let report = run_json(&folder, &format!("{PLACE} --budget {budget}"), 0);
        let copy = fs::read(&prefix).unwrap();
        assert!(with_status(&report, status).len() == 1 && right.starts_with(&copy), "{report}");
    };
    place(right.len() / 2, "written");
    rot(folder.path(), "fast/KQRvKBN.rtbw.crc", 20_000);
    place(2 * right.len(), "written");
    flip_bit(&prefix, 900_000);
    place(2 * right.len(), "written");
    place(right.len() / 2, "cut");
}

#[test]
fn another_programs_prefix_is_kept_and_checked_to_its_end() {
    let folder = six_piece_tables(&["KQRvKBN"]);
    let (table, prefix) =
        (folder.path().join("KQRvKBN.rtbw"), folder.path().join("KQRvKBN.rtbw.prefix"));
    let name = TableName::from_file_name("KQRvKBN.rtbw").unwrap();
    let [_, end] = index_ends(name, &fs::File::open(&table).unwrap()).unwrap();
    let index = &fs::read(table).unwrap()[..end as usize];
    fs::write(&prefix, index).unwrap();
    for status in ["up to date", "written"] {
        let report = run_json(&folder, &format!("place . --flash . --budget {}", 2 * end), 0);
        assert!(with_status(&report, status).len() == 1 && fs::read(&prefix).unwrap() == index);
        flip_bit(&prefix, end - 1);
    }
}

#[test]
fn a_killed_run_leaves_only_sound_files_and_the_next_goes_on() {
    let folder = TempDir::new().unwrap();
    let at = |name| folder.path().join(name);
    let (arguments, unfinished) =
        (format!("{PLACE} --budget 1G"), at("fast/KRvK.rtbw.prefix.part"));
    long_table(folder.path(), 3);
    for is_spoilt in [false, true] {
        kill_when(command(&folder, &arguments), || {
            unfinished.metadata().is_ok_and(|it| it.len() >= CHUNK_BYTES as u64)
        });
        assert_eq!(names_in(at("fast"))[1..], ["KRvK.rtbw.crc", "KRvK.rtbw.prefix.part"]);
        // A second name would be refused, so an open file tells whether it was taken up.
        let begun = fs::File::open(&unfinished).unwrap();
        if is_spoilt {
            flip_bit(&unfinished, 5_000_000);
        }
        run(&folder, &arguments, 0);
        assert_eq!(begun.metadata().unwrap().nlink(), u64::from(!is_spoilt));
        assert!(
            fs::read(at("fast/KRvK.rtbw.prefix")).unwrap() == fs::read(at("KRvK.rtbw")).unwrap()
        );
        fs::remove_file(at("fast/KRvK.rtbw.prefix")).unwrap();
    }
}

#[test]
fn two_runs_do_not_work_on_one_folder_at_once() {
    let folder = folder_with("KR");
    fs::create_dir(folder.path().join("fast")).unwrap();
    let claim = fs::File::create(folder.path().join("fast/.syzring-place.part")).unwrap();
    claim.lock().unwrap();
    assert!(run(&folder, PLACE, 1).stderr.contains("another process"));
    drop(claim);
    run(&folder, PLACE, 0);
    assert_eq!(names_in(folder.path().join("fast")).len(), 4);
}

#[test]
fn a_list_of_folders_and_traffic_for_other_tables_are_refused() {
    let folder = folder_with("KR");
    assert!(run(&folder, "place . --flash a:b", 1).stderr.contains("one folder"));
    let finished = run(&folder, &format!("{PLACE} --traffic KQPvKQ"), 1);
    assert!(finished.stderr.contains("none of these tables") && names_in(&folder).len() == 2);
}

#[test]
fn place_takes_its_folders_and_its_budget_from_the_settings() {
    let (folder, budget) = rivals();
    let path = folder.path().display();
    let settings = format!(
        "standard = ['{path}']\nflash = '{path}/fast'\nbudget = {budget}\ntraffic = 'KQNvKRB'\nscrub = true"
    );
    fs::write(folder.path().join("settings"), settings).unwrap();
    let report = run_json(&folder, "place --config settings --dry-run", 0);
    assert_eq!(with_status(&report, "whole"), ["KQNvKRB.rtbw.prefix"]);
}
