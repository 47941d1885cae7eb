//! Which reads start, and when: sharing, the bound on those in flight, age, and cancellation.

use std::{cell::RefCell, collections::HashSet, pin::pin, rc::Rc, sync::mpsc, time::Duration};

use syzring_engine::{Config, DeviceStatistics, LocalEngine, ProbeError, Speculate, Tablebase};
use syzring_syzygy::table::SEGMENT_BYTES;
use tokio::{
    task::LocalSet,
    time::{sleep, timeout},
};

use crate::{
    disk::{Access, Disk, Fault, SEEK},
    questions::{Case, Kind, Question},
    simulation::{after, eventually, seeks, simulate, spawn, together, with_engine},
    tables::{FAST_DEVICE, MADE_UP, SLOW_DEVICE, config},
};

/// Positions whose result takes one read: each has a tiny table of its own, and no capture.
const ONE_READ: [&str; 4] = [
    "7k/8/8/8/8/8/1R6/K7 b - - 0 1",
    "7k/8/8/8/8/2R5/1R6/K7 b - - 0 1",
    "7k/8/8/8/8/8/2Q5/K7 b - - 0 1",
    "7k/5r2/8/8/8/8/2Q5/K7 w - - 0 1",
];

pub fn one_read(number: usize) -> Question {
    Question::new(ONE_READ[number], Kind::Wdl)
}

/// A wide question and a long one.
fn large_cases() -> [&'static Case; 2] {
    [Kind::FULL, Kind::Mainline].map(|kind| MADE_UP.of_kind(kind).next().unwrap())
}

/// Few reads in flight, and no cache, so that every request reads.
pub fn narrow(in_flight: u32) -> Config {
    config(|config| {
        (config.in_flight, config.block_cache_bytes) = (in_flight, 0);
        config.speculate = Speculate::Never;
    })
}

pub fn engine(disk: &Disk, config: Config) -> LocalEngine {
    disk.tablebase(MADE_UP.catalog.clone(), config).local().unwrap()
}

pub fn check(engine: &LocalEngine, case: &'static Case) -> impl Future<Output = ()> + use<> {
    let mut request = engine.request();
    async move { case.check(&mut request).await }
}

pub fn slow_device(tablebase: &Tablebase) -> DeviceStatistics {
    tablebase.statistics().devices[0]
}

#[test]
fn requests_for_the_same_pages_share_their_reads() {
    for case in large_cases() {
        let reads = |requests: usize| {
            let disk = Disk::steady();
            simulate(async {
                let engine = engine(&disk, narrow(1024));
                together((0..requests).map(|_| check(&engine, case))).await;
            });
            disk.log().len()
        };
        let alone = reads(1);
        assert!(alone > 10, "{:?} is too small to tell", case.question);
        assert_eq!(reads(5), alone, "{:?}", case.question);
    }
}

#[test]
fn threads_that_want_one_cold_page_cause_one_read() {
    const THREADS: usize = 4;
    let disk = Disk::steady();
    disk.stall(true);
    let tablebase = disk.tablebase(MADE_UP.catalog.clone(), narrow(8));
    let (waiting, all_waiting) = mpsc::channel();
    std::thread::scope(|scope| {
        for _ in 0..THREADS {
            scope.spawn(|| {
                let ask = async |engine: LocalEngine| {
                    let (question, mut request) = (one_read(0), engine.request());
                    let announce = async { waiting.send(()).unwrap() };
                    tokio::join!(biased; question.ask(&mut request), announce).0.unwrap();
                    assert_eq!(request.cost().reads, 1);
                };
                with_engine(&tablebase, ask);
            });
        }
        all_waiting.iter().take(THREADS).for_each(drop);
        disk.stall(false);
    });
    assert_eq!(disk.log().len(), 1);
}

#[test]
fn racing_threads_read_no_segment_twice() {
    let disk = Disk::new(0, |_, _| (Duration::ZERO, None));
    let unmerged = config(|config| config.read_size_bytes = SEGMENT_BYTES as u32);
    let tablebase = disk.tablebase(MADE_UP.catalog.clone(), unmerged);
    // A thread that ended early would hand its reads in flight to another, to be done again.
    let all_done = tokio::sync::Barrier::new(3);
    let ask_all = async |engine: LocalEngine| {
        together(MADE_UP.cases.iter().map(|case| check(&engine, case))).await;
        all_done.wait().await;
    };
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| with_engine(&tablebase, ask_all));
        }
    });
    let mut seen = HashSet::new();
    for segment in disk.log().iter().flat_map(Access::segments) {
        assert!(seen.insert(segment.clone()), "{segment:?}");
    }
    assert!(seen.len() > 100, "only {} segments were read", seen.len());
}

