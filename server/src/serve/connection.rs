//! One connection, in HTTP/1 or in HTTP/2 without TLS: its first bytes tell which.
//!
//! When the client hangs up or resets a stream, hyper drops that request's future, which cancels
//! its work. If more requests are pipelined behind it, hyper notices the hang-up only when it
//! writes the next reply.

use std::{
    convert::Infallible,
    error::Error,
    future::poll_fn,
    io::{self, IoSlice},
    mem::MaybeUninit,
    pin::{Pin, pin},
    rc::Rc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body_util::Either;
use hyper::{
    StatusCode,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::TokioIo;
use socket2::{SockRef, Socket};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf},
    net::TcpStream,
};

use super::{
    backlog::{Backlog, Unread},
    reply::Reply,
    watch::{Order, Watch},
};
use crate::{
    http::{App, Audience, Client, ConnectionBatches},
    observe::metrics::Closing,
};

/// A request's line and headers together. hyper also allows at most 100 headers in HTTP/1.
const MAX_HEAD_BYTES: usize = 64 << 10;

const MAX_HTTP2_STREAMS: u32 = 256;

/// How far a batch runs ahead of its client in HTTP/2.
const HTTP2_SEND_BUFFER_BYTES: usize = 64 << 10;

/// About how much memory the headers of unsent replies hold when the socket is full and every
/// HTTP/2 stream is in use.
const HTTP2_HEADS_BYTES: usize = MAX_HTTP2_STREAMS as usize * 1024;

const HTTP2_START: [u8; 4] = *b"PRI ";

/// Runs HTTP/2's streams on the connection's own thread.
#[derive(Clone, Copy)]
struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, stream: F) {
        tokio::task::spawn_local(stream);
    }
}

/// Speaks HTTP on connections. Each worker has one, which all its connections share.
pub struct ConnectionServer {
    pub app: Rc<App>,
    pub backlog: Rc<Backlog>,
    // hyper-util can choose between the two, but has no way to set `max_header_size`.
    http1: http1::Builder,
    http2: http2::Builder<LocalExecutor>,
}

impl ConnectionServer {
    pub fn new(app: App) -> ConnectionServer {
        let (mut http1, mut http2) = (http1::Builder::new(), http2::Builder::new(LocalExecutor));
        // One read can take the buffer past its maximum, so the head needs a limit of its own.
        http1.max_buf_size(MAX_HEAD_BYTES).max_header_size(MAX_HEAD_BYTES);
        http2
            .max_header_list_size(MAX_HEAD_BYTES as u32)
            .max_concurrent_streams(MAX_HTTP2_STREAMS)
            .max_send_buf_size(HTTP2_SEND_BUFFER_BYTES);
        let backlog = Rc::new(Backlog::new(app.tally.clone()));
        ConnectionServer { app: Rc::new(app), backlog, http1, http2 }
    }

    /// Serves until the client leaves or the watch orders otherwise.
    pub async fn serve(
        &self,
        socket: Socket,
        audience: Audience,
        watch: &Rc<Watch>,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        watch.attach(task.clone());
        let mut stream = Watched {
            // A Unix socket is wrapped as a `TcpStream` too, since reading, writing and shutting
            // down are the same system calls for both.
            stream: TcpStream::from_std(socket.into())?,
            watch: Rc::clone(watch),
            backlog: Rc::clone(&self.backlog),
            put_back: Bytes::new(),
            unsent_heads: None,
        };
        let Some(start) = stream.peek().await? else { return Ok(()) };

        let client = Rc::new(Client { audience, batches: ConnectionBatches::new(task) });
        let service = service_fn(|request: hyper::Request<_>| {
            let (app, backlog) = (Rc::clone(&self.app), Rc::clone(&self.backlog));
            let (client, unanswered) = (Rc::clone(&client), watch.note_request());
            async move {
                // A supervisor restarts a server that is slow to say that it lives.
                if backlog.is_full() && !matches!(request.uri().path(), "/health" | "/ready") {
                    Box::pin(backlog.make_room()).await;
                }
                let response = app.respond(&client, request.map(Either::Left)).await;
                Ok::<_, Infallible>(response.map(|body| Reply {
                    body,
                    backlog,
                    request: unanswered,
                }))
            }
        });
        if start == HTTP2_START {
            watch.note_http2();
            let connection = pin!(self.http2.serve_connection(TokioIo::new(stream), service));
            drive(watch, &client, connection, http2::Connection::graceful_shutdown).await?;
        } else {
            let connection = pin!(self.http1.serve_connection(TokioIo::new(stream), service));
            drive(watch, &client, connection, http1::Connection::graceful_shutdown).await?;
        }
        if client.batches.is_evicted() {
            self.app.tally.count_closing(Closing::Evicted);
        }
        Ok(())
    }
}

