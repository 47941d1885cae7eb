//! A simulated disk. It serves real files, with the delays and faults that a policy picks.
//!
//! Delays pass on tokio's clock, so a [simulation](crate::simulation) takes no real time for them,
//! and all chance comes from one seed.

use std::{fs::File, io, ops::Range, os::unix::fs::FileExt, path::Path, sync::Arc, time::Duration};

use fastrand::Rng;
use parking_lot::Mutex;
use syzring_engine::{Catalog, Config, Storage, Tablebase};
use syzring_syzygy::table::SEGMENT_BYTES;
use tokio::sync::watch;

use crate::tables::is_fast;

/// What a read of the slow device takes on a [steady](Disk::steady) disk.
pub const SEEK: Duration = Duration::from_millis(10);

/// No test needs as many. Later ones never return, so an engine that reads in circles fails.
const MAX_READS: usize = 1_000_000;

/// A read, as the disk saw it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Access {
    pub path: Arc<Path>,
    pub bytes: Range<u64>,
}

impl Access {
    pub fn is_fast(&self) -> bool {
        is_fast(&self.path)
    }

    /// Whether it reads a file whose name starts like this.
    pub fn is_of(&self, name: &str) -> bool {
        self.path.file_name().unwrap().to_str().unwrap().starts_with(name)
    }

    pub fn segments(&self) -> impl Iterator<Item = (Arc<Path>, u64)> {
        let numbers = self.bytes.start / SEGMENT_BYTES..self.bytes.end.div_ceil(SEGMENT_BYTES);
        numbers.map(|number| (Arc::clone(&self.path), number))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// Fewer bytes than were asked for.
    Short,
    /// `EINTR` or `EAGAIN`.
    Interrupted,
    /// `EIO`, after scribbling on the buffer.
    Failed,
    /// No bytes, as from a file that has been truncated.
    Ended,
    /// The read never returns.
    Lost,
    /// From one to some thousand bits are wrong.
    Flipped,
    /// The bytes come from elsewhere in the file.
    Misdirected,
}

type Policy = dyn Fn(&Access, &mut Rng) -> (Duration, Option<Fault>) + Send + Sync;

#[derive(Clone)]
pub struct Disk {
    policy: Arc<Policy>,
    state: Arc<Mutex<State>>,
    stalled: watch::Sender<bool>,
}

struct State {
    random: Rng,
    log: Vec<Access>,
    faults: Vec<Fault>,
    healed: bool,
    /// For the slow device, and for the fast one.
    in_flight: [usize; 2],
    most_in_flight: usize,
}

impl Disk {
    /// `policy` says how long each read takes, and what goes wrong with it.
    pub fn new(
        seed: u64,
        policy: impl Fn(&Access, &mut Rng) -> (Duration, Option<Fault>) + Send + Sync + 'static,
    ) -> Disk {
        let state = State {
            random: Rng::with_seed(seed),
            log: Vec::new(),
            faults: Vec::new(),
            healed: false,
            in_flight: [0; 2],
            most_in_flight: 0,
        };
        let stalled = watch::Sender::new(false);
        Disk { policy: Arc::new(policy), state: Arc::new(state.into()), stalled }
    }

    /// A read of a table takes one [`SEEK`], however many are in flight, and one of another file no
    /// time. So the clock counts rounds, without trusting the engine's own count.
    pub fn steady() -> Disk {
        Disk::steady_but(|_| None)
    }

    pub fn steady_but(fault: impl Fn(&Access) -> Option<Fault> + Send + Sync + 'static) -> Disk {
        Disk::new(0, move |access, _| (SEEK * u32::from(!access.is_fast()), fault(access)))
    }

    /// It checks no prefix file by itself, so that a test can count the reads of its questions.
    pub fn tablebase(&self, catalog: Catalog, mut config: Config) -> Tablebase {
        config.check_prefixes = false;
        Tablebase::with_storage(catalog, config, self.clone()).unwrap()
    }

    /// Holds back all reads, or lets them go on.
    pub fn stall(&self, stalled: bool) {
        self.stalled.send_replace(stalled);
    }

    /// Injects no more faults.
    pub fn heal(&self) {
        self.state.lock().healed = true;
    }

    /// The reads so far, in the order they started.
    pub fn log(&self) -> Vec<Access> {
        self.state.lock().log.clone()
    }

    /// The faults so far.
    pub fn faults(&self) -> Vec<Fault> {
        self.state.lock().faults.clone()
    }

    /// How many reads the slow device has in flight, and how many the fast one.
    pub fn in_flight(&self) -> [usize; 2] {
        self.state.lock().in_flight
    }

    /// The most reads that either device has had in flight.
    pub fn most_in_flight(&self) -> usize {
        self.state.lock().most_in_flight
    }

    fn begin(&self, access: Access) -> (Duration, Option<Fault>, Rng) {
        let state = &mut *self.state.lock();
        let (delay, fault) = (self.policy)(&access, &mut state.random);
        let fault = fault.filter(|_| !state.healed);
        let in_flight = &mut state.in_flight[usize::from(access.is_fast())];
        *in_flight += 1;
        state.most_in_flight = state.most_in_flight.max(*in_flight);
        state.log.push(access);
        state.faults.extend(fault);
        let fault = if state.log.len() > MAX_READS { Some(Fault::Lost) } else { fault };
        (delay, fault, state.random.fork())
    }
}

/// Counts a read out when it ends or is dropped.
struct InFlight<'a> {
    disk: &'a Disk,
    is_fast: bool,
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        self.disk.state.lock().in_flight[usize::from(self.is_fast)] -= 1;
    }
}

impl Storage for Disk {
    async fn read_at(&self, path: &Path, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len();
        let access = Access { path: path.into(), bytes: offset..offset + len as u64 };
        let (delay, fault, mut random) = self.begin(access);
        let _in_flight = InFlight { disk: self, is_fast: is_fast(path) };
        self.stalled.subscribe().wait_for(|stalled| !stalled).await.unwrap();
        if !delay.is_zero() {
            tokio::time::sleep(delay).await;
        }

        let file = File::open(path).unwrap();
        let read = |buffer: &mut [u8], offset| {
            file.read_exact_at(buffer, offset).expect("the engine reads within the file");
            Ok(buffer.len())
        };
        match fault {
            None => read(buffer, offset),
            Some(Fault::Short) => read(&mut buffer[..random.usize(1..len.max(2))], offset),
            Some(Fault::Interrupted) => Err(io::Error::from_raw_os_error(
                random.choice([libc::EINTR, libc::EAGAIN]).unwrap(),
            )),
            Some(Fault::Failed) => {
                buffer.fill(random.u8(..));
                Err(io::Error::from_raw_os_error(libc::EIO))
            }
            Some(Fault::Ended) => Ok(0),
            Some(Fault::Lost) => std::future::pending().await,
            Some(Fault::Flipped) => {
                read(buffer, offset)?;
                for _ in 0..1 << random.u32(..12) {
                    buffer[random.usize(..len)] ^= 1 << random.u32(..8);
                }
                Ok(len)
            }
            Some(Fault::Misdirected) => {
                let sectors = (file.metadata()?.len() - len as u64) / 512;
                read(buffer, 512 * random.u64(..=sectors))
            }
        }
    }
}
