//! The first run, folders as people keep them, and all that can be wrong at the start.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{
    BINARY, PAWN, QUEEN, ROOK, Server, command, copy_tables, finish, folder_with, generated_tables,
    serve,
};

#[test]
fn the_first_run_generates_tables_and_offers_a_url() {
    let home = TempDir::new().unwrap();
    let mut server = Server::start(serve().env_remove("XDG_DATA_HOME").env("HOME", home.path()));
    let path = server.wait_for(&format!("try http://{}", server.address));
    assert_eq!(server.get(&path).json()["category"], "win");
    assert!(home.path().join(".local/share/syzring/standard/KPvK.rtbz").exists());
    assert!(
        server.log.contains("--standard DIR") && !server.log.contains("WARN"),
        "{}",
        server.log
    );
}

#[test]
fn lists_subfolders_and_links_are_followed() {
    let root = TempDir::new().unwrap();
    let [nested, linked, colon] =
        ["finales d'échecs", "linked", "a:b"].map(|n| root.path().join(n));
    copy_tables("KQvK", &nested.join("3/pawnless"));
    copy_tables("KRvK", &colon);
    fs::create_dir(&linked).unwrap();
    symlink(generated_tables().join("KNvK.rtbw"), linked.join("KNvK.rtbw")).unwrap();

    let list = format!("{}:{}:", nested.display(), linked.display());
    let server = Server::start(serve().args(["--standard", &list, "--standard"]).arg(&colon));
    for (count, folder) in [("2 standard table files", nested), ("1 standard table file", linked)] {
        assert!(server.log.contains(&format!("{count} in {}", folder.display())), "{}", server.log);
    }
    for fen in [QUEEN, ROOK] {
        assert_eq!(server.probe(fen).json()["category"], "win");
    }
}

#[test]
fn wdl_files_alone_give_results_without_distances() {
    let folder = folder_with(".rtbw");
    let document = Server::start(serve().arg("--standard").arg(folder.path())).probe(QUEEN).json();
    assert_eq!((&document["wdl"], &document["dtz"]), (&json!(2), &Value::Null));
}

#[test]
fn missing_tables_are_named_at_the_start() {
    for (pattern, missing) in [(".rtbz", "KQvK.rtbw"), ("KPvK", "KNvK.rtbw")] {
        let folder = folder_with(pattern);
        let server = Server::start(serve().arg("--standard").arg(folder.path()));
        let warns = |line: &str| line.contains("WARN") && line.contains(missing);
        assert!(server.log.lines().any(warns), "{}", server.log);
    }
}

#[test]
fn a_bad_table_fails_only_the_requests_that_need_it() {
    let folder = folder_with("");
    let (truncated, foreign) = (folder.path().join("KRvK.rtbw"), folder.path().join("KPvK.rtbw"));
    fs::write(&truncated, &fs::read(&truncated).unwrap()[..100]).unwrap();
    fs::write(&foreign, [b'<'; 64 + 16]).unwrap();

    let mut server = Server::start(serve().arg("--standard").arg(folder.path()));
    assert!(server.log.contains("KRvK.rtbw is truncated"), "{}", server.log);
    server.probe(ROOK).assert_refused(500, "KRvK.rtbw");
    let refused = server.probe(PAWN);
    refused.assert_refused(500, "KPvK.rtbw is damaged");
    assert!(!refused.text().contains(folder.path().to_str().unwrap()));
    server.wait_for(foreign.to_str().unwrap());

    assert_eq!(server.probe(QUEEN).json()["dtz"], 9);
    let batch = server.post("/standard/batch", [PAWN, QUEEN].join("\n"));
    assert!(batch.text().starts_with("{\"error\"") && batch.text().contains("Qd5"));
    assert_eq!(server.get("/monitor").text(), "tablebase cache=1u,cache_miss=3u");
}

#[test]
fn every_flag_for_reading_leaves_the_answer_alone() {
    let prefixes = TempDir::new().unwrap();
    let table = fs::read(generated_tables().join("KQvK.rtbz")).unwrap();
    fs::write(prefixes.path().join("KQvK.rtbz.prefix"), &table[..1000]).unwrap();
    let expected = Server::with_flags(&[]).probe(QUEEN).json();
    assert_eq!(expected["dtz"], 9);
    for flags in [
        "--io tokio-uring --advise-random",
        "--order size --max-wait 1ms --look-ahead 0",
        "--io pread --sequential --speculate never",
        "--mmap --advise-random --block-cache 1MiB",
        "--ring-depth 1 --in-flight 1 --read-size 8k --speculate always --ioprio be/7",
    ] {
        let mut command = serve();
        command.args(flags.split(' ')).args(["--no-peek", "--hot-prefix"]).arg(prefixes.path());
        assert_eq!(Server::start(&mut command).probe(QUEEN).json(), expected, "{flags}");
    }
}

#[test]
fn the_descriptor_limit_is_raised() {
    let script = r#"ulimit -Sn 64 && exec "$0" --bind 127.0.0.1:0"#;
    let server = Server::start(command("sh").args(["-c", script, BINARY]));
    let limits = fs::read_to_string(format!("/proc/{}/limits", server.process_id())).unwrap();
    let files = limits.lines().find_map(|line| line.strip_prefix("Max open files")).unwrap();
    let files: Vec<&str> = files.split_whitespace().collect();
    assert_eq!(files[0], files[1], "the soft limit equals the hard one");
}

#[test]
fn what_prevents_a_start_is_named() {
    let running = Server::with_flags(&[]);
    let empty = TempDir::new().unwrap();
    let empty = empty.path().to_str().unwrap();
    let absent = format!("{empty}/absent");
    let in_use = finish(command(BINARY).args(["--bind", &running.address]), b"");
    assert!(in_use.stderr.contains(&format!("{}: Address already in use", running.address)));
    for (flags, cause) in [
        (["--standard", &absent], "absent: No such file"),
        (["--hot-prefix", &absent], "absent: No such file"),
        (["--atomic", empty], "has no atomic tables"),
        (["--block-cache", "lots"], "expected a size"),
        (["--read-size", "1TiB"], "read size"),
        (["--io", "aio"], "ring, tokio-uring, pread or mmap"),
        (["--order", "luck"], "age, tail, balanced, median or size"),
        (["--max-wait", "soon"], "--max-wait"),
        (["--look-ahead", "all"], "--look-ahead"),
        (["--cors", "example.org"], "https://example.org"),
    ] {
        let refused = finish(serve().args(flags), b"");
        assert!(
            matches!(refused.code, Some(1 | 2)) && refused.stderr.contains(cause),
            "{refused:?}"
        );
    }
}
