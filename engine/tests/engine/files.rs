//! Real files on every back end: each way of reading them, and each way for them to go wrong.

use std::{
    fs::{self, File},
    future::poll_fn,
    path::Path,
    pin::pin,
    task::Poll,
};

use fastrand::Rng;
use syzring_engine::{
    Backend, Catalog, Config, LocalEngine, ProbeError, Statistics, Tablebase,
    shakmaty::{Chess, variant::VariantPosition},
};
use tempfile::TempDir;

use crate::{
    questions::Case,
    ring::expected_backend,
    simulation::{together, with_engine},
    tables::{FAST_DEVICE, MADE_UP, OFFICIAL, Tables, catalog_of, config, copy_of, device_of},
};

/// Settings under which every read goes through the back end, for each back end.
pub fn back_ends() -> impl Iterator<Item = Config> {
    Backend::ALL.iter().map(|&io| config(|config| (config.io, config.peek) = (io, false)))
}

fn reads(statistics: &Statistics) -> u64 {
    statistics.devices.iter().map(|device| device.reads).sum()
}

pub fn reads_of(statistics: &Statistics, device: u64) -> u64 {
    statistics.devices.iter().filter(|it| it.device == device).map(|it| it.reads).sum()
}

/// Asks many at once, but too few for two such threads to be refused on a slow machine.
pub async fn check_all(engine: &LocalEngine, cases: &'static [Case]) {
    for window in cases.chunks(48) {
        together(window.iter().map(|case| {
            let mut request = engine.request();
            async move { case.check(&mut request).await }
        }))
        .await;
    }
}

/// Asks all the questions on each of two threads.
pub fn check_on_two_threads(
    tables: &'static Tables,
    catalog: Catalog,
    config: Config,
) -> Statistics {
    println!("{config:?}");
    let (io, peek) = (config.io, config.peek);
    let tablebase = Tablebase::new(catalog, config).unwrap();
    assert_eq!(tablebase.backend(), expected_backend(io));
    let work = || with_engine(&tablebase, async |engine| check_all(&engine, &tables.cases).await);
    std::thread::scope(|scope| {
        scope.spawn(work);
        work();
    });
    let statistics = tablebase.statistics();
    assert_eq!(statistics.requests, 2 * tables.cases.len() as u64);
    assert!(peek || (statistics.peeks == 0 && reads(&statistics) > 0), "{statistics:?}");
    statistics
}

fn check_settings(tables: &'static Tables) {
    let changes: [fn(&mut Config); 8] = [
        |_| {},
        |config| config.direct = config.io != Backend::Mmap,
        |config| config.block_cache_bytes = 0,
        |config| (config.block_cache_bytes, config.peek) = (300 << 10, true),
        |config| (config.ring_depth, config.advise_random) = (1, true),
        |config| (config.in_flight, config.read_size_bytes) = (1, 1 << 20),
        |config| {
            (config.sequential, config.in_flight, config.max_open_files) = (true, 1, Some(4));
            config.block_cache_bytes = 300 << 10;
        },
        |config| {
            let can = config.io != Backend::TokioUring;
            config.io_priority = can.then(|| "be/7".parse().unwrap());
            config.max_open_files = Some(1);
        },
    ];
    for change in changes {
        for mut config in back_ends() {
            change(&mut config);
            let cache_bytes = config.block_cache_bytes;
            let statistics = check_on_two_threads(tables, tables.catalog.clone(), config);
            assert!(statistics.cached_bytes <= cache_bytes);
            assert_eq!(statistics.cached_bytes > 0, cache_bytes > 0);
            assert!(statistics.devices.iter().all(|device| device.failed_reads == 0));
        }
    }
}

#[test]
fn no_setting_changes_an_answer() {
    check_settings(&MADE_UP);
}

#[test]
#[ignore = "needs official tables"]
fn official_no_setting_changes_an_answer() {
    check_settings(&OFFICIAL);
}