#[test]
fn reads_in_flight_are_bounded_over_all_engines() {
    for in_flight in [1, 5, 24] {
        let disk = Disk::new(1, |_, random| (SEEK * random.u32(1..5), None));
        let tablebase = disk.tablebase(MADE_UP.catalog.clone(), narrow(in_flight));
        simulate(async {
            let engines = [(); 3].map(|()| tablebase.local().unwrap());
            let cases = engines.iter().cycle().zip(MADE_UP.of_kind(Kind::FULL));
            together(cases.map(|(engine, case)| check(engine, case))).await;
        });
        assert_eq!(disk.most_in_flight(), in_flight as usize);
    }
}

#[test]
fn requests_are_served_in_the_order_they_came() {
    for order in [[0, 1, 2, 3], [3, 2, 1, 0], [2, 0, 3, 1]] {
        let ended = Rc::new(RefCell::new(Vec::new()));
        simulate(async {
            let engine = engine(&Disk::steady(), narrow(1));
            together(order.map(|number| {
                let (mut request, ended) = (engine.request(), Rc::clone(&ended));
                async move {
                    one_read(number).ask(&mut request).await.unwrap();
                    ended.borrow_mut().push(number);
                }
            }))
            .await;
        });
        assert_eq!(*ended.borrow(), order);
    }
}

#[test]
fn later_reads_of_an_old_request_overtake_those_of_newer_ones() {
    let [old, _] = large_cases();
    let time_among = |newer: usize| {
        simulate(async {
            let mut config = narrow(1);
            config.order = "age".parse().unwrap();
            let engine = engine(&Disk::steady(), config);
            let old = spawn(seeks(check(&engine, old)));
            let newer = MADE_UP.of_kind(Kind::FULL).skip(1).take(newer);
            let all = seeks(together(newer.map(|case| check(&engine, case)))).await;
            (old.await.unwrap(), all)
        })
    };
    let ((alone, _), (crowded, all)) = (time_among(0), time_among(usize::MAX));
    // Whenever it has nothing in line, one read of another request slips in.
    assert!(crowded <= alone + 8, "{crowded} seeks, but {alone} alone");
    assert!(all > 2 * crowded, "the crowd took only {all} seeks");
}

#[test]
fn a_stream_of_small_requests_starves_no_large_one() {
    for case in large_cases() {
        let time_among = |clients: usize| {
            simulate(async {
                let engine = engine(&Disk::steady(), narrow(1));
                for number in 0..clients {
                    let (engine, question) = (engine.clone(), one_read(number));
                    spawn(async move {
                        loop {
                            let mut request = engine.request();
                            question.ask(&mut request).await.unwrap();
                            assert_eq!(request.cost().reads, 1, "{question:?}");
                        }
                    });
                }
                sleep(10 * SEEK).await;
                seeks(check(&engine, case)).await
            })
        };
        let (alone, crowded) = (time_among(0), time_among(ONE_READ.len()));
        let fair_share = alone..=alone * (1 + ONE_READ.len() as u32);
        assert!(
            crowded != alone && fair_share.contains(&crowded),
            "{crowded} seeks, but {alone} alone"
        );
    }
}

#[test]
fn a_long_mainline_holds_up_a_newer_request_for_one_move() {
    let [_, mainline] = large_cases();
    simulate(async {
        let engine = engine(&Disk::steady(), narrow(1));
        let mainline = spawn(seeks(check(&engine, mainline)));
        let mut longest = 0;
        while !mainline.is_finished() {
            let small = async { drop(one_read(1).ask(&mut engine.request()).await.unwrap()) };
            longest = longest.max(seeks(small).await);
        }
        let whole = mainline.await.unwrap();
        assert!(8 * longest < whole, "waited {longest} of {whole} seeks");
    });
}

/// Lets a request run until reads are waiting behind the ones in flight.
async fn until_reads_queue(tablebase: &Tablebase) {
    while slow_device(tablebase).queued < 4 {
        sleep(SEEK).await;
    }
}

#[test]
fn unsent_reads_are_dropped_with_their_request() {
    for case in large_cases() {
        let disk = Disk::steady();
        simulate(async {
            let engine = engine(&disk, narrow(2));
            let request = spawn(check(&engine, case));
            until_reads_queue(engine.tablebase()).await;
            request.abort();
            assert!(request.await.unwrap_err().is_cancelled());
            let device = slow_device(engine.tablebase());
            assert_eq!((device.queued, device.in_flight), (0, 2));

            sleep(100 * SEEK).await;
            assert_eq!(disk.log().len() as u64, device.reads + 2);
            assert_eq!(slow_device(engine.tablebase()).in_flight, 0);
        });
    }
}

#[test]
fn a_read_stays_while_anybody_waits_for_it() {
    for case in large_cases() {
        simulate(async {
            let engine = engine(&Disk::steady(), narrow(2));
            let [leaves, stays] = [(); 2].map(|()| spawn(check(&engine, case)));
            until_reads_queue(engine.tablebase()).await;
            leaves.abort();
            stays.await.unwrap();
        });
    }
}

