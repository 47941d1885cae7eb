//! The tables, caches and device queues that all threads share.

use std::{
    fmt,
    path::Path,
    rc::Rc,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    thread,
    time::Duration,
};

use syzring_files::{catalog::Catalog, error::SetupError, sync::Mutex};
use syzring_syzygy::{
    ProbeError,
    table::{Metric, Probeable, TableName, Variant},
};

use super::{Engine, LocalEngine};
use crate::{
    config::{Backend, Config},
    io::{self, Storage, StorageDriver},
    request::{ThreadState, ThreadTotals, Worker},
    store::{Driver, ScrubTurn, Statistics, Store},
};

/// Makes a thread's driver for the caller's [`Storage`], whose type it hides.
type MakeDriver = Box<dyn Fn() -> Rc<Driver> + Send + Sync>;

/// A set of tables with its caches. Clones are cheap and share everything.
///
/// It has no threads and answers nothing by itself. [`Tablebase::spawn`] gives it threads of its
/// own, and [`Tablebase::local`] lends it one of yours.
#[derive(Clone)]
pub struct Tablebase(Arc<Shared>);

struct Shared {
    store: Arc<Store>,
    storage: Option<MakeDriver>,
    totals: Mutex<Totals>,
    reloads: AtomicU64,
}

/// The costs of all requests that have ended.
#[derive(Default)]
struct Totals {
    /// One for each thread. Those of threads that have gone stay here until the next is made.
    live: Vec<Arc<ThreadTotals>>,
    of_ended_threads: Statistics,
}

impl Tablebase {
    /// Prepares to read the catalog's files. They are opened when they are first needed.
    ///
    /// The back end is tried out with one read. If it needs io_uring and that fails, this logs why
    /// and uses [`Backend::Pread`].
    ///
    /// # Errors
    ///
    /// If a setting is invalid or not permitted, no back end works, or the cache cannot be reserved.
    pub fn new(catalog: Catalog, mut config: Config) -> Result<Tablebase, SetupError> {
        config.check()?;
        if config.io == Backend::TokioUring && cfg!(not(feature = "tokio-uring")) {
            tracing::warn!("the feature tokio-uring is off, so each thread gets a ring of its own");
            config.io = Backend::Ring;
        }
        while let Err(error) = config.check_backend() {
            if !config.io.needs_ring() {
                return Err(SetupError::trying("read on other threads")(error));
            }
            tracing::warn!(
                "io_uring is not available ({error}), so tables are read with pread. Container \
                 runtimes, system call filters and kernel.io_uring_disabled can deny it."
            );
            config.io = Backend::Pread;
        }
        Tablebase::build(&catalog, config, None)
    }

    /// Prepares to read the catalog's tables from `storage`. The settings that concern local
    /// files have no effect.
    ///
    /// # Errors
    ///
    /// If a setting is invalid, or the cache cannot be reserved.
    pub fn with_storage(
        catalog: Catalog,
        config: Config,
        storage: impl Storage,
    ) -> Result<Tablebase, SetupError> {
        config.validate()?;
        let storage = Arc::new(storage);
        let driver = move || Rc::new(StorageDriver(Arc::clone(&storage))) as Rc<Driver>;
        Tablebase::build(&catalog, config, Some(Box::new(driver)))
    }

    fn build(
        catalog: &Catalog,
        config: Config,
        storage: Option<MakeDriver>,
    ) -> Result<Tablebase, SetupError> {
        let store = Arc::new(Store::new(config, storage.is_none())?);
        store.load(catalog);
        if store.config.prefault {
            let store = Arc::clone(&store);
            // If the thread cannot be started, the memory is simply taken as it is needed.
            let _ = thread::Builder::new().spawn(move || store.prefault());
        }
        Ok(Tablebase(Arc::new(Shared {
            store,
            storage,
            totals: Mutex::default(),
            reloads: 0.into(),
        })))
    }

    /// Switches to another catalog. Questions under way finish with the old one, whose files close
    /// when they have.
    ///
    /// A table keeps all that is cached of it if its files have the same inode, size and times.
    /// A remote one does if it is sealed and its listing gives the same version, which only that of
    /// a bucket can. To replace a table, rename the new file over it, and then reload.
    pub fn reload(&self, catalog: Catalog) {
        self.0.store.load(&catalog);
        self.0.reloads.fetch_add(1, Ordering::Release);
    }

    /// How many [reloads](Tablebase::reload) have ended. Answers that you keep are out of date once
    /// this has changed.
    pub fn reloads(&self) -> u64 {
        self.0.reloads.load(Ordering::Acquire)
    }

    /// The tables that new questions use, in no particular order.
    pub fn table_names(&self) -> Vec<TableName> {
        self.0.store.tables.get().all().map(|table| table.name).collect()
    }

    /// From now on, verifies and seals all local tables in the background while their disks are idle,
    /// the most asked first. This is for programs that run for long.
    pub fn seal_when_idle(&self) {
        self.0.store.seal_when_idle();
    }

