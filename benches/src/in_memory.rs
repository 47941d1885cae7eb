//! `syzring-bench in-memory`: how many requests a server answers for each second of its CPU time.
//!
//! The first half of the positions warms a server up, and the second is measured. The servers take
//! turns at short stretches of it, so that a change in the machine's speed meets both alike.

use std::{
    env, num::NonZeroU16, os::unix::process::CommandExt, path::PathBuf, process::Command,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use futures_util::future::try_join_all;
use syzring_upkeep::units;

use crate::{
    beside_bulk,
    client::Client,
    load::{self, Outcome},
    output,
    process::{BUILT_IN_SERVER, Process},
    workload::{Request, Workload},
};

const CLIENTS: NonZeroU16 = NonZeroU16::new(32).unwrap();
const STRETCH_REQUESTS: usize = 1000;

/// This many replies of each server are compared.
const COMPARED_REQUESTS: usize = 2000;

/// With `--repeat`, this many positions are measured, this many times.
const REPEATED: (usize, usize) = (5000, 20);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workload: Workload,
    /// A folder of tables. Repeatable
    #[arg(long, value_name = "DIR", required = true)]
    standard: Vec<PathBuf>,
    /// A lila-tablebase to measure beside it, which is run with --mmap
    #[arg(long, value_name = "PROGRAM")]
    peer: Option<PathBuf>,
    /// The syzring to measure [default: the one that this program was built with]
    #[arg(long, value_name = "PROGRAM")]
    server: Option<PathBuf>,
    /// Measure positions that the servers have answered before
    #[arg(long)]
    repeat: bool,
    /// Time single requests beside batches and mainlines instead, for this long with each load
    #[arg(long, value_name = "TIME", value_parser = units::time)]
    #[arg(conflicts_with_all = ["peer", "repeat", "cache"])]
    beside_bulk: Option<Duration>,
    /// The size of both servers' reply caches
    #[arg(long, value_name = "N")]
    cache: Option<String>,
    /// Flags for syzring
    #[arg(last = true)]
    flags: Vec<String>,
}

struct Server {
    name: &'static str,
    process: Process,
    client: Client,
}

pub async fn run(args: &Args) -> Result<()> {
    let requests = args.workload.read_or_generate(&args.standard)?;
    if let Some(length) = args.beside_bulk {
        let Server { process, client, .. } = &start(args).await?[0];
        return beside_bulk::run(process, client, &requests, length).await;
    }
    let (warm_up, measured, passes) = if args.repeat {
        let few = &requests[..requests.len().min(REPEATED.0)];
        (few, few, REPEATED.1)
    } else {
        let (first, second) = requests.split_at(requests.len() / 2);
        (first, second, 1)
    };
    ensure!(!warm_up.is_empty(), "it takes at least two positions");

    // A first pair of servers brings what the measured positions need into the page cache.
    for Server { client, .. } in &start(args).await? {
        send(client, measured).await?;
    }
    let servers = start(args).await?;
    let (compared, rest) = warm_up.split_at(warm_up.len().min(COMPARED_REQUESTS));
    let mut digests = Vec::new();
    for Server { name, client, .. } in &servers {
        let outcome = Outcome::new(load::closed_loop(client, compared, CLIENTS, name).await)?;
        ensure!(outcome.failed() == 0, "{name} failed {} requests", outcome.failed());
        let unknown = outcome.unknown;
        ensure!(unknown == 0, "the tables of {name} do not cover {unknown} of the first positions");
        digests.push(outcome.digest.everything);
        send(client, rest).await?;
    }
    ensure!(
        digests.iter().all(|&it| it == digests[0]),
        "the servers' answers differ. Do they have the same tables?"
    );

    // The kernel counts in ticks, so the time is not read for each stretch.
    let before: Vec<_> = servers.iter().map(|it| it.process.cpu_time()).collect::<Result<_>>()?;
    for stretch in (0..passes).flat_map(|_| measured.chunks(STRETCH_REQUESTS)) {
        for Server { client, .. } in &servers {
            send(client, stretch).await?;
        }
    }
    let mut lines =
        vec![format!("{:10}{:>22}{:>16}", "server", "requests a CPU-second", "peak memory")];
    let mut rates = Vec::new();
    for (Server { name, process, .. }, before) in servers.iter().zip(before) {
        let used = process.cpu_time()? - before;
        ensure!(!used.is_zero(), "{name} took too little time to measure; give more positions");
        // The kernel's ticks are of 10 ms.
        let thin =
            if used < Duration::from_secs(1) { "  (inexact: give more positions)" } else { "" };
        let rate = (passes * measured.len()) as f64 / used.as_secs_f64();
        lines.push(format!(
            "{name:10}{rate:22.0}{:>16}{thin}",
            ByteSize(process.peak_bytes()?).to_string()
        ));
        rates.push(rate);
    }
    if let [ours, theirs] = rates[..] {
        lines.push(format!("{:10}{:22.1}", "ratio", ours / theirs));
    }
    output::print_lines(&lines)
}

async fn start(args: &Args) -> Result<Vec<Server>> {
    let mut ours = Command::new(args.server.clone().map_or_else(env::current_exe, Ok)?);
    ours.arg0(BUILT_IN_SERVER).args(&args.flags);
    let theirs = args.peer.as_ref().map(|program| {
        let mut command = Command::new(program);
        command.arg("--mmap");
        ("peer", command)
    });
    let (logs, mut servers) = (tempfile::tempdir()?, Vec::new());
    for (name, mut command) in [("syzring", ours)].into_iter().chain(theirs) {
        let cache = args.beside_bulk.map(|_| "0").or(args.cache.as_deref());
        command.args(cache.iter().flat_map(|replies| ["--cache", replies]));
        for folder in &args.standard {
            command.arg("--standard").arg(folder);
        }
        let (process, url) = Process::server(command, &logs.path().join(name))
            .await
            .with_context(|| format!("cannot start {name}"))?;
        let client = Client::new(url, Duration::from_secs(60));
        servers.push(Server { name, process, client });
    }
    Ok(servers)
}

/// Sends requests without parsing the replies, which would leave a quick server idle.
pub async fn send(client: &Client, requests: &[Request]) -> Result<()> {
    let share = requests.len().div_ceil(CLIENTS.get().into()).max(1);
    let one_client = async |requests: &[Request]| {
        for Request { path, .. } in requests {
            client.stream(path, None, drop).await?;
        }
        Ok(())
    };
    try_join_all(requests.chunks(share).map(one_client)).await.map(drop)
}
