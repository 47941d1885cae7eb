//! The body of a reply: bytes that are all there, or a stream of them.

use std::{
    mem,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::stream::LocalBoxStream;

pub type Pieces = LocalBoxStream<'static, Bytes>;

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
