//! Many requests at once against a hostile disk, with cancellations, reloads and engines that end.
//! They come in every class, under every order, and sometimes in crowds that must be thinned.
//!
//! A seed decides everything about a run. `SYZRING_SEED` sets the first one, which replays a
//! failure, and `SYZRING_FAULTS` how many faults each test injects before it is content.

use std::{
    cell::{Cell, RefCell},
    collections::BTreeMap,
    env, panic,
    rc::Rc,
    time::Duration,
};

use fastrand::Rng;
use syzring_engine::{Catalog, Config, LocalEngine, Order, ProbeError, Speculate, Tablebase};
use tokio::{
    task::LocalSet,
    time::{sleep, timeout},
};

use crate::{
    disk::{Access, Disk, Fault, SEEK},
    simulation::{after, allocated_bytes, simulate, spawn, together},
    tables::{Extras, MADE_UP, OFFICIAL, Tables, VARIANTS, config},
};

const DEFAULT_FAULTS: u64 = 4000;

/// Half of all questions are among so few, so that requests meet in the same reads.
const POPULAR_CASES: usize = 8;

/// A request may be refused only if more than this many have been under way together, not counting
/// batches. The engine's own threshold is higher.
const FEW_REQUESTS: u32 = 8;

/// By this time all look-ahead is stale, and every read that is not lost has ended.
const SETTLING: Duration = Duration::from_secs(600);

/// The faults that a disk admits to, or that do not touch the bytes.
const HONEST: &[Fault] =
    &[Fault::Short, Fault::Interrupted, Fault::Failed, Fault::Ended, Fault::Lost];

const ALL: &[Fault] = &[
    Fault::Short,
    Fault::Interrupted,
    Fault::Failed,
    Fault::Ended,
    Fault::Lost,
    Fault::Flipped,
    Fault::Misdirected,
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Injected(Fault),
    Right,
    Wrong,
    Unreadable,
    Corrupt,
    TimedOut,
    Refused,
    Cancelled,
    EngineEnded,
    ReadAhead,
    UsedAhead,
}

type Counts = BTreeMap<Event, u64>;

/// What a test throws at which tables.
#[derive(Clone, Copy)]
struct Trial {
    tables: &'static Tables,
    faults: &'static [Fault],
    checksums: bool,
}

/// One seed's world.
struct Run {
    tables: &'static Tables,
    faults: Vec<Fault>,
    checksums: bool,
    depth: usize,
    disk: Disk,
    tablebase: Tablebase,
    catalogs: [Catalog; 2],
    counts: RefCell<Counts>,
    /// Each question under way that is not of a batch holds a clone of this.
    singles: Rc<()>,
    most_singles: Cell<u32>,
}

fn random_config(random: &mut Rng) -> Config {
    config(|config| {
        config.block_cache_bytes = random.choice([0, 200 << 10, 1 << 20, 16 << 20]).unwrap();
        config.in_flight = random.choice([1, 2, 7, 32, 128]).unwrap();
        config.read_size_bytes = 8192 << random.u32(..5);
        config.speculate = *random.choice(Speculate::ALL).unwrap();
        config.sequential = random.u8(..16) == 0;
        config.order = *random.choice(Order::ALL).unwrap();
        config.look_ahead = random.choice([0, 1, 4, 16]).unwrap();
        config.max_wait = random.bool().then(|| SEEK * random.u32(..20));
    })
}

