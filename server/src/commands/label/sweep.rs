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
use syzring_engine::{Request, Tablebase};

use super::{
    fields::{Fields, Label},
    sheet::Sheet,
};

/// How many positions wait for the disks at once: more than an array has room for, so that it never
/// runs dry. One with all its moves has many reads, and keeps them until it is answered.
const LANES: usize = 512;
const LANES_WITH_MOVES: usize = 64;

/// The progress is told of this many positions at a time.
const STEP: usize = 64;

pub struct Cores<'a> {
    pub tablebase: &'a Tablebase,
    pub threads: usize,
}

impl Cores<'_> {
    /// Labels all the positions of these sheets. All threads take them from one sorted list, so the
    /// reads that are under way at any time lie close together.
    pub fn sweep(
        &self,
        sheets: &[Sheet<'_>],
        fields: &Fields,
        bar: &ProgressBar,
    ) -> anyhow::Result<()> {
        let queries = sheets.iter().flat_map(|sheet| &sheet.queries);
        let mut queries = Vec::from_iter(queries.map(|query| (query.disk_order, query)));
        queries.sort_unstable_by_key(|&(order, _)| order);
        let done = bar.length().unwrap_or_default() + queries.len() as u64;
        bar.set_length(done);
        let lanes = if fields.scope.moves { LANES_WITH_MOVES } else { LANES };
        self.for_each(queries.len(), lanes, async |request, number| {
            let (_, query) = queries[number];
            let label = Label::look_up(request, &query.position, query.played, fields).await;
            let _ = query.label.set(label);
            if number % STEP == STEP - 1 {
                bar.inc(STEP as u64);
            }
        })?;
        bar.set_position(done);
        Ok(())
    }

    pub fn map<'t, T: Sync, U: Send + Sync>(
        &self,
        items: &'t [T],
        work: impl AsyncFn(&mut Request, &'t T) -> U + Sync,
    ) -> anyhow::Result<Vec<U>> {
        let results = Vec::from_iter(items.iter().map(|_| OnceLock::new()));
        self.for_each(items.len(), LANES_WITH_MOVES, async |request, number| {
            let _ = results[number].set(work(request, &items[number]).await);
        })?;
        Ok(results.into_iter().filter_map(OnceLock::into_inner).collect())
    }

    /// Does the work for each number below `count`, beginning them in order. A *lane* does one at a
    /// time, and while it waits for a disk its thread goes on in another.
    fn for_each(
        &self,
        count: usize,
        lanes: usize,
        work: impl AsyncFn(&mut Request, usize) + Sync,
    ) -> anyhow::Result<()> {
        let next = AtomicUsize::new(0);
        let lane = async |mut request| {
            while let Some(number) = Some(next.fetch_add(1, Relaxed)).filter(|&it| it < count) {
                work(&mut request, number).await;
            }
        };
        let run = || {
            self.tablebase.run_local(async |engine| {
                let request = |_| engine.request().batch().never_refused();
                join_all((0..lanes.div_ceil(self.threads)).map(request).map(&lane)).await;
            })
        };
        thread::scope(|scope| {
            let spawn = |_| thread::Builder::new().spawn_scoped(scope, run);
            let others: Vec<_> =
                (1..self.threads.min(count)).map(spawn).collect::<Result<_, _>>()?;
            run()?;
            for other in others {
                other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            }
            Ok(())
        })
    }
}
