//! The programs that a benchmark starts. None outlives it.

use std::{
    fs::{self, File},
    io,
    net::{Ipv4Addr, TcpListener, TcpStream},
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Pid, Signal, kill_process};

use crate::client::BaseUrl;

/// Started under this name, `syzring-bench` is the syzring that it was built with.
pub const BUILT_IN_SERVER: &str = "syzring";

/// Listing thousands of tables on cold disks takes a while.
const START_TIMEOUT: Duration = Duration::from_secs(300);

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// A running program. Dropping it sends it a signal, and waits for its end.
pub struct Process {
    child: Child,
    stop: Signal,
}

impl Process {
    /// Starts `command` with its output in `log`, and waits until it is ready.
    pub async fn start(
        mut command: Command,
        log: &Path,
        stop: Signal,
        is_ready: impl Fn() -> bool,
    ) -> Result<Self> {
        let program = command.get_program().display().to_string();
        let file = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let child = command.spawn().with_context(|| format!("cannot start {program}"))?;
        let mut process = Self { child, stop };

        let started = Instant::now();
        while !is_ready() {
            if let Some(status) = process.child.try_wait()? {
                let output = fs::read_to_string(log).unwrap_or_default();
                bail!("{program} ended at start ({status}): {}", output.trim());
            }
            let seconds = START_TIMEOUT.as_secs();
            ensure!(started.elapsed() < START_TIMEOUT, "{program} is not ready after {seconds} s");
            tokio::time::sleep(POLL_INTERVAL).await;
        }
        Ok(process)
    }

    /// Starts a server on a free loopback port.
    pub async fn server(mut command: Command, log: &Path) -> Result<(Self, BaseUrl)> {
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        command.args(["--bind", &address.to_string()]);
        let listens = || TcpStream::connect(address).is_ok();
        Ok((Self::start(command, log, Signal::KILL, listens).await?, address.to_string().parse()?))
    }

    /// The processor time that all its threads have used, in the kernel too.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        let ticks: u64 = fields.skip(11).take(2).map(str::parse::<u64>).sum::<Result<_, _>>()?;
        Ok(Duration::from_secs(ticks) / rustix::param::clock_ticks_per_second() as u32)
    }

    /// The most memory that it has had resident.
    pub fn peak_bytes(&self) -> Result<u64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.child.id()))?;
        let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
        Ok(kib.context("the process has ended")?.trim().parse::<u64>()? << 10)
    }

    fn end(&mut self) -> io::Result<()> {
        // Once a process has been waited for, its number may be another's.
        if self.child.try_wait()?.is_none() {
            kill_process(Pid::from_child(&self.child), self.stop)?;
            self.child.wait()?;
        }
        Ok(())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if let Err(error) = self.end() {
            eprintln!("warning: cannot stop process {}: {error}", self.child.id());
        }
    }
}
