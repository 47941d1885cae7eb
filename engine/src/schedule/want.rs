//! Who wants a segment, and how urgently.

use std::time::Instant;

/// Why a read is made, from the most urgent reason to the least. A segment that is wanted for
/// several reasons is read for whichever gets its turn first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Class {
    /// Somebody is waiting for an answer that needs it.
    Needed,
    /// A batch needs it.
    Batch,
    /// A request that is waiting anyway may turn out to need it.
    Speculative,
    /// A request that has not come yet may need it.
    LookAhead,
    /// The scrub reads a piece of a table by itself, and only asks for its turn.
    Scrub,
}

impl Class {
    pub const COUNT: usize = Class::Scrub as usize + 1;
}

/// Tells requests apart. Older requests have lower tickets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Ticket(pub u64);

/// A handle to a request that waits for segments.
pub trait Waiter: Clone {
    fn ticket(&self) -> Ticket;

    /// When it began to wait.
    fn arrived(&self) -> Instant;

    /// Whether it can no longer use what it asked for. No read starts for it then.
    fn has_expired(&self, now: Instant) -> bool;
}

/// That one request wants one segment.
#[derive(Clone)]
pub struct Want<W> {
    pub waiter: W,
    pub class: Class,
    /// Its place within its class, as an [`Order`](super::Order) gave it. Nothing waits for this
    /// time to come.
    pub due: Instant,
}
