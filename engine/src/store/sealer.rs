//! The thread that gives a device's tables their passes, one read at a time.
//!
//! It runs only while it has work. Before each read it takes a turn from the device's scheduler, and
//! after each chunk it chooses its table afresh. A table that it leaves keeps its journal.

use std::{
    io,
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use syzring_files::popularity::popularity;

use super::{Device, Store, Table, job::Job};

/// An urgent read does not wait for an idle device, and behind other reads only a large one makes headway.
const LEAST_URGENT_BYTES: usize = 4 << 20;

/// How often a busy device is asked for a turn, and how often a pass that has failed is looked at.
const POLL_BUSY: Duration = Duration::from_millis(5);
const POLL_RESTING: Duration = Duration::from_secs(1);

/// How long sealing steps aside for others on an array. A RAID check and a pass would pull the heads
/// to and fro between them, and take far longer together than one after the other.
const POLL_SHARED: Duration = Duration::from_millis(100);

/// How soon a table is to be read, whatever is known of it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    WhenIdle,
    AtOnce,
}

/// What the sealer has to do for one table.
#[derive(Default)]
pub struct Errand {
    pub urgency: Option<Urgency>,
    /// Whether a suspicion has been raised before. A second one would only find the same.
    pub was_suspected: bool,
    failures: u32,
    rests_until: Option<Instant>,
}

/// Whether a device has a sealer, and whether there is news for it.
#[derive(Default)]
pub struct SealerState {
    is_running: bool,
    has_news: bool,
}

enum Choice {
    Table(Arc<Table>),
    /// All that are left have failed lately.
    Later,
    Nothing,
}

impl Store {
    /// See [`Tablebase::seal_when_idle`](crate::Tablebase::seal_when_idle).
    pub fn seal_when_idle(self: &Arc<Self>) {
        if self.opener.is_some() && !self.config.trust {
            self.seals_when_idle.store(true, Relaxed);
            let local = self.devices().into_iter().filter(|device| device.host.is_none());
            local.for_each(|device| _ = self.wake_sealer(&device));
        }
    }

    /// Has a device's sealer look at its tables again, and starts it if it is not running. Returns
    /// false if no thread can be started.
    pub(super) fn wake_sealer(self: &Arc<Self>, device: &Arc<Device>) -> bool {
        let mut state = device.sealer.lock();
        state.has_news = true;
        if !state.is_running {
            let (store, device) = (Arc::downgrade(self), Arc::clone(device));
            let thread = thread::Builder::new().name("syzring-seal".into());
            state.is_running = thread.spawn(move || run(&store, &device)).is_ok();
        }
        state.is_running
    }

    /// The table to read next: suspects, small tables, the most asked, and then the most popular for
    /// its size. To prevail over the `current` one takes twice its lookups, or else a suspicion if its
    /// work would be lost.
    fn choose(&self, device: &Arc<Device>, current: Option<&Job>) -> Choice {
        let (tables, now, mut choice) = (self.tables.get(), Instant::now(), Choice::Nothing);
        let mut rank = |table: &Arc<Table>| {
            let (trust, errand) = (&table.trust, table.trust.errand.lock());
            let is_open = trust.is_unchecked() || (trust.basis().is_none() && !trust.is_damaged());
            let is_due = self.seals_when_idle.load(Relaxed) && is_open;
            if !self.is_local(&trust.listed.table) || (errand.urgency.is_none() && !is_due) {
                return None;
            } else if errand.urgency.is_none() && errand.rests_until.is_some_and(|end| now < end) {
                choice = Choice::Later;
                return None;
            }
            let job = current.filter(|job| Arc::ptr_eq(&job.table, table));
            let stays = job.is_some_and(|job| !job.sealing.has_journal());
            let asked = table.asked.load(Relaxed) << u32::from(job.is_some());
            let games = popularity(trust.name.variant, trust.name.material);
            // The bits of a positive float sort as it does.
            let worth = (games / trust.listed.table.bytes as f64).to_bits();
            Some((errand.urgency, stays, trust.is_small(), asked, job.is_some(), worth))
        };
        let here = tables.all().filter(|table| Arc::ptr_eq(&table.file.device, device));
        let ranked = here.filter_map(|table| Some((rank(table)?, table)));
        let best = ranked.max_by_key(|&(rank, _)| rank).map(|(_, table)| Arc::clone(table));
        best.map_or(choice, Choice::Table)
    }

