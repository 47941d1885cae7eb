use std::fs;

use tempfile::NamedTempFile;

use super::*;
use crate::cli::definitions;

/// The command line with the settings of a default file, or the complaint.
fn merged(text: impl AsRef<[u8]>, line: &str) -> String {
    let (root, file) = (definitions(), NamedTempFile::new().unwrap());
    fs::write(&file, text).unwrap();
    let name = file.path().to_str().unwrap();
    let line = format!("syzring {}", line.replace("FILE", name));
    let mut words = Vec::from_iter(line.split_whitespace().map(OsString::from));
    let outcome = match add_to(&mut words, &root, Some(name.into())) {
        Ok(_) => {
            root.try_get_matches_from(&words).unwrap();
            words[1..].join(" ".as_ref()).into_string().unwrap()
        }
        Err(error) => format!("{error:#}"),
    };
    outcome.replace(name, "FILE")
}

#[track_caller]
fn assert_merges(text: &str, cases: &[(&str, &str)]) {
    for (line, expected) in cases {
        assert_eq!(merged(text, line), *expected);
    }
}

#[test]
fn every_kind_of_value_becomes_its_flag() {
    let text = "\u{feff}standard = ['/a', 's3://b:/c'] # why\r\natomic = '/d'\r\nantichess = []\r\n\
                scrub = true\r\ndirect = false\r\ncache = 1_000\r\ntimeout = 0.5\r\naccess-log = '-'";
    let all = "--standard=/a --standard=s3://b:/c --atomic=/d --scrub --cache=1000 --timeout=0.5 \
               --access-log=-";
    assert_merges(text, &[("", all)]);
}

#[test]
fn the_command_line_wins() {
    assert_merges(
        "standard = ['/a', '/b']\nio = 'pread'\ntrust = true",
        &[
            ("--io ring", "--standard=/a --standard=/b --trust --io ring"),
            ("--mmap --checksums c", "--standard=/a --standard=/b --mmap --checksums c"),
            ("--standard c --config FILE", "--io=pread --trust --standard c --config FILE"),
            ("--atomic c", "--atomic c"),
        ],
    );
    assert_merges("mmap = true\nchecksums = '/a'", &[("--io ring --trust", "--io ring --trust")]);
}

#[test]
fn the_file_can_give_what_a_flag_requires() {
    assert_merges(
        "scrub = true",
        &[
            ("--scrub-rate 1MiB", "--scrub --scrub-rate 1MiB"),
            ("doctor --scrub-rate 1MiB", "doctor --scrub --scrub-rate 1MiB"),
        ],
    );
}

#[test]
fn each_command_takes_only_what_means_the_same_to_it() {
    assert_merges(
        "trust = true\nthreads = 2\ndisk-cache = '/a'\ndisk-cache-size = '1GiB'",
        &[
            ("doctor", "doctor --trust --threads=2 --disk-cache=/a --disk-cache-size=1GiB"),
            ("probe -- a", "probe --trust -- a"),
            ("label a -o b", "label --trust a -o b"),
            ("seal a --out b", "seal a --out b"),
        ],
    );
    assert_merges(
        "ioprio = 'rt/0'\nblock-cache = '8GiB'",
        &[
            ("", "--ioprio=rt/0 --block-cache=8GiB"),
            ("probe", "probe"),
            ("label a -o b", "label a -o b"),
        ],
    );
}

#[test]
fn place_takes_the_budget_and_download_does_not() {
    let own = "--flash=/f --budget=9 --traffic=/l --traffic=KRvK";
    assert_merges(
        "standard = '/a'\nhot-prefix = '/f'\ntrust = true\nbudget = 9\ntraffic = ['/l', 'KRvK']",
        &[
            ("", "--standard=/a --flash=/f --trust"),
            ("place", &format!("place --standard=/a {own}")),
            ("place b --flash c", "place b --flash c"),
            ("place b --config FILE", &format!("place {own} b --config FILE")),
            ("download KRvK --out b", "download --flash=/f KRvK --out b"),
        ],
    );
}

#[test]
fn place_takes_the_local_folders() {
    assert_merges(
        "standard = ['s3://b:/a', 'http://h/c']\natomic = 's3://d'\nflash = '/f:s3://e'",
        &[("place", "place --standard=/a --flash=/f")],
    );
    let refusal = "FILE:1: flash: `place` takes only one, so choose with --flash";
    assert_merges("flash = ['/f', '/g']", &[("place", refusal)]);
    assert_merges("flash = '/f:/g'", &[("place", refusal)]);
}

#[test]
fn download_fills_the_one_folder_that_is_served() {
    let refusal = |what| format!("FILE: it names {what} tables, so give --out");
    assert_merges(
        "standard = 's3://b:/a'\natomic = ['/b', '/c']",
        &[
            ("download KRvK", "download --out=/a KRvK"),
            ("download KRvK --out d", "download KRvK --out d"),
            ("download KRvK --variant atomic", &refusal("2 local folders of atomic")),
            ("download KRvK --variant antichess", &refusal("0 local folders of antichess")),
        ],
    );
    assert_merges("scrub = true", &[("download KRvK", "download KRvK")]);
}

#[test]
fn a_mistake_is_named_with_its_line_and_without_a_password() {
    for (setting, complaint) in [
        ("block_cache = 1", "block_cache: there is no such setting; did you mean block-cache?"),
        ("json = true", "json: there is no such setting; `syzring --help`"),
        ("config = '/a'", "config: there is no such setting"),
        ("[server]", "server: there is no such setting"),
        ("scrub = 'yes'", "scrub: expected true or false"),
        ("cache = true", "cache: expected a string or a number"),
        ("cache = [1]", "cache: expected one value"),
        ("threads = -1", "threads: invalid digit"),
        ("direct = true", "duplicate key"),
        ("standard = ''", "standard: expected a valid DIR"),
        ("standard = '~/a'", "standard: expected a path that starts with /"),
        ("standard = ['/a:b']", "standard: expected a path that starts with /"),
        ("access-log = 'a'", "access-log: expected a path that starts with /"),
        ("bind = 'unix:a'", "bind: expected a path that starts with /"),
        ("block-cache = 'http://me:hunter2@h'", "block-cache: expected a valid SIZE"),
        ("disk-cache = 'http://me:hunter2@h'", "disk-cache: expected a valid DIR"),
        ("standard = 'http://me:hunter2@h", "invalid literal string"),
    ] {
        let said = merged(format!("direct = true\n\n{setting}"), "probe");
        let is_right = said.starts_with(&format!("FILE:3: {complaint}"));
        assert!(is_right && !said.contains("hunter"), "{setting}: {said}");
    }
    let said = merged(b"\xff\xfea\0", "");
    assert!(said.starts_with("cannot read FILE: it is not in UTF-8"), "{said}");
    let endless = "cannot read /dev/zero: it is too large for a settings file";
    assert_merges("", &[("--config /dev/zero", endless)]);
}

#[test]
fn the_packaged_file_sets_nothing_and_its_examples_are_valid() {
    let text = include_str!("../../deploy/systemd/syzring.toml");
    assert_merges(text, &[("", "")]);
    let examples = merged(text.replace("\n#", "\n").replace("\n ", "\n#"), "");
    assert!(examples.starts_with("--standard=/srv/syzygy "), "{examples}");
}
