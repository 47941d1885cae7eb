//! The sample files, and whole games, on official tables.

use std::{fs, path::Path};

use serde_json::json;

use crate::{
    client::json_lines,
    harness::{BINARY, Server, command, finish},
    label_command::label_bytes,
};

const SHARED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared");

#[test]
#[ignore = "needs ../shared"]
fn every_sample_gives_its_three_positions_before_and_after_labelling() {
    let tables = ["--standard", &format!("{SHARED}/tables/standard")];
    let server = Server::with_flags(&tables);
    let values = |text: &str| {
        json!(Vec::from_iter(json_lines(text).iter().map(|it| json!([it["category"], it["dtz"]]))))
    };
    let expected = json!([["win", 9], ["draw", 0], ["loss", -16]]);
    let mut samples = 0;
    for path in fs::read_dir(Path::new(SHARED).join("inputs")).unwrap().map(|it| it.unwrap().path())
    {
        let name = path.file_name().unwrap().to_str().unwrap();
        if path.is_dir() || name.ends_with(".md") || name.ends_with(".pgn") {
            continue;
        }
        let probed = finish(command(BINARY).arg("probe").arg(&path).args(tables), b"");
        assert_eq!((values(&probed.stdout), &*probed.stderr), (expected.clone(), ""), "{name}");
        let text = fs::read(&path).unwrap();
        let (labelled, run) = label_bytes(name, &text, &tables);
        assert_eq!(run.stderr, "3 positions labelled\n", "{name}");
        let again = finish(command(BINARY).arg("probe").args(tables), &labelled);
        assert_eq!(values(&again.stdout), expected, "{name}");
        if !name.ends_with(".gz") {
            assert_eq!(values(server.post("/standard/batch", text).text()), expected, "{name}");
        }
        samples += 1;
    }
    assert!(samples >= 12);
}

#[test]
#[ignore = "needs ../shared"]
fn a_review_adds_only_its_own_words() {
    let games = fs::read_to_string(format!("{SHARED}/requests/games.pgn")).unwrap();
    let tables = ["--standard", &format!("{SHARED}/tables/standard")];
    let (out, run) = label_bytes("games.pgn", games.as_bytes(), &tables);
    assert!(
        run.stderr.contains("300 games: 43 slips in 32 of them, 7 Result tags"),
        "{}",
        run.stderr
    );
    let out = String::from_utf8(out).unwrap();
    let kept = out.split('{').flat_map(|part| part.rsplit('}').next().unwrap().split_whitespace());
    assert!(kept.filter(|&word| word != "$4").eq(games.split_whitespace()));
}
