//! What the server and `label` check with no flag.

use std::{
    fs,
    os::unix::fs::FileExt,
    path::Path,
    process::{Command, Stdio},
};

use tempfile::TempDir;

use crate::{
    harness::{self, QUEEN, ROOK, Server, eventually, folder_with, official_tables, serve},
    support::*,
};

/// The 3-piece tables, of which `KRvK.rtbw` is too large to verify on the spot.
fn with_a_large_table(chunks: usize) -> TempDir {
    let folder = TempDir::new().unwrap();
    harness::copy_tables("K", &folder.path().join("t"));
    long_table(&folder.path().join("t"), chunks);
    folder
}

/// Makes a table so long that no test sees its pass end. Until then nobody can tell that it is damaged.
fn lengthen(table: &Path, bytes: u64) {
    fs::File::options().write(true).open(table).unwrap().write_all_at(&[1; 16], bytes).unwrap();
}

fn remembering(mut command: Command, folder: &Path) -> Command {
    command.current_dir(folder).env("XDG_CACHE_HOME", folder.join("cache"));
    command
}

fn plain_server(folder: &Path) -> Server {
    Server::start(remembering(serve(), folder).args(["--standard", "t"]).env("RUST_LOG", "debug"))
}

fn keeping(server: &Server, fen: &str) -> String {
    server.probe(fen).header("cache-control").unwrap().to_owned()
}

#[test]
fn replies_from_a_large_table_are_kept_only_once_it_is_sealed() {
    let folder = with_a_large_table(5);
    let mut server = plain_server(folder.path());
    await_log(&mut server, "KRvK.rtbw is intact, and now sealed");
    assert_eq!(keeping(&server, ROOK), "public, max-age=86400");
    assert_eq!(server.metric("syzring_unchecked_tables"), 0.0);

    lengthen(&folder.path().join("t/KRvK.rtbw"), 64 << 30);
    let server = plain_server(folder.path());
    assert_eq!([keeping(&server, ROOK), keeping(&server, ROOK)], ["no-store"; 2]);
    assert_eq!(server.metric("syzring_reply_cache_entries"), 0.0);
    assert_eq!(server.metric("syzring_unchecked_tables"), 1.0);
    assert_eq!(keeping(&server, QUEEN), "public, max-age=86400");
}

#[test]
fn sealing_goes_on_after_a_restart() {
    let folder = with_a_large_table(64);
    let at = |name| folder.path().join(name);
    let journal = at("cache/syzring/checksums/KRvK.rtbw.journal");
    let mut first = remembering(serve(), folder.path());
    first.args(["--standard", "t"]).stderr(Stdio::null());
    kill_when(first, || journal.metadata().is_ok_and(|it| it.len() > 20_000));

    let mut second = plain_server(folder.path());
    await_log(&mut second, "now sealed");
    assert!(second.log.contains("from offset") && !second.log.contains("from offset 0"));
    run(&folder, "seal t/KRvK.rtbw --out whole", 0);
    let [own, whole] = ["cache/syzring/checksums/KRvK.rtbw.crc", "whole/KRvK.rtbw.crc"].map(at);
    assert!(fs::read(own).unwrap() == fs::read(whole).unwrap() && !journal.exists());
}

#[test]
fn the_most_asked_table_is_sealed_first_and_before_any_request_the_most_common() {
    let folder = with_a_large_table(5);
    for (name, bytes) in [("t/KPvK.rtbw", 65 << 30), ("t/KRvK.rtbw", 64 << 30)] {
        lengthen(&folder.path().join(name), bytes);
    }
    let mut server = plain_server(folder.path());
    await_log(&mut server, "verifying t/KPvK.rtbw");
    assert!(!server.log.contains("verifying t/KRvK.rtbw"), "{}", server.log);
    assert_eq!(server.probe(ROOK).status, 200);
    server.wait_for("verifying t/KRvK.rtbw");
}

