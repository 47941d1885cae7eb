//! One mirror or bucket. Every request to it goes through here, so that the limits on connections
//! and rate hold for all of them, and all are tried again by the same rules.

use std::{
    collections::HashSet,
    io,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use reqwest::{Client, Request, header::RANGE};
use syzring_files::{catalog::HostStatus, sync::Mutex};
use tokio::time::{sleep, timeout_at};

use super::{
    Failure, NetworkConfig,
    client::client_builder,
    connections::{Connection, Connections},
    exchange::{Reply, exchange},
    pace::Pace,
};

const MAX_TRIES: u32 = 6;

/// The pause before the second try. It doubles with each further one, and up to half of it is taken
/// off at random, so that the reads which failed together do not return together.
const FIRST_PAUSE: Duration = Duration::from_millis(50);

/// An error status may be about one file, or about both tables of one endgame. The host counts as
/// down once this many files have got one, with no success in between.
const FAILING_FILES: usize = 3;

/// Hosts are numbered downwards from here, where no `st_dev` is.
static NEXT_DEVICE: AtomicU64 = AtomicU64::new(u64::MAX - 1);

pub struct Host {
    pub status: Arc<HostStatus>,
    /// It only builds requests.
    pub client: Client,
    timeout: Duration,
    connections: Connections,
    pace: Mutex<Pace>,
    /// The paths of those files.
    failing: Mutex<HashSet<String>>,
}

impl Host {
    pub fn new(name: String, config: &NetworkConfig) -> io::Result<Host> {
        let client = || {
            let silence = config.timeout / 3;
            let builder =
                client_builder(config.use_proxy)?.connect_timeout(silence).read_timeout(silence);
            builder.pool_max_idle_per_host(1).build().map_err(io::Error::other)
        };
        let clients = (0..config.connections).map(|_| client()).collect::<io::Result<_>>()?;
        // Reads that the rate holds back are better off in the scheduler, which can still drop them.
        let depth = config.connections.min(config.requests_per_second) as usize;
        let device = NEXT_DEVICE.fetch_sub(1, Relaxed);
        Ok(Host {
            status: Arc::new(HostStatus { device, name, depth, ..HostStatus::default() }),
            client: client()?,
            timeout: config.timeout,
            connections: Connections::new(clients),
            pace: Mutex::new(Pace::new(config.requests_per_second, Instant::now())),
            failing: Mutex::default(),
        })
    }

    pub fn is_down(&self) -> bool {
        self.status.is_down.load(Relaxed)
    }

    /// What is left of the pause that it has asked for.
    pub fn pause_left(&self) -> Duration {
        self.pace.lock().pause_left(Instant::now())
    }

    pub fn end_pause(&self) {
        self.pace.lock().end_pause(Instant::now());
    }

    /// Sends a request until it succeeds, fails for good, or has used up its tries or its time.
    ///
    /// While the host is down, each request gets one try. Those who need it then fail soon and add
    /// no load, and yet the first request after its return succeeds.
    pub async fn send(&self, request: &Request) -> Result<Reply, Failure> {
        let deadline = Instant::now() + self.timeout;
        let (mut tries, mut pause) = (1, FIRST_PAUSE);
        let outcome = loop {
            let outcome = timeout_at(deadline.into(), self.try_once(request, deadline)).await;
            let outcome = outcome.unwrap_or(Err(Failure::Silent));
            let may_help = |it: &Failure| it.is_transient() && !matches!(it, Failure::Paused(_));
            let is_last =
                tries == MAX_TRIES || self.is_down() || Instant::now() + pause >= deadline;
            if is_last || !outcome.as_ref().is_err_and(may_help) {
                break outcome;
            }
            sleep(pause.mul_f64(1.0 - fastrand::f64() / 2.0)).await;
            (tries, pause) = (tries + 1, 2 * pause);
            self.status.retries.fetch_add(1, Relaxed);
        };
        self.judge(request.url().path(), outcome.as_ref().err().filter(|it| it.is_transient()));
        outcome
    }

    /// Notes whether the host is down, after the last try for a path.
    fn judge(&self, path: &str, outage: Option<&Failure>) {
        let (name, mut failing) = (&self.status.name, self.failing.lock());
        match outage {
            None => failing.clear(),
            Some(Failure::Status(_)) if failing.len() < FAILING_FILES => {
                failing.insert(path.to_owned());
                if failing.len() < FAILING_FILES {
                    return;
                }
            }
            Some(_) => {}
        }
        match (self.status.is_down.swap(outage.is_some(), Relaxed), outage) {
            (false, Some(failure)) => tracing::warn!("{name} is down: {failure}"),
            (true, None) => tracing::info!("{name} is answering again"),
            _ => {}
        }
    }

    /// One try, with a second request if it is a read that straggles. The first success counts.
    async fn try_once(&self, request: &Request, deadline: Instant) -> Result<Reply, Failure> {
        let mut first = pin!(self.exchange(self.turn(deadline).await?, request));
        let second = async {
            let time = self.pace.lock().straggler_time();
            sleep(time).await;
            let is_read = request.headers().contains_key(RANGE);
            (is_read && !self.is_down() && self.pace.lock().pay_for_hedge()).then_some(())?;
            let turn = self.turn(deadline).await.ok()?;
            self.status.hedges.fetch_add(1, Relaxed);
            self.exchange(turn, request).await.ok()
        };
        tokio::select! {
            outcome = &mut first => outcome,
            Some(reply) = second => Ok(reply),
        }
    }

    /// Waits for a connection, for the end of any pause, and for a turn within the rate.
    async fn turn(&self, deadline: Instant) -> Result<Connection<'_>, Failure> {
        let connection = self.connections.take().await;
        let mut is_booked = false;
        loop {
            let now = Instant::now();
            let pause = self.pace.lock().pause_left(now);
            let wait = match (pause.is_zero(), is_booked) {
                (true, true) => return Ok(connection),
                (true, false) => self.pace.lock().book(now),
                (false, _) if now + pause < deadline => pause,
                (false, _) => return Err(Failure::Paused(pause)),
            };
            is_booked = pause.is_zero();
            // Even a sleep of no time lasts until the timer's next millisecond.
            if !wait.is_zero() {
                sleep(wait).await;
            }
        }
    }

    async fn exchange(&self, on: Connection<'_>, request: &Request) -> Result<Reply, Failure> {
        self.status.requests.fetch_add(1, Relaxed);
        let (start, pause) = (Instant::now(), |time| self.pace.lock().pause(time, Instant::now()));
        let reply = exchange(&on, request, pause).await?;
        self.pace.lock().note_reply(start.elapsed());
        // Two other tasks, one after the other, put the connection back. If its client were used
        // sooner, it would open another.
        for _ in 0..2 {
            tokio::task::yield_now().await;
        }
        Ok(reply)
    }
}
