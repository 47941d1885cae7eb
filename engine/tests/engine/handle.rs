//! The [`Engine`] handle: from any thread and any runtime, with deadlines, cancellation and
//! shutdown.

use std::{
    cell::Cell,
    pin::pin,
    sync::mpsc,
    task::{Context, Waker},
    thread,
    time::{Duration, Instant},
};

use syzring_engine::{
    Backend, Call, Config, DeviceStatistics, Engine, ProbeError, Scope, SetupError, Tablebase, Wdl,
    shakmaty::{CastlingMode, Chess, Position, PositionError, fen::Fen},
};

use crate::{
    disk::Disk,
    questions::{Answer, Case, chess},
    ring::kernel_allows_rings,
    tables::{MADE_UP, config},
};

pub fn on_files(io: Backend) -> Engine {
    let config = config(|config| (config.io, config.peek) = (io, false));
    Tablebase::new(MADE_UP.catalog.clone(), config).unwrap().spawn(2).unwrap()
}

pub fn on_stalled_disk() -> (Disk, Engine) {
    let disk = Disk::new(0, |_, _| (Duration::ZERO, None));
    disk.stall(true);
    let tablebase = disk.tablebase(MADE_UP.catalog.clone(), config(|config| config.in_flight = 1));
    (disk, tablebase.spawn(2).unwrap())
}

fn ask(engine: &Engine, case: &'static Case) -> Call<Answer> {
    engine.call(async |mut request| case.question.ask(&mut request).await)
}

pub fn wait_until(engine: &Engine, reached: impl Fn(DeviceStatistics) -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !reached(engine.tablebase().statistics().devices[0]) {
        assert!(Instant::now() < deadline, "{:?}", engine.tablebase().statistics());
        thread::sleep(Duration::from_millis(1));
    }
}

const ROOK: &str = "7k/8/8/8/8/8/1R6/K7 w - - 0 1";

#[test]
fn threads_without_a_runtime_can_wait_for_answers() {
    for &io in Backend::ALL {
        let engine = on_files(io);
        let ask_all = move || {
            for case in &MADE_UP.cases {
                assert_eq!(ask(&engine, case).wait().unwrap(), case.answer, "{io}");
            }
        };
        for thread in [ask_all.clone(), ask_all].map(thread::spawn) {
            thread.join().unwrap();
        }
    }
}

#[test]
fn any_runtime_can_await_answers() {
    let (engine, position) = (on_files(Backend::Ring), chess(ROOK));
    let ask_each_way = async move || {
        let report = engine.probe(&position, Scope::FULL).await.unwrap();
        assert_eq!(report.position.wdl, Some(engine.wdl(&position).await.unwrap()));
        assert_eq!(report.position.dtz, Some(engine.dtz(&position).await.unwrap()));
        let line = engine.mainline(&position).await.unwrap();
        assert_eq!(line.steps.len() as i32, line.dtz.plies);
        // Rude, but it must not panic or deadlock.
        assert_eq!(engine.wdl(&position).wait().unwrap(), Wdl::Win);
    };
    pollster::block_on(ask_each_way());
    if kernel_allows_rings() {
        tokio_uring::start(ask_each_way());
    }
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let sent_to_a_task = runtime.spawn(async move { ask_each_way().await });
    runtime.block_on(sent_to_a_task).unwrap();
}

#[test]
fn a_deadline_ends_the_wait_for_a_disk() {
    let ((disk, engine), case) = (on_stalled_disk(), &MADE_UP.cases[0]);
    let deadline = Instant::now() + Duration::from_millis(20);
    assert!(matches!(ask(&engine, case).deadline(deadline).wait(), Err(ProbeError::TimedOut)));
    assert!(Instant::now() >= deadline);

    disk.stall(false);
    assert_eq!(ask(&engine, case).wait().unwrap(), case.answer);
    let cached = ask(&engine, case).deadline(deadline).wait();
    assert_eq!(cached.unwrap(), case.answer, "what is cached is never late");
}

#[test]
fn a_long_loop_of_cached_questions_lets_another_caller_finish() {
    let tablebase = Tablebase::new(MADE_UP.catalog.clone(), Config::default()).unwrap();
    let (engine, position) = (tablebase.spawn(1).unwrap(), chess(ROOK));
    engine.wdl(&position).wait().unwrap();
    let ((begin, has_begun), (finish, has_finished)) = (mpsc::channel(), mpsc::channel());
    let long_loop = engine.call(async move |mut request| {
        begin.send(()).unwrap();
        // Only a test that is going to fail runs out of time.
        let give_up = Instant::now() + Duration::from_secs(60);
        while has_finished.try_recv().is_err() {
            request.wdl(&position).await?;
            assert!(Instant::now() < give_up, "the other caller gets no turn");
        }
        Ok(request.cost())
    });
    let long_loop = thread::spawn(|| long_loop.wait());
    has_begun.recv().unwrap();
    assert_eq!(engine.wdl(&chess(ROOK)).wait().unwrap(), Wdl::Win);
    finish.send(()).unwrap();
    assert_eq!(long_loop.join().unwrap().unwrap().reads, 0);
}

#[test]
fn a_question_that_is_dropped_as_it_yields_does_not_hold_up_the_next() {
    let tablebase = Tablebase::new(MADE_UP.catalog.clone(), Config::default()).unwrap();
    let (engine, position) = (tablebase.spawn(1).unwrap(), chess(ROOK));
    let poll_once_each = engine.call(async move |mut request| {
        request.wdl(&position).await?;
        thread::sleep(Duration::from_millis(2));
        let context = &mut Context::from_waker(Waker::noop());
        Ok((0..100).any(|_| pin!(request.wdl(&position)).poll(context).is_ready()))
    });
    assert!(poll_once_each.wait().unwrap());
}

