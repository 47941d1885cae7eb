//! The bodies of requests and of replies.

use std::{
    error::Error,
    mem,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::stream::LocalBoxStream;
use http_body_util::{Either, combinators::UnsyncBoxBody};
use hyper::{
    body::Incoming,
    header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS},
};

pub type BodyError = Box<dyn Error + Send + Sync>;

/// The body of a request that we have read, or else of one that another program's server has. Only
/// the latter takes an allocation.
pub type RequestBody = Either<Incoming, UnsyncBoxBody<Bytes, BodyError>>;

pub type Response = hyper::Response<Body>;

pub type Pieces = LocalBoxStream<'static, Bytes>;

/// The body of a reply.
pub enum Body {
    /// Sent with a `Content-Length`.
    Whole(Bytes),
    /// Polled only as fast as the client reads, and dropped if it hangs up.
    Streamed(Pieces),
}

impl Body {
    pub const EMPTY: Body = Body::Whole(Bytes::new());

    pub fn poll_piece(&mut self, cx: &mut Context<'_>) -> Poll<Option<Bytes>> {
        match self {
            Body::Whole(bytes) => Poll::Ready((!bytes.is_empty()).then(|| mem::take(bytes))),
            Body::Streamed(pieces) => pieces.as_mut().poll_next(cx),
        }
    }
}

pub fn plain_text(text: String) -> Response {
    let mut response = Response::new(Body::Whole(text.into()));
    let headers = response.headers_mut();
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    headers.insert(X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}
