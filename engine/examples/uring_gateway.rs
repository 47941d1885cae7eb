//! A thread-per-core gateway on tokio-uring. Each thread has a [`LocalEngine`] whose reads share
//! the ring with its sockets, so no request crosses a thread.
//!
//! A client sends one FEN and closes its side, and gets the line that follows.
//! `cargo run --example uring_gateway -- TABLES` starts it on a free port, tries it, and ends.

use std::{
    error::Error,
    io::{self, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    thread,
};

use syzring_engine::{
    Backend, Catalog, Config, LocalEngine, Tablebase, Variant,
    shakmaty::{CastlingMode, Chess, fen::Fen},
};
use tokio::sync::watch;
use tokio_uring::buf::BoundedBuf;

type Failure = Box<dyn Error + Send + Sync>;

const MAX_FEN_BYTES: usize = 256;

/// One thread's share of the connections, until `stop` changes or is dropped.
async fn serve(
    tablebase: Tablebase,
    listener: TcpListener,
    mut stop: watch::Receiver<()>,
) -> Result<(), Failure> {
    let engine = tablebase.local()?;
    let listener = tokio_uring::net::TcpListener::from_std(listener);
    loop {
        let (connection, _) = tokio::select! {
            accepted = listener.accept() => accepted?,
            _ = stop.changed() => return Ok(()),
        };
        tokio_uring::spawn(converse(engine.clone(), connection));
    }
}

async fn converse(engine: LocalEngine, connection: tokio_uring::net::TcpStream) -> io::Result<()> {
    let mut fen = Vec::with_capacity(MAX_FEN_BYTES);
    while fen.len() < MAX_FEN_BYTES {
        let filled = fen.len();
        let (read, rest) = connection.read(fen.slice(filled..)).await;
        fen = rest.into_inner();
        if read? == 0 {
            break;
        }
    }
    let reply = line_from(&engine, &fen).await.unwrap_or_else(|error| format!("error: {error}"));
    connection.write_all(reply.into_bytes()).await.0
}

async fn line_from(engine: &LocalEngine, fen: &[u8]) -> Result<String, Failure> {
    let position: Chess = Fen::from_ascii(fen)?.into_position(CastlingMode::Standard)?;
    let line = engine.request().mainline(&position).await?;
    Ok(line.steps.iter().map(|step| step.san.to_string()).collect::<Vec<_>>().join(" "))
}

fn main() -> Result<(), Failure> {
    let folder = std::env::args_os().nth(1).ok_or("name a folder with the 3-piece tables")?;
    let mut catalog = Catalog::new();
    catalog.add_folder(Variant::Standard, folder)?;
    let mut config = Config::default();
    config.io = Backend::TokioUring;
    let tablebase = Tablebase::new(catalog, config)?;
    if tablebase.backend() != Backend::TokioUring {
        return Err("this gateway needs io_uring, which the kernel denies".into());
    }

    let listener = TcpListener::bind("127.0.0.1:0")?;
    let (running, stop) = watch::channel(());
    let mut workers = Vec::new();
    for _ in 0..thread::available_parallelism()?.get() {
        let (tablebase, listener, stop) = (tablebase.clone(), listener.try_clone()?, stop.clone());
        workers.push(thread::spawn(|| tokio_uring::start(serve(tablebase, listener, stop))));
    }

    let address = listener.local_addr()?;
    assert_eq!(ask(address, "7k/8/6K1/8/8/8/8/R7 b - - 0 1")?, "Kg8 Ra8#");
    assert!(ask(address, "r3k3/8/8/8/8/8/8/4K3 b q - 0 1")?.contains("castling"));

    drop(running);
    workers.into_iter().try_for_each(|worker| worker.join().expect("a worker has panicked"))
}

fn ask(address: SocketAddr, fen: &str) -> io::Result<String> {
    let (mut connection, mut reply) = (TcpStream::connect(address)?, String::new());
    connection.write_all(fen.as_bytes())?;
    connection.shutdown(Shutdown::Write)?;
    connection.read_to_string(&mut reply)?;
    println!("{fen}: {reply}");
    Ok(reply)
}