#[test]
fn dropping_the_future_cancels_the_question() {
    let (disk, engine) = on_stalled_disk();
    drop(ask(&engine, &MADE_UP.cases[1]));
    {
        let future = pin!(ask(&engine, &MADE_UP.cases[0]).into_future());
        assert!(future.poll(&mut Context::from_waker(Waker::noop())).is_pending());
        wait_until(&engine, |device| device.queued > 0);
    }
    wait_until(&engine, |device| device.queued == 0);
    disk.stall(false);
    wait_until(&engine, |device| device.in_flight == 0);
    engine.shutdown();
    assert_eq!((disk.log().len(), engine.tablebase().statistics().requests), (1, 1));
}

#[test]
fn shutdown_finishes_what_is_under_way_and_refuses_the_rest() {
    let ((disk, engine), case) = (on_stalled_disk(), &MADE_UP.cases[0]);
    thread::scope(|scope| {
        let under_way = scope.spawn(|| ask(&engine, case).wait());
        wait_until(&engine, |device| device.in_flight > 0);
        let shutdown = scope.spawn(|| engine.shutdown());
        while engine.call(async |_| Ok(())).wait().is_ok() {
            thread::yield_now();
        }
        assert!(!shutdown.is_finished());
        disk.stall(false);
        assert_eq!(under_way.join().unwrap().unwrap(), case.answer);
    });
    assert!(matches!(ask(&engine, case).wait(), Err(ProbeError::ShutDown)));
    engine.shutdown();
}

#[test]
fn the_threads_end_with_the_last_handle() {
    thread_local!(static ALIVE: Cell<Option<mpsc::Sender<()>>> = const { Cell::new(None) });
    let (engine, (alive, all_ended)) = (on_files(Backend::Ring), mpsc::channel());
    for alive in [alive.clone(), alive] {
        let mark_thread = async move |_| {
            ALIVE.set(Some(alive));
            Ok(())
        };
        engine.call(mark_thread).wait().unwrap();
    }
    assert_eq!(all_ended.try_recv(), Err(mpsc::TryRecvError::Empty));
    drop(engine);
    let ended = all_ended.recv_timeout(Duration::from_secs(60));
    assert_eq!(ended, Err(mpsc::RecvTimeoutError::Disconnected));
}

#[test]
fn a_call_that_panics_leaves_the_engine_working() {
    let engine = on_files(Backend::Ring);
    for _ in 0..2 {
        assert!(engine.call::<()>(async |_| panic!("the caller's own bug")).wait().is_err());
    }
    assert_eq!(engine.wdl(&chess(ROOK)).wait().unwrap(), Wdl::Win);
}

#[test]
fn positions_beyond_the_tables_get_typed_errors() {
    let engine = on_files(Backend::Ring);
    let wdl = |fen| engine.wdl(&chess(fen)).wait();
    assert!(matches!(wdl("4k3/8/8/8/8/8/8/R3K3 w Q - 0 1"), Err(ProbeError::Castling)));
    assert!(matches!(wdl("4k3/pppp4/8/8/8/8/PPPP4/4K3 w - - 0 1"), Err(ProbeError::TooManyPieces)));
    assert!(matches!(wdl("4k3/p7/8/8/8/8/P7/4K3 w - - 0 1"), Err(ProbeError::MissingTable { .. })));
}

#[test]
fn a_position_may_have_more_moves_than_any_game() {
    let fen: Fen = "QQQQQQBk/Q6B/Q6Q/Q6Q/Q6Q/Q6Q/Q6Q/KQQQQQQQ w - - 0 1".parse().unwrap();
    let position: Result<Chess, _> = fen.into_position(CastlingMode::Standard);
    let position = position.or_else(PositionError::ignore_too_much_material).unwrap();
    let report = on_files(Backend::Ring).probe(&position, Scope::FULL).wait().unwrap();
    assert_eq!(report.moves.len(), position.legal_moves().len());
    assert!(report.moves.len() > 256 && report.lacks_table);
}

#[test]
fn senseless_settings_are_refused() {
    let refusal = |change: fn(&mut Config)| {
        Tablebase::new(MADE_UP.catalog.clone(), config(change)).unwrap_err().to_string()
    };
    for (message, cause) in [
        (refusal(|config| config.in_flight = 0), "reads in flight"),
        (refusal(|config| config.ring_depth = 0), "ring depth"),
        (refusal(|config| config.read_size_bytes = 12_288), "read size"),
        (refusal(|config| (config.io, config.direct) = (Backend::Mmap, true)), "memory maps"),
        (refusal(|config| config.block_cache_bytes = u64::MAX), "cache"),
    ] {
        assert!(message.contains(cause), "{message}");
    }
    let tablebase = Tablebase::new(MADE_UP.catalog.clone(), Config::default()).unwrap();
    assert!(matches!(tablebase.spawn(0), Err(SetupError::Config(_))));
}

#[test]
fn a_storage_that_panics_has_failed() {
    let disk = Disk::steady_but(|_| panic!("on purpose"));
    let engine = disk.tablebase(MADE_UP.catalog.clone(), Config::default()).spawn(1).unwrap();
    let error = ask(&engine, &MADE_UP.cases[0]).wait().unwrap_err();
    assert!(error.to_string().contains("the storage has panicked"), "{error}");
}
