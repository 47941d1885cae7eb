//! How a request's time is split between the queue and the disk.

use std::{sync::Arc, time::Duration};

use syzring_engine::{Delay, LocalEngine, Timeline};
use tokio::{
    task::JoinHandle,
    time::{sleep, timeout},
};

use crate::{
    admission::{engine, narrow, one_read, slow_device},
    disk::{Disk, SEEK},
    questions::{Kind, Question},
    simulation::{after, simulate, spawn},
    tables::{MADE_UP, config},
};

const FOREVER: Duration = Duration::from_secs(3600);

/// Asks a question, and drops it after `patience`. The task gives its duration and its delay.
fn ask(
    engine: &LocalEngine,
    question: Question,
    patience: Duration,
) -> JoinHandle<(Duration, Delay)> {
    let (mut request, start) = (engine.request().timed(Arc::default), after(Duration::ZERO));
    spawn(async move {
        let _ = timeout(patience, question.ask(&mut request)).await;
        let end = after(Duration::ZERO);
        (end - start, request.timeline().unwrap().delay(start..end).unwrap())
    })
}

async fn split(task: JoinHandle<(Duration, Delay)>) -> [Duration; 2] {
    let (_, delay) = task.await.unwrap();
    [delay.queue, delay.disk]
}

#[test]
fn waiting_behind_others_is_queue_time_and_a_shared_read_counts_from_joining_it() {
    simulate(async {
        let engine = engine(&Disk::steady(), narrow(1));
        let [first, second, third] = [0, 1, 2].map(|it| ask(&engine, one_read(it), FOREVER));
        sleep(SEEK / 2).await;
        let [joins_first, joins_third] = [0, 2].map(|it| ask(&engine, one_read(it), FOREVER));

        let (_, delay) = first.await.unwrap();
        assert_eq!([delay.queue, delay.disk], [Duration::ZERO, SEEK]);
        assert_eq!(delay.device, slow_device(engine.tablebase()).device);
        assert_eq!(Vec::from_iter(delay.tables.iter().map(ToString::to_string)), ["KRvK.rtbw"]);
        assert_eq!(split(second).await, [SEEK, SEEK]);
        assert_eq!(split(third).await, [2 * SEEK, SEEK]);
        assert_eq!(split(joins_first).await, [Duration::ZERO, SEEK / 2]);
        assert_eq!(split(joins_third).await, [3 * SEEK / 2, SEEK]);
    });
}

#[test]
fn a_dropped_request_tells_where_it_was_stuck() {
    simulate(async {
        let disk = Disk::steady();
        let engine = engine(&disk, narrow(1));
        let patience = 100 * SEEK;
        let [_, hung, behind] = [0, 1, 2].map(|it| ask(&engine, one_read(it), patience));
        sleep(SEEK / 2).await;
        disk.stall(true);
        assert_eq!(split(hung).await, [SEEK, patience - SEEK]);
        assert_eq!(split(behind).await, [patience, Duration::ZERO]);
    });
}

#[test]
fn overlapping_reads_add_up_to_the_duration() {
    for kind in [Kind::FULL, Kind::Mainline] {
        let question = || MADE_UP.of_kind(kind).next().unwrap().question.clone();
        let run = |disk: Disk, config| {
            simulate(async { ask(&engine(&disk, config), question(), FOREVER).await.unwrap() })
        };
        let (duration, wide) = run(Disk::steady(), narrow(1024));
        assert_eq!((wide.queue, wide.disk), (Duration::ZERO, duration));
        let (duration, single) = run(Disk::steady(), narrow(1));
        assert!(single.queue > Duration::ZERO && single.queue + single.disk == duration);

        for seed in 0..10 {
            let disk = Disk::new(seed, |_, random| (SEEK * random.u32(1..9), None));
            let (duration, delay) = run(disk, config(|config| config.in_flight = 32));
            assert_eq!(delay.queue + delay.disk, duration, "seed {seed}");
        }
    }
}

#[test]
fn a_request_from_memory_needs_no_timeline() {
    simulate(async {
        let engine = engine(&Disk::steady(), config(|_| ()));
        one_read(0).ask(&mut engine.request()).await.unwrap();
        one_read(0).ask(&mut engine.request().timed(|| unreachable!())).await.unwrap();
    });
}

#[test]
fn a_read_counts_before_its_news_is_taken() {
    simulate(async {
        let engine = engine(&Disk::steady(), narrow(1));
        let (timeline, start) = (Arc::<Timeline>::default(), after(Duration::ZERO));
        let shared = Arc::clone(&timeline);
        let (mut request, question) = (engine.request().timed(|| shared), one_read(0));
        let mut asking = Box::pin(question.ask(&mut request));
        timeout(SEEK / 2, &mut asking).await.err().unwrap();
        sleep(SEEK).await;

        let split = || timeline.delay(start..start + SEEK).map(|it| [it.queue, it.disk]);
        assert_eq!(split(), Some([Duration::ZERO, SEEK]));
        drop(asking);
        assert_eq!(split(), Some([Duration::ZERO, SEEK]));
    });
}
