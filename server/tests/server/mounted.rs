//! The routes inside another program, and the engine's own documents: both must be the server's.

use std::{fs, io, net::TcpStream, time::Duration};

use axum::{Router, body::Body};
use futures_util::stream;
use http_body_util::BodyExt;
use hyper::{Request, Response};
use syzring::{ReplyBody, Routes, RoutesConfig};
use syzring_engine::{Catalog, Config, Metric, Scope, Tablebase, Variant, fen, shakmaty::Chess};
use tokio::{net::TcpListener, runtime::Runtime};
use tower_service::Service;

use crate::{
    client::{Client, Reply},
    harness::*,
};

/// An axum server on a runtime with several threads.
pub struct Host {
    address: String,
    _runtime: Runtime,
}

impl Host {
    pub fn serve(app: Router) -> Host {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
        let address = listener.local_addr().unwrap().to_string();
        runtime.spawn(axum::serve(listener, app).into_future());
        Host { address, _runtime: runtime }
    }

    fn connect(&self) -> Client<TcpStream> {
        connect(&self.address)
    }

    pub fn get(&self, path: &str) -> Reply {
        self.connect().request("GET", path, &[], b"")
    }
}

fn catalog_of(folder: &std::path::Path) -> Catalog {
    let mut catalog = Catalog::new();
    catalog.add_folder(Variant::Standard, folder).unwrap();
    catalog
}

fn tablebase_of(folder: &std::path::Path) -> Tablebase {
    let mut config = Config::default();
    config.seal_folder = None;
    Tablebase::new(catalog_of(folder), config).unwrap()
}

fn routes(change: impl FnOnce(&mut RoutesConfig)) -> io::Result<Routes> {
    let mut config = RoutesConfig::default();
    change(&mut config);
    Routes::new(&tablebase_of(&generated_tables()), config)
}

/// Begins a batch whose reply has many pieces.
async fn long_batch(routes: &mut Routes) -> Response<ReplyBody> {
    let body = format!("{QUEEN}\n").repeat(500);
    routes.call(Request::post("/standard/batch").body(body).unwrap()).await.unwrap()
}

async fn text(reply: Response<ReplyBody>) -> io::Result<String> {
    Ok(String::from_utf8(reply.into_body().collect().await?.to_bytes().into()).unwrap())
}

#[test]
fn the_engine_serialises_to_the_servers_documents() {
    let tables = folder_with("");
    fs::remove_file(tables.path().join("KRvK.rtbz")).unwrap();
    let server = Server::with_flags(&["--standard", tables.path().to_str().unwrap()]);
    let engine = tablebase_of(tables.path()).spawn(1).unwrap();
    fn compare(server: &Server, path: &str, answer: &impl serde::Serialize) {
        assert_eq!(server.get(path).text(), serde_json::to_string(answer).unwrap());
        let cbor = server.connect().request("GET", path, &["Accept: application/cbor"], b"");
        assert_eq!(cbor.body, cbor4ii::serde::to_vec(Vec::new(), answer).unwrap());
    }
    for text in [QUEEN, ROOK, PROMOTION, FOUR_PIECES, CASTLING] {
        let position: Chess = fen::position(text).unwrap();
        for (metric, name) in [(Metric::Wdl, "wdl"), (Metric::Dtz, "dtz")] {
            for moves in [false, true] {
                let report = engine.probe(&position, Scope { moves, metric }).wait().unwrap();
                let path = format!("{}&metric={name}&moves={moves}", probe_path(text));
                compare(&server, &path, &report);
            }
        }
    }
    let line = engine.mainline(&fen::position::<Chess>(QUEEN).unwrap()).wait().unwrap();
    compare(&server, &probe_path(QUEEN).replace('?', "/mainline?"), &line);
}

#[test]
fn replies_under_a_prefix_are_the_servers() {
    let server = Server::with_flags(&[]);
    let host = Host::serve(Router::new().nest_service("/tb/", routes(|_| ()).unwrap()));
    let (probe, batch) = (probe_path(QUEEN), format!("{ROOK}\nnonsense\n").repeat(200));
    for (method, path, headers, body) in [
        ("GET", &*probe, &[][..], ""),
        ("HEAD", &probe, &[], ""),
        ("GET", &probe, &["Accept: application/cbor", "Accept-Encoding: gzip"], ""),
        ("GET", &probe.replace('?', "/mainline?"), &[], ""),
        ("GET", &probe_path(FOUR_PIECES), &[], ""),
        ("GET", "/standard?fen=nonsense", &[], ""),
        ("GET", "/standard/endgames", &[], ""),
        ("POST", "/standard/batch", &[], &batch),
        ("POST", "/standard", &[], ""),
        ("GET", "/", &[], ""),
        ("GET", "/assets/main.js", &[], ""),
    ] {
        let expected = server.connect().request(method, path, headers, body.as_bytes());
        let reply = host.connect().request(method, &format!("/tb{path}"), headers, body.as_bytes());
        assert_eq!((reply.status, &reply.body), (expected.status, &expected.body), "{path}");
        for name in ["etag", "cache-control", "content-type", "content-length", "why-unknown"] {
            assert_eq!(reply.header(name), expected.header(name), "{name} of {path}");
        }
    }
    assert!(host.get(&format!("/tb{probe}")).header("server-timing").unwrap().contains("hit"));
}

