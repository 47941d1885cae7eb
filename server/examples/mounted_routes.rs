//! The server's routes inside an axum program of your own, under `/tablebase/`.
//!
//! `cargo run --example mounted_routes -- TABLES` starts it on a free port, tries it, and ends.

use std::{error::Error, net::SocketAddr};

use axum::{Router, routing::get};
use syzring::{Routes, RoutesConfig};
use syzring_engine::{Catalog, Config, Tablebase};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

const MATE_IN_ONE: &str = "7k/8/6K1/8/8/8/8/R7_w_-_-_0_1";

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = std::env::args_os().nth(1).ok_or("name a folder with the 3-piece tables")?;
    let mut catalog = Catalog::new();
    catalog.add_all_variants(folder)?;
    let tablebase = Tablebase::new(catalog, Config::default())?;
    let routes = Routes::new(&tablebase, RoutesConfig::default())?;

    let private = listen(Router::new().fallback_service(routes.monitoring())).await?;
    let own = Router::new().route("/", get(async || "my own page"));
    let public = listen(own.nest_service("/tablebase/", routes)).await?;

    let probe = format!("GET /tablebase/standard?fen={MATE_IN_ONE}");
    for (address, request, body, status, expected) in [
        (public, "GET /", "", "200", "my own page"),
        (public, &probe, "", "200", r#""moves":[{"uci":"a1a8","san":"Ra8#""#),
        (public, &probe, "", "200", "cache;desc=hit"),
        (public, "POST /tablebase/standard/batch", MATE_IN_ONE, "200", r#""san":"Ra8#""#),
        (public, "GET /tablebase/", "", "200", "<title>syzring</title>"),
        (public, "GET /tablebase/assets/main.js", "", "200", "text/javascript"),
        (public, "GET /tablebase/metrics", "", "404", "there is nothing at this path"),
        (private, "GET /metrics", "", "200", "syzring_reply_cache_hits_total 1\n"),
    ] {
        let (mut connection, mut reply) = (TcpStream::connect(address).await?, String::new());
        let message = format!("{request} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}", body.len());
        connection.write_all(message.as_bytes()).await?;
        connection.read_to_string(&mut reply).await?;
        println!("{request}: {}", reply.lines().next().unwrap_or_default());
        assert!(reply.split(' ').nth(1) == Some(status) && reply.contains(expected), "{reply}");
    }
    Ok(())
}

async fn listen(app: Router) -> std::io::Result<SocketAddr> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(axum::serve(listener, app).into_future());
    Ok(address)
}
