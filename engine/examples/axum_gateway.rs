//! An axum gateway with a route of its own, on an [`Engine`] that has its own threads. With the
//! feature `serde`, it answers with the server's JSON.
//!
//! `cargo run --example axum_gateway -- TABLES` starts it on a free port, tries it, and ends.

use std::{
    error::Error,
    time::{Duration, Instant},
};

use axum::{
    Json, Router,
    extract::{Path, State},
    http::StatusCode,
    routing::get,
};
use syzring_engine::{
    Catalog, Config, Engine, ProbeError, Report, Scope, Tablebase, Variant, fen, shakmaty::Chess,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

const TIMEOUT: Duration = Duration::from_secs(10);

/// `GET /probe/FEN`. If the client hangs up, axum drops this future, which cancels the probe.
async fn probe(
    State(engine): State<Engine>,
    Path(text): Path<String>,
) -> Result<Json<Report>, (StatusCode, String)> {
    let position: Chess =
        fen::position(text).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    let probe = engine.probe(&position, Scope::FULL).deadline(Instant::now() + TIMEOUT);
    probe.await.map(Json).map_err(|error| (status_for(&error), error.to_string()))
}

fn status_for(error: &ProbeError) -> StatusCode {
    match error {
        ProbeError::Overloaded | ProbeError::Unreachable { .. } | ProbeError::ShutDown => {
            StatusCode::SERVICE_UNAVAILABLE
        }
        ProbeError::TimedOut => StatusCode::GATEWAY_TIMEOUT,
        _ => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args_os().nth(1).ok_or("name a folder with the 3-piece tables")?;
    let mut catalog = Catalog::new();
    catalog.add_folder(Variant::Standard, folder)?;
    let engine = Tablebase::new(catalog, Config::default())?.spawn(2)?;

    let app = Router::new().route("/probe/{*fen}", get(probe)).with_state(engine.clone());
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, app).into_future());

    for (fen, status, body) in [
        (
            "7k/8/6K1/8/8/8/8/R7_w_-_-_0_1",
            "200",
            r#""category":"win","moves":[{"uci":"a1a8","san":"Ra8#""#,
        ),
        ("R6k/8/6K1/8/8/8/8/8_b", "200", r#""category":"loss","moves":[]}"#),
        ("rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR_w", "200", r#""category":"unknown""#),
        ("nonsense", "400", "FEN"),
    ] {
        let (mut connection, mut reply) = (TcpStream::connect(address).await?, String::new());
        connection.write_all(format!("GET /probe/{fen} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        connection.read_to_string(&mut reply).await?;
        println!("{fen}: {}", reply.lines().next().unwrap_or_default());
        assert!(reply.split(' ').nth(1) == Some(status) && reply.contains(body), "{reply}");
    }
    tokio::task::spawn_blocking(move || engine.shutdown()).await?;
    Ok(())
}
