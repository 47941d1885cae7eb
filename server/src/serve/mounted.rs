//! The routes as a tower service, for another program's server. It has workers and no listener.

use std::{
    convert::Infallible,
    fmt, io,
    num::NonZeroUsize,
    sync::Arc,
    task::{Context, Poll},
    thread,
    time::Duration,
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http_body_util::{BodyExt, Either};
use hyper::{Request, Response, body::Body};
use syzring_engine::Tablebase;

use super::{
    relay::{Relay, ReplyBody},
    workers::Workers,
};
use crate::{
    http::{Audience, BodyError, HttpArgs, Shared},
    observe::metrics::Metrics,
};

/// The settings of [`Routes`]. Start from [`RoutesConfig::default`], which has the server's defaults.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RoutesConfig {
    /// How many threads answer, each with its own ring. The default is one for each core.
    pub threads: usize,
    /// How many replies are kept, at about 4 KiB each. 0 turns the reply cache off.
    pub cached_replies: u32,
    /// How long a request may wait before it gets a 504, from 1 ms to a day.
    pub timeout: Duration,
    /// The most batches that are answered at once. 0 turns batches off.
    pub max_batches: usize,
    /// The most positions in one batch, which can only be lowered. A longer one gets a 413.
    pub max_batch_positions: u32,
}

impl Default for RoutesConfig {
    fn default() -> RoutesConfig {
        let args = HttpArgs::default();
        RoutesConfig {
            threads: thread::available_parallelism().map_or(1, NonZeroUsize::get),
            cached_replies: args.cache,
            timeout: args.limits.timeout,
            max_batches: args.max_batches,
            max_batch_positions: args.max_batch_positions,
        }
    }
}

impl RoutesConfig {
    fn to_args(&self) -> io::Result<(NonZeroUsize, HttpArgs)> {
        let invalid = |rule| Err(io::Error::new(io::ErrorKind::InvalidInput, rule));
        let mut args = HttpArgs::default();
        let Some(threads) = NonZeroUsize::new(self.threads) else {
            return invalid("the routes need at least one thread".to_owned());
        };
        if !(Duration::from_millis(1)..=Duration::from_secs(86_400)).contains(&self.timeout) {
            return invalid("the timeout must be from 1 ms to a day".to_owned());
        }
        if !(1..=args.max_batch_positions).contains(&self.max_batch_positions) {
            return invalid(format!(
                "a batch may have 1 to {} positions",
                args.max_batch_positions
            ));
        }
        args.cache = self.cached_replies;
        args.limits.timeout = self.timeout;
        args.max_batches = self.max_batches;
        args.max_batch_positions = self.max_batch_positions;
        Ok((threads, args))
    }
}

/// The server's routes as a [tower service](tower_service::Service): probes, mainlines, batches, the
/// lists of endgames, the page and `openapi.json`, with the server's headers and reply cache.
///
/// Give it to axum's `Router::nest_service`, or to hyper through hyper-util's `TowerToHyperService`.
/// It expects paths without your prefix. The page's links are relative, so end the prefix with a
/// slash, as in `/tablebase/`.
///
/// Requests are answered on threads of its own, so it works on any runtime. Dropping a reply's future
/// or its body cancels the work. Clones share everything, and the threads end with the last clone
/// and the last reply. [`Tablebase::reload`] takes effect with the next request.
///
/// It is safe on a public address: no route changes anything, no reply names a path, and the metrics
/// are [apart](Routes::monitoring). Waiting requests and the memory of batches are bounded as in the
/// server. Limits on connections and on unread single replies, CORS and the access log are left to
/// your server. The other distances (`dtm`, `dtw` and `dtc`) are always `null`.
#[derive(Clone)]
pub struct Routes {
    workers: Arc<Workers>,
    audience: Audience,
}

impl Routes {
    /// Starts the threads. Like the server, it has the tables [sealed](Tablebase::seal_when_idle)
    /// while their disks are idle, since no reply from an unchecked table may be cached.
    ///
    /// # Errors
    ///
    /// If a setting is out of range, or a thread or its ring cannot be made.
    pub fn new(tablebase: &Tablebase, config: RoutesConfig) -> io::Result<Routes> {
        let (threads, args) = config.to_args()?;
        let workers = Shared::new(&args, tablebase.clone(), Default::default(), Metrics::new(None))
            .and_then(|shared| Workers::start(threads, &shared))
            .map_err(|error| io::Error::other(format!("{error:#}")))?;
        tablebase.seal_when_idle();
        Ok(Routes { workers: Arc::new(workers), audience: Audience::Mounted })
    }

    /// A service with only `/health`, `/ready`, `/metrics` and `/monitor`, about these routes. Mount
    /// it where the public cannot reach it, since the metrics name files and hosts.
    #[must_use]
    pub fn monitoring(&self) -> Routes {
        Routes { audience: Audience::Monitors, ..self.clone() }
    }
}

impl<B> tower_service::Service<Request<B>> for Routes
where
    B: Body<Data = Bytes, Error: Into<BodyError>> + Send + 'static,
{
    type Response = Response<ReplyBody>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Self::Response, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let request = request.map(|body| Either::Right(body.map_err(Into::into).boxed_unsync()));
        let (relay, reply) = Relay::new(request, self.audience);
        let workers = Arc::clone(&self.workers);
        Box::pin(async move {
            workers.relay(relay).await;
            Ok(reply.await)
        })
    }
}

impl fmt::Debug for Routes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Routes").field("audience", &self.audience).finish_non_exhaustive()
    }
}
