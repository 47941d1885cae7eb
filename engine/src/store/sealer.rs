//! The thread that gives a device's tables their passes, one read at a time.
//!
//! It runs only while it has work. Before each read it takes a turn from the device's scheduler, and
//! after each chunk it chooses its table afresh. A table that it leaves keeps its journal.

use std::{
    cmp::Reverse,
    fs, io,
    sync::{Arc, Weak, atomic::Ordering::Relaxed},
    thread,
    time::{Duration, Instant},
};

use super::{Basis, Condemned, Device, Store, Table, trust};
use crate::{
    catalog::Version,
    error::ProbeError,
    table::seal,
    verify::{Sealing, first_difference, open_uncached},
};

/// A read has this size for each second since the device's last request, up to a whole chunk. A request
/// that arrives during one has to wait for it, so while requests come it takes less time than a seek.
const READ_BYTES: usize = 512 << 10;

/// How often a busy device is asked for a turn, and how often a pass that has failed is looked at.
const POLL_BUSY: Duration = Duration::from_millis(5);
const POLL_RESTING: Duration = Duration::from_secs(1);

/// Seals that cannot be written are held in memory, up to about this much. It is enough for all
/// tables of 6 pieces.
const HELD_BYTES: u64 = 256 << 20;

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

/// A pass that is under way.
struct Job {
    table: Arc<Table>,
    sealing: Sealing,
    version: Version,
    /// The seal that the table has, if it is read because it is under suspicion.
    old_seal: Option<Basis>,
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

    /// The table to read next: suspects, small tables, and then the most asked. To prevail over the
    /// `current` one takes twice its lookups, or else a suspicion if its work would be lost.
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
            let size = Reverse((trust.name.pieces(), trust.listed.table.bytes));
            Some((errand.urgency, stays, trust.is_small(), asked, job.is_some(), size))
        };
        let here = tables.all().filter(|table| Arc::ptr_eq(&table.file.device, device));
        let ranked = here.filter_map(|table| Some((rank(table)?, table)));
        let best = ranked.max_by_key(|&(rank, _)| rank).map(|(_, table)| Arc::clone(table));
        best.map_or(choice, Choice::Table)
    }

    /// Begins a table's pass, unless its seal is at hand and is not in doubt.
    fn begin(&self, table: &Arc<Table>, is_suspect: bool) -> io::Result<Option<Job>> {
        let (trust, file) = (&table.trust, open_uncached(&table.file.listing.path)?);
        let version = trust.version_of(&file)?;
        let mut sealing = Sealing::new(trust.name, file, version.bytes)?;
        let known = self.known_basis(trust, version, &sealing.subject())?;
        if let Some(basis) = known.clone().filter(|_| !is_suspect) {
            self.adopt(table, basis, version);
            return Ok(None);
        }
        if !trust.is_small() {
            let key = trust::key(trust.name, version);
            match self.in_seal_folder(|folder| folder.journal(trust.name, version.bytes, key)) {
                Some(journal) => sealing.resume(journal),
                None if is_suspect || self.can_hold(seal::file_bytes(version.bytes)) => {}
                None => return Err(io::Error::other("there is no room for its checksums")),
            }
            let (path, offset) = (table.file.listing.path.display(), sealing.offset());
            tracing::debug!("verifying {path} from offset {offset}");
        }
        let old_seal = trust.basis().filter(|basis| basis.is_sealed()).cloned().or(known);
        Ok(Some(Job { table: Arc::clone(table), sealing, version, old_seal }))
    }

    fn can_hold(&self, bytes: u64) -> bool {
        let held = |table: &Arc<Table>| match table.trust.basis() {
            Some(Basis::Held(seal)) => seal.len() as u64,
            _ => 0,
        };
        self.tables.get().all().map(held).sum::<u64>() + bytes <= HELD_BYTES
    }

    /// Acts on the outcome of a pass.
    fn conclude(&self, Job { table, mut sealing, version, old_seal }: Job) -> io::Result<()> {
        let (trust, (seal, is_intact)) = (&table.trust, sealing.finish());
        // Whether the old seal is sound, and if so whether it agrees with the bytes.
        let agrees = match &old_seal {
            Some(Basis::Held(old)) => Some(**old == seal),
            Some(Basis::Pages(file)) if file.listing.is_remote() => Some(false),
            Some(Basis::Pages(file)) => (fs::read(&file.listing.path).ok())
                .filter(|old| seal::are_pages_of(&sealing.subject(), old))
                .map(|old| old == seal),
            _ => None,
        };
        let path = table.file.listing.path.display();
        if !is_intact {
            // A seal that agrees with damaged bytes was made on trust, and does not show the bad ones.
            let Some(old_seal) = old_seal.filter(|_| agrees == Some(false)) else {
                return Err(self.condemn(trust, version, sealing.file()));
            };
            tracing::error!("{path} is damaged, and gives errors where it differs from its seal");
            self.note_misled(&table, &Arc::new(Condemned::at_end(version.bytes, trust::INTACT)));
            if !trust.is_sealed() {
                self.adopt(&table, old_seal, version);
            }
        } else if !trust.is_sealed() || (agrees != Some(true) && trust.listed.checksums.is_none()) {
            if trust.errand.lock().urgency.is_some() {
                self.check_prefix(&table)?;
            }
            self.adopt(&table, self.keep_seal(trust, seal), version);
            if !trust.is_small() {
                tracing::info!("{path} is intact, and now sealed");
            }
        } else {
            tracing::debug!("{path} is intact, and keeps its seal");
        }
        Ok(())
    }

    /// Finds out whether the prefix file has misled the answers from an intact table. From now on the
    /// seal will show that.
    fn check_prefix(&self, table: &Table) -> io::Result<()> {
        let header = table.header.get().filter(|header| header.is_unchecked);
        if let Some((prefix, header)) = table.prefix.as_ref().zip(header)
            && header.prefix_bytes > 0
            && let [copy, original] =
                [prefix, &table.file].map(|it| fs::File::open(&it.listing.path))
            && let Some(offset) = first_difference(&copy?, &original?, header.prefix_bytes)?
        {
            let (path, expected) =
                (Arc::clone(&prefix.listing.path), "a prefix equal to its table");
            self.damage.record(&path, offset, expected);
            let error = ProbeError::Corrupt { table: table.name, path, offset, expected };
            self.misled.lock().get_or_insert(error);
        }
        Ok(())
    }

    fn adopt(&self, table: &Arc<Table>, basis: Basis, version: Version) {
        if !table.trust.settle_on(basis.clone(), Some(version)) {
            self.renew(table, |trust| _ = trust.settle_on(basis, Some(version)));
        }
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
        table.trust.errand.lock().urgency = None;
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
    // Behind other reads, only a large one makes headway.
    let seconds = turn.unneeded_for.as_secs().clamp(if is_urgent { 8 } else { 1 }, 32);
    let bytes = seconds as usize * READ_BYTES;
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
        ended => store.end_errand(&table, ended.map(drop)),
    }
    Some(Duration::ZERO)
}