#[test]
fn place_takes_over_a_servers_own_checksum_file_and_the_server_then_reads_that_on_flash() {
    let folder = with_a_large_table(5);
    await_log(&mut plain_server(folder.path()), "KRvK.rtbw is intact, and now sealed");
    let place = command(&folder, "place t/KRvK.rtbw --flash fast --budget 1M --json");
    let report = harness::finish(&mut remembering(place, folder.path()), b"").stdout;
    assert!(report.contains(r#""seal_bytes":0"#), "{report}");

    let flags = ["--standard", "t", "--flash", "fast"];
    let server = Server::start(remembering(serve(), folder.path()).args(flags));
    assert_eq!(keeping(&server, ROOK), "public, max-age=86400");
    let on_flash = folder.path().canonicalize().unwrap().join("fast/KRvK.rtbw.crc");
    assert_eq!(open_files(&server, ".crc"), [on_flash]);
}

#[test]
fn a_damaged_large_table_is_out_of_service_also_after_a_restart() {
    let folder = with_a_large_table(5);
    flip_bit(folder.path().join("t/KRvK.rtbw"), 1 << 20);
    let mut first = plain_server(folder.path());
    await_log(&mut first, "t/KRvK.rtbw is damaged");
    eventually(|| first.metric("syzring_damaged_tables") == 1.0);
    assert_eq!((first.probe(ROOK).status, first.probe(QUEEN).status), (500, 200));

    let second = plain_server(folder.path());
    assert!(second.log.contains("t/KRvK.rtbw is damaged"), "{}", second.log);
    assert_eq!(second.probe(ROOK).status, 500);
    let mut doctor = remembering(command(&folder, "doctor --standard t"), folder.path());
    assert!(harness::finish(&mut doctor, b"").stdout.contains("KRvK.rtbw has failed its checksum"));
}

#[test]
fn a_sealed_table_that_the_scrub_finds_damaged_serves_its_sound_segments() {
    let folder = with_a_large_table(5);
    run(&folder, "seal t --out t", 0);
    flip_bit(folder.path().join("t/KRvK.rtbw"), 1 << 20);
    let mut server = server(&folder, "--standard t --scrub --scrub-state state --scrub-rate 1GiB");
    await_log(&mut server, "gives errors where it differs from its seal");
    assert_eq!(keeping(&server, ROOK), "public, max-age=86400");
}

#[test]
fn a_suspect_that_agrees_with_its_seal_is_left_as_it_is() {
    let folder = with_a_large_table(5);
    fs::rename(folder.path().join("t/KRvK.rtbw"), folder.path().join("t/KQvK.rtbw")).unwrap();
    let mut server = plain_server(folder.path());
    await_log(&mut server, "now sealed");
    assert_eq!(server.probe(QUEEN).status, 500);
    server.wait_for("t/KQvK.rtbw is intact, and keeps its seal");
}

#[test]
fn a_table_that_was_sealed_on_trust_is_withdrawn_when_the_scrub_finds_it_damaged() {
    let folder = folder_with("KRvK");
    let table = folder.path().join("KRvK.rtbz");
    flip_bit(&table, table.metadata().unwrap().len() - 17);
    run(&folder, "seal . --out . --trust", 0);
    let server = server(&folder, "--standard . --scrub --scrub-state state");
    eventually(|| server.probe(ROOK).status == 500);
}

#[test]
fn label_names_no_output_that_rests_on_a_damaged_table() {
    let folder = with_a_large_table(5);
    let at = |name| folder.path().join(name);
    fs::write(at("in.epd"), format!("{ROOK}\n")).unwrap();
    let finished = run(&folder, "label --standard t in.epd --out sound.epd", 0);
    assert!(!finished.stderr.contains("unchecked"), "{finished:#?}");

    flip_bit(at("t/KRvK.rtbw"), 1 << 20);
    let finished = run(&folder, "label --standard t in.epd --out out.epd", 1);
    assert!(finished.stderr.contains("cannot be relied on: KRvK.rtbw is damaged"), "{finished:#?}");
    assert_eq!(names_in(&folder), ["in.epd", "sound.epd", "t"]);
    run(&folder, "label --standard t in.epd --out out.epd --trust", 0);
}

#[test]
fn labels_in_place_outlast_a_damaged_table() {
    let folder = folder_with("K");
    let file = folder.path().join("in.epd");
    fs::write(&file, format!("{ROOK}\n")).unwrap();
    run(&folder, "label --standard . in.epd --out in.epd", 0);
    let labelled = fs::read(&file).unwrap();
    flip_bit(folder.path().join("KRvK.rtbw"), 100);
    assert!(run(&folder, "label --standard . in.epd --out in.epd", 1).stderr.contains("as it was"));
    assert_eq!(fs::read(&file).unwrap(), labelled);
}

#[test]
fn probe_heeds_what_verify_and_seal_have_found() {
    for check in ["verify t", "seal t --out elsewhere"] {
        let folder = with_a_large_table(5);
        let finish =
            |words| harness::finish(&mut remembering(command(&folder, words), folder.path()), b"");
        let probe = format!("probe --standard t {}", ROOK.replace(' ', "_"));
        flip_bit(folder.path().join("t/KRvK.rtbw"), 1 << 20);
        assert!(
            finish(&*probe).stderr.contains("unchecked, for lack of a checksum file: KRvK.rtbw")
        );
        assert_eq!(finish(check).code, Some(1));
        assert!(finish(&probe).stderr.contains("KRvK.rtbw is damaged"));
    }
}

#[test]
#[ignore = "needs official tables"]
fn official_a_zeroed_page_gives_an_error_that_names_its_table() {
    const DRAW: &str = "3k4/8/6P1/8/6R1/8/2K5/5r2 b";
    let folder = TempDir::new().unwrap();
    let official = official_tables();
    let (tables, _) = syzring_files::catalog::inspect::list_tables(&official);
    let (_, original) = tables.iter().find(|(name, _)| name.to_string() == "KRPvKR.rtbw").unwrap();
    let mut bytes = fs::read(&original.path).unwrap();
    bytes[397_312..][..4096].fill(0);
    fs::write(folder.path().join("KRPvKR.rtbw"), bytes).unwrap();

    let start = |flags: &[&str]| {
        let mut command = serve();
        command.arg("--standard").arg(&official).arg("--standard").arg(folder.path());
        Server::start(command.args(flags))
    };
    start(&[]).probe(DRAW).assert_refused(500, "KRPvKR.rtbw is damaged");
    let trusting =
        start(&["--trust"]).get(&(harness::probe_path(DRAW) + "&moves=false&metric=wdl"));
    assert_eq!(trusting.json()["wdl"], -2);
}
