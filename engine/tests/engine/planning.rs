//! How many rounds and reads a request takes, and that speculation is only ever a gain.

use std::{collections::HashSet, sync::OnceLock};

use syzring_engine::{Config, Cost, Purpose, Speculate};
use syzring_syzygy::table::SEGMENT_BYTES;
use tokio::time::{Instant, sleep};

use crate::{
    admission::{check, slow_device},
    disk::{Access, Disk, Fault, SEEK},
    questions::{Answer, Case, Kind, Question},
    simulation::{seeks, simulate, spawn},
    tables::{Extras, MADE_UP, OFFICIAL, Tables, VARIANTS, config},
};

/// Rounds, reads of the slow device and lookups, for all the made-up questions of a kind, one after
/// another. A change here is a change in cold latency or in CPU time: make it on purpose.
const PINNED: [(&str, u32, usize, u32); 8] = [
    ("probe", 18, 127, 799),
    ("probe, never speculating", 28, 131, 812),
    ("probe, sequential", 210, 210, 2235),
    ("probe, no prefixes", 19, 127, 781),
    ("probe, checksums", 18, 98, 883),
    ("dtz", 12, 33, 69),
    ("mainline", 35, 138, 12982),
    ("mainline, sequential", 189, 189, 12996),
];

/// With these, only blocks are read from the slow device.
const SEALED: Extras = Extras { prefixes: true, checksums: true, copies: false };

fn slow_reads(disk: &Disk) -> usize {
    disk.log().iter().filter(|access| !access.is_fast()).count()
}

#[test]
fn rounds_and_reads_are_as_pinned() {
    let measured = PINNED.map(|(name, ..)| {
        let (kind, variation) = name.split_once(", ").unwrap_or((name, ""));
        let kind = match kind {
            "probe" => Kind::FULL,
            "dtz" => Kind::Dtz,
            _ => Kind::Mainline,
        };
        let (mut catalog, mut config) = (MADE_UP.with_prefixes(), Config::default());
        match variation {
            "never speculating" => config.speculate = Speculate::Never,
            "sequential" => config.sequential = true,
            "no prefixes" => catalog = MADE_UP.catalog.clone(),
            "checksums" => catalog = MADE_UP.with(SEALED),
            _ => {}
        }
        let (disk, mut lookups) = (Disk::steady(), 0);
        let rounds = simulate(seeks(async {
            let engine = disk.tablebase(catalog, config).local().unwrap();
            for case in MADE_UP.of_kind(kind) {
                let mut request = engine.request();
                case.check(&mut request).await;
                lookups += request.cost().lookups;
            }
        }));
        (name, rounds, slow_reads(&disk), lookups)
    });
    let rows: String = measured.iter().map(|row| format!("\n    {row:?},")).collect();
    assert!(measured == PINNED, "the table would now read:{rows}");
}

/// Asks one question of a cold engine. Gives its rounds by the clock, and its cost by the engine.
fn ask_cold(tables: &Tables, case: &Case, disk: &Disk, config: Config) -> (u32, Cost) {
    simulate(async {
        let mut request = disk.tablebase(tables.with(SEALED), config).local().unwrap().request();
        (seeks(case.check(&mut request)).await, request.cost())
    })
}

/// Room for all the reads of one request, none merged, and little memory to set up.
fn unhindered(speculate: Speculate) -> Config {
    config(|config| {
        (config.speculate, config.in_flight) = (speculate, 1024);
        (config.read_size_bytes, config.block_cache_bytes) = (SEGMENT_BYTES as u32, 0);
    })
}

/// WDL values, the pawn moves of winners and DTZ values each depend on the ones before. Where a
/// side is not stored, all three follow once more.
fn check_rounds(tables: &Tables) {
    let mut most_sequential = 0;
    for case in tables.of_kind(Kind::FULL) {
        for speculate in [Speculate::Never, Speculate::Always] {
            let (rounds, cost) = ask_cold(tables, case, &Disk::steady(), unhindered(speculate));
            assert!(rounds <= 6, "{rounds} rounds for {:?}", case.question);
            assert_eq!(cost.rounds, rounds, "{:?}", case.question);
        }

        let (disk, mut control) = (Disk::steady(), unhindered(Speculate::Always));
        control.sequential = true;
        let (rounds, _) = ask_cold(tables, case, &disk, control);
        assert_eq!((rounds as usize, disk.most_in_flight().max(1)), (slow_reads(&disk), 1));
        most_sequential = most_sequential.max(rounds);
    }
    assert!(most_sequential > 24, "the control took at most {most_sequential} rounds");
}

