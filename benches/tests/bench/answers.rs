//! What counts as an answer, and when two servers have given the same one.

use serde_json::{Value, json};

use crate::{
    Folder, Mock,
    experiment::{EXPERIMENT, laboratory},
};

const QUEEN: &str = "8/8/8/8/8/4k3/8/5K1Q_w";
const EIGHT_PIECES: &str = "4k3/ppp5/8/8/8/8/PPP5/4K3_w";

/// Replays the lines with one client, and returns the summary and the rows of the CSV file.
fn replay(mock: &Mock, lines: &[String]) -> (String, Vec<String>) {
    let folder = Folder::new();
    folder.write("log", lines.join("\n"));
    let flags = "--clients 1 --warm-up 0 --csv run.csv";
    let summary = folder.succeed(&format!("replay {} log {flags}", mock.url));
    (summary, folder.read("run.csv").lines().skip(1).map(str::to_owned).collect())
}

pub fn logged(target: &str, status: u16) -> String {
    json!({ "path": target, "status": status }).to_string()
}

/// The first word after `name` in a summary.
fn figure<'a>(summary: &'a str, name: &str) -> &'a str {
    let rest = summary.lines().find_map(|line| line.strip_prefix(name)).expect(summary);
    rest.split_whitespace().next().unwrap()
}

#[test]
fn refusing_a_request_that_has_an_answer_is_a_failure() {
    for status in [400, 404] {
        let mock =
            Mock::start(move |path| Some(if path.contains("refuse") { status } else { 200 }));
        let lines = [
            logged(&format!("/standard?fen={QUEEN}"), 200),
            logged(&format!("/standard/mainline?fen={QUEEN}&refuse"), 200),
            logged(&format!("/standard?fen={EIGHT_PIECES}&refuse"), 200),
        ];
        let (summary, _) = replay(&mock, &lines);
        assert_eq!(["p50 ms", "failed"].map(|name| figure(&summary, name)), ["failed", "2"]);
    }
}

#[test]
fn a_refusal_with_good_reason_is_reported_and_left_out_of_the_figures() {
    let mock = Mock::with_bodies(|path| match path {
        _ if path.contains("mainline") => Some((404, "not found".into())),
        _ if path.ends_with(QUEEN) => Some((200, r#"{"category": "win"}"#.into())),
        _ if path.ends_with(EIGHT_PIECES) => Some((200, r#"{"category": "unknown"}"#.into())),
        _ => Some((400, "bad FEN".into())),
    });
    let lines = [
        QUEEN.to_owned(),
        EIGHT_PIECES.to_owned(),
        "8/8/8/8/8/8/8/8 w".to_owned(),
        "/standard?fen=hello".to_owned(),
        format!("/standard/mainline?fen={EIGHT_PIECES}"),
        "/standard/mainline?fen=r3k3/8/8/8/8/8/8/4K3_b_q".to_owned(),
        // The server that wrote the log lacked this table too.
        logged(&format!("/standard/mainline?fen={QUEEN}"), 404),
    ];
    let (summary, rows) = replay(&mock, &lines);
    let names = ["requests", "status 400", "status 404", "excused", "unknown"];
    assert_eq!(names.map(|name| figure(&summary, name)), ["7", "2", "3", "5", "1"]);
    assert!(figure(&summary, "max ms").parse::<f64>().is_ok(), "{summary}");
    assert_eq!(Vec::from_iter(rows.iter().map(|row| row.split(',').nth(2))), [Some("200"); 2]);

    let folder = Folder::new();
    folder.write("log", lines[2..].join("\n"));
    folder.fail(&format!("replay {} log", mock.url), "every request was refused");
}

/// White can take a rook on c6 and a pawn en passant on e6, or a pawn on a6.
pub const CAPTURES: &str = "7k/8/p1r5/1P1Pp3/8/8/8/K7 w - e6 0 1";

/// A made-up reply for [`CAPTURES`]. The second and third moves tie, and so do the last two.
pub fn reply() -> Value {
    let child = |uci, conversion, dtz, category| {
        json!({"uci": uci, "conversion": conversion, "zeroing": conversion, "dtz": dtz,
            "category": category})
    };
    json!({"dtz": 1, "category": "win", "moves": [
        child("b5c6", true, -2, "loss"),
        child("b5a6", true, -2, "loss"),
        child("d5e6", true, -2, "loss"),
        child("a1b1", false, -4, "loss"),
        child("a1a2", false, -6, "loss"),
        child("a1b2", false, -6, "loss"),
    ]})
}

fn digest(reply: Value) -> String {
    let mock = Mock::with_bodies(move |_| Some((200, reply.to_string())));
    figure(&replay(&mock, &[CAPTURES.to_owned()]).0, "digest").to_owned()
}

pub fn with(mut reply: Value, pointer: &str, value: Value) -> Value {
    *reply.pointer_mut(pointer).unwrap() = value;
    reply
}

pub fn with_moves_swapped(a: usize, b: usize) -> Value {
    let mut reply = reply();
    reply["moves"].as_array_mut().unwrap().swap(a, b);
    reply
}

#[test]
fn the_digest_covers_values_categories_and_the_order_of_moves() {
    let original = digest(reply());
    for changed in [
        with(reply(), "/dtz", json!(3)),
        with(reply(), "/category", json!("cursed-win")),
        with(reply(), "/moves/5/category", json!("blessed-loss")),
        with(reply(), "/moves/5/uci", json!("d5d6")),
        with_moves_swapped(0, 1),
        with_moves_swapped(3, 4),
    ] {
        assert_ne!(digest(changed.clone()), original, "{changed}");
    }
    let mainline = |uci| digest(json!({"dtz": 1, "mainline": [{"uci": uci, "dtz": -2}]}));
    assert_ne!(mainline("b5c6"), mainline("d5c6"));
}

#[test]
fn the_digest_leaves_out_what_the_api_leaves_open() {
    let original = digest(reply());
    let mut extended = reply();
    extended["wdl"] = json!(2);
    for equivalent in [with_moves_swapped(1, 2), with_moves_swapped(4, 5), extended] {
        assert_eq!(digest(equivalent.clone()), original, "{equivalent}");
    }
    let by_syzring = with(reply(), "/moves/0/category", json!("unknown"));
    let by_lila_tablebase = with(by_syzring.clone(), "/category", json!("unknown"));
    assert_eq!(digest(by_syzring), digest(by_lila_tablebase));
}

#[test]
fn an_experiment_notices_a_category_although_the_distances_agree() {
    let folder = laboratory();
    // This is stalemate. The control is the baseline, which has no table for it and no categories.
    folder.write("fens", "k7/1R6/2K5/8/8/8/8/8 b");
    for (body, verdict) in
        [(r#"{"dtz": null}"#, "same"), (r#"{"dtz": null, "category": "win"}"#, "differ")]
    {
        folder.shell("rm -rf out");
        let peer = Mock::with_bodies(move |_| Some((200, body.to_owned())));
        let mut command = folder.command(&format!("{EXPERIMENT} --vary peer:{}", peer.url));
        let summary = String::from_utf8(command.output().unwrap().stdout).unwrap();
        assert!(summary.ends_with(&format!("| {verdict} |\n")), "{summary}");
    }
}
