//! Real workers and sockets before a disk that stands still until the test lets it go.

use std::{
    fs,
    os::unix::{fs::FileExt, net::UnixStream},
    path::Path,
};

use futures_util::future::join_all;
use hyper::{
    Request,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use syzring_engine::{Catalog, Config, Storage, Tablebase, Variant, internals::generate};
use tempfile::TempDir;
use tokio::{sync::watch, task::JoinHandle};

use super::*;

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
    _folder: TempDir,
}

impl Rig {
    fn new(workers: usize) -> Rig {
        let (folder, mut catalog) = (TempDir::new().unwrap(), Catalog::new());
        generate::three_piece_tables(folder.path()).unwrap();
        catalog.add_folder(Variant::Standard, folder.path()).unwrap();
        let (disk_runs, disk) = watch::channel(false);
        let tablebase = Tablebase::with_storage(catalog, Config::default(), StalledDisk(disk));
        let tablebase = tablebase.unwrap();
        let shared = Arc::new(Shared::new(ReplyCache::new(100), Vec::new(), Default::default()));
        let workers = Workers::start(workers.try_into().unwrap(), &tablebase, &shared).unwrap();
        Rig { workers, tablebase, disk_runs, _folder: folder }
    }

    async fn connect(&self) -> TokioIo<tokio::net::UnixStream> {
        let (client, server) = tokio::net::UnixStream::pair().unwrap();
        let server: UnixStream = server.into_std().unwrap();
        self.workers.assign(server.into()).await.unwrap();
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

fn probe() -> Request<String> {
    Request::get(PROBE).header("connection", "close").body(String::new()).unwrap()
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
    let body = "8/8/8/8/8/4k3/8/5K1Q\n".repeat(1000);
    let client = rig.send(Request::post("/standard/batch").body(body).unwrap()).await;
    rig.stalled().await;
    client.abort();
    rig.until(|statistics| statistics.requests > 0).await;

    rig.disk_runs.send_replace(true);
    assert_eq!(rig.send(probe()).await.await.unwrap(), 200);
    assert!(rig.tablebase.statistics().requests < 100);
}
