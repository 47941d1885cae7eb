//! The [`Prober`]: what it answers on the caller's thread, and each way to meet a miss.

use std::{
    fs,
    sync::{LazyLock, mpsc},
    thread,
    time::{Duration, Instant},
};

use fastrand::Rng;
use futures_util::FutureExt;
use syzring_engine::{
    Backend, Config, ProbeError, Prober, Scope, SetupError, Wait, Wdl, fen,
    shakmaty::{Board, Chess, Color, Square},
};

use crate::{
    child::in_child,
    disk::Disk,
    handle::{on_files, on_stalled_disk, wait_until},
    questions::{Case, Kind, chess},
    tables::{MADE_UP, Tables, VARIANTS, config, material},
};

const QUEEN: &str = "7k/8/8/8/8/8/1Q6/K7 b - - 0 1";

fn assert_right(prober: &Prober, case: &Case, wait: Wait) {
    assert_eq!(case.question.put_to(prober, wait).unwrap(), case.answer, "{:?}", case.question);
}

fn assert_not_yet(prober: &Prober, case: &Case, wait: Wait) {
    assert!(matches!(case.question.put_to(prober, wait), Err(ProbeError::TimedOut)));
}

/// Waits until the engine has ended this many requests in all.
fn await_requests(prober: &Prober, count: u64) {
    wait_until(prober.engine(), |_| prober.tablebase().statistics().requests >= count);
}

fn threads_share(prober: &Prober, tables: &Tables) {
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| {
                tables.cases.iter().for_each(|it| assert_right(prober, it, Wait::Forever))
            });
        }
    });
}

#[test]
fn threads_share_one_prober() {
    Backend::ALL.iter().for_each(|&io| threads_share(&on_files(io).prober(), &MADE_UP));
}

#[test]
#[ignore = "needs ../shared"]
fn one_shared_folder_serves_every_variant() {
    threads_share(&Prober::open(VARIANTS.folder().parent().unwrap()).unwrap(), &VARIANTS);
}

#[test]
fn a_folder_without_tables_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let error = Prober::open(folder.path()).unwrap_err();
    assert!(matches!(error, SetupError::Catalog(_)));
    assert!(error.to_string().contains(folder.path().to_str().unwrap()), "{error}");
}

#[test]
fn a_cached_answer_needs_none_of_the_engines_threads() {
    let prober = on_files(Backend::Pread).prober();
    let (cold, warm) = MADE_UP.cases.split_first().unwrap();
    warm.iter().for_each(|case| assert_right(&prober, case, Wait::Forever));
    prober.engine().shutdown();

    let before = prober.tablebase().statistics().requests;
    warm.iter().for_each(|case| assert_right(&prober, case, Wait::Never));
    assert_eq!(prober.tablebase().statistics().requests - before, warm.len() as u64);

    crate::tables::forget_all(prober.tablebase(), &MADE_UP.catalog);
    for wait in [Wait::Never, Wait::For(Duration::from_secs(60)), Wait::Forever] {
        assert!(matches!(cold.question.put_to(&prober, wait), Err(ProbeError::ShutDown)));
    }
}

#[test]
fn the_reads_go_on_after_each_kind_of_wait() {
    let pause = Duration::from_millis(20);
    for kind in 0..3 {
        let (disk, engine) = on_stalled_disk();
        let (prober, case, start) = (engine.prober(), &MADE_UP.cases[0], Instant::now());
        let wait = [Wait::Never, Wait::For(pause), Wait::Until(start + pause)][kind];
        assert_not_yet(&prober, case, wait);
        assert!(wait == Wait::Never || start.elapsed() >= pause);

        disk.stall(false);
        await_requests(&prober, if wait == Wait::Never { 1 } else { 2 });
        disk.stall(true);
        assert_right(&prober, case, Wait::Never);
    }
}

#[test]
fn without_wishes_a_miss_starts_nothing() {
    let (_disk, engine) = on_stalled_disk();
    assert_not_yet(&engine.prober().without_wishes(), &MADE_UP.cases[0], Wait::Never);
    // A call comes after the jobs before it, and the threads take turns.
    (0..2).for_each(|_| engine.call(async |_| Ok(())).wait().unwrap());
    assert_eq!(engine.tablebase().statistics().devices[0].waiting_requests, 0);
}

#[test]
fn no_thread_outlasts_its_prober() {
    in_child(|| {
        let threads = || fs::read_dir("/proc/self/task").unwrap().count();
        LazyLock::force(&MADE_UP);
        let before = threads();
        for &io in Backend::ALL {
            let prober = on_files(io).prober();
            assert_right(&prober, &MADE_UP.cases[0], Wait::Forever);
            for case in &MADE_UP.cases {
                let _ = case.question.put_to(&prober, Wait::Never);
            }
        }
        // An idle thread would end by itself after ten seconds.
        let give_up = Instant::now() + Duration::from_secs(9);
        while threads() > before {
            assert!(Instant::now() < give_up, "{} threads are left", threads() - before);
            thread::sleep(Duration::from_millis(1));
        }
    });
}

#[test]
fn a_wait_ends_even_if_the_engines_thread_is_held_up() {
    let ((_disk, engine), (release, held)) = (on_stalled_disk(), mpsc::channel::<()>());
    let (started, has_started) = mpsc::channel();
    let mut blocker = engine.call(async move |_| Ok((started.send(()), held.recv()))).into_future();
    assert!((&mut blocker).now_or_never().is_none());
    has_started.recv().unwrap();
    assert_not_yet(&engine.prober(), &MADE_UP.cases[0], Wait::For(Duration::from_millis(20)));
    drop(release);
}

