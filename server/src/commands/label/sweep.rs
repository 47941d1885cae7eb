//! Spreads work over all cores, and lookups over the disks in the order of their blocks.

use std::{
    cell::RefCell,
    hint,
    ops::Range,
    sync::{
        OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    thread,
};

use futures_util::future::join_all;
use indicatif::ProgressBar;
use shakmaty::Position;
use syzring_engine::{Request, Tablebase};

use super::{
    fields::{Fields, Label},
    sheet::{Query, Sheet},
};

/// How many positions wait for the disks at once: more than an array has room for, so that it never
/// runs dry. One with all its moves has many reads, and keeps them until it is answered.
const LANES: usize = 512;
const LANES_WITH_MOVES: usize = 64;

/// The most positions that a thread takes from the list at a time.
const MAX_RUN: usize = 64;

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
        bar.set_length(bar.position() + queries.len() as u64);
        let lanes = if fields.scope.moves { LANES_WITH_MOVES } else { LANES };
        let begin = |run: Range<usize>| {
            bar.inc(run.len() as u64);
            // They lie all over memory. Touching them together lets the cache misses overlap.
            for (_, Query { position, label, .. }) in &queries[run] {
                hint::black_box((position.board().occupied(), position.halfmoves(), label.get()));
            }
        };
        self.for_each(queries.len(), lanes, begin, async |request, number| {
            let (_, query) = queries[number];
            let label = Label::look_up(request, &query.position, query.played, fields).await;
            let _ = query.label.set(label);
        })?;
        Ok(())
    }

    pub fn map<'t, T: Sync, U: Send + Sync>(
        &self,
        items: &'t [T],
        work: impl AsyncFn(&mut Request, &'t T) -> U + Sync,
    ) -> anyhow::Result<Vec<U>> {
        let results = Vec::from_iter(items.iter().map(|_| OnceLock::new()));
        self.for_each(items.len(), LANES_WITH_MOVES, drop, async |request, number| {
            let _ = results[number].set(work(request, &items[number]).await);
        })?;
        Ok(results.into_iter().filter_map(OnceLock::into_inner).collect())
    }

    /// Does the work for each number below `count`, in order. A thread takes a run of numbers, tells
    /// `begin` of it, and deals them out to its *lanes*. Each lane does one at a time, and while it
    /// waits for a disk the thread goes on in another.
    fn for_each(
        &self,
        count: usize,
        lanes: usize,
        begin: impl Fn(Range<usize>) + Sync,
        work: impl AsyncFn(&mut Request, usize) + Sync,
    ) -> anyhow::Result<()> {
        let (taken, run_len) =
            (AtomicUsize::new(0), (count / lanes / self.threads).clamp(1, MAX_RUN));
        let next = |run: &mut Range<usize>| {
            run.next().or_else(|| {
                let start = taken.fetch_add(run_len, Relaxed).min(count);
                *run = start..count.min(start + run_len);
                begin(run.clone());
                run.next()
            })
        };
        let run = || {
            self.tablebase.run_local(async |engine| {
                let run = RefCell::new(0..0);
                let next = || next(&mut run.borrow_mut());
                let lane = async |_| {
                    let mut request = engine.request().batch().never_refused();
                    while let Some(number) = next() {
                        work(&mut request, number).await;
                    }
                };
                join_all((0..lanes.div_ceil(self.threads)).map(&lane)).await;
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
