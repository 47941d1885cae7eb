//! The settings file. How it merges with the command line is tested beside the code.

use std::fs;

use tempfile::TempDir;

use crate::{
    download::assert_holds,
    harness::{QUEEN, ROOK, Server, finish, folder_with, serve},
    mirrors::published,
    support::*,
};

/// A folder with `a.toml`, which names these tables.
fn settings(tables: &TempDir, more: &str) -> TempDir {
    let folder = TempDir::new().unwrap();
    let text = format!("standard = [{:?}]\n{more}", tables.path());
    fs::write(folder.path().join("a.toml"), text).unwrap();
    folder
}

#[test]
fn the_server_and_the_commands_beside_it_see_the_same_tables() {
    let (tables, cache) = (folder_with("KRvK"), TempDir::new().unwrap());
    let more = format!("io = 'pread'\nbind = '127.0.0.1:0'\ndisk-cache = {:?}", cache.path());
    let folder = settings(&tables, &more);
    let plain = |words| {
        let mut command = command(&folder, words);
        command.env("SYZRING_CONFIG", "a.toml");
        command
    };
    let server = Server::start(&mut plain(""));
    assert!(server.log.contains("settings from a.toml") && server.log.contains("--io pread"));
    assert_eq!(
        [ROOK, QUEEN].map(|it| server.probe(it).json()["category"].take()),
        ["win", "unknown"]
    );

    let input = format!("{ROOK}\n{QUEEN}\n");
    let probed = finish(&mut plain("probe --csv"), input.as_bytes()).stdout;
    let categories = Vec::from_iter(probed.lines().filter_map(|line| line.split(',').nth(1)));
    assert_eq!(categories, ["category", "win", "unknown"]);

    let doctor = finish(&mut plain("doctor"), b"");
    assert_eq!(doctor.code, Some(0), "{doctor:#?}");
    assert!(doctor.stdout.contains("settings from a.toml"), "{doctor:#?}");
    assert!(doctor.stdout.contains(tables.path().to_str().unwrap()), "{doctor:#?}");
}

#[test]
fn a_server_that_is_given_tables_says_that_it_leaves_the_file() {
    let tables = folder_with("KRvK");
    let folder = settings(&tables, "nonsense");
    let mut command = serve();
    command.current_dir(&folder).env("SYZRING_CONFIG", "a.toml");
    let server = Server::start(command.arg("--standard").arg(tables.path()));
    assert!(server.log.contains("a.toml is not read"), "{}", server.log);
}

#[test]
fn place_says_why_it_lacks_the_files_flash() {
    let folder = settings(&folder_with("KRvK"), "flash = '/f'");
    let said = finish(command(&folder, "place .").env("SYZRING_CONFIG", "a.toml"), b"").stderr;
    assert!(said.contains("--flash") && said.contains("tip: a.toml is not read"), "{said}");
}

#[test]
fn download_fills_the_folder_that_the_file_names() {
    let (tables, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
    let folder = settings(&tables, "");
    let words = format!("download --config a.toml --pieces 3 --mirror {}", mirror.address);
    let finished = finish(command(&folder, &words).env("XDG_DATA_HOME", folder.path()), b"");
    assert_eq!(finished.code, Some(0), "{finished:#?}");
    assert_holds(&tables, 10);
}

#[test]
fn a_bad_file_is_bad_usage() {
    let tables = folder_with("KRvK");
    for (more, file, complaint) in [
        ("", "b.toml", "error: cannot read b.toml: No such file"),
        ("scrubb = true", "a.toml", "error: a.toml:2: scrubb: there is no such setting"),
        ("trust = true\nchecksums = '/a'", "a.toml", "the settings from a.toml"),
    ] {
        let folder = settings(&tables, more);
        let said = run(&folder, &format!("probe --config {file}"), 2).stderr;
        assert!(said.contains(complaint), "{said}");
    }
}

#[test]
fn a_password_in_the_file_stays_out_of_later_errors() {
    let tables = folder_with("KRvK");
    let folder = settings(&tables, "access-log = '/http://me:hunter2@127.0.0.1:1'");
    let said = run(&folder, "--config a.toml --bind 127.0.0.1:0", 1).stderr;
    assert!(said.contains("://***@") && !said.contains("hunter"), "{said}");
}
