//! How many batches may run at once, and the memory that all of them together may hold.
//!
//! A batch is charged for the memory that it holds now, which is little until its body has come.
//! One HTTP/2 connection can carry hundreds of batches, so half of the memory is kept for
//! connections that have only one.
//!
//! A batch keeps its place only while its client keeps up. When there is no room for another, the
//! connection whose client has been behind for longest is closed, on whichever worker it is.

use std::{
    collections::BTreeMap,
    mem,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    task::Waker,
    time::{Duration, Instant},
};

use parking_lot::Mutex;

use super::failure::Failure;

/// About ten of the largest batches. With little memory they get less: a sixth of what it has beyond
/// [`SMALL_BYTES`], which is what the process and the largest default caches leave of it.
const TOTAL_BYTES: usize = 512 << 20;
const SMALL_BYTES: u64 = 48 << 20;

/// What a batch holds while it waits for its body: its request and its task.
const WAITING_BYTES: usize = 8 << 10;

/// What a batch holds in addition once it runs: positions under way, a compressor, unsent pieces.
const RUNNING_BYTES: usize = 1 << 20;

/// A client is behind once it has kept its batch waiting for this long.
const GRACE: Duration = Duration::from_secs(1);

/// It earns that time back by sending or reading: this much for as many bytes as its batch holds.
/// So a trickle keeps no place, and the more memory a batch holds, the faster its client must be.
const TURNOVER: Duration = Duration::from_secs(60);

const FULL: Failure = Failure::Unavailable("too many batches are under way");

pub struct Budget(Arc<Totals>);

#[derive(Default)]
struct Totals {
    bytes: AtomicUsize,
    crowded_bytes: AtomicUsize,
    running: AtomicUsize,
    max_running: usize,
    max_bytes: usize,
    next_serial: AtomicU64,
    waiting: Mutex<Waiting>,
}

/// The shares of the batches that wait for their clients, by the time from which those are behind,
/// and by serial number.
type Waiting = BTreeMap<(Instant, u64), (Share, Weak<Connection>)>;

/// What one batch has added to the totals.
#[derive(Default)]
struct Share {
    bytes: usize,
    /// Those that it has added while its connection had other batches.
    crowded_bytes: usize,
    is_running: bool,
}

/// Counts the batches on one connection: each of them holds a clone.
#[derive(Clone)]
pub struct ConnectionBatches(Arc<Connection>);

struct Connection {
    task: Waker,
    is_evicted: AtomicBool,
}

impl ConnectionBatches {
    /// The connection's `task` is woken if it is evicted.
    pub fn new(task: Waker) -> ConnectionBatches {
        ConnectionBatches(Arc::new(Connection { task, is_evicted: AtomicBool::new(false) }))
    }

    /// Whether the connection must close, because a batch of it has lost its share.
    pub fn is_evicted(&self) -> bool {
        self.0.is_evicted.load(Relaxed)
    }
}

/// One batch's share, which it gives back when dropped.
pub struct Reservation {
    totals: Arc<Totals>,
    connection: ConnectionBatches,
    serial: u64,
    share: Share,
    grace_left: Duration,
    /// This is set while the share is in [`Totals::waiting`].
    behind_from: Option<Instant>,
}

impl Budget {
    pub fn new(max_running: usize, memory_bytes: u64) -> Budget {
        let max_bytes = ((memory_bytes.saturating_sub(SMALL_BYTES) / 6) as usize)
            .clamp(2 * RUNNING_BYTES, TOTAL_BYTES);
        Budget(Arc::new(Totals { max_running, max_bytes, ..Totals::default() }))
    }

    pub fn allows_any(&self) -> bool {
        self.0.max_running > 0
    }

    pub fn reserve(&self, connection: &ConnectionBatches) -> Result<Reservation, Failure> {
        let mut reservation = Reservation {
            totals: Arc::clone(&self.0),
            connection: connection.clone(),
            serial: self.0.next_serial.fetch_add(1, Relaxed),
            share: Share::default(),
            grace_left: GRACE,
            behind_from: None,
        };
        reservation.grow_to(0).map(|()| reservation)
    }

