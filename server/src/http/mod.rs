//! Turns a request into a reply. It knows nothing of sockets or threads.

mod batch;
mod body;
mod budget;
mod cache;
mod cors;
mod encoded;
mod endgames;
mod failure;
mod files;
mod gzip;
mod negotiate;
mod probe;
mod query;
mod record;
mod routes;
mod shared;
mod state;

use std::{cell::Cell, rc::Rc, sync::Arc};

use hyper::{
    Method, Request, StatusCode,
    body::Incoming,
    header::{
        ALLOW, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, RETRY_AFTER,
        X_CONTENT_TYPE_OPTIONS,
    },
};
use syzring_engine::LocalEngine;

pub use self::{
    body::Body,
    budget::ConnectionBatches,
    endgames::EndgameLists,
    routes::{Audience, Route},
    shared::{HttpArgs, Limits, Shared},
};
use self::{failure::Failure, record::Record};
use crate::{
    input::turns::Turns,
    observe::{
        access_log::{self, AccessLog},
        metrics::Tally,
    },
};

pub type Response = hyper::Response<Body>;

/// The limit on a path with its query. The longest FEN fits, even with every byte escaped.
const MAX_URL_BYTES: usize = 16 << 10;

const PROMETHEUS: HeaderValue =
    HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");

/// What the requests of one connection have in common.
pub struct Client {
    pub audience: Audience,
    pub batches: ConnectionBatches,
}

/// Answers requests. Each worker has one, with its own engine, counters and access log buffer.
pub struct App {
    shared: Arc<Shared>,
    engine: LocalEngine,
    pub tally: Arc<Tally>,
    access_log: Option<access_log::Buffer>,
    /// How many probes are waiting for reads, or for another request's reply.
    waiting_probes: Cell<usize>,
    /// The same for mainlines, which also wait for their turn.
    waiting_mainlines: Cell<usize>,
    /// Each kind of bulk work has a line of its own, so that none starves another.
    mainline_turns: Rc<Turns>,
    batch_turns: Rc<Turns>,
    scrape_turns: Rc<Turns>,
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

    pub fn limits(&self) -> &Limits {
        &self.shared.limits
    }

    /// Passes on what has gathered for the access log. Call it every second.
    pub fn flush_logs(&self) {
        if let Some(buffer) = &self.access_log {
            buffer.flush();
        }
    }

    /// Dropping the future, or the reply's body, cancels the work.
    pub async fn respond(self: &Rc<Self>, client: &Client, request: Request<Incoming>) -> Response {
        let mut record = Record::begin(self, &request);
        let is_head = request.method() == Method::HEAD;
        let cors = self.shared.cors.as_ref();
        let origin = cors.and_then(|cors| cors.allowed_origin(request.headers()));

        let answered = self.dispatch(client, request, &mut record).await;
        let mut response = answered.unwrap_or_else(|failure| refuse(&failure));

        if let Some(cors) = cors {
            cors.add_headers(origin, response.headers_mut());
        }
        record.end_with(if is_head { without_body(response) } else { response })
    }

    async fn dispatch(
        self: &Rc<Self>,
        client: &Client,
        mut request: Request<Incoming>,
        record: &mut Record,
    ) -> Result<Response, Failure> {
        if request.uri().path_and_query().is_some_and(|it| it.as_str().len() > MAX_URL_BYTES) {
            return Err(Failure::LongUrl { limit_kib: MAX_URL_BYTES >> 10 });
        }
        let route = client.audience.find_route(request.uri().path())?;
        // With batches turned off a POST is refused too, but by `batch::respond`, which first reads
        // its body so that the client gets to see the refusal.
        if matches!(route, Route::Batch(_))
            && request.method() != Method::POST
            && !self.shared.batches.allows_any()
        {
            return Err(Failure::NoBatches);
        }
        if request.method() == Method::OPTIONS && self.shared.cors.is_some() {
            let mut response = Response::new(Body::EMPTY);
            *response.status_mut() = StatusCode::NO_CONTENT;
            *response.headers_mut() = cors::preflight_headers(route.methods());
            return Ok(response);
        }
        route.check_method(request.method())?;
        record.kind = route.kind();
        match route {
            Route::Probe(variant) | Route::Mainline(variant) => {
                probe::respond(self, variant, request, record).await
            }
            // Boxed to keep the future of `dispatch` small, since hyper moves it for every request.
            Route::Batch(variant) => Box::pin(batch::respond(self, client, variant, request)).await,
            Route::Endgames(variant) => {
                self.shared.endgames.read().respond(variant, request.headers_mut())
            }
            Route::Health => Ok(plain_text("ok\n".to_owned())),
            Route::Ready => self.shared.state.check_ready().map(|()| plain_text("ok\n".to_owned())),
            Route::Metrics => {
                let is_private = client.audience == Audience::Monitors;
                let (shared, tablebase) = (&self.shared, self.engine.tablebase());
                let render =
                    async { shared.metrics.render(tablebase, shared.gauges(), is_private) };
                let mut response = plain_text(Box::pin(self.scrape_turns.run(render)).await);
                response.headers_mut().insert(CONTENT_TYPE, PROMETHEUS);
                Ok(response)
            }
            Route::Page => Ok(files::PAGE.respond(request.headers())),
            Route::Asset(file) => Ok(file.respond(request.headers())),
            Route::OpenApi => Ok(files::OPENAPI.respond(request.headers())),
            Route::Monitor => {
                let entries = self.shared.cache.len();
                let misses = self.shared.metrics.total(|tally| &tally.cache_misses);
                Ok(plain_text(format!("tablebase cache={entries}u,cache_miss={misses}u")))
            }
        }
    }
}

/// Logs a failure, and returns the reply that tells the client of it.
fn refuse(failure: &Failure) -> Response {
    failure.log();
    let mut response = plain_text(format!("{failure}\n"));
    *response.status_mut() = failure.status();
    if let Failure::Method { allowed } = failure {
        response.headers_mut().insert(ALLOW, HeaderValue::from_static(allowed));
    } else if response.status() == StatusCode::SERVICE_UNAVAILABLE {
        response.headers_mut().insert(RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}

fn plain_text(text: String) -> Response {
    let mut response = Response::new(Body::Whole(text.into()));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

/// Turns a reply into the reply to a HEAD request. hyper does this itself only in HTTP/1.
fn without_body(response: Response) -> Response {
    let (mut head, body) = response.into_parts();
    if let Body::Whole(bytes) = body
        && !bytes.is_empty()
    {
        head.headers.insert(CONTENT_LENGTH, bytes.len().into());
    }
    Response::from_parts(head, Body::EMPTY)
}
