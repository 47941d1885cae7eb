//! A reply's body as hyper takes it. Each piece is in the backlog for as long as hyper keeps it.

use std::{
    convert::Infallible,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::{Buf, Bytes};
use hyper::body::{Frame, SizeHint};

use super::{
    backlog::{Backlog, Unread},
    watch::Unanswered,
};
use crate::http::Body;

/// About what a waiting piece holds besides its bytes: its HTTP/2 stream, and that stream's task.
const OVERHEAD_BYTES: usize = 4 << 10;

pub struct Reply {
    pub body: Body,
    pub backlog: Rc<Backlog>,
    pub request: Unanswered,
}

pub struct Piece {
    bytes: Bytes,
    _unread: Unread,
}

impl hyper::body::Body for Reply {
    type Data = Piece;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Piece>, Infallible>>> {
        let piece = ready!(self.body.poll_piece(cx)).map(|bytes| {
            let _unread = self.backlog.hold(self.request.watch(), bytes.len() + OVERHEAD_BYTES);
            Piece { bytes, _unread }
        });
        Poll::Ready(piece.map(Frame::data).map(Ok))
    }

    fn is_end_stream(&self) -> bool {
        matches!(&self.body, Body::Whole(bytes) if bytes.is_empty())
    }

    fn size_hint(&self) -> SizeHint {
        match &self.body {
            Body::Whole(bytes) => SizeHint::with_exact(bytes.len() as u64),
            Body::Streamed(_) => SizeHint::default(),
        }
    }
}

impl Buf for Piece {
    fn remaining(&self) -> usize {
        self.bytes.remaining()
    }

    fn chunk(&self) -> &[u8] {
        self.bytes.chunk()
    }

    fn advance(&mut self, count: usize) {
        self.bytes.advance(count);
    }
}
