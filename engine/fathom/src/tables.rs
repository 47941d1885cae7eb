//! The one set of tables that a process has, as Fathom's interface demands.
//!
//! A probe holds on to the set with which it began, so it may overlap with `tb_init` or `tb_free`.

use std::{
    collections::HashSet,
    ffi::OsStr,
    fs::{self, File},
    mem,
    os::{fd::FromRawFd, unix::ffi::OsStrExt},
    path::Path,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
};

use anyhow::Result;
use arc_swap::ArcSwapOption;
use syzring_engine::{
    Catalog, CatalogError, Metric, ProbeError, Prober, Report, Scope, Tablebase, Variant, Wdl,
    shakmaty::{Board, Chess, Color},
};

use crate::settings::Settings;

static CURRENT: ArcSwapOption<Tables> = ArcSwapOption::const_empty();

/// How many forks lie between this process and the one that first called `tb_init`.
static FORKS: AtomicU64 = AtomicU64::new(0);

struct Tables {
    prober: Prober,
    catalog: Catalog,
    settings: Settings,
    /// [`FORKS`] in the process that has the prober's threads.
    forks: u64,
    /// A search would come upon a bad file thousands of times, so only the first fault is logged.
    has_warned: AtomicBool,
}

impl Tables {
    fn start(catalog: Catalog, settings: Settings) -> Result<Tables> {
        let prober = Tablebase::new(catalog.clone(), settings.config.clone())?.spawn(1)?.prober();
        Ok(Tables {
            prober,
            catalog,
            settings,
            forks: FORKS.load(Relaxed),
            has_warned: false.into(),
        })
    }

    fn is_inherited(&self) -> bool {
        self.forks != FORKS.load(Relaxed)
    }

    #[cold]
    fn warn_of(&self, error: &ProbeError) {
        if let Some(path) = error.path()
            && !self.has_warned.swap(true, Relaxed)
        {
            tracing::warn!("{error} ({})", path.display());
        }
    }
}

impl Drop for Tables {
    /// A forked child lacks the parent's threads, which may have held locks. So it must not run the
    /// destructors of what they shared.
    fn drop(&mut self) {
        if self.is_inherited() {
            mem::forget(self.prober.clone());
        }
    }
}

/// What C's globals say of the tables.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub most_pieces: u32,
    pub wdl_tables: u32,
    /// Only those that have their WDL table, since the others cannot be probed.
    pub dtz_tables: u32,
}

impl Counts {
    fn of(tablebase: &Tablebase) -> Counts {
        let mut names = tablebase.table_names();
        names.retain(|name| name.variant == Variant::Standard);
        let [wdl, dtz] = [Metric::Wdl, Metric::Dtz].map(|metric| -> HashSet<_> {
            names.iter().filter(|name| name.metric == metric).map(|name| name.material).collect()
        });
        Counts {
            most_pieces: tablebase.max_pieces(Variant::Standard) as u32,
            wdl_tables: wdl.len() as u32,
            dtz_tables: dtz.intersection(&wdl).count() as u32,
        }
    }
}

/// Switches to the tables in these folders, which have colons between them. Returns `None` if the
/// engine cannot start.
pub fn replace(folders: &[u8]) -> Option<Counts> {
    CURRENT.store(None);
    // This is how a UCI option says that it has no value.
    if folders.is_empty() || folders == b"<empty>" {
        return Some(Counts::default());
    }
    prepare_process();
    let start = || -> Result<Counts> {
        let (settings, mut catalog) = (Settings::from_environment()?, Catalog::new());
        // In Fathom the first folder wins, and in a catalog the last.
        for folder in folders.rsplit(|&byte| byte == b':').filter(|folder| !folder.is_empty()) {
            add_files(&mut catalog, Path::new(OsStr::from_bytes(folder)));
        }
        let tables = Tables::start(catalog, settings)?;
        let counts = Counts::of(tables.prober.tablebase());
        if counts.wdl_tables == 0 {
            let folders = String::from_utf8_lossy(folders);
            tracing::warn!("found no WDL tables in {folders}, whose subfolders are not searched");
        }
        CURRENT.store(Some(Arc::new(tables)));
        Ok(counts)
    };
    start().inspect_err(|error| tracing::error!("{error}")).ok()
}

fn prepare_process() {
    extern "C" fn count_fork() {
        FORKS.fetch_add(1, Relaxed);
    }
    // A child that is forked in the middle of a `Once` would wait for it for ever. With a flag, at
    // worst it counts each fork twice, or logs nothing.
    static IS_PREPARED: AtomicBool = AtomicBool::new(false);
    if IS_PREPARED.load(Relaxed) {
        return;
    }
    // SAFETY: the handler only adds to an atomic, which a child may do, and its code stays mapped
    // because the library is never unloaded.
    unsafe { libc::pthread_atfork(None, None, Some(count_fork)) };
    IS_PREPARED.store(true, Relaxed);
    // Standard output belongs to UCI, and `io::stderr` has a lock that a child could find taken.
    // SAFETY: the file is leaked, so it never closes the descriptor.
    let stderr: &File = Box::leak(Box::new(unsafe { File::from_raw_fd(libc::STDERR_FILENO) }));
    let log = tracing_subscriber::fmt().with_writer(move || stderr).without_time().with_ansi(false);
    let _ = log.with_max_level(tracing::Level::WARN).log_internal_errors(false).try_init();
}

/// Like Fathom, this leaves subfolders alone, and goes on without a folder that it cannot read.
fn add_files(catalog: &mut Catalog, folder: &Path) {
    let add_all = fs::read_dir(folder).map(|entries| {
        for entry in entries.flatten() {
            match catalog.add_file(entry.path()) {
                Ok(()) | Err(CatalogError::NotATable { .. }) => {}
                Err(error) => tracing::warn!("{error}"),
            }
        }
    });
    add_all.unwrap_or_else(|error| tracing::warn!("cannot read {}: {error}", folder.display()));
}

#[inline]
pub fn wdl_of_board(board: Board, turn: Color) -> Option<Wdl> {
    ask(|tables| tables.prober.wdl_of_board(board, turn, tables.settings.wait))?
}

pub fn wdl(position: &Chess) -> Option<Wdl> {
    ask(|tables| tables.prober.wdl(position, tables.settings.wait))
}

/// The position and all its moves.
pub fn report(position: &Chess, metric: Metric) -> Option<Report> {
    let scope = Scope { moves: true, metric };
    ask(|tables| tables.prober.probe(position, scope, tables.settings.root_wait))
}

#[inline]
fn ask<T>(question: impl FnOnce(&Tables) -> Result<T, ProbeError>) -> Option<T> {
    let mut current = CURRENT.load();
    if current.as_ref()?.is_inherited() {
        restart_after_fork(&current);
        current = CURRENT.load();
    }
    let tables = current.as_ref()?;
    question(tables).inspect_err(|error| tables.warn_of(error)).ok()
}

/// Gives a child threads and a cache of its own. If several of its threads do this at once, the
/// first to finish wins.
#[cold]
fn restart_after_fork(inherited: &Option<Arc<Tables>>) {
    let restarted = inherited.as_ref().and_then(|old| {
        let started = Tables::start(old.catalog.clone(), old.settings.clone());
        started.inspect_err(|error| tracing::error!("{error}")).ok()
    });
    CURRENT.compare_and_swap(inherited, restarted.map(Arc::new));
}
