//! `syzring doctor`. What needs real disks is in `.ci/checks/doctor`.

use std::{fs, io, os::unix::process::CommandExt};

use serde_json::Value;
use tempfile::TempDir;

use crate::{
    harness::{self, BINARY, finish, folder_with},
    support::*,
};

/// Whether this machine allows io_uring is not under test.
const DOCTOR: &str = "doctor --io pread --standard .";

/// The messages of one check at one level, a line for each.
fn findings(report: &Value, check: &str, level: &str) -> String {
    let all = report["findings"].as_array().unwrap().iter();
    let chosen = all.filter(|it| it["check"] == check && it["level"] == level);
    chosen.map(|it| it["message"].as_str().unwrap()).collect::<Vec<_>>().join("\n")
}

#[test]
fn unused_features_are_only_advice_and_the_servers_flags_are_taken() {
    let folder = folder_with("K");
    let report = run_json(&folder, &format!("{DOCTOR} --bind 127.0.0.1:0 --cache 5 --direct"), 0);
    assert_eq!(findings(&report, "scrub", "advice"), "not in use");
    assert!(findings(&report, "checksums", "ok").starts_with("every table has"));
    assert!(findings(&report, "checksums", "advice").starts_with("cannot write to /dev/null"));
    let report = run_json(&folder, &format!("{DOCTOR} --read-size 3000"), 1);
    assert_ne!(findings(&report, "flags", "fault"), "");
}

#[test]
fn the_depth_that_it_reports_is_the_servers() {
    let folder = folder_with("K");
    for (flags, start) in [("--standard .", ""), ("--standard . --in-flight 7", "7 reads")] {
        let report = run_json(&folder, &format!("doctor --io pread --bind 127.0.0.1:0 {flags}"), 0);
        let message = findings(&report, "depth", "ok");
        assert!(message.starts_with(start), "{message}");
        assert_eq!(message.contains("--in-flight"), flags.contains("--in-flight"), "{message}");

        // As in "192 reads in flight on device 253:0, for the queues of sda".
        let words: Vec<_> = message.split([' ', ',']).collect();
        let series = format!("syzring_device_depth{{device=\"{}\"}}", words[6]);
        assert_eq!(server(&folder, flags).metric(&series).to_string(), words[0]);
    }
}

#[test]
fn a_bad_setting_is_not_blamed_on_the_ring() {
    let folder = folder_with("K");
    let report = run_json(&folder, "doctor --standard . --ring-depth 0", 1);
    assert_ne!(findings(&report, "flags", "fault"), "");
    assert_eq!(findings(&report, "io_uring", "fault"), "");
}

#[test]
fn an_empty_machine_is_left_empty() {
    let home = TempDir::new().unwrap();
    let finished =
        finish(command(&home, "doctor --io pread").env("XDG_DATA_HOME", home.path()), b"");
    assert!(
        finished.code == Some(0) && finished.stdout.contains("syzring download"),
        "{finished:#?}"
    );
    assert!(names_in(&home).is_empty());
}

#[test]
fn a_chosen_subset_is_only_advice() {
    let folder = folder_with("KPvK");
    let report = run_json(&folder, DOCTOR, 0);
    let advice = findings(&report, "tables", "advice");
    assert!(advice.contains("KQvK.rtbw") && advice.contains("KQvK.rtbz"), "{advice}");
}

#[test]
fn damage_and_a_dtz_table_without_its_wdl_table_are_faults() {
    let folder = folder_with("K");
    fs::remove_file(folder.path().join("KPvK.rtbz")).unwrap();
    assert!(findings(&run_json(&folder, DOCTOR, 0), "tables", "advice").contains("KPvK.rtbz"));

    fs::remove_file(folder.path().join("KQvK.rtbw")).unwrap();
    fs::write(folder.path().join("KRvK.rtbz"), [0; 100]).unwrap();
    fs::write(folder.path().join("KNvK.rtbz"), [0; 80]).unwrap();
    let report = run_json(&folder, &format!("{DOCTOR} --atomic absent"), 1);
    let faults = findings(&report, "tables", "fault");
    for fault in ["missing KQvK.rtbw", "KRvK.rtbz is truncated", "KNvK.rtbz: damaged", "absent"] {
        assert!(faults.contains(fault), "{fault}\n{faults}");
    }
}

#[test]
fn stale_damaged_and_missing_companions_are_told_apart() {
    let folder = folder_with("K");
    let at = |name| folder.path().join(name);
    run(&folder, "prefix . --out fast", 0);
    run(&folder, "seal . --out fast", 0);
    fs::write(at("KRvK.rtbz"), another_version("KRvK.rtbz")).unwrap();
    flip_bit(at("fast/KRvK.rtbz.prefix"), 20);
    flip_bit(at("fast/KQvK.rtbw.crc"), 65);
    fs::remove_file(at("fast/KNvK.rtbw.crc")).unwrap();
    fs::remove_file(at("fast/KBvK.rtbw.prefix")).unwrap();
    fs::write(at("fast/KPvK.rtbw.prefix"), &fs::read(at("KPvK.rtbw")).unwrap()[..64]).unwrap();

    let report = run_json(&folder, &format!("{DOCTOR} --hot-prefix fast --checksums fast"), 1);
    for (check, level, message) in [
        ("prefixes", "fault", "KRvK.rtbz.prefix: stale"),
        ("prefixes", "ok", "8 of 10"),
        ("checksums", "fault", "KRvK.rtbz.crc: made from another version"),
        ("checksums", "fault", "KQvK.rtbw.crc: damaged"),
        ("checksums", "fault", "missing for KNvK.rtbw"),
        ("checksums", "ok", "7 of 10"),
    ] {
        assert!(findings(&report, check, level).contains(message), "{message}\n{report:#}");
    }
}

