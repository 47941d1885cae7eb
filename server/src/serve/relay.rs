//! A request that another program's server has read, on its way to a worker and back.
//!
//! The request's body is polled on the worker. A streamed reply cannot leave that thread, so its
//! pieces go back through a channel, each when the one before has been taken.

use std::{future::poll_fn, io, rc::Rc, task::Poll};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http_body_util::{BodyExt, Full, StreamBody, combinators::BoxBody};
use hyper::{Request, Response, body::Frame};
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
pub type ReplyBody = BoxBody<Bytes, io::Error>;

pub struct Relay {
    request: Request<RequestBody>,
    audience: Audience,
    reply: oneshot::Sender<Response<ReplyBody>>,
}

impl Relay {
    /// Also returns the future of the reply. Dropping that cancels the work.
    pub fn new(
        request: Request<RequestBody>,
        audience: Audience,
    ) -> (Relay, impl Future<Output = Response<ReplyBody>>) {
        let (reply, replied) = oneshot::channel();
        let refusal = |_| {
            let failure = Failure::Unavailable("the request was given up; send it again");
            failure.into_response().map(|body| split(body).0)
        };
        (Relay { request, audience, reply }, async move { replied.await.unwrap_or_else(refusal) })
    }

    /// Answers on the worker. To the budget of batches, each request is a connection of its own.
    pub async fn answer(self, app: Rc<App>) {
        app.shared.follow_reloads();
        let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let client = Client { audience: self.audience, batches: ConnectionBatches::new(task) };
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
        let (body, stream) = split(body);
        let _ = self.reply.send(Response::from_parts(head, body));
        if let Some(stream) = stream {
            stream.send(app).await;
        }
    }
}

/// The body that goes to the other program, and what stays on the worker to feed it.
fn split(body: Body) -> (ReplyBody, Option<Stream>) {
    match body {
        Body::Whole(bytes) => (Full::new(bytes).map_err(|never| match never {}).boxed(), None),
        Body::Streamed(pieces) => {
            let (to, from) = mpsc::channel::<Option<Bytes>>(1);
            let frames = stream::try_unfold(from, |mut from| async {
                let cut_off = || io::Error::other("the reply to a batch was cut off");
                let piece = from.recv().await.ok_or_else(cut_off)?;
                Ok(piece.map(|piece| (Frame::data(piece), from)))
            });
            (BoxBody::new(StreamBody::new(frames)), Some(Stream { pieces, to }))
        }
    }
}

/// The worker's end of a streamed reply.
struct Stream {
    pieces: Pieces,
    /// It takes each piece, and then `None`. A channel that closes before that has been cut off.
    to: mpsc::Sender<Option<Bytes>>,
}

impl Stream {
    async fn send(mut self, app: &App) {
        let (timeout, mut has_more) = (app.shared.limits.idle_timeout, true);
        while has_more {
            let Ok(room) = time::timeout(timeout, self.to.reserve()).await else {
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
