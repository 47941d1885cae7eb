//! What one worker, and one connection, keep between requests.

use std::{cell::Cell, rc::Rc, sync::Arc};

use syzring_engine::LocalEngine;

use super::{budget::ConnectionBatches, routes::Audience, shared::Shared, turns::Turns};
use crate::observe::{
    access_log::{self, AccessLog},
    metrics::Tally,
};

/// What the requests of one connection have in common.
pub struct Client {
    pub audience: Audience,
    pub batches: ConnectionBatches,
}

/// Answers requests. Each worker has one, with its own engine, counters and access log buffer.
pub struct App {
    pub shared: Arc<Shared>,
    pub(super) engine: LocalEngine,
    pub tally: Arc<Tally>,
    pub(super) access_log: Option<access_log::Buffer>,
    /// How many probes are waiting for reads, or for another request's reply.
    pub(super) waiting_probes: Cell<usize>,
    /// The same for mainlines, which also wait for their turn.
    pub(super) waiting_mainlines: Cell<usize>,
    /// Each kind of bulk work has a line of its own, so that none starves another.
    pub(super) mainline_turns: Rc<Turns>,
    pub(super) batch_turns: Rc<Turns>,
    pub(super) scrape_turns: Rc<Turns>,
}

impl App {
    pub fn new(shared: Arc<Shared>, engine: LocalEngine) -> App {
        App {
            tally: shared.metrics.tally(),
            access_log: shared.access_log.as_ref().map(AccessLog::buffer),
            waiting_probes: Cell::new(0),
            waiting_mainlines: Cell::new(0),
            mainline_turns: Rc::default(),
            batch_turns: Rc::default(),
            scrape_turns: Rc::default(),
            shared,
            engine,
        }
    }

    /// Passes on what has gathered for the access log. Call it every second.
    pub fn flush_logs(&self) {
        if let Some(buffer) = &self.access_log {
            buffer.flush();
        }
    }
}