#[test]
fn reads_of_an_engine_that_ends_pass_to_another() {
    let [case, _] = large_cases();
    let tablebase = Disk::steady().tablebase(MADE_UP.catalog.clone(), narrow(2));
    simulate(async {
        let thread = LocalSet::new();
        let first = async { check(&tablebase.local().unwrap(), case).await };
        timeout(SEEK / 4, thread.run_until(first)).await.unwrap_err();
        let heir = spawn(check(&tablebase.local().unwrap(), case));
        sleep(10 * SEEK).await;
        assert_eq!(slow_device(&tablebase).reads, 0, "the reads are the first engine's");
        drop(thread);
        heir.await.unwrap();
    });
}

#[test]
fn a_stuck_device_costs_only_its_own_requests() {
    let mut catalog = MADE_UP.catalog.clone();
    catalog
        .assign_devices(|path| if path.ends_with("KQvK.rtbw") { FAST_DEVICE } else { SLOW_DEVICE });
    let disk = Disk::steady_but(|access| access.is_of("KRPvKR").then_some(Fault::Lost));
    let stuck = Question::new("7k/6r1/8/8/8/2R5/1P6/K7 w - - 0 1", Kind::Wdl);
    let (elsewhere, cached) = (one_read(2), one_read(0));
    let tablebase = disk.tablebase(catalog, config(|config| config.in_flight = 1));
    simulate(async {
        let engine = tablebase.local().unwrap();
        let time_of = async |question: &Question| {
            seeks(async { drop(question.ask(&mut engine.request()).await.unwrap()) }).await
        };
        assert_eq!(time_of(&cached).await, 1);

        let mut request = engine.request().deadline(after(500 * SEEK));
        let stuck = spawn(seeks(async move {
            assert!(matches!(stuck.ask(&mut request).await, Err(ProbeError::TimedOut)));
        }));
        sleep(100 * SEEK).await;
        assert_eq!(slow_device(&tablebase).in_flight, 1);

        assert_eq!((time_of(&cached).await, time_of(&elsewhere).await), (0, 1));
        assert_eq!(stuck.await.unwrap(), 500);
        assert_eq!(slow_device(&tablebase).queued, 0);
    });
}

#[test]
fn a_request_that_has_expired_starts_no_read() {
    let [case, _] = large_cases();
    let disk = Disk::steady();
    simulate(async {
        let engine = engine(&disk, narrow(1));
        let outcome = case.attempt(&mut engine.request().deadline(after(Duration::ZERO))).await;
        assert!(matches!(outcome, Err(ProbeError::TimedOut)), "{outcome:?}");
        sleep(10 * SEEK).await;
        assert_eq!(disk.log().len(), 0);

        // This one is not polled when its time is up, as on a busy thread, and so cannot withdraw.
        let mut request = engine.request().deadline(after(SEEK * 9 / 2));
        let mut question = pin!(case.attempt(&mut request));
        timeout(SEEK * 17 / 4, &mut question).await.unwrap_err();
        assert!(slow_device(engine.tablebase()).queued > 0);
        sleep(100 * SEEK).await;
        assert_eq!((disk.log().len(), slow_device(engine.tablebase()).queued), (5, 0));
        assert!(matches!(question.await, Err(ProbeError::TimedOut)));
    });
}

#[test]
fn each_read_is_made_on_the_thread_that_wants_it() {
    const READS_EACH: usize = 10;
    let (report, reads) = mpsc::channel();
    let disk = Disk::new(0, move |access, _| {
        report.send((access.path.clone(), std::thread::current().id())).unwrap();
        (Duration::ZERO, None)
    });
    disk.stall(true);
    let tablebase = disk.tablebase(MADE_UP.catalog.clone(), narrow(1));
    let ask = async |engine: LocalEngine, number| {
        for _ in 0..READS_EACH {
            one_read(number).ask(&mut engine.request()).await.unwrap();
        }
    };
    std::thread::scope(|scope| {
        for number in 0..ONE_READ.len() {
            let (tablebase, ask) = (&tablebase, &ask);
            scope.spawn(move || with_engine(tablebase, async |engine| ask(engine, number).await));
        }
        // From now on the one place comes free on one thread, and is wanted by another.
        let all_wait = || slow_device(&tablebase).queued as usize == ONE_READ.len() - 1;
        with_engine(&tablebase, async |_| eventually(all_wait).await);
        disk.stall(false);
    });
    let reads = Vec::from_iter(reads.try_iter());
    assert_eq!(reads.len(), READS_EACH * ONE_READ.len());
    let threads: HashSet<_> = reads.iter().map(|(_, thread)| thread).collect();
    assert_eq!([threads.len(), HashSet::<_>::from_iter(&reads).len()], [ONE_READ.len(); 2]);
}
