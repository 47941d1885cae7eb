//! An axum gateway with a route of its own, on an [`Engine`] that has its own threads.
//!
//! `cargo run --example axum_gateway -- TABLES` starts it on a free port, tries the route, and ends.

use std::{
    error::Error,
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::{Path, State},
    http::StatusCode,
    routing::get,
};
use syzring_engine::{
    Catalog, Config, Engine, ProbeError, Scope, Tablebase, Variant, fen, shakmaty::Chess,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

const PATIENCE: Duration = Duration::from_secs(10);

/// `GET /best/FEN`. If the client hangs up, axum drops this future, which cancels the probe.
async fn best_move(
    State(engine): State<Engine>,
    Path(text): Path<String>,
) -> Result<String, (StatusCode, String)> {
    let position: Chess =
        fen::position(text).map_err(|error| (StatusCode::BAD_REQUEST, error.to_string()))?;
    let probe = engine.probe(&position, Scope::FULL).deadline(Instant::now() + PATIENCE);
    let report = probe.await.map_err(|error| (status_for(&error), error.to_string()))?;
    match report.moves.first() {
        Some(best) if !report.lacks_table => {
            Ok(format!("{} {}", best.san, report.position.category))
        }
        _ => Err((StatusCode::NOT_FOUND, "no best move is known".into())),
    }
}

fn status_for(error: &ProbeError) -> StatusCode {
    match error {
        ProbeError::Overloaded | ProbeError::ShutDown => StatusCode::SERVICE_UNAVAILABLE,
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

    let app = Router::new().route("/best/{*fen}", get(best_move)).with_state(engine.clone());
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, app).into_future());

    for (fen, status, body) in [
        ("7k/8/6K1/8/8/8/8/R7_w_-_-_0_1", "200", "Ra8# win"),
        ("rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR_w", "404", "no best move is known"),
        ("nonsense", "400", ""),
    ] {
        let (mut connection, mut reply) = (TcpStream::connect(address).await?, String::new());
        connection.write_all(format!("GET /best/{fen} HTTP/1.0\r\n\r\n").as_bytes()).await?;
        connection.read_to_string(&mut reply).await?;
        println!("{fen}: {}", reply.lines().last().unwrap_or_default());
        assert!(reply.split(' ').nth(1) == Some(status) && reply.ends_with(body), "{reply}");
    }
    tokio::task::spawn_blocking(move || engine.shutdown()).await?;
    Ok(())
}