#[test]
fn a_prefix_may_have_any_length() {
    let mut random = Rng::with_seed(1);
    for (round, mut config) in back_ends().chain(back_ends()).chain(back_ends()).enumerate() {
        let prefixes = TempDir::new().unwrap();
        for table in fs::read_dir(MADE_UP.folder()).unwrap().map(Result::unwrap) {
            let bytes = fs::read(table.path()).unwrap();
            let near = *random.choice(&[0, 64, 4096, 8192, 16384, bytes.len()]).unwrap();
            let len = match random.bool() {
                true => near.saturating_add_signed(random.isize(-9..=9)),
                false => random.usize(..=bytes.len()),
            };
            let name = format!("{}.prefix", table.file_name().display());
            fs::write(prefixes.path().join(name), &bytes[..len.min(bytes.len())]).unwrap();
        }
        let mut catalog = MADE_UP.catalog.clone();
        catalog.add_prefix_folder(&prefixes).unwrap();
        config.direct = round % 3 == 1 && config.io != Backend::Mmap;
        let peek = round % 3 == 2;
        config.peek = peek;
        catalog.assign_devices(device_of);
        let statistics = check_on_two_threads(&MADE_UP, catalog, config);
        assert!(peek || reads_of(&statistics, FAST_DEVICE) > 0, "no prefix was read");
    }
}

#[test]
fn a_prefix_that_cannot_be_read_is_passed_over() {
    for config in back_ends() {
        let prefixes = copy_of(&MADE_UP.extras.join("prefixes"));
        let mut catalog = MADE_UP.catalog.clone();
        catalog.add_prefix_folder(&prefixes).unwrap();
        assert_eq!(catalog.file_count(), 2 * catalog.table_count());
        drop(prefixes);
        check_on_two_threads(&MADE_UP, catalog, config);
    }
}

/// Runs a question until the device has reads in flight, and drops it. Says whether it got there.
async fn drop_in_flight(engine: &LocalEngine, case: &Case) -> bool {
    let mut request = engine.request();
    let mut question = pin!(case.check(&mut request));
    poll_fn(|context| match question.as_mut().poll(context) {
        Poll::Ready(()) => Poll::Ready(false),
        Poll::Pending if engine.tablebase().statistics().devices[0].in_flight > 1 => {
            Poll::Ready(true)
        }
        Poll::Pending => Poll::Pending,
    })
    .await
}

/// Direct reads take long enough to be caught in flight.
fn slow_back_ends() -> impl Iterator<Item = Config> {
    back_ends().map(|mut config| {
        (config.direct, config.block_cache_bytes) = (config.io != Backend::Mmap, 0);
        (config.in_flight, config.ring_depth) = (16, 8);
        config
    })
}

#[test]
fn requests_can_be_dropped_with_reads_in_flight() {
    for config in slow_back_ends() {
        let tablebase = Tablebase::new(MADE_UP.catalog.clone(), config).unwrap();
        let work = async |engine: LocalEngine| {
            let mut caught = 0;
            for case in MADE_UP.cases.iter().cycle().take(100_000) {
                caught += u32::from(drop_in_flight(&engine, case).await);
                if caught == 20 {
                    return check_all(&engine, &MADE_UP.cases).await;
                }
            }
            panic!("caught only {caught} requests on {}", tablebase.backend());
        };
        with_engine(&tablebase, work);
    }
}

#[test]
fn engines_can_end_with_reads_in_flight() {
    for config in slow_back_ends() {
        let tablebase = Tablebase::new(MADE_UP.catalog.clone(), config).unwrap();
        let end_engines = |tablebase: &Tablebase| {
            let cases = MADE_UP.cases.iter().cycle().take(100_000);
            let end = |case: &&Case| {
                with_engine(tablebase, async |engine| drop_in_flight(&engine, case).await)
            };
            assert_eq!(cases.filter(end).take(10).count(), 10, "on {}", tablebase.backend());
        };
        // This thread's requests wait for reads that the other's engines start, and abandon.
        std::thread::scope(|scope| {
            let other = scope.spawn(|| end_engines(&tablebase));
            let work = async |engine: LocalEngine| {
                while !other.is_finished() {
                    check_all(&engine, &MADE_UP.cases[..8]).await;
                }
            };
            with_engine(&tablebase, work);
        });
        end_engines(&tablebase);
        with_engine(&tablebase, async |engine| check_all(&engine, &MADE_UP.cases).await);
    }
}

