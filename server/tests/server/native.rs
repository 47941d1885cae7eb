//! `--prophet` and `--antichess-tb`. `.ci/checks/native-libraries` runs these with the features on.

use crate::harness::{finish, serve};

#[track_caller]
fn assert_does_not_start(flags: &[&str], cause: &str) {
    let finished = finish(serve().args(flags), b"");
    assert_eq!(finished.code, Some(1), "{}", finished.stderr);
    assert!(finished.stderr.contains(cause), "{}", finished.stderr);
}

#[test]
fn a_flag_that_cannot_work_says_why() {
    let empty = tempfile::TempDir::new().unwrap();
    for (name, built_in) in
        [("prophet", cfg!(feature = "prophet")), ("antichess-tb", cfg!(feature = "antichess-tb"))]
    {
        let (flag, empty) = (format!("--{name}"), empty.path().to_str().unwrap());
        if built_in {
            assert_does_not_start(&[&flag, empty], "there are none");
            assert_does_not_start(&[&flag, &format!("{empty}/absent")], "absent: No such file");
        } else {
            assert_does_not_start(&[&flag, empty], &format!("--features {name}"));
        }
    }
}

#[cfg(feature = "prophet")]
mod prophet {
    use std::{env, fs};

    use serde_json::{Value, json};
    use tempfile::TempDir;

    use super::assert_does_not_start;
    use crate::{client::json_lines, harness::*};

    /// A copy of the 2- and 3-piece tables that prophet-sys ships.
    fn tables() -> TempDir {
        let shipped = env::var_os("PROPHET_TABLES").expect("PROPHET_TABLES names a folder");
        let folder = TempDir::new().unwrap();
        for table in fs::read_dir(shipped).unwrap().map(Result::unwrap) {
            fs::copy(table.path(), folder.path().join(table.file_name())).unwrap();
        }
        folder
    }

    fn server(tables: &TempDir) -> Server {
        let mut command = serve();
        command.arg("--prophet").arg(tables.path()).arg("--standard").arg(generated_tables());
        Server::start(command.args(["--cache", "0"]))
    }

    #[test]
    #[ignore = "needs PROPHET_TABLES"]
    fn dtm_agrees_with_dtz_and_orders_the_moves() {
        let tables = tables();
        let server = server(&tables);
        // With a lone rook, the only zeroing move that wins is mate.
        let rook = server.probe(ROOK).json();
        for position in rook["moves"].as_array().unwrap().iter().chain([&rook]) {
            assert_eq!(position["dtm"].as_i64().unwrap(), position["dtz"]);
        }

        // By DTZ alone the pawn moves would come first, however slowly they mate.
        let fens = ["8/8/8/8/8/2K5/P7/7k w", "k7/8/1K6/8/8/8/2P5/8 w", "8/2p5/8/8/8/1k6/8/K7 b"];
        let replies = json_lines(server.post("/standard/batch", fens.join("\n")).text());
        for reply in &replies {
            let moves = reply["moves"].as_array().unwrap().iter();
            let wins = moves.filter(|it| it["category"] == "loss");
            let plies: Vec<_> = wins.map(|it| -it["dtm"].as_i64().unwrap()).collect();
            assert!(plies.is_sorted() && reply["dtm"] == plies[0] + 1, "{reply}");
        }
    }

    #[test]
    #[ignore = "needs PROPHET_TABLES"]
    fn it_works_alone_and_knows_its_limits() {
        let tables = tables();
        let server = Server::start(serve().arg("--prophet").arg(tables.path()));
        let queen = server.probe(QUEEN).json();
        assert_eq!(json!([queen["dtm"], queen["dtz"]]), json!([9, null]));
        for (fen, dtm) in [
            ("8/8/8/8/8/4k3/8/5K2 w", json!(0)),
            ("8/8/8/8/8/4k3/4q3/4K3 w", Value::Null),
            ("4k3/8/8/8/8/8/8/4K2R w K", Value::Null),
            (FOUR_PIECES, Value::Null),
            ("rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w", Value::Null),
        ] {
            assert_eq!(server.probe(fen).json()["dtm"], dtm, "{fen}");
        }
        // Castling gives up the right that kept the root out of the tables.
        assert!(server.probe("4k3/8/8/8/8/8/8/4K2R w K").json()["moves"][0]["dtm"].is_i64());
    }

    #[test]
    #[ignore = "needs PROPHET_TABLES"]
    fn a_table_that_ends_the_library_does_not_end_the_server() {
        let tables = tables();
        let mut server = server(&tables);
        let rook = tables.path().join("KRK.egtb.bz");
        let intact = fs::read(&rook).unwrap();

        fs::remove_file(&rook).unwrap();
        server.probe(ROOK).assert_refused(500, "no dtm");
        server.wait_for("the helper ended (exit status: 1) while looking up 8/");
        fs::write(&rook, &intact[..100]).unwrap();
        server.probe(ROOK).assert_refused(500, "no dtm");
        server.wait_for("the helper ended (signal");
        assert_eq!(server.probe(QUEEN).json()["dtm"], 9);

        fs::write(&rook, intact).unwrap();
        assert!(server.probe(ROOK).json()["dtm"].is_i64());

        fs::write(tables.path().join("notes.bz"), "").unwrap();
        assert_does_not_start(&["--prophet", tables.path().to_str().unwrap()], "is not a table");
    }
}

#[cfg(feature = "antichess-tb")]
mod antichess_tb {
    use std::{
        fs::File,
        io::Write,
        time::{Duration, UNIX_EPOCH},
    };

    use serde_json::{Value, json};
    use tempfile::TempDir;

    use crate::harness::*;

    /// The crate ships no table. In this made-up one, the rook wins in 5 plies wherever it stands.
    fn made_up_table() -> TempDir {
        const PLACEMENTS: usize = 518;
        const ORDER_AND_PIECES: [u8; 3] = [0x00, 0xcc, 0x66];
        // An entry is a DTZ and a DTW, first with the king to move and then with the rook.
        let entries = [[1, -4i8 as u8], [1, 5]].map(|entry| entry.repeat(PLACEMENTS)).concat();
        let folder = TempDir::new().unwrap();
        let mut file = File::create(folder.path().join("KvR.an0")).unwrap();
        file.write_all(&[&ORDER_AND_PIECES[..], &entries].concat()).unwrap();
        // The format keeps its flags in gzip's timestamp, or without gzip in the file's own.
        file.set_modified(UNIX_EPOCH + Duration::from_secs(3)).unwrap();
        folder
    }

    #[test]
    fn dtw_is_given_where_there_is_a_table() {
        let tables = made_up_table();
        let server =
            Server::start(serve().args(["--cache=0", "--antichess-tb"]).arg(tables.path()));
        assert!(server.log.contains("lacks 713 of the 714 tables"), "{}", server.log);
        let probe = |fen| server.get(&probe_path(fen).replace("standard", "antichess")).json();

        // Asking for what is missing must not cost the library its descriptors.
        for _ in 0..2 {
            for fen in ["8/8/8/8/8/3k4/8/1R6 w", "8/8/8/8/8/3K4/8/1r6 b"] {
                let reply = probe(fen);
                assert_eq!(json!([reply["dtw"], reply["moves"][0]["dtw"]]), json!([5, -4]));
            }
            for fen in ["8/8/8/8/8/3k4/8/1Q6 w", "8/8/8/8/8/8/8/1R6 b", "kk6/8/8/8/8/8/8/5RRR w"] {
                assert_eq!(probe(fen)["dtw"], Value::Null, "{fen}");
            }
        }
        assert_eq!(server.probe(ROOK).json()["dtw"], Value::Null);
    }
}
