//! Many positions in one call: their order, back-pressure, deadlines and cancellation.

use std::{
    cell::Cell,
    iter,
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    task::{Context, Waker},
    thread,
    time::{Duration, Instant},
};

use futures_util::{Stream, StreamExt, stream};
use syzring_engine::{
    Backend, Engine, LocalEngine, ProbeError, Scope, Wdl,
    shakmaty::{
        Chess,
        variant::{Variant, VariantPosition},
    },
};
use tokio::sync::oneshot;

use crate::{
    disk::Disk,
    handle::{on_files, on_stalled_disk, wait_until},
    questions::{Answer, Kind, chess},
    tables::{MADE_UP, config},
};

const ROOK: &str = "7k/8/8/8/8/8/1R6/K7 w - - 0 1";
const QUEEN: &str = "7k/8/8/8/8/8/1Q6/K7 b - - 0 1";

/// Polls once, which sends the first positions on their way.
fn start(answers: &mut (impl Stream + Unpin)) {
    assert!(answers.poll_next_unpin(&mut Context::from_waker(Waker::noop())).is_pending());
}

fn await_misses(engine: &Engine, waiting: u64) {
    wait_until(engine, |device| device.waiting_requests >= waiting);
}

fn cases_of(kind: Kind, count: usize) -> (Vec<&'static VariantPosition>, Vec<Answer>) {
    let cases = Vec::from_iter(MADE_UP.of_kind(kind));
    let cases = cases.iter().cycle().take(count);
    cases.map(|case| (&case.question.position, case.answer.clone())).unzip()
}

#[test]
fn answers_keep_their_order_whatever_order_the_reads_take() {
    let disk = Disk::new(7, |_, random| (Duration::from_micros(random.u64(..3000)), None));
    let no_cache = config(|config| config.block_cache_bytes = 1 << 20);
    let engine = disk.tablebase(MADE_UP.catalog.clone(), no_cache).spawn(2).unwrap();

    let (positions, expected) = cases_of(Kind::Wdl, 5000);
    let waited = engine.wdl_all(positions).wait().map(|it| Answer::Wdl(it.unwrap()));
    assert_eq!(Vec::from_iter(waited), expected);

    let (positions, expected) = cases_of(Kind::Dtz, 600);
    let streamed = engine.dtz_all(&positions).batch().map(|it| Answer::Dtz(it.unwrap()));
    assert_eq!(pollster::block_on(streamed.collect::<Vec<_>>()), expected);

    let (positions, expected) = cases_of(Kind::FULL, 300);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let task = runtime.spawn(async move { engine.probe_all(positions, Scope::FULL).await });
    let awaited = runtime.block_on(task).unwrap().into_iter();
    assert_eq!(Vec::from_iter(awaited.map(|it| Answer::Report(it.unwrap()))), expected);
}

#[test]
fn a_position_without_an_answer_keeps_its_place() {
    let engine = on_files(Backend::Pread);
    let positions = [Chess::new().into(), VariantPosition::new(Variant::Horde), chess(ROOK).into()];
    let answers = Vec::from_iter(engine.wdl_all(positions).wait());
    let [Err(ProbeError::TooManyPieces), Err(ProbeError::Variant(Variant::Horde)), Ok(Wdl::Win)] =
        answers[..]
    else {
        panic!("{answers:?}");
    };
    assert_eq!(engine.wdl_all(iter::empty::<Chess>()).wait().count(), 0);
}

#[test]
fn an_endless_source_is_taken_only_a_little_ahead() {
    let (engine, position, taken) = (on_files(Backend::Pread), chess(ROOK), AtomicUsize::new(0));
    let positions = iter::repeat(&position).inspect(|_| _ = taken.fetch_add(1, Relaxed));
    for (answered, answer) in engine.wdl_all(positions).wait().take(6000).enumerate() {
        assert_eq!(answer.unwrap(), Wdl::Win);
        assert!(taken.load(Relaxed) <= answered + 4096);
    }
}

#[test]
fn many_cold_calls_wait_for_room_and_none_is_refused() {
    let ((disk, engine), position) = (on_stalled_disk(), chess(ROOK));
    let mut first = engine.wdl_all(iter::repeat_n(&position, 10_000));
    start(&mut first);
    await_misses(&engine, 100);
    // By now, a device with a few more waiting would refuse newcomers.
    thread::sleep(Duration::from_millis(1100));
    let single = engine.wdl(&position).deadline(Instant::now() + Duration::from_millis(20)).wait();
    assert!(matches!(single, Err(ProbeError::TimedOut)), "{single:?}");
    assert_eq!(engine.tablebase().statistics().devices[0].waiting_requests, 100);

    let mut others =
        Vec::from_iter((0..30).map(|_| engine.wdl_all(iter::repeat_n(&position, 100))));
    others.iter_mut().for_each(start);
    await_misses(&engine, 1000);
    let late = engine.wdl_all([&position]).deadline(Instant::now() + Duration::from_millis(50));
    assert!(matches!(late.wait().next(), Some(Err(ProbeError::TimedOut))));
    assert_eq!(engine.tablebase().statistics().devices[0].waiting_requests, 1000);

    disk.stall(false);
    let answers = iter::once(first).chain(others).flat_map(|bulk| bulk.wait());
    assert_eq!(answers.filter(|answer| matches!(answer, Ok(Wdl::Win))).count(), 13_000);
}