#[test]
fn independent_lookups_go_out_together() {
    check_rounds(&MADE_UP);
}

#[test]
#[ignore = "needs official tables"]
fn official_independent_lookups_go_out_together() {
    check_rounds(&OFFICIAL);
}

#[test]
fn a_mainline_takes_few_rounds_for_each_move() {
    let mut longest = 0;
    for case in MADE_UP.of_kind(Kind::Mainline) {
        let Answer::Mainline(line) = &case.answer else { unreachable!() };
        let (rounds, cost) = ask_cold(&MADE_UP, case, &Disk::steady(), Config::default());
        assert!(rounds as usize <= 3 * (line.steps.len() + 1), "{rounds}: {:?}", case.question);
        assert!(cost.rounds <= rounds && (cost.rounds > 0 || rounds == 0), "{:?}", case.question);
        longest = longest.max(line.steps.len());
    }
    assert!(longest > 10, "the longest line has only {longest} moves");
}

#[test]
fn a_cached_question_reads_nothing() {
    let disk = Disk::steady();
    simulate(async {
        let engine = disk.tablebase(MADE_UP.with_prefixes(), Config::default()).local().unwrap();
        let mut cold_reads = 0;
        for case in &MADE_UP.cases {
            let mut first = engine.request();
            case.check(&mut first).await;
            cold_reads += first.cost().reads;
            let mut again = engine.request();
            assert_eq!(seeks(case.check(&mut again)).await, 0);
            assert_eq!((again.cost().reads, again.cost().rounds), (0, 0), "{:?}", case.question);
        }
        assert!(cold_reads > 100, "the first askings took only {cold_reads} reads");
    });
}

#[test]
fn neighbouring_segments_are_read_as_one() {
    let reads = |read_size_bytes: u32| {
        let disk = Disk::steady();
        let mut config = unhindered(Speculate::Never);
        config.read_size_bytes = read_size_bytes;
        for case in MADE_UP.of_kind(Kind::FULL) {
            ask_cold(&MADE_UP, case, &disk, config.clone());
        }
        let stretch = |offset| offset / u64::from(read_size_bytes);
        for Access { bytes, .. } in disk.log() {
            assert_eq!(stretch(bytes.start), stretch(bytes.end - 1), "{bytes:?}");
        }
        slow_reads(&disk)
    };
    assert!(reads(64 << 10) < reads(8 << 10));
}

/// Finds the segments that suffice for an answer, and then ruins all others.
fn check_needless_reads(tables: &Tables) {
    let mut ruined = 0;
    for case in &tables.cases {
        let disk = Disk::steady();
        ask_cold(tables, case, &disk, unhindered(Speculate::Never));
        let enough: HashSet<_> = disk.log().iter().flat_map(Access::segments).collect();

        // A failed read is tried again segment by segment. A lost one can only be waited for.
        for (fault, read_size_bytes) in [(Fault::Failed, 64 << 10), (Fault::Lost, 8 << 10)] {
            let enough = enough.clone();
            let disk = Disk::steady_but(move |access| {
                access.segments().any(|segment| !enough.contains(&segment)).then_some(fault)
            });
            let mut config = unhindered(Speculate::Always);
            config.read_size_bytes = read_size_bytes;
            ask_cold(tables, case, &disk, config);
            ruined += disk.faults().len();
        }
    }
    assert!(ruined > tables.cases.len(), "only {ruined} reads were needless");
}

#[test]
fn a_needless_read_may_fail_or_never_return() {
    check_needless_reads(&MADE_UP);
}

#[test]
#[ignore = "needs official tables"]
fn official_a_needless_read_may_fail_or_never_return() {
    check_needless_reads(&OFFICIAL);
}

#[test]
#[ignore = "needs ../shared"]
fn shared_a_needless_read_may_fail_or_never_return_in_the_variants() {
    check_needless_reads(&VARIANTS);
}