    /// Ends a table's errand. One that could not be read is tried again, after twice as long each time.
    fn end_errand(&self, table: &Arc<Table>, outcome: io::Result<()>) {
        if let Err(error) = outcome.map_err(Arc::new) {
            if table.trust.is_damaged() || table.trust.errand.lock().urgency.is_some() {
                self.note_misled(table, &error);
            }
            if table.trust.is_damaged() {
                self.withdraw(table);
            } else {
                let mut errand = table.trust.errand.lock();
                errand.failures += 1;
                let rest = Duration::from_secs(1 << errand.failures.min(16));
                errand.rests_until = Some(Instant::now() + rest);
                if errand.failures == 1 {
                    tracing::warn!("cannot verify {}: {error}", table.file.listing.path.display());
                }
            }
        }
    }
}

/// The thread holds on to the store only during a step, so it ends when its tablebase has.
fn run(store: &Weak<Store>, device: &Arc<Device>) {
    let (mut chosen, mut job) = (None, None);
    while let Some(store) = store.upgrade() {
        let pause = step(&store, device, &mut chosen, &mut job);
        drop(store);
        match pause {
            Some(pause) => thread::sleep(pause),
            None => return,
        }
    }
}

/// Makes at most one read. Returns how long to pause, or `None` if the thread is to end.
fn step(
    store: &Store,
    device: &Arc<Device>,
    chosen: &mut Option<Arc<Table>>,
    job: &mut Option<Job>,
) -> Option<Duration> {
    let has_news = std::mem::take(&mut device.sealer.lock().has_news);
    let choice = match chosen.take().filter(|_| !has_news) {
        Some(table) => Choice::Table(table),
        None => store.choose(device, job.as_ref()),
    };
    job.take_if(|job| !matches!(&choice, Choice::Table(table) if Arc::ptr_eq(table, &job.table)));
    let table = match choice {
        Choice::Table(table) => table,
        Choice::Later => return Some(POLL_RESTING),
        Choice::Nothing => {
            let mut state = device.sealer.lock();
            state.is_running = state.has_news;
            return state.is_running.then_some(Duration::ZERO);
        }
    };

    let urgency = table.trust.errand.lock().urgency;
    let is_urgent = urgency == Some(Urgency::AtOnce);
    let Some(turn) = device.scrub_turn(if is_urgent { Duration::MAX } else { Duration::ZERO })
    else {
        *chosen = Some(table);
        return Some(POLL_BUSY);
    };
    // We have nothing in flight, so whatever the disks are doing is somebody else's.
    if !is_urgent && device.disks.is_busy_array() {
        *chosen = Some(table);
        return Some(POLL_SHARED);
    }
    let bytes = turn.sealing_bytes().max(if is_urgent { LEAST_URGENT_BYTES } else { 0 });
    let outcome = match job.take() {
        None => store.begin(&table, urgency.is_some()),
        Some(mut job) => match job.sealing.advance(bytes, turn) {
            Ok(true) if job.sealing.is_done() => store.conclude(job).map(|()| None),
            Ok(has_ended_chunk) => {
                *chosen = (!has_ended_chunk).then(|| Arc::clone(&table));
                Ok(Some(job))
            }
            Err(error) => Err(error),
        },
    };
    match outcome {
        Ok(Some(next)) => *job = Some(next),
        ended => {
            store.end_errand(&table, ended.map(drop));
            // A suspicion that has come up during this step has yet to be looked into.
            table.trust.errand.lock().urgency.take_if(|_| urgency.is_some());
        }
    }
    Some(Duration::ZERO)
}
