//! `GET /{variant}` and `GET /{variant}/mainline`.

use std::{
    cell::{Cell, OnceCell},
    pin::{Pin, pin},
    rc::Rc,
    sync::Arc,
    time::{Duration, Instant},
};

use futures_util::future::poll_immediate;
use hyper::{
    Request,
    header::{HeaderName, HeaderValue},
};
use syzring_engine::{Cost, Timeline, Variant, fen};
use tokio::time;

use super::{
    app::App,
    body::{RequestBody, Response},
    cache::{Identity, Key},
    encoded::Encoded,
    failure::Failure,
    negotiate,
    query::Query,
    record::Record,
};
use crate::{
    observe::metrics::Kind,
    query::{error::QueryError, missing, question::Question},
};

const SERVER_TIMING: HeaderName = HeaderName::from_static("server-timing");

/// How many probes may wait on one worker, and how many mainlines. The engine's own limit is reached
/// much sooner, but it does not count those that wait for their turn or for another's reply.
const MAX_WAITING: usize = 4096;

pub async fn respond(
    app: &Rc<App>,
    variant: Variant,
    mut request: Request<RequestBody>,
    record: &mut Record,
) -> Result<Response, Failure> {
    let Some(format) = negotiate::format(request.headers()) else {
        return Err(Failure::NotAcceptable);
    };
    let is_mainline = record.kind == Kind::Mainline;
    let (question, position) = {
        let query = Query::parse(request.uri())?;
        let question = if is_mainline { Question::Mainline } else { query.probe() };
        let position = fen::variant_position(variant, query.fen()?.as_bytes());
        (question, position.map_err(QueryError::from)?)
    };

    let cache = &app.shared.cache;
    let (start, cost, timeline) = (record.start, &mut record.cost, &record.timeline);
    let key = || (Identity::of(&position), question, format);
    let is_producing = Cell::new(false);
    let produce = async |key: Option<&Key>| {
        is_producing.set(true);
        app.tally.cache_misses.add(1);
        let mut request = app.engine.request().stepwise();
        if app.access_log.is_some() {
            request = match key.map(|key| (Rc::clone(app), key.clone())) {
                Some((app, key)) => request.timed(move || app.shared.timelines.of(key)),
                None => request.timed(Arc::default),
            };
        }
        let mut recorder = CostRecorder { request, cost, timeline };
        let work = pin!(async {
            let answer =
                app.shared.sources.answer(question, &mut recorder.request, &position).await;
            let mut encoded = Encoded::new(&answer?, format, cache.is_on());
            encoded.unchecked = recorder.request.cost().unchecked;
            Ok(encoded)
        });
        if is_mainline { Box::pin(app.mainline_turns.run(work)).await } else { work.await }
    };
    let encoded = {
        let mut work = pin!(cache.get_or_produce(key, produce));
        // Only a request that must wait pays for a timer.
        match poll_immediate(work.as_mut()).await {
            Some(encoded) => encoded,
            None => {
                // It waits for the reply to an identical request, and so for that one's reads.
                if app.access_log.is_some() && !is_producing.get() {
                    timeline.get_or_init(|| app.shared.timelines.of(key()));
                }
                let waiting =
                    if is_mainline { &app.waiting_mainlines } else { &app.waiting_probes };
                Box::pin(wait(app, waiting, start, work)).await
            }
        }
    };
    record.cached = encoded.is_ok() && record.cost.is_none();
    let mut response = match encoded {
        Ok(encoded) => record.reply.insert(encoded).respond(request.headers_mut()),
        Err(failure) => {
            if let Failure::Query(error) = &failure {
                record.failed_without = missing::in_error(error);
            }
            failure.into_response()
        }
    };
    let elapsed = *record.elapsed.insert(start.elapsed());
    let timing = server_timing(record.cost.unwrap_or_default(), record.cached, elapsed);
    response.headers_mut().insert(SERVER_TIMING, timing);
    Ok(response)
}

/// Stores an engine request's cost when dropped, so that a cancelled request is accounted for too.
struct CostRecorder<'a> {
    request: syzring_engine::Request,
    cost: &'a mut Option<Cost>,
    timeline: &'a OnceCell<Arc<Timeline>>,
}

impl Drop for CostRecorder<'_> {
    fn drop(&mut self) {
        *self.cost = Some(self.request.cost());
        if let Some(timeline) = self.request.timeline() {
            self.timeline.get_or_init(|| Arc::clone(timeline));
        }
    }
}

/// Waits for `work` until the request's timeout, unless too many requests are waiting already.
async fn wait<T>(
    app: &App,
    waiting: &Cell<usize>,
    start: Instant,
    work: Pin<&mut impl Future<Output = Result<T, Failure>>>,
) -> Result<T, Failure> {
    struct Waiting<'a>(&'a Cell<usize>);
    impl Drop for Waiting<'_> {
        fn drop(&mut self) {
            self.0.set(self.0.get() - 1);
        }
    }

    if waiting.get() >= MAX_WAITING {
        return Err(Failure::Unavailable("too many requests are waiting"));
    }
    waiting.set(waiting.get() + 1);
    let (_waiting, timeout) = (Waiting(waiting), app.shared.limits.timeout);
    time::timeout_at((start + timeout).into(), work)
        .await
        .map_err(|_| QueryError::TimedOut(timeout))?
}

/// Builds the `Server-Timing` header by hand, because `format!` is slow beside the rest of a cached
/// reply.
fn server_timing(Cost { reads, rounds, .. }: Cost, cached: bool, elapsed: Duration) -> HeaderValue {
    let micros = elapsed.subsec_micros() % 1000;
    let mut digits = itoa::Buffer::new();
    let mut text = String::with_capacity(80);
    text += "reads;desc=";
    text += digits.format(reads);
    text += ", rounds;desc=";
    text += digits.format(rounds);
    text += ", total;dur=";
    text += digits.format(elapsed.as_millis() as u64);
    text += ".";
    // Adding 1000 and dropping the first digit pads the number with zeros.
    text += &digits.format(1000 + micros)[1..];
    if cached {
        text += ", cache;desc=hit";
    }
    HeaderValue::try_from(text).expect("words and digits are valid in a header")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_is_in_milliseconds() {
        let mut cost = Cost::default();
        (cost.reads, cost.rounds) = (41, 3);
        let header = server_timing(cost, false, Duration::from_micros(1_234_056));
        assert_eq!(header, "reads;desc=41, rounds;desc=3, total;dur=1234.056");
    }
}
