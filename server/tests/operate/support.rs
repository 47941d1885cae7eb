//! Runs commands, and makes and damages tables.

use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use sha2::{Digest, Sha256};
pub use syzring_fixtures::shared;
use syzring_syzygy::table::checksum::{CHUNK_BYTES, Checksum, ChunkDigest};

use crate::harness::{self, BINARY, Finished, Server, generated_tables, serve};

/// `syzring` in `folder`, with arguments that are separated by spaces.
pub fn command(folder: impl AsRef<Path>, arguments: &str) -> Command {
    let mut command = harness::command(BINARY);
    command.current_dir(folder).args(arguments.split_whitespace()).env("NO_PROXY", "*");
    command
}

#[track_caller]
pub fn run(folder: impl AsRef<Path>, arguments: &str, code: i32) -> Finished {
    let finished = harness::finish(&mut command(folder, arguments), b"");
    assert_eq!(finished.code, Some(code), "{finished:#?}");
    finished
}

#[track_caller]
pub fn run_json(folder: impl AsRef<Path>, arguments: &str, code: i32) -> Value {
    serde_json::from_str(&run(folder, &format!("{arguments} --json"), code).stdout).unwrap()
}

pub fn server(folder: impl AsRef<Path>, flags: &str) -> Server {
    Server::start(serve().current_dir(folder).args(flags.split(' ')))
}

/// Waits until the log has `text`, which may have come before the server was listening.
pub fn await_log(server: &mut Server, text: &str) {
    if !server.log.contains(text) {
        server.wait_for(text);
    }
}

/// Those of the server's open files that have `text` in their paths, sorted.
pub fn open_files(server: &Server, text: &str) -> Vec<PathBuf> {
    let descriptors = fs::read_dir(format!("/proc/{}/fd", server.process_id())).unwrap();
    let files = descriptors.filter_map(|it| fs::read_link(it.ok()?.path()).ok());
    let mut files = Vec::from_iter(files.filter(|it| it.to_string_lossy().contains(text)));
    files.sort();
    files
}

/// The names of the files that a report gives this status.
pub fn with_status(report: &Value, status: &str) -> Vec<String> {
    let files = report["files"].as_array().unwrap().iter().filter(|file| file["status"] == status);
    files.map(|file| file["file"].as_str().unwrap().rsplit('/').next().unwrap().into()).collect()
}

pub fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names: Vec<_> =
        entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

pub fn sizes_in(folder: &Path) -> Vec<u64> {
    names_in(folder).iter().map(|name| folder.join(name).metadata().unwrap().len()).collect()
}

/// The names, without the checksum files that `download` puts beside its tables.
pub fn downloads_in(folder: impl AsRef<Path>) -> Vec<String> {
    let all = names_in(folder);
    let is_seal = |name: &str| name.strip_suffix(".crc").is_some_and(|it| all.contains(&it.into()));
    all.iter().filter(|name| !is_seal(name)).cloned().collect()
}

/// Damages a file, or undoes that, and leaves its modification time alone.
pub fn flip_bit(path: impl AsRef<Path>, offset: u64) {
    let file = File::options().read(true).write(true).open(path).unwrap();
    let (modified, mut byte) = (file.metadata().unwrap().modified().unwrap(), [0]);
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[byte[0] ^ 4], offset).unwrap();
    file.set_modified(modified).unwrap();
}

/// Renames a file over another, whose date it takes, as `rsync -a` does.
pub fn rename_over(new: impl AsRef<Path>, old: impl AsRef<Path>) {
    let modified = fs::metadata(&old).unwrap().modified().unwrap();
    File::open(&new).unwrap().set_modified(modified).unwrap();
    fs::rename(new, old).unwrap();
}

/// A line of a SHA-256 list.
pub fn listed(path: &str, table: &[u8]) -> String {
    format!("{}  {path}\n", hex::encode(Sha256::digest(table)))
}

fn without_checksum(name: &str) -> Vec<u8> {
    let mut table = fs::read(generated_tables().join(name)).unwrap();
    table.truncate(table.len() - Checksum::BYTES);
    table
}

/// An intact table that is 64 KiB longer than the generated one, and does not pass for generated.
pub fn another_version(name: &str) -> Vec<u8> {
    padded(name, 1)
}

/// Differs from [`another_version`] as a table without rounding does: in its bytes alone.
pub fn unrounded_version(name: &str) -> Vec<u8> {
    padded(name, 2)
}

fn padded(name: &str, seed: u64) -> Vec<u8> {
    let mut table = without_checksum(name);
    let mut random = fastrand::Rng::with_seed(seed);
    table.extend((0..64 << 10).map(|_| random.u8(..)));
    table.extend(Checksum::of(&table).0);
    table
}

/// Writes an intact, sparse `KRvK.rtbw` of whole chunks, after which the checksum stands alone.
pub fn long_table(folder: &Path, chunks: usize) {
    let (table, mut chunk) = (without_checksum("KRvK.rtbw"), vec![0; CHUNK_BYTES]);
    let mut digests = vec![ChunkDigest::of(&chunk); chunks];
    chunk[..table.len()].copy_from_slice(&table);
    digests[0] = ChunkDigest::of(&chunk);
    fs::create_dir_all(folder).unwrap();
    let file = File::create(folder.join("KRvK.rtbw")).unwrap();
    file.write_all_at(&table, 0).unwrap();
    file.write_all_at(&Checksum::of_chunks(&digests).0, (chunks * CHUNK_BYTES) as u64).unwrap();
}

pub fn has_checkpoint(state_file: &Path) -> bool {
    fs::read_to_string(state_file).is_ok_and(|state| state.contains("\"offset\""))
}

/// Lets a command read only 64 MiB a second, so that it cannot finish unseen, and kills it when `ready`.
pub fn kill_when(mut command: Command, ready: impl Fn() -> bool) {
    let (mut child, start) = (command.stdout(Stdio::null()).spawn().unwrap(), Instant::now());
    while !ready() {
        assert_eq!(child.try_wait().unwrap(), None, "it ended first");
        let counts = fs::read_to_string(format!("/proc/{}/io", child.id())).unwrap();
        let read_bytes: f64 = counts.split_whitespace().nth(1).unwrap().parse().unwrap();
        let is_ahead = read_bytes > start.elapsed().as_secs_f64() * f64::from(64 << 20);
        let signal = if is_ahead { Signal::STOP } else { Signal::CONT };
        kill_process(Pid::from_child(&child), signal).unwrap();
        thread::sleep(Duration::from_millis(1));
    }
    child.kill().unwrap();
    child.wait().unwrap();
}
