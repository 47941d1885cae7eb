//! `syzring prefix`.

use std::{collections::HashMap, fs, io::Write, mem::MaybeUninit, path::Path};

use flate2::{Compression, write::GzEncoder};
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use syzring_engine::{Catalog, Config, Purpose, ReadTrace, Tablebase, Variant, Wdl};

use crate::{
    harness::folder_with,
    made_up::{positions, six_piece_tables},
    support::*,
};

/// The most reads of the table itself in one lookup, once it has been opened.
fn most_slow_reads(catalog: Catalog) -> usize {
    let mut config = Config::default();
    config.peek = false;
    let count = Tablebase::new(catalog, config).unwrap().run_local(async |engine| {
        let mut counts = Vec::new();
        for position in positions("KQRvKBN").skip(20).take(300) {
            let mut request = engine.request().traced();
            assert_eq!(request.stored_wdl(&position).await.unwrap(), Wdl::Win);
            let is_slow =
                |read: &&ReadTrace| !read.from_prefix && read.purpose != Purpose::Checksums;
            let slow: Vec<_> = request.trace().iter().filter(is_slow).collect();
            // A block that crosses a multiple of the read size is asked for in two halves at once.
            let is_second_half = |read: &ReadTrace| {
                slow.iter().any(|first| {
                    (first.offset + first.len_bytes, first.round) == (read.offset, read.round)
                })
            };
            counts.push(slow.iter().filter(|read| !is_second_half(read)).count());
        }
        counts[1..].iter().copied().max().unwrap()
    });
    count.unwrap()
}

#[test]
fn with_a_full_prefix_a_lookup_reads_the_table_once() {
    let folder = six_piece_tables(&["KQRvKBN"]);
    run(&folder, "prefix . --out fast", 0);
    run(&folder, "seal . --out fast", 0);
    let fast = folder.path().join("fast");
    let prefix = fs::read(fast.join("KQRvKBN.rtbw.prefix")).unwrap();
    let table = fs::read(folder.path().join("KQRvKBN.rtbw")).unwrap();
    assert!(table.starts_with(&prefix) && prefix.len() < table.len() / 10);

    let mut catalog = Catalog::new();
    catalog.add_folder(Variant::Standard, &folder).unwrap();
    assert_eq!(most_slow_reads(catalog.clone()), 3);
    catalog.add_prefix_folder(&fast).unwrap();
    assert_eq!(most_slow_reads(catalog.clone()), 1);
    catalog.add_checksum_folder(&fast).unwrap();
    assert_eq!(most_slow_reads(catalog), 1);
}

#[test]
fn a_budget_is_kept_and_follows_the_traffic() {
    let folder = six_piece_tables(&["KQRvKBN", "KQNvKRB"]);
    let fast = folder.path().join("fast");
    let plan = run_json(&folder, "prefix . --out fast --dry-run", 0);
    assert!(!fast.exists());
    run(&folder, "prefix . --out fast", 0);
    let full = sizes_in(&fast);
    assert_eq!(plan["bytes"], full[0] + full[1]);

    // Both sparse indexes are worth more than either table's block lengths.
    run(&folder, &format!("prefix . --out fast --budget {}", full[0]), 0);
    let shared = sizes_in(&fast);
    assert!(shared.len() == 2 && shared[0] + shared[1] < full[0], "{shared:?}");

    fs::write(folder.path().join("fens"), "1k6/8/2bn4/8/8/8/8/KQ5R b\n".repeat(9)).unwrap();
    run(&folder, &format!("prefix . --out fast --budget {} --traffic fens", full[1]), 0);
    assert_eq!(names_in(&fast), ["KQRvKBN.rtbw.prefix"]);
    assert_eq!(sizes_in(&fast), [full[1]]);

    // A rotated log, whose requests are for the other endgame.
    let request = "::1 - - [] \"GET /standard?fen=1k6/8/2br4/8/8/8/8/KQ5N_b HTTP/1.1\" 200 9\n";
    let mut log = GzEncoder::new(Vec::new(), Compression::fast());
    log.write_all(request.repeat(9).as_bytes()).unwrap();
    fs::write(folder.path().join("log.gz"), log.finish().unwrap()).unwrap();
    run(&folder, &format!("prefix . --out fast --budget {} --traffic log.gz", full[0]), 0);
    assert_eq!(names_in(&fast), ["KQNvKRB.rtbw.prefix"]);
}

#[test]
fn a_longer_prefix_is_cut_only_for_a_budget_and_not_in_silence() {
    let folder = six_piece_tables(&["KQRvKBN"]);
    let fast = folder.path().join("fast");
    let index_bytes = run_json(&folder, "prefix . --dry-run", 0)["bytes"].as_u64().unwrap();
    run(&folder, "place . --flash fast --budget 1G --trust", 0);
    let whole = sizes_in(&fast);
    for flags in ["", "--budget 1G"] {
        let report = run_json(&folder, &format!("prefix . --out fast {flags}"), 0);
        assert_eq!((with_status(&report, "up to date").len(), sizes_in(&fast)), (1, whole.clone()));
    }
    for (flag, status) in [("--dry-run", "to cut"), ("", "cut")] {
        let arguments = format!("prefix . --out fast --budget {} {flag}", whole[0] - 1);
        assert_eq!(with_status(&run_json(&folder, &arguments, 0), status), ["KQRvKBN.rtbw.prefix"]);
    }
    assert_eq!(sizes_in(&fast), [index_bytes]);
}

