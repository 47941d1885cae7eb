//! `replay --against`.

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};

use crate::{
    Folder, Mock,
    answers::{CAPTURES, logged, reply, with, with_moves_swapped},
    fens,
};

type Reply = Option<(u16, String)>;

fn ok(document: Value) -> Reply {
    Some((200, document.to_string()))
}

fn refusal(status: u16, text: &str) -> Reply {
    Some((status, text.to_owned()))
}

fn plus(key: &str, value: Value) -> Reply {
    let mut document = reply();
    document[key] = value;
    ok(document)
}

/// Returns the exit code and what `--json` prints.
fn rehearse(folder: &Folder, [new, old]: &[Mock; 2], flags: &str) -> (i32, Value) {
    let line = format!("replay {} --against {} log --json {flags}", new.url, old.url);
    let output = folder.command(&line).output().unwrap();
    (output.status.code().unwrap(), serde_json::from_slice(&output.stdout).unwrap())
}

/// How two replies differ, to a request that the log shows with this status.
fn difference(logged_status: u16, replies: [Reply; 2]) -> Option<String> {
    let (folder, path) = (Folder::new(), format!("/standard?fen={}", CAPTURES.replace(' ', "_")));
    folder.write("log", logged(&path, logged_status) + "\n/standard?fen=same");
    let mocks = replies.map(|it| {
        Mock::with_bodies(move |path| if path.ends_with("same") { ok(reply()) } else { it.clone() })
    });
    let (code, results) = rehearse(&folder, &mocks, "");
    assert_eq!(results["differ"], code);
    results["differences"][0]["difference"].as_str().map(str::to_owned)
}

