//! `syzring download`, against a mirror that misbehaves.

use std::{
    collections::BTreeSet,
    fs,
    net::TcpListener,
    os::unix::fs::MetadataExt,
    path::Path,
    sync::{
        OnceLock,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;

use crate::{
    harness::{self, BINARY, copy_tables, finish},
    mirrors::*,
    support::*,
};

const TABLE: &str = "KRvK.rtbz";

#[track_caller]
pub fn download(folder: &TempDir, mirror: &Mirror, arguments: &str, code: i32) -> Value {
    run_json(folder, &format!("download --out . --mirror {} {arguments}", mirror.address), code)
}

#[track_caller]
pub fn assert_holds(folder: impl AsRef<Path>, count: usize) {
    let names = downloads_in(&folder);
    assert_eq!(names.len(), count, "{names:?}");
    for name in names {
        assert!(fs::read(folder.as_ref().join(&name)).unwrap() == another_version(&name), "{name}");
    }
}

#[test]
fn published_tables_replace_generated_ones_in_the_data_folder() {
    let (home, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
    let folder = home.path().join("syzring/standard");
    copy_tables("KQvK", &folder);
    let mut command = command(&home, &format!("download --pieces 3 --mirror {}", mirror.address));
    let finished = finish(command.env("XDG_DATA_HOME", home.path()), b"");
    assert!(finished.stdout.contains("10 downloaded"), "{finished:#?}");
    assert_holds(folder, 10);
}

#[test]
fn a_second_run_fetches_only_what_is_missing_or_damaged() {
    let (folder, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
    assert_eq!(
        with_status(&download(&folder, &mirror, "KPvK --dry-run", 0), "to download").len(),
        10
    );
    assert_holds(&folder, 0);
    download(&folder, &mirror, "KPvK --wdl-only", 0);
    assert_holds(&folder, 5);

    flip_bit(folder.path().join("KRvK.rtbw"), 5000);
    let report = download(&folder, &mirror, "KPvK", 0);
    assert_eq!(with_status(&report, "mended"), ["KRvK.rtbw"]);
    assert_eq!(mirror.gets_of("KQvK.rtbw"), [0]);
    assert_holds(&folder, 10);
}

#[test]
fn dependencies_can_be_skipped() {
    let (folder, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
    download(&folder, &mirror, "KvKP --no-dependencies", 0);
    assert_eq!(downloads_in(&folder), ["KPvK.rtbw", "KPvK.rtbz"]);
}

#[test]
fn all_jobs_share_the_limit_on_bandwidth() {
    const RATE: u64 = 1 << 20;
    let (folder, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
    let start = Instant::now();
    let report = download(&folder, &mirror, &format!("--pieces 3 -j 10 --limit-rate {RATE}"), 0);
    assert!(start.elapsed().as_secs_f64() >= report["bytes"].as_f64().unwrap() / RATE as f64);
    assert_holds(&folder, 10);
}

#[test]
fn thousands_of_requests_take_no_more_connections_than_there_are_jobs() {
    let mirror = Mirror::empty();
    mirror.change(|request, reply| {
        if request.path.matches('/').count() == 1 {
            *reply = Reply::of_file(request, &[0; 80]);
        }
    });
    download(&TempDir::new().unwrap(), &mirror, "--pieces 6 --dry-run --jobs 4", 0);
    let requests = mirror.requests();
    let connections = BTreeSet::from_iter(requests.iter().map(|it| it.port)).len();
    assert!(requests.len() > 3000 && connections <= 4, "{connections}");
}

#[test]
fn cuts_do_not_use_up_the_retries_while_the_file_grows() {
    let (folder, mirror) = (TempDir::new().unwrap(), published(|_, reply| reply.cut_after(20_000)));
    download(&folder, &mirror, "KRvK --retries 1", 0);
    assert_eq!(mirror.gets_of(TABLE), [0, 20_000, 40_000, 60_000]);
    assert_holds(&folder, 2);
}

#[test]
fn a_later_run_resumes_whether_or_not_the_mirror_honours_range() {
    for honours_range in [true, false] {
        let mirror = published(move |request, reply| {
            if !honours_range {
                *reply = Reply::new(200, &[], another_version(request.name()));
            }
            if request.repeat == 0 {
                reply.cut_after(30_000);
            }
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
fn a_file_that_changes_on_the_mirror_during_a_transfer_is_never_mixed_with_the_old_one() {
    let same_size = unrounded_version(TABLE);
    let shorter = fs::read(harness::generated_tables().join(TABLE)).unwrap();
    for (successor, codes) in [(same_size, &[0][..]), (shorter, &[1, 0])] {
        let (expected, is_changed) = (successor.clone(), AtomicBool::new(false));
        let mirror = published(move |request, reply| match request.name() {
            TABLE if is_changed.load(SeqCst) => *reply = Reply::of_file(request, &successor),
            TABLE if request.is_get => {
                reply.cut_after(reply.body.len() - 1000);
                is_changed.store(true, SeqCst);
            }
            _ => {}
        });
        let folder = TempDir::new().unwrap();
        for &code in codes {
            download(&folder, &mirror, "KRvK", code);
            let table = fs::read(folder.path().join(TABLE)).ok();
            assert!(table.as_ref() == (code == 0).then_some(&expected));
        }
    }
}

#[test]
fn what_was_written_before_the_disk_refused_more_is_kept() {
    let (folder, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
    let arguments = format!("KRvK --wdl-only --out . --mirror {}", mirror.address);
    // The limit on a file's size is in blocks of 512 bytes.
    let script = format!("trap '' XFSZ; ulimit -f 40; exec \"$0\" download {arguments}");
    let mut shell = harness::command("sh");
    shell.args(["-c", &script, BINARY]).current_dir(&folder).env("NO_PROXY", "*");
    let finished = finish(&mut shell, b"");
    assert!(finished.stdout.contains("cannot write ./KRvK.rtbw.part"), "{finished:#?}");
    download(&folder, &mirror, "KRvK --wdl-only", 0);
    assert_eq!(mirror.gets_of("KRvK.rtbw"), [0, 40 * 512]);
    assert_holds(&folder, 1);
}

#[test]
fn a_bad_unfinished_file_is_begun_again() {
    let (folder, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
    fs::write(folder.path().join("KRvK.rtbz.part"), [7; 1000]).unwrap();
    fs::write(folder.path().join("KRvK.rtbw.part"), [7; 200_000]).unwrap();
    download(&folder, &mirror, "KRvK", 0);
    assert_eq!((mirror.gets_of(TABLE), mirror.gets_of("KRvK.rtbw")), (vec![1000, 0], vec![0]));
    assert_holds(&folder, 2);
}

#[test]
fn a_busy_mirror_that_refuses_head_is_waited_for() {
    let mirror = published(|request, reply| match (request.is_get, request.repeat) {
        (false, _) => *reply = Reply::bare(405),
        (true, 0) => *reply = Reply::bare(503),
        (true, 1) => *reply = Reply::bare(429),
        _ => {}
    });
    let folder = TempDir::new().unwrap();
    download(&folder, &mirror, "KRvK", 0);
    assert_holds(&folder, 2);
}

#[test]
fn what_the_mirror_lacks_or_has_wrong_fails_alone_and_leaves_no_file() {
    let mirror = published(|request, reply| match request.name() {
        TABLE => reply.body[5000] ^= 1,
        "KQvK.rtbw" => *reply = Reply::bare(404),
        "KQvK.rtbz" => *reply = Reply::of_file(request, b"<html>Please log in</html>"),
        "KBvK.rtbw" => *reply = Reply::of_file(request, &another_version("KNvK.rtbw")),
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
    let (folder, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
    fs::write(folder.path().join("list"), format!("{}  KRvK.rtbw\n", "00".repeat(32))).unwrap();
    let report = download(&folder, &mirror, "KRvK --wdl-only --sha256 list", 1);
    assert!(report.to_string().contains("not the file in the list"), "{report}");
    assert!(!folder.path().join("KRvK.rtbw").exists());
    assert_eq!(mirror.gets_of("KRvK.rtbw"), [0]);
}

/// A mirror that says of every file that it has this size, and sends none of it.
fn mirror_claiming(bytes: u64) -> String {
    let mirror = Mirror::empty();
    mirror.change(move |_, reply| {
        *reply =
            Reply::new(200, &[("content-length", &bytes.to_string()), ("connection", "close")], "");
    });
    mirror.address
}

#[test]
fn nothing_is_fetched_without_room_for_everything() {
    let (folder, url) = (TempDir::new().unwrap(), mirror_claiming((1 << 60) + 16));
    let finished = run(&folder, &format!("download KRvK --out . --mirror {url}"), 1);
    assert!(finished.stderr.contains("not enough free space"), "{finished:#?}");
    assert_holds(&folder, 0);
}

#[test]
fn a_replacement_needs_room_only_for_what_has_not_arrived() {
    const ARRIVED_BYTES: u64 = 8 << 40;
    let (folder, url) = (TempDir::new().unwrap(), mirror_claiming(ARRIVED_BYTES + 16));
    let at = |name| folder.path().join(name);
    fs::write(at("KRvK.rtbw"), another_version("KRvK.rtbw")).unwrap();
    flip_bit(at("KRvK.rtbw"), 5000);
    fs::File::create(at("KRvK.rtbw.part")).unwrap().set_len(ARRIVED_BYTES).unwrap();
    let arguments = format!("download KRvK --wdl-only --retries 0 --out . --mirror {url}");
    let report = run(&folder, &arguments, 1).stdout;
    assert!(report.contains(&url) && !report.contains("free space"), "{report}");
}

#[test]
fn bad_usage_and_a_dead_mirror_are_named() {
    let (folder, mirror) = (TempDir::new().unwrap(), Mirror::empty());
    mirror.go_down();
    let start = format!("download --out . --retries 1 --mirror {}", mirror.address);
    for (arguments, code, cause) in [
        ("", 2, "required"),
        ("--pieces 8", 2, "3..=7"),
        ("KRvR", 2, "such as KRPvKR"),
        ("--pieces 7 --variant atomic", 2, "at most 6"),
        ("KRPPvKRP --variant antichess", 2, "up to 6 pieces"),
        ("KRvK --variant atomic --unrounded", 2, "only standard"),
        ("KRvK --variant chess", 2, "expected standard"),
        ("KRvK --limit-rate 0", 2, "above 0"),
        ("KRvK --traffic log", 2, "--budget"),
        ("--budget 1G --no-dependencies", 2, "--pieces"),
        ("--budget 1G --traffic absent", 1, "absent is neither a file nor"),
        ("--budget 1G --traffic -", 1, "no positions"),
        ("--budget 1G", 1, "cannot reach the mirror"),
        ("--pieces 7", 1, "cannot reach the mirror"),
    ] {
        let finished = run(&folder, &format!("{start} {arguments}"), code);
        assert!(finished.stderr.contains(cause), "{finished:#?}");
    }
}

#[test]
fn a_local_error_costs_no_bytes_that_are_already_there() {
    let (folder, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
    fs::write(folder.path().join("KRvK.rtbw.part"), another_version("KRvK.rtbw")).unwrap();
    let arguments = format!("KRvK --wdl-only --retries 0 --out . --mirror {}", mirror.address);
    let mut errors = String::new();
    // Each limit on descriptors lets the command get a step further.
    let succeeded = (4..20).any(|limit| {
        let script = format!("ulimit -n {limit}; exec \"$0\" download {arguments}");
        let mut shell = harness::command("sh");
        shell.args(["-c", &script, BINARY]).current_dir(&folder).env("NO_PROXY", "*");
        let finished = finish(&mut shell, b"");
        errors += &finished.stdout;
        finished.code == Some(0)
    });
    assert!(mirror.gets_of("KRvK.rtbw").is_empty(), "{errors}");
    assert!(succeeded && errors.contains("cannot verify ./KRvK.rtbw.part"), "{errors}");
    assert_holds(&folder, 1);
}

#[test]
fn a_failed_run_remembers_its_downloads_as_they_are_after_their_renaming() {
    let mirror = published(|request, reply| refuse_if(request.name() == TABLE, 404, reply));
    let folder = TempDir::new().unwrap();
    download(&folder, &mirror, "KRvK", 1);
    let state = fs::read(folder.path().join(".syzring-download")).unwrap();
    let state: Value = serde_json::from_slice(&state).unwrap();
    let table = folder.path().join("KRvK.rtbw").metadata().unwrap();
    let changed = serde_json::json!([table.ctime(), table.ctime_nsec()]);
    assert_eq!(state["state"]["intact"]["./KRvK.rtbw"]["changed"], changed);

    flip_bit(folder.path().join("KRvK.rtbw"), 5000);
    assert_eq!(with_status(&download(&folder, &mirror, "KRvK", 1), "mended"), ["KRvK.rtbw"]);
}

#[test]
fn an_intact_unrounded_table_is_kept_whatever_the_list_says() {
    let (folder, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
    let at = |name| folder.path().join(name);
    let mut list = ["KRvK.rtbw", TABLE].map(|name| listed(name, &another_version(name))).concat();
    fs::write(at("list"), &list).unwrap();
    for name in ["KRvK.rtbw", TABLE] {
        fs::write(at(name), unrounded_version(name)).unwrap();
    }
    let report = download(&folder, &mirror, "KRvK --sha256 list", 1);
    assert_eq!(with_status(&report, "failed"), [TABLE]);
    assert_eq!(with_status(&report, "replaced"), ["KRvK.rtbw"]);

    list += &listed("./3-4-5-dtz-nr/KRvK.rtbz", &unrounded_version(TABLE));
    fs::write(at("list"), &list).unwrap();
    assert_eq!(
        with_status(&download(&folder, &mirror, "KRvK --sha256 list", 0), "present").len(),
        2
    );
    run(&folder, "verify . --sha256 list", 0);
    assert!(fs::read(at(TABLE)).unwrap() == unrounded_version(TABLE));
}

#[test]
fn unrounded_tables_come_on_request_and_into_their_own_folder() {
    let (folder, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
    let at = |name| folder.path().join(name);
    let list = listed("KRvK.rtbw", &another_version("KRvK.rtbw"));
    fs::write(at("list"), list + &listed(TABLE, &unrounded_version(TABLE))).unwrap();
    assert!(
        download(&folder, &mirror, "KRvK --sha256 list", 1).to_string().contains("--unrounded")
    );
    download(&folder, &mirror, "KRvK", 0);
    let report = download(&folder, &mirror, "KRvK --sha256 list --unrounded", 0);
    assert_eq!(with_status(&report, "replaced"), [TABLE]);

    let moved = at("3-4-5-dtz-nr/KRvK.rtbz");
    fs::create_dir(at("3-4-5-dtz-nr")).unwrap();
    fs::rename(at(TABLE), &moved).unwrap();
    flip_bit(&moved, 5000);
    download(&folder, &mirror, "KRvK", 0);
    assert!(fs::read(moved).unwrap() == unrounded_version(TABLE));
}

#[test]
fn a_password_goes_to_the_mirror_and_nowhere_else() {
    // The other host redirects once more, to itself.
    let elsewhere = published(|request, reply| {
        if request.name() == "KPvK.rtbz" {
            *reply = Reply::new(302, &[("location", TABLE)], "");
        }
    });
    let moved = format!("{}/3-4-5-dtz/KPvK.rtbz", elsewhere.address);
    let mirror = published(move |request, reply| match request.name() {
        TABLE => *reply = Reply::new(302, &[("location", &moved)], ""),
        "KQvK.rtbw" => *reply = Reply::bare(404),
        "KQvK.rtbz" => *reply = Reply::bare(500),
        _ => reply.cut_after(50_000),
    });
    let url = mirror.address.replace("//", "//me:hunter2@");
    for (arguments, code) in [
        (url.clone(), 1),
        (format!("{url} --json"), 1),
        (format!("{url} --dry-run"), 1),
        (format!("{url}/not-there"), 1),
        (format!("{url}?query"), 2),
        (url.replace("http", "ftp"), 2),
        (url.replace("me:", "127.0.0.1:1/"), 2),
    ] {
        let arguments = format!("download KRvK KQvK --out . --retries 1 --mirror {arguments}");
        let folder = TempDir::new().unwrap();
        let finished = finish(command(&folder, &arguments).env("RUST_LOG", "trace"), b"");
        assert_eq!(finished.code, Some(code), "{finished:#?}");
        assert!(!format!("{finished:?}").contains("hunter2"), "{finished:#?}");
    }
    let sent = |to: &Mirror| {
        BTreeSet::from_iter(
            to.requests().into_iter().map(|mut it| it.headers.remove("authorization")),
        )
    };
    assert_eq!(sent(&mirror), [Some("Basic bWU6aHVudGVyMg==".to_owned())].into());
    assert_eq!(sent(&elsewhere), [None].into());
    assert!(elsewhere.requests().iter().any(|request| request.name() == TABLE));
}

#[test]
fn a_flag_for_a_local_folder_refuses_an_address_and_does_not_show_it() {
    let (folder, mirror) = (TempDir::new().unwrap(), Mirror::empty());
    let download = format!("download KRvK --mirror {} --out", mirror.address);
    for start in [&download, "seal . --out", "prefix . --out", "probe --disk-cache"] {
        let url = mirror.address.replace("//", "//me:hunter2@");
        let error = run(&folder, &format!("{start} {url}"), 2).stderr;
        let flag = start.rsplit(' ').next().unwrap();
        assert!(error.contains(&format!("{flag}: expected a folder")), "{error}");
        assert!(!error.contains("hunter2"), "{error}");
    }
}

#[test]
fn no_job_asks_anything_during_the_pause_that_the_mirror_wants() {
    for headers in [
        &[("retry-after", "1")][..],
        &[
            ("date", "Sun, 06 Nov 1994 08:49:37 GMT"),
            ("retry-after", "Sun, 06 Nov 1994 08:49:38 GMT"),
        ],
    ] {
        let refused_at = OnceLock::new();
        let mirror = published(move |_, reply| match refused_at.set(Instant::now()) {
            Ok(()) => *reply = Reply::new(429, headers, ""),
            Err(now) if now < *refused_at.get().unwrap() + Duration::from_secs(1) => {
                *reply = Reply::bare(403);
            }
            Err(_) => {}
        });
        download(&TempDir::new().unwrap(), &mirror, "--pieces 3", 0);
    }
}

#[test]
fn a_pause_too_long_to_wait_out_ends_all_requests() {
    for (at_get, pause) in
        [(false, "Tue, 31 Dec 2999 23:59:59 GMT"), (true, "99999999999999999999")]
    {
        let mirror = published(move |request, reply| {
            if request.name() == "KBvK.rtbz" && request.is_get == at_get {
                *reply = Reply::new(429, &[("retry-after", pause)], "");
            }
        });
        let report =
            download(&TempDir::new().unwrap(), &mirror, "--pieces 3 --jobs 1 --retries 1", 1);
        let last = mirror.requests().pop().unwrap();
        assert_eq!((last.name(), last.is_get, last.repeat), ("KBvK.rtbz", at_get, 0));
        assert!(report.to_string().contains("more than a day"), "{report}");
    }
}

#[test]
fn a_429_on_head_is_a_failed_try_and_no_reason_for_a_get() {
    let mirror = published(|request, reply| refuse_if(!request.is_get, 429, reply));
    let report = download(&TempDir::new().unwrap(), &mirror, "KRvK --retries 0", 1);
    assert!(report.to_string().contains("answered 429"), "{report}");
    assert!(mirror.requests().iter().all(|request| !request.is_get));
}

#[test]
fn a_proxy_is_used_or_refused_but_never_passed_by() {
    let (direct, proxied) = (published(|_, _| {}), published(|_, _| {}));
    let proxy = socks_proxy(&proxied);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let broken = listener.local_addr().unwrap();
    thread::spawn(move || listener.incoming().for_each(drop));
    for (proxy, code, cause) in [
        (format!("socks5://{proxy}"), 0, ""),
        (format!("socks5h://{proxy}"), 0, ""),
        (format!("socks5://me:hunter2@{broken}"), 1, "through the proxy 127.0.0.1"),
        (format!("http://me:hunter2@{broken}"), 1, "through the proxy 127.0.0.1"),
        (format!("socks://{proxy}"), 1, "ALL_PROXY"),
        (format!("socks9://me:hunter2@{proxy}"), 1, "ALL_PROXY"),
    ] {
        let folder = TempDir::new().unwrap();
        let arguments = format!("download KRvK --out . --retries 0 --mirror {}", direct.address);
        let finished =
            finish(command(&folder, &arguments).env_clear().env("ALL_PROXY", proxy), b"");
        assert_eq!((finished.code, direct.requests().len()), (Some(code), 0), "{finished:#?}");
        assert!(finished.stderr.contains(cause), "{finished:#?}");
        assert!(!finished.stderr.contains("hunter2"), "{finished:#?}");
    }
}

#[test]
fn each_table_gets_its_checksum_file_whether_it_was_fetched_or_present() {
    let (mirror, folder) = (published(|_, _| {}), TempDir::new().unwrap());
    let seal = || fs::read(folder.path().join("KRvK.rtbz.crc")).unwrap();
    download(&folder, &mirror, "KRvK", 0);
    let fetched = seal();
    fs::write(folder.path().join("KRvK.rtbz.crc"), "stale").unwrap();
    download(&folder, &mirror, "KRvK", 0);
    assert_eq!(seal(), fetched);
    assert_eq!(with_status(&run_json(&folder, "seal . --out .", 0), "up to date").len(), 2);
}