impl Run {
    fn new(trial: Trial, random: &mut Rng) -> Run {
        // Some kinds only: one that always came along could hide what another does.
        let faults: Vec<_> = trial.faults.iter().copied().filter(|_| random.bool()).collect();
        let (kinds, percent) = (faults.clone(), random.choice([2, 10, 30, 60, 90]).unwrap());
        let disk = Disk::new(random.u64(..), move |access, random| {
            let slowest = if access.is_fast() { 2 } else { 1 << random.u32(..7) };
            let fault = random.choice(&kinds).copied().filter(|_| random.u8(..100) < percent);
            // Each lost read blocks a place for good, so many would leave nothing else to see.
            let fault = fault.filter(|&fault| fault != Fault::Lost || random.u8(..8) == 0);
            (Duration::from_millis(random.u64(..slowest)), fault)
        });
        let Trial { tables, checksums, .. } = trial;
        let extras = |()| Extras { prefixes: random.bool(), checksums, copies: random.bool() };
        let catalogs = [(); 2].map(extras).map(|extras| tables.with(extras));
        let config = random_config(random);
        let depth = config.in_flight as usize;
        let tablebase = disk.tablebase(catalogs[0].clone(), config);
        let (counts, singles, most_singles) = Default::default();
        Run {
            tables,
            faults,
            checksums,
            depth,
            disk,
            tablebase,
            catalogs,
            counts,
            singles,
            most_singles,
        }
    }

    fn injects(&self, faults: &[Fault]) -> bool {
        faults.iter().any(|fault| self.faults.contains(fault))
    }

    fn corrupts(&self) -> bool {
        self.injects(&[Fault::Flipped, Fault::Misdirected])
    }

    fn is_deceived(&self) -> bool {
        self.corrupts() && !self.checksums
    }

    fn count(&self, event: Event) {
        *self.counts.borrow_mut().entry(event).or_default() += 1;
    }

    /// Asks one question, and accepts only an outcome that the faults explain.
    async fn ask(&self, engine: &LocalEngine, random: &mut Rng) {
        let among = if random.bool() { POPULAR_CASES } else { self.tables.cases.len() };
        let case = &self.tables.cases[random.usize(..among)];
        let has_deadline = self.injects(&[Fault::Lost]) || random.u8(..8) == 0;
        let single = (random.u8(..4) != 0).then(|| Rc::clone(&self.singles));
        self.most_singles.update(|most| most.max(Rc::strong_count(&self.singles) as u32 - 1));
        let mut request =
            if single.is_some() { engine.request() } else { engine.request().batch() };
        if has_deadline {
            request = request.deadline(after(SEEK * random.u32(..400)));
        }
        let patience = if random.u8(..6) == 0 { SEEK * random.u32(..20) } else { Duration::MAX };
        let may_fail = self.injects(&[Fault::Failed, Fault::Ended, Fault::Interrupted]);
        let may_be_refused = || single.is_some() && self.most_singles.get() > FEW_REQUESTS;
        self.count(match timeout(patience, case.question.ask(&mut request)).await {
            Err(_) => Event::Cancelled,
            Ok(Ok(answer)) if answer == case.answer => Event::Right,
            Ok(Ok(_)) if self.is_deceived() => Event::Wrong,
            Ok(Err(ProbeError::Corrupt { .. })) if self.corrupts() => Event::Corrupt,
            Ok(Err(ProbeError::Contradiction { .. })) if self.is_deceived() => Event::Corrupt,
            Ok(Err(ProbeError::Read { .. })) if may_fail => Event::Unreadable,
            Ok(Err(ProbeError::TimedOut)) if has_deadline => Event::TimedOut,
            Ok(Err(ProbeError::Overloaded)) if may_be_refused() => Event::Refused,
            Ok(outcome) => panic!("{case:?} gave {outcome:?} under {:?}", self.faults),
        });
    }

    /// Stands for a thread: its tasks, the reads that it has started among them, end with it.
    async fn worker(self: Rc<Run>, mut random: Rng) {
        sleep(SEEK * random.u32(..10)).await;
        let lifetime = if random.u8(..3) == 0 { SEEK * random.u32(..60) } else { Duration::MAX };
        if timeout(lifetime, LocalSet::new().run_until(self.serve(&mut random))).await.is_err() {
            self.count(Event::EngineEnded);
        }
    }

