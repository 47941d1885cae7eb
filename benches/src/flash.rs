//! `syzring-bench flash`: what a read from a real disk costs in CPU time, and how the default flags
//! do in a memory cgroup that is smaller than the tables.
//!
//! Several servers take turns at the same positions. Each figure is the median over those rounds.

use std::{
    env, fs,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{self, Command},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use bytesize::ByteSize;
use hyper::http::uri::PathAndQuery;
use rustix::fs::{Advice, fadvise};
use syzring_engine::{Catalog, Variant};
use syzring_upkeep::units;

use crate::{
    client::Client,
    in_memory::send,
    output,
    process::{BUILT_IN_SERVER, Process},
    signals::Signals,
    workload::{Request, Workload},
};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    workload: Workload,
    /// A folder of tables on the disk. Repeatable
    #[arg(long, value_name = "DIR", required = true)]
    standard: Vec<PathBuf>,
    /// The block cache of the servers that read directly
    #[arg(long, value_name = "SIZE", value_parser = units::size, default_value = "15MiB")]
    block_cache: ByteSize,
    /// Compare the default flags with others in a memory cgroup of this size instead. This needs root
    #[arg(long, value_name = "SIZE", value_parser = units::size, conflicts_with = "block_cache")]
    memory: Option<ByteSize>,
    /// How often each server is sent all positions, after once to warm it up
    #[arg(long, value_name = "N", default_value_t = 7)]
    #[arg(value_parser = clap::value_parser!(u8).range(1..))]
    rounds: u8,
}

struct Server {
    flags: String,
    process: Process,
    client: Client,
    /// For each round, the microseconds of CPU time and the reads that a request took.
    rounds: Vec<(f64, f64)>,
    /// This comes after the process, which must have ended when it is dropped.
    _group: Option<Cgroup>,
}

pub async fn run(args: &Args) -> Result<()> {
    let mut signals = Signals::catch()?;
    tokio::select! {
        biased;
        signal = signals.next() => Err(signal),
        measured = measure(args) => measured,
    }
}

async fn measure(args: &Args) -> Result<()> {
    let requests = args.workload.read_or_generate(&args.standard)?;
    let mut catalog = Catalog::new();
    for folder in &args.standard {
        catalog.add_folder(Variant::Standard, folder)?;
    }
    let tables = Vec::from_iter(catalog.tables().map(|(_, files)| files.table));
    let largest = tables.iter().max_by_key(|it| it.bytes).context("there are no tables")?;
    let direct = |bytes: u64| format!("--direct --block-cache {}KiB", bytes >> 10);
    let all_flags = match args.memory {
        Some(ByteSize(bytes)) => {
            ensure!(
                bytes >= 64 << 20,
                "--memory must be at least 64MiB, or the servers are killed"
            );
            // Pages that are cached already would count against no server's limit.
            for table in &tables {
                fadvise(fs::File::open(&table.path)?, 0, None, Advice::DontNeed)?;
            }
            vec![String::new(), direct(bytes / 2), direct(bytes / 3 * 2), direct(bytes / 5 * 4)]
        }
        None => {
            let room = tables.iter().map(|it| 2 * it.bytes).fold(256 << 20, u64::saturating_add);
            let ring = direct(args.block_cache.0);
            vec![format!("--block-cache {}KiB", room >> 10), ring.clone(), ring + " --io pread"]
        }
    };

    let (logs, mut servers, mut fio) = (tempfile::tempdir()?, Vec::new(), Vec::new());
    for (number, flags) in all_flags.into_iter().enumerate() {
        let mut server = Server::start(args, flags, number, logs.path()).await?;
        server.round(&requests).await?;
        server.rounds.clear();
        servers.push(server);
    }
    for _ in 0..args.rounds {
        for server in &mut servers {
            server.round(&requests).await?;
        }
        if args.memory.is_none() {
            fio.push(fio_micros(&largest.path));
        }
    }

    let mut lines = vec![format!("{:>16}{:>8}  flags, beside --cache 0", "µs a request", "reads")];
    for Server { flags, rounds, .. } in &servers {
        let (micros, reads) =
            (median(rounds.iter().map(|it| it.0)), median(rounds.iter().map(|it| it.1)));
        let flags = if flags.is_empty() { "the defaults" } else { flags };
        lines.push(format!("{micros:16.1}{reads:8.2}  {flags}"));
    }
    lines.extend(conclusions(&servers, args.memory.is_some(), fio)?);
    output::print_lines(&lines)
}

