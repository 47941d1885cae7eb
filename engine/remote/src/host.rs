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

use reqwest::{Client, Request, Response, Url, header::RANGE};
use syzring_files::{catalog::HostStatus, sync::Mutex};
use tokio::time::{sleep, timeout_at};

use crate::{
    client::client_builder,
    config::HostRules,
    connections::{Connection, Connections},
    exchange::{self, Reply},
    failure::Failure,
    pace::Pace,
};

/// The pauses between tries double up to this. Up to half of each is taken off at random, so that the
/// requests which failed together do not return together.
const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// Even without a timeout, a request fails if the host makes it wait longer than this. Otherwise it
/// would seem to hang.
const LONGEST_WAIT: Duration = Duration::from_secs(86_400);

/// An error status may be about one file, or about both tables of one endgame. So it takes at least
/// this many files to show by their statuses that the host is down.
const REFUSED_FILES: usize = 3;

/// Hosts are numbered downwards from here, where no `st_dev` is.
static NEXT_DEVICE: AtomicU64 = AtomicU64::new(u64::MAX - 1);

pub struct Host {
    pub status: Arc<HostStatus>,
    /// It only builds requests.
    pub client: Client,
    rules: HostRules,
    connections: Connections,
    pace: Mutex<Pace>,
    /// The paths that have used up their tries since the last success.
    failing: Mutex<HashSet<String>>,
}

/// How far one request is with its tries.
pub struct Tries {
    deadline: Option<Instant>,
    retries: u32,
    /// Those since it last got further.
    failures: u32,
}

impl Tries {
    /// When a try that starts now must have ended.
    fn deadline(&self) -> Instant {
        self.deadline.unwrap_or_else(|| Instant::now() + LONGEST_WAIT)
    }
}

impl Host {
    pub fn new(name: String, rules: HostRules) -> io::Result<Host> {
        let client = || {
            let builder = client_builder(rules.use_proxy)?.pool_max_idle_per_host(1);
            let builder = builder.connect_timeout(rules.silence).read_timeout(rules.silence);
            builder.build().map_err(io::Error::other)
        };
        let clients = (0..rules.connections).map(|_| client()).collect::<io::Result<_>>()?;
        // Reads that the rate holds back are better off in the scheduler, which can still drop them.
        let depth = rules.connections.min(rules.requests_per_second) as usize;
        let device = NEXT_DEVICE.fetch_sub(1, Relaxed);
        Ok(Host {
            status: Arc::new(HostStatus { device, name, depth, ..HostStatus::default() }),
            client: client()?,
            connections: Connections::new(clients),
            pace: Mutex::new(Pace::new(&rules, Instant::now())),
            failing: Mutex::default(),
            rules,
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
    pub async fn send(&self, request: &Request) -> Result<Reply, Failure> {
        let mut tries = self.tries(u32::MAX);
        loop {
            let deadline = tries.deadline();
            let outcome = timeout_at(deadline.into(), self.try_once(request, deadline)).await;
            let outcome = outcome.unwrap_or(Err(Failure::Silent));
            if !self.wait_to_retry(&mut tries, request.url(), outcome.as_ref().err()).await {
                return outcome;
            }
        }
    }

    /// Makes one try, and leaves the reply's body to the caller, who holds the connection meanwhile.
    pub async fn open(
        &self,
        request: &Request,
        tries: &Tries,
    ) -> Result<(Response, Connection<'_>), Failure> {
        let connection = self.turn(tries.deadline()).await?;
        // The caller has a thread of its own, on which a yield would let no other task run.
        let _ = tokio::spawn(let_connections_return()).await;
        Ok((self.open_on(&connection, request).await?, connection))
    }

    /// The tries for a new request, with no more than `most_retries` after the first.
    pub fn tries(&self, most_retries: u32) -> Tries {
        let deadline = self.rules.timeout.map(|timeout| Instant::now() + timeout);
        Tries { deadline, retries: self.rules.retries.min(most_retries), failures: 0 }
    }

    /// Notes that a try has got further, even if it has then failed.
    pub fn note_progress(&self, tries: &mut Tries) {
        tries.failures = 0;
        self.judge("", None);
    }

    /// Takes the end of a try. If there is to be another, waits for its time and returns true.
    ///
    /// While the host is down, each request gets one try. Those who need it then fail soon and add
    /// no load, and yet the first request after its return succeeds.
    pub async fn wait_to_retry(
        &self,
        tries: &mut Tries,
        url: &Url,
        failure: Option<&Failure>,
    ) -> bool {
        let outage = failure.filter(|failure| failure.is_transient());
        let pause = LONGEST_PAUSE.min(self.rules.first_pause * (1 << tries.failures.min(16)));
        let is_last = tries.failures == tries.retries
            || self.is_down()
            || Instant::now() + pause >= tries.deadline();
        let Some(failure) = outage.filter(|it| !is_last && !matches!(it, Failure::Paused(_)))
        else {
            self.judge(url.path(), outage);
            return false;
        };
        let pause = pause.mul_f64(1.0 - fastrand::f64() / 2.0);
        if self.rules.logs_retries {
            tracing::warn!(
                "{url}: {failure}; trying again in {:.1?}",
                pause.max(self.pause_left())
            );
        }
        sleep(pause).await;
        tries.failures += 1;
        self.status.retries.fetch_add(1, Relaxed);
        true
    }

    /// Notes whether the host is down, after the last try for a path.
    fn judge(&self, path: &str, outage: Option<&Failure>) {
        let (name, mut failing) = (&self.status.name, self.failing.lock());
        let enough = match outage {
            Some(Failure::Status(_)) => self.rules.files_until_down.max(REFUSED_FILES),
            _ => self.rules.files_until_down,
        };
        if outage.is_none() {
            failing.clear();
        } else if failing.len() < enough {
            failing.insert(path.to_owned());
            if failing.len() < enough {
                return;
            }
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

    async fn open_on(&self, on: &Connection<'_>, request: &Request) -> Result<Response, Failure> {
        self.status.requests.fetch_add(1, Relaxed);
        exchange::open(on, request, |time| {
            if self.rules.logs_retries {
                tracing::warn!("{} asks for a pause of {} s", self.status.name, time.as_secs());
            }
            self.pace.lock().pause(time, Instant::now());
        })
        .await
    }

    async fn exchange(&self, on: Connection<'_>, request: &Request) -> Result<Reply, Failure> {
        let start = Instant::now();
        let reply = exchange::take_body(request, self.open_on(&on, request).await?).await?;
        self.pace.lock().note_reply(start.elapsed());
        let_connections_return().await;
        Ok(reply)
    }
}

/// After a reply, two other tasks, one after the other, put its connection back. If its client were
/// used sooner, it would open another.
async fn let_connections_return() {
    for _ in 0..2 {
        tokio::task::yield_now().await;
    }
}
