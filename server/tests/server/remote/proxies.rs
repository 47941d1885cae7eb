//! Which requests the environment sends through a proxy.

use syzring_fixtures::mirror::Mirror;
use tempfile::TempDir;

use crate::harness::*;

#[test]
fn a_proxy_gets_only_what_is_meant_for_it() {
    let [mirror, proxy] = [(); 2].map(|()| Mirror::of(&generated_tables()));
    let (out, by_name) =
        (TempDir::new().unwrap(), mirror.address.replace("127.0.0.1", "localhost"));
    for (variable, exempt, address, is_proxied) in [
        ("HTTP_PROXY", "", &mirror.address, true),
        ("all_proxy", "127.0.1.0/24", &mirror.address, true),
        ("HTTPS_PROXY", "", &mirror.address, false),
        ("HTTP_PROXY", "localhost, 127.0.0.0/8", &mirror.address, false),
        ("HTTP_PROXY", ".localhost", &by_name, false),
        ("HTTP_PROXY", "*", &mirror.address, false),
    ] {
        for words in ["probe --standard", "download KRvK --out . --mirror"] {
            let mut command = command(BINARY);
            command.env_clear().envs([(variable, &*proxy.address), ("NO_PROXY", exempt)]);
            // The folder does not exist, since all that counts is who is asked for it.
            command.current_dir(&out).args(words.split(' ')).arg(format!("{address}/none"));
            let run = finish(&mut command, b"");
            let asked = [&proxy, &mirror].map(|it| !it.take_requests().is_empty());
            assert_eq!(asked, [is_proxied, !is_proxied], "{variable} {exempt}: {run:?}");
        }
    }
}

#[test]
fn a_proxy_that_would_be_overlooked_is_an_error() {
    let mirror = Mirror::of(&generated_tables());
    let mut command = command(BINARY);
    command.env_clear().envs([("HTTP_PROXY", ""), ("http_proxy", &mirror.address)]);
    let run = finish(command.args(["probe", "--standard", &mirror.address, QUEEN]), b"");
    assert!(run.stderr.contains("would hide http_proxy"), "{run:?}");
    assert!(mirror.take_requests().is_empty());
}
