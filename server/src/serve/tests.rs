//! Tests with real workers and sockets, on a disk that completes no read until the test says so.

use std::{
    fs, io,
    os::unix::{fs::FileExt, net::UnixStream},
    path::Path,
    sync::Arc,
    task::Waker,
    time::Duration,
};

use clap::{Args as _, FromArgMatches};
use futures_util::future::join_all;
use http_body_util::{BodyExt, Either};
use hyper::{
    Request, Response,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use syzring_engine::{Catalog, Config, Storage, Tablebase, Variant};
use syzring_positions::access_log::LoggedRequest;
use tempfile::TempDir;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::{Semaphore, SemaphorePermit},
    task::JoinHandle,
};

use super::{
    relay::{Relay, ReplyBody},
    worker::Message,
    workers::Workers,
};
use crate::{
    http::{Audience, ConnectionBatches, HttpArgs, Shared},
    observe::metrics::{Closing, Metrics},
};

const PROBE: &str = "http://localhost/standard?fen=8/8/8/8/8/4k3/8/5K1Q";

/// Each read takes one permit, unless the semaphore is closed. It is as slow as a hard disk's.
struct StalledDisk(Arc<Semaphore>);

impl Storage for StalledDisk {
    async fn read_at(&self, path: &Path, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.acquire().await.into_iter().for_each(SemaphorePermit::forget);
        tokio::time::sleep(Duration::from_millis(3)).await;
        fs::File::open(path)?.read_at(buffer, offset)
    }
}

struct Rig {
    workers: Workers,
    disk: Arc<Semaphore>,
    shared: Arc<Shared>,
    folder: TempDir,
}

impl Rig {
    fn new(workers: usize) -> Rig {
        Rig::with_flags(workers, &[])
    }

    fn with_flags(workers: usize, flags: &[&str]) -> Rig {
        Rig::with_config(workers, flags, Config::default())
    }

    fn with_config(workers: usize, flags: &[&str], config: Config) -> Rig {
        let (folder, mut catalog) = (syzring_fixtures::folder_with("K"), Catalog::new());
        catalog.add_folder(Variant::Standard, folder.path()).unwrap();
        let disk = Arc::new(Semaphore::new(0));
        let tablebase = Tablebase::with_storage(catalog, config, StalledDisk(Arc::clone(&disk)));
        let command = HttpArgs::augment_args(clap::Command::new("").no_binary_name(true));
        let args = HttpArgs::from_arg_matches(&command.get_matches_from(flags)).unwrap();
        let shared =
            Shared::new(&args, tablebase.unwrap(), Default::default(), Metrics::new(None)).unwrap();
        let workers = Workers::start(workers.try_into().unwrap(), &shared).unwrap();
        Rig { workers, disk, shared, folder }
    }

    async fn connect(&self) -> TokioIo<tokio::net::UnixStream> {
        let (client, server) = tokio::net::UnixStream::pair().unwrap();
        let server: UnixStream = server.into_std().unwrap();
        self.workers.assign(server.into(), Audience::All, usize::MAX).await.unwrap();
        TokioIo::new(client)
    }

    /// Sends a request on a connection of its own, and returns once a worker has read it. The task
    /// gives the status, and aborting it hangs up.
    async fn send(&self, request: Request<String>) -> JoinHandle<u16> {
        let (mut client, server) = tokio::net::UnixStream::pair().unwrap();
        let server = server.into_std().unwrap();
        let unread = server.try_clone().unwrap();
        let (method, uri, body) = (request.method(), request.uri(), request.body());
        let headers = format!("Connection: close\r\nContent-Length: {}", body.len());
        let text = format!("{method} {uri} HTTP/1.1\r\n{headers}\r\n\r\n{body}");
        client.write_all(text.as_bytes()).await.unwrap();
        self.workers.assign(server.into(), Audience::All, usize::MAX).await.unwrap();
        self.until(|_| rustix::io::ioctl_fionread(&unread).unwrap() == 0).await;
        tokio::spawn(async move {
            let mut reply = String::new();
            client.read_to_string(&mut reply).await.unwrap();
            reply.split(' ').nth(1).unwrap().parse().unwrap()
        })
    }

    async fn text(&self, request: Request<String>) -> (u16, String) {
        let (mut sender, connection) = http1::handshake(self.connect().await).await.unwrap();
        tokio::spawn(connection);
        let (head, body) = sender.send_request(request).await.unwrap().into_parts();
        let text = body.collect().await.unwrap().to_bytes();
        (head.status.as_u16(), String::from_utf8(text.into()).unwrap())
    }