#[test]
fn only_stale_prefixes_are_written_again_and_a_bad_table_stops_no_other() {
    let folder = folder_with("K");
    run(&folder, "prefix . --out fast", 0);
    flip_bit(folder.path().join("fast/KPvK.rtbz.prefix"), 20);
    fs::write(folder.path().join("KNvK.rtbw"), [0; 80]).unwrap();
    let report = run_json(&folder, "prefix . --out fast", 1);
    assert_eq!(with_status(&report, "written"), ["KPvK.rtbz.prefix"]);
    assert_eq!(with_status(&report, "failed"), ["KNvK.rtbw.prefix"]);
}

#[test]
fn damage_in_the_middle_is_mended_in_a_prefix_and_never_copied_over_a_sound_one() {
    let folder = six_piece_tables(&["KQRvKBN"]);
    let at = |name| folder.path().join(name);
    let (table, prefix) = (at("KQRvKBN.rtbw"), at("fast/KQRvKBN.rtbw.prefix"));
    run(&folder, "prefix . --out right", 0);
    let right = fs::read(at("right/KQRvKBN.rtbw.prefix")).unwrap();
    let middle = right.len() as u64 / 2;
    assert!(middle > 64 << 10);
    let mend = || {
        let report = run_json(&folder, "prefix . --out fast", 0);
        assert!(fs::read(&prefix).unwrap() == right, "{report}");
    };

    fs::copy(&table, at("good")).unwrap();
    flip_bit(&table, middle);
    run(&folder, "prefix . --out fast", 0);
    rename_over(at("good"), &table);
    let doctor = run(&folder, "doctor --io pread --standard . --hot-prefix fast", 1).stdout;
    assert!(doctor.contains("KQRvKBN.rtbw.prefix: stale"), "{doctor}");
    mend();

    flip_bit(&prefix, middle);
    mend();

    flip_bit(&table, middle);
    assert!(run(&folder, "prefix . --out fast", 1).stdout.contains("damaged"));
    assert!(fs::read(&prefix).unwrap() == right);
}

/// The most that `folder` holds during `change`, if each new file has its final size at once. A file
/// does not count while its successor is written.
fn peak_bytes(folder: &Path, change: impl FnOnce()) -> u64 {
    let sizes = || names_in(folder).into_iter().zip(sizes_in(folder)).collect::<HashMap<_, _>>();
    let watch = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
    inotify::add_watch(&watch, folder, WatchFlags::CREATE | WatchFlags::DELETE).unwrap();
    let mut held = sizes();
    change();

    let (last, mut peak, mut buffer) = (sizes(), 0, [MaybeUninit::uninit(); 4096]);
    let mut events = inotify::Reader::new(&watch, &mut buffer);
    while let Ok(event) = events.next() {
        let name = event.file_name().unwrap().to_str().unwrap();
        if event.events().contains(ReadFlags::CREATE) && name.contains(".prefix") {
            let name = name.trim_end_matches(".part");
            if held.insert(name.to_owned(), last[name]).is_none_or(|old| old < last[name]) {
                peak = peak.max(held.values().sum());
            }
        } else {
            held.remove(name);
        }
    }
    peak
}

#[test]
fn no_prefix_grows_while_the_folder_holds_more_than_the_budget() {
    let folder = six_piece_tables(&["KQRvKBN", "KQNvKRB"]);
    let fast = folder.path().join("fast");
    run(&folder, "prefix . --out fast", 0);
    let budget = sizes_in(&fast)[0];
    fs::write(fast.join("KQNvKRB.rtbw.prefix.part"), [0; 9000]).unwrap();
    fs::write(folder.path().join("fens"), "1k6/8/2bn4/8/8/8/8/KQ5R b\n".repeat(9)).unwrap();

    // Both prefixes shrink. Then one grows at the cost of the other, and gives that back.
    for traffic in ["", "--traffic fens", ""] {
        let arguments = format!("prefix . --out fast --budget {budget} {traffic}");
        let peak = peak_bytes(&fast, || drop(run(&folder, &arguments, 0)));
        assert!(
            peak <= budget && (peak > 0 || traffic.is_empty()),
            "{peak} of {budget} bytes for {arguments}"
        );
    }

    // The prefix of a table that cannot be read stays, and counts.
    fs::write(folder.path().join("KQNvKRB.rtbw"), [0; 80]).unwrap();
    run(&folder, &format!("prefix . --out fast --budget {budget}"), 1);
    assert!(sizes_in(&fast).iter().sum::<u64>() <= budget);
}
