//! `syzring download`, against a mirror that misbehaves.

use std::{
    fs,
    io::{Read, Write},
    net::TcpListener,
    path::Path,
    thread,
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{
    harness::{copy_tables, finish},
    mirror::Mirror,
    support::*,
};

const TABLE: &str = "KRvK.rtbz";

#[track_caller]
fn download(folder: &TempDir, mirror: &Mirror, arguments: &str, code: i32) -> Value {
    run_json(folder, &format!("download --out . --mirror {} {arguments}", mirror.url), code)
}

#[track_caller]
fn assert_holds(folder: impl AsRef<Path>, count: usize) {
    let names = names_in(&folder);
    assert_eq!(names.len(), count, "{names:?}");
    for name in names {
        assert!(fs::read(folder.as_ref().join(&name)).unwrap() == another_version(&name), "{name}");
    }
}

#[test]
fn published_tables_replace_generated_ones_in_the_data_folder() {
    let (home, mirror) = (TempDir::new().unwrap(), Mirror::start(|_, _| {}));
    let folder = home.path().join("syzring/standard");
    copy_tables("KQvK", &folder);
    let mut command = command(&home, &format!("download --pieces 3 --mirror {}", mirror.url));
    let finished = finish(command.env("XDG_DATA_HOME", home.path()), b"");
    assert!(finished.stdout.contains("10 downloaded"), "{finished:#?}");
    assert_holds(folder, 10);
}

#[test]
fn a_second_run_fetches_only_what_is_missing_or_damaged() {
    let (folder, mirror) = (TempDir::new().unwrap(), Mirror::start(|_, _| {}));
    assert_eq!(
        with_status(&download(&folder, &mirror, "KPvK --dry-run", 0), "to download").len(),
        10
    );
    assert_holds(&folder, 0);
    download(&folder, &mirror, "KPvK --wdl-only", 0);
    assert_holds(&folder, 5);

    flip_bit(folder.path().join("KRvK.rtbw"), 5000);
    let report = download(&folder, &mirror, "KPvK", 0);
    assert_eq!(with_status(&report, "replaced"), ["KRvK.rtbw"]);
    assert_eq!(mirror.gets_of("KQvK.rtbw"), [0]);
    assert_holds(&folder, 10);
}

#[test]
fn cuts_do_not_use_up_the_retries_while_the_file_grows() {
    let (folder, mirror) =
        (TempDir::new().unwrap(), Mirror::start(|_, reply| reply.cut_after = 20_000));
    download(&folder, &mirror, "KRvK --retries 1", 0);
    assert_eq!(mirror.gets_of(TABLE), [0, 20_000, 40_000, 60_000]);
    assert_holds(&folder, 2);
}

#[test]
fn a_later_run_resumes_whether_or_not_the_mirror_honours_range() {
    for honours_range in [true, false] {
        let mirror = Mirror::start(move |request, reply| {
            reply.honours_range = honours_range;
            reply.cut_after = if request.repeat == 0 { 30_000 } else { usize::MAX };
        });
        let folder = TempDir::new().unwrap();
        download(&folder, &mirror, "KRvK --retries 0", 1);
        assert!(!folder.path().join(TABLE).exists());
        download(&folder, &mirror, "KRvK --retries 0", 0);
        assert_eq!(mirror.gets_of(TABLE), [0, 30_000]);
        assert_holds(&folder, 2);
    }
}

#[test]
fn a_bad_unfinished_file_is_begun_again() {
    let (folder, mirror) = (TempDir::new().unwrap(), Mirror::start(|_, _| {}));
    fs::write(folder.path().join("KRvK.rtbz.part"), [7; 1000]).unwrap();
    fs::write(folder.path().join("KRvK.rtbw.part"), [7; 200_000]).unwrap();
    download(&folder, &mirror, "KRvK", 0);
    assert_eq!((mirror.gets_of(TABLE), mirror.gets_of("KRvK.rtbw")), (vec![1000, 0], vec![0]));
    assert_holds(&folder, 2);
}

#[test]
fn a_busy_mirror_that_refuses_head_is_waited_for() {
    let mirror = Mirror::start(|request, reply| {
        reply.status =
            if request.is_get { [503, 429].get(request.repeat).copied() } else { Some(405) };
    });
    let folder = TempDir::new().unwrap();
    download(&folder, &mirror, "KRvK", 0);
    assert_holds(&folder, 2);
}

#[test]
fn what_the_mirror_lacks_or_has_wrong_fails_alone_and_leaves_no_file() {
    let mirror = Mirror::start(|request, reply| match request.name.as_str() {
        TABLE => reply.table[5000] ^= 1,
        "KQvK.rtbw" => reply.status = Some(404),
        "KQvK.rtbz" => reply.table = b"<html>Please log in</html>".to_vec(),
        "KBvK.rtbw" => reply.table = another_version("KNvK.rtbw"),
        _ => {}
    });
    let folder = TempDir::new().unwrap();
    let report = download(&folder, &mirror, "--pieces 3", 1);
    assert_eq!(with_status(&report, "failed"), ["KBvK.rtbw", "KQvK.rtbw", "KQvK.rtbz", TABLE]);
    assert_eq!(mirror.gets_of(TABLE), [0, 0]);
    fs::remove_file(folder.path().join(".syzring-download")).unwrap();
    assert_holds(&folder, 6);
}

#[test]
fn a_file_must_match_the_sha256_list() {
    let (folder, mirror) = (TempDir::new().unwrap(), Mirror::start(|_, _| {}));
    fs::write(folder.path().join("list"), format!("{}  KRvK.rtbw\n", "00".repeat(32))).unwrap();
    let report = download(&folder, &mirror, "KRvK --wdl-only --sha256 list", 1);
    assert!(report.to_string().contains("not the file in the list"), "{report}");
    assert!(!folder.path().join("KRvK.rtbw").exists());
}

#[test]
fn nothing_is_fetched_without_room_for_everything() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut stream in listener.incoming().map(Result::unwrap) {
            let _ = stream.read(&mut [0; 4096]);
            let bytes = (1_u64 << 60) + 16;
            let head =
                format!("HTTP/1.1 200 OK\r\nContent-Length: {bytes}\r\nConnection: close\r\n\r\n");
            let _ = stream.write_all(head.as_bytes());
        }
    });
    let folder = TempDir::new().unwrap();
    let finished = run(&folder, &format!("download KRvK --out . --mirror {url}"), 1);
    assert!(finished.stderr.contains("not enough free space"), "{finished:#?}");
    assert_holds(&folder, 0);
}

#[test]
fn bad_usage_and_a_dead_mirror_are_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let start =
        format!("download --out . --retries 1 --mirror http://{}", listener.local_addr().unwrap());
    thread::spawn(move || listener.incoming().for_each(drop));
    let folder = TempDir::new().unwrap();
    for (arguments, code, cause) in [
        ("", 2, "required"),
        ("--pieces 8", 2, "3..=7"),
        ("KRvR", 2, "such as KRPvKR"),
        ("--pieces 7", 1, "cannot reach the mirror"),
    ] {
        let finished = run(&folder, &format!("{start} {arguments}"), code);
        assert!(finished.stderr.contains(cause), "{finished:#?}");
    }
}