pub const VICTIM: &str = "KRRvKR.rtbz";

/// Only questions that need [`VICTIM`] fail, and name it. Gives the last error.
pub async fn only_the_victim_fails(engine: &LocalEngine) -> ProbeError {
    let mut errors = Vec::new();
    for case in &MADE_UP.cases {
        errors.extend(case.attempt(&mut engine.request()).await.err());
    }
    for error in &errors {
        assert!(error.path().unwrap().to_str().unwrap().contains(VICTIM), "{error:?}");
        assert!(error.to_string().contains(VICTIM), "{error}");
    }
    assert!(errors.len() < MADE_UP.cases.len() / 3, "{errors:?}");
    errors.pop().expect("some question needs it")
}

pub fn cut(path: &Path, len: u64) {
    File::options().write(true).open(path).unwrap().set_len(len).unwrap();
}

/// As a careful operator does it: the old file stays whole for those who have it open.
pub fn replace(path: &Path, bytes: &[u8]) {
    let draft = path.with_extension("new");
    fs::write(&draft, bytes).unwrap();
    fs::rename(draft, path).unwrap();
}

pub fn copy_sibling(path: &Path, name: &str) {
    fs::copy(path.with_file_name(name), path).unwrap();
}

/// What is done to a file, and part of the message that it must earn.
pub type Damage = (fn(&Path), &'static str);

#[test]
fn a_bad_table_fails_only_what_needs_it() {
    let damages: [Damage; 6] = [
        (|path| cut(path, 100_000), "16 more than a multiple of 64"),
        (|path| cut(path, 0), "16 more than a multiple of 64"),
        (|path| cut(path, 64_016), "as long as its header says"),
        (|path| replace(path, &[b'<'; 8208]), "magic number"),
        (|path| copy_sibling(path, "KRRvKR.rtbw"), "magic number"),
        (|path| copy_sibling(path, "KQRvKR.rtbz"), "the pieces that the file's name says"),
    ];
    let folder = copy_of(MADE_UP.folder());
    for (damage, cause) in damages {
        damage(&folder.path().join(VICTIM));
        for mut config in back_ends() {
            for trust in [false, true] {
                config.trust = trust;
                let tablebase = Tablebase::new(catalog_of(folder.path()), config.clone()).unwrap();
                let error = with_engine(&tablebase, async |e| only_the_victim_fails(&e).await);
                assert!(matches!(error, ProbeError::Corrupt { .. }), "{error}");
                // Otherwise the checksum may fail before the header is looked at.
                assert!(!trust || error.to_string().contains(cause), "{error}");
            }
        }
        fs::copy(MADE_UP.folder().join(VICTIM), folder.path().join(VICTIM)).unwrap();
    }
}

/// With a block cache that keeps the tables whole, and with one that is a little too small for that.
fn check_results_together(tables: &'static Tables) {
    let sizes = tables.catalog.tables().map(|(_, files)| files.table.bytes);
    for cache_bytes in [256 << 20, sizes.sum()] {
        let config = config(|config| config.block_cache_bytes = cache_bytes);
        let tablebase = Tablebase::new(tables.catalog.clone(), config).unwrap();
        let start = VariantPosition::Chess(Chess::new());
        let positions = tables.cases.iter().map(|case| &case.question.position).chain([&start]);
        let positions = Vec::from_iter(positions);
        with_engine(&tablebase, async |engine| {
            assert!(engine.request().cached_wdl_all(&positions).iter().all(Option::is_none));
            assert_eq!(reads(&tablebase.statistics()), 0);
            let mut singly = Vec::new();
            for position in &positions {
                singly.push(engine.request().wdl(position).await.ok());
            }
            let together = engine.request().cached_wdl_all(&positions);
            assert!(together.iter().zip(&singly).all(|(it, single)| it.is_none() || it == single));
            assert!(together.iter().flatten().count() > positions.len() / 2, "{together:?}");
        });
    }
}

#[test]
fn results_that_are_found_together_are_those_of_single_questions() {
    check_results_together(&MADE_UP);
}

#[test]
#[ignore = "needs official tables"]
fn official_results_that_are_found_together_are_those_of_single_questions() {
    check_results_together(&OFFICIAL);
}
