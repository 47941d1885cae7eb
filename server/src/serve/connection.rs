//! One connection, in HTTP/1 or in HTTP/2 without TLS: its first bytes tell which.
//!
//! When the client hangs up or resets a stream, hyper drops that request's future. Behind
//! pipelined requests it sees a hang-up only when it writes the next reply.

use std::{convert::Infallible, error::Error, rc::Rc};

use hyper::service::service_fn;
use hyper_util::{rt::TokioIo, server::conn::auto};
use socket2::Socket;
use tokio::net::TcpStream;

use crate::http::App;

/// Runs HTTP/2's streams on the connection's own thread.
#[derive(Clone, Copy)]
struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, stream: F) {
        tokio::task::spawn_local(stream);
    }
}

pub async fn serve(socket: Socket, app: Rc<App>) {
    if let Err(error) = try_serve(socket, app).await {
        tracing::debug!("a connection ended early: {error}");
    }
}

async fn try_serve(socket: Socket, app: Rc<App>) -> Result<(), Box<dyn Error + Send + Sync>> {
    // Unix sockets pass as TCP too. Reading, writing and shutting down are the same system calls.
    let stream = TcpStream::from_std(socket.into())?;
    let service = service_fn(move |request| {
        let app = Rc::clone(&app);
        async move { Ok::<_, Infallible>(app.respond(request).await) }
    });
    auto::Builder::new(LocalExecutor).serve_connection(TokioIo::new(stream), service).await
}
