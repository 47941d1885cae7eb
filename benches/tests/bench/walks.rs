use std::collections::BTreeSet;

use shakmaty::{CastlingMode, Chess, Position, fen::Fen};
use syzring_syzygy::table::Material;

use crate::{Folder, Mock};

/// Parses the lines as FENs of legal positions.
fn positions(lines: &str) -> Vec<Chess> {
    let fens = lines.lines().map(|line| line.parse::<Fen>().unwrap());
    fens.map(|fen| fen.into_position(CastlingMode::Standard).unwrap()).collect()
}

/// Names the endgames that occur, with White's pieces first.
fn endgames(lines: &str) -> Vec<String> {
    let name = |position: &Chess| Material::of(position.board()).to_string();
    Vec::from_iter(positions(lines).iter().map(name).collect::<BTreeSet<_>>())
}

#[test]
fn the_seed_decides_the_positions() {
    let walks = |flags| Folder::new().succeed(&format!("walks {flags}"));
    let first = walks("--seed 7 --count 50");
    assert_eq!(first.lines().count(), 50);
    assert!(walks("--seed 7 --count 60").starts_with(&first));
    assert_ne!(walks("--seed 8 --count 50"), first);
}

#[test]
fn two_in_three_positions_follow_from_the_one_before() {
    let positions = positions(&Folder::new().succeed("walks --count 1000 --endgames KRPvKR"));
    let follows = |pair: &&[Chess]| {
        let after = |mv| pair[0].clone().play(mv).unwrap();
        pair[0].legal_moves().into_iter().any(|mv| after(mv) == pair[1])
    };
    let moves = positions.windows(2).filter(follows).count();
    assert!((550..720).contains(&moves), "{moves}");
}

#[test]
fn walks_stay_within_the_endgames_and_give_them_to_both_colours() {
    let folder = Folder::new();
    for table in ["a/KRvKP.rtbw", "a/KNvK.rtbw", "a/KQvKQ.atbw", "b/KQvK.rtbz"] {
        folder.write(table, [0; 80]);
    }
    let endgames = |flags| endgames(&folder.succeed(&format!("walks --count 500 {flags}")));
    assert_eq!(endgames(""), ["KPvK", "KQvK", "KRvK", "KvKP", "KvKQ", "KvKR"]);
    assert_eq!(endgames("--standard a --standard b"), ["KPvKR", "KQvK", "KRvKP", "KvKQ"]);
    assert_eq!(endgames("--endgames KPPPvKPP"), ["KPPPvKPP", "KPPvKPPP"]);
}

#[test]
fn a_replay_without_a_file_sends_the_same_walks() {
    let (folder, mock) = (Folder::new(), Mock::start(|_| Some(200)));
    let walks = folder.succeed("walks --seed 3 --endgames KQvKR --count 12");
    folder.succeed(&format!(
        "replay {} --seed 3 --endgames KQvKR --skip 2 --limit 10 --clients 1",
        mock.url
    ));
    let path = |fen: &str| format!("/standard?fen={}", fen.replace(' ', "_"));
    assert_eq!(mock.paths(), Vec::from_iter(walks.lines().skip(2).map(path)));
}

#[test]
fn endgames_that_cannot_be_walked_are_refused() {
    let folder = Folder::new();
    folder.write("empty/notes", "");
    folder.fail("walks --standard empty", "empty holds no standard tables");
    folder.fail("walks --standard absent", "absent");
    folder.fail("walks --endgames KQvR", "KQvR is not an endgame");
    folder.fail("walks --endgames KBvK", "enough material to mate");
}