    /// Verifies and seals the local tables of up to `max_pieces` that have given
    /// [unchecked](crate::Cost::unchecked) answers, and returns the other tables that have. Call it
    /// before you publish a body of results. It blocks until they have been read, and
    /// with them any table that an error has put under suspicion.
    ///
    /// # Errors
    ///
    /// If such a table or its prefix file has turned out to be damaged or unreadable since the last
    /// call. The answers so far may then be wrong.
    pub fn verify_used(&self, max_pieces: usize) -> Result<Vec<TableName>, ProbeError> {
        self.0.store.verify_used(max_pieces)
    }

    /// The most pieces in any of the variant's WDL tables, or 0 if there are none.
    pub fn max_pieces(&self, variant: Variant) -> usize {
        self.0.store.tables.get().max_pieces(variant)
    }

    /// Whether the catalog has the tables for a position's endgame and for all that it can become,
    /// so that no question about it lacks one. [`Metric::Dtz`] takes both kinds. This reads nothing.
    ///
    /// A position that is not covered may still have an answer, if the search does not come to a
    /// missing table.
    pub fn covers<P: Probeable>(&self, position: &P, metric: Metric) -> bool {
        self.0.store.tables.get().covers(&position.variant_position(), metric)
    }

    /// The back end in use.
    pub fn backend(&self) -> Backend {
        self.0.store.config.io
    }

    /// Starts `threads` threads, each with a ring, behind a handle that any thread can use.
    ///
    /// # Errors
    ///
    /// If `threads` is 0, or a thread or its ring cannot be made.
    pub fn spawn(&self, threads: usize) -> Result<Engine, SetupError> {
        Engine::start(self, threads)
    }

    /// Makes an engine for the calling thread.
    ///
    /// # Errors
    ///
    /// If the thread's ring cannot be made.
    ///
    /// # Panics
    ///
    /// The engine spawns local tasks. Use it within a tokio `LocalSet` on a runtime with I/O and
    /// time enabled, or within tokio-uring's runtime, which [`Backend::TokioUring`] requires.
    pub fn local(&self) -> Result<LocalEngine, SetupError> {
        let driver = match &self.0.storage {
            Some(driver) => driver(),
            None => io::driver(&self.0.store.config).map_err(SetupError::trying("make a ring"))?,
        };
        Ok(LocalEngine::new(self.clone(), Worker::new(self.new_thread_state(), driver)))
    }

    /// Turns the calling thread into the runtime that the back end needs, and runs `work` there
    /// with a [local](Tablebase::local) engine.
    ///
    /// # Errors
    ///
    /// If the runtime or the ring cannot be made.
    ///
    /// # Panics
    ///
    /// If the thread is already running a tokio runtime.
    pub fn run_local<T>(&self, work: impl AsyncFnOnce(LocalEngine) -> T) -> Result<T, SetupError> {
        let run = async { Ok(work(self.local()?).await) };
        io::block_on(&self.0.store.config, run).map_err(SetupError::trying("start a runtime"))?
    }

    /// Totals over all engines of this tablebase.
    pub fn statistics(&self) -> Statistics {
        let totals = self.0.totals.lock();
        let mut statistics = totals.of_ended_threads.clone();
        totals.live.iter().for_each(|totals| totals.add_to(&mut statistics));
        self.0.store.add_to(&mut statistics);
        statistics
    }

    /// A name for a [device's number](crate::DeviceStatistics::device): `MAJOR:MINOR` as `lsblk`
    /// shows it, the address of a remote host, or `disk-cache`.
    pub fn device_name(&self, device: u64) -> String {
        self.0.store.device_name(device)
    }

    /// For a scrub, which reads whole tables by itself: asks whether it may now make one read of the
    /// file system with this `st_dev`. It may while the device is idle, or once the read is a second
    /// `late` by the scrub's own schedule.
    pub fn scrub_turn(&self, device: u64, late: Duration) -> Option<ScrubTurn> {
        self.0.store.scrub_turn(device, late)
    }

    /// Takes a scrub's word that the table at `path` fails its embedded checksum. This blocks.
    ///
    /// # Errors
    ///
    /// If the file cannot be read.
    pub fn report_damage(&self, path: &Path) -> std::io::Result<()> {
        self.0.store.report_damage(path)
    }

    /// The `st_dev` of each file system on the device with this number.
    pub fn file_systems(&self, device: u64) -> Vec<u64> {
        self.0.store.file_systems(device)
    }

    /// Makes the state of one more thread. It also adds up and forgets the totals of threads that have
    /// gone, so that the list does not grow without bound.
    #[cold]
    pub(super) fn new_thread_state(&self) -> ThreadState {
        let Totals { live, of_ended_threads } = &mut *self.0.totals.lock();
        let ended = live.extract_if(.., |totals| Arc::strong_count(totals) == 1);
        ended.for_each(|totals| totals.add_to(of_ended_threads));
        let totals = Arc::default();
        live.push(Arc::clone(&totals));
        ThreadState::new(Arc::clone(&self.0.store), totals)
    }
}

impl fmt::Debug for Tablebase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tablebase").field("config", &self.0.store.config).finish_non_exhaustive()
    }
}