#[test]
fn each_difference_is_named() {
    let changed = |pointer, value| ok(with(reply(), pointer, value));
    let line = |moves: &[&str]| {
        ok(json!({"dtz": 1, "mainline": Vec::from_iter(moves.iter().map(|it| json!({"uci": it})))}))
    };
    let same = || ok(reply());
    for (new, old, expected) in [
        (changed("/dtz", json!(3)), same(), "dtz: new 3, old 1"),
        (same(), changed("/category", json!("unknown")), "category: "),
        (same(), changed("/moves/0/category", json!("unknown")), "moves.b5c6.category: "),
        (same(), changed("/moves/3/dtz", json!(null)), "moves.a1b1.dtz: new -4, old null"),
        (changed("/moves/5/uci", json!("d5d6")), same(), "moves.a1b2: only in old"),
        (
            ok(with_moves_swapped(3, 4)),
            same(),
            r#"order of moves, at place 4: new "a1a2", old "a1b1""#,
        ),
        (same(), plus("dtm", json!(null)), "dtm: only in old"),
        (plus("dtm", json!(5)), same(), "dtm: new 5, old null"),
        (plus("wdl", json!(2)), plus("wdl", json!(1)), "wdl: new 2, old 1"),
        (line(&["a", "b"]), line(&["a", "c"]), r#"mainline.2.uci: new "b", old "c""#),
        (line(&["a"]), line(&["a", "c"]), "mainline.length: new 1, old 2"),
        (refusal(404, ""), same(), "status: new 404, old 200"),
        (refusal(500, ""), refusal(500, ""), "both failed with status 500"),
        (refusal(404, ""), refusal(404, ""), "both failed with status 404"),
        (refusal(200, "<p>"), refusal(200, "<p>"), "neither reply is an answer"),
        (same(), None, "new status 200, old no reply"),
        (None, None, "new no reply"),
    ] {
        let found = difference(200, [new, old]);
        assert!(found.as_ref().is_some_and(|it| it.starts_with(expected)), "{expected}: {found:?}");
    }
}

#[test]
fn what_the_api_leaves_open_is_no_difference() {
    let uncertain = |best: &str, own: &str| {
        ok(with(with(reply(), "/moves/0/category", json!(best)), "/category", json!(own)))
    };
    for (new, old) in [
        (uncertain("unknown", "win"), uncertain("unknown", "unknown")),
        (uncertain("maybe-loss", "win"), uncertain("maybe-loss", "maybe-win")),
        (ok(with_moves_swapped(1, 2)), ok(with_moves_swapped(4, 5))),
        (plus("wdl", json!(2)), ok(reply())),
        (ok(reply()), plus("wdl", json!(2))),
        (plus("dtc", json!(null)), ok(reply())),
        (refusal(404, "KRvK.rtbw is missing"), refusal(404, "not found")),
    ] {
        assert_eq!(difference(404, [new, old]), None);
    }
}

#[test]
fn unknown_parameters_are_sent_and_never_shown() {
    let [new, old] = [1, 3].map(|dtz| {
        Mock::with_bodies(move |path| ok(json!({"dtz": path.contains("hunter2").then_some(dtz)})))
    });
    let folder = Folder::new();
    folder.write("log", logged("/standard?token=hunter2&fen=a&moves=false", 200));
    let line = format!("replay {} log --csv", new.url);
    folder.succeed(&format!("{line} one.csv"));
    let listed = folder.fail(&format!("{line} both.csv --against {}", old.url), "1 of 1");
    for text in [listed, folder.read("one.csv"), folder.read("both.csv")] {
        assert!(text.contains("/standard?fen=a&moves=false") && !text.contains("hunter"), "{text}");
    }
}

#[test]
fn a_server_is_timed_only_where_it_was_asked_first() {
    for pace in ["--clients 3", "--rate 2000"] {
        // A failure is infinitely slow, and here only the server that is asked second has one.
        let asked = Arc::new(Mutex::new(HashSet::new()));
        let mocks = [asked.clone(), asked].map(|asked| {
            Mock::start(move |path| {
                Some(if asked.lock().unwrap().insert(path.to_owned()) { 200 } else { 503 })
            })
        });
        let folder = Folder::new();
        folder.write("log", fens(100));
        let (code, results) = rehearse(&folder, &mocks, &format!("{pace} --csv both.csv"));
        assert_eq!((code, &results["differ"]), (1, &json!(100)));
        assert_eq!(results["differences"].as_array().unwrap().len(), 20);
        for side in [&results["new"], &results["old"]] {
            assert_eq!((&side["timed"], &side["failed"]), (&json!(45), &json!(50)));
            assert!(side["latency_ms"]["max"].is_f64(), "{side}");
        }
        let csv = folder.read("both.csv");
        assert!(
            csv.starts_with("path,warm_up,first,new_status,old_status,new_ms,old_ms,difference")
        );
        let rows = [",true,", ",new,200,503,", ",old,503,200,", "status: new "];
        assert_eq!(rows.map(|it| csv.matches(it).count()), [10, 50, 50, 100]);
    }
}

#[test]
fn the_list_is_bounded_and_the_latencies_stand_side_by_side() {
    let [new, old] = [1, 3].map(|dtz| Mock::with_bodies(move |_| ok(json!({"dtz": dtz}))));
    let folder = Folder::new();
    folder.write("log", fens(30));
    let line = |old: &Mock| format!("replay {} --against {} log --warm-up 0", new.url, old.url);
    let text = folder.fail(&line(&old), "the answers to 30 of 30 requests differ");
    assert_eq!(text.matches("    dtz: new 1, old 3\n").count(), 20);
    assert!(text.contains("and 10 more"), "{text}");

    let text = folder.succeed(&line(&new));
    assert!(text.starts_with("requests    30\ndiffer      0\n"), "{text}");
    let median = text.lines().find_map(|line| line.strip_prefix("p50 ms")).unwrap();
    assert_eq!(median.split_whitespace().filter(|it| it.parse::<f64>().is_ok()).count(), 2);

    let alone = folder.succeed(&format!("replay {} log --warm-up 0 --json", new.url));
    assert_eq!(serde_json::from_str::<Value>(&alone).unwrap()["statuses"], json!({"200": 30}));
}