    pub fn reserved_bytes(&self) -> usize {
        self.0.bytes.load(Relaxed)
    }

    pub fn running(&self) -> usize {
        self.0.running.load(Relaxed)
    }
}

impl Totals {
    fn release(&self, share: &Share) {
        self.bytes.fetch_sub(share.bytes, Relaxed);
        self.crowded_bytes.fetch_sub(share.crowded_bytes, Relaxed);
        self.running.fetch_sub(share.is_running.into(), Relaxed);
    }
}

// An amount that is refused is still added to the totals. Dropping the reservation takes it off.
impl Reservation {
    /// Grows the reservation to cover `bytes` of parsed positions.
    pub fn grow_to(&mut self, bytes: usize) -> Result<(), Failure> {
        self.add((WAITING_BYTES + bytes).saturating_sub(self.share.bytes))
    }

    /// Counts the batch as running, and reserves the memory that answering takes.
    pub fn start(mut self) -> Result<Reservation, Failure> {
        (self.share.is_running, self.grace_left) = (true, GRACE);
        if self.totals.running.fetch_add(1, Relaxed) >= self.totals.max_running {
            self.evict(|share| share.is_running)?;
        }
        self.add(RUNNING_BYTES).map(|()| self)
    }

    /// Notes that the batch has received or produced `bytes`, and waits for its client until
    /// [`Reservation::resume`].
    pub fn await_client(&mut self, bytes: usize) {
        let earned = TURNOVER.mul_f64(bytes as f64 / self.share.bytes.max(WAITING_BYTES) as f64);
        let behind_from = Instant::now() + (self.grace_left + earned).min(GRACE);
        let entry = (mem::take(&mut self.share), Arc::downgrade(&self.connection.0));
        self.totals.waiting.lock().insert((behind_from, self.serial), entry);
        self.behind_from = Some(behind_from);
    }

    pub fn resume(&mut self) {
        if let Some(behind_from) = self.behind_from.take() {
            self.grace_left = behind_from.saturating_duration_since(Instant::now());
            let entry = self.totals.waiting.lock().remove(&(behind_from, self.serial));
            self.share = entry.unwrap_or_default().0;
        }
    }

    fn add(&mut self, bytes: usize) -> Result<(), Failure> {
        // The connection has one reference, and this batch another.
        let is_alone = Arc::strong_count(&self.connection.0) <= 2;
        let (Totals { bytes: all, crowded_bytes: crowded, max_bytes, .. }, share) =
            (&*self.totals, &mut self.share);
        share.bytes += bytes;
        all.fetch_add(bytes, Relaxed);
        if share.bytes > *max_bytes {
            return Err(Failure::TooLarge {
                limit: *max_bytes,
                unit: "bytes in this server's memory",
            });
        }
        if !is_alone {
            share.crowded_bytes += bytes;
            crowded.fetch_add(bytes, Relaxed);
            while crowded.load(Relaxed) > max_bytes / 2 {
                self.evict(|share| share.crowded_bytes > 0)?;
            }
        }
        while all.load(Relaxed) > *max_bytes {
            self.evict(|_| true)?;
        }
        Ok(())
    }

