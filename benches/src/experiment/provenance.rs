//! What a reader needs in order to repeat an experiment, or to doubt it.

use std::{collections::BTreeMap, env, fs, path::Path, thread, time::SystemTime};

use chrono::{DateTime, SecondsFormat, Utc};
use serde::Serialize;
use sha2::{Digest, Sha256};
use syzring_benches::command_line;

use super::{plan::Plan, rig::Kind};

#[derive(Serialize)]
pub struct Provenance {
    pub rig: Kind,
    pub modelled: bool,
    pub command: String,
    pub version: &'static str,
    pub debug_build: bool,
    pub kernel: String,
    pub cpus: usize,
    pub started: String,
    pub repeats: u16,
    pub order_seed: u64,
    /// The SHA-256 of each program, because many builds share a version.
    pub programs: BTreeMap<String, String>,
}

impl Provenance {
    pub fn new(rig: Kind, plan: &Plan, servers: &[&Path]) -> Provenance {
        let own = env::current_exe().ok();
        let programs = servers.iter().copied().chain(own.as_deref());
        let kernel = fs::read_to_string("/proc/sys/kernel/osrelease");
        Provenance {
            rig,
            modelled: rig != Kind::Disks,
            command: command_line::quote(env::args_os()),
            version: env!("CARGO_PKG_VERSION"),
            debug_build: cfg!(debug_assertions),
            kernel: kernel.as_deref().unwrap_or("unknown").trim().to_owned(),
            cpus: thread::available_parallelism().map_or(1, Into::into),
            started: DateTime::<Utc>::from(SystemTime::now())
                .to_rfc3339_opts(SecondsFormat::Secs, true),
            repeats: plan.repeats,
            order_seed: plan.order_seed,
            programs: programs
                .filter_map(|program| Some((program.display().to_string(), sha256(program)?)))
                .collect(),
        }
    }
}

/// A bare name is looked up in `PATH`. A program that cannot be read has no hash.
fn sha256(program: &Path) -> Option<String> {
    let path = if program.parent() == Some(Path::new("")) {
        let folders = env::var_os("PATH")?;
        env::split_paths(&folders).map(|folder| folder.join(program)).find(|it| it.is_file())?
    } else {
        program.is_file().then(|| program.to_owned())?
    };
    Some(hex::encode(Sha256::digest(fs::read(path).ok()?)))
}