    /// Makes an engine for some clients, who may pause to think between their questions.
    async fn serve(self: &Rc<Run>, random: &mut Rng) {
        let engine = self.tablebase.local().unwrap();
        let clients = if random.u8(..16) == 0 { 80 } else { random.u32(1..10) };
        together((0..clients).map(|_| {
            let (run, engine, mut random) = (Rc::clone(self), engine.clone(), random.fork());
            async move {
                for _ in 0..random.u32(1..4) {
                    run.ask(&engine, &mut random).await;
                    sleep(SEEK * random.choice([0, 0, 3, 100]).unwrap()).await;
                }
            }
        }))
        .await;
    }

    /// The devices have nothing queued, and count just the reads that the disk still holds.
    fn assert_drained(&self) {
        for device in self.tablebase.statistics().devices {
            let lost = self.disk.in_flight()[device.device as usize] as u64;
            assert_eq!((device.in_flight, device.queued), (lost, 0), "nobody waits for these");
            assert!(lost == 0 || self.injects(&[Fault::Lost]), "it is still reading");
            let is_idle = self.tablebase.scrub_turn(device.device, Duration::ZERO).is_some();
            assert_eq!(is_idle, lost == 0, "somebody still counts as waiting");
        }
    }

    fn count_totals(&self) {
        let statistics = self.tablebase.statistics();
        let refusals: u64 = statistics.devices.iter().map(|device| device.refusals).sum();
        assert_eq!(refusals, self.counts.borrow().get(&Event::Refused).copied().unwrap_or(0));
        assert!(statistics.look_ahead_used <= statistics.look_ahead_segments);
        (0..statistics.look_ahead_segments).for_each(|_| self.count(Event::ReadAhead));
        (0..statistics.look_ahead_used).for_each(|_| self.count(Event::UsedAhead));
        self.disk.faults().into_iter().for_each(|fault| self.count(Event::Injected(fault)));
    }

    async fn play(self: &Rc<Run>, random: &mut Rng) {
        let (run, reload_after) = (Rc::clone(self), SEEK * random.u32(..200));
        let reload = spawn(async move {
            sleep(reload_after).await;
            run.tablebase.reload(run.catalogs[1].clone());
        });
        let workers =
            Vec::from_iter((0..random.u32(..4)).map(|_| Rc::clone(self).worker(random.fork())));
        // One engine outlives the others, since an engine's end would sweep up what it has leaked.
        let last_engine = async {
            tokio::join!(biased; self.serve(random), together(workers));
            reload.await.unwrap();
            sleep(SETTLING).await;
            self.assert_drained();
        };
        LocalSet::new().run_until(last_engine).await;
        self.assert_drained();
        assert_eq!(self.disk.in_flight(), [0, 0]);
        assert!(self.disk.most_in_flight() <= self.depth);
        self.count_totals();

        // No failure is remembered.
        self.disk.heal();
        if !self.is_deceived() {
            let engine = self.tablebase.local().unwrap();
            let case = &self.tables.cases[random.usize(..POPULAR_CASES)];
            case.check(&mut engine.request()).await;
        }
    }
}

impl Trial {
    fn run(self, seed: u64) -> (Counts, Vec<Access>) {
        let mut random = Rng::with_seed(seed);
        let run = Rc::new(Run::new(self, &mut random));
        simulate(run.play(&mut random));
        (run.counts.take(), run.disk.log())
    }

    /// Adds a run's events to `total`, and fails if it leaves memory behind.
    fn run_without_leaks(self, seed: u64, total: &mut Counts) {
        let mut leaked_bytes = || {
            let before = allocated_bytes();
            for (event, count) in self.run(seed).0 {
                *total.entry(event).or_default() += count;
            }
            allocated_bytes() - before
        };
        // Some memory is taken once and for all, but only a leak takes it twice.
        if leaked_bytes() > 0 {
            assert_eq!(leaked_bytes(), 0, "bytes were leaked");
        }
    }

