//! Passwords that come from the environment.

use std::collections::BTreeSet;

use syzring_fixtures::mirror::Mirror;
use tempfile::TempDir;

use crate::harness::*;

#[test]
fn a_login_goes_to_its_own_folder_alone() {
    let (root, out) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    copy_tables("KQvK", &root.path().join("tables"));
    let mirror = Mirror::of(root.path());
    let host = &mirror.address["http://".len()..];
    let (plain, with_own) =
        (format!("http://{host}/tables"), format!("http://a:%62@{host}/tables"));
    let sent = Some("Basic bWU6aHVudGVyLyNAMg==");
    for (place, address, expected) in [
        (format!("http://LOGIN@{host}"), &plain, sent),
        (format!("http://x:y@127.0.0.2\n http://LOGIN@{host}/tables/"), &plain, sent),
        (format!("http://LOGIN@{host}"), &with_own, Some("Basic YTpi")),
        (format!("https://LOGIN@{host}"), &plain, None),
        (format!("http://LOGIN@{host}/tab"), &plain, None),
        ("http://LOGIN@127.0.0.1".to_owned(), &plain, None),
    ] {
        for words in ["probe --standard", "download KRvK --out . --mirror"] {
            let mut command = command(BINARY);
            let logins = place.replace("LOGIN", "me:hunter%2F%23@2");
            command.env_clear().envs([("SYZRING_LOGINS", &*logins), ("RUST_LOG", "trace")]);
            let run = finish(
                command.current_dir(&out).args(words.split(' ')).arg(address),
                QUEEN.as_bytes(),
            );
            assert!(!format!("{run:?}").contains("hunter"), "{run:?}");
            let asked = mirror.take_requests();
            let logins = asked.iter().map(|it| it.headers.get("authorization").map(String::as_str));
            assert_eq!(BTreeSet::from_iter(logins), [expected].into(), "{place}: {run:?}");
        }
    }
}

#[test]
fn a_malformed_login_is_refused_and_not_shown() {
    let mirror = Mirror::of(&generated_tables());
    for logins in [
        "me:hunter2",
        "http://me:hunter 2@127.0.0.1",
        "http://me:hunter/2@127.0.0.1",
        "s3://me:hunter2@bucket",
    ] {
        let mut probe = super::probe();
        let run =
            finish(probe.env("SYZRING_LOGINS", logins).args(["--standard", &mirror.address]), b"");
        assert!(run.stderr.contains("SYZRING_LOGINS") && !run.stderr.contains("hunter"), "{run:?}");
    }
}
