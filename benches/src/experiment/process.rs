//! The programs that an experiment starts. None outlives it.

use std::{
    fs::{self, File},
    io,
    net::{Ipv4Addr, TcpListener},
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use tokio::net::TcpStream;

use crate::client::BaseUrl;

/// Listing thousands of tables on cold disks takes a while.
const START_TIMEOUT: Duration = Duration::from_secs(300);

/// Runs the reset command, with `variable` in its environment, and waits for it.
pub fn reset(script: &str, variable: Option<(&str, &str)>) -> Result<()> {
    let mut shell = Command::new("sh");
    // Standard output is kept for the table of results.
    shell.args(["-ec", script]).envs(variable).stdin(Stdio::null()).stdout(io::stderr());
    let status = shell.status().context("cannot start sh")?;
    ensure!(status.success(), "the reset command failed ({status})");
    Ok(())
}

/// A running server. Dropping it kills the process and waits for it.
pub struct Server(Child);

impl Server {
    /// Starts `command` on a free loopback port, with its output in `log`.
    pub async fn start(mut command: Command, log: &Path) -> Result<(Self, BaseUrl)> {
        let program = command.get_program().display().to_string();
        let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?;
        let file = File::create(log).with_context(|| format!("cannot write {}", log.display()))?;
        command.args(["--bind", &address.to_string()]);
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file);
        let mut server = Self(command.spawn().with_context(|| format!("cannot start {program}"))?);

        let started = Instant::now();
        while TcpStream::connect(address).await.is_err() {
            if let Some(status) = server.0.try_wait()? {
                let output = fs::read_to_string(log).unwrap_or_default();
                bail!("{program} ended at start ({status}): {}", output.trim());
            }
            ensure!(started.elapsed() < START_TIMEOUT, "{program} does not listen on {address}");
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Ok((server, address.to_string().parse()?))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Err(error) = self.0.kill().and_then(|()| self.0.wait()) {
            eprintln!("warning: cannot stop the server, process {}: {error}", self.0.id());
        }
    }
}
