//! `simulate`. Its times are virtual, so no test here depends on the machine's speed.

use serde_json::Value;
use syzring_fixtures::copy_tables;

use crate::Folder;

/// All but the command, which is checked here.
fn figures(folder: &Folder, flags: &str) -> Value {
    let line = format!("simulate --json {}", flags.trim());
    let mut figures: Value = serde_json::from_str(&folder.succeed(&line)).unwrap();
    assert_eq!(figures["command"].take(), format!("syzring-bench {line}"));
    assert_eq!(figures["invented_tables"], !flags.contains("--tables"));
    figures
}

fn number(figures: &Value, name: &str) -> f64 {
    figures[name].as_f64().unwrap()
}

/// When each request of a CSV file was due and when it ended, in milliseconds.
fn spans(folder: &Folder, name: &str) -> Vec<(f64, f64)> {
    let span = |row: &str| {
        let mut fields = row.split(',').map(|field| field.parse::<f64>().unwrap());
        let due = fields.next().unwrap();
        (due, due + fields.next().unwrap())
    };
    folder.read(name).lines().skip(1).map(span).collect()
}

#[test]
fn a_run_needs_no_tables_is_cold_and_repeats_exactly() {
    let folder = Folder::new();
    let first = figures(&folder, "--requests 60 --csv a.csv --iolog a.log");
    assert_eq!(first, figures(&folder, "--requests 60 --csv b.csv --iolog b.log"));
    assert!(folder.read("a.csv") == folder.read("b.csv"));
    assert!(folder.read("a.log") == folder.read("b.log"));
    assert!(first["modelled"].as_str().unwrap().contains("model"));
    assert_eq!([&first["requests"], &first["refused"], &first["unknown"]], [60, 0, 0]);
    assert_eq!(first["thin"], serde_json::json!(["p90", "p99"]));
    assert!((30.0..70.0).contains(&number(&first, "commands_each")), "{first}");
    assert_ne!(first["digest"], figures(&folder, "--requests 60 --seed 2")["digest"]);

    let reads = folder.read("a.log").lines().filter(|line| line.contains(" volume read ")).count();
    assert_eq!(reads as f64, (60.0 * number(&first, "reads_each")).round());
}

#[test]
fn flags_change_the_times_and_not_the_answers() {
    let folder = Folder::new();
    let run = |flags: &str| figures(&folder, &format!("--requests 8 --clients 1 {flags}"));
    let plain = run("");
    for (flags, is_slower) in [
        ("--no-prefix", true),
        ("--degraded", true),
        ("--sequential", true),
        ("--integrity off", false),
        ("--drive nvme", false),
        ("--flash 390GiB", false),
    ] {
        let other = run(flags);
        assert_eq!(other["digest"], plain["digest"], "{flags}");
        assert_eq!(number(&other, "mean") > number(&plain, "mean"), is_slower, "{flags}");
        assert_eq!(number(&other, "flash_commands_each") == 0.0, flags == "--no-prefix");
    }
}

#[test]
fn the_check_of_the_prefixes_is_not_the_work_of_a_request() {
    let folder = Folder::new();
    folder.write("kings", "8/8/8/8/8/4k3/8/5K2 w - - 0 1\n");
    let run = figures(&folder, "kings --iolog a.log");
    for name in ["reads_each", "commands_each", "flash_commands_each"] {
        assert_eq!(run[name], 0.0, "{name}");
    }
    assert!(!folder.read("a.log").contains(" read "));
}

/// In a rook ending of 7 pieces.
const COLD: &str = "8/5k2/4r3/3p4/2P2P2/4R3/5K2/8 b - - 0 1\n";

#[test]
fn a_repeated_request_is_served_by_whichever_cache_there_is() {
    let folder = Folder::new();
    folder.write("twice", COLD.repeat(2));
    let second = |flags| {
        figures(
            &folder,
            &format!("twice --clients 1 --warm-up 50 --speculate never --look-ahead 0 {flags}"),
        )
    };
    for (flags, looks_up, reads) in [
        ("--design pread --page-cache 0", false, false),
        ("--design pread --cache 0", true, false),
        ("--design pread --cache 0 --page-cache 0", true, true),
        ("--cache 0 --block-cache 0", true, false),
        ("--cache 0 --block-cache 0 --direct", true, true),
    ] {
        let run = second(flags);
        assert_eq!(run["requests"], 1, "{flags}");
        assert_eq!(number(&run, "lookups_each") > 0.0, looks_up, "{flags}");
        assert_eq!(number(&run, "commands_each") > 0.0, reads, "{flags}");
        for share in ["from_memory", "no_hard_disk"] {
            assert_eq!(run[share], f64::from(!reads), "{flags}");
        }
    }
}

#[test]
fn sealing_reads_while_the_array_is_idle() {
    let folder = Folder::new();
    let sealed = |load| number(&figures(&folder, &format!("--sealing {load}")), "sealed_mb_per_s");
    let [idle, busy] =
        ["--requests 4 --rate 1", "--requests 12 --clients 1 --warm-up 25"].map(sealed);
    assert!(idle > 10.0 && busy < idle / 10.0, "{idle} and {busy} MB/s");
}

#[test]
fn sealing_steps_aside_for_a_raid_check() {
    let folder = Folder::new();
    let run = |flags| figures(&folder, &format!("--requests 4 --rate 1 --sync check {flags}"));
    let [alone, beside] = ["", "--sealing"].map(|flags| number(&run(flags), "sync_mb_per_s"));
    assert!(beside > 0.9 * alone, "{alone} and {beside} MB/s");
    // It has the pauses of a check that is held to a low speed.
    assert!(number(&run("--sealing --sync-speed-max 10000"), "sealed_mb_per_s") > 10.0);
}

