//! What one thread needs to make attempts. That takes no runtime and no ring, so any thread can
//! have a seat.

use std::{
    cell::{Cell, RefCell},
    sync::{Arc, Weak},
};

use syzring_files::buffer::Buffer;
use syzring_syzygy::{
    ProbeError,
    table::{Probeable, RecentBlocks, Stop, TablePosition, Variant},
    with_typed,
};

use super::{
    Cost, Question, ThreadTotals,
    fetch::Fetcher,
    lookup::Attempt,
    needs::{Needs, ROOT},
};
use crate::store::{LocalCodes, Stamp, Store, Tables};

/// Working memory that a thread's requests take turns with. A request borrows it for one attempt,
/// and never across a wait.
struct Scratch {
    codes: LocalCodes,
    recent: Box<RecentBlocks>,
    peek_buffer: Buffer,
}

/// What the attempts of one request have in common.
pub struct Asker {
    pub stamp: Stamp,
    /// Whether to make the lookups that may prove needless.
    pub speculates: bool,
    pub cost: Cost,
}

/// The alignment keeps the seats of different threads out of each other's cache lines.
#[repr(align(128))]
pub struct Seat {
    pub store: Arc<Store>,
    pub totals: Arc<ThreadTotals>,
    scratch: RefCell<Scratch>,
    /// The generation of this thread's lease of the tables, and the lease itself.
    tables: RefCell<(u64, Weak<Tables>)>,
    /// The stamp for the next request.
    stamp: Cell<u8>,
}

impl Seat {
    pub fn new(store: Arc<Store>, totals: Arc<ThreadTotals>) -> Seat {
        let (recent, peek_buffer, tables, stamp) = Default::default();
        let scratch =
            RefCell::new(Scratch { codes: LocalCodes::new(&store.codes), recent, peek_buffer });
        Seat { store, totals, scratch, tables, stamp }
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
    pub fn new_asker(&self, speculates: bool) -> Asker {
        let next = self.stamp.get() + 1;
        let stamp = self.stamp.replace(if Stamp(next) == Stamp::LOOK_AHEAD { 0 } else { next });
        Asker { stamp: Stamp(stamp), speculates, cost: Cost::default() }
    }

    /// Answers from memory. If that cannot be done, it returns `None` and starts no read.
    #[inline]
    pub fn answer_now<Q: Question>(
        &self,
        question: Q,
        position: &impl Probeable,
    ) -> Result<Option<Q::Answer>, ProbeError> {
        let typed = position.typed().map_err(ProbeError::Variant)?;
        with_typed!(typed, |position| self.answer_typed(question, position))
    }

    #[inline]
    fn answer_typed<Q: Question, P: TablePosition>(
        &self,
        question: Q,
        position: &P,
    ) -> Result<Option<Q::Answer>, ProbeError> {
        let asker = &mut self.new_asker(false);
        let answer = self.attempt(asker, &self.tables(), P::VARIANT, &mut None, |tables| {
            question.attempt(tables, position)
        });
        match answer {
            // It will be counted as a request when it is asked again.
            Ok(None) => self.totals.count_work(asker.cost),
            _ => self.totals.count(asker.cost),
        }
        answer
    }

    /// Runs `question` once. Returns `None` if it lacked bytes, which are then noted in `needs`.
    #[inline]
    pub(super) fn attempt<T>(
        &self,
        Asker { stamp, speculates, cost }: &mut Asker,
        tables: &Tables,
        variant: Variant,
        needs: &mut Option<Box<Needs>>,
        question: impl FnOnce(&mut Attempt<'_>) -> Result<T, Stop>,
    ) -> Result<Option<T>, ProbeError> {
        let Scratch { codes, recent, peek_buffer } = &mut *self.scratch.borrow_mut();
        codes.begin_attempt();
        let fetcher = Fetcher {
            store: &self.store,
            stamp: *stamp,
            peeked: None,
            peek_buffer,
            needs,
            part: ROOT,
            cost,
            speculating: false,
            error: None,
        };
        let (endgames, speculates) = (tables.of(variant), *speculates);
        let mut attempt = Attempt { variant, endgames, codes, recent, fetcher, speculates };
        match question(&mut attempt) {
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
