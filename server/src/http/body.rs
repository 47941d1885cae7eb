//! The body of a reply: bytes that are all there, or a stream of them.

use std::{
    convert::Infallible,
    mem,
    pin::Pin,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::stream::LocalBoxStream;
use hyper::body::{Frame, SizeHint};

pub type Pieces = LocalBoxStream<'static, Bytes>;

pub enum Body {
    /// Sent with a `Content-Length`.
    Whole(Bytes),
    /// Polled only as fast as the client reads, and dropped if it hangs up.
    Streamed(Pieces),
}

impl Body {
    pub const EMPTY: Body = Body::Whole(Bytes::new());

    pub fn map_stream(self, wrap: impl FnOnce(Pieces) -> Pieces) -> Body {
        match self {
            Body::Streamed(pieces) => Body::Streamed(wrap(pieces)),
            whole => whole,
        }
    }
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = match self.get_mut() {
            Body::Whole(bytes) => Poll::Ready((!bytes.is_empty()).then(|| mem::take(bytes))),
            Body::Streamed(chunks) => chunks.as_mut().poll_next(cx),
        };
        next.map(|bytes| bytes.map(Frame::data).map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        matches!(self, Body::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match self {
            Body::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Body::Streamed(_) => SizeHint::default(),
        }
    }
}
