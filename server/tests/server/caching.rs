//! Our reply cache, the headers for everybody else's, and compression.

use crate::harness::{FOUR_PIECES, QUEEN, Server, probe_path};

const GZIP: &str = "Accept-Encoding: gzip";
const CBOR: &str = "Accept: application/cbor";

#[test]
fn equivalent_fens_share_an_entry() {
    let server = Server::with_flags(&[]);
    let expected = server.probe(QUEEN).body;
    for form in [
        "@ w",
        "@/ w - - 0 0",
        "@ w KQkq e6 0 57",
        "\u{feff} @ \tw\u{a0}- - 0 1\r\n",
        "@ w - - bm Qd5; id \"x\";",
        "[FEN \"@ w - - 0 1\"]",
        "@ W \u{2013} \u{2013} 0 1",
    ] {
        let reply = server.probe(&form.replace('@', "8/8/8/8/8/4k3/8/5K1Q"));
        assert!(reply.body == expected, "{form}: {}", reply.text());
    }
    assert_eq!(server.get("/monitor").text(), "tablebase cache=1u,cache_miss=1u");

    let late = server.probe(&QUEEN.replace("0 1", "95 1"));
    assert_eq!(late.json()["category"], "cursed-win");
    assert_eq!(server.get("/monitor").text(), "tablebase cache=2u,cache_miss=2u");
}

#[test]
fn the_cache_can_be_off_and_is_bounded() {
    for (capacity, expected) in [("0", 0..=0), ("1", 1..=1), ("8", 4..=8)] {
        let server = Server::with_flags(&["--cache", capacity]);
        for clock in 0..40 {
            assert_eq!(server.probe(&QUEEN.replace("0 1", &format!("{clock} 1"))).status, 200);
        }
        let monitor = server.get("/monitor");
        let (entries, misses) = monitor.text()["tablebase cache=".len()..].split_once('u').unwrap();
        assert!(expected.contains(&entries.parse::<u32>().unwrap()), "{entries} of {capacity}");
        assert_eq!(misses, ",cache_miss=40u");
    }
}

#[test]
fn each_representation_has_its_own_tag() {
    let server = Server::with_flags(&[]);
    let representations: [&[&str]; 4] = [&[], &[GZIP], &[CBOR], &[CBOR, GZIP]];
    let replies = representations.map(|headers| server.probe_with(QUEEN, headers));
    for (asked, headers) in representations.into_iter().enumerate() {
        for (held, reply) in replies.iter().enumerate() {
            let condition = format!("If-None-Match: {}", reply.header("etag").unwrap());
            let again = server.probe_with(QUEEN, &[headers, &[&condition]].concat());
            assert_eq!(again.status, if asked == held { 304 } else { 200 });
            assert_eq!(again.header("etag"), replies[asked].header("etag"));
            assert_eq!(again.header("vary"), Some("Accept, Accept-Encoding"));
            assert_eq!(again.header("cache-control"), Some("public, max-age=86400"));
        }
    }
}

#[test]
fn an_answer_that_lacks_a_table_must_be_revalidated() {
    let reply = Server::with_flags(&[]).probe(FOUR_PIECES);
    assert_eq!(reply.json()["category"], "unknown");
    assert_eq!(reply.header("cache-control"), Some("no-cache"));
}

#[test]
fn only_large_replies_are_compressed() {
    let server = Server::with_flags(&[]);
    let (plain, packed) = (server.probe(QUEEN), server.probe_with(QUEEN, &[GZIP]));
    assert_eq!(packed.gunzipped(), plain.body);
    assert!(packed.body.len() < plain.body.len() / 4);

    let small = format!("{}&moves=false", probe_path(QUEEN));
    let small = server.connect().request("GET", &small, &[GZIP], b"");
    assert_eq!((small.status, small.header("content-encoding")), (200, None));
}
