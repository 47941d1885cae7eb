//! What is recorded about one request. The record goes to the metrics and the access log when it is
//! dropped, so a request that is cancelled is counted too.

use std::{
    cell::OnceCell,
    rc::Rc,
    sync::Arc,
    task::{Poll, ready},
    time::{Duration, Instant, SystemTime},
};

use futures_util::{StreamExt, stream};
use hyper::{Method, Request, Uri};
use syzring_engine::{Cost, TableName, Timeline};
use syzring_positions::access_log::{Delay, Line};

use super::{
    app::App,
    body::{Body, Pieces, Response},
    encoded::Encoded,
    query,
};
use crate::observe::metrics::{ABANDONED, Kind};

/// How much of a path and its query goes into the access log.
const MAX_LOGGED_BYTES: usize = 2048;

/// How many of the tables that a request has waited for go there.
const MAX_LOGGED_TABLES: usize = 8;

pub struct Record {
    app: Rc<App>,
    pub start: Instant,
    /// Set by a handler that has just measured the time, which saves reading the clock again.
    pub elapsed: Option<Duration>,
    pub kind: Kind,
    status: u16,
    body_bytes: u64,
    /// Set if the engine was asked.
    pub cost: Option<Cost>,
    pub cached: bool,
    /// Set for the access log, if a probe or a mainline has had to wait.
    pub timeline: OnceCell<Arc<Timeline>>,
    /// The answer to a single position.
    pub reply: Option<Arc<Encoded>>,
    /// The missing table, if that is why there is no answer.
    pub failed_without: Option<TableName>,
    /// Kept only for the access log.
    target: Option<Box<(Method, Uri)>>,
}

impl Record {
    pub fn begin<B>(app: &Rc<App>, request: &Request<B>) -> Record {
        let target = || Box::new((request.method().clone(), request.uri().clone()));
        Record {
            app: Rc::clone(app),
            start: Instant::now(),
            elapsed: None,
            kind: Kind::Other,
            status: ABANDONED,
            body_bytes: 0,
            cost: None,
            cached: false,
            timeline: OnceCell::new(),
            reply: None,
            failed_without: None,
            target: app.access_log.is_some().then(target),
        }
    }

    /// Completes the record with the reply. A streamed body takes the record along, and the request
    /// counts as abandoned unless the stream reaches its end.
    pub fn end_with(mut self, response: Response) -> Response {
        let status = response.status().as_u16();
        if let Body::Whole(bytes) = response.body() {
            (self.status, self.body_bytes) = (status, bytes.len() as u64);
            return response;
        }
        response.map(|body| match body {
            Body::Streamed(pieces) => Body::Streamed(self.follow(pieces, status)),
            whole => whole,
        })
    }

    fn follow(mut self, mut pieces: Pieces, status: u16) -> Pieces {
        Box::pin(stream::poll_fn(move |cx| {
            let piece = ready!(pieces.poll_next_unpin(cx));
            self.note_piece(piece.as_deref(), status);
            Poll::Ready(piece)
        }))
    }

    /// This is a method so that the closure in `follow` captures the whole record. A closure that
    /// named the fields would only copy them, and the record would be dropped too early.
    fn note_piece(&mut self, piece: Option<&[u8]>, status: u16) {
        match piece {
            Some(piece) => self.body_bytes += piece.len() as u64,
            None => self.status = status,
        }
    }

    fn missing_tables(&self) -> &[TableName] {
        self.reply.as_ref().map_or(self.failed_without.as_slice(), |reply| &reply.missing_tables)
    }

    fn delay(&self, elapsed: Duration) -> Option<Delay> {
        let delay = self.timeline.get()?.delay(self.start..self.start + elapsed)?;
        Some(Delay {
            queue_ms: millis(delay.queue),
            disk_ms: millis(delay.disk),
            device: self.app.shared.tablebase.device_name(delay.device),
            tables: delay.tables.iter().take(MAX_LOGGED_TABLES).map(TableName::to_string).collect(),
        })
    }

    #[inline(never)]
    fn log(&self, elapsed: Duration) {
        let (Some(log), Some((method, uri))) = (&self.app.access_log, self.target.as_deref())
        else {
            return;
        };
        let arrival = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(elapsed);
        let path = query::without_unknown_parameters(uri.path(), uri.query());
        let why = self.reply.as_ref().and_then(|reply| reply.why_unknown.as_deref());
        log.add(&Line {
            time: arrival.as_micros() as f64 / 1e6,
            method: cut(method.as_str(), 16),
            path: cut(&path, MAX_LOGGED_BYTES),
            status: self.status,
            duration_ms: millis(elapsed),
            bytes: self.body_bytes,
            reads: self.cost.map(|cost| cost.reads),
            rounds: self.cost.map(|cost| cost.rounds),
            cached: self.cached,
            delay: self.delay(elapsed),
            why_unknown: why.and_then(|why| why.position.as_deref()),
            why_moves_unknown: why.map_or(&[], |why| &why.moves),
            missing_tables: self.missing_tables().iter().map(TableName::to_string).collect(),
        });
    }
}

impl Drop for Record {
    fn drop(&mut self) {
        let elapsed = self.elapsed.unwrap_or_else(|| self.start.elapsed());
        let tally = &self.app.tally;
        tally.count_request(self.kind, self.status, elapsed);
        tally.cache_hits.add(self.cached.into());
        tally.count_missing(self.kind, self.missing_tables());
        if let Some(cost) = self.cost {
            tally.count_cost(cost);
        }
        if self.target.is_some() {
            self.log(elapsed);
        }
    }
}

fn millis(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e3
}

/// At most `max_bytes` from the start of `text`, without splitting a character.
fn cut(text: &str, max_bytes: usize) -> &str {
    (0..=max_bytes.min(text.len())).rev().find_map(|end| text.get(..end)).unwrap_or_default()
}
