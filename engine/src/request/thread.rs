//! What one thread needs to make attempts. That takes no runtime and no ring, so any thread can
//! have it.

use std::{
    cell::{Cell, RefCell},
    sync::{Arc, Weak},
};

use shakmaty::{Chess, variant::VariantPosition};
use syzring_files::buffer::Buffer;
use syzring_syzygy::{
    ProbeError,
    probe::{self, Node},
    table::{RecentBlocks, Stop, Variant, Wdl},
};

use super::{
    Cost, Question, ThreadTotals,
    fetch::Fetcher,
    lookup::Attempt,
    miss::{Miss, ROOT},
};
use crate::{
    config::Speculate,
    schedule::Class,
    store::{LocalCodes, Stamp, Store, Tables},
};

/// Working memory that a thread's requests take turns with. A request borrows it for one attempt,
/// and never across a wait.
struct Scratch {
    codes: LocalCodes,
    recent: Box<RecentBlocks>,
    peek_buffer: Buffer,
}

/// The alignment keeps those of different threads out of each other's cache lines.
#[repr(align(128))]
pub struct ThreadState {
    pub store: Arc<Store>,
    pub totals: Arc<ThreadTotals>,
    scratch: RefCell<Scratch>,
    /// The generation of this thread's lease of the tables, and the lease itself.
    tables: RefCell<(u64, Weak<Tables>)>,
    /// The stamp for the next request.
    stamp: Cell<Stamp>,
}

impl ThreadState {
    pub fn new(store: Arc<Store>, totals: Arc<ThreadTotals>) -> ThreadState {
        let (recent, peek_buffer, tables, stamp) = Default::default();
        let scratch =
            RefCell::new(Scratch { codes: LocalCodes::new(&store.codes), recent, peek_buffer });
        ThreadState { store, totals, scratch, tables, stamp }
    }

    /// The current tables. This takes no lock, unless they have been reloaded since the last call.
    #[inline]
    pub fn tables(&self) -> Arc<Tables> {
        let (generation, lease) = &mut *self.tables.borrow_mut();
        lease.upgrade().filter(|_| *generation == self.store.tables.generation()).unwrap_or_else(
            || {
                let (current, tables) = self.store.tables.lease();
                (*generation, *lease) = (current, Arc::downgrade(&tables));
                tables
            },
        )
    }

    #[inline]
    pub fn next_stamp(&self) -> Stamp {
        self.stamp.replace(self.stamp.get().next())
    }

    /// Answers from memory. If that cannot be done, it returns `None` and starts no read.
    #[inline]
    pub fn cached<Q: Question>(
        &self,
        question: Q,
        position: &VariantPosition,
    ) -> Result<Option<Q::Answer>, ProbeError> {
        let variant = position.variant().try_into().map_err(ProbeError::Variant)?;
        let mut search = question.search(position);
        self.ask_memory(variant, |tables| {
            loop {
                if let Some(answer) = search(tables)? {
                    return Ok(answer);
                }
            }
        })
    }

    /// Likewise, for the result of a node of standard chess.
    pub fn cached_wdl(&self, node: &Node<Chess>) -> Result<Option<Wdl>, ProbeError> {
        self.ask_memory(Variant::Standard, |tables| probe::wdl(tables, node, None))
    }

    /// See [`Request::cached_wdl_all`](super::Request::cached_wdl_all).
    pub fn cached_wdl_all(
        &self,
        positions: &[&VariantPosition],
        cost: &mut Cost,
    ) -> Vec<Option<Wdl>> {
        let (who, tables) = ((self.next_stamp(), Class::Batch), self.tables());
        let together = |tables: &mut Attempt<'_>| Ok(tables.wdl_together(positions));
        let results = self.attempt(who, cost, (&tables, Variant::Standard), &mut None, together);
        results.ok().flatten().expect("it neither fails nor waits")
    }

    #[inline]
    fn ask_memory<T>(
        &self,
        variant: Variant,
        search: impl FnOnce(&mut Attempt<'_>) -> Result<T, Stop>,
    ) -> Result<Option<T>, ProbeError> {
        let (tables, mut cost) = (self.tables(), Cost::default());
        let who = (self.next_stamp(), Class::Batch);
        let answer = self.attempt(who, &mut cost, (&tables, variant), &mut None, search);
        match answer {
            // It will be counted as a request when it is asked again.
            Ok(None) => self.totals.count_work(cost),
            _ => self.totals.count(cost),
        }
        answer
    }

    /// Runs `search` once, for a request of this stamp and class. Returns `None` if it lacked bytes,
    /// which are then noted in `miss`.
    #[inline]
    pub(super) fn attempt<T>(
        &self,
        (stamp, class): (Stamp, Class),
        cost: &mut Cost,
        (tables, variant): (&Tables, Variant),
        miss: &mut Option<Box<Miss>>,
        search: impl FnOnce(&mut Attempt<'_>) -> Result<T, Stop>,
    ) -> Result<Option<T>, ProbeError> {
        let Scratch { codes, recent, peek_buffer } = &mut *self.scratch.borrow_mut();
        codes.begin_attempt();
        let fetcher = Fetcher {
            store: &self.store,
            stamp,
            is_look_ahead: class == Class::LookAhead,
            peeked: None,
            peek_buffer,
            miss,
            part: ROOT,
            cost,
            speculating: false,
            is_on_flash: false,
            error: None,
        };
        // Speculation saves rounds at the price of reads, which pays only if somebody is waiting.
        let speculates = class == Class::Needed && self.store.config.speculate != Speculate::Never;
        let endgames = tables.of(variant);
        let mut attempt = Attempt { variant, endgames, codes, recent, fetcher, speculates };
        match search(&mut attempt) {
            Ok(answer) => Ok(Some(answer)),
            Err(Stop::Pending) => Ok(None),
            Err(_) => {
                let error = attempt.fetcher.error.expect("whoever stops a question says why");
                self.store.note_error(&error);
                Err(error)
            }
        }
    }
}
