//! What the system allows this process.

use std::fs;

use syzring_engine::{
    Backend, Catalog, Config, Tablebase,
    internals::{Files, check_backend},
};

use super::{Findings, Level};

/// Below this, connections run short even if the files do not.
const COMFORTABLE_DESCRIPTORS: u64 = 4096;

pub fn examine(mut config: Config, files: &[Files], findings: &mut Findings) {
    let wants_ring = matches!(config.io, Backend::Ring | Backend::TokioUring);
    match wants_ring.then(|| check_backend(&config)) {
        None => findings.ok("io_uring", format!("not needed with --io {}", config.io)),
        Some(Ok(())) => findings.ok("io_uring", "available"),
        Some(Err(error)) => {
            let message = format!("denied ({error}), so the server would fall back to pread");
            findings.fault("io_uring", message, format!("{}, or use --io pread", ring_remedy()));
            config.io = Backend::Pread;
        }
    }
    if let Err(error) = Tablebase::new(Catalog::new(), config) {
        findings.fault("flags", error, "see `syzring --help` under Reading");
    }
    examine_descriptors(files, findings);
}

fn ring_remedy() -> &'static str {
    let setting = fs::read_to_string("/proc/sys/kernel/io_uring_disabled");
    if setting.is_ok_and(|setting| setting.trim() != "0") {
        "run `sysctl kernel.io_uring_disabled=0`"
    } else {
        "allow io_uring_setup, io_uring_enter and io_uring_register in the container's seccomp \
         profile or the unit's SystemCallFilter"
    }
}

/// The server raises its limit to the hard one, and gives half of that to files.
fn examine_descriptors(files: &[Files], findings: &mut Findings) {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: the call touches only `limit`, which outlives it.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    let limit = limit.rlim_max;
    let count = |it: &Files| 1 + u64::from(it.prefix.is_some()) + u64::from(it.checksums.is_some());
    let files: u64 = files.iter().map(count).sum();

    let (level, effect) = if limit < 2 * files {
        (Level::Fault, "requests will wait while files are closed and opened again")
    } else if limit < COMFORTABLE_DESCRIPTORS {
        (Level::Advice, "that leaves few for connections")
    } else {
        return findings.ok("descriptors", format!("up to {limit}, for {files} files"));
    };
    let message = format!("only {limit}, for {files} files: {effect}");
    let remedy = "raise the hard limit: LimitNOFILE=65536 under systemd, --ulimit nofile=65536 \
                  under Docker";
    findings.add(level, "descriptors", message, remedy);
}
