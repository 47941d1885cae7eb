//! The sample files, and whole games, on official tables.

use std::{fs, path::Path};

use serde_json::json;

use crate::{
    client::json_lines,
    harness::{BINARY, Server, command, finish},
    label_command::label_bytes,
};

const SHARED: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../shared");

fn values(text: &str) -> serde_json::Value {
    json!(Vec::from_iter(json_lines(text).iter().map(|it| json!([it["category"], it["dtz"]]))))
}

#[test]
#[ignore = "needs ../shared"]
fn every_sample_gives_its_three_positions_before_and_after_labelling() {
    let tables = ["--standard", &format!("{SHARED}/tables/standard")];
    let server = Server::with_flags(&tables);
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
    assert!(out.lines().all(|line| line.len() < 255));
    let kept = out.split('{').flat_map(|part| part.rsplit('}').next().unwrap().split_whitespace());
    assert!(kept.filter(|&word| word != "$4").eq(games.split_whitespace()));
}

#[test]
#[ignore = "needs ../shared"]
fn every_misread_sample_is_right_or_refused() {
    let folders = ["standard", "atomic"].map(|it| format!("{SHARED}/tables/{it}"));
    let tables = ["--standard", &folders[0], "--atomic", &folders[1]];
    let server = Server::with_flags(&tables);
    for (name, expected) in [
        ("binary.parquet", Err("Python package")),
        ("side-apart.csv", Err("side to move")),
        ("backslash.csv", Err("where a cell ends")),
        ("row-names.csv", Err("row.names")),
        ("clock-apart.csv", Ok(json!([["cursed-win", 27]]))),
        ("variant-key.jsonl", Ok(json!([["draw", 0]]))),
        ("hash-rows.csv", Ok(json!([["win", 9], ["draw", 0]]))),
        ("tags-only.pgn", Ok(json!([["win", 5]]))),
        ("two-comments.pgn", Ok(json!([["win", 5], ["loss", -4], ["win", 3]]))),
        ("resaved.pgn", Ok(json!([["win", 5], ["loss", -4], ["win", 3]]))),
        ("variant-name.pgn", Ok(json!([["win", 5], ["draw", 0], ["draw", 0]]))),
    ] {
        let text = fs::read(format!("{SHARED}/inputs/misread/{name}")).unwrap();
        let (labelled, run) = label_bytes(name, &text, &tables);
        let batch = server.post("/standard/batch", text.clone());
        match expected {
            Ok(expected) => {
                let again = finish(command(BINARY).arg("probe").args(tables), &labelled);
                assert_eq!(
                    [values(batch.text()), values(&again.stdout)],
                    [(); 2].map(|()| expected.clone()),
                    "{name}"
                );
                assert_eq!(run.code, Some(0), "{name}");
            }
            Err(cause) => {
                assert!(run.stderr.contains(cause) && batch.text().contains(cause), "{name}");
                let records = text.splitn(2, |&byte| byte == b'\n').last().unwrap();
                assert!(run.code == Some(1) && labelled.ends_with(records), "{name}");
            }
        }
    }
}

#[test]
#[ignore = "needs ../shared"]
fn a_slip_is_found_where_rounding_hides_it_and_a_cursed_win_can_count() {
    let tables = ["--standard", &format!("{SHARED}/tables/standard")];
    let game = b"[FEN \"8/8/8/1K1k4/7p/7P/8/8 w - - 92 102\"] 102. Ka6 Ke4 *";
    let (out, _) = label_bytes("a.pgn", game, &tables);
    assert!(String::from_utf8(out).unwrap().contains("Ka6 $4 {tb: win for Black, DTZ 7; K"));
    let probed = finish(command(BINARY).arg("probe").args(tables), game);
    assert_eq!(json_lines(&probed.stdout)[0]["slip"], true);

    let cursed = b"fen\n1K2B3/B7/8/8/2k5/8/4n3/8 w - - 0 1";
    let flags = [&tables[..], &["--ignore-clock", "--fields", "category,wdl"]].concat();
    assert!(
        label_bytes("a.csv", cursed, &flags[..2]).0.windows(13).any(|it| it == b",cursed-win,1")
    );
    assert!(label_bytes("a.csv", cursed, &flags).0.ends_with(b",win,2,"));
}
