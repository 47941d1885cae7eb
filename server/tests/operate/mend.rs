//! `syzring download` mends a sealed table in place.

use std::{
    fs::{self, Permissions},
    io::{BufRead, BufReader},
    ops::Range,
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{Arc, RwLock},
};

use syzring_syzygy::table::checksum::Checksum;
use tempfile::TempDir;

use crate::{
    download::download,
    harness::{self, BINARY, Finished, ROOK, Server, copy_tables, eventually, finish, serve},
    mirrors::*,
    support::*,
};

const TABLE: &str = "t/KRvK.rtbw";
const SEAL: &str = "t/KRvK.rtbw.crc";
const MIB: u64 = 1 << 20;

/// A sealed table in the folder `t`, and a mirror that has it too. It takes two chunks, and two pages
/// of its checksum file.
struct Site {
    folder: TempDir,
    mirror: Mirror,
    table: Vec<u8>,
    out: &'static str,
}

impl Site {
    fn new() -> Site {
        let mut table = another_version("KRvK.rtbw");
        let start = table.len() - Checksum::BYTES;
        table.resize(17 * MIB as usize + 4992, 0);
        fastrand::Rng::with_seed(1).fill(&mut table[start..]);
        table.extend(Checksum::of(&table).0);
        let folder = TempDir::new().unwrap();
        for name in ["t", "mirror"] {
            fs::create_dir(folder.path().join(name)).unwrap();
            fs::write(folder.path().join(name).join("KRvK.rtbw"), &table).unwrap();
        }
        run(&folder, "seal t --out t", 0);
        Site { mirror: Mirror::of(&folder.path().join("mirror")), folder, table, out: "t" }
    }