#[test]
fn the_first_blocks_of_a_small_table_take_their_time() {
    let folder = Folder::new();
    folder.write("fens", folder.succeed("walks --endgames KPPPvK,KNNNvK,KRRRvK --count 60"));
    let no_caches = "--direct --block-cache 0 --cache 0 --look-ahead 0";
    assert_eq!(figures(&folder, &format!("fens --clients 1 {no_caches}"))["no_hard_disk"], 0.0);
}

#[test]
fn the_depth_follows_the_drives_and_not_the_ring() {
    let folder = Folder::new();
    let run = |flags| figures(&folder, &format!("--requests 24 {flags}"));
    let derived = run("--ring-depth 128");
    assert_eq!(derived, run("--in-flight 192"));
    assert_ne!(derived, run("--in-flight 96"));
}

#[test]
fn each_client_sends_its_share_in_order() {
    let folder = Folder::new();
    folder.succeed("simulate --requests 7 --clients 2 --csv a.csv");
    let spans = spans(&folder, "a.csv");
    for (number, (due, _)) in spans.iter().enumerate() {
        let expected = if matches!(number, 0 | 3) { 0.0 } else { spans[number - 1].1 };
        assert!((due - expected).abs() < 0.002, "{spans:?}");
    }
}

#[test]
fn an_open_loop_keeps_its_rate_and_its_clients_give_up() {
    let folder = Folder::new();
    let run = figures(&folder, "--requests 100 --rate 200 --timeout 500ms --csv a.csv");
    let spans = spans(&folder, "a.csv");
    assert!((400.0..600.0).contains(&spans[99].0), "{spans:?}");
    assert!(spans.iter().all(|(due, end)| end - due <= 500.001), "{spans:?}");
    let [answered, refused, timed_out] =
        [number(&run["answered"], "requests"), number(&run, "refused"), number(&run, "timed_out")];
    assert!(timed_out > 0.0 && answered + refused + timed_out == 100.0, "{run}");
    assert!(run["p99"].is_null() && run["mean"].is_null(), "{run}");
}

#[test]
fn people_take_the_next_game_and_think_after_each_reply() {
    let folder = Folder::new();
    let game = |king: &str| format!("{king}/8/8/8/3r4/8/1P6/KR6 w - - 0 1\n");
    let games = [game("7k").repeat(3), game("6k1"), game("5k2").repeat(2), game("4k3")].join("\n");
    folder.write("clean.txt", &games);
    folder.write(
        "saved.txt",
        format!("\u{feff}\n{}", games.replace("\n\n", "\n \n\n")).replace('\n', "\r\n"),
    );
    let flags = "--think 2s --clients 2 --games 3 --plies 2 --csv a.csv";
    let run = figures(&folder, &format!("clean.txt {flags}"));
    assert_eq!(run, figures(&folder, &format!("saved.txt {flags}")));
    assert_eq!([&run["first"]["requests"], &run["next"]["requests"]], [3, 2]);
    assert_eq!(run["next"]["max"], 0.0, "a position that is asked for again is cached");

    // The second person starts half a pause later, and is the first to need another game.
    let spans = spans(&folder, "a.csv");
    let after = |number: usize| (spans[number].1 + 2000.0).ceil();
    let due: Vec<_> = spans.iter().map(|(due, _)| *due).collect();
    assert_eq!(due, [0.0, after(0), 1000.0, after(2), after(3)]);
}

#[test]
fn batches_run_beside_the_load() {
    let folder = Folder::new();
    let [alone, beside] = ["", "--batches 2"]
        .map(|flags| figures(&folder, &format!("--requests 10 --rate 8 {flags}")));
    assert!(alone["batch_positions_per_s"].is_null());
    assert!(number(&beside, "batch_positions_per_s") > 1.0, "{beside}");
    assert_eq!(alone["digest"], beside["digest"]);
}

#[test]
fn given_tables_are_inflated_and_a_missing_one_is_reported() {
    let folder = Folder::new();
    copy_tables("K", &folder.0.path().join("tables"));
    folder.write("a.txt", "8/8/8/8/8/4k3/8/5K1Q w - - 0 1\n8/8/8/8/r7/4k3/8/5K1Q w - - 0 1\n");
    let run = figures(&folder, "a.txt --tables tables");
    assert!(run["unknown"] == 1 && number(&run, "commands_each") > 0.0, "{run}");
    let text = folder.succeed("simulate a.txt --tables tables");
    assert!(
        text.starts_with("These figures come from a model") && text.contains("\nunknown     1")
    );

    folder.fail("simulate --tables tables --inflate 4", "no table has more than 3 pieces");
    folder.write("tables/KRvK.rtbw", [0; 80]);
    folder.fail("simulate --tables tables", "KRvK.rtbw is damaged at offset 0");
}

#[test]
fn bad_input_is_named() {
    let folder = Folder::new();
    folder.write("words.txt", "no position\n8/8/8/8/8/8/8/8 w - - 0 1\n");
    for (flags, cause) in [
        ("words.txt", "words.txt holds no legal FEN"),
        ("absent.txt", "cannot read absent.txt"),
        ("--tables .", "holds no standard tables"),
        ("--requests 0", "--requests"),
        ("--rate 5 --think 1", "cannot be used with"),
        ("words.txt --traffic production", "cannot be used with"),
        ("--design mmap --batches 1", "only syzring has"),
        ("--in-flight 0", "reads in flight must be"),
        ("--csv absent/a.csv", "cannot write absent/a.csv"),
        ("--requests 1 --iolog /dev/full", "cannot write /dev/full"),
    ] {
        folder.fail(&format!("simulate {flags}"), cause);
    }
}
