//! One connection, in HTTP/1 or in HTTP/2 without TLS: its first bytes tell which.
//!
//! When the client hangs up or resets a stream, hyper drops that request's future. Behind
//! pipelined requests it sees a hang-up only when it writes the next reply.

use std::{
    convert::Infallible,
    error::Error,
    future::poll_fn,
    io::{self, IoSlice},
    mem::{self, MaybeUninit},
    pin::{Pin, pin},
    rc::Rc,
    task::{Context, Poll, ready},
};

use futures_util::{StreamExt, stream};
use hyper::{Request, StatusCode, Version, body::Incoming, service::service_fn};
use hyper_util::{rt::TokioIo, server::conn::auto};
use socket2::{SockRef, Socket};
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use super::watch::{Order, Unanswered, Watch};
use crate::http::{App, Body};

/// A request's line and headers together. hyper also allows at most 100 headers in HTTP/1.
const MAX_HEAD_BYTES: usize = 64 << 10;

const MAX_HTTP2_STREAMS: u32 = 256;

/// Runs HTTP/2's streams on the connection's own thread.
#[derive(Clone, Copy)]
pub struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, stream: F) {
        tokio::task::spawn_local(stream);
    }
}

pub type Protocols = auto::Builder<LocalExecutor>;

pub fn protocols() -> Protocols {
    let mut protocols = auto::Builder::new(LocalExecutor);
    protocols.http1().max_buf_size(MAX_HEAD_BYTES);
    let mut http2 = protocols.http2();
    http2.max_header_list_size(MAX_HEAD_BYTES as u32).max_concurrent_streams(MAX_HTTP2_STREAMS);
    protocols
}

/// Serves until the client leaves or the watch orders otherwise.
pub async fn serve(
    socket: Socket,
    protocols: &Protocols,
    app: Rc<App>,
    watch: Rc<Watch>,
) -> Result<(), Box<dyn Error + Send + Sync>> {
    // Unix sockets pass as TCP too. Reading, writing and shutting down are the same system calls.
    let stream = Watched { stream: TcpStream::from_std(socket.into())?, watch: Rc::clone(&watch) };
    let watched = Rc::clone(&watch);
    let service = service_fn(move |request: Request<Incoming>| {
        let unanswered = watched.note_request(request.version() == Version::HTTP_2);
        let app = Rc::clone(&app);
        async move {
            let mut response = app.respond(request).await;
            if let body @ Body::Streamed(_) = response.body_mut() {
                *body = watch_stream(mem::replace(body, Body::EMPTY), unanswered);
            }
            Ok::<_, Infallible>(response)
        }
    });
    let mut connection = pin!(protocols.serve_connection(TokioIo::new(stream), service));

    watch.attach(poll_fn(|cx| Poll::Ready(cx.waker().clone())).await);
    let mut finishing = false;
    poll_fn(|cx| {
        match watch.order() {
            Order::Serve => {}
            Order::Finish if mem::replace(&mut finishing, true) => {}
            Order::Finish => connection.as_mut().graceful_shutdown(),
            Order::TimeOut | Order::Close => return Poll::Ready(Ok(())),
        }
        connection.as_mut().poll(cx)
    })
    .await
}

/// hyper asks a stream for its next piece only once the client has made room for it.
fn watch_stream(body: Body, unanswered: Unanswered) -> Body {
    let unread = unanswered.stream();
    body.map_stream(|mut pieces| {
        Box::pin(stream::poll_fn(move |cx| {
            let piece = pieces.poll_next_unpin(cx);
            unread.set(piece.is_ready().then_some(0));
            piece
        }))
    })
}

/// Writes a last reply in HTTP/1, if the socket takes it at once.
pub fn turn_away(socket: &Socket, status: StatusCode, cause: &str) {
    let retry = if status == StatusCode::SERVICE_UNAVAILABLE { "retry-after: 1\r\n" } else { "" };
    let reply = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain; charset=utf-8\r\ncache-control: no-store\r\n\
         connection: close\r\n{retry}content-length: {}\r\n\r\n{cause}\n",
        cause.len() + 1
    );
    let _ = socket.send(reply.as_bytes());
    // Closing with bytes unread would reset the connection.
    let _ = socket.recv(&mut [MaybeUninit::uninit(); 16 << 10]);
}

/// A socket that tells the watch what passes through it.
struct Watched {
    stream: TcpStream,
    watch: Rc<Watch>,
}

impl Drop for Watched {
    fn drop(&mut self) {
        if self.watch.order() == Order::TimeOut {
            let cause = "the request's headers came too slowly";
            turn_away(&SockRef::from(&self.stream), StatusCode::REQUEST_TIMEOUT, cause);
        }
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(cx, buffer))?;
        self.watch.note_received(&buffer.filled()[before..]);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.watch.note_writing();
        Pin::new(&mut self.stream).poll_write_vectored(cx, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