    fn at(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn end(&self) -> u64 {
        self.table.len() as u64
    }

    fn damage(&self, offsets: &[u64]) {
        offsets.iter().for_each(|&offset| flip_bit(self.at(TABLE), offset));
    }

    /// Runs the command here, with a seal folder of its own.
    fn within(&self, mut command: Command) -> Command {
        command.current_dir(&self.folder).env("XDG_CACHE_HOME", self.at("cache"));
        command.env("NO_PROXY", "*");
        command
    }

    /// The download, as the last arguments of a `wrapper`.
    fn command(&self, wrapper: &[&str], flags: &str) -> Command {
        let (out, address) = (self.out, &self.mirror.address);
        let words = format!("download KRvK --wdl-only --out {out} --mirror {address} {flags}");
        let mut command = self.within(harness::command("env"));
        command.args(wrapper).arg(BINARY).args(words.split_whitespace());
        command
    }

    fn spawn(&self) -> Child {
        self.command(&[], "").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    }

    #[track_caller]
    fn expect(&self, flags: &str, status: &str) -> Finished {
        self.expect_of(self.command(&[], flags), status)
    }

    /// Also asserts that the table is whole again, unless the status says otherwise.
    #[track_caller]
    fn expect_of(&self, mut command: Command, status: &str) -> Finished {
        let finished = finish(&mut command, b"");
        assert!(finished.stdout.contains(&format!("{TABLE}: {status}")), "{finished:#?}");
        assert_eq!(finished.code, Some(status.starts_with("FAILED").into()));
        if ["mended", "replaced", "present"].contains(&status) {
            assert_eq!(self.bad_offsets(), [0; 0]);
        }
        finished
    }

    /// The start of each segment that is not as it should be.
    fn bad_offsets(&self) -> Vec<u64> {
        let now = fs::read(self.at(TABLE)).unwrap();
        assert_eq!(now.len(), self.table.len());
        let pairs = now.chunks(8192).zip(self.table.chunks(8192)).zip((0..).step_by(8192));
        pairs.filter(|((now, then), _)| now != then).map(|(_, offset)| offset).collect()
    }

    /// What the mirror has been asked for since the last call.
    fn fetched(&self) -> Vec<Range<u64>> {
        let ranges = self.mirror.take_requests().into_iter().filter_map(|it| it.range());
        ranges.map(|range| range.start..range.end.min(self.end())).collect()
    }

    /// Holds back the reply for this offset while the lock is held for writing.
    fn gate_at(&self, offset: u64) -> Arc<RwLock<()>> {
        let gate = Arc::new(RwLock::new(()));
        let shared = Arc::clone(&gate);
        self.mirror.change(move |asked, _| {
            if asked.range().is_some_and(|range| range.start == offset) {
                drop(shared.read());
            }
        });
        gate
    }
}

fn segment(offset: u64) -> Range<u64> {
    offset..offset + 8192
}

#[test]
fn only_the_bad_segments_are_fetched_and_the_table_is_read_twice() {
    let site = Site::new();
    let (inode, seal) = (site.at(TABLE).metadata().unwrap().ino(), fs::read(site.at(SEAL)));
    site.damage(&[0, MIB - 1, MIB, MIB + 16_384, 16 * MIB + 5, site.end() - 1]);
    fs::write(site.at("t/KRvK.rtbw.part"), "of an earlier run").unwrap();
    site.expect("--dry-run", "to verify");
    assert_eq!((site.bad_offsets().len(), site.mirror.requests().len()), (6, 0));

    let counting = ["sh", "-c", "\"$@\" && grep rchar /proc/$$/io", "sh"];
    let report = site.expect_of(site.command(&counting, ""), "mended").stdout;
    let read_bytes: u64 = report.split_once("rchar: ").unwrap().1.trim().parse().unwrap();
    assert_eq!(read_bytes / site.end(), 2);
    let parts = [segment(0), MIB - 8192..MIB + 24_576, segment(16 * MIB), 17 * MIB..site.end()];
    assert_eq!(site.fetched(), parts);
    assert_eq!(site.at(TABLE).metadata().unwrap().ino(), inode);
    assert_eq!(names_in(site.at("t")), ["KRvK.rtbw", "KRvK.rtbw.crc"]);
    assert_eq!(fs::read(site.at(SEAL)).unwrap(), seal.unwrap());
}

#[test]
fn the_checksum_file_may_be_on_flash_or_in_the_seal_folder() {
    let site = Site::new();
    for (folder, flags, status) in [
        ("flash", "", "replaced"),
        ("flash", "--flash absent --flash mirror --flash flash", "mended"),
        ("cache/syzring/checksums", "", "mended"),
    ] {
        fs::create_dir_all(site.at(folder)).unwrap();
        fs::rename(site.at(SEAL), site.at(folder).join("KRvK.rtbw.crc")).unwrap();
        site.damage(&[MIB]);
        site.expect(flags, status);
    }
    let log = site.expect("--flash absent", "present").stderr;
    assert!(log.contains("--flash: cannot read absent"), "{log}");
}

#[test]
#[ignore = "needs strace"]
fn one_failed_read_costs_no_transfer() {
    let site = Site::new();
    // The first read is of the table's end.
    let strace = ["strace", "-fqq", "-P", TABLE, "-e", "inject=pread64:error=EIO:when=2"];
    for _with_and_without_its_checksum_file in 0..2 {
        let log = site.expect_of(site.command(&strace, ""), "present").stderr;
        assert!(log.contains("cannot read at offset 0"), "{log}");
        fs::remove_file(site.at(SEAL)).unwrap();
    }
    assert_eq!(site.fetched(), []);
}

#[test]
fn the_sound_pages_of_damaged_checksum_files_are_used() {
    let site = Site::new();
    let seal = fs::read(site.at(SEAL)).unwrap();
    fs::write(site.at("KRvK.rtbw.crc"), &seal[..8200]).unwrap();
    for (offsets, flags, status) in [
        (&[16 * MIB][..], "", "mended"),
        (&[MIB, 16 * MIB], "--flash .", "mended"),
        (&[MIB, 16 * MIB], "", "replaced"),
    ] {
        flip_bit(site.at(SEAL), 100);
        site.damage(offsets);
        site.expect(flags, status);
        assert_eq!(fs::read(site.at(SEAL)).unwrap(), seal);
    }
}

#[test]
fn damage_that_was_sealed_on_trust_takes_a_better_checksum_file_or_a_new_copy() {
    let site = Site::new();
    fs::copy(site.at(SEAL), site.at("KRvK.rtbw.crc")).unwrap();
    for (later, flags, status) in
        [(&[][..], "", "replaced"), (&[2 * MIB], "", "replaced"), (&[], "--flash .", "mended")]
    {
        site.damage(&[MIB]);
        fs::remove_file(site.at(SEAL)).unwrap();
        run(&site.folder, "seal t --out t --trust", 0);
        site.damage(later);
        site.expect(flags, status);
    }
}

#[test]
fn bytes_that_do_not_match_the_checksum_file_are_never_written() {
    let site = Site::new();
    site.damage(&[MIB, 2 * MIB]);
    flip_bit(site.at("mirror/KRvK.rtbw"), 2 * MIB + 1);
    let mut expected = fs::read(site.at(TABLE)).unwrap();
    expected[MIB as usize] = site.table[MIB as usize];
    let log = site.expect("", "FAILED: the mirror's file is bad").stderr;
    assert!(log.contains("the mirror's file does not match the checksum file"), "{log}");
    assert_eq!(log.matches(&format!("{TABLE}: damaged")).count(), 1, "{log}");
    assert!(fs::read(site.at(TABLE)).unwrap() == expected);
}

#[test]
fn a_table_stays_rounded_or_unrounded_whatever_other_checksum_files_there_are() {
    const NAME: &str = "KRvK.rtbz";
    let (rounded, unrounded) = (another_version(NAME), unrounded_version(NAME));
    for (ours, other, flag) in [(&unrounded, &rounded, ""), (&rounded, &unrounded, "--unrounded")] {
        let (folder, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
        let table = folder.path().join(NAME);
        for (bytes, out) in [(other, "."), (ours, "flash")] {
            fs::write(&table, bytes).unwrap();
            run(&folder, &format!("seal {NAME} --out {out}"), 0);
        }
        flip_bit(&table, 30_000);
        let report = download(&folder, &mirror, &format!("KRvK --flash flash {flag}"), 0);
        assert_eq!(with_status(&report, "mended"), [NAME]);
        assert!(fs::read(table).unwrap() == *ours);
    }
}

#[test]
fn the_checksum_file_of_a_nearly_equal_twin_does_not_turn_a_table_into_that() {
    const NAME: &str = "KRvK.rtbz";
    let (folder, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
    let (table, mut bytes) = (folder.path().join(NAME), another_version(NAME));
    fs::write(&table, &bytes).unwrap();
    run(&folder, "seal . --out .", 0);
    bytes.truncate(bytes.len() - Checksum::BYTES);
    *bytes.last_mut().unwrap() ^= 1;
    bytes.extend(Checksum::of(&bytes).0);
    fs::write(&table, bytes).unwrap();
    flip_bit(&table, 30_000);
    let report = download(&folder, &mirror, "KRvK --unrounded", 0);
    assert_eq!(with_status(&report, "replaced"), [NAME]);
    assert!(fs::read(table).unwrap() == unrounded_version(NAME));
}

#[test]
fn a_mirror_that_ignores_range_is_read_once() {
    let site = Site::new();
    let table = site.table.clone();
    site.mirror.change(move |asked, reply| {
        if asked.is_read() {
            *reply = Reply::new(200, &[], table.clone());
        }
    });
    site.damage(&[MIB, 2 * MIB, 16 * MIB]);
    site.expect("", "mended");
    assert_eq!(site.fetched(), [segment(MIB)]);
}

#[test]
fn a_cut_transfer_goes_on_and_a_busy_mirror_is_not_asked_for_the_whole() {
    let site = Site::new();
    site.damage(&[MIB]);
    site.mirror.change(|asked, reply| refuse_if(asked.is_read(), 503, reply));
    site.expect("--retries 0", "FAILED: cannot mend it");
    assert_eq!(site.fetched(), [segment(MIB)]);

    site.mirror.change(|_, reply| reply.cut_after(5000));
    site.expect("--retries 1", "mended");
    assert_eq!(site.fetched(), [segment(MIB), MIB + 5000..MIB + 8192]);
}

#[test]
fn damage_all_over_takes_a_new_copy() {
    let site = Site::new();
    for (step, status, requests) in [(1 << 18, "mended", 69), (1 << 15, "replaced", 1)] {
        site.damage(&Vec::from_iter((0..site.end()).step_by(step)));
        site.expect("", status);
        assert_eq!(site.fetched().len(), requests);
    }
}

#[test]
fn a_mended_table_must_match_the_sha256_list() {
    let site = Site::new();
    for (table, status) in [(&site.table[..], "mended"), (b"another", "FAILED")] {
        fs::write(site.at("list"), listed("KRvK.rtbw", table)).unwrap();
        site.damage(&[MIB]);
        site.expect("--sha256 list", status);
    }
}

#[test]
fn links_stay_links_and_all_their_names_are_mended() {
    let site = Site::new();
    fs::rename(site.at("t"), site.at("store")).unwrap();
    fs::create_dir(site.at("t")).unwrap();
    symlink("../store/KRvK.rtbw", site.at(TABLE)).unwrap();
    fs::hard_link(site.at("store/KRvK.rtbw"), site.at("twin")).unwrap();
    site.damage(&[MIB]);
    site.expect("", "mended");
    assert!(site.at(TABLE).is_symlink() && fs::read(site.at("twin")).unwrap() == site.table);
}

#[test]
fn a_read_only_table_is_mended_unless_its_folder_is_read_only_too() {
    let site = Site { out: "above", ..Site::new() };
    fs::create_dir(site.at("above")).and_then(|()| symlink("../t", site.at("above/t"))).unwrap();
    let chmod = |name, mode| fs::set_permissions(site.at(name), Permissions::from_mode(mode));
    let is_root = rustix::process::geteuid().is_root();
    let as_user: &[_] = if is_root { &["setpriv", "--bounding-set=-dac_override"] } else { &[] };
    site.damage(&[MIB]);
    chmod(TABLE, 0o444).unwrap();
    for (mode, status, bad) in [(0o555, "FAILED: cannot write", 1), (0o755, "mended", 0)] {
        chmod("t", mode).unwrap();
        site.expect_of(site.command(as_user, ""), status);
        let mode = site.at(TABLE).metadata().unwrap().mode() & 0o777;
        assert_eq!((mode, site.bad_offsets().len()), (0o444, bad));
    }

    // With no draft of a checksum file, the table itself is compared.
    chmod(TABLE, 0o644).and(chmod("t", 0o555)).unwrap();
    site.damage(&[MIB, site.end() - 1]);
    site.expect_of(site.command(as_user, ""), "mended");
    chmod("t", 0o755).unwrap();
}

#[test]
fn a_kill_leaves_less_damage_and_the_next_run_mends_the_rest() {
    let site = Site::new();
    site.damage(&[MIB, 2 * MIB, 3 * MIB]);
    let gate = site.gate_at(2 * MIB);
    let (shut, mut child) = (gate.write(), site.spawn());
    eventually(|| site.mirror.gets_of("KRvK.rtbw").contains(&(2 * MIB)));
    child.kill().unwrap();
    child.wait().unwrap();
    drop((shut, site.fetched()));
    assert_eq!(site.bad_offsets(), [2 * MIB, 3 * MIB]);
    site.expect("", "mended");
    assert_eq!(site.fetched(), [segment(2 * MIB), segment(3 * MIB)]);
}

#[test]
fn a_second_download_waits_for_the_first() {
    let site = Site::new();
    site.damage(&[MIB]);
    let gate = site.gate_at(MIB);
    let (shut, first) = (gate.write(), site.spawn());
    eventually(|| site.mirror.gets_of("KRvK.rtbw") == [MIB]);
    let mut second = site.spawn();
    let mut log = BufReader::new(second.stderr.take().unwrap()).lines();
    assert!(log.any(|line| line.unwrap().contains("waiting for another process")));
    drop(shut);
    for (child, status) in [(first, "1 mended"), (second, "1 present")] {
        let report = String::from_utf8(child.wait_with_output().unwrap().stdout).unwrap();
        assert!(report.contains(status), "{report}");
    }
    assert_eq!(site.fetched(), [segment(MIB)]);
}

#[test]
fn a_live_server_needs_no_signal_and_nothing_stays_on_record() {
    const FLAGS: &str = "--standard t --scrub --scrub-state state --scrub-rate 1GiB";
    let right = Server::with_flags(&[]).probe(ROOK).json();
    // The header and the end, of a table that is verified on the spot and of one that is not.
    for (chunks, offset) in [(1, 0), (1, 16 * MIB), (5, 0), (5, 80 * MIB)] {
        let mut site = Site::new();
        for folder in ["t", "mirror"] {
            copy_tables("KRvK.rtbz", &site.at(folder));
            long_table(&site.at(folder), chunks);
        }
        site.table = fs::read(site.at(TABLE)).unwrap();
        run(&site.folder, "seal t --out t", 0);
        site.damage(&[offset]);
        let server = Server::start(site.within(serve()).args(FLAGS.split(' ')));
        eventually(|| server.metric("syzring_scrub_damaged_tables") == 1.0);
        assert_eq!(server.probe(ROOK).status, 500);

        site.expect("", "mended");
        for server in [&server, &Server::start(site.within(serve()).args(["--standard", "t"]))] {
            let reply = server.probe(ROOK);
            assert_eq!((reply.status, reply.json()), (200, right.clone()), "{chunks} {offset}");
            assert_eq!(reply.header("cache-control"), Some("public, max-age=86400"));
            assert_eq!(server.metric("syzring_damaged_tables"), 0.0);
        }
        eventually(|| server.metric("syzring_scrub_damaged_tables") == 0.0);
        let doctor = finish(&mut site.within(command(".", &format!("doctor {FLAGS}"))), b"");
        assert!(!doctor.stdout.contains("failed its"), "{doctor:#?}");
    }
}
