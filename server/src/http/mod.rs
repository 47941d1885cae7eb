//! Turns a request into a reply. It knows nothing of sockets or threads.

mod batch;
mod body;
mod cache;
mod cors;
mod encoded;
mod files;
mod gzip;
mod negotiate;
mod probe;
mod query;
mod routes;

use std::sync::Arc;

use hyper::{
    Method, Request, StatusCode,
    body::Incoming,
    header::{
        ALLOW, CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, HeaderValue, RETRY_AFTER,
        X_CONTENT_TYPE_OPTIONS,
    },
};
use syzring_engine::LocalEngine;

pub use self::{body::Body, cache::ReplyCache, cors::Origin};
use self::{cache::MissCounter, cors::Cors, routes::Route};
use crate::{failure::Failure, sources::Sources};

pub type Response = hyper::Response<Body>;

/// What all workers share.
pub struct Shared {
    cache: ReplyCache,
    cors: Option<Cors>,
    sources: Sources,
}

impl Shared {
    pub fn new(cache: ReplyCache, origins: Vec<Origin>, sources: Sources) -> Shared {
        Shared { cache, cors: Cors::new(origins), sources }
    }
}

/// One worker's means of answering.
pub struct App {
    shared: Arc<Shared>,
    engine: LocalEngine,
    misses: Arc<MissCounter>,
}

impl App {
    pub fn new(shared: Arc<Shared>, engine: LocalEngine) -> App {
        App { misses: shared.cache.miss_counter(), shared, engine }
    }

    /// Dropping the future, or the reply's body, cancels the work.
    pub async fn respond(&self, request: Request<Incoming>) -> Response {
        let is_head = request.method() == Method::HEAD;
        let cors = self.shared.cors.as_ref();
        let origin = cors.and_then(|cors| cors.allowed_origin(request.headers()));

        let mut response = self.dispatch(request).await.unwrap_or_else(|failure| refuse(&failure));

        if let Some(cors) = cors {
            cors.add_headers(origin, response.headers_mut());
        }
        if is_head { without_body(response) } else { response }
    }

    async fn dispatch(&self, request: Request<Incoming>) -> Result<Response, Failure> {
        let route = Route::find(request.uri().path())?;
        if request.method() == Method::OPTIONS && self.shared.cors.is_some() {
            let mut response = Response::new(Body::EMPTY);
            *response.status_mut() = StatusCode::NO_CONTENT;
            *response.headers_mut() = cors::preflight_headers(route.methods());
            return Ok(response);
        }
        route.check_method(request.method())?;
        match route {
            Route::Probe(variant) | Route::Mainline(variant) => {
                probe::respond(self, variant, route == Route::Mainline(variant), request).await
            }
            // Boxed, because hyper moves this future for every request.
            Route::Batch(variant) => Box::pin(batch::respond(self, variant, request)).await,
            Route::Health | Route::Ready => Ok(plain_text("ok\n".to_owned())),
            Route::Page => Ok(files::PAGE.respond(request.headers())),
            Route::Asset(file) => Ok(file.respond(request.headers())),
            Route::OpenApi => Ok(files::OPENAPI.respond(request.headers())),
            Route::Monitor => {
                let (entries, misses) = (self.shared.cache.len(), self.shared.cache.misses());
                Ok(plain_text(format!("tablebase cache={entries}u,cache_miss={misses}u")))
            }
        }
    }
}

fn plain_text(text: String) -> Response {
    let mut response = Response::new(Body::Whole(text.into()));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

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

/// The reply to HEAD. hyper would do this for HTTP/1 only.
fn without_body(response: Response) -> Response {
    let (mut head, body) = response.into_parts();
    if let Body::Whole(bytes) = body
        && !bytes.is_empty()
    {
        head.headers.insert(CONTENT_LENGTH, bytes.len().into());
    }
    Response::from_parts(head, Body::EMPTY)
}
