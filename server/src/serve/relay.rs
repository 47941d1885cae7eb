//! A request that another program's server has read, on its way to a worker and back.
//!
//! The request's body is polled on the worker. A streamed reply cannot leave that thread, so its
//! pieces go back through a channel, each when the one before has been taken.

use std::{
    future::poll_fn,
    io, mem,
    pin::Pin,
    rc::Rc,
    task::{Context, Poll, ready},
};

use bytes::Bytes;
use futures_util::StreamExt;
use hyper::{
    Request, Response,
    body::{Frame, SizeHint},
};
use tokio::{
    select,
    sync::{mpsc, oneshot},
    time,
};

use crate::{
    http::{App, Audience, Body, Client, ConnectionBatches, Failure, Pieces, RequestBody},
    observe::metrics::Closing,
};

/// The body of a reply from [`Routes`](crate::Routes). Dropping it cancels the rest of a batch.
///
/// A batch whose client has stalled is cut off. Its body then ends with an error, so that your
/// server does not pass it off as complete.
#[derive(Debug)]
pub struct ReplyBody {
    ready: Bytes,
    /// The further pieces, and then `None`. A channel that closes before that has been cut off.
    rest: Option<mpsc::Receiver<Option<Bytes>>>,
}

pub struct Relay {
    request: Request<RequestBody>,
    reply: oneshot::Sender<Response<ReplyBody>>,
}

impl Relay {
    /// Also returns the future of the reply. Dropping that cancels the work.
    pub fn new(
        request: Request<RequestBody>,
    ) -> (Relay, impl Future<Output = Response<ReplyBody>>) {
        let (reply, replied) = oneshot::channel();
        let refusal = |_| {
            let failure = Failure::Unavailable("the request was given up; send it again");
            let (head, body) = failure.into_response().into_parts();
            Response::from_parts(head, ReplyBody::split(body).0)
        };
        (Relay { request, reply }, async move { replied.await.unwrap_or_else(refusal) })
    }

    /// Answers on the worker. To the budget of batches, each request is a connection of its own.
    pub async fn answer(self, app: Rc<App>, audience: Audience) {
        app.follow_reloads();
        let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let client = Client { audience, batches: ConnectionBatches::new(task) };
        let evicted =
            poll_fn(|_| if client.batches.is_evicted() { Poll::Ready(()) } else { Poll::Pending });
        select! {
            biased;
            () = evicted => app.tally.count_closing(Closing::Evicted),
            () = self.respond(&app, &client) => {}
        }
    }

    async fn respond(mut self, app: &Rc<App>, client: &Client) {
        let (head, body) = select! {
            biased;
            () = self.reply.closed() => return,
            response = app.respond(client, self.request) => response.into_parts(),
        };
        let (body, stream) = ReplyBody::split(body);
        let _ = self.reply.send(Response::from_parts(head, body));
        if let Some(stream) = stream {
            stream.send(app).await;
        }
    }
}

/// The worker's end of a streamed reply.
struct Stream {
    pieces: Pieces,
    to: mpsc::Sender<Option<Bytes>>,
}

impl Stream {
    async fn send(mut self, app: &App) {
        let mut has_more = true;
        while has_more {
            let Ok(room) = time::timeout(app.limits().idle_timeout, self.to.reserve()).await else {
                return app.tally.count_closing(Closing::Slow);
            };
            let Ok(room) = room else { return };
            let piece = select! {
                biased;
                () = self.to.closed() => return,
                piece = self.pieces.next() => piece,
            };
            has_more = piece.is_some();
            room.send(piece);
        }
    }
}

impl ReplyBody {
    fn split(body: Body) -> (ReplyBody, Option<Stream>) {
        match body {
            Body::Whole(ready) => (ReplyBody { ready, rest: None }, None),
            Body::Streamed(pieces) => {
                let (to, rest) = mpsc::channel(1);
                (ReplyBody { ready: Bytes::new(), rest: Some(rest) }, Some(Stream { pieces, to }))
            }
        }
    }
}

impl hyper::body::Body for ReplyBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Some(rest) = &mut self.rest else {
            let whole = mem::take(&mut self.ready);
            return Poll::Ready((!whole.is_empty()).then(|| Ok(Frame::data(whole))));
        };
        let next = ready!(rest.poll_recv(cx));
        if !matches!(next, Some(Some(_))) {
            self.rest = None;
        }
        let next = next.ok_or_else(|| io::Error::other("the reply to a batch was cut off"));
        Poll::Ready(next.map(|piece| piece.map(Frame::data)).transpose())
    }

    fn is_end_stream(&self) -> bool {
        self.rest.is_none() && self.ready.is_empty()
    }

    fn size_hint(&self) -> SizeHint {
        match self.rest {
            None => SizeHint::with_exact(self.ready.len() as u64),
            Some(_) => SizeHint::default(),
        }
    }
}