#[test]
fn long_calls_leave_room_for_other_questions() {
    let ((disk, engine), miss, beyond) = (on_stalled_disk(), chess(ROOK), Chess::new());
    let chunk = iter::once(&miss).chain(iter::repeat_n(&beyond, 255));
    let mut calls = Vec::from_iter((0..600).map(|_| engine.wdl_all(chunk.clone().cycle())));
    calls.iter_mut().for_each(start);
    assert!(matches!(engine.wdl(&beyond).wait(), Err(ProbeError::TooManyPieces)));

    disk.stall(false);
    for call in calls.into_iter().rev().take(20) {
        assert!(call.wait().step_by(256).take(3).all(|answer| matches!(answer, Ok(Wdl::Win))));
    }
}

#[test]
fn after_the_deadline_only_what_is_cached_is_answered() {
    let ((disk, engine), positions) = (on_stalled_disk(), [chess(QUEEN), chess(ROOK)]);
    disk.stall(false);
    engine.wdl(&positions[1]).wait().unwrap();
    disk.stall(true);

    let deadline = Instant::now() + Duration::from_millis(20);
    let answers = engine.wdl_all(positions.iter().cycle().take(5000)).deadline(deadline).wait();
    let answers = Vec::from_iter(answers);
    assert!(Instant::now() >= deadline && answers.len() == 5000);
    assert!(answers.chunks(2).all(|two| matches!(two, [Err(ProbeError::TimedOut), Ok(Wdl::Win)])));
}

#[test]
fn dropping_the_answers_withdraws_the_questions() {
    let ((_disk, engine), position) = (on_stalled_disk(), chess(ROOK));
    let mut answers = engine.wdl_all(iter::repeat(&position));
    start(&mut answers);
    await_misses(&engine, 100);
    drop(answers);
    wait_until(&engine, |device| device.waiting_requests == 0);
    engine.shutdown();
}

#[test]
fn a_shutdown_does_not_wait_for_an_idle_caller() {
    let (engine, position) = (on_files(Backend::Pread), chess(ROOK));
    let mut answers = engine.wdl_all(iter::repeat_n(&position, 5000)).wait();
    answers.next().unwrap().unwrap();
    engine.shutdown();
    let rest = Vec::from_iter(answers);
    assert!(rest[..4095].iter().all(|answer| matches!(answer, Ok(Wdl::Win))));
    assert!(rest[4095..].iter().all(|answer| matches!(answer, Err(ProbeError::ShutDown))));
    assert_eq!(rest.len(), 4999);
}

#[test]
fn only_a_miss_is_asked_again_and_only_when_it_has_room() {
    static RUNS: AtomicUsize = AtomicUsize::new(0);
    let (disk, engine) = on_stalled_disk();
    let numbered = || {
        engine.call_all(0..50, async |request, &number| {
            RUNS.fetch_add(1, Relaxed);
            Ok((number, request.wdl(&chess(ROOK)).await?))
        })
    };
    let expected = || (0..50).map(|number| (number, Wdl::Win));
    let mut cold = numbered().max_misses(7);
    start(&mut cold);
    wait_until(&engine, |device| device.waiting_requests == 7 && RUNS.load(Relaxed) == 50 + 7);
    disk.stall(false);
    assert!(cold.wait().map(Result::unwrap).eq(expected()));
    assert_eq!(RUNS.swap(0, Relaxed), 100);

    assert!(numbered().wait().map(Result::unwrap).eq(expected()));
    assert_eq!(RUNS.load(Relaxed), 50);
}

#[test]
fn items_that_never_wait_let_the_threads_other_tasks_run() {
    static OTHERS: AtomicUsize = AtomicUsize::new(0);
    let engine = on_files(Backend::Pread);
    let others_so_far = engine.call_all(0..3, async |_, _| {
        tokio::task::spawn_local(async { OTHERS.fetch_add(1, Relaxed) });
        // This is longer than a time slice.
        thread::sleep(Duration::from_millis(1));
        Ok(OTHERS.load(Relaxed))
    });
    assert_eq!(Vec::from_iter(others_so_far.wait().map(Result::unwrap)), [0, 1, 2]);
}

#[test]
fn a_local_call_keeps_the_order_within_a_window_that_may_change() {
    let test = async |engine: LocalEngine| {
        let (senders, items): (Vec<_>, Vec<_>) = (0..5).map(|_| oneshot::channel()).unzip();
        let (window, begun) = (Cell::new(2), Cell::new(0));
        let begin = |_, item: oneshot::Receiver<usize>| {
            begun.set(begun.get() + 1);
            item
        };
        let mut answers = engine.call_all(stream::iter(items), || window.get(), begin);
        let mut senders = senders.into_iter().enumerate();
        let (_, first) = senders.next().unwrap();
        senders.for_each(|(number, sender)| sender.send(number).unwrap());
        for size in [2, 4] {
            window.set(size);
            start(&mut answers);
            assert_eq!(begun.get(), size);
        }
        first.send(0).unwrap();
        assert_eq!(answers.map(Result::unwrap).collect::<Vec<_>>().await, [0, 1, 2, 3, 4]);
    };
    on_files(Backend::Pread).tablebase().run_local(test).unwrap();
}