#[test]
fn monitoring_is_a_service_of_its_own() {
    let routes = routes(|_| ()).unwrap();
    let private = Host::serve(Router::new().fallback_service(routes.monitoring()));
    let public = Host::serve(Router::new().fallback_service(routes));
    for path in ["/metrics", "/monitor", "/health", "/ready"] {
        assert_eq!([public.get(path).status, private.get(path).status], [404, 200], "{path}");
    }
    assert_eq!([&public, &private].map(|it| it.get(&probe_path(QUEEN)).status), [200, 404]);
    assert_eq!(private.get("/metrics").metric("syzring_reply_cache_entries"), 1.0);
}

#[test]
fn a_reload_of_the_tablebase_reaches_the_next_request() {
    let few = folder_with("KRvK");
    let tablebase = tablebase_of(few.path());
    let routes = Routes::new(&tablebase, RoutesConfig::default()).unwrap();
    let host = Host::serve(Router::new().fallback_service(routes));
    let seen = || {
        let listed = host.get("/standard/endgames").text().contains("KQvK");
        (host.get(&probe_path(QUEEN)).json()["category"] == "win", listed)
    };
    assert_eq!(seen(), (false, false));
    tablebase.reload(catalog_of(&generated_tables()));
    assert_eq!(seen(), (true, true));
}

#[tokio::test]
async fn a_batch_may_come_in_pieces_and_outlive_the_routes() {
    let pieces = format!("{QUEEN}\n").repeat(100).into_bytes();
    let pieces = Vec::from_iter(pieces.chunks(7).map(|it| io::Result::Ok(it.to_vec())));
    let request = Request::post("/standard/batch").body(Body::from_stream(stream::iter(pieces)));
    let reply = routes(|_| ()).unwrap().call(request.unwrap());
    let lines = text(reply.await.unwrap()).await.unwrap();
    assert_eq!(lines.lines().filter(|line| line.contains(r#""san":"Qd5""#)).count(), 100);
}

#[tokio::test]
async fn a_body_that_fails_gets_400() {
    let body = Body::from_stream(stream::iter([Ok("8/8"), Err(io::Error::other("it broke"))]));
    let request = Request::post("/standard/batch").body(body).unwrap();
    assert_eq!(routes(|_| ()).unwrap().call(request).await.unwrap().status(), 400);
}

#[tokio::test]
async fn an_unread_batch_makes_way_and_ends_with_an_error() {
    let mut routes = routes(|config| config.max_batches = 1).unwrap();
    let unread = long_batch(&mut routes).await;
    let newcomer = tokio::time::timeout(PATIENCE, async {
        loop {
            match long_batch(&mut routes).await {
                reply if reply.status() == 200 => return reply,
                reply => assert_eq!(reply.status(), 503),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    });
    assert_eq!(text(newcomer.await.unwrap()).await.unwrap().lines().count(), 500);
    assert!(text(unread).await.unwrap_err().to_string().contains("cut off"));
}

#[test]
fn dropping_a_reply_ends_its_batch() {
    let mut routes = routes(|_| ()).unwrap();
    let private = Host::serve(Router::new().fallback_service(routes.monitoring()));
    let memory = || private.get("/metrics").metric("syzring_batch_memory_bytes");
    let reply = Runtime::new().unwrap().block_on(long_batch(&mut routes));
    assert!(memory() > 0.0);
    drop(reply);
    eventually(|| memory() == 0.0);
    let abandoned = r#"syzring_requests_total{route="batch",status="499"}"#;
    eventually(|| private.get("/metrics").metric(abandoned) == 1.0);
}

#[test]
fn settings_out_of_range_are_refused() {
    let changes: [fn(&mut RoutesConfig); 3] =
        [|it| it.threads = 0, |it| it.timeout = Duration::MAX, |it| it.max_batch_positions += 1];
    for change in changes {
        assert_eq!(routes(change).unwrap_err().kind(), io::ErrorKind::InvalidInput);
    }
}