#[test]
fn a_wait_beyond_the_clocks_range_is_for_ever() {
    assert_right(&on_files(Backend::Pread).prober(), &MADE_UP.cases[0], Wait::For(Duration::MAX));
}

#[test]
fn a_prefetch_fills_the_cache() {
    let (disk, engine) = on_stalled_disk();
    let (prober, case) = (engine.prober(), MADE_UP.of_kind(Kind::FULL).next().unwrap());
    engine.prefetch(&case.question.position, Scope::FULL);
    disk.stall(false);
    await_requests(&prober, 1);
    disk.stall(true);
    assert_right(&prober, case, Wait::Never);
}

#[test]
fn old_wishes_give_way_to_new_ones() {
    let disk = Disk::new(0, |_, _| (Duration::ZERO, None));
    let tablebase = disk.tablebase(MADE_UP.catalog.clone(), config(|config| config.in_flight = 1));
    let prober = tablebase.spawn(1).unwrap().prober();
    let wish =
        |fen| assert!(matches!(prober.wdl(&chess(fen), Wait::Never), Err(ProbeError::TimedOut)));
    let flood = |count| (0..count).for_each(|_| wish(QUEEN));

    disk.stall(true);
    flood(128);
    // A call comes after the jobs before it, so all the runners are now held up.
    prober.engine().call(async |_| Ok(())).wait().unwrap();
    wish("7k/8/8/8/8/8/1R6/K7 b - - 0 1");
    flood(5000);
    wish("7k/8/8/8/8/8/1B6/K7 b - - 0 1");
    wish("7k/8/8/8/8/8/1N6/K7 b - - 0 1");
    disk.stall(false);
    let (runners, call, waiting) = (128, 1, 1024);
    await_requests(&prober, runners + call + waiting);
    prober.engine().shutdown();

    let first_read_of = |name| disk.log().iter().position(|access| access.is_of(name));
    assert!(first_read_of("KNvK.").unwrap() < first_read_of("KBvK.").unwrap());
    assert_eq!(first_read_of("KRvK."), None);
    assert_eq!(prober.tablebase().statistics().requests, runners + call + waiting);
}

#[test]
fn a_disk_that_hangs_does_not_keep_a_wish() {
    let (_disk, engine) = on_stalled_disk();
    assert_not_yet(&engine.prober(), &MADE_UP.cases[0], Wait::Never);
    wait_until(&engine, |device| device.waiting_requests == 1);
    wait_until(&engine, |device| device.waiting_requests == 0);
}

#[test]
fn wishes_do_not_hold_up_a_shutdown() {
    let (_disk, engine) = on_stalled_disk();
    assert_not_yet(&engine.prober(), &MADE_UP.cases[0], Wait::Never);
    wait_until(&engine, |device| device.in_flight == 1);
    engine.shutdown();
}

#[test]
fn a_stuck_disk_refuses_no_waiting_thread() {
    let disk = Disk::new(0, |_, _| (Duration::ZERO, None));
    let engine = disk.tablebase(MADE_UP.catalog.clone(), Config::default()).spawn(1).unwrap();
    let (prober, position) = (engine.prober(), chess(QUEEN));
    disk.stall(true);
    thread::scope(|scope| {
        let ask = || assert_eq!(prober.wdl(&position, Wait::Forever).unwrap(), Wdl::Loss);
        (0..130).for_each(|_| drop(scope.spawn(ask)));
        let is_refused = || {
            let answer = engine.wdl(&position).deadline(Instant::now() + Duration::from_millis(50));
            matches!(answer.wait(), Err(ProbeError::Overloaded))
        };
        wait_until(&engine, |_| is_refused());
        let late = prober.wdl(&position, Wait::For(Duration::from_millis(50)));
        disk.stall(false);
        assert!(matches!(late, Err(ProbeError::TimedOut)), "{late:?}");
    });
}

#[test]
fn a_bare_board_has_the_result_of_its_position_or_is_illegal() {
    let (prober, mut random) = (on_files(Backend::Pread).prober(), Rng::with_seed(1));
    let mut legal = 0;
    for name in ["KRPvKR", "KRRvKR", "KPvK", "KKvKR", "RvKR"].iter().cycle().take(2000) {
        let mut squares = Square::ALL;
        random.shuffle(&mut squares);
        let board: Board = squares.into_iter().zip(material(name).pieces()).collect();
        let turn = Color::from_white(random.bool());
        let found = prober.wdl_of_board(board.clone(), turn, Wait::Forever).unwrap();
        let position = fen::position::<Chess>(format!("{board} {}", turn.char())).ok();
        assert_eq!(found, position.map(|it| prober.wdl(&it, Wait::Forever).unwrap()), "{board}");
        legal += usize::from(found.is_some());
    }
    assert!((500..1200).contains(&legal), "{legal}");
    let crowd = "k7/8/8/8/8/1NNNNNNN/1NNNNNNN/KNNNNNNN".parse().unwrap();
    let found = prober.wdl_of_board(crowd, Color::White, Wait::Forever);
    assert!(matches!(found, Err(ProbeError::TooManyPieces)));
}
