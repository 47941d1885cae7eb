//! Which replies are taken for a file's bytes, and where redirects may lead.

use std::{
    fs,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
};

use syzring_engine::{Config, ProbeError, Tablebase};

use super::{attempt_one, check_all, network, remote_catalog, remote_tablebase, when_idle};
use crate::{
    mirror::{Mirror, Reply},
    tables::{MADE_UP, config, copy_of},
};

#[test]
fn each_wrong_reply_is_named_and_leaves_nothing_behind() {
    const PAGE: &str = "\n<!DOCTYPE html><title>Please log in</title>";
    type Fault = fn(&mut Reply);
    let faults: [(&str, Fault); _] = [
        ("ignores Range", |it| *it = Reply::new(200, &[("content-length", "99999999999")], "")),
        ("ignores Range", |it| it.status = 200),
        ("ignores Range", |it| {
            *it = Reply::new(200, &[("etag", "\"1\"")], vec![0; 1 << 20]);
            send_in_chunks(it);
        }),
        ("far more than was asked", |it| it.set("content-length", 1u64 << 40)),
        ("empty file", |it| *it = Reply::bare(200)),
        ("compressed", |it| it.set("content-encoding", "gzip")),
        ("HTML page", |it| *it = Reply::new(200, &[("content-type", "Text/HTML")], PAGE)),
        ("HTML page", |it| drop(it.body.splice(..PAGE.len(), PAGE.bytes()))),
        ("shorter or longer", |it| it.body.truncate(10)),
        ("shorter or longer", |it| it.body.push(0)),
        ("not usable", |it| it.set("content-range", "bytes 1-2/3000000")),
        ("not usable", |it| drop(it.headers.remove("content-range"))),
        ("neither ETag nor Last-Modified", |it| drop(it.headers.remove("etag"))),
        ("redirects too often", |it| *it = Reply::new(302, &[("location", "")], "")),
        ("404 Not Found", |it| it.status = 404),
    ];
    for (expected, fault) in faults {
        let mirror = Mirror::of(MADE_UP.folder());
        let tablebase = remote_tablebase(&mirror, |_| ());
        mirror.change(move |_, reply| fault(reply));
        let error = attempt_one(&tablebase).unwrap_err();
        assert!(matches!(error, ProbeError::Read { .. }), "{error}");
        assert!(error.to_string().contains(expected), "{expected}: {error}");
        assert!(error.path().unwrap().to_str().unwrap().starts_with(&mirror.address));

        assert_eq!(when_idle(&tablebase).retries, 0, "{expected}");
        mirror.come_back();
        attempt_one(&tablebase).unwrap();
    }
}

fn send_in_chunks(reply: &mut Reply) {
    reply.set("transfer-encoding", "chunked");
    let head = format!("{:x}\r\n", reply.body.len());
    reply.body = [head.as_bytes(), &reply.body, b"\r\n0\r\n\r\n"].concat();
}

#[test]
fn a_range_that_covers_the_file_may_be_answered_with_200() {
    // actix-files still says which range it sends.
    let styles: [fn(&mut Reply); _] = [
        |_| (),
        |reply| drop(reply.headers.remove("content-range")),
        |reply| {
            reply.headers.remove("content-range");
            send_in_chunks(reply);
        },
    ];
    for style in styles {
        let (mirror, whole_files) = (Mirror::of(MADE_UP.folder()), Arc::new(AtomicUsize::new(0)));
        let count = Arc::clone(&whole_files);
        mirror.change(move |asked, reply| {
            let whole = format!("/{}", asked.bytes);
            if reply.headers.get("content-range").is_some_and(|it| it.ends_with(&whole)) {
                count.fetch_add(1, SeqCst);
                reply.status = 200;
                style(reply);
            }
        });
        check_all(&remote_tablebase(&mirror, |_| ()), &MADE_UP);
        assert!(whole_files.load(SeqCst) > 0);
    }
}

#[test]
fn a_chunked_reply_with_only_a_date_will_do() {
    let mirror = Mirror::of(MADE_UP.folder());
    mirror.change(|_, reply| {
        reply.headers.remove("etag");
        reply.set("last-modified", "Sun, 06 Nov 1994 08:00:00 GMT");
        send_in_chunks(reply);
    });
    check_all(&remote_tablebase(&mirror, |_| ()), &MADE_UP);
}

#[test]
fn a_changed_file_is_an_error_until_a_reload() {
    let changes: [fn(&mut Reply); _] = [
        |reply| *reply = Reply::bare(412),
        |reply| reply.set("etag", "\"other\""),
        |reply| reply.set("content-range", format!("{}0", reply.headers["content-range"])),
    ];
    for change in changes {
        let (mirror, network) = (Mirror::of(MADE_UP.folder()), network(|_| ()));
        let tablebase =
            Tablebase::new(remote_catalog(&network, &mirror.address), Config::default()).unwrap();
        mirror.change(move |asked, reply| {
            if asked.headers.contains_key("if-match") {
                change(reply);
            }
        });
        let error = attempt_one(&tablebase).unwrap_err().to_string();
        assert!(error.contains("has changed since it was first read"), "{error}");
    }

    let (folder, network) = (copy_of(MADE_UP.folder()), network(|_| ()));
    let mirror = Mirror::of(folder.path());
    let list = || remote_catalog(&network, &mirror.address);
    let tablebase = Tablebase::new(list(), config(|c| c.block_cache_bytes = 0)).unwrap();
    attempt_one(&tablebase).unwrap();
    let table = fs::File::options().write(true).open(folder.path().join("KRPvKR.rtbw")).unwrap();
    table.set_modified(std::time::UNIX_EPOCH).unwrap();
    assert!(attempt_one(&tablebase).unwrap_err().to_string().contains("has changed"));
    tablebase.reload(list());
    attempt_one(&tablebase).unwrap();
}

#[test]
fn a_password_goes_to_its_own_host_alone_and_into_no_message() {
    let (mirror, other) = (Mirror::of(MADE_UP.folder()), Mirror::of(MADE_UP.folder()));
    let target = other.address.clone();
    mirror.change(move |asked, reply| {
        assert_eq!(asked.headers["authorization"], "Basic dG9rZW46c2VjcmV0");
        *reply = Reply::new(307, &[("location", &format!("{target}{}", asked.path))], "");
    });
    let (network, address) = (network(|_| ()), mirror.address.replace("//", "//token:secret@"));
    let catalog = remote_catalog(&network, &address);
    let tablebase = Tablebase::new(catalog.clone(), Config::default()).unwrap();
    attempt_one(&tablebase).unwrap();
    assert!(other.take_requests().iter().all(|it| !it.headers.contains_key("authorization")));

    other.change(|_, reply| *reply = Reply::new(403, &[], "the token secret is wrong"));
    let refused = attempt_one(&Tablebase::new(catalog.clone(), Config::default()).unwrap());
    let name = tablebase.device_name(tablebase.statistics().remotes[0].device);
    let mut shown = format!("{:?} {catalog:?} {network:?} {name}", refused.unwrap_err());
    let unusable = ["http://token:12/secret@127.0.0.1", "ftp://token:secret@127.0.0.1"];
    for address in unusable.into_iter().chain([&*address, "http://127.0.0.1/?token=secret"]) {
        shown += &format!("{:?}", network.list(address).unwrap_err());
    }
    assert!(!shown.contains("token") && !shown.contains("secret"), "{shown}");
}
