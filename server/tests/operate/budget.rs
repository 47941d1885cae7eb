//! `syzring download --budget`, and whether the server then does what it has foretold.

use std::{
    collections::{BTreeSet, HashMap},
    fs,
    path::Path,
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
};

use serde_json::Value;
use shakmaty::{
    CastlingMode, Color, EnPassantMode, Position, Role, Setup,
    fen::Fen,
    variant::{Variant, VariantPosition},
};
use syzring_positions::access_log;
use syzring_syzygy::table::Material;
use tempfile::TempDir;

use crate::{
    download::download,
    harness::{PAWN, PROMOTION, QUEEN, ROOK, official_tables, probe_path},
    layouts::site,
    mirrors::*,
    support::*,
};

fn bytes_of(names: &[&str]) -> usize {
    names.iter().map(|name| another_version(name).len()).sum()
}

fn bytes_in(folder: &TempDir) -> u64 {
    let sizes =
        downloads_in(folder).into_iter().map(|it| folder.path().join(it).metadata().unwrap().len());
    sizes.sum()
}

/// Downloads into `folder` for these lines of traffic, and returns the forecast.
fn download_for(folder: &TempDir, mirror: &Mirror, lines: &[String], flags: &str) -> Value {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, lines.join("\n")).unwrap();
    let arguments = format!("--traffic {} {flags}", file.path().display());
    download(folder, mirror, &arguments, 0)["budget"].take()
}