#[test]
fn a_guess_is_dropped_once_it_is_known_to_be_needless() {
    // With nothing merged, the segments that are queued or were read get fewer only by a drop.
    let dropped = |case: &'static Case, speculate| {
        let (disk, mut config) = (Disk::steady(), unhindered(speculate));
        config.in_flight = 1;
        simulate(async {
            let engine = disk.tablebase(MADE_UP.with(SEALED), config).local().unwrap();
            let (question, mut asked) = (spawn(check(&engine, case)), Vec::new());
            sleep(SEEK / 2).await;
            while !question.is_finished() {
                asked.push(slow_reads(&disk) + slow_device(engine.tablebase()).queued as usize);
                sleep(SEEK).await;
            }
            asked.windows(2).map(|pair| pair[0].saturating_sub(pair[1])).sum::<usize>()
        })
    };
    // A mainline is left out, because it drops all that is left after each move.
    let cases = || MADE_UP.cases.iter().filter(|case| case.question.kind != Kind::Mainline);
    let [without, with] = [Speculate::Never, Speculate::Always]
        .map(|speculate| cases().map(|case| dropped(case, speculate)).sum::<usize>());
    assert!(with > without, "{with} were dropped, and {without} without any guesses");
}

#[test]
fn a_guess_that_has_failed_is_read_again_when_it_is_needed() {
    let mut read_again = 0;
    for case in MADE_UP.of_kind(Kind::Dtz).chain(MADE_UP.of_kind(Kind::FULL)) {
        // Until the first slow read has ended, no block of a DTZ table is known to be needed.
        let start = OnceLock::new();
        let disk = Disk::new(0, move |access, _| {
            let is_early = start.get_or_init(Instant::now).elapsed() < SEEK;
            match access.path.extension().unwrap().to_str() {
                Some("rtbz") if is_early => (SEEK / 2, Some(Fault::Failed)),
                _ => (SEEK * u32::from(!access.is_fast()), None),
            }
        });
        ask_cold(&MADE_UP, case, &disk, unhindered(Speculate::Always));
        let log = disk.log();
        for access in &log {
            let times = log.iter().filter(|&other| other == access).count();
            assert!(times <= 2, "{access:?}");
            read_again += times - 1;
        }
    }
    assert!(read_again > 10, "only {read_again} reads were made twice");
}

/// A question's lookups when its bytes arrive one segment at a time, and when they are in memory.
fn lookups(tables: &Tables, question: &Question) -> (u32, u32) {
    let config = config(|it| (it.in_flight, it.read_size_bytes) = (1, SEGMENT_BYTES as u32));
    simulate(async {
        let engine = Disk::steady().tablebase(tables.catalog.clone(), config).local().unwrap();
        let [mut cold, mut warm] = [(); 2].map(|()| engine.request());
        assert_eq!(question.ask(&mut cold).await.unwrap(), question.ask(&mut warm).await.unwrap());
        (cold.cost().lookups, warm.cost().lookups)
    })
}

#[test]
fn a_question_does_not_repeat_its_lookups_after_each_read() {
    for kind in Kind::MIX {
        let each = MADE_UP.of_kind(kind).map(|case| lookups(&MADE_UP, &case.question));
        let (cold, warm) = each.fold((0, 0), |total, it| (total.0 + it.0, total.1 + it.1));
        // From memory, a question needs no speculation, and rules out most defences by their bounds.
        assert!(2 * cold <= 5 * warm, "{kind:?} takes {cold} lookups, but {warm} from memory");
    }
}

#[test]
#[ignore = "needs official tables"]
fn official_a_question_does_not_repeat_its_lookups_after_each_read() {
    let (cold, warm) = lookups(&OFFICIAL, &Question::new("3R4/8/2Q5/4K3/8/4k2r/8/8 w", Kind::FULL));
    assert!(warm > 300 && 4 * cold <= 5 * warm, "{cold} lookups, but {warm} from memory");
}

#[test]
fn a_trace_shows_the_reads_that_the_disk_saw() {
    for case in MADE_UP.of_kind(Kind::FULL) {
        let disk = Disk::steady();
        let trace = simulate(async {
            let tablebase = disk.tablebase(MADE_UP.with_prefixes(), unhindered(Speculate::Never));
            let mut request = tablebase.local().unwrap().request().traced();
            case.check(&mut request).await;
            assert_eq!(request.trace().len(), request.cost().reads as usize);
            request.trace().to_vec()
        });
        assert_eq!(trace[0].purpose, Purpose::Header);
        let log = disk.log();
        for read in trace {
            let is_it = |access: &Access| {
                access.is_of(&read.table.to_string())
                    && access.is_fast() == read.from_prefix
                    && access.bytes == (read.offset..read.offset + read.len_bytes)
            };
            assert!(log.iter().any(is_it), "{read:?}");
            assert!(read.from_prefix || matches!(read.purpose, Purpose::Header | Purpose::Block));
            assert!(read.submitted <= read.completed && !read.speculative, "{read:?}");
        }
    }
}
