//! Spreads work over all cores, and lookups over the disks in the order of their blocks.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use futures_util::future::join_all;
use indicatif::ProgressBar;
use syzring_engine::{LocalEngine, Tablebase};

use super::{
    fields::{Fields, Label},
    parsed::Query,
};

/// How many positions wait for the disks at once: more than an array has room for, so that it never
/// runs dry. One with all its moves has many reads, and keeps them until it is answered.
const LANES: usize = 512;
const LANES_WITH_MOVES: usize = 64;

/// A piece waits only for the headers of tables.
const LANES_FOR_PIECES: usize = 16;

pub struct Cores<'a> {
    pub tablebase: &'a Tablebase,
    pub threads: usize,
}

impl Cores<'_> {
    /// Labels these positions. All threads take them from one sorted list, so the reads that are
    /// under way at any time lie close together.
    pub fn sweep(
        &self,
        mut queries: Vec<&Query>,
        fields: &Fields,
        bar: &ProgressBar,
    ) -> anyhow::Result<()> {
        queries.sort_by_cached_key(|query| query.disk_order);
        let lanes = if fields.scope.moves { LANES_WITH_MOVES } else { LANES };
        self.for_each(queries.len(), lanes, async |engine, number| {
            let Query { position, played, label, .. } = queries[number];
            let request = &mut engine.request().batch().never_refused();
            let found = Label::look_up(request, position, played, fields).await;
            let _ = label.set(found.unwrap_or_else(Label::for_error));
            bar.inc(1);
        })
    }

    pub fn map<'t, T: Sync, U: Send + Sync>(
        &self,
        items: &'t [T],
        work: impl AsyncFn(&LocalEngine, &'t T) -> U + Sync,
    ) -> anyhow::Result<Vec<U>> {
        let results = Vec::from_iter(items.iter().map(|_| OnceLock::new()));
        self.for_each(items.len(), LANES_FOR_PIECES, async |engine, number| {
            let _ = results[number].set(work(engine, &items[number]).await);
        })?;
        Ok(results.into_iter().filter_map(OnceLock::into_inner).collect())
    }

    /// Does the work for each number below `count`, beginning them in order. A *lane* does one at a
    /// time, and while it waits for a disk its thread goes on in another.
    fn for_each(
        &self,
        count: usize,
        lanes: usize,
        work: impl AsyncFn(&LocalEngine, usize) + Sync,
    ) -> anyhow::Result<()> {
        let next = AtomicUsize::new(0);
        let lane = async |engine: &LocalEngine| {
            while let Some(number) = Some(next.fetch_add(1, Relaxed)).filter(|&it| it < count) {
                work(engine, number).await;
            }
        };
        let run = || {
            self.tablebase.run_local(async |engine| {
                join_all((0..lanes.div_ceil(self.threads)).map(|_| lane(&engine))).await;
            })
        };
        thread::scope(|scope| {
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, run);
            let threads: Vec<_> =
                (0..self.threads.min(count)).map(spawn).collect::<Result<_, _>>()?;
            for thread in threads {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            }
            Ok(())
        })
    }
}