#[test]
fn too_few_descriptors_are_noticed() {
    let folder = folder_with("K");
    for (limit, code, line) in [(18, 1, "FAULT   descriptors"), (500, 0, "advice  descriptors")] {
        let mut shell = harness::command("sh");
        shell
            .current_dir(&folder)
            .arg("-c")
            .arg(format!("ulimit -n {limit}; exec \"$0\" {DOCTOR}"));
        let finished = finish(shell.arg(BINARY), b"");
        assert!(finished.code == Some(code) && finished.stdout.contains(line), "{finished:#?}");
    }
}

#[test]
fn what_stops_the_server_is_a_fault() {
    let folder = folder_with("K");
    let before = names_in(&folder);
    for flags in [
        "--bind 203.0.113.77:9000",
        "--bind unix:absent/socket",
        "--bind unix:KQvK.rtbw",
        "--bind 127.0.0.1:9123 --monitoring-bind 127.0.0.1:9123",
        "--bind 127.0.0.1:0 --monitoring-bind unix:absent/socket",
        "--bind 127.0.0.1:0 --access-log absent/log",
        "--bind 127.0.0.1:0 --op1-endpoint ftp://127.0.0.1",
        "--bind 127.0.0.1:0 --prophet absent",
        "--bind 127.0.0.1:0 --scrub --scrub-state KQvK.rtbw/state",
        "--bind 127.0.0.1:0 --scrub --scrub-state KQvK.rtbw",
        "--bind 127.0.0.1:0 --block-cache 1000000TiB",
        "--bind 127.0.0.1:0 --in-flight 0",
    ] {
        run(&folder, &format!("{DOCTOR} {flags}"), 1);
        run(&folder, &format!("--standard . {flags}"), 1);
    }
    run(
        &folder,
        &format!("{DOCTOR} --bind unix:socket --access-log log --scrub --scrub-state a/b"),
        0,
    );
    assert_eq!(names_in(&folder), before);

    let unwritable = folder.path().join("KQvK.rtbw");
    for arguments in ["doctor --io pread", "--bind 127.0.0.1:0"] {
        let finished = finish(command(&folder, arguments).env("XDG_DATA_HOME", &unwritable), b"");
        assert_eq!(finished.code, Some(1), "{finished:#?}");
    }
}

#[test]
fn an_address_in_use_is_only_advice() {
    let folder = folder_with("K");
    let running = server(&folder, "--standard .");
    let report = run_json(&folder, &format!("{DOCTOR} --bind {}", running.address), 0);
    assert!(findings(&report, "flags", "advice").contains("in use"), "{report:#}");
}

#[test]
fn too_many_threads_for_the_descriptors_are_a_fault() {
    let folder = folder_with("K");
    let limited = |limit, arguments| {
        let mut shell = harness::command("sh");
        let flags = "--threads 6 --bind 127.0.0.1:0 --access-log log --scrub --scrub-state state";
        let script = format!("ulimit -n {limit}; exec \"$0\" {arguments} {flags}");
        shell.current_dir(&folder).args(["-c", &script, BINARY]);
        shell
    };
    let passes = |&limit: &u32| finish(&mut limited(limit, DOCTOR), b"").code == Some(0);
    let least = (30..100).find(passes).unwrap();
    assert!(least > 30);
    let server = harness::Server::start(&mut limited(least, "--io pread --standard ."));
    assert_eq!(server.probe(harness::QUEEN).status, 200);
}

/// Makes `io_uring_setup` fail in this process, as container runtimes do.
fn deny_ring() -> io::Result<()> {
    use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_LD, BPF_RET};
    let step = |code: u32, jf, k| libc::sock_filter { code: code as u16, jt: 0, jf, k };
    let mut filter = [
        step(BPF_LD | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ, 1, libc::SYS_io_uring_setup as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32),
        step(BPF_RET, 0, libc::SECCOMP_RET_ALLOW),
    ];
    let program = libc::sock_fprog { len: filter.len() as u16, filter: filter.as_mut_ptr() };
    // SAFETY: the kernel copies the program, which outlives the call.
    let failed = unsafe {
        libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1_usize, 0_usize, 0_usize, 0_usize) != 0
            || libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER as usize, &program) != 0
    };
    if failed { Err(io::Error::last_os_error()) } else { Ok(()) }
}

#[test]
fn a_denied_ring_is_a_fault_only_where_it_is_needed() {
    let folder = folder_with("K");
    for (io, code, line) in [("ring", 1, "FAULT   io_uring"), ("pread", 0, "ok      io_uring")] {
        let mut doctor = command(&folder, &format!("doctor --standard . --io {io}"));
        // SAFETY: `deny_ring` makes only async-signal-safe calls.
        let finished = finish(unsafe { doctor.pre_exec(deny_ring) }, b"");
        assert!(finished.code == Some(code) && finished.stdout.contains(line), "{finished:#?}");
    }
}