    /// The value of the first series whose name starts like this.
    async fn metric(&self, name: &str) -> f64 {
        let text = self.text(get("/metrics")).await.1;
        let line = text.lines().find(|line| line.starts_with(name)).unwrap();
        line.rsplit(' ').next().unwrap().parse().unwrap()
    }

    /// Waits until the engine has seen exactly this many requests end or be dropped.
    async fn ended(&self, count: u64) {
        self.until(|statistics| statistics.requests == count).await;
    }

    async fn stalled(&self) {
        self.until(|statistics| statistics.devices.iter().any(|it| it.in_flight > 0)).await;
    }

    async fn until(&self, condition: impl Fn(&syzring_engine::Statistics) -> bool) {
        for _ in 0..6000 {
            if condition(&self.shared.tablebase.statistics()) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        panic!("still {:?}", self.shared.tablebase.statistics());
    }
}

fn get(uri: &str) -> Request<String> {
    Request::get(uri).header("connection", "close").body(String::new()).unwrap()
}

fn probe() -> Request<String> {
    get(PROBE)
}

fn batch(positions: usize) -> Request<String> {
    Request::post("/standard/batch").body("8/8/8/8/8/4k3/8/5K1Q\n".repeat(positions)).unwrap()
}

#[tokio::test]
async fn simultaneous_misses_probe_once() {
    let rig = Rig::new(2);
    let clients = join_all([(); 6].map(|()| rig.send(probe()))).await;
    rig.stalled().await;
    rig.disk.close();
    assert!(join_all(clients).await.into_iter().all(|status| status.unwrap() == 200));
    assert_eq!(rig.shared.tablebase.statistics().requests, 1);
}

#[tokio::test]
async fn hanging_up_drops_the_probe_and_a_waiter_takes_over() {
    let rig = Rig::new(2);
    let prober = rig.send(probe()).await;
    rig.stalled().await;
    let (quitter, stayer) = (rig.send(probe()).await, rig.send(probe()).await);

    prober.abort();
    rig.ended(1).await;
    quitter.abort();
    rig.disk.close();
    assert_eq!(stayer.await.unwrap(), 200);
}

#[tokio::test]
async fn resetting_an_http2_stream_drops_its_probe() {
    let rig = Rig::new(1);
    let handshake = http2::handshake(TokioExecutor::new(), rig.connect().await);
    let (mut sender, connection) = handshake.await.unwrap();
    tokio::spawn(connection);

    let abandoned = sender.send_request(probe());
    rig.stalled().await;
    drop(abandoned);
    rig.ended(1).await;
    rig.disk.close();
    assert_eq!(sender.send_request(probe()).await.unwrap().status(), 200);
}

#[tokio::test]
async fn hanging_up_on_a_batch_drops_its_window_and_starts_no_more() {
    let rig = Rig::new(1);
    let client = rig.send(batch(1000)).await;
    rig.stalled().await;
    client.abort();
    rig.until(|statistics| statistics.requests > 0).await;

    rig.disk.close();
    assert_eq!(rig.send(probe()).await.await.unwrap(), 200);
    assert!(rig.shared.tablebase.statistics().requests < 100);
}

#[tokio::test]
async fn a_stuck_disk_times_out_probers_waiters_and_batch_lines() {
    let rig = Rig::with_flags(2, &["--timeout", "200ms"]);
    for (status, text) in join_all([(); 4].map(|()| rig.text(probe()))).await {
        assert_eq!((status, &*text), (504, "the disks did not answer within 200ms\n"));
    }
    let (status, lines) = rig.text(batch(10)).await;
    assert_eq!((status, lines.matches("did not answer within").count()), (200, 10));
    assert_eq!(rig.text(get("/standard?fen=8/8/8/8/8/4k3/8/5K2")).await.0, 200);

    let readiness = async |wanted| {
        while rig.text(get("/ready")).await.0 != wanted {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let falls_and_recovers = async {
        readiness(503).await;
        assert_eq!(rig.text(get("/health")).await.0, 200);
        rig.disk.close();
        readiness(200).await;
    };
    tokio::time::timeout(Duration::from_secs(60), falls_and_recovers)
        .await
        .expect("/ready is wrong");
}

#[tokio::test]
async fn the_access_log_tells_what_a_request_waited_for_however_it_ends() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let flags = ["--timeout=1h", "--access-log", log.path().to_str().unwrap()];
    let rig = Rig::with_flags(1, &flags);
    let logged = async |count: usize| {
        let text = || fs::read_to_string(&log).unwrap();
        let flushed = async {
            while text().matches('\n').count() < count {
                rig.workers.tell(|| Message::Tick).await;
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        };
        tokio::time::timeout(Duration::from_secs(60), flushed).await.expect("a line is lacking");
        LoggedRequest::parse(text().lines().last().unwrap()).unwrap()
    };
    let assert_delayed = |entry: LoggedRequest, status| {
        let delay = entry.delay.expect("the line has a delay");
        assert_eq!(
            (entry.status, delay.tables.contains(&"KQvK.rtbw".into())),
            (Some(status), true)
        );
        let duration_ms = entry.duration.unwrap().as_secs_f64() * 1e3;
        assert!(delay.disk_ms > 0.0 && delay.queue_ms + delay.disk_ms <= duration_ms + 1e-6);
    };

    // Only the first of these asks the engine, until the last takes over.
    let prober = rig.send(probe()).await;
    rig.stalled().await;
    let (quitter, stayer) = (rig.send(probe()).await, rig.send(probe()).await);
    quitter.abort();
    assert_delayed(logged(1).await, 499);
    prober.abort();
    assert_delayed(logged(2).await, 499);
    rig.disk.close();
    assert_eq!(stayer.await.unwrap(), 200);
    assert_delayed(logged(3).await, 200);

    rig.text(get(&format!("{PROBE}&moves=false"))).await;
    assert_eq!(logged(4).await.delay, None);
}

#[tokio::test]
async fn a_mainline_from_memory_takes_no_shared_timeline() {
    let log = tempfile::NamedTempFile::new().unwrap();
    let rig = Rig::with_flags(1, &["--access-log", log.path().to_str().unwrap()]);
    rig.disk.close();
    // The clock makes another key of the same lookups.
    let mainline = |clock| get(&format!("{}_w_-_-_{clock}_1", PROBE.replace('?', "/mainline?")));
    assert_eq!(rig.text(mainline(0)).await.0, 200);
    let of_the_first = rig.shared.timelines.keys();
    assert_eq!(rig.text(mainline(1)).await.0, 200);
    assert!(of_the_first.len() == 1 && rig.shared.timelines.keys() == of_the_first);
}

#[tokio::test]
async fn a_reply_made_from_the_old_tables_is_delivered_but_not_kept() {
    let rig = Rig::new(1);
    let reload = async {
        rig.stalled().await;
        let mut catalog = Catalog::new();
        fs::remove_file(rig.folder.path().join("KPvK.rtbz")).unwrap();
        catalog.add_folder(Variant::Standard, rig.folder.path()).unwrap();
        rig.shared.tablebase.reload(catalog);
        rig.shared.follow_reloads();
        rig.disk.close();
    };
    let ((status, text), ()) = tokio::join!(rig.text(probe()), reload);
    assert!(status == 200 && text.contains(r#""dtz":9"#), "{text}");
    assert_eq!(rig.shared.cache.len(), 0);
}

#[tokio::test]
async fn unread_replies_without_a_body_count_too() {
    let rig = Rig::new(1);
    let (mut client, server) = tokio::net::UnixStream::pair().unwrap();
    let server = socket2::Socket::from(server.into_std().unwrap());
    server.set_send_buffer_size(0).unwrap();
    rig.workers.assign(server, Audience::All, usize::MAX).await.unwrap();

    let mut frames = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\x04\0\0\0\0\0".to_vec();
    for stream in (1..512_u32).step_by(2) {
        // A whole request in one frame: HEAD, http and /.
        frames.extend(
            [b"\0\0\x08\x01\x05", &stream.to_be_bytes()[..], b"\x02\x04HEAD\x86\x84"].concat(),
        );
    }
    client.write_all(&frames).await.unwrap();
    let unread_bytes = || rig.shared.metrics.total(|tally| &tally.unread_bytes);
    rig.until(|_| unread_bytes() > 0).await;
    drop(client);
    rig.until(|_| unread_bytes() == 0).await;
}

#[tokio::test]
async fn batches_share_one_window() {
    let rig = Rig::new(1);
    let connection = || ConnectionBatches::new(Waker::noop().clone());
    let start = || rig.shared.batches.reserve(&connection())?.start();
    let mut others = Vec::from_iter((0..3).map(|_| start().unwrap()));
    let client = rig.send(batch(100)).await;
    rig.stalled().await;
    client.abort();
    rig.ended(2).await;

    others.extend(std::iter::from_fn(|| start().ok()));
    assert_eq!(rig.text(batch(1)).await, (503, "too many batches are under way\n".to_owned()));
}

#[tokio::test]
async fn waiting_batches_cause_no_refusal() {
    let rig = Rig::new(2);
    let batches = join_all((0..200).map(|_| rig.text(batch(2))));
    let single = async {
        // As many single requests as this, waiting for as long, would have the next one refused.
        rig.until(|it| it.devices[0].stalled_for > Duration::from_millis(1100)).await;
        let client = rig.send(probe()).await;
        rig.disk.close();
        client.await.unwrap()
    };
    let (replies, status) = tokio::join!(batches, single);
    assert_eq!((status, rig.metric("syzring_device_refusals_total").await), (200, 0.0));
    assert!(replies.iter().all(|(_, lines)| lines.matches(r#""dtz":9"#).count() == 2));
}

#[tokio::test]
async fn a_request_is_refused_if_the_expected_wait_is_too_long() {
    for (max_wait, status) in [(Duration::from_millis(1), 503), (Duration::from_secs(3600), 200)] {
        let mut config = Config::default();
        (config.in_flight, config.max_wait) = (1, Some(max_wait));
        let rig = Rig::with_config(1, &["--cache=0"], config);
        let ask = |piece| rig.send(get(&format!("/standard?fen=8/8/8/8/8/4k3/{piece}7/5K2")));
        let mut clients = Vec::new();
        for piece in ['Q', 'R'] {
            clients.extend(join_all((0..40).map(|_| ask(piece))).await);
        }
        // The first read serves many requests while others wait, which shows the disk's rate.
        rig.disk.add_permits(1);
        rig.until(|it| it.devices[0].expected_wait > Duration::from_millis(1)).await;
        assert!(rig.metric("syzring_device_expected_wait_seconds").await > 0.001);

        let newcomer = ask('P').await;
        rig.until(|it| status == 200 || it.devices[0].refusals > 0).await;
        rig.disk.close();
        assert_eq!(newcomer.await.unwrap(), status);
        assert!(join_all(clients).await.into_iter().all(|status| status.unwrap() == 200));
        assert_eq!(rig.metric("syzring_device_refusals_total").await, f64::from(status == 503));
    }
}

#[tokio::test]
async fn what_is_read_ahead_serves_the_next_move() {
    let rig = Rig::new(1);
    rig.disk.close();
    // Only the position after Black's move needs the DTZ tables of the promotions.
    assert_eq!(rig.text(get("/standard?fen=8/4P3/8/8/8/8/k7/4K3_b")).await.0, 200);
    rig.until(|it| it.look_ahead_segments > 0).await;
    assert_eq!(rig.metric("syzring_look_ahead_used_segments_total").await, 0.0);

    assert_eq!(rig.text(get("/standard?fen=8/4P3/8/8/8/1k6/8/4K3_w")).await.0, 200);
    let used = rig.metric("syzring_look_ahead_used_segments_total").await;
    assert!((1.0..=rig.metric("syzring_look_ahead_segments_total").await).contains(&used));
}

fn relayed(request: Request<String>) -> (Relay, impl Future<Output = Response<ReplyBody>>) {
    let request = request.map(|body| Either::Right(body.map_err(Into::into).boxed_unsync()));
    Relay::new(request, Audience::Mounted)
}

#[tokio::test]
async fn dropping_a_relayed_request_drops_its_probe() {
    let (rig, (relay, reply)) = (Rig::with_flags(1, &["--timeout=1h"]), relayed(probe()));
    rig.workers.relay(relay).await;
    rig.stalled().await;
    drop(reply);
    rig.ended(1).await;
}

#[tokio::test]
async fn a_relayed_batch_that_is_not_read_is_cut_off() {
    let (rig, (relay, reply)) = (Rig::with_flags(1, &["--idle-timeout=1ms"]), relayed(batch(500)));
    rig.disk.close();
    rig.workers.relay(relay).await;
    let body = reply.await.into_body();
    let closed = || rig.shared.metrics.total(|tally| &tally.closings[Closing::Slow as usize]);
    rig.until(|_| closed() == 1).await;
    assert!(body.collect().await.unwrap_err().to_string().contains("cut off"));
}

#[tokio::test]
async fn the_threads_end_once_the_workers_are_dropped_and_have_answered() {
    let (rig, (relay, reply)) = (Rig::new(2), relayed(probe()));
    rig.workers.relay(relay).await;
    rig.stalled().await;
    let Rig { workers, disk, shared, folder: _folder } = rig;
    drop((workers, shared));
    disk.close();
    assert_eq!(reply.await.status(), 200);
    // Every thread holds the tablebase, and that holds the disk.
    let released = async {
        while Arc::strong_count(&disk) > 1 {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), released).await.expect("a thread is left");
}
