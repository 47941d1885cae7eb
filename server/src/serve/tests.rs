//! Tests with real workers and sockets, on a disk that completes no read until the test says so.

use std::{
    fs, io,
    os::unix::{fs::FileExt, net::UnixStream},
    path::Path,
    pin::Pin,
    sync::Arc,
    time::Duration,
};

use clap::{Args as _, FromArgMatches};
use futures_util::future::{join_all, poll_fn};
use hyper::{
    Request,
    body::Body,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use syzring_engine::{Catalog, Config, Storage, Tablebase, Variant, internals::generate};
use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, sync::watch, task::JoinHandle};

use super::{main_thread, reload, workers::Workers};
use crate::{
    http::{Audience, ConnectionBatches, HttpArgs, Shared},
    observe::metrics::Metrics,
};

const PROBE: &str = "http://localhost/standard?fen=8/8/8/8/8/4k3/8/5K1Q";

struct StalledDisk(watch::Receiver<bool>);

impl Storage for StalledDisk {
    async fn read_at(&self, path: &Path, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.clone().wait_for(|&running| running).await.map_err(io::Error::other)?;
        fs::File::open(path)?.read_at(buffer, offset)
    }
}

struct Rig {
    workers: Workers,
    tablebase: Tablebase,
    disk_runs: watch::Sender<bool>,
    shared: Arc<Shared>,
    folder: TempDir,
}

impl Rig {
    fn new(workers: usize) -> Rig {
        Rig::with_flags(workers, &[])
    }

    fn with_flags(workers: usize, flags: &[&str]) -> Rig {
        let (folder, mut catalog) = (TempDir::new().unwrap(), Catalog::new());
        generate::three_piece_tables(folder.path()).unwrap();
        catalog.add_folder(Variant::Standard, folder.path()).unwrap();
        let (disk_runs, disk) = watch::channel(false);
        let tablebase = Tablebase::with_storage(catalog, Config::default(), StalledDisk(disk));
        let tablebase = tablebase.unwrap();
        let command = HttpArgs::augment_args(clap::Command::new("").no_binary_name(true));
        let args = HttpArgs::from_arg_matches(&command.get_matches_from(flags)).unwrap();
        let shared = Arc::new(Shared::new(&args, Default::default(), Metrics::new(None)).unwrap());
        let workers = Workers::start(workers.try_into().unwrap(), &tablebase, &shared).unwrap();
        Rig { workers, tablebase, disk_runs, shared, folder }
    }

    async fn connect(&self) -> TokioIo<tokio::net::UnixStream> {
        let (client, server) = tokio::net::UnixStream::pair().unwrap();
        let server: UnixStream = server.into_std().unwrap();
        self.workers.assign(server.into(), Audience::All, usize::MAX).await.unwrap();
        TokioIo::new(client)
    }

    /// Sends a request on a connection of its own. Aborting the task hangs up.
    async fn send(&self, request: Request<String>) -> JoinHandle<u16> {
        let (mut sender, connection) = http1::handshake(self.connect().await).await.unwrap();
        let task = tokio::spawn(async move {
            let reply = sender.send_request(request);
            let (reply, _) = tokio::join!(reply, connection);
            reply.unwrap().status().as_u16()
        });
        // Time for the worker to take it up. Too little would weaken a test, but not fail it.
        tokio::time::sleep(Duration::from_millis(30)).await;
        task
    }

    async fn text(&self, request: Request<String>) -> (u16, String) {
        let (mut sender, connection) = http1::handshake(self.connect().await).await.unwrap();
        tokio::spawn(connection);
        let (head, mut body) = sender.send_request(request).await.unwrap().into_parts();
        let mut text = Vec::new();
        while let Some(frame) = poll_fn(|cx| Pin::new(&mut body).poll_frame(cx)).await {
            text.extend(frame.unwrap().into_data().unwrap());
        }
        (head.status.as_u16(), String::from_utf8(text).unwrap())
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
            if condition(&self.tablebase.statistics()) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        panic!("still {:?}", self.tablebase.statistics());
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
    rig.disk_runs.send_replace(true);
    assert!(join_all(clients).await.into_iter().all(|status| status.unwrap() == 200));
    assert_eq!(rig.tablebase.statistics().requests, 1);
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
    rig.disk_runs.send_replace(true);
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
    rig.disk_runs.send_replace(true);
    assert_eq!(sender.send_request(probe()).await.unwrap().status(), 200);
}

#[tokio::test]
async fn hanging_up_on_a_batch_drops_its_window_and_starts_no_more() {
    let rig = Rig::new(1);
    let client = rig.send(batch(1000)).await;
    rig.stalled().await;
    client.abort();
    rig.until(|statistics| statistics.requests > 0).await;

    rig.disk_runs.send_replace(true);
    assert_eq!(rig.send(probe()).await.await.unwrap(), 200);
    assert!(rig.tablebase.statistics().requests < 100);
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
        rig.disk_runs.send_replace(true);
        readiness(200).await;
    };
    let clock = main_thread::send_ticks(&rig.workers, &rig.tablebase, &rig.shared);
    tokio::select! {
        () = falls_and_recovers => {}
        _ = tokio::time::timeout(Duration::from_secs(60), clock) => panic!("/ready is wrong"),
    }
}

#[tokio::test]
async fn a_reply_made_from_the_old_tables_is_delivered_but_not_kept() {
    let rig = Rig::new(1);
    let reload = async {
        rig.stalled().await;
        let mut catalog = Catalog::new();
        fs::remove_file(rig.folder.path().join("KPvK.rtbz")).unwrap();
        catalog.add_folder(Variant::Standard, rig.folder.path()).unwrap();
        reload::switch(&rig.tablebase, &rig.shared, catalog);
        rig.disk_runs.send_replace(true);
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
    let start = || rig.shared.batches.reserve(&ConnectionBatches::default())?.start();
    let mut others = Vec::from_iter((0..3).map(|_| start().unwrap()));
    let client = rig.send(batch(100)).await;
    rig.stalled().await;
    client.abort();
    rig.ended(2).await;

    others.extend(std::iter::from_fn(|| start().ok()));
    assert_eq!(rig.text(batch(1)).await, (503, "too many batches are under way\n".to_owned()));
}
