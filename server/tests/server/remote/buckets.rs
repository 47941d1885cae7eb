//! `probe` with tables in a bucket: whose credentials it takes, and where they go.

use std::fs;

use syzring_fixtures::mirror::{Mirror, Reply};
use tempfile::TempDir;

use super::probe;
use crate::harness::*;

type Variables<'a> = &'a [(&'a str, &'a str)];

const KEYS: Variables = &[
    ("AWS_ACCESS_KEY_ID", "hunter-id\r"),
    ("AWS_SECRET_ACCESS_KEY", "hunter-secret"),
    ("AWS_SESSION_TOKEN", "hunter-token"),
];

/// A store that has `KQvK` in `s3://chess/syzygy`, and a service that hands out credentials as an
/// instance's or a container's does.
struct Cloud {
    store: Mirror,
    metadata: Mirror,
    folder: TempDir,
}

impl Cloud {
    /// The listing also has the `other_keys`, which are written as in XML.
    fn with(other_keys: &[&str]) -> Cloud {
        let folder = TempDir::new().unwrap();
        copy_tables("KQvK", &folder.path().join("chess/syzygy"));
        fs::write(folder.path().join("token"), "hunter-identity").unwrap();
        let object = |key: &&str| {
            let bytes = fs::metadata(generated_tables().join(key)).map_or(80, |it| it.len());
            let date = "<LastModified>2020-01-01T00:00:00Z</LastModified>";
            format!(
                "<Contents><Key>syzygy/{key}</Key><Size>{bytes}</Size>{date}<ETag>v1</ETag></Contents>"
            )
        };
        let objects =
            String::from_iter(other_keys.iter().chain(&["KQvK.rtbw", "KQvK.rtbz"]).map(object));
        let [store, metadata] = [folder.path(); 2].map(Mirror::of);
        store.change(move |asked, reply| {
            let signature = asked.headers.get("authorization").cloned().unwrap_or_default();
            if signature.contains("hunter-typo") {
                *reply = Reply::new(403, &[], format!("<Error>{:?}</Error>", asked.headers));
            } else if asked.is_read() {
                reply.set("etag", "\"v1\"");
                reply.set("last-modified", "Wed, 01 Jan 2020 00:00:00 GMT");
            } else {
                *reply =
                    Reply::new(200, &[], format!("<ListBucketResult>{objects}</ListBucketResult>"));
            }
        });
        metadata.change(|asked, reply| {
            let credentials = r#"{"AccessKeyId": "hunter-role", "SecretAccessKey": "hunter-secret",
                "Token": "hunter-token", "Expiration": "2999-01-01T00:00:00Z"}"#;
            *reply = Reply::new(
                200,
                &[],
                if asked.path.ends_with("/role") { credentials } else { "role" },
            );
        });
        Cloud { store, metadata, folder }
    }

    fn probe(&self, variables: &[Variables]) -> Finished {
        let mut probe = probe();
        probe.env_clear().current_dir(&self.folder).envs([
            ("AWS_ENDPOINT_URL", self.store.address.as_str()),
            ("AWS_METADATA_ENDPOINT", &self.metadata.address),
            ("AWS_ENDPOINT_URL_STS", &self.metadata.address),
            ("AWS_REGION", ""),
            ("RUST_LOG", "trace"),
        ]);
        probe.envs(variables.concat()).args(["--standard", "s3://chess/syzygy", "--trace", QUEEN]);
        let run = finish(&mut probe, b"");
        assert!(!run.stderr.contains("hunter"), "{run:?}");
        run
    }

    /// Expects the right answer, and every request to be signed with this key, or with none.
    #[track_caller]
    fn answers(&self, variables: &[Variables], key: Option<&str>) -> Finished {
        let run = self.probe(variables);
        assert_eq!(run.stdout, finish(probe().arg(QUEEN), b"").stdout, "{run:?}");
        let requests = self.store.take_requests();
        assert!(requests.len() >= 3);
        for asked in requests {
            let signature = asked.headers.get("authorization");
            assert_eq!(signature.map(|it| it.split(['=', '/']).nth(1).unwrap()), key);
        }
        run
    }

    /// Expects a failure for this cause, before anything is sent.
    #[track_caller]
    fn refuses(&self, variables: &[Variables], cause: &str) {
        let run = self.probe(variables);
        assert!(run.code == Some(1) && run.stderr.contains(cause), "{cause}: {run:?}");
        assert_eq!(self.store.take_requests().len() + self.metadata.take_requests().len(), 0);
    }
}