    /// Runs seeds until enough faults have been injected, and each of `events` has happened.
    fn run_many(self, events: &[Event]) {
        let setting = |name, default| env::var(name).map_or(default, |text| text.parse().unwrap());
        let (first, enough) =
            (setting("SYZRING_SEED", 0), setting("SYZRING_FAULTS", DEFAULT_FAULTS));
        let (mut total, mut seed) = (Counts::new(), first);
        let injected = |total: &Counts| -> u64 {
            self.faults.iter().filter_map(|&fault| total.get(&Event::Injected(fault))).sum()
        };
        // Lost reads are the rarest, so by then every kind has had its turn.
        let events = [events, &[Event::Injected(Fault::Lost)]].concat();
        let unseen = |total: &Counts| events.iter().find(|event| !total.contains_key(event));
        while injected(&total) < enough || unseen(&total).is_some() {
            if let Some(event) = unseen(&total) {
                assert!(seed - first < 1000, "the simulation never gets to {event:?}: {total:?}");
            }
            let run = panic::AssertUnwindSafe(|| self.run_without_leaks(seed, &mut total));
            assert!(panic::catch_unwind(run).is_ok(), "replay this with SYZRING_SEED={seed}");
            seed += 1;
        }
        println!("seeds {first}..{seed}, {} faults: {total:?}", injected(&total));
    }
}

#[test]
fn an_honest_disk_gives_the_right_answer_or_an_error() {
    use Event::{Cancelled, EngineEnded, Refused, Right, TimedOut, Unreadable, UsedAhead};
    Trial { tables: &MADE_UP, faults: HONEST, checksums: false }.run_many(&[
        Right,
        Unreadable,
        TimedOut,
        Refused,
        Cancelled,
        EngineEnded,
        UsedAhead,
    ]);
}

#[test]
#[ignore = "needs official tables"]
fn official_an_honest_disk_gives_the_right_answer_or_an_error() {
    Trial { tables: &OFFICIAL, faults: HONEST, checksums: false }
        .run_many(&[Event::Right, Event::Unreadable]);
}

#[test]
#[ignore = "needs ../shared"]
fn shared_an_honest_disk_gives_the_right_answer_or_an_error_in_the_variants() {
    Trial { tables: &VARIANTS, faults: HONEST, checksums: false }
        .run_many(&[Event::Right, Event::Unreadable]);
}

#[test]
fn wrong_bytes_cause_no_panic_hang_or_leak() {
    Trial { tables: &MADE_UP, faults: ALL, checksums: false }.run_many(&[
        Event::Right,
        Event::Wrong,
        Event::Corrupt,
    ]);
}

#[test]
#[ignore = "needs official tables"]
fn official_wrong_bytes_cause_no_panic_hang_or_leak() {
    Trial { tables: &OFFICIAL, faults: ALL, checksums: false }.run_many(&[
        Event::Right,
        Event::Wrong,
        Event::Corrupt,
    ]);
}

#[test]
#[ignore = "needs ../shared"]
fn shared_wrong_bytes_cause_no_panic_hang_or_leak_in_the_variants() {
    Trial { tables: &VARIANTS, faults: ALL, checksums: false }.run_many(&[
        Event::Right,
        Event::Wrong,
        Event::Corrupt,
    ]);
}

#[test]
fn with_checksums_no_answer_is_wrong() {
    Trial { tables: &MADE_UP, faults: ALL, checksums: true }
        .run_many(&[Event::Right, Event::Corrupt]);
}

#[test]
#[ignore = "needs official tables"]
fn official_with_checksums_no_answer_is_wrong() {
    Trial { tables: &OFFICIAL, faults: ALL, checksums: true }
        .run_many(&[Event::Right, Event::Corrupt]);
}

#[test]
fn a_seed_replays_the_same_reads() {
    let trial = Trial { tables: &MADE_UP, faults: ALL, checksums: false };
    let runs: Vec<_> = (0..6).map(|seed| trial.run(seed)).collect();
    for (seed, run) in (0..).zip(&runs) {
        assert!(trial.run(seed) == *run, "seed {seed}");
    }
    assert!(runs.windows(2).all(|pair| pair[0].1 != pair[1].1), "other seeds give other reads");
}
