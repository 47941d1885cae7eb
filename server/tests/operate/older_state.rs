//! Older state files, which name neither inodes nor change times.
//!
//! Each says that the first chunk of a table was sound. The table is damaged there, so a run
//! passes only if it has gone on from the file.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use syzring_syzygy::table::checksum::{CHUNK_BYTES, ChunkDigest};
use tempfile::TempDir;

use crate::{mirrors::*, support::*};

const SUBJECT: &str =
    r#"{"bytes":33554448,"modified":[1700000000,0],"trailer":"TRAILER","sha256":null}"#;
const CHECKPOINT: &str = r#"{"subject":SUBJECT,"offset":16777216,"digests":"DIGEST","sha256":""}"#;

/// A folder with the damaged table, its checksums from before, and a state file.
fn folder_with_state(name: &str, state: &str) -> (TempDir, PathBuf) {
    let folder = TempDir::new().unwrap();
    let path = folder.path().canonicalize().unwrap().join("KRvK.rtbw");
    long_table(folder.path(), 2);
    run(&folder, "seal . --out before", 0);
    let table = fs::read(&path).unwrap();
    let state = (state.replace("CHECKPOINT", CHECKPOINT).replace("SUBJECT", SUBJECT))
        .replace("TRAILER", &hex::encode(&table[2 * CHUNK_BYTES..]))
        .replace("DIGEST", &hex::encode(ChunkDigest::of(&table[..CHUNK_BYTES]).0))
        .replace("PATH", path.to_str().unwrap());
    flip_bit(&path, 1 << 20);
    set_date(&path, 1_700_000_000);
    fs::write(folder.path().join(name), state).unwrap();
    (folder, path)
}

fn set_date(path: &Path, unix_seconds: u64) {
    File::open(path).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(unix_seconds)).unwrap();
}

#[test]
fn verify_goes_on_unless_the_table_has_changed_since_the_file_was_written() {
    for state in [
        r#"{"format":"syzring verify 1","state":{"intact":{"KRvK.rtbw":SUBJECT},"begun":{}}}"#,
        r#"{"format":"syzring verify 1","state":{"intact":{},"begun":{"KRvK.rtbw":CHECKPOINT}}}"#,
    ] {
        let (folder, _) = folder_with_state("state", state);
        fs::copy(folder.path().join("state"), folder.path().join("older")).unwrap();
        set_date(&folder.path().join("older"), 1_700_000_001);
        run(&folder, "verify KRvK.rtbw --state state", 0);
        run(&folder, "verify KRvK.rtbw --state older", 1);
    }
}

const DOWNLOAD: &str =
    r#"{"format":"syzring verify 1","state":{"intact":{"./KRvK.rtbw":SUBJECT},"begun":{}}}"#;

#[test]
fn download_reads_a_named_endgame_whatever_it_had_verified() {
    let (folder, _) = folder_with_state(".syzring-download", DOWNLOAD);
    let mirror = published(|_, _| {});
    let report =
        run_json(&folder, &format!("download KvKR --out . --mirror {}", mirror.address), 0);
    assert_eq!(with_status(&report, "replaced"), ["KRvK.rtbw"]);
}

#[test]
fn download_goes_on_with_what_it_had_verified_and_what_had_arrived() {
    let (folder, _) = folder_with_state(".syzring-download", DOWNLOAD);
    let (table, mirror) = (another_version("KRvK.rtbz"), published(|_, _| {}));
    fs::write(folder.path().join("KRvK.rtbz.part"), &table[..1000]).unwrap();
    run(&folder, &format!("download KPvK --out . --mirror {}", mirror.address), 0);
    assert_eq!((mirror.gets_of("KRvK.rtbw"), mirror.gets_of("KRvK.rtbz")), (vec![], vec![1000]));
    assert!(fs::read(folder.path().join("KRvK.rtbz")).unwrap() == table);
}

#[test]
fn seal_goes_on() {
    let crcs = ["2420393507"; 16].join(",");
    let state = r#"{"format":"syzring seal 1","state":{"check":CHECKPOINT,"crcs":[CRCS]}}"#;
    let (folder, _) = folder_with_state("KRvK.rtbw.crc.state", &state.replace("CRCS", &crcs));
    let whole = fs::read(folder.path().join("before/KRvK.rtbw.crc")).unwrap();
    fs::write(folder.path().join("KRvK.rtbw.crc.part"), &whole[..8192]).unwrap();
    run(&folder, "seal . --out .", 0);
    assert!(fs::read(folder.path().join("KRvK.rtbw.crc")).unwrap() == whole);
}

#[test]
fn the_scrub_goes_on_with_its_count_and_its_record() {
    let state = concat!(
        r#"{"format":"syzring scrub 1","state":{"rounds":7,"last_round_unix_seconds":1700000000,"#,
        r#""damaged":["PATH"],"path":"PATH","checkpoint":CHECKPOINT}}"#
    );
    let (folder, path) = folder_with_state("state", state);
    let tables = path.parent().unwrap().display();
    let flags = format!("--standard {tables} --scrub --scrub-state state --scrub-rate 1GiB");
    let mut server = server(&folder, &flags);
    await_log(&mut server, "ended round");
    for line in ["damaged before the restart", "offset 16777216", "round 8; damaged tables: 0"] {
        assert!(server.log.contains(line), "{line}\n{}", server.log);
    }
}