#[test]
fn the_budget_goes_to_the_busiest_tables_and_only_candidates_are_asked_for() {
    let (folder, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
    let start = "rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR w";
    let atomic = probe_path(PAWN).replace("standard", "atomic");
    let lines = [ROOK, QUEEN, ROOK, ROOK, start, &atomic, "hello"].map(str::to_owned);
    let expected = ["KQvK.rtbw", "KRvK.rtbw", "KRvK.rtbz"];
    let flags = format!("--budget {}", bytes_of(&expected));
    // The second run finds the budget spent on what it would have chosen.
    for added_bytes in [bytes_of(&expected), 0] {
        let forecast = download_for(&folder, &mirror, &lines, &flags);
        assert_eq!(downloads_in(&folder), expected);
        let fields = ["requests", "ignored_lines", "answered_share", "result_share", "added_bytes"];
        let fields = fields.map(|field| forecast[field].as_f64().unwrap());
        assert_eq!(fields, [4.0, 3.0, 0.75, 1.0, added_bytes as f64]);
    }
    let asked = BTreeSet::from_iter(mirror.requests().into_iter().map(|it| it.name().to_owned()));
    assert_eq!(Vec::from_iter(asked), ["KQvK.rtbw", "KQvK.rtbz", "KRvK.rtbw", "KRvK.rtbz"]);
}

#[test]
fn a_request_gets_only_what_its_question_and_its_legal_moves_need() {
    let mirror = published(|_, _| {});
    for (line, flags, files) in [
        (PAWN.to_owned(), "", 2),
        (PAWN.to_owned(), "--wdl-only", 1),
        (probe_path(PAWN).replace('?', "/mainline?"), "", 10),
        (PROMOTION.to_owned(), "", 10),
        (PROMOTION.to_owned(), "KPvK --no-dependencies", 1),
        (probe_path(PROMOTION) + "&moves=false", "", 6),
        (probe_path(PROMOTION) + "&metric=wdl", "", 5),
        (probe_path(PROMOTION) + "&metric=wdl&moves=false", "", 1),
    ] {
        let (folder, flags) = (TempDir::new().unwrap(), format!("--budget 1G {flags}"));
        download_for(&folder, &mirror, std::slice::from_ref(&line), &flags);
        assert_eq!(downloads_in(&folder).len(), files, "{line} {flags}");
    }
}

#[test]
fn what_is_in_the_folder_counts_and_stays() {
    let (folder, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
    fs::write(folder.path().join("KPvK.rtbw"), another_version("KPvK.rtbw")).unwrap();
    fs::write(folder.path().join("KRvK.rtbw.part"), &another_version("KRvK.rtbw")[..999]).unwrap();
    let refused =
        run(&folder, &format!("download KRvK --budget 1k --out . --mirror {}", mirror.address), 1);
    assert!(refused.stderr.contains("already takes"), "{refused:#?}");

    let expected = ["KPvK.rtbw", "KRvK.rtbw"];
    let flags = format!("--budget {}", bytes_of(&expected));
    download_for(&folder, &mirror, &[ROOK.to_owned()], &flags);
    assert_eq!(downloads_in(&folder), expected);
}

#[test]
fn a_table_that_the_mirror_lacks_is_done_without_but_a_fault_decides_nothing() {
    for (status, code, files) in [(404, 0, 3), (500, 1, 0)] {
        let mirror = published(move |request, reply| {
            refuse_if(request.name() == "KQvK.rtbz", status, reply);
        });
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("log"), format!("{QUEEN}\n{ROOK}")).unwrap();
        let arguments = "download --budget 1G --traffic log --retries 0 --out . --mirror";
        let finished = run(&folder, &format!("{arguments} {}", mirror.address), code);
        assert!(finished.stderr.contains("KQvK.rtbz"), "{finished:#?}");
        assert_eq!(finished.stdout.contains("at least 50.0% will be answered"), code == 0);
        assert_eq!(downloads_in(&folder).len(), 1 + files);
    }
}

#[test]
fn without_traffic_common_endgames_come_first_and_a_mirrors_end_is_noticed() {
    let (folder, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
    let expected = ["KPvK.rtbw", "KPvK.rtbz", "KRvK.rtbw", "KRvK.rtbz"];
    download(&folder, &mirror, &format!("--budget {}", bytes_of(&expected) + 100), 0);
    assert_eq!(downloads_in(&folder), expected);

    download(&folder, &mirror, "--budget 1T", 0);
    assert_eq!(downloads_in(&folder).len(), 10);
    assert!(mirror.requests().iter().all(|request| request.name().len() <= "KRvKR.rtbw".len()));
}

#[test]
fn a_run_that_is_taken_up_again_chooses_as_the_first_did() {
    let mirror = Mirror::empty();
    mirror.change(|asked, reply| {
        let bytes = if asked.name().starts_with("KRPvKR.") { "1040" } else { "6416" };
        *reply = Reply::new(200, &[("content-length", bytes)], "");
        refuse_if(asked.is_get, 404, reply);
    });
    let folder = TempDir::new().unwrap();
    let choose = || download(&folder, &mirror, "--pieces 5 --budget 100k --dry-run", 0);
    let first = choose();
    assert!(with_status(&first, "to download").contains(&"KRPvKR.rtbz".into()));
    for file in first["files"].as_array().unwrap() {
        let unfinished = vec![0; file["bytes"].as_u64().unwrap() as usize - 1];
        fs::write(
            folder.path().join(format!("{}.part", file["file"].as_str().unwrap())),
            unfinished,
        )
        .unwrap();
    }
    assert_eq!(choose()["files"], first["files"]);
}

#[test]
fn a_named_endgame_comes_with_what_its_captures_need_before_its_promotions() {
    let (folder, mirror) = (TempDir::new().unwrap(), published(|_, _| {}));
    let expected = ["KPvK.rtbw", "KPvK.rtbz"];
    download(&folder, &mirror, &format!("--budget {} --traffic KPvK", bytes_of(&expected)), 0);
    assert_eq!(downloads_in(&folder), expected);
    download(&folder, &mirror, "--budget 1G --traffic KPvK", 0);
    assert_eq!(downloads_in(&folder).len(), 10);
}

/// The estimate is fitted to the first of these, and has not seen the others.
#[test]
#[ignore = "needs ../shared"]
fn a_budget_buys_the_endgames_of_the_games_in_shared() {
    let read = |path| fs::read_to_string(shared(path)).unwrap();
    let pair =
        |line: &str| line.split_once('\t').map(|(a, b)| (a.to_owned(), b.to_owned())).unwrap();
    let sizes = HashMap::<_, _>::from_iter(
        read("checksums/bytes.tsv").lines().map(pair).map(|it| (it.1, it.0)),
    );
    let mirror = Mirror::empty();
    mirror.change(move |asked, reply| {
        if let Some(bytes) = sizes.get(asked.name()).filter(|_| !asked.is_get) {
            *reply = Reply::new(200, &[("content-length", bytes)], "");
        }
    });
    let share_bought = |budget, counts: &[(Material, f64)]| {
        let report =
            download(&TempDir::new().unwrap(), &mirror, &format!("--budget {budget} --dry-run"), 0);
        let bought = with_status(&report, "to download");
        let has = |it: Material| {
            ["w", "z"].iter().all(|end| bought.contains(&format!("{}.rtb{end}", it.normalized())))
        };
        let sum = |all| counts.iter().filter(|it| all || has(it.0)).map(|it| it.1).sum::<f64>();
        sum(false) / sum(true)
    };
    let counted = read("requests/endgames.tsv");
    let counted = counted
        .lines()
        .map(pair)
        .map(|it| (Material::parse(&it.0).unwrap(), it.1.parse().unwrap()));
    assert!(share_bought("550GiB", &Vec::from_iter(counted)) >= 0.6);

    let endgames_in = |path, pieces| {
        let mut all = Vec::new();
        let visit = |entry: Result<access_log::Asked, &str>| {
            all.extend(entry.map(|it| (Material::of(it.position.board()), 1.0)))
        };
        access_log::read_traffic(&shared(path), syzring_engine::Variant::Standard, visit).unwrap();
        all.retain(|it| it.0.total() == pieces);
        all
    };
    assert!(share_bought("550GiB", &endgames_in("requests/games.pgn", 7)) >= 0.6);
    assert!(share_bought("50GiB", &endgames_in("requests/games.pgn", 6)) >= 0.6);
    assert!(share_bought("500MiB", &endgames_in("requests/games.txt", 5)) >= 0.6);
}

#[test]
fn a_403_is_an_absence_only_if_the_mirror_otherwise_works() {
    let site = site(|_| "");
    fs::remove_file(site.path().join("KQvK.rtbz")).unwrap();
    for (refused, code, files) in [(0..0, 0, 9), (8..999, 1, 0), (0..8, 1, 0), (0..999, 1, 0)] {
        // A bucket that may not be listed answers 403 for all that it lacks.
        let (mirror, count) = (Mirror::of(site.path()), AtomicUsize::new(0));
        mirror.change(move |request, reply| {
            let is_lacking = reply.status == 404 || request.name().is_empty();
            refuse_if(refused.contains(&count.fetch_add(1, SeqCst)) || is_lacking, 403, reply);
        });
        let folder = TempDir::new().unwrap();
        let arguments =
            format!("download --pieces 3 --budget 1G -j 1 --out . --mirror {}", mirror.address);
        // The second run needs nothing that the mirror has.
        for _ in 0..2 - code {
            let finished = run(&folder, &arguments, code);
            assert!(code == 0 || finished.stderr.contains("403"), "{finished:#?}");
            assert_eq!(downloads_in(&folder).len(), files);
        }
    }
}

#[test]
fn a_usual_mirror_needs_no_working_index_and_no_dtz_table_comes_without_its_wdl_table() {
    for (table, dtz) in [("KNvK.rtbw", "KNvK.rtbz"), ("KPvK.rtbw", "KPvK.rtbz")] {
        let (folder, site) = (TempDir::new().unwrap(), site(|_| "3-4-5"));
        fs::remove_file(site.path().join("3-4-5").join(table)).unwrap();
        let mirror = Mirror::of(site.path());
        mirror.change(|request, reply| refuse_if(request.name().is_empty(), 500, reply));
        download(&folder, &mirror, "--pieces 3 --budget 1G --retries 0 -j 1", 0);
        assert!(downloads_in(&folder).len() == 8 && !folder.path().join(dtz).exists());
    }
}

#[test]
fn a_mirror_may_have_only_large_tables() {
    let (folder, site) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    fs::write(site.path().join("KRRvKRR.rtbw"), [0; 80]).unwrap();
    let report = download(&folder, &without_pages(&site), "KRRvKRR --budget 1G --dry-run", 0);
    assert_eq!(with_status(&report, "to download"), ["KRRvKRR.rtbw"]);
}

#[test]
fn a_truncated_table_is_priced_as_it_will_be_fetched_and_answers_nothing() {
    let mirror = published(|request, reply| {
        if request.path.contains("-nr/") {
            *reply = Reply::of_file(request, &[0; 1040]);
        }
    });
    let (folder, lines) = (TempDir::new().unwrap(), [ROOK, QUEEN].map(str::to_owned));
    fs::create_dir(folder.path().join("dtz-nr")).unwrap();
    for name in ["dtz-nr/KRvK.rtbz", "dtz-nr/KRvK.rtbz.part", "KQvK.rtbw", "KQvK.rtbz"] {
        fs::write(folder.path().join(name), [0; 10]).unwrap();
    }
    let forecast = download_for(&folder, &mirror, &lines, "KRvK --budget 1G --dry-run");
    assert_eq!(forecast["present_bytes"], 40);
    assert_eq!(forecast["added_bytes"], bytes_of(&["KRvK.rtbw"]) + 1030);
    assert_eq!(forecast["answered_share"], 0.5);
}

/// Requests of every kind, for random legal positions with this many pieces.
fn random_requests(variant: Variant, pieces: usize) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(1);
    let (route, kings) = match variant {
        Variant::Chess => ("standard", 2),
        Variant::Atomic => ("atomic", 2),
        _ => ("antichess", 0),
    };
    let request = || {
        let mut setup = Setup { turn: Color::from_white(random.bool()), ..Setup::empty() };
        for number in 0..pieces {
            let color = Color::from_white(if number < 2 { number == 0 } else { random.bool() });
            // Pawns are the likeliest, since they give the most ways to need another table.
            let role = Role::ALL.get(random.usize(..9)).copied().unwrap_or(Role::Pawn);
            let role = if number < kings { Role::King } else { role };
            let empty = Vec::from_iter(!setup.board.occupied());
            setup.board.set_piece_at(random.choice(empty)?, role.of(color));
        }
        let position = VariantPosition::from_setup(variant, setup, CastlingMode::Standard).ok()?;
        let fen = Fen::from_position(&position, EnPassantMode::Legal).to_string().replace(' ', "_");
        let kinds = ["?", "?", "?", "?moves=false&", "?metric=wdl&", "/mainline?"];
        Some(format!("/{route}{}fen={fen}", random.choice(kinds)?))
    };
    std::iter::repeat_with(request).flatten().take(600).collect()
}

/// For each budget, the server answers at least the share that was foretold, and not much more.
fn check_forecasts(mirror: &Mirror, requests: &[String], budgets: [u64; 3]) {
    let variant = requests[0].split(['/', '?']).nth(1).unwrap();
    let shares = budgets.map(|budget| {
        let (folder, flags) =
            (TempDir::new().unwrap(), format!("--variant {variant} --budget {budget}"));
        let forecast = download_for(&folder, mirror, requests, &flags);
        assert_eq!(forecast["requests"], requests.len());
        assert!(forecast["added_bytes"] == bytes_in(&folder) && bytes_in(&folder) <= budget);

        let server = server(&folder, &format!("--{variant} ."));
        let mut client = server.connect();
        let mut share = |change: fn(&str) -> String| {
            let replies = requests.iter().map(|it| client.request("GET", &change(it), &[], b""));
            let whole =
                replies.filter(|it| it.header("cache-control").unwrap().contains("max-age"));
            whole.count() as f64 / requests.len() as f64
        };
        let result_alone = |request: &str| {
            let (route, fen) = (request.split(['/', '?']).nth(1), request.rsplit('=').next());
            format!("/{}?metric=wdl&moves=false&fen={}", route.unwrap(), fen.unwrap())
        };
        let real = [share(str::to_owned), share(result_alone)];
        let foretold = ["answered_share", "result_share"].map(|it| forecast[it].as_f64().unwrap());
        for (real, foretold) in real.into_iter().zip(foretold) {
            // The share has been through JSON, which may change its last digit.
            assert!((-1e-9..0.15).contains(&(real - foretold)), "{real}, but {forecast}");
        }
        foretold[0]
    });
    assert!(0.0 < shares[0] && shares[0] < shares[1] && shares[2] == 1.0, "{shares:?}");
}

fn check_forecasts_in(tables: &Path, variant: Variant, pieces: usize, budgets: [u64; 3]) {
    check_forecasts(&without_pages(tables), &random_requests(variant, pieces), budgets);
}

#[test]
fn the_server_answers_what_was_foretold() {
    let (mirror, requests) = (published(|_, _| {}), random_requests(Variant::Chess, 3));
    check_forecasts(&mirror, &requests, [200 << 10, 600 << 10, 1 << 30]);
}

#[test]
#[ignore = "needs official tables"]
fn the_server_answers_what_was_foretold_from_official_tables() {
    check_forecasts_in(&official_tables(), Variant::Chess, 4, [500 << 10, 2 << 20, 1 << 30]);
}

#[test]
#[ignore = "needs ../shared"]
fn the_server_answers_what_was_foretold_in_the_variants_in_shared() {
    check_forecasts_in(&shared("tables/atomic"), Variant::Atomic, 4, [500 << 10, 2 << 20, 1 << 30]);
    let budgets = [200 << 10, 800 << 10, 1 << 30];
    check_forecasts_in(&shared("tables/antichess"), Variant::Antichess, 3, budgets);
}
