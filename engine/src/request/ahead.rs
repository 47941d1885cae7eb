//! Look-ahead: while a person thinks about a position, reads what the next one will need.
//!
//! It simply probes the positions after the likely moves, as requests of the lowest class, and
//! throws the answers away. What stays is their segments in the block cache. It keeps no record of
//! who asked: all that outlives a look-ahead is two kinds of counter.
//!
//! - An endgame's *coldness* says whether its probes have lately waited for a slow device. If not,
//!   looking ahead would only cost processor time.
//! - The [`Allowance`](crate::schedule::Allowance) says whether looking ahead has lately been of
//!   use. If requests are unrelated, it would only get in their way.
//!
//! It never reads from a remote host, which may be somebody else's or charge for each request.

use std::{
    num::NonZero,
    rc::Rc,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use shakmaty::{Position, variant::VariantPosition};
use syzring_syzygy::{
    probe::{MoveReport, Report, Scope},
    table::{Material, Metric},
};
use tokio::{
    task::{self, JoinSet},
    time,
};

use super::{Request, ThreadState, Worker};
use crate::{
    schedule::{Class, QUIET},
    store::{Device, Outbox, Stamp},
};

/// After a probe has waited for a slow device, this many positions of its endgame get a look-ahead.
/// Those that look-ahead itself has made quick need one too, or the chain would break.
const COLDNESS: u8 = 8;

/// Each move is put off by this much more than the one before it. So when several people are
/// thinking, the best moves of each are read before the lesser moves of any.
const STEP: Duration = Duration::from_millis(20);

/// The positions that are likely to be asked about next.
pub struct LookAhead {
    /// The device that holds their endgame.
    device: Arc<Device>,
    positions: Vec<VariantPosition>,
    scope: Scope,
}

impl Request {
    /// Starts a look-ahead from a position that has just been probed, if that is worthwhile.
    pub(super) fn look_ahead(&self, position: &VariantPosition, report: &Report, slow_reads: u32) {
        let (thread, is_wanted) = (&self.worker.thread, self.options.looks_ahead);
        if (is_wanted || slow_reads > 0)
            && let Some(it) = LookAhead::plan(thread, position, report, slow_reads, is_wanted)
        {
            it.start(&self.worker);
        }
    }
}

impl LookAhead {
    /// Notes how many slow reads a probe has waited for. If a look-ahead `is_wanted` and worthwhile,
    /// this says from where.
    pub fn plan(
        thread: &ThreadState,
        position: &VariantPosition,
        report: &Report,
        slow_reads: u32,
        is_wanted: bool,
    ) -> Option<LookAhead> {
        let most = NonZero::new(thread.store.config.look_ahead as usize)?;
        let (tables, material) = (thread.tables(), Material::of(position.board()));
        let endgame = tables.of(position.variant().try_into().ok()?).get(&material)?;
        let table = endgame.table(Metric::Wdl).filter(|it| !it.file.listing.is_remote())?;
        if slow_reads > 0 {
            table.coldness.store(COLDNESS, Relaxed);
        }
        if !is_wanted
            || table.coldness.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_err()
            || !thread.store.allows_look_ahead(slow_reads)
        {
            return None;
        }
        let after = |report: &MoveReport| {
            let mut child = position.clone();
            child.play_unchecked(report.mv);
            child
        };
        let positions = likely_moves(report).take(most.get()).map(after).collect();
        Some(LookAhead { device: Arc::clone(&table.file.device), positions, scope: report.scope })
    }

    pub fn start(self, worker: &Rc<Worker>) {
        let own = Rc::clone(worker);
        worker.spawn_look_ahead(async move {
            own.store().while_descriptors_last(probe_all(Rc::clone(&own), self)).await;
        });
    }
}

/// The moves that do not worsen the result, best first. Players choose one of these nearly always.
/// The others are also the dearest to read for, since they lead to decisive positions.
fn likely_moves(report: &Report) -> impl Iterator<Item = &MoveReport> {
    let sign = |wdl: Option<_>| wdl.map(|wdl| i32::from(wdl).signum());
    let kept = sign(report.position.wdl.map(|wdl| -wdl));
    report.moves.iter().filter(move |report| sign(report.after.wdl) == kept)
}

/// Probes the positions, once the device that holds their endgame has become quiet. It stops
/// short if the allowance runs out.
async fn probe_all(worker: Rc<Worker>, LookAhead { device, positions, scope }: LookAhead) {
    loop {
        time::sleep(QUIET).await;
        if device.update(&mut Outbox::Sending, |state, now| state.scheduler.is_quiet(now)) {
            break;
        }
    }
    let (store, mut probes) = (worker.store(), JoinSet::new());
    for (rank, position) in (0..).zip(positions).take_while(|_| store.allows_look_ahead(0)) {
        let mut request = Request::background(Rc::clone(&worker), Class::LookAhead);
        (request.stamp, request.options.delay) = (Stamp::LOOK_AHEAD, rank * STEP);
        probes.spawn_local(async move { drop(request.probe(&position, scope).await) });
        // Let real requests have the thread between one probe's first attempt and the next.
        task::yield_now().await;
    }
    while !probes.is_empty() && store.allows_look_ahead(0) {
        // After an interruption, no read ends that would make the devices start the next ones.
        if time::timeout(QUIET, probes.join_next()).await.is_err() {
            store.start_waiting_reads();
        }
    }
}