#[test]
fn requests_are_signed_and_refusals_are_not_quoted() {
    let cloud = Cloud::with(&[]);
    cloud.answers(&[KEYS, &[("AWS_SKIP_SIGNATURE", "false")]], Some("hunter-id"));
    cloud.answers(&[KEYS, &[("AWS_SKIP_SIGNATURE", "true")]], None);
    let refused = cloud.probe(&[KEYS, &[("AWS_ACCESS_KEY_ID", "hunter-typo")]]);
    assert!(
        refused.stderr.contains("s3://chess/syzygy: the remote host answered 403"),
        "{refused:?}"
    );
}

#[test]
fn a_malformed_variable_is_named() {
    let cloud = Cloud::with(&[]);
    for (name, value) in [
        ("AWS_ENDPOINT_URL", &cloud.store.address["http://".len()..]),
        ("AWS_ENDPOINT_URL", &format!("{}/hunter two", cloud.store.address)),
        ("AWS_REGION", "hunter/1"),
        ("AWS_SESSION_TOKEN", "hunter\n2"),
        ("AWS_ALLOW_HTTP", "never"),
    ] {
        cloud.refuses(&[KEYS, &[(name, value)]], &format!("{name} must be"));
    }
}

#[test]
fn the_instances_role_never_stands_in_for_another_identity() {
    let cloud = Cloud::with(&[]);
    for variable in [
        ("AWS_EC2_METADATA_DISABLED", "True"),
        ("AWS_PROFILE", "chess"),
        ("AWS_DEFAULT_PROFILE", "chess"),
        ("AWS_SHARED_CREDENTIALS_FILE", "token"),
        ("AWS_ROLE_ARN", "arn:aws:iam::1:role/chess"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "token"),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &cloud.metadata.address),
        ("AWS_SESSION_TOKEN", "hunter-token"),
    ] {
        cloud.refuses(&[&[variable]], variable.0);
        cloud.answers(&[&[variable], KEYS], Some("hunter-id"));
        cloud.answers(&[&[variable, ("AWS_SKIP_SIGNATURE", "true")]], None);
    }
    cloud.answers(&[&[("AWS_EC2_METADATA_DISABLED", "false")]], Some("hunter-role"));
}

#[test]
fn the_credentials_of_an_instance_or_a_container_pass_no_proxy() {
    let (cloud, proxy) = (Cloud::with(&[]), Mirror::of(&generated_tables()));
    // This name sets the store apart from the service, which the list does not exempt.
    let store = cloud.store.address.replace("127.0.0.1", "localhost");
    let proxied: Variables =
        &[("ALL_PROXY", &proxy.address), ("NO_PROXY", "localhost"), ("AWS_ENDPOINT_URL", &store)];
    let container: Variables = &[
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &format!("{}/role", cloud.metadata.address)),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
    ];
    cloud.answers(&[proxied], Some("hunter-role"));
    cloud.answers(&[proxied, container], Some("hunter-role"));
    assert_eq!(proxy.take_requests().len(), 0);
}

#[test]
fn the_rules_for_connections_are_kept_or_refused() {
    let cloud = Cloud::with(&[]);
    let identity: Variables =
        &[("AWS_ROLE_ARN", "chess"), ("AWS_WEB_IDENTITY_TOKEN_FILE", "token")];
    cloud.refuses(&[identity, &[("AWS_ALLOW_HTTP", "true")]], "plain HTTP");
    for variable in [
        ("AWS_ALLOW_HTTP", "false"),
        ("AWS_PROXY_URL", &cloud.metadata.address),
        ("AWS_DISABLE_SYSTEM_CERTIFICATES", "true"),
    ] {
        cloud.refuses(&[KEYS, &[variable]], variable.0);
    }
    cloud.answers(&[KEYS, &[("AWS_ALLOW_HTTP", "true")]], Some("hunter-id"));
}

#[test]
fn odd_keys_are_passed_over() {
    let odd = ["logs//1", "a/../b", "./c", "tab&#9;", "KRvK.rtbw/", "old//KRvK.rtbz", "R&amp;D"];
    let run = Cloud::with(&odd).answers(&[KEYS], Some("hunter-id"));
    assert!(run.stderr.contains("2 standard table files"), "{run:?}");
    assert!(run.stderr.contains("old//KRvK.rtbz") && !run.stderr.contains("logs//1"), "{run:?}");
}
