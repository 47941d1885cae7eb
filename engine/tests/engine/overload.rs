//! More work than a device can do: who is refused, and who still gets through.

use std::{cell::Cell, fs, rc::Rc, time::Duration};

use rustix::fs::{CWD, Mode, mkfifoat};
use syzring_engine::{Config, LocalEngine, ProbeError, Tablebase};
use tokio::{
    task::{JoinSet, yield_now},
    time::{Instant, sleep},
};

use crate::{
    admission::{check, engine, narrow, one_read, slow_device},
    disk::{Disk, SEEK},
    questions::{Kind, Question},
    simulation::{seeks, simulate, spawn, with_engine},
    tables::{MADE_UP, catalog_of, copy_of, forget_all},
};

/// Asks a question that cannot be answered, again and again, until it is refused. Returns the
/// requests that still wait.
async fn crowd_until_refused(engine: &LocalEngine, question: &Question) -> JoinSet<ProbeError> {
    let mut crowd = JoinSet::new();
    loop {
        assert!(crowd.len() < 20_000, "nothing bounds how many wait");
        let (question, mut request) = (question.clone(), engine.request());
        crowd.spawn_local(async move { question.ask(&mut request).await.unwrap_err() });
        yield_now().await;
        if let Some(error) = crowd.try_join_next() {
            assert!(matches!(error, Ok(ProbeError::Overloaded)), "{error:?}");
            return crowd;
        }
    }
}

#[test]
fn a_full_queue_refuses_cold_requests_and_recovers() {
    let disk = Disk::steady();
    simulate(async {
        let engine = engine(&disk, Config::default());
        let (cached, cold) = (one_read(0), one_read(1));
        cached.ask(&mut engine.request()).await.unwrap();

        disk.stall(true);
        let mut crowd = crowd_until_refused(&engine, &cold).await;
        assert_eq!(slow_device(engine.tablebase()).refusals, 1);
        cached.ask(&mut engine.request()).await.unwrap();

        crowd.shutdown().await;
        disk.stall(false);
        cold.ask(&mut engine.request()).await.unwrap();
    });
}

#[test]
fn the_requests_that_wait_for_a_file_to_open_are_bounded() {
    let folder = copy_of(MADE_UP.folder());
    let tablebase = Tablebase::new(catalog_of(folder.path()), Config::default()).unwrap();
    // To open a pipe is to wait until it has a writer.
    let pipe = folder.path().join("KRvK.rtbw");
    fs::remove_file(&pipe).unwrap();
    mkfifoat(CWD, &pipe, Mode::RWXU).unwrap();

    with_engine(&tablebase, async |engine| {
        let mut crowd = crowd_until_refused(&engine, &one_read(0)).await;
        assert!(crowd.len() > 16 && slow_device(&tablebase).reads == 0);
        // They no longer count once they have gone, or once the wait is over.
        crowd.shutdown().await;
        one_read(1).ask(&mut engine.request()).await.unwrap();

        let crowd = crowd_until_refused(&engine, &one_read(0)).await;
        let _writer = fs::File::options().read(true).write(true).open(&pipe).unwrap();
        for error in crowd.join_all().await {
            assert!(matches!(error, ProbeError::Read { .. } | ProbeError::Overloaded), "{error}");
        }
        one_read(2).ask(&mut engine.request()).await.unwrap();
    });
}

#[test]
fn those_who_are_admitted_wait_for_about_the_limit() {
    const LIMIT: Duration = Duration::from_millis(700);
    let longest_wait = |max_wait| {
        let (longest, refused) = (Rc::new(Cell::new(Duration::ZERO)), Rc::new(Cell::new(0)));
        simulate(async {
            let mut config = narrow(1);
            config.max_wait = max_wait;
            let engine = engine(&Disk::steady(), config);
            let mut arrivals = JoinSet::new();
            for _ in 0..300 {
                // So it shares no read with those before it.
                forget_all(engine.tablebase(), &MADE_UP.catalog);
                let (mut request, longest, refused) =
                    (engine.request(), longest.clone(), refused.clone());
                arrivals.spawn_local(async move {
                    let start = Instant::now();
                    match one_read(0).ask(&mut request).await {
                        Ok(_) => longest.set(longest.get().max(start.elapsed())),
                        Err(_) => refused.set(refused.get() + 1),
                    }
                });
                sleep(SEEK / 2).await;
            }
            arrivals.join_all().await;
            assert_eq!(slow_device(engine.tablebase()).refusals, refused.get());
        });
        longest.get()
    };
    let (limited, unlimited) = (longest_wait(Some(LIMIT)), longest_wait(None));
    assert!(
        limited.abs_diff(LIMIT) <= 2 * SEEK && unlimited > LIMIT * 3 / 2,
        "{limited:?}, {unlimited:?}"
    );
}

#[test]
fn a_request_is_neither_refused_nor_much_delayed_by_any_number_of_batches() {
    let cases = Vec::from_iter(MADE_UP.of_kind(Kind::FULL));
    let time_beside = |batches: usize| {
        simulate(async {
            let mut config = narrow(4);
            config.max_wait = Some(Duration::ZERO);
            let engine = engine(&Disk::steady(), config);
            for &other in cases[1..].iter().cycle().take(batches) {
                let mut request = engine.request().batch();
                spawn(async move { other.check(&mut request).await });
            }
            sleep(3 * SEEK).await;
            let time = seeks(check(&engine, cases[0])).await;
            assert_eq!(slow_device(engine.tablebase()).queued > 0, batches > 0);
            time
        })
    };
    let (alone, crowded) = (time_beside(0), time_beside(300));
    assert!(crowded <= 2 * alone, "{crowded} seeks, but {alone} alone");
}
