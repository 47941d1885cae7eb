//! The signals after which a command has to clean up: restore disks, stop programs and unmount.

use std::io;

use anyhow::anyhow;
use tokio::signal::unix::{Signal, SignalKind, signal};

pub struct Signals([Signal; 3]);

impl Signals {
    pub fn catch() -> io::Result<Signals> {
        let kinds = [SignalKind::interrupt(), SignalKind::terminate(), SignalKind::hangup()];
        let [interrupt, terminate, hang_up] = kinds.map(signal);
        Ok(Signals([interrupt?, terminate?, hang_up?]))
    }

    /// Waits for one, and names it.
    pub async fn next(&mut self) -> anyhow::Error {
        let [interrupt, terminate, hang_up] = &mut self.0;
        tokio::select! {
            _ = interrupt.recv() => anyhow!("interrupted"),
            _ = terminate.recv() => anyhow!("terminated"),
            _ = hang_up.recv() => anyhow!("hung up"),
        }
    }
}