/// Polls a connection until it ends, and carries out the orders that its watch is given.
async fn drive<C: Future<Output = hyper::Result<()>>>(
    watch: &Watch,
    client: &Client,
    mut connection: Pin<&mut C>,
    finish: fn(Pin<&mut C>),
) -> hyper::Result<()> {
    let mut finishing = false;
    poll_fn(|cx| {
        match watch.order() {
            _ if client.batches.is_evicted() => return Poll::Ready(Ok(())),
            Order::Finish if !finishing => {
                finishing = true;
                finish(connection.as_mut());
            }
            Order::Serve | Order::Finish => {}
            Order::TimeOut | Order::Close => return Poll::Ready(Ok(())),
        }
        connection.as_mut().poll(cx)
    })
    .await
}

/// Writes an HTTP/1 error reply straight to a socket that is about to be closed. It never waits: if
/// the socket is full, the reply is lost.
pub fn send_refusal(socket: &Socket, status: StatusCode, cause: &str) {
    let retry = if status == StatusCode::SERVICE_UNAVAILABLE { "retry-after: 1\r\n" } else { "" };
    let reply = format!(
        "HTTP/1.1 {status}\r\ncontent-type: text/plain; charset=utf-8\r\ncache-control: no-store\r\n\
         connection: close\r\n{retry}content-length: {}\r\n\r\n{cause}\n",
        cause.len() + 1
    );
    let _ = socket.send(reply.as_bytes());
    // Closing a socket that has unread input resets the connection, which could lose the reply.
    let _ = socket.recv(&mut [MaybeUninit::uninit(); 16 << 10]);
}

/// A socket that tells the watch what passes through it.
struct Watched {
    stream: TcpStream,
    watch: Rc<Watch>,
    backlog: Rc<Backlog>,
    /// What `peek` has read, and hyper has not.
    put_back: Bytes,
    /// The backlog counts the pieces of bodies, so it would miss replies that have only headers.
    /// While an HTTP/2 socket is full, this entry stands for all of those.
    unsent_heads: Option<Unread>,
}

impl Watched {
    /// Reads the first bytes and keeps them for hyper. Returns `None` if the connection is ordered
    /// to end before they arrive.
    async fn peek(&mut self) -> io::Result<Option<[u8; HTTP2_START.len()]>> {
        let (watch, mut start) = (Rc::clone(&self.watch), [0; HTTP2_START.len()]);
        let mut read = pin!(self.read_exact(&mut start));
        let has_come = poll_fn(|cx| match watch.order() {
            Order::Serve => read.as_mut().poll(cx).map_ok(|_| true),
            _ => Poll::Ready(Ok(false)),
        })
        .await?;
        self.put_back = Bytes::copy_from_slice(&start);
        Ok(has_come.then_some(start))
    }
}

impl Drop for Watched {
    fn drop(&mut self) {
        if self.watch.order() == Order::TimeOut {
            let cause = "the request's headers came too slowly";
            send_refusal(&SockRef::from(&self.stream), StatusCode::REQUEST_TIMEOUT, cause);
        }
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // The socket's next bytes go with those that were put back. Given four bytes alone, hyper
        // would double its buffer for the rest, and keep it for as long as the connection lasts.
        let put_back_bytes = self.put_back.len().min(buffer.remaining());
        if put_back_bytes > 0 {
            buffer.put_slice(&self.put_back.split_to(put_back_bytes));
        }
        let before = buffer.filled().len();
        if buffer.remaining() > 0 {
            let read = Pin::new(&mut self.stream).poll_read(cx, buffer)?;
            if read.is_pending() && put_back_bytes == 0 {
                return Poll::Pending;
            }
        }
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
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        if written.is_ready() {
            self.unsent_heads = None;
        } else if self.watch.is_http2() && self.unsent_heads.is_none() {
            self.unsent_heads = Some(self.backlog.hold(&self.watch, HTTP2_HEADS_BYTES));
        }
        written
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
