//! What the system allows this process.

use std::fs::{self, File};

use syzring_engine::{Backend, Config};
use syzring_files::catalog::Files;
use syzring_positions::abridged;

use super::findings::{Findings, Level};

/// Below this, connections run short even if the files do not.
const COMFORTABLE_DESCRIPTORS: usize = 4096;

pub fn examine(
    config: &mut Config,
    files: &[Files],
    max_descriptors: usize,
    findings: &mut Findings,
) {
    // A bad setting would fail the trial of the ring too. Leave it to the rehearsal to report.
    if config.check().is_ok() {
        examine_ring(config, findings);
    }
    if config.peek && !config.direct {
        examine_page_cache(config, files, findings);
    }
    examine_descriptors(files, max_descriptors, findings);
}

/// Tries io_uring if the flags ask for it. If it is unusable, `config` falls back to `pread` as the
/// server's would, so that the rehearsal tests the back end that would really run.
fn examine_ring(config: &mut Config, findings: &mut Findings) {
    if !matches!(config.io, Backend::Ring | Backend::TokioUring) {
        return findings.ok("io_uring", format!("not needed with --io {}", config.io));
    }
    match config.check_backend() {
        Ok(()) => findings.ok("io_uring", "a trial read woke its sleeping thread"),
        Err(error) => {
            let message = format!("unusable ({error}), so the server would fall back to pread");
            findings.fault("io_uring", message, format!("{}, or use --io pread", ring_remedy()));
            config.io = Backend::Pread;
        }
    }
}

fn examine_page_cache(config: &Config, files: &[Files], findings: &mut Findings) {
    let paths = files.iter().map(|files| &files.table.path);
    let hidden = paths.filter(|path| File::open(path).is_ok_and(|file| !config.can_peek(&file)));
    let hidden: Vec<_> = hidden.map(|path| path.display()).collect();
    if !hidden.is_empty() {
        let message = format!(
            "the kernel will not say what it has cached of {}, so those bytes queue with the rest",
            abridged(&hidden)
        );
        let remedy = "let the server's user own the tables, or give the memory to --block-cache";
        findings.advice("page-cache", message, remedy);
    }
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

/// The server raises its limit to the hard one, and gives about half of that to files.
fn examine_descriptors(files: &[Files], limit: usize, findings: &mut Findings) {
    let count = |it: &Files| 1 + it.prefix.iter().chain(&it.checksums).count();
    let files: usize = files.iter().map(count).sum();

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