fn conclusions(servers: &[Server], is_limited: bool, fio: Vec<Result<f64>>) -> Result<Vec<String>> {
    let rounds = || 0..servers[0].rounds.len();
    let micros = |server: usize, round: usize| servers[server].rounds[round].0;
    let speed = |of, over| median(rounds().map(|round| micros(over, round) / micros(of, round)));
    if is_limited {
        let least = (1..servers.len()).map(|other| speed(0, other)).fold(f64::MAX, f64::min);
        return Ok(vec![format!("the defaults are {least:.2} times as fast as the best")]);
    }
    let reads = |round: usize| servers[1].rounds[round].1;
    ensure!(
        rounds().all(|round| reads(round) > 0.0),
        "nothing is read; give a smaller --block-cache"
    );
    let added = |round| (micros(1, round) - micros(0, round)) / reads(round);
    Ok(vec![
        format!("the ring is {:.2} times as fast as pread", speed(1, 2)),
        format!("a read adds {:.1} µs", median(rounds().map(added))),
        match Result::<Vec<_>>::from_iter(fio) {
            Err(error) => format!("that is not compared with fio: {error:#}"),
            Ok(fio) => {
                let ratio = median(rounds().map(|round| added(round) / fio[round]));
                format!("that is {ratio:.2} times fio's {:.1} µs", median(fio.iter().copied()))
            }
        },
    ])
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

impl Server {
    async fn start(args: &Args, flags: String, number: usize, logs: &Path) -> Result<Server> {
        let mut command = Command::new(env::current_exe()?);
        command.arg0(BUILT_IN_SERVER).args(["--cache", "0"]).args(flags.split_whitespace());
        for folder in &args.standard {
            command.arg("--standard").arg(folder);
        }
        let group = args.memory.map(|size| Cgroup::new(number, size.0, &mut command)).transpose();
        let group = group.context("cannot make a memory cgroup")?;
        let (process, url) = Process::server(command, &logs.join(number.to_string())).await?;
        let client = Client::new(url, Duration::from_secs(60));
        Ok(Server { flags, process, client, rounds: Vec::new(), _group: group })
    }

    async fn round(&mut self, requests: &[Request]) -> Result<()> {
        let (time, reads) = (self.process.cpu_time()?, self.reads().await?);
        let sent = send(&self.client, requests).await;
        sent.with_context(|| format!("the server with the flags '{}' has failed", self.flags))?;
        let (time, reads) = (self.process.cpu_time()? - time, self.reads().await? - reads);
        ensure!(!time.is_zero(), "a round is too short to measure; give more positions");
        let count = requests.len() as f64;
        self.rounds.push((time.as_micros() as f64 / count, reads / count));
        Ok(())
    }

    async fn reads(&self) -> Result<f64> {
        let reply = self.client.get(&PathAndQuery::from_static("/metrics")).await?;
        let text = String::from_utf8_lossy(reply.body());
        let lines = text.lines().filter(|line| line.starts_with("syzring_device_reads_total"));
        Ok(lines.filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok()).sum())
    }
}

/// The CPU time of one of fio's direct reads of 8 KiB through a ring.
fn fio_micros(file: &Path) -> Result<f64> {
    let job = "--name=floor --readonly --rw=randread --bs=8k --direct=1 --ioengine=io_uring \
               --iodepth=32 --time_based --runtime=1 --output-format=json";
    // fio parts a file's name at colons, so it gets a link to the open file.
    let mut fio = Command::new("fio");
    fio.args(job.split_whitespace()).arg("--filename=/dev/stdin").stdin(fs::File::open(file)?);
    let output = fio.output().context("cannot run it")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let report: serde_json::Value = serde_json::from_slice(&output.stdout)?;
    let field = |path| report["jobs"][0].pointer(path)?.as_f64();
    let micros = || Some((field("/usr_cpu")? + field("/sys_cpu")?) * 1e4 / field("/read/iops")?);
    micros().context("its report lacks the CPU time")
}

/// A memory cgroup of either version, which is removed when this is dropped.
struct Cgroup(PathBuf);

impl Cgroup {
    /// `command` will start in it.
    fn new(number: usize, bytes: u64, command: &mut Command) -> Result<Cgroup> {
        let (root, limit) = match Path::new("/sys/fs/cgroup/memory/memory.limit_in_bytes").exists()
        {
            true => ("/sys/fs/cgroup/memory", "memory.limit_in_bytes"),
            false => ("/sys/fs/cgroup", "memory.max"),
        };
        let folder = Path::new(root).join(format!("syzring-bench-{}-{number}", process::id()));
        fs::create_dir(&folder)?;
        let group = Cgroup(folder);
        fs::write(group.0.join(limit), bytes.to_string())?;
        let members = fs::File::options().write(true).open(group.0.join("cgroup.procs"))?;
        // SAFETY: between its fork and its exec the child makes one bare system call.
        unsafe { command.pre_exec(move || Ok(rustix::io::write(&members, b"0").map(drop)?)) };
        Ok(group)
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}