    /// Takes a share that `helps` from the other client that has been behind for longest. The
    /// memory itself is freed when that connection's task next runs.
    fn evict(&self, helps: fn(&Share) -> bool) -> Result<(), Failure> {
        let (mut waiting, own) = (self.totals.waiting.lock(), Arc::as_ptr(&self.connection.0));
        let mut behind = waiting.range(..(Instant::now(), 0));
        let found = behind.find(|(_, (share, owner))| helps(share) && owner.as_ptr() != own);
        let key = found.map(|(&key, _)| key);
        let (share, owner) = key.and_then(|key| waiting.remove(&key)).ok_or(FULL)?;
        self.totals.release(&share);
        if let Some(owner) = owner.upgrade() {
            owner.is_evicted.store(true, Relaxed);
            owner.task.wake_by_ref();
        }
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.resume();
        self.totals.release(&self.share);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn connection() -> ConnectionBatches {
        ConnectionBatches::new(Waker::noop().clone())
    }

    fn fall_behind(batch: &mut Reservation) {
        batch.grace_left = Duration::ZERO;
        batch.await_client(0);
        std::thread::sleep(Duration::from_millis(1));
    }

    #[test]
    fn what_is_refused_or_dropped_is_given_back() {
        let budget = Budget::new(2, u64::MAX);
        let reserve = || budget.reserve(&connection());
        let (mut large, small) = (reserve().unwrap(), reserve().unwrap());
        large.grow_to(TOTAL_BYTES - 2 * WAITING_BYTES).unwrap();
        assert!(reserve().is_err() && small.start().is_err());
        assert!(reserve().is_ok());
        large.await_client(0);
        drop(large);
        assert_eq!(budget.reserved_bytes(), 0);

        let _batches = (reserve().unwrap(), reserve().unwrap().start().unwrap());
        assert_eq!(budget.running(), 1);
    }

    #[test]
    fn connections_with_several_batches_get_half_of_the_memory() {
        let (budget, crowded) = (Budget::new(512, u64::MAX), connection());
        let batches =
            Vec::from_iter(std::iter::from_fn(|| budget.reserve(&crowded).ok()?.start().ok()));
        assert_eq!(batches.len(), 1 + TOTAL_BYTES / 2 / (WAITING_BYTES + RUNNING_BYTES));
        assert!(budget.reserve(&connection()).unwrap().start().is_ok());
    }

    #[test]
    fn little_memory_leaves_room_for_fewer_batches() {
        let mut batch = Budget::new(2, 816 << 20).reserve(&connection()).unwrap();
        assert!(batch.grow_to(127 << 20).is_ok());
        assert!(matches!(batch.grow_to(129 << 20), Err(Failure::TooLarge { .. })));
    }

    #[test]
    fn a_connection_with_several_batches_evicts_nobody_while_there_is_room() {
        let (budget, crowded) = (Budget::new(512, u64::MAX), connection());
        let mut stalled = budget.reserve(&connection()).unwrap();
        stalled.grow_to(TOTAL_BYTES * 3 / 4).unwrap();
        fall_behind(&mut stalled);
        let _batches = [(); 3].map(|()| budget.reserve(&crowded).unwrap().start().unwrap());
        assert!(!stalled.connection.is_evicted());
    }

    #[test]
    fn those_who_are_behind_make_way_in_order_and_only_as_needed() {
        let budget = Budget::new(3, u64::MAX);
        let start = || budget.reserve(&connection())?.start();
        let mut sender = budget.reserve(&connection()).unwrap();
        sender.grow_to(TOTAL_BYTES / 2).unwrap();
        let [mut second, mut first, busy] = [(); 3].map(|()| start().unwrap());
        [&mut sender, &mut first, &mut second].into_iter().for_each(fall_behind);
        let evicted = || [&sender, &first, &second, &busy].map(|it| it.connection.is_evicted());

        let mut newcomer = start().unwrap();
        assert_eq!(evicted(), [false, true, false, false]);
        newcomer.grow_to(TOTAL_BYTES / 2).unwrap();
        assert_eq!(evicted(), [true, true, false, false]);
        assert!(budget.reserve(&second.connection).and_then(Reservation::start).is_err());
        assert_eq!(evicted(), [true, true, false, false]);

        second.resume();
        assert!(start().is_err());
        drop((sender, first, second, busy, newcomer));
        assert_eq!((budget.reserved_bytes(), budget.running()), (0, 0));
    }

    #[test]
    fn a_trickle_earns_next_to_no_time() {
        let mut batch = Budget::new(1, u64::MAX).reserve(&connection()).unwrap().start().unwrap();
        for (bytes, earned) in [(100, Duration::ZERO..GRACE / 100), (1 << 20, GRACE..GRACE * 2)] {
            batch.grace_left = Duration::ZERO;
            let before = Instant::now();
            batch.await_client(bytes);
            let bounds = before + earned.start..Instant::now() + earned.end;
            assert!(bounds.contains(&batch.behind_from.unwrap()));
            batch.resume();
        }
    }
}
